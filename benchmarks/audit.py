"""The audit on right labels, and with 5% of them flipped, with and without copies."""

from dataclasses import replace
from pathlib import Path
from random import Random
from statistics import mean

import numpy as np

from benchmarks.data import Data
from benchmarks.harness import Project, Result, Rows
from benchmarks.page import Layout, cell
from scenepipe.core.records import Labels, SplitName, Suspect, TaskName, class_list
from scenepipe.data.dataset import Dataset, open_split
from scenepipe.evaluation.audit import label_issues

FLIPPED_SHARE, SEEDS, FEW = 0.05, 3, 60


def audited(data: Dataset) -> tuple[list[Suspect], str]:
    """With a fifth of the groups for validation."""
    validates = data.groups % 5 == 4
    train, validation = (data.subset(np.flatnonzero(rows)) for rows in (~validates, validates))
    return label_issues(train, validation, None)


def with_flipped_labels(data: Dataset, seed: int) -> tuple[Dataset, set[str]]:
    """Also the paths of the images that got another class, or one label more or less."""
    chance, classes, images = Random(seed), class_list(data.images), list(data.images)
    rows = chance.sample(range(len(images)), round(FLIPPED_SHARE * len(images)))
    for row in rows:
        given = images[row].labels
        if data.description.task == TaskName.MULTI:
            labels = sorted(set(given) ^ {chance.choice(classes)})
        else:
            labels = [chance.choice([name for name in classes if name not in given])]
        images[row] = replace(images[row], labels=Labels(tuple(labels)))
    return replace(data, images=images), {images[row].file_path for row in rows}


def with_copies(data: Dataset, files: set[str]) -> Dataset:
    """Each of these files comes twice, in one group, as featurize would give it."""
    images = [replace(image, group=image.group or image.sha256) for image in data.images]
    copies = [row for row, image in enumerate(images) if image.file_path in files]
    return replace(data, images=images).subset(np.array([*range(len(images)), *copies]))


def _on_right_labels(data: Dataset) -> Result:
    issues, _ = audited(data)
    suspects = sum(issue.suspect for issue in issues)
    return {"labels": len(data), "contradicted": len(issues), "suspect": suspects}


def _on_flipped_labels(data: Dataset, seed: int, copies: bool) -> Result:
    data, flipped = with_flipped_labels(data, seed)
    issues, _ = audited(with_copies(data, flipped) if copies else data)
    ranked = list(dict.fromkeys(issue.file_path for issue in issues))
    suspects = {issue.file_path for issue in issues if issue.suspect}
    return {
        "flipped": len(flipped),
        "ranked": len(flipped.intersection(ranked[: 2 * len(flipped)])) / len(flipped),
        "recall": len(suspects & flipped) / len(flipped),
        "precision": len(suspects & flipped) / max(1, len(suspects)),
    }


def audit_figures(name: str, root: Path) -> Rows:
    """From the features in a project in which featurize has run."""
    data = open_split(root, SplitName.TRAIN).joined(open_split(root, SplitName.VALIDATION))
    yield "audit_right", name, _on_right_labels(data)
    yield "audit_right", f"{FEW} of {name}", _on_right_labels(data.subset(np.arange(FEW)))
    for title, copies in ((name, False), (f"{name}, each flipped image twice", True)):
        runs = [_on_flipped_labels(data, seed, copies) for seed in range(SEEDS)]
        yield "audit_flipped", title, {key: mean(run[key] for run in runs) for key in runs[0]}


def audit(data: Data) -> Rows:
    for name, source in (("Intel", data.few(1060)), ("MIML", data.root / "miml")):
        project = Project(data.work / "audit", source)
        project.run("dvc", "repro", "featurize")
        yield from audit_figures(name, project.root)


CASES = (audit,)
TABLES: dict[str, Layout] = {
    "audit_right": (
        "audit_right",
        "Labels as published",
        [
            ("Images", cell("{labels:,}")),
            ("Contradicted", cell("{contradicted:,}")),
            ("Called suspect", cell("{suspect:,}")),
        ],
    ),
    "audit_flipped": (
        "audit_flipped",
        "With 5% flipped",
        [
            ("Flipped", cell("{flipped:.0f}")),
            ("Among twice as many top rows", cell("{ranked:.0%}")),
            ("Called suspect", cell("{recall:.0%}")),
            ("Suspects that were flipped", cell("{precision:.0%}")),
        ],
    ),
}
