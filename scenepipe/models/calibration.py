"""Scales logits so that a confidence of 90% is right nine times in ten, in rare classes too."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Values = NDArray[np.floating]
MIN_GROUPS = 5  # Fewer are too little evidence on which to move a decision.
MAX_VALUES = 1_000_000  # More logits than this do not change two numbers.
MIN_GAIN, MAX_GAIN = 0.01, 100
STEPS, HALVINGS, TOLERANCE = 30, 8, 0.01
# Multi-label. One over the variance that is expected of a label's own gain and offset.
OWN_PRECISION = np.array([1 / 0.25**2, 1 / 1.0**2])
SHARED_PRECISION = np.array([1e-4, 0.1, 1.0, 0.1])  # Of the four terms of `_shared_fit`.


@dataclass(frozen=True)
class Calibration:
    """Both are for each class. Classes that exclude each other have the same temperature."""

    temperatures: Floats
    offsets: Floats

    @classmethod
    def by_temperature(cls, temperature: float, classes: int) -> Self:
        return cls(np.full(classes, temperature, np.float32), np.zeros(classes, np.float32))

    @property
    def temperature(self) -> float:
        return round(float(np.median(self.temperatures)), 4)

    def __call__(self, logits: Floats) -> Floats:
        return logits / self.temperatures + self.offsets


def count_groups(targets: NDArray[np.bool_], groups: NDArray[np.int64]) -> NDArray[np.int64]:
    """For each class, the groups that have an image of it."""
    (rows, columns), classes = np.nonzero(targets), targets.shape[1]
    pairs = np.unique(groups[rows] * classes + columns)
    return np.bincount(pairs % classes, minlength=classes)


def sigmoid(logits: Values) -> Floats:
    return (1 / (1 + np.exp(-logits.clip(-80, 80)))).astype(np.float32, copy=False)


def log_softmax(logits: Values) -> Values:
    shifted = logits - logits.max(axis=1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))


def softmax(logits: Floats) -> Floats:
    return np.exp(log_softmax(logits), dtype=np.float32)


def fit_calibration(logits: Floats, targets: Floats, prior: Floats) -> Calibration:
    """The temperature, and the multiple of `prior` to add, that minimise cross-entropy.

    A model that has learnt its few images of a rare class by heart underrates that class on new
    ones. One number corrects that, where an offset for each class would follow a small set's noise.
    A row of `targets` sums to its image's weight.
    """
    step = max(1, logits.size // MAX_VALUES)
    logits, targets = logits[::step].astype(float), targets[::step]
    terms = np.stack([logits, np.broadcast_to(prior, logits.shape)], axis=2)
    weights, wanted = targets.sum(axis=1), np.einsum("nc,nck->k", targets, terms)
    shrinkage = np.array([1e-6, 1.0])  # Without evidence, the multiple stays near 0.

    def loss(factors: Values) -> float:
        return float(shrinkage @ factors**2 / 2 - (targets * log_softmax(terms @ factors)).sum())

    factors = np.array([1 / max(logits.std(axis=1).mean(), 1 / MAX_GAIN), 0])
    for _ in range(STEPS):  # Newton's method. The loss is convex, so short enough steps lower it.
        shares = np.exp(log_softmax(terms @ factors))
        means = np.einsum("nc,nck->nk", shares, terms)
        deviations = (terms - means[:, None]) * np.sqrt(weights[:, None] * shares)[..., None]
        spread = deviations.reshape(-1, 2)
        gradient = weights @ means - wanted + shrinkage * factors
        move = np.linalg.solve(spread.T @ spread + np.diag(shrinkage), gradient)
        before = loss(factors)
        while loss(moved := _bounded(factors - move)) > before and np.abs(move).max() > 1e-6:
            move /= 2
        factors, change = moved, np.abs(moved - factors).max()
        if change < 1e-4 * factors[0]:
            break
    temperatures = np.full(len(prior), round(1 / factors[0], 4), np.float32)
    return Calibration(temperatures, np.float32(factors[1].round(4)) * prior)


def _bounded(factors: Values) -> Values:
    return np.clip(factors, [MIN_GAIN, -np.inf], [MAX_GAIN, np.inf])


def fit_label_calibration(
    logits: Floats, targets: NDArray[np.bool_], prior: Floats, groups: NDArray[np.int64]
) -> Calibration:
    """Platt scaling for multi-label data, where a rare label has too few images for its own fit.

    One fit serves all the labels first, and each then moves from it as far as its groups justify.
    """
    group_size = len(groups) / len(np.unique(groups))
    gains, offsets = _shared_fit(logits, targets, prior, group_size)
    own = np.flatnonzero(count_groups(targets, groups) >= MIN_GROUPS)
    step = max(1, MAX_VALUES // len(logits))
    for labels in (own[at : at + step] for at in range(0, len(own), step)):
        shared = (logits[:, labels] * gains[labels] + offsets[labels]).T
        terms = np.stack([shared, np.ones_like(shared)], axis=1)
        precision = group_size * OWN_PRECISION
        gain, offset = _logistic_fits(terms, targets[:, labels].T, [1, 0], precision).T
        gains[labels] *= gain
        offsets[labels] = gain * offsets[labels] + offset
    return Calibration(1 / gains.clip(MIN_GAIN, 10 * MAX_GAIN), offsets)


def _shared_fit(
    logits: Floats, targets: NDArray[np.bool_], prior: Floats, group_size: float
) -> tuple[Floats, Floats]:
    """Each label's gain and offset. Ridge gives a rare label small scores, so their size counts."""
    mean, spread = logits.mean(axis=0), logits.std(axis=0)
    spread = np.maximum(spread, 0.1 * spread.mean() + 1e-6)
    step = max(1, logits.size // MAX_VALUES)
    logits, targets = logits[::step], targets[::step]
    parts = np.broadcast_arrays(logits, (logits - mean) / spread, prior, np.float32(1))
    terms = np.stack(parts).reshape(1, len(parts), -1)
    # Platt's prior: a small set without mistakes does not justify certainty.
    present, absent = targets.sum() / group_size, (~targets).sum() / group_size
    soft = np.where(targets, 1 - 1 / (present + 2), 1 / (absent + 2)).reshape(1, -1)
    [factors] = _logistic_fits(terms, soft, [0, 0, 0, 0], group_size * SHARED_PRECISION)
    plain, standard, of_prior, constant = factors
    gains = np.maximum(plain + standard / spread, MIN_GAIN)
    offsets = (plain - gains) * mean + of_prior * prior + constant
    return gains.astype(np.float32), offsets.astype(np.float32)


def _logistic_fits(
    terms: Floats, targets: NDArray[Any], start: list[int], precision: Values
) -> Floats:
    """Newton's method on [fits, terms, images], with a Gaussian prior around `start`."""
    targets = targets.astype(np.float32)

    def logits_of(factors: Values) -> Values:
        return (factors[:, None].astype(np.float32) @ terms)[:, 0]

    def losses(factors: Values) -> Values:
        logits = logits_of(factors)
        fit = np.maximum(logits, 0) - targets * logits + np.log1p(np.exp(-np.abs(logits)))
        return fit.sum(axis=1, dtype=float) + (factors - start) ** 2 @ precision / 2

    factors: Values = np.tile(np.array(start, float), (len(terms), 1))
    before = losses(factors)
    for _ in range(STEPS):
        shares = sigmoid(logits_of(factors))
        gradient = (
            terms @ (shares - targets)[..., None] + ((factors - start) * precision)[..., None]
        )
        hessian = (terms * (shares * (1 - shares))[:, None]) @ terms.swapaxes(1, 2)
        # The small multiple of the diagonal outweighs rounding where two terms are nearly one.
        damped = hessian * (1 + 1e-5 * np.eye(len(start))) + np.diag(precision)
        move = np.linalg.solve(damped, gradient)[..., 0]
        for _ in range(HALVINGS):
            after = losses(factors - move)
            if not (worse := after > before + TOLERANCE).any():
                break
            move[worse] /= 4
        factors, gain, before = factors - move, (before - after).max(), after
        if gain < TOLERANCE:
            break
    return factors.astype(np.float32)
