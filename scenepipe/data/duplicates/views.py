"""The ways in which one image can show another, their signatures, and their alignment.

A view is a 3x3 matrix from a derived image's coordinates to its original's. Both run from -0.5
to 0.5, whatever the images' sizes.
"""

from functools import cache
from itertools import product

import cv2
import numpy as np
from numpy.typing import NDArray

from scenepipe.data.duplicates.similarity import Floats
from scenepipe.data.inspection import FINGERPRINT_SIDE

Matrices = NDArray[np.float64]
WINDOW = 0.72  # A signature covers this much of each side: a turn leaves the middle whole.
# A signature is the window's low-frequency DCT coefficients, as in a perceptual hash.
FREQUENCIES = [(across, total - across) for total in range(1, 8) for across in range(total + 1)]

MAX_PAIRS = 512  # For one call of `aligned`. OpenCV's `remap` takes under 32,767 rows.
STEPS = 3
RIM = 2  # A derived image's outer pixels are left out.
_SIDE = FINGERPRINT_SIDE - 2 * RIM
_AXIS = (np.arange(RIM, RIM + _SIDE, dtype=np.float32) + 0.5) / FINGERPRINT_SIDE - 0.5
_POINTS = np.stack([*np.meshgrid(_AXIS, _AXIS), np.ones((_SIDE, _SIDE), np.float32)]).reshape(3, -1)


def _view(
    width: float = 1, height: float = 1, x: float = 0, y: float = 0, degrees: float = 0
) -> Matrices:
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.array([[cos * width, -sin * height, x], [sin * width, cos * height, y], [0, 0, 1]])


def _views() -> Matrices:
    views = [_view()]
    for side, shifts in [(0.9, (-0.05, 0.05)), (0.8, (-0.09, -0.03, 0.03, 0.09))]:
        views += [_view(side, side, x, y) for x, y in product(shifts, shifts)]
    views += [_view(0.7, 0.7, x, y) for x, y in product((-0.06, 0, 0.06), repeat=2)]
    views += [_view(0.87, 0.87), _view(0.78, 0.78)]
    # Crops to another shape, and the quarter turn of an oblong image within its own frame.
    oblong = [(0.78, 0.95, shift, 0) for shift in (-0.06, 0, 0.06)]
    for short, long, x, y in [*oblong, (0.66, 1, 0, 0), (0.75, 1.33, 0, 0), (0.67, 1.5, 0, 0)]:
        views += [_view(short, long, x, y), _view(long, short, y, x)]
    for degrees in (7, 14, 21, 28):
        # A turn keeps the scale, or else the frame grows or is cut to hide the empty corners.
        fitted = 1 / (np.cos(np.radians(degrees)) + np.sin(np.radians(degrees)))
        for side, sign in product((1, fitted), (1, -1)):
            views.append(_view(side, side, degrees=sign * degrees))
    # A fingerprint is squashed to a square, so the wide turn of an oblong image looks skewed.
    for degrees, aspect in product((-26, -17, 17, 26), (1.4, 1 / 1.4)):
        views.append(_view(1 / aspect) @ _view(degrees=degrees) @ _view(aspect))
    return np.array(views)


VIEWS = _views()
# The eight mirror images and quarter turns. Bit 0 flips x, bit 1 flips y, and bit 2 swaps them.
FLIPS = np.array(
    [
        _view(x, y) @ np.eye(3)[axes]
        for axes, y, x in product(([0, 1, 2], [1, 0, 2]), (1, -1), (1, -1))
    ]
)


def flipped_pixels[Level: (np.uint8, np.float32)](
    pixels: NDArray[Level], flip: int
) -> NDArray[Level]:
    """What the view FLIPS[flip] shows of [N, H, W, ...] images."""
    pixels = pixels[:, :: -1 if flip & 2 else 1, :: -1 if flip & 1 else 1]
    return pixels.swapaxes(1, 2) if flip & 4 else pixels


@cache
def _weights() -> Floats:
    """[views, frequencies, pixels]. Sampling a view and taking its DCT is one linear map."""
    steps = (np.arange(24) + 0.5) / 24
    across, down = (axis.ravel() for axis in np.meshgrid(steps, steps))
    basis = np.array(
        [np.cos(np.pi * u * across) * np.cos(np.pi * v * down) for u, v in FREQUENCIES]
    )
    # Low frequencies are strong in every photo, and would drown those that tell photos apart.
    basis *= np.hypot(*np.transpose(FREQUENCIES))[:, None] ** 0.85
    points = np.stack([(across - 0.5) * WINDOW, (down - 0.5) * WINDOW, np.ones_like(down)])
    places = ((VIEWS @ points)[:, :2] + 0.5) * FINGERPRINT_SIDE - 0.5
    distances = places.clip(0, FINGERPRINT_SIDE - 1)[..., None] - np.arange(FINGERPRINT_SIDE)
    shares = np.maximum(0, 1 - np.abs(distances)).astype(np.float32)
    bilinear = shares[:, 1, :, :, None] * shares[:, 0, :, None, :]
    return basis.astype(np.float32) @ bilinear.reshape(len(VIEWS), len(down), -1)


