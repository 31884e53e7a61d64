"""Multi-label data: MIML beside fastai, and a thousand labels."""

from collections.abc import Iterator
from statistics import mean

import numpy as np
from PIL import Image

from benchmarks.data import Data, jpeg
from benchmarks.harness import Project, Result, Rows, peer
from benchmarks.page import CHOSEN, MEMORY, SECONDS, Layout, cell, speed

SPLITS = 3
LABELS, IMAGES, TILE = 1000, 20_000, 56
SPLIT, MODEL = "data/03_model_input/split.csv", "data/04_model/model.onnx"


def _run(project: Project, *stages: str) -> Result:
    result = project.dvc("repro", *stages)
    scores = project.read("reports/metrics.json")["test"]
    return result | {"map": scores["map"], "f1": scores["f1_macro"]}


def miml(data: Data) -> Rows:
    source = data.root / "miml"
    project = Project(data.work / "miml", source)
    runs = [_run(project)]
    fastai = peer("fastai_tagging", source, project.root / SPLIT)
    yield "tagging", "MIML, cold, `split.seed` 0", runs[0] | {"fastai": fastai["seconds"]}
    yield "tagging", "fastai on that split", fastai

    model = (project.root / MODEL).read_bytes()
    for table in sorted(source.glob("*.csv")):
        project.set(data__labels=table.name)
        project.run("dvc", "repro", "export")
        assert (project.root / MODEL).read_bytes() == model, f"{table.name} gives another model"

    for seed in range(1, SPLITS):
        project.set(split__seed=seed)
        runs.append(_run(project, "evaluate"))
        yield "tagging", f"`split.seed` {seed}", {key: runs[-1][key] for key in ("map", "f1")}
    yield "tagging", "Mean", {key: mean(run[key] for run in runs) for key in ("map", "f1")}


def thousand_labels(data: Data) -> Rows:
    """Each label is one photo, and an image shows up to four of them. Few labels are common."""

    def files() -> Iterator[tuple[str, bytes]]:
        photos = [Image.open(path).resize((TILE + 16, TILE + 16)) for path in data.spread(LABELS)]
        chance, lines = np.random.default_rng(0), ["image,tags"]
        shares = 1 / np.arange(5, LABELS + 5)
        for number in range(IMAGES):
            labels = chance.choice(LABELS, chance.integers(1, 5), False, shares / shares.sum())
            image = Image.fromarray(chance.integers(0, 256, (8, 8, 3), np.uint8))
            image = image.resize((2 * TILE, 2 * TILE))
            for label, place in zip(labels, chance.permutation(4).tolist(), strict=False):
                x, y = map(int, chance.integers(0, 17, 2))
                tile = photos[label].crop((x, y, x + TILE, y + TILE))
                image.paste(tile, (place % 2 * TILE, place // 2 * TILE))
            yield f"images/{number}.jpg", jpeg(image)
            lines.append(f"{number}.jpg,{';'.join(f'tag{label}' for label in labels)}")
        yield "tags.csv", "\n".join(lines).encode()

    project = Project(data.work / "thousand-labels", data.made("thousand-labels.zip", files))
    yield "tagging", "1,000 labels on 20,000 images, cold", _run(project)


CASES = miml, thousand_labels
TABLES: dict[str, Layout] = {
    "tagging": (
        "tagging",
        "Run",
        [
            *(CHOSEN, SECONDS, ("Times fastai's speed", speed("fastai")), MEMORY),
            ("Mean average precision", cell("{map:.2%}")),
            ("Macro F1", cell("{f1:.2%}")),
        ],
    ),
}
