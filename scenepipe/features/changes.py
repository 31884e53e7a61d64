"""A fixed example of each augmentation, with which the pilot tests whether it keeps the class."""

from collections.abc import Callable

import numpy as np
from PIL import Image, ImageEnhance

from scenepipe.images.decoding import Pixels


def _mirrored(pixels: Pixels) -> Pixels:
    return np.ascontiguousarray(pixels[:, ::-1])


def _cropped(pixels: Pixels) -> Pixels:
    image, side = Image.fromarray(pixels), len(pixels)
    box = 0.1 * side, 0.04 * side, 0.96 * side, 0.9 * side
    return np.asarray(image.resize(image.size, Image.Resampling.BILINEAR, box))


def _recoloured(pixels: Pixels) -> Pixels:
    image = ImageEnhance.Color(Image.fromarray(pixels)).enhance(1.1)
    image = ImageEnhance.Contrast(image).enhance(1.1)
    return np.asarray(ImageEnhance.Brightness(image).enhance(0.9))


CHANGES: dict[str, Callable[[Pixels], Pixels]] = {
    "flip": _mirrored,
    "crop": _cropped,
    "colour": _recoloured,
}
