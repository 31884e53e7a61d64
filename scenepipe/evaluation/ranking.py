"""How well one class's probability ranks its images above the rest, whatever the threshold."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from scenepipe.core.records import CurvePoint
from scenepipe.evaluation.metrics import Mask
from scenepipe.evaluation.statistics import Estimate

CURVE_POINTS = 100


class Ranking:
    """Images of equal probability share a step. The highest step comes first."""

    def __init__(self, probabilities: NDArray[np.floating], has: Mask) -> None:
        negated, self._step = np.unique(-probabilities, return_inverse=True)
        self._has, self._thresholds = has, -negated
        self._hits = np.bincount(self._step[has], minlength=len(negated))
        self._alarms = np.bincount(self._step[~has], minlength=len(negated))
        self._found, self._false = self._hits.cumsum(), self._alarms.cumsum()
        self.positives, self.negatives = int(self._found[-1]), int(self._false[-1])
        self._precision = self._found / (self._found + self._false)

    def roc_auc(self) -> Estimate | None:
        """The share of pairs, of an image with the class and one without, in the right order."""
        if not self.positives or not self.negatives:
            return None
        negatives_below = 1 - (self._false - self._alarms / 2) / self.negatives
        positives_above = (self._found - self._hits / 2) / self.positives
        area = float((self._hits * negatives_below).sum()) / self.positives
        influence = self._by_image(
            (negatives_below - area) / self.positives, (positives_above - area) / self.negatives
        )
        return Estimate(area, influence, min(self.positives, self.negatives))

    def average_precision(self) -> Estimate | None:
        if not self.positives:
            return None
        average = float((self._hits * self._precision).sum()) / self.positives
        # An image also moves the precision at its own step, and at each one below.
        weights = self._hits / (self._found + self._false)
        raised = (weights * (1 - self._precision))[::-1].cumsum()[::-1]
        lowered = (weights * self._precision)[::-1].cumsum()[::-1]
        influence = self._by_image(self._precision - average + raised, -lowered)
        return Estimate(average, influence / self.positives, self.positives)

    def _by_image(
        self, positive: NDArray[np.float64], negative: NDArray[np.float64]
    ) -> NDArray[np.float64]:
        return np.where(self._has, positive[self._step], negative[self._step])

    def curve(self, class_name: str, digits: int) -> Iterator[CurvePoint]:
        """Points of the ROC and precision-recall curves, evenly spaced along the two."""
        rates = [self._false / self.negatives, self._found / self.positives, self._precision]
        points = np.stack(rates, axis=1)
        kept = self._corners()
        if len(kept) > CURVE_POINTS:
            way = np.abs(np.diff(points[kept], axis=0, prepend=points[:1])).sum(axis=1).cumsum()
            marks = np.searchsorted(way, np.linspace(0, way[-1], CURVE_POINTS // 2))
            # Both ends of the stretch under each mark, so that a long one keeps its corner.
            kept = kept[np.union1d(marks, np.maximum(marks - 1, 0))]
        yield CurvePoint(class_name, np.inf, 0.0, 0.0, 1.0)
        for step in kept:
            # In full, and no longer: near 0 and 1, rounded thresholds would run together.
            threshold = float(str(self._thresholds[step]))
            yield CurvePoint(class_name, threshold, *points[step].round(digits).tolist())

    def _corners(self) -> NDArray[np.int64]:
        """The steps that are not inside a run of false alarms, where both curves are straight."""
        hit = self._hits > 0
        return np.flatnonzero(hit | np.append(hit[1:], True))
