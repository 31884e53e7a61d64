"""Scores a choice of features on some training images, each by a fit to the others."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from scenepipe.core.records import ImageRecord, TaskName
from scenepipe.models.calibration import Floats
from scenepipe.models.ridge import ridge_of
from scenepipe.models.task import Task, task_for


@dataclass(frozen=True)
class Encoded:
    images: Sequence[ImageRecord]
    features: Floats
    widths: list[int]  # Of the taps.
    last_layers: list[int]

    def last_layer(self) -> "Encoded":
        taps = np.split(self.features, np.cumsum(self.widths)[:-1], axis=1)
        kept = [taps[tap] for tap in self.last_layers]
        widths = [tap.shape[1] for tap in kept]
        return Encoded(self.images, np.hstack(kept), widths, list(range(len(kept))))


@dataclass(frozen=True)
class Trial:
    """Each image's probability of its own class. Its mean follows accuracy, with less noise."""

    chances: Floats

    @property
    def score(self) -> float:
        return float(self.chances.mean())

    @property
    def loss(self) -> float:
        return float(-np.log(np.maximum(self.chances, 1e-6)).mean())

    def gain_over(self, other: "Trial") -> tuple[float, float]:
        """On the same images: the gain in score, and its standard error."""
        gains = self.chances - other.chances
        return float(gains.mean()), float(gains.std() / len(gains) ** 0.5)


def try_out(encoded: Encoded, name: TaskName) -> Trial:
    task = task_for(name, encoded.images)
    targets = task.targets(encoded.images)
    scores = ridge_of(encoded.features, encoded.images, encoded.widths, task).out_of_fold
    return _trial(task.calibrate(scores, targets, targets)(scores), encoded, task)


def try_on_others(fitted: Encoded, others: list[Encoded], task: Task) -> list[Trial]:
    """Fit to some images, and score each of several versions of other images."""
    targets = task.targets(fitted.images)
    ridge = ridge_of(fitted.features, fitted.images, fitted.widths, task)
    calibrated = task.calibrate(ridge.out_of_fold, targets, targets)
    return [_trial(calibrated(ridge.scores(each.features)), each, task) for each in others]


def _trial(logits: Floats, encoded: Encoded, task: Task) -> Trial:
    return Trial(task.chances(logits, task.targets(encoded.images)))
