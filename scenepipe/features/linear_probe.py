"""Scores a choice of features with a linear probe: a calibrated ridge classifier."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from scenepipe.core.groups import standard_error
from scenepipe.core.records import ImageRecord
from scenepipe.models.calibration import Floats
from scenepipe.models.ridge import ridge_of
from scenepipe.models.task import Task


@dataclass(frozen=True)
class Encoded:
    """Images with their features. A row has a part for each layer that was read."""

    images: Sequence[ImageRecord]
    features: Floats
    widths: list[int]  # Of the parts.
    last_layers: list[int]  # The parts that are a backbone's last layer.

    def last_layer(self) -> Encoded:
        parts = np.split(self.features, np.cumsum(self.widths)[:-1], axis=1)
        kept = [parts[position] for position in self.last_layers]
        widths = [part.shape[1] for part in kept]
        return Encoded(self.images, np.hstack(kept), widths, list(range(len(kept))))


@dataclass(frozen=True)
class ProbeResult:
    """The probe's answers for images whose groups it was not fitted on."""

    images: Sequence[ImageRecord]
    probabilities: Floats
    scores: Floats  # Each image's probability of its own class.

    @property
    def score(self) -> float:
        """It follows accuracy, with less noise."""
        return float(self.scores.mean())

    @property
    def loss(self) -> float:
        return float(-np.log(np.maximum(self.scores, 1e-6)).mean())

    def gain_over(self, other: ProbeResult) -> tuple[float, float]:
        """On the same images: the gain in score, and its standard error."""
        gains = self.scores - other.scores
        return float(gains.mean()), standard_error(gains.tolist(), self.images)


class LinearProbe:
    def __init__(self, encoded: Encoded, task: Task) -> None:
        self._task, targets = task, task.targets(encoded.images)
        self._ridge = ridge_of(encoded.features, encoded.images, encoded.widths, task)
        self._calibration = task.calibrate(self._ridge.out_of_fold, targets, targets)
        self.out_of_fold = self._result(self._ridge.out_of_fold, encoded.images)

    def evaluate(self, others: Encoded) -> ProbeResult:
        return self._result(self._ridge.scores(others.features), others.images)

    def _result(self, ridge_scores: Floats, images: Sequence[ImageRecord]) -> ProbeResult:
        task = self._task
        probabilities = task.probabilities(self._calibration(ridge_scores))
        return ProbeResult(images, probabilities, task.chances(probabilities, task.targets(images)))
