"""Whether two images look alike, and whether they even have the same content.

Encoders and resamplers leave small errors everywhere, in proportion to the local contrast.
Different images differ in another way: sharply in one place, where an object is or has moved, or
in their fine texture. The limits here were fitted on training photos and their re-encodings.
"""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

Floats = NDArray[np.float32]
Indices = NDArray[np.int64]
DETAIL_SIDE = 128
# Images whose levels spread less than this, as very dark ones do, all lie within an encoder's
# errors of each other. Only their shapes tell them apart.
FAINT = 8.0
# A dark dot of 4 pixels reaches 1. JPEG at quality 50 leaves 0.3, and repeated resizing more.
MAX_LOCAL_ERROR = 0.5
# A bilinear resize leaves about 0.7 of the edges' sharpness, and a blur of one pixel 0.3.
MIN_SHARPNESS = 0.55
# Partial correlations. Each of n separate shots shares 1 / (n - 1) with each other one, and far
# more with the one that was shaken most like it.
SHARED_IF_ENCODED_OTHERWISE, SHARED_IF_ENCODED_ALIKE = 0.2, 0.95
LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def _morphology(planes: Floats, operation: int, reach: int = 1) -> Floats:
    """An OpenCV morphology of each of [N, H, W] planes, over `reach` pixels each way."""
    rows = np.arange(-reach, planes.shape[1] + reach)
    padded = planes.take(rows, axis=1, mode="clip")  # So no plane reaches into the next.
    square = np.ones((2 * reach + 1,) * 2, np.uint8)
    result = cv2.morphologyEx(padded.reshape(-1, planes.shape[2]), operation, square)
    return np.asarray(result, np.float32).reshape(padded.shape)[:, reach:-reach]


def _contrast(first: Floats, second: Floats) -> Floats:
    """The range of levels around each pixel, in whichever image has less."""
    return np.minimum(
        _morphology(first, cv2.MORPH_GRADIENT), _morphology(second, cv2.MORPH_GRADIENT)
    )


