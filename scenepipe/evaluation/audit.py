"""Ranks labels that are probably wrong."""

from itertools import compress
from pathlib import Path

import numpy as np

from scenepipe.core import paths
from scenepipe.core.cache import Cache, project_cache
from scenepipe.core.records import Labels, SplitName, Suspect
from scenepipe.data.dataset import Dataset, open_split
from scenepipe.models.calibration import Floats
from scenepipe.models.ridge import fit_ridge
from scenepipe.models.task import IMBALANCE, Targets, Task, task_for

MIN_CLASS_SIZE = 3  # With fewer, a class cannot be learnt once one of its images is held out.
BEYOND_DOUBT = np.nextafter(np.float32(1), 2)  # No other class can tie with it.


def audit(root: Path) -> None:
    train, validation = open_split(root, SplitName.TRAIN), open_split(root, SplitName.VALIDATION)
    found = suspects(train, validation, project_cache(root)) if train.frozen else []
    paths.SUSPECTS.write(root, found)
    if train.frozen:
        print(
            f"{len(found):,} suspect labels, worst first, are in {paths.SUSPECTS.path.as_posix()}."
        )
    else:
        print("No labels were checked: the audit needs the features of a frozen backbone.")


def suspects(train: Dataset, validation: Dataset, cache: Cache) -> list[Suspect]:
    """A suspect is an image for which all the others suggest other labels. Worst first."""
    data, task = train.joined(validation), task_for(train.description.task, train.images)
    targets = task.targets(data.images)
    scores = fit_ridge(train, validation, task, cache).out_of_fold
    logits = task.calibrate(scores, targets, targets)(scores) + _allowance(task, targets)
    probabilities = task.probabilities(logits)
    probabilities[targets & (targets.sum(axis=0) < MIN_CLASS_SIZE)] = BEYOND_DOUBT
    suggested, doubts = task.doubts(probabilities, targets)
    found = [
        Suspect(
            file_path=data.images[index].file_path,
            labels=data.images[index].labels,
            answer=Labels(tuple(compress(task.classes, suggested[index]))),
            sha256=data.images[index].sha256,
            score=round(float(doubts[index]), 4),
        )
        for index in np.flatnonzero((suggested != targets).any(axis=1))
    ]
    return sorted(found, key=lambda suspect: (-suspect.score, suspect.file_path))


def _allowance(task: Task, targets: Targets) -> Floats:
    """What to add to the logits, without which a rare class would look wrong throughout."""
    if task.exclusive:
        return task.logit_adjustment(targets, IMBALANCE)
    # Only for a label that was given: one that is said to be missing must be likely as it is.
    return targets * np.maximum(-task.prior(targets) - np.float32(np.log(IMBALANCE)), 0)
