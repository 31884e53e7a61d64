"""From logits to answers: calibration, logit adjustment and thresholds.

All are chosen on images that the model was not fitted on. Evidence is counted in groups, since
twenty slices of one patient tell little more than one.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from scenepipe.core.errors import some
from scenepipe.data.dataset import Dataset, Indices
from scenepipe.models.calibration import MIN_GROUPS, Calibration, Floats, count_groups, sigmoid
from scenepipe.models.task import IMBALANCE, Targets, Task, is_imbalanced, rare_classes
from scenepipe.training.recipe import OperatingPoint, Recipe

DEFAULT_THRESHOLD, LOWEST_THRESHOLD = 0.5, 0.1
MIN_F1_GROUPS = 10  # With a label, and without it, to choose its threshold from.
MIN_CORRELATION = 0.9  # From this on, ridge's scores can stand in for the model's.
DIGITS = 6
EPSILON = 1e-6


@dataclass(frozen=True)
class DecisionRule:
    task: Task
    calibration: Calibration
    adjustment: Floats  # Added to calibrated logits, for the decision alone.
    thresholds: list[float] | None  # The same as probabilities, unless the likeliest class wins.
    warnings: list[str]

    def __call__(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        """The probabilities and the decision, as they are traced into the model's file."""
        values = self.calibration.temperatures, self.calibration.offsets, self.adjustment
        temperatures, offsets, adjustment = map(torch.from_numpy, values)
        return self.task.outputs(logits / temperatures + offsets, adjustment)


def fit_rule(
    logits: Floats,
    task: Task,
    recipe: Recipe,
    train: Dataset,
    validation: Dataset,
    out_of_fold: Floats | None = None,
) -> DecisionRule:
    """From validation's logits, and any scores of ridge for training and then validation."""
    calibration = _calibration(logits, task, train, validation)
    warnings = _small_class_warnings(task, recipe, train, validation)
    point = recipe.operating_point
    if task.exclusive and point is None:
        adjustment = logit_adjustment(task, recipe, train)
        return DecisionRule(task, calibration, adjustment, None, warnings)

    logits, data = calibration(logits), validation
    if point:  # Only the difference between two classes' logits means something.
        logits = logits - logits[:, ::-1]
    if out_of_fold is not None and _agree(out_of_fold[len(train) :], logits, validation.groups):
        logits = np.concatenate([_as_logits(out_of_fold, logits), logits])
        data = train.joined(validation)
    if point:
        thresholds, shortfall = _for_operating_point(point, logits, task, data)
        warnings += shortfall
    else:
        thresholds = _for_best_f1(logits, task.targets(data.images), data.groups)
    listed = thresholds.astype(float).round(DIGITS).tolist()
    return DecisionRule(task, calibration, task.adjustment_for(thresholds), listed, warnings)


def decisions(
    logits: Floats,
    task: Task,
    recipe: Recipe,
    train: Dataset,
    validation: Dataset,
    out_of_fold: Floats | None,
) -> Targets:
    """What `fit_rule` would decide for validation."""
    is_plain = task.exclusive and recipe.class_weights == "none" and not recipe.operating_point
    if is_plain and not is_imbalanced(task.targets(train.images)):
        # A temperature cannot change the likeliest class, so no epoch waits for one.
        return np.arange(len(task.classes)) == logits.argmax(axis=1, keepdims=True)
    rule = fit_rule(logits, task, recipe, train, validation, out_of_fold)
    return rule(torch.from_numpy(logits))[1].numpy()


def logit_adjustment(task: Task, recipe: Recipe, train: Dataset) -> Floats:
    targets = task.targets(train.images)
    if recipe.class_weights == "adjusted":
        # Favouring a class that the model could not learn would only raise false alarms.
        learnt = count_groups(targets, train.groups) >= MIN_GROUPS
        return task.logit_adjustment(targets, IMBALANCE) * learnt
    return task.logit_adjustment(targets, 1 if recipe.class_weights == "balanced" else math.inf)


def can_calibrate(task: Task, train: Dataset, validation: Dataset) -> bool:
    """Whether validation may move decisions. Under class imbalance, that rests on rare classes."""
    groups, rare = validation.groups, rare_classes(task.targets(train.images))
    if task.exclusive and rare.any():
        groups = groups[task.targets(validation.images)[:, rare].any(axis=1)]
    return len(np.unique(groups)) >= MIN_GROUPS


def _calibration(logits: Floats, task: Task, train: Dataset, validation: Dataset) -> Calibration:
    targets, training = task.targets(validation.images), task.targets(train.images)
    if not task.exclusive or can_calibrate(task, train, validation):
        return task.calibrate(logits, targets, training, groups=validation.groups)
    # The common classes can still show the temperature, among themselves.
    common = ~rare_classes(training)
    rows, temperature = targets[:, common].any(axis=1), 1.0
    if common.sum() > 1 and rows.any():
        among = np.ix_(rows, common)
        temperature = task.calibrate(
            logits[among], targets[among], training[:, common], groups=validation.groups[rows]
        ).temperature
    return Calibration.by_temperature(temperature, len(task.classes))


