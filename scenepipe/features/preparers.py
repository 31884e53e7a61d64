"""The two ways to prepare an image for training: encode it, or only shrink it."""

import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Protocol

import numpy as np
from PIL import Image

from scenepipe.core.code_version import code_version
from scenepipe.core.errors import ScenepipeError
from scenepipe.core.parallel import parallel_map
from scenepipe.core.records import File, ImageRecord
from scenepipe.features.encoder import Encoder, Engine
from scenepipe.features.job import Job
from scenepipe.features.trials import Encoded
from scenepipe.images.decoding import LIBRARIES
from scenepipe.images.preprocessing import Preprocessing
from scenepipe.models.onnx.graphs import batched, passthrough
from scenepipe.models.onnx.tracing import session_for

MAX_GRAPH_BYTES = 2_050_000_000
BYTES = {"int8": 1, "fp32": 4}


class Preparer(Protocol):
    @property
    def width(self) -> int | None:
        """Of a row of features, if the records are such."""

    def records(self, files: Sequence[File]) -> Iterable[bytes]: ...

    def graph(self) -> bytes:
        """The ONNX graph from `pixels` to the `inputs` of the trained part."""


@dataclass(frozen=True)
class Ensemble:
    """One or more frozen backbones, each on its own engine, whose features lie side by side."""

    members: list[tuple[Encoder, Engine]]
    features: str

    def __post_init__(self) -> None:
        weights = (e.outline.parameters * BYTES[engine.precision] for e, engine in self.members)
        _check_size(sum(weights))

    @property
    def widths(self) -> list[int]:
        return [width for e, _ in self.members for width in e.outline.widths[self.features]]

    @property
    def width(self) -> int:
        return sum(self.widths)

    @property
    def last_layers(self) -> list[int]:
        counts = [len(encoder.outline.widths[self.features]) for encoder, _ in self.members]
        return list(accumulate(counts[:-1], initial=0))

    @property
    def precisions(self) -> list[str]:
        return [engine.precision for _, engine in self.members]

    @property
    def device(self) -> str:
        used = (engine.accelerator.device for _, engine in self.members if engine.accelerator)
        return next(used, "cpu")

    def records(self, files: Sequence[File], change: str | None = None) -> Iterable[bytes]:
        parts = [e.records(files, self.features, engine, change) for e, engine in self.members]
        return map(b"".join, zip(*parts, strict=True))

    def encode(
        self, label: str, images: Sequence[ImageRecord], change: str | None = None
    ) -> Encoded:
        job = self.members[0][0].job
        records = job.stream(label, images, partial(self.records, change=change), leave=False)
        features = np.frombuffer(b"".join(records), np.float32).reshape(len(images), -1)
        return Encoded(images, features, self.widths, self.last_layers)

    def graph(self) -> bytes:
        items = [encoder.graph(self.features, engine.precision) for encoder, engine in self.members]
        _check_size(sum(map(len, items)))
        graph = batched(items, "pixels", ["inputs"])
        if self.device != "cpu":  # Nothing has shown yet that ONNX Runtime can run it.
            session_for(graph)
        return graph


def _check_size(size: int) -> None:
    if size > MAX_GRAPH_BYTES:
        raise ScenepipeError(
            f"The backbones would take {size / 1e9:.1f} GB, and one ONNX file holds 2 GB with its "
            "head. Take a model out of model.name, or choose smaller ones."
        )


@dataclass(frozen=True)
class Shrinker:
    """A small file stays as it is. A large one becomes a PNG of exactly the model's pixels."""

    preprocess: Preprocessing
    job: Job
    width = None

    def records(self, files: Sequence[File]) -> Iterable[bytes]:
        return self.job.sharded(files, self._small_files)

    def graph(self) -> bytes:
        return passthrough(self.preprocess.image_size, "pixels", "inputs")

    def _small_files(self, files: Sequence[File]) -> list[bytes]:
        recipe = "shrunk", self.preprocess, code_version(__name__, *LIBRARIES)
        shrunk = self.job.cached(recipe, files, partial(parallel_map, self._shrunk))
        return [data or self.job.read(file) for file, data in zip(files, shrunk, strict=True)]

    def _shrunk(self, file: File) -> bytes:
        data, area = self.job.read(file), self.preprocess.image_size**2
        image = self.preprocess.decode(data)
        quick = image.format in ("JPEG", "PNG") and image.width * image.height <= 4 * area
        if quick and len(data) <= 3 * area:
            return b""  # The cache need not hold a second copy.
        png = io.BytesIO()
        Image.fromarray(self.preprocess.fit(image)).save(png, "PNG", compress_level=1)
        return png.getvalue()
