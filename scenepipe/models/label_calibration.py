"""Gives each of several labels its own true probability.

A rare label has too few held-out images for a fit of its own. So one logistic fit serves all the
labels first, and each then moves from it only as far as its own images justify.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from scenepipe.models.calibration import MAX_GAIN, MAX_VALUES, MIN_GAIN, Calibration, Floats

Values = NDArray[np.floating]
STEPS, HALVINGS, SETTLED = 25, 8, 0.01
# One over the variance that is expected of a label's own gain and offset.
OWN_FIRMNESS = np.array([1 / 0.25**2, 1 / 1.0**2])
SHARED_FIRMNESS = np.array([1e-4, 0.1, 1.0, 0.1])  # Of the four terms of `_shared_fit`.


def sigmoid(logits: Values) -> Floats:
    return (1 / (1 + np.exp(-logits.clip(-80, 80)))).astype(np.float32, copy=False)


def fit_label_calibration(logits: Floats, targets: NDArray[np.bool_], prior: Floats) -> Calibration:
    gains, offsets = _shared_fit(logits, targets, prior)
    step = max(1, MAX_VALUES // len(logits))
    for labels in (slice(at, at + step) for at in range(0, len(prior), step)):
        shared = (logits[:, labels] * gains[labels] + offsets[labels]).T
        terms = np.stack([shared, np.ones_like(shared)], axis=1)
        gain, offset = _logistic_fits(terms, targets[:, labels].T, [1, 0], OWN_FIRMNESS).T
        gains[labels] *= gain
        offsets[labels] = gain * offsets[labels] + offset
    return Calibration(1 / gains.clip(MIN_GAIN, 10 * MAX_GAIN), offsets)


def _shared_fit(logits: Floats, targets: NDArray[np.bool_], prior: Floats) -> tuple[Floats, Floats]:
    """Each label's gain and offset. Ridge gives a rare label small scores, so their size counts."""
    mean, spread = logits.mean(axis=0), logits.std(axis=0)
    spread = np.maximum(spread, 0.1 * spread.mean() + 1e-6)
    step = max(1, logits.size // MAX_VALUES)
    logits, targets = logits[::step], targets[::step]
    parts = np.broadcast_arrays(logits, (logits - mean) / spread, prior, np.float32(1))
    terms = np.stack(parts).reshape(1, len(parts), -1)
    # Platt's prior: a small set without mistakes does not justify certainty.
    present = targets.sum()
    soft = np.where(targets, 1 - 1 / (present + 2), 1 / (targets.size - present + 2))
    [factors] = _logistic_fits(terms, soft.reshape(1, -1), [0, 0, 0, 0], SHARED_FIRMNESS)
    plain, standard, of_prior, constant = factors
    gains = np.maximum(plain + standard / spread, MIN_GAIN)
    offsets = (plain - gains) * mean + of_prior * prior + constant
    return gains.astype(np.float32), offsets.astype(np.float32)


def _logistic_fits(
    terms: Floats, targets: NDArray[Any], start: list[int], firmness: Values
) -> Floats:
    """Newton's method on [fits, terms, images], with a Gaussian prior around `start`."""
    targets = targets.astype(np.float32)

    def logits_of(factors: Values) -> Values:
        return (factors[:, None].astype(np.float32) @ terms)[:, 0]

    def losses(factors: Values) -> Values:
        logits = logits_of(factors)
        fit = np.maximum(logits, 0) - targets * logits + np.log1p(np.exp(-np.abs(logits)))
        return fit.sum(axis=1, dtype=float) + (factors - start) ** 2 @ firmness / 2

    factors: Values = np.tile(np.array(start, float), (len(terms), 1))
    before = losses(factors)
    for _ in range(STEPS):
        shares = sigmoid(logits_of(factors))
        gradient = terms @ (shares - targets)[..., None] + ((factors - start) * firmness)[..., None]
        curvature = (terms * (shares * (1 - shares))[:, None]) @ terms.swapaxes(1, 2)
        # The small multiple of the diagonal outweighs rounding where two terms are nearly one.
        steadied = curvature * (1 + 1e-5 * np.eye(len(start))) + np.diag(firmness)
        move = np.linalg.solve(steadied, gradient)[..., 0]
        for _ in range(HALVINGS):
            after = losses(factors - move)
            if not (worse := after > before + SETTLED).any():
                break
            move[worse] /= 4
        factors, gain, before = factors - move, (before - after).max(), after
        if gain < SETTLED:
            break
    return factors.astype(np.float32)
