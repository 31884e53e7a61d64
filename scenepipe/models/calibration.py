"""Scales logits so that a confidence of 90% is right nine times in ten, in rare classes too."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
MAX_VALUES = 1_000_000  # More logits than this do not change two numbers.
MIN_GAIN, MAX_GAIN = 0.01, 100
STEPS = 30


@dataclass(frozen=True)
class Calibration:
    """Both are for each class. Classes that exclude each other have the same temperature."""

    temperatures: Floats
    offsets: Floats

    @property
    def temperature(self) -> float:
        return round(float(np.median(self.temperatures)), 4)

    def __call__(self, logits: Floats) -> Floats:
        return logits / self.temperatures + self.offsets


def log_softmax(logits: NDArray[np.floating]) -> NDArray[np.floating]:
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

    def loss(factors: NDArray[np.floating]) -> float:
        return float(shrinkage @ factors**2 / 2 - (targets * log_softmax(terms @ factors)).sum())

    factors = np.array([1 / max(logits.std(axis=1).mean(), 1 / MAX_GAIN), 0])
    for _ in range(STEPS):  # Newton's method. The loss is convex, so short enough steps lower it.
        shares = np.exp(log_softmax(terms @ factors))
        means = np.einsum("nc,nck->nk", shares, terms)
        spread = ((terms - means[:, None]) * np.sqrt(weights[:, None] * shares)[..., None]).reshape(
            -1, 2
        )
        gradient = weights @ means - wanted + shrinkage * factors
        move, before = (
            np.linalg.solve(spread.T @ spread + np.diag(shrinkage), gradient),
            loss(factors),
        )
        while loss(moved := _bounded(factors - move)) > before and np.abs(move).max() > 1e-6:
            move /= 2
        factors, change = moved, np.abs(moved - factors).max()
        if change < 1e-4 * factors[0]:
            break
    temperatures = np.full(len(prior), round(1 / factors[0], 4), np.float32)
    return Calibration(temperatures, np.float32(factors[1].round(4)) * prior)


def _bounded(factors: NDArray[np.floating]) -> NDArray[np.floating]:
    return np.clip(factors, [MIN_GAIN, -np.inf], [MAX_GAIN, np.inf])
