"""Scores from the model's decisions and confidences. A mask has the shape [images, classes]."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from scenepipe.evaluation.statistics import Estimate, Mean

CALIBRATION_BINS = 15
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
    return float(2 * counts.found.sum() / max(counts.support.sum() + counts.called.sum(), 1))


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
