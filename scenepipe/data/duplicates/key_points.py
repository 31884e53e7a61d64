"""Decides from their pixels whether one image was turned or cropped from another.

Key points align the two exactly. They alone prove nothing: a shared frame or logo
matches as well as a shared photo. So all of the overlap must then agree, down to its texture.
The limits were fitted on unlabelled Intel photos and their near-duplicates.
"""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np
from cv2.typing import MatLike
from PIL import Image

from scenepipe.data.duplicates.views import Matrices
from scenepipe.images.decoding import Pixels

SIDE = 96
TINY = 60
MIN_POINTS = 8
MIN_MOVE = 0.012  # As a share of the side.
MIN_OVERLAP = 0.35
MIN_TEXTURED = 0.3  # Roughly the share of the overlap with detail. A plain drawing has less.
MIN_GAIN, MAX_GAIN = 1.02, 1.5  # A smaller change in brightness clips nothing worth noting.
WHITE = 245  # From here on, a resized or re-encoded pixel may have been clipped.
MAX_TINT = 3.0
_NEARBY = np.ones((5, 5), np.uint8)


class Limits(NamedTuple):
    texture: float  # The least correlation of fine detail, where faint and strong count alike.
    typical: float  # The largest mean error, as a share of the local contrast.
    worst: float  # And the largest error anywhere.


USUAL = Limits(texture=0.82, typical=0.075, worst=0.6)
# For pairs that lie still, as the shots of a fixed camera do, and for tiny images, in which
# two road signs of one kind differ in only a few pixels.
STRICT = Limits(texture=0.95, typical=0.04, worst=0.3)


def thumbnail(image: Image.Image) -> Pixels:
    side = min(SIDE, max(16, min(image.size)))
    return np.asarray(image.resize((side, side), Image.Resampling.BILINEAR))


def shows_view(original: Pixels, derived: Pixels, view: Matrices) -> bool:
    """Whether the thumbnail `derived` shows about this view of the thumbnail `original`."""
    scale = float(np.sqrt(abs(np.linalg.det(view))))
    if not 0.5 < scale < 1.5:
        return False
    # At one resolution, both have the same detail.
    second = _downscaled(derived, len(original) * scale)
    first = _downscaled(original, len(second) / scale)
    exact = _by_key_points(_grey(first), _grey(second), view)
    if exact is None:
        return False
    warped, shared = _warped(first, second, exact), _overlap(first, second, exact)
    still = np.abs(exact - np.eye(3)).max() < MIN_MOVE
    limits = STRICT if still or len(second) < TINY else USUAL
    return cv2.mean(shared)[0] >= MIN_OVERLAP and any(
        _same_detail(_grey(one), _grey(other), shared, limits) and _same_tint(one, other, shared)
        for one, other in _exposures(warped, second, shared)
    )


def _downscaled(pixels: Pixels, side: float) -> MatLike:
    if round(side) >= len(pixels):
        return pixels
    return cv2.resize(pixels, (round(side), round(side)), interpolation=cv2.INTER_AREA)


def _grey(pixels: MatLike) -> MatLike:
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)


def _to_pixels(image: MatLike) -> Matrices:
    side, middle = len(image), (len(image) - 1) / 2
    return np.array([[side, 0, middle], [0, side, middle], [0, 0, 1]])


def _warped(original: MatLike, derived: MatLike, view: Matrices) -> MatLike:
    """The original, moved to where the derived image shows it."""
    warp = _to_pixels(original) @ view @ np.linalg.inv(_to_pixels(derived))
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    size = derived.shape[:2]
    return cv2.warpAffine(original, warp[:2], size, flags=flags, borderMode=cv2.BORDER_REPLICATE)


