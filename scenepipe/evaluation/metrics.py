"""Scores from the model's decisions and confidences. A mask has the shape [images, classes]."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from scenepipe.core.records import CurvePoint
from scenepipe.evaluation.statistics import Estimate, Mean

CALIBRATION_BINS = 15
CURVE_POINTS = 100
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Counts:
    """For each class: the images that have it, that the model gives it, and both."""

    support: NDArray[np.int64]
    called: NDArray[np.int64]
    found: NDArray[np.int64]
    images: int

    @classmethod
    def of(cls, actual: Mask, named: Mask) -> Self:
        return cls(actual.sum(axis=0), named.sum(axis=0), (actual & named).sum(axis=0), len(actual))

    @property
    def missed(self) -> NDArray[np.int64]:
        return self.support - self.found

    @property
    def false_alarms(self) -> NDArray[np.int64]:
        return self.called - self.found


def per_class(counts: Counts) -> dict[str, list[Any]]:
    """Each class against the rest. Precision, recall and F1 are 0 with nothing to count."""
    others = counts.images - counts.support
    return {
        "accuracy": (1 - (counts.missed + counts.false_alarms) / counts.images).tolist(),
        "precision": (counts.found / np.maximum(counts.called, 1)).tolist(),
        "recall": (counts.found / np.maximum(counts.support, 1)).tolist(),
        "f1": _f1(counts).tolist(),
        "support": counts.support.tolist(),
        "specificity": ratios(others - counts.false_alarms, others),
    }


def ratios(totals: NDArray[Any], counts: NDArray[Any]) -> list[float | None]:
    pairs = zip(totals.tolist(), counts.tolist(), strict=True)
    return [total / count if count else None for total, count in pairs]


def _f1(counts: Counts) -> NDArray[np.float64]:
    return 2 * counts.found / np.maximum(counts.support + counts.called, 1)


def f1_micro(counts: Counts) -> float:
    return float(2 * counts.found.sum() / max(int(counts.support.sum() + counts.called.sum()), 1))


def f1_weighted(counts: Counts) -> float:
    return float(_f1(counts) @ counts.support / max(counts.support.sum(), 1))


def f1_macro(actual: Mask, named: Mask) -> Estimate:
    """The mean over the classes that the set has or the model names."""
    mean = Mean(len(actual))
    for has, called in zip(actual.T, named.T, strict=True):
        mentions, hits = has.astype(np.float64) + called, 2.0 * (has & called)
        if total := float(mentions.sum()):
            score = float(hits.sum()) / total
            mean.add(Estimate(score, (hits - score * mentions) / total, total / 2))
    return mean.estimate() if mean.count else Estimate(0.0, np.zeros(len(actual)), 1)


def balanced_accuracy(actual: Mask, named: Mask) -> Estimate:
    """The mean recall of the classes that the set has."""
    mean = Mean(len(actual))
    for has, called in zip(actual.T, named.T, strict=True):
        if support := int(has.sum()):
            recall = float(called[has].mean())
            mean.add(Estimate(recall, has * (called - recall) / support, support))
    return mean.estimate()


def reliability(confidence: ArrayLike, right: ArrayLike) -> tuple[NDArray[Any], ...]:
    """The mean confidence, the accuracy and the count in each bin of confidence that is used."""
    confidence = np.asarray(confidence, np.float64).ravel()
    bins = np.ceil(confidence * CALIBRATION_BINS).clip(1, CALIBRATION_BINS).astype(np.uint8)
    counts = np.bincount(bins)
    used = np.flatnonzero(counts)
    claimed, hits = np.bincount(bins, confidence), np.bincount(bins, np.ravel(right))
    return claimed[used] / counts[used], hits[used] / counts[used], counts[used]


def calibration_error(confidence: ArrayLike, right: ArrayLike) -> float:
    claimed, achieved, counts = reliability(confidence, right)
    return float(np.average(np.abs(claimed - achieved), weights=counts))


class Ranking:
    """How well one class's probability ranks its images above the rest, whatever the threshold.

    Images of equal probability share a step. The highest step comes first.
    """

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
