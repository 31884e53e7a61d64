"""The small recipe on the Intel photos, and portable files in other runtimes."""

import time
from dataclasses import asdict
from pathlib import Path
from statistics import mean, median
from typing import Any

import numpy as np

from benchmarks.data import Data
from benchmarks.harness import Project, Result, Rows
from benchmarks.intel import FIXED
from benchmarks.page import Layout, cell, speed
from benchmarks.runtimes import RUNTIMES
from scenepipe import Classifier
from scenepipe.core.paths import MODEL
from scenepipe.export.portable import Differences, make_portable
from scenepipe.inference.prediction import Prediction
from scenepipe.inference.session import Session

SMALL: dict[str, Any] = {
    "model__name": "mobilenetv4_conv_small.e2400_r224_in1k",
    "model__image_size": 160,
    "model__features": "light",
}
RECIPES = {"Default": FIXED, "Small": SMALL}
SEEDS, TIMED_IMAGES, ROUNDS = 5, 1000, 3
FEW, COMPARED_IMAGES, IMAGES_IN_RUNTIMES = 600, 1000, 100


def _exported(data: Data, recipe: str, source: Path) -> Project:
    project = Project(data.work / f"recipe-{recipe}", source, **RECIPES[recipe])
    project.run("dvc", "repro", "export")
    return project


def _test_photos(data: Data, count: int) -> list[Path]:
    photos = data.photos("seg_test")
    return photos[:: max(1, len(photos) // count)][:count]


def _images_a_second(classifier: Classifier, photos: list[Path]) -> float:
    start = time.perf_counter()
    classifier.predict(photos)
    return len(photos) / (time.perf_counter() - start)


def small_recipe(data: Data) -> Rows:
    """The default model is there for its size and speed, which few images show as well."""
    sources = {"Default": data.few(FEW), "Small": data.labelled(suffix="")}
    projects = {name: _exported(data, name, source) for name, source in sources.items()}
    models = {name: (project.root / MODEL).read_bytes() for name, project in projects.items()}
    classifiers, photos = list(map(Classifier, models.values())), _test_photos(data, TIMED_IMAGES)
    rounds = [[_images_a_second(each, photos) for each in classifiers] for _ in range(ROUNDS)]
    rates = [median(column) for column in zip(*rounds, strict=True)]
    for (name, model), rate in zip(models.items(), rates, strict=True):
        sizes = {"mb": len(model) / 1e6, "portable_mb": len(make_portable(model)) / 1e6}
        yield "small", name, sizes | {"rate": rate, "default_rate": rates[0]}
    scores = [run["accuracy"] for run in projects["Small"].with_seeds(SEEDS)]
    yield "small", "Small", {"mean": mean(scores), "lowest": min(scores), "highest": max(scores)}


def _against_original(model: bytes, portable: bytes, photos: list[Path]) -> Result:
    def accuracy(answers: list[Prediction]) -> float:
        return mean(a.predicted == p.parent.name for a, p in zip(answers, photos, strict=True))

    before, after = (Classifier(each).predict(photos) for each in (model, portable))
    accuracies = {"original": accuracy(before), "portable": accuracy(after)}
    return accuracies | asdict(Differences.between(before, after))


def other_runtimes(data: Data) -> Rows:
    names = ["probabilities", "decision"]
    for recipe in RECIPES:
        model = (_exported(data, recipe, data.few(FEW)).root / MODEL).read_bytes()
        portable, path = make_portable(model), data.work / "portable.onnx"
        path.write_bytes(portable)
        photos = _test_photos(data, COMPARED_IMAGES)
        yield "portable", recipe, _against_original(model, portable, photos)

        photos = _test_photos(data, IMAGES_IN_RUNTIMES)
        pixels = np.stack(list(map(Classifier(portable).pixels, photos)))
        probabilities, decision, *_ = Session(portable).run(pixels)
        for runtime, run in RUNTIMES.items():
            theirs = run(path, pixels, names)
            largest = float(np.abs(theirs[0] - probabilities).max())
            changed = int((theirs[1] != decision).any(axis=1).sum())
            yield "runtimes", runtime, {f"{recipe}_largest": largest, f"{recipe}_changed": changed}


CASES = small_recipe, other_runtimes
TABLES: dict[str, Layout] = {
    "small": (
        "small",
        "Model",
        [
            ("`model.onnx`", cell("{mb:.1f} MB")),
            ("Portable file", cell("{portable_mb:.1f} MB")),
            ("Images a second", cell("{rate:,.0f}")),
            ("Times as fast", speed("rate", "default_rate")),
            ("Test accuracy, five seeds", cell("{mean:.2%} ({lowest:.2%} to {highest:.2%})")),
        ],
    ),
    "portable": (
        "portable",
        "Model",
        [
            ("Accuracy of `model.onnx`", cell("{original:.1%}")),
            ("Of the portable file", cell("{portable:.1%}")),
            ("Other answers", cell("{other_answers} of {images:,}")),
            ("Other `unfamiliar` flags", cell("{other_flags}")),
            ("Probabilities move by", cell("{mean_change:.4f}, at most {largest_change:.2f}")),
        ],
    ),
    "runtimes": (
        "runtimes",
        "Runtime",
        [
            column
            for name in RECIPES
            for column in (
                (f"{name}: largest difference", cell(f"{{{name}_largest:.0e}}")),
                ("Other answers", cell(f"{{{name}_changed}}")),
            )
        ],
    ),
}