def signatures(greys: Floats, views: int = len(VIEWS)) -> Floats:
    """[images * views, frequencies], of length 1, for grey fingerprints and the first `views`."""
    weights = _weights()[:views].reshape(-1, FINGERPRINT_SIDE**2)
    vectors = (greys.reshape(len(greys), -1) @ weights.T).reshape(-1, len(FREQUENCIES))
    # The constant keeps the rounding errors of a blank image from counting as a pattern.
    vectors /= np.sqrt(np.einsum("ij,ij->i", vectors, vectors) + 100)[:, None]
    return vectors


def flipped(vectors: Floats, flip: int) -> Floats:
    """The signatures of the same views, each followed by FLIPS[flip]."""
    signs = [(-1) ** (u * (flip & 1) + v * (flip >> 1 & 1)) for u, v in FREQUENCIES]
    signed = vectors * np.array(signs, np.float32)
    return signed[:, [FREQUENCIES.index((v, u)) for u, v in FREQUENCIES]] if flip & 4 else signed


def standard_flips(vectors: Floats) -> NDArray[np.uint8]:
    """The flip after which a view is brightest at the top, and brighter left than right."""
    down, across = vectors[:, 0], vectors[:, 1]
    flips = (across < 0) + 2 * (down < 0) + 4 * (np.abs(across) > np.abs(down))
    return flips.astype(np.uint8)


def nearly_standard(vectors: Floats) -> NDArray[np.bool_]:
    """Whether a slightly different view could need no flip."""
    down, across = vectors[:, 0], vectors[:, 1]
    return (across > -0.06) & (down > across - 0.085)


def aligned(originals: Floats, derived: Floats, views: Matrices) -> tuple[Matrices, Floats]:
    """Better views, by Lucas and Kanade's method, and how well the edges then agree, up to 1.

    This rules out most proposals without reading a file. OpenCV's `findTransformECC` does it for
    one pair at a time, which takes far longer.
    """
    originals, derived = _equally_sharp(originals, derived, views)
    # What lies outside the original is the filling that a turn left.
    shared = (np.abs(_places(views)).max(axis=1) < 0.42).astype(np.float32)
    centres = _centre_crops(derived)
    target, contrast = _standardised(centres, shared)

    right = _centre_crops(derived, right=1) - _centre_crops(derived, right=-1)
    down = _centre_crops(derived, down=1) - _centre_crops(derived, down=-1)
    slopes = np.stack([right, down], axis=1) * (shared * FINGERPRINT_SIDE / 2 / contrast)[:, None]
    effects = (slopes[:, :, None] * _POINTS).reshape(len(views), 6, -1)  # Of a view's six numbers.
    # The damping holds still what the image leaves open, such as a slide along a horizon.
    inverse = np.linalg.inv(effects @ effects.mT + 0.02 * np.eye(6, dtype=np.float32))

    views = views.copy()
    for _ in range(STEPS):
        error = _standardised(_sampled(originals, views), shared)[0] - target
        change = inverse @ (effects @ error[..., None])
        views[:, :2] -= views[:, :2, :2] @ change.reshape(-1, 2, 3)
    return views, _edge_agreement(_sampled(originals, views), centres, shared)


def _equally_sharp(originals: Floats, derived: Floats, views: Matrices) -> tuple[Floats, Floats]:
    """A crop shows finer detail than its original, so it is blurred more."""
    same, before, after = (np.eye(FINGERPRINT_SIDE, k=k, dtype=np.float32) for k in (0, -1, 1))
    spread = before + after - same * (before + after).sum(axis=0)
    slight = same + 0.1 * spread
    zooms = 1 / np.square(views[:, :2, :2], dtype=np.float32).sum(axis=1).clip(0.4, 1)
    across, down = slight + (0.01 + 0.15 * (zooms.T - 1))[..., None, None] * spread
    return slight @ originals @ slight, down @ derived @ across


def _centre_crops(greys: Floats, right: int = 0, down: int = 0) -> Floats:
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
