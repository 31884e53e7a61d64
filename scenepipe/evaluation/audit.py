"""Ranks the labels that out-of-fold predictions contradict, and marks the suspect ones.

A model contradicts many labels that are right. A label is suspect only if it is more likely to be
wrong than the model is.
"""

from collections.abc import Iterator
from itertools import compress
from pathlib import Path

import numpy as np

from scenepipe.core import paths
from scenepipe.core.cache import Cache, project_cache
from scenepipe.core.records import AuditSummary, Labels, SplitName, Suspect
from scenepipe.data.dataset import Dataset, open_split
from scenepipe.models.calibration import Floats, count_groups
from scenepipe.models.ridge import fit_ridge
from scenepipe.models.task import IMBALANCE, Targets, Task, task_for

MIN_CLASS_GROUPS = 3  # With fewer, a class cannot be learnt once one of its groups is left out.
BEYOND_DOUBT = np.nextafter(np.float32(1), 2)  # No other class can tie with it.
# With fewer groups, or a model that errs on more of the images, most wrong labels go unmarked.
MIN_GROUPS, MAX_MODEL_ERRORS = 100, 0.25
NOISE_RATES, USUAL_NOISE_RATE = np.geomspace(0.001, 0.5, 19, dtype=np.float32), 0.03
GAINS = np.geomspace(1, 3, 8, dtype=np.float32)
NOISE_FIT_VALUES = 200_000  # More logits than this do not change two numbers.
NAMED_CLASSES = 5


def audit(root: Path) -> None:
    train, validation = open_split(root, SplitName.TRAIN), open_split(root, SplitName.VALIDATION)
    issues: list[Suspect] = []
    notice = "No labels were checked: the audit needs the features of a frozen backbone."
    if train.frozen:
        issues, notice = label_issues(train, validation, project_cache(root))
        print(
            f"Suspect labels: {sum(issue.suspect for issue in issues):,}. "
            f"{paths.SUSPECTS.path.as_posix()} marks them among the {len(issues):,} that "
            "out-of-fold predictions contradict, worst first."
        )
    paths.SUSPECTS.write(root, issues)
    paths.AUDIT.write(root, AuditSummary(notice))
    if notice:
        print(notice)


def label_issues(
    train: Dataset, validation: Dataset, cache: Cache | None
) -> tuple[list[Suspect], str]:
    """The images for which the other groups suggest other labels, worst first, and a notice."""
    data, task = train.joined(validation), task_for(train.description.task, train.images)
    images, targets, groups = data.images, task.targets(data.images), data.groups
    scores = fit_ridge(train, validation, task, cache).out_of_fold
    logits = task.calibrate(scores, targets, targets)(scores)
    too_small = count_groups(targets, groups) < MIN_CLASS_GROUPS

    probabilities = task.probabilities(logits + _logit_adjustment(task, targets))
    probabilities[targets & too_small] = BEYOND_DOUBT
    suggested, doubts = task.doubts(probabilities, targets)
    contradicted = suggested != targets
    suspect = (contradicted & (_probability_wrong(task, logits, targets) > 0.5)).any(axis=1)
    issues = [
        Suspect(
            file_path=images[index].file_path,
            labels=images[index].labels,
            answer=Labels(tuple(compress(task.classes, suggested[index]))),
            sha256=images[index].sha256,
            score=round(float(doubts[index]), 4),
            suspect=bool(suspect[index]),
        )
        for index in np.flatnonzero(contradicted.any(axis=1))
    ]
    issues.sort(key=lambda issue: (-issue.score, issue.file_path))
    model_errors = (len(issues) - suspect.sum()) / len(images)
    notices = _notices(len(set(groups)), model_errors, list(compress(task.classes, too_small)))
    return issues, " ".join(notices)


def _logit_adjustment(task: Task, targets: Targets) -> Floats:
    """What to add to the logits, without which a rare class would look wrong throughout."""
    if task.exclusive:
        return task.logit_adjustment(targets, IMBALANCE)
    # Only for a label that was given: one that is said to be missing must be likely as it is.
    return targets * np.maximum(-task.prior(targets) - np.float32(np.log(IMBALANCE)), 0)


def _probability_wrong(task: Task, logits: Floats, targets: Targets) -> Floats:
    """For each image's label, or with multi-label data for each yes and no, by Bayes' rule.

    A label is taken to be true, or else, at some noise rate, drawn at random by the classes' sizes.
    Calibration on such labels has flattened the logits, which a gain undoes. The data decides both.
    """
    prior = task.prior(targets)

    def of_given(gain: float, rows: slice = slice(None)) -> Floats:
        probabilities = task.probabilities(gain * (logits[rows] - prior) + prior)
        if task.exclusive:
            return probabilities[targets[rows]][:, None]
        return np.where(targets[rows], probabilities, 1 - probabilities)

    by_chance = of_given(0)
    some = slice(None, None, max(1, logits.size // NOISE_FIT_VALUES))

    def log_likelihoods(if_true: Floats) -> list[float]:
        mixtures = ((1 - rate) * if_true + rate * by_chance[some] for rate in NOISE_RATES)
        return [np.log(mixture).sum(dtype=float) for mixture in mixtures]

    log_prior = np.log(NOISE_RATES) - NOISE_RATES / USUAL_NOISE_RATE  # Exponential, on a log grid.
    by_gain = [log_likelihoods(of_given(gain, some)) for gain in GAINS.tolist()]
    log_posterior = np.array(by_gain) + log_prior
    posterior = np.exp(log_posterior - log_posterior.max())
    posterior /= posterior.sum()
    gain, rate = float(posterior.sum(axis=1) @ GAINS), float(posterior.sum(axis=0) @ NOISE_RATES)

    if_true, odds = of_given(gain), by_chance * (rate / (1 - rate))
    return np.divide(odds * (1 - if_true), if_true + odds, dtype=np.float32)


def _notices(groups: int, model_errors: float, small_classes: list[str]) -> Iterator[str]:
    if groups < MIN_GROUPS:
        yield (
            "There is too little data to tell reliably which labels are wrong: that takes about "
            f"{MIN_GROUPS} unrelated images or groups, and there are {groups}."
        )
    elif model_errors > MAX_MODEL_ERRORS:
        yield (
            f"The audit's model seems to err on {model_errors:.0%} of the images, so it cannot "
            "tell most wrong labels from its own mistakes. More data would help."
        )
    if small_classes:
        named, others = small_classes[:NAMED_CLASSES], small_classes[NAMED_CLASSES:]
        names = ", ".join(named) + (f" and {len(others):,} more" if others else "")
        yield (
            f"Classes with under {MIN_CLASS_GROUPS} unrelated images or groups were not checked: "
            f"{names}."
        )
