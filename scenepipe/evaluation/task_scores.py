"""The scores that differ between one label for each image and several."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import singledispatch

import numpy as np

from scenepipe.core.records import ConfusionCell, LabelError
from scenepipe.evaluation.answers import Answers
from scenepipe.evaluation.metrics import Mask, calibration_error
from scenepipe.inference.card import Card
from scenepipe.inference.session import Floats
from scenepipe.models.task import MultiLabel, SingleLabel, Task

FOUND, MISSED, FALSE_ALARM = "found", "missed", "false alarm"
WORST_ERRORS = 8  # Of each kind, for each label.
LEAST_CHANCE = 1e-12


@dataclass(frozen=True)
class TaskScores:
    confidence: list[float]
    loss: float
    ece: float
    confusion: list[ConfusionCell]
    means: dict[str, str]  # Scores that are the mean of a column of the per-class table.
    label_errors: list[LabelError] = field(default_factory=list)
    accuracies: dict[str, Mask] = field(default_factory=dict)  # Each is that of some images.
    positive: int | None = None  # The one class of two that the means cover.
    about: dict[str, str] = field(default_factory=dict)


@singledispatch
def task_scores(task: Task, answers: Answers, card: Card) -> TaskScores:
    raise NotImplementedError(f"no scores are registered for the task {task.name}")


@task_scores.register
def _one_label(task: SingleLabel, answers: Answers, card: Card) -> TaskScores:
    confidence = [outcome.confidence for outcome in answers.outcomes]
    actual, named = answers.actual.argmax(axis=1), answers.named.argmax(axis=1)
    cells = sorted(Counter(zip(actual.tolist(), named.tolist(), strict=True)).items())
    scores = TaskScores(
        confidence,
        loss=_surprise(answers.probabilities[answers.actual]) / len(confidence),
        ece=calibration_error(confidence, answers.right),
        confusion=[ConfusionCell(task.classes[i], task.classes[j], n) for (i, j), n in cells],
        means={"roc_auc": "roc_auc"},
    )
    if len(task.classes) != 2:
        return scores
    point = card.train.get("operating_point")
    positive = task.classes.index(point["class_name"]) if point else 1
    has, called = actual == positive, named == positive
    accuracies = {"sensitivity": has, "specificity": ~has, "ppv": called, "npv": ~called}
    about = {"positive": task.classes[positive]}
    return replace(scores, accuracies=accuracies, positive=positive, about=about)


@task_scores.register
def _many_labels(task: MultiLabel, answers: Answers, card: Card) -> TaskScores:
    probabilities, actual, counts = answers.probabilities, answers.actual, answers.counts
    kinds = {FOUND: counts.found, MISSED: counts.missed, FALSE_ALARM: counts.false_alarms}
    return TaskScores(
        [outcome.least_confidence for outcome in answers.outcomes],
        loss=_surprise(np.where(actual, probabilities, 1 - probabilities)) / len(actual),
        ece=calibration_error(probabilities.T, actual.T),
        confusion=[
            ConfusionCell(name, kind, int(count[at]))
            for at, name in enumerate(task.classes)
            for kind, count in kinds.items()
            if count[at]
        ],
        means={"map": "average_precision", "roc_auc": "roc_auc"},
        label_errors=list(_worst_errors(task.classes, answers)),
    )


def _surprise(chances: Floats) -> float:
    return float(-np.log(np.maximum(chances, LEAST_CHANCE)).sum(dtype=np.float64))


def _worst_errors(classes: Sequence[str], answers: Answers) -> Iterator[LabelError]:
    for at, name in enumerate(classes):
        has, called = answers.actual[:, at], answers.named[:, at]
        probabilities = answers.probabilities[:, at]
        for missed, wrong in ((True, has & ~called), (False, called & ~has)):
            rows = np.flatnonzero(wrong)
            merit = probabilities[rows] if missed else -probabilities[rows]
            for row in rows[merit.argsort(kind="stable")[:WORST_ERRORS]]:
                image, probability = answers.images[row], float(str(probabilities[row]))
                yield LabelError(image.file_path, image.sha256, name, missed, probability)