def _small_class_warnings(
    task: Task, recipe: Recipe, train: Dataset, validation: Dataset
) -> list[str]:
    """What was left undone. `split` has already said which classes are small."""
    targets, classes = task.targets(train.images), np.array(task.classes)
    rare = rare_classes(targets)
    if not task.exclusive or not rare.any():
        return []
    warnings = []
    tiny = rare & (count_groups(targets, train.groups) < MIN_GROUPS)
    if tiny.any() and recipe.class_weights != "balanced" and not recipe.operating_point:
        warnings.append(
            f"The model may never answer {some(classes[tiny].tolist())}: favouring a rare class "
            f"takes {MIN_GROUPS} training images or groups of it."
        )
    if not can_calibrate(task, train, validation):
        warnings.append(
            f"Probabilities are not calibrated for {some(classes[rare].tolist())}: that takes "
            f"{MIN_GROUPS} validation images or groups."
        )
    return warnings


def _agree(scores: Floats, logits: Floats, groups: Indices) -> bool:
    if len(np.unique(groups)) < MIN_GROUPS:
        return False
    scores, logits = scores - scores.mean(axis=0), logits - logits.mean(axis=0)
    spreads = scores.std(axis=0) * logits.std(axis=0) + EPSILON
    return bool(np.median((scores * logits).mean(axis=0) / spreads) >= MIN_CORRELATION)


def _as_logits(out_of_fold: Floats, logits: Floats) -> Floats:
    """The logits that the training images would get if they were new, going by ridge's scores.

    A small validation set cannot place a threshold, but it can show how the two relate.
    """
    training, paired = np.split(out_of_fold, [-len(logits)])
    scale = logits.std(axis=0) / (paired.std(axis=0) + EPSILON)
    return (training - paired.mean(axis=0)) * scale + logits.mean(axis=0)


def _for_best_f1(logits: Floats, targets: Targets, groups: Indices) -> Floats:
    """Half of each label's best F1, where true probabilities reach it (Lipton and others, 2014).

    That moves far less with the images than the threshold which happens to be best on them.
    """
    thresholds = np.full(targets.shape[1], DEFAULT_THRESHOLD, np.float32)
    evidence = np.minimum(count_groups(targets, groups), count_groups(~targets, groups))
    for label in np.flatnonzero(evidence >= MIN_F1_GROUPS):
        found = np.cumsum(targets[np.argsort(-logits[:, label], kind="stable"), label])
        f1 = 2 * found / (found[-1] + np.arange(1, len(found) + 1))
        thresholds[label] = max(round(f1.max() / 2, 3), LOWEST_THRESHOLD)
    return thresholds


def _for_operating_point(
    point: OperatingPoint, margins: Floats, task: Task, data: Dataset
) -> tuple[Floats, list[str]]:
    """Both classes' thresholds, and a warning if the target may well be missed."""
    # A class's specificity is the other one's sensitivity.
    column = task.classes.index(point.class_name) ^ (point.measure == "specificity")
    members, margins = task.targets(data.images)[:, column], margins[:, column]
    sizes = np.unique(data.groups[members], return_counts=True)[1]
    # Groups of unequal size count as fewer (Kish's effective sample size).
    groups = round(sizes.sum() ** 2 / max(1, int((sizes**2).sum())))
    needed = max(MIN_GROUPS, math.ceil(point.value / (1 - point.value) - EPSILON))

    threshold, outcome = DEFAULT_THRESHOLD, "That is too few to move the decision at all."
    if len(sizes) >= MIN_GROUPS:
        margin = _margin_for(point.value, margins[members], margins[~members], groups)
        threshold = round(float(sigmoid(np.array(margin)).clip(EPSILON, 1 - EPSILON)), DIGITS)
        outcome = f"On new ones, count on no more than {groups / (groups + 1):.2f}."
    warning = (
        f"The {point.measure} of {point.value:g} may not be met: it takes {needed:,} independent "
        f"images or groups of {task.classes[column]}, and those held out count as {groups:,}. "
        f"{outcome}"
    )
    thresholds = np.where(np.arange(2) == column, threshold, 1 - threshold).astype(np.float32)
    return thresholds, [warning] if groups < needed else []


def _margin_for(sensitivity: float, members: Floats, others: Floats, groups: int) -> float:
    """The margin that this share of a new group's images reaches, on average.

    The new group is one more, and may be the lowest of all, as in conformal prediction.
    """
    missed = (1 + groups * np.arange(len(members)) / len(members)) / (groups + 1)
    margin = float(np.interp(1 - sensitivity, missed, np.sort(members)))
    # Down to the next image of the other class, more members are found at no cost.
    below = others[others < margin]
    return (margin + float(below.max())) / 2 if len(below) else margin
