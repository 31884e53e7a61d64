"""Chooses from held-out images the probability from which each class is named."""

import math

import numpy as np

from scenepipe.models.calibration import Floats
from scenepipe.models.label_calibration import sigmoid
from scenepipe.models.task import Targets
from scenepipe.training.loop import Loop
from scenepipe.training.recipe import OperatingPoint

SAFE_THRESHOLD, LOWEST_THRESHOLD = 0.5, 0.1
MIN_EXAMPLES = 10  # Of a label, and of its absence, to choose a threshold from.
MIN_AGREEMENT = 0.9  # The correlation from which ridge's scores can stand in for the model's.
MIN_PAIRS = 5
DIGITS = 6
EDGE = 1e-6  # A threshold stays this far from 0 and 1.


def choose_thresholds(
    loop: Loop, logits: Floats, targets: Targets, ridge_scores: Floats | None
) -> Floats | None:
    """From the calibrated logits of validation. None where the likeliest class is the answer."""
    task, point = loop.task, loop.recipe.operating_point
    if task.exclusive and point is None:
        return None
    if point:  # Only the difference between two classes' logits means something.
        logits = logits - logits[:, ::-1]
    if ridge_scores is not None and (more := _stand_ins(ridge_scores, logits)) is not None:
        logits, targets = np.concatenate([more, logits]), np.concatenate([loop.targets, targets])
    if point is None:
        return _for_best_f1(logits, targets)

    # A class's specificity is the other one's sensitivity.
    column = task.classes.index(point.class_name) ^ (point.measure == "specificity")
    margins, members = logits[:, column], targets[:, column]
    if members.sum() < (needed := math.ceil(point.value / (1 - point.value) - EDGE)):
        loop.world.say(_too_few(point, task.classes[column], members.sum(), needed))
    threshold = sigmoid(_margin_for(point.value, margins[members], margins[~members]))
    threshold = threshold.clip(EDGE, 1 - EDGE).round(DIGITS)
    return np.where(np.arange(2) == column, threshold, 1 - threshold)


def _stand_ins(ridge_scores: Floats, logits: Floats) -> Floats | None:
    """The logits that the training images would get if they were new, going by ridge's scores.

    A small validation set cannot place a threshold, but it can show how the two relate.
    """
    if len(logits) < MIN_PAIRS:
        return None
    training, paired = np.split(ridge_scores, [-len(logits)])
    own, ridge = (each - each.mean(axis=0) for each in (logits, paired))
    spreads = own.std(axis=0), ridge.std(axis=0) + EDGE
    if np.median((own * ridge).mean(axis=0) / (spreads[0] * spreads[1] + EDGE)) < MIN_AGREEMENT:
        return None
    return (training - paired.mean(axis=0)) * (spreads[0] / spreads[1]) + logits.mean(axis=0)


def _for_best_f1(logits: Floats, targets: Targets) -> Floats:
    """Half of each label's best F1, where true probabilities reach it (Lipton and others, 2014).

    That moves far less with the images than the threshold which happens to be best on them.
    """
    thresholds = np.full(targets.shape[1], SAFE_THRESHOLD, np.float32)
    present = targets.sum(axis=0)
    for label in np.flatnonzero(np.minimum(present, len(targets) - present) >= MIN_EXAMPLES):
        found = np.cumsum(targets[np.argsort(-logits[:, label], kind="stable"), label])
        f1 = 2 * found / (present[label] + np.arange(1, len(found) + 1))
        thresholds[label] = max(round(f1.max() / 2, 3), LOWEST_THRESHOLD)
    return thresholds


def _margin_for(sensitivity: float, members: Floats, others: Floats) -> Floats:
    """The margin that this share of new members reaches, on average."""
    if not len(members):
        return np.zeros((), np.float32)
    margin = np.quantile(members, 1 - sensitivity, method="weibull")
    # Down to the next image of the other class, more members are found at no cost.
    below = others[others < margin]
    return np.asarray((margin + below.max()) / 2 if len(below) else margin)


def _too_few(point: OperatingPoint, name: str, count: int, needed: int) -> str:
    return (
        f"A {point.measure} of {point.value:g} takes {needed:,} held-out images of {name} to "
        f"place, and there are {count:,}. The threshold finds them all, but expect only about "
        f"{count / (count + 1):.2f} on new ones."
    )
