"""Default settings on several kinds of image, beside fastai."""

import sys
from contextlib import ExitStack
from statistics import mean
from subprocess import Popen
from typing import Any

from benchmarks.data import Data
from benchmarks.harness import Project, Rows, peer

SUBSETS = {
    "gtsrb": "Traffic signs (GTSRB)",
    "eurosat": "Satellite tiles (EuroSAT)",
    "fer2013": "Expressions (FER2013)",
}
# No setting was chosen on these.
UNSEEN = {"steel": "Steel defects (NEU)", "malaria": "Blood cells (malaria)"}
TUNING: dict[str, Any] = {"model__frozen": False, "model__image_size": 112, "train__epochs": 3}


def _beside_fastai(data: Data, sets: dict[str, str], train: int) -> Rows:
    for name, title in sets.items():
        folder = data.subset(name, train)
        yield "kinds", title, Project(data.work / name, folder).dvc("repro")
        fastai = peer("fastai_fine_tune", folder)
        yield "kinds", title, {f"fastai_{key}": fastai[key] for key in ("accuracy", "seconds")}


def subsets(data: Data) -> Rows:
    yield from _beside_fastai(data, SUBSETS, train=2000)


def subset_seeds(data: Data) -> Rows:
    for name, title in SUBSETS.items():
        project = Project(
            data.work / "seeds", data.subset(name), cache=data.work / name / "data/cache"
        )
        scores = [run["accuracy"] for run in project.with_seeds(5)]
        yield "kinds", title, {"mean": mean(scores), "lowest": min(scores), "highest": max(scores)}


def unseen(data: Data) -> Rows:
    yield from _beside_fastai(data, UNSEEN, train=600)


def fine_tuned(data: Data) -> Rows:
    for name, title in SUBSETS.items():
        result = Project(data.work / f"{name}-tuned", data.subset(name), **TUNING).dvc("repro")
        yield "kinds", title, {f"tuned_{key}": result[key] for key in ("accuracy", "seconds")}


def busy(data: Data) -> Rows:
    """A cold run with five folds, alone and beside two processes that only spin."""
    source = data.few(300)
    yield "busy", "Alone", Project(data.work / "busy", source).dvc("repro")
    project = Project(data.work / "busy", source)
    with ExitStack() as stack:
        for _ in range(2):
            process = stack.enter_context(Popen([sys.executable, "-c", "while True: pass"]))
            stack.callback(process.kill)
        yield "busy", "Beside two busy processes", project.dvc("repro")


def whole_sets(data: Data) -> Rows:
    titles = {"eurosat": "EuroSAT", "cifar10": "CIFAR-10", "flowers": "Flowers"}
    for name, title in titles.items():
        project = Project(data.work / f"{name}-whole", data.root / name)
        yield "whole", title, project.dvc("repro")
        if name == "eurosat":
            yield "whole", title, {"experiment": project.experiment()["seconds"]}


CASES = subsets, subset_seeds, unseen, fine_tuned, busy, whole_sets
