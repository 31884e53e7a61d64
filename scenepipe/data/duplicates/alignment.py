"""Lays fingerprints over each other, which rules out most proposals without reading a file."""

import cv2
import numpy as np

from scenepipe.data.duplicates.likeness import Floats
from scenepipe.data.duplicates.views import Matrices
from scenepipe.data.inspection import FINGERPRINT_SIDE

MAX_PAIRS = 512  # For one call. OpenCV's `remap` takes fewer than 32,767 rows.
STEPS = 3
RIM = 2  # A derived image's outer pixels are left out.
_SIDE = FINGERPRINT_SIDE - 2 * RIM
_AXIS = (np.arange(RIM, RIM + _SIDE, dtype=np.float32) + 0.5) / FINGERPRINT_SIDE - 0.5
_POINTS = np.stack([*np.meshgrid(_AXIS, _AXIS), np.ones((_SIDE, _SIDE), np.float32)]).reshape(3, -1)


def aligned(originals: Floats, derived: Floats, views: Matrices) -> tuple[Matrices, Floats]:
    """Better views, by Lucas and Kanade's method, and how well the edges then agree, up to 1.

    OpenCV's `findTransformECC` does this for one pair at a time, which takes far longer.
    """
    originals, derived = _equally_sharp(originals, derived, views)
    # What lies outside the original is the filling that a turn left.
    shared = (np.abs(_places(views)).max(axis=1) < 0.42).astype(np.float32)
    middles = _middles(derived)
    target, contrast = _standardised(middles, shared)

    right = _middles(derived, right=1) - _middles(derived, right=-1)
    down = _middles(derived, down=1) - _middles(derived, down=-1)
    slopes = np.stack([right, down], axis=1) * (shared * FINGERPRINT_SIDE / 2 / contrast)[:, None]
    effects = (slopes[:, :, None] * _POINTS).reshape(len(views), 6, -1)  # Of a view's six numbers.
    # The damping holds still what the image leaves open, such as a slide along a horizon.
    inverse = np.linalg.inv(effects @ effects.mT + 0.02 * np.eye(6, dtype=np.float32))

    views = views.copy()
    for _ in range(STEPS):
        error = _standardised(_sampled(originals, views), shared)[0] - target
        change = inverse @ (effects @ error[..., None])
        views[:, :2] -= views[:, :2, :2] @ change.reshape(-1, 2, 3)
    return views, _edge_agreement(_sampled(originals, views), middles, shared)


def _equally_sharp(originals: Floats, derived: Floats, views: Matrices) -> tuple[Floats, Floats]:
    """A crop shows finer detail than its original, so it is blurred more."""
    same, before, after = (np.eye(FINGERPRINT_SIDE, k=k, dtype=np.float32) for k in (0, -1, 1))
    spread = before + after - same * (before + after).sum(axis=0)
    slight = same + 0.1 * spread
    zooms = 1 / np.square(views[:, :2, :2], dtype=np.float32).sum(axis=1).clip(0.4, 1)
    across, down = slight + (0.01 + 0.15 * (zooms.T - 1))[..., None, None] * spread
    return slight @ originals @ slight, down @ derived @ across


def _middles(greys: Floats, right: int = 0, down: int = 0) -> Floats:
    left, top = RIM + right, RIM + down
    return greys[:, top : top + _SIDE, left : left + _SIDE].reshape(len(greys), -1)


def _places(views: Matrices) -> Floats:
    """[pairs, 2, points]: where the original has each point of the derived image's middle."""
    return (views[:, :2].astype(np.float32).reshape(-1, 3) @ _POINTS).reshape(len(views), 2, -1)


def _sampled(greys: Floats, views: Matrices) -> Floats:
    places = ((_places(views) + 0.5) * FINGERPRINT_SIDE - 0.5).clip(1, FINGERPRINT_SIDE - 2)
    places = (places * 32).round() / 32  # Exact in float32, wherever in the column an image is.
    tops = FINGERPRINT_SIDE * np.arange(len(greys), dtype=np.float32)[:, None]
    column = greys.reshape(-1, FINGERPRINT_SIDE)  # All in one image, for one call.
    return np.asarray(cv2.remap(column, places[:, 0], places[:, 1] + tops, cv2.INTER_CUBIC))


def _standardised(rows: Floats, shared: Floats) -> tuple[Floats, Floats]:
    """The shared points of each row with mean 0 and length 1, and the length that they had."""
    means = np.vecdot(rows, shared) / np.maximum(1, shared.sum(axis=1))
    centred = (rows - means[:, None]) * shared
    lengths = np.sqrt(np.vecdot(centred, centred) + 1)[:, None]
    return centred / lengths, lengths


def _edge_agreement(first: Floats, second: Floats, shared: Floats) -> Floats:
    def steps(rows: Floats) -> Floats:
        squares = rows.reshape(-1, _SIDE, _SIDE)
        both = [np.diff(square, axis=1).reshape(len(rows), -1) for square in (squares, squares.mT)]
        return np.hstack([step - step.mean(axis=1, keepdims=True) for step in both])

    squares = shared.reshape(-1, _SIDE, _SIDE)
    both_ends = [(s[:, 1:] * s[:, :-1]).reshape(len(shared), -1) for s in (squares, squares.mT)]
    edges = [_standardised(steps(rows), np.hstack(both_ends))[0] for rows in (first, second)]
    return np.asarray(np.vecdot(*edges))
