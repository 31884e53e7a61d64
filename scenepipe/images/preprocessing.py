"""The one preprocessing function, for training and for prediction."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from PIL import Image, ImageOps

from scenepipe.images.decoding import Decodable, Pixels, decode, is_large, with_decoded
from scenepipe.images.intensity import Decoding
from scenepipe.images.viewing import Viewed

Resize = Literal["squash", "pad", "crop"]
PAD_COLOUR = (128, 128, 128)


@dataclass(frozen=True)
class Preprocessing:
    """How an image becomes the square of pixels that a model takes."""

    image_size: int
    resize: Resize
    interpolation: str
    decoding: Decoding = field(default_factory=Decoding)

    def decode(self, data: bytes, size: int | None = None) -> Image.Image:
        """To show at `size`. Without one, for `fit`, which gives the model's exact pixels."""

        def small(viewed: Viewed) -> Image.Image:
            image = viewed.image
            return Image.fromarray(self.fit(image)) if is_large(image) else image

        if size:
            return decode(data, size, self.decoding)
        return with_decoded(data, self.image_size, self.decoding, small)

    def fit(self, image: Image.Image) -> Pixels:
        square = (self.image_size, self.image_size)
        method = Image.Resampling[self.interpolation.upper()]
        if self.resize == "squash":
            fitted = image.resize(square, method)
        elif self.resize == "crop":
            fitted = ImageOps.fit(image, square, method)
        else:
            # ImageOps.pad fails where a thin image's short side rounds to nothing.
            width, height = (max(1, round(n * square[0] / max(image.size))) for n in image.size)
            fitted = ImageOps.pad(image.resize((width, height), method), square, color=PAD_COLOUR)
        return np.asarray(fitted)

    def __call__(self, image: Decodable, share: int | None = None) -> Pixels:
        """Raises PastShareError for an image that takes more than `share` bytes to decode."""
        size, decoding = self.image_size, self.decoding
        return with_decoded(image, size, decoding, lambda viewed: self.fit(viewed.image), share)
