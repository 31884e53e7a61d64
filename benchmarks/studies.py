"""What folds are worth on 200 images: their error beside a single test set's, and their time."""

import io
from contextlib import chdir, redirect_stdout
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import mean

import numpy as np

from benchmarks.data import Data
from benchmarks.harness import Project, Rows
from benchmarks.page import Layout, cell
from scenepipe.core.params import load_params
from scenepipe.core.records import SplitName
from scenepipe.data.dataset import Dataset, open_split
from scenepipe.data.splits.folds import FoldParams, plan_folds
from scenepipe.data.splits.split import split_images
from scenepipe.data.splits.stratified import SplitParams
from scenepipe.models.task import task_for

SAMPLES, SIZE, POOL = 20, 200, 4200


def _study(sample: Dataset, outside: Dataset) -> tuple[float, float, float]:
    """The accuracy by folds, on the sample's test set, and of the same model on outside photos."""
    from scenepipe.models.device import Hardware
    from scenepipe.training.cross_validate import cross_val_predict
    from scenepipe.training.hooks import Hooks
    from scenepipe.training.recipe import TrainParams
    from scenepipe.training.train import fit

    task = task_for(sample.description.task, sample.images)
    params = load_params(Path(), "split", SplitParams)
    training = load_params(Path(), "train", TrainParams)
    fit_head = partial(fit, task=task, params=training, hooks=Hooks(), hardware=Hardware())
    rows = split_images([replace(p, copy_id=p.family) for p in sample.images], params, {})
    folds = plan_folds(rows, FoldParams(folds="auto"), params, frozen=True)
    decided = cross_val_predict(sample, folds, fit_head)[1]["decision"]
    by_folds = decided[task.targets([row for fold in folds for row in fold.scored])]

    train, validation, test = (
        sample.holding([row for row in rows if row.split == name])
        for name in (SplitName.TRAIN, SplitName.VALIDATION, SplitName.TEST)
    )
    both = test.joined(outside)
    right = fit_head(train, validation).predict(both)[1].numpy()[task.targets(both.images)]
    return float(by_folds.mean()), right[: len(test)].mean(), right[len(test) :].mean()


def folds(data: Data) -> Rows:
    photos = data.copied("studies", data.spread(POOL) + data.photos("seg_test"))
    project = Project(
        data.work / "studies-pool", photos, model__image_size=112, model__features="last"
    )
    project.run("dvc", "repro", "featurize")
    with chdir(project.root), redirect_stdout(io.StringIO()):
        pool = open_split(Path(), SplitName.TRAIN).joined(open_split(Path(), SplitName.VALIDATION))
        draws = np.random.default_rng(0).permutation(len(pool))[: SAMPLES * SIZE].reshape(-1, SIZE)
        studies = [_study(pool.subset(draw), open_split(Path(), SplitName.TEST)) for draw in draws]
    for column, name in enumerate(["Five folds", "One test set"]):
        errors = [study[column] - study[2] for study in studies]
        yield "folds", name, {"error": 100 * mean(map(abs, errors)), "bias": 100 * mean(errors)}


def shuffled(data: Data) -> Rows:
    """Also the time of the stage, with default settings."""
    photos = data.spread(SIZE)
    names = np.random.default_rng(0).permutation([path.parent.name for path in photos])
    for title, classes in (("True", [p.parent.name for p in photos]), ("Shuffled", list(names))):
        files = [(f"{c}/{p.name}", p.read_bytes()) for c, p in zip(classes, photos, strict=True)]
        project = Project(data.work / "study", data.made(f"study-{title}", files.copy))
        seconds = project.dvc("repro")["stages"]["cross_validate"]
        scores = project.read("reports/metrics.json")["cross_validation"]
        yield "shuffled", title, scores | {"seconds": seconds}


CASES = folds, shuffled
TABLES: dict[str, Layout] = {
    "folds": (
        "folds",
        "Score",
        [("Mean error, points", cell("{error:.1f}")), ("Mean bias, points", cell("{bias:+.1f}"))],
    ),
    "shuffled": (
        "shuffled",
        "Labels",
        [
            ("Folds' accuracy", cell("{accuracy:.1%} ({accuracy_low:.1%} to {accuracy_high:.1%})")),
            ("`cross_validate`", cell("{seconds:.1f} s")),
        ],
    ),
}
