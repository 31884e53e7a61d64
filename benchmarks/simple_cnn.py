"""Whether the published CNN learns with default settings: from any seed, and on all of Intel.

For other data: python -m benchmarks.simple_cnn SOURCE WORK --seeds 10
"""

import argparse
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from benchmarks.data import Data
from benchmarks.harness import Project, Result, Rows
from benchmarks.page import Layout, cell


def _runs(source: Path, work: Path, seeds: Iterable[int], **params: Any) -> Iterator[Result]:
    project = Project(work / "simple-cnn", source, model__name="simple_cnn", **params)
    for seed in seeds:
        project.set(train__seed=seed)
        result = project.dvc("repro", "evaluate")
        losses = [float(row["train_loss"]) for row in project.table("reports/history.csv")]
        yield result | {"seed": seed, "train_losses": losses}


def simple_cnn_seeds(data: Data) -> Rows:
    photos = data.copied("simple-cnn-subset", data.spread(900) + data.photos("seg_test")[::10])
    accuracies = [run["accuracy"] for run in _runs(photos, data.work, range(10))]
    yield "simple_cnn", "900 images, the worst of ten seeds", {"accuracy": min(accuracies)}


def simple_cnn_intel(data: Data) -> Rows:
    [run] = _runs(data.intel, data.work, [0])
    yield "simple_cnn", "All of Intel", run


CASES = simple_cnn_seeds, simple_cnn_intel
TABLES: dict[str, Layout] = {
    "simple_cnn": ("simple_cnn", "Trained on", [("Test accuracy", cell("{accuracy:.1%}"))])
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("work", type=Path, help="a scratch folder, outside any git repository")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--epochs", type=int, help="in place of the default")
    asked = parser.parse_args()
    changes = {"train__epochs": asked.epochs} if asked.epochs else {}
    asked.work.mkdir(parents=True, exist_ok=True)
    for run in _runs(asked.source.resolve(), asked.work.resolve(), range(asked.seeds), **changes):
        print(run, flush=True)