def _overlap(original: MatLike, derived: MatLike, view: Matrices) -> MatLike:
    """1 where the derived image shows the original, clear of the edges of both."""
    inside = np.zeros(original.shape[:2], np.uint8)
    inside[3:-3, 3:-3] = 1
    own = np.zeros(derived.shape[:2], np.uint8)
    if np.abs(view[:2, :2]).min(axis=1).max() > 0.04:
        # Both may be turned from a third, each with its own filling in the corners.
        cv2.circle(own, (len(own) // 2,) * 2, len(own) // 2 - 3, [1], cv2.FILLED)
    else:
        own[2:-2, 2:-2] = 1
    return cv2.bitwise_and(_warped(inside, derived, view), own)


def _by_key_points(original: MatLike, derived: MatLike, view: Matrices) -> Matrices | None:
    """The exact view, from corners of the derived image that are followed into the original."""
    shared = cv2.erode(_overlap(original, derived, view), _NEARBY)
    corners = cv2.goodFeaturesToTrack(derived, 32, 0.002, len(derived) / 12, mask=shared)
    if corners is None or len(corners) < MIN_POINTS:
        return None
    warped = _warped(original, derived, view)
    warped = cv2.addWeighted(
        warped, 1, warped, 0, cv2.mean(derived, shared)[0] - cv2.mean(warped, shared)[0]
    )
    moved, followed, _ = cv2.calcOpticalFlowPyrLK(
        derived,
        warped,
        corners,
        corners.copy(),
        winSize=(9, 9),
        maxLevel=1,
        criteria=(cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.03),
        minEigThreshold=1e-6,  # Clouds and calm water have only faint corners.
    )
    found = np.flatnonzero(followed)
    if len(found) < MIN_POINTS:
        return None
    correction, agreeing = cv2.estimateAffine2D(
        corners[found], moved[found], ransacReprojThreshold=0.6, maxIters=30, refineIters=3
    )
    if correction is None or np.count_nonzero(agreeing) < MIN_POINTS:
        return None
    pixels = _to_pixels(derived)
    return view @ np.linalg.inv(pixels) @ np.vstack([correction, [0, 0, 1]]) @ pixels


def _exposures(
    first: MatLike, second: MatLike, shared: MatLike
) -> Iterator[tuple[MatLike, MatLike]]:
    """The two as they are, and then with the darker brightened, which turns highlights white."""
    yield first, second
    unclipped = (np.maximum(first, second) < WHITE) & (shared > 0)[..., None]
    gain = float((second[unclipped].sum() + 1) / (first[unclipped].sum() + 1))
    if MIN_GAIN < gain < MAX_GAIN:
        yield cv2.convertScaleAbs(first, alpha=gain), second
    elif MIN_GAIN < 1 / gain < MAX_GAIN:
        yield first, cv2.convertScaleAbs(second, alpha=1 / gain)


def _texture(grey: MatLike) -> MatLike:
    """Fine detail, brought to one strength wherever it stands above rounding."""
    detail = grey - cv2.blur(grey, (5, 5))
    return detail / np.sqrt(np.abs(cv2.blur(detail * detail, (5, 5))) + 0.25)


def _same_detail(first: MatLike, second: MatLike, shared: MatLike, limits: Limits) -> bool:
    first, second = (cv2.GaussianBlur(g.astype(np.float32), (5, 5), 0.8) for g in (first, second))
    (level, spread), (wanted_level, wanted_spread) = (
        np.ravel(cv2.meanStdDev(grey, mask=shared)).tolist() for grey in (first, second)
    )
    gain = (wanted_spread + 1) / (spread + 1)  # It may have been made brighter or darker too.
    first = (first - level) * gain + wanted_level

    contrasts = [cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, _NEARBY) for grey in (first, second)]
    error = np.abs(first - second) / (10 + np.minimum(*contrasts))
    if (
        max(gain, 1 / gain) > MAX_GAIN
        or cv2.mean(error, shared)[0] > limits.typical
        or cv2.minMaxLoc(error, shared)[1] > limits.worst
    ):
        return False
    one, other = _texture(first), _texture(second)
    agreeing = cv2.mean(one * other, shared)[0]
    possible = (cv2.mean(one * one, shared)[0] * cv2.mean(other * other, shared)[0]) ** 0.5
    return bool(agreeing >= max(MIN_TEXTURED, limits.texture * possible))


def _same_tint(first: MatLike, second: MatLike, shared: MatLike) -> bool:
    level, wanted_level = (sum(cv2.mean(pixels, shared)) + 1 for pixels in (first, second))
    first = cv2.convertScaleAbs(first, alpha=wanted_level / level)
    one, other = (cv2.blur(cv2.cvtColor(p, cv2.COLOR_RGB2YCrCb), (5, 5)) for p in (first, second))
    return max(cv2.mean(cv2.absdiff(one, other), shared)[1:3]) <= MAX_TINT