def _error_is_diffuse(
    first: Floats, second: Floats, floor: float, limit: float
) -> NDArray[np.bool_]:
    """For each pair of grey planes: is the error small on the whole, and nowhere an outlier?"""
    contrast, difference = _contrast(first, second), first - second
    # JPEG rounds the level of flat areas. Only images with edges can afford to forgive that.
    offset = np.median(difference, axis=(1, 2), keepdims=True)
    level = np.abs(offset).ravel() <= 1.2 + 0.03 * contrast.max(axis=(1, 2))
    # An edge rings throughout its JPEG block.
    nearby = _morphology(contrast, cv2.MORPH_DILATE, reach=first.shape[1] // 32 + 1)
    scale = 10 + np.maximum(contrast, 0.6 * nearby) + 0.5 * contrast.mean((1, 2), keepdims=True)
    error = np.abs(difference - offset) / scale
    typical, worst = error.mean(axis=(1, 2)), error.max(axis=(1, 2))
    return level & (typical <= limit) & (worst <= floor + 10 * typical)


def could_look_alike(first: Floats, second: Floats) -> NDArray[np.bool_]:
    """A lenient test of pairs of grey fingerprints, each [N, side, side]."""
    if not len(first):
        return np.zeros(0, np.bool_)
    return _error_is_diffuse(first, second, floor=0.1, limit=0.07)


def certainly_flipped(originals: Floats, flipped: Floats, others: Floats) -> NDArray[np.bool_]:
    """Fingerprints that are far apart, and equal after a flip. Lookalikes face the same way."""
    far_apart = np.abs(originals - others).mean(axis=(1, 2)) > 8
    return far_apart & (np.abs(flipped - others).max(axis=(1, 2)) < 2.5)


def _correlation(first: Floats, second: Floats) -> float:
    first, second = first - first.mean(), second - second.mean()
    return float((first * second).mean() / (first.std() * second.std() + 1e-6))


def _detail(grey: Floats, width: int) -> Floats:
    return grey - cv2.blur(grey, (width, width), borderType=cv2.BORDER_REPLICATE)


def _same_texture(first: Floats, second: Floats) -> bool:
    details = [_detail(grey, 3) for grey in (first, second)]
    smooth = min(float(detail.std()) for detail in details) < 0.45
    return _correlation(first, second) > 0.6 and (smooth or _correlation(*details) > 0.4)


def _same_shading(first: Floats, second: Floats) -> bool:
    """An encoder's errors cancel out over a larger area. Those of a lookalike do not."""
    width = max(2, len(first) / 25)
    broad = [cv2.GaussianBlur(grey, (0, 0), width) for grey in (first, second)]
    busy = np.median(_contrast(first[None], second[None]))
    if (broad[0] - broad[1]).std() > 0.75 + 0.08 * busy:
        return False
    if min(first.std(), second.std()) > FAINT:
        return True
    shapes = (
        np.asarray(cv2.GaussianBlur(grey, (0, 0), 1) - shading, np.float32)
        for grey, shading in zip((first, second), broad, strict=True)
    )
    return _correlation(*shapes) > 0.6


def _same_colours(first: Floats, second: Floats) -> bool:
    greys = first @ LUMA, second @ LUMA
    tints = [
        np.moveaxis(p - g[..., None], 2, 0) for p, g in zip((first, second), greys, strict=True)
    ]
    contrast, difference = _contrast(*tints), np.abs(tints[0] - tints[1])
    busy = _contrast(greys[0][None], greys[1][None]).mean()
    return bool(
        (difference <= 8 + 0.2 * busy + 0.5 * contrast).all()
        and difference.mean() <= 1.5 + 0.1 * busy + 0.1 * contrast.mean()
    )


def look_alike(first: Image.Image, second: Image.Image) -> bool:
    """At up to DETAIL_SIDE pixels, where a small defect or a slight blur does not show."""

    def both(side: int) -> list[Floats]:
        method = Image.Resampling.BILINEAR
        return [np.asarray(i.resize((side, side), method), np.float32) for i in (first, second)]

    # At half the smaller image's size, the choice of resampler hardly shows.
    side = max(16, min(DETAIL_SIDE, min(*first.size, *second.size) // 2))
    fine = both(side)
    greys = [pixels[None] @ LUMA for pixels in fine]
    return np.array_equal(fine[0], fine[1]) or bool(
        _error_is_diffuse(greys[0], greys[1], floor=0.15, limit=0.09)[0]
        and _same_texture(greys[0][0], greys[1][0])
        and _same_shading(greys[0][0], greys[1][0])
        and _same_colours(*both(max(8, side // 3)))
    )


def same_content(first: Image.Image, second: Image.Image) -> bool:
    """Whether lookalikes also agree everywhere, and are equally sharp, at the smaller's size."""
    size = min(first.width, second.width), min(first.height, second.height)
    resized = (image.resize(size, Image.Resampling.LANCZOS) for image in (first, second))
    one, other = (
        np.moveaxis(np.asarray(image.convert("YCbCr"), np.float32), 2, 0) for image in resized
    )
    contrast = np.minimum(*(_morphology(planes, cv2.MORPH_GRADIENT, 3) for planes in (one, other)))
    # Colour is smoothed more, since encoders keep less of it.
    for difference, nearby, width in zip(one - other, contrast, (1.2, 2, 2), strict=True):
        smoothed = cv2.GaussianBlur(difference - difference.mean(), (0, 0), width)
        error = np.abs(smoothed) / (20 + 0.3 * nearby)
        if error.max() > MAX_LOCAL_ERROR + 8 * error.mean():
            return False
    ratios = _sharpness(one[0]) / _sharpness(other[0])
    return bool(np.minimum(ratios, 1 / ratios).min() >= MIN_SHARPNESS)


def _sharpness(grey: Floats) -> Floats:
    """Across and down. The strongest edges count most, since encoders smooth faint ones away."""
    smooth = cv2.GaussianBlur(grey, (0, 0), 0.6)
    bends = (cv2.Sobel(smooth, -1, *order, ksize=1) for order in ((2, 0), (0, 2)))
    return np.array([np.square(np.square(bend)).mean() ** 0.25 + 0.1 for bend in bends])


def shared_noise(greys: NDArray[np.int16], encodings: Sequence[bytes]) -> Indices:
    """[pairs, 2]: those of many images of one scene that share what no other one has.

    The partial correlation of two images, given all the rest, leaves out the scene and its light.
    A camera encodes all its shots alike, so two such files must be all but equal.
    """
    rows = greys - greys.mean(axis=1, keepdims=True)
    precision = np.linalg.inv(rows @ rows.T / rows.shape[1] + np.eye(len(rows)))
    scale = np.sqrt(precision.diagonal())
    partial = -precision / np.outer(scale, scale)
    kinds = np.unique(encodings, return_inverse=True)[1]
    partial *= partial > np.where(
        kinds[:, None] == kinds, SHARED_IF_ENCODED_ALIKE, SHARED_IF_ENCODED_OTHERWISE
    )
    best = partial.max(axis=1)  # What resembles a duplicate's original resembles it too, but less.
    return np.argwhere(np.triu(partial > 0.7 * np.maximum.outer(best, best)))
