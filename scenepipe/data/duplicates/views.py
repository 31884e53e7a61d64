"""The ways in which one image can show another, and a short signature of each such view.

A view is a 3x3 matrix from a derived image's coordinates to its original's. Both run from -0.5
to 0.5, whatever the images' sizes.
"""

from functools import cache
from itertools import product
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from scenepipe.data.duplicates.likeness import Floats
from scenepipe.data.inspection import FINGERPRINT_SIDE

Level = TypeVar("Level", np.uint8, np.float32)
Matrices = NDArray[np.float64]
WINDOW = 0.72  # A signature covers this much of each side: a turn leaves the middle whole.
# Waves across and down the window, slowest first.
WAVES = [(across, total - across) for total in range(1, 8) for across in range(total + 1)]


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


def flipped_pixels(pixels: NDArray[Level], flip: int) -> NDArray[Level]:
    """What the view FLIPS[flip] shows of [N, H, W, ...] images."""
    pixels = pixels[:, :: -1 if flip & 2 else 1, :: -1 if flip & 1 else 1]
    return pixels.swapaxes(1, 2) if flip & 4 else pixels


@cache
def _weights() -> Floats:
    """[views, waves, pixels]. Sampling a view and measuring its waves is one linear map."""
    steps = (np.arange(24) + 0.5) / 24
    across, down = (axis.ravel() for axis in np.meshgrid(steps, steps))
    waves = np.array([np.cos(np.pi * u * across) * np.cos(np.pi * v * down) for u, v in WAVES])
    # Slow waves are strong in every photo, so they would drown the ones that tell photos apart.
    waves *= np.hypot(*np.transpose(WAVES))[:, None] ** 0.85
    points = np.stack([(across - 0.5) * WINDOW, (down - 0.5) * WINDOW, np.ones_like(down)])
    places = ((VIEWS @ points)[:, :2] + 0.5) * FINGERPRINT_SIDE - 0.5
    distances = places.clip(0, FINGERPRINT_SIDE - 1)[..., None] - np.arange(FINGERPRINT_SIDE)
    shares = np.maximum(0, 1 - np.abs(distances)).astype(np.float32)
    bilinear = shares[:, 1, :, :, None] * shares[:, 0, :, None, :]
    return waves.astype(np.float32) @ bilinear.reshape(len(VIEWS), len(down), -1)


def signatures(greys: Floats, views: int = len(VIEWS)) -> Floats:
    """[images * views, waves], of length 1, for grey fingerprints and the first `views`."""
    weights = _weights()[:views].reshape(-1, FINGERPRINT_SIDE**2)
    waves = (greys.reshape(len(greys), -1) @ weights.T).reshape(-1, len(WAVES))
    # The constant keeps the rounding errors of a blank image from counting as a pattern.
    waves /= np.sqrt(np.einsum("ij,ij->i", waves, waves) + 100)[:, None]
    return waves


def flipped(waves: Floats, flip: int) -> Floats:
    """The signatures of the same views, each followed by FLIPS[flip]."""
    signs = [(-1) ** (u * (flip & 1) + v * (flip >> 1 & 1)) for u, v in WAVES]
    signed = waves * np.array(signs, np.float32)
    return signed[:, [WAVES.index((v, u)) for u, v in WAVES]] if flip & 4 else signed


def standard_flips(waves: Floats) -> NDArray[np.uint8]:
    """The flip after which a view is brightest at the top, and brighter left than right."""
    down, across = waves[:, 0], waves[:, 1]
    flips = (across < 0) + 2 * (down < 0) + 4 * (np.abs(across) > np.abs(down))
    return flips.astype(np.uint8)


def nearly_standard(waves: Floats) -> NDArray[np.bool_]:
    """Whether a slightly different view could need no flip."""
    down, across = waves[:, 0], waves[:, 1]
    return (across > -0.06) & (down > across - 0.085)
