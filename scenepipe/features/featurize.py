"""Prepares every set's inputs: features if the backbone is frozen, and small pictures if not."""

import io
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict
from functools import cache, partial
from pathlib import Path

import numpy as np
from PIL import Image

from scenepipe.cache import code_version
from scenepipe.data import pictures
from scenepipe.features import pilot
from scenepipe.features.encoder import Encoder
from scenepipe.features.job import Job
from scenepipe.features.store import write_inputs
from scenepipe.files import Row, write_bytes, write_json
from scenepipe.model.graphs import batched, passthrough
from scenepipe.model.runtime import Floats
from scenepipe.model.settings import ModelParams
from scenepipe.model.weights import find_weights
from scenepipe.parallel import chunks, cores, parallel_map, progress

Prepare = Callable[[Sequence[Row]], Iterable[bytes]]


def featurize(sets: dict[str, list[Row]], model: ModelParams, job: Job, folder: Path) -> None:
    # In this order, neither names nor the order of files affect training.
    sets = {name: sorted(rows, key=lambda row: row["sha256"]) for name, rows in sets.items()}
    weights = find_weights(model.names, model.weights) if model.pretrained else []
    job.world.require_same((sets, model, [member.revision for member in weights]))

    def preprocessing(size: int) -> pictures.Preprocessing:
        return pictures.Preprocessing(size, model.resize, "bicubic" if weights else "bilinear")

    @cache
    def members_at(size: int) -> list[tuple[Encoder, str]]:
        encoders = [Encoder(member, preprocessing(size), model.mirror, job) for member in weights]
        return [(e, e.choose_precision(model.precision, sets["train"])) for e in encoders]

    def pilot_features(size: int, rows: list[Row]) -> Floats:
        records = _stream(f"Pilot at {size} px", rows, partial(_encode, members_at(size)), job)
        return np.frombuffer(b"".join(records), np.float32).reshape(len(rows), -1)

    if model.image_size != "auto":
        size, why = model.image_size, "set in params.yaml"
    elif model.pretrained:
        size, why = pilot.choose_size(sets["train"], pilot_features)
    else:
        size, why = pilot.FULL, "simple_cnn was published at this size"
    job.world.say(f"Image size: {size} px ({why}).")

    members = members_at(size) if model.is_frozen else []
    members_at.cache_clear()
    width = sum(encoder.description["width"] for encoder, _ in members) or None
    prepare: Prepare = (
        partial(_encode, members) if members else partial(_shrink, preprocessing(size), job)
    )
    for name, rows in sets.items():
        records = _stream(name.capitalize(), rows, prepare, job)
        if job.world.writes:
            write_inputs(folder / name, rows, records, width)
        else:
            deque(records, maxlen=0)
    if not job.world.writes:
        return

    shipped = ["fp32" if precision == "torch" else precision for _, precision in members]
    items = [encoder.graph(kind) for (encoder, _), kind in zip(members, shipped, strict=True)]
    graph = batched(items, "pixels", "inputs") if items else passthrough(size, "pixels", "inputs")
    write_bytes(folder / "encoder.onnx", graph)
    description = {
        "model": model.names,
        "frozen": model.is_frozen,
        **asdict(preprocessing(size)),
        "image_size_reason": why,
        "mirror": model.mirror,
        "precision": shipped or [model.precision],
        "weights_revision": [member.revision for member in weights],
        "features_device": job.device if members else None,
        "layers": [layer for encoder, _ in members for layer in encoder.description["layers"]],
    }
    write_json(folder / "inputs.json", description)


def _stream(label: str, rows: list[Row], prepare: Prepare, job: Job) -> Iterator[bytes]:
    """Each chunk reaches the cache as it ends, so a killed run loses little."""
    alone_on_cpu = job.device == "cpu" and job.world.size == 1
    # Ranks must agree on the chunks, whatever cores each has.
    size = 128 * cores() if alone_on_cpu else 1024 * job.world.size
    with progress(label, len(rows)) as bar:
        for chunk in chunks(rows, size):
            yield from prepare(chunk)
            bar.update(len(chunk))


def _encode(members: list[tuple[Encoder, str]], rows: Sequence[Row]) -> Iterator[bytes]:
    parts = [encoder.records(rows, precision) for encoder, precision in members]
    return map(b"".join, zip(*parts, strict=True))


def _shrink(preprocess: pictures.Preprocessing, job: Job, rows: Sequence[Row]) -> list[bytes]:
    """A small file stays as it is. A large one becomes a PNG of exactly the model's pixels."""

    def shrunk(row: Row) -> bytes:
        data, area = job.read(row), preprocess.image_size**2
        image = pictures.decode(data, preprocess.image_size)
        quick = image.format in ("JPEG", "PNG") and image.width * image.height <= 4 * area
        if quick and len(data) <= 3 * area:
            return b""  # The cache need not hold a second copy.
        file = io.BytesIO()
        Image.fromarray(preprocess.fit(image)).save(file, "PNG", compress_level=1)
        return file.getvalue()

    recipe = "shrunk", preprocess, code_version([__name__], []), code_version(*pictures.CODE)

    def records(mine: Sequence[Row]) -> list[bytes]:
        smaller = job.cached(recipe, mine, partial(parallel_map, shrunk))
        return [record or job.read(row) for row, record in zip(mine, smaller, strict=True)]

    return job.sharded(rows, records)
