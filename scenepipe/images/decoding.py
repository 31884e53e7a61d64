"""The one decoder, for training and for prediction."""

import re
import threading
import traceback
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, UnidentifiedImageError

from scenepipe.core.errors import PictureError
from scenepipe.images.common_formats import read_common
from scenepipe.images.intensity import Decoding
from scenepipe.images.memory import Reservation, too_many_pixels
from scenepipe.images.viewing import Stored, Values, Viewed, view

Pixels = NDArray[np.uint8]
Decodable = bytes | Image.Image | NDArray[Any]  # A file, or a caller's image or array.
EXTENSION = re.compile(
    r"\.(jpe?g|jfif|png|gif|bmp|webp|tiff?|avif|hei[cf]|p[pgbn]m|jp[2fx]|j2k|dcm|dicom)$",
    re.IGNORECASE,
)
TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
# Only those that no text can begin with: JPEG, PNG, TIFF and DICOM.
SIGNATURE = re.compile(rb"\xff\xd8\xff|\x89PNG|II[*+]\0|MM\0[*+]|.{128}DICM", re.DOTALL)
LARGE = 16_000_000  # An image of more pixels is not kept whole beyond its reservation.
# What decoded pixels depend on.
LIBRARIES = ("pillow", "pillow-heif", "pydicom", "tifffile", "imagecodecs")
LOADING = threading.Lock()  # Two threads must not read a caller's lazy image at once.


class NotAnImageError(PictureError):
    """The file holds no image, so no shortage of memory can be the cause."""


def named_like_an_image(path: str) -> bool:
    """Content decides what an image is. The name only tells a broken one from a stray note."""
    return bool(EXTENSION.search(path))


def decode(data: bytes, size: int, decoding: Decoding, share: int | None = None) -> Image.Image:
    """Upright RGB. A JPEG, or any large image, comes at a reduced scale that covers `size`."""

    def reduced(viewed: Viewed) -> Image.Image:
        image = viewed.image
        factor = min(image.size) // (2 * size)
        return image.reduce(factor) if is_large(image) and factor > 1 else image

    return with_decoded(data, size, decoding, reduced, share)


def is_large(image: Image.Image) -> bool:
    return image.width * image.height > LARGE


def with_decoded[T](
    image: Decodable,
    size: int,
    decoding: Decoding,
    use: Callable[[Viewed], T],
    share: int | None = None,
) -> T:
    """Call `use` while the image's memory is reserved. It should return something small.

    Raises PastShareError for an image that needs more than `share` bytes.
    """
    alone = False
    while True:
        memory = Reservation(share, alone)
        try:
            return use(view(_read(image, size, decoding, memory), decoding))
        except PictureError:
            raise
        except Exception as error:  # Each codec raises its own kinds on damaged data.
            traceback.clear_frames(error.__traceback__)  # They hold the pixels.
            if alone:
                raise _explained(error, memory) from None
            alone = True  # Other threads may have held the memory that the codec lacked.
        finally:
            memory.release()


def _explained(error: Exception, memory: Reservation) -> PictureError:
    if isinstance(error, Image.DecompressionBombError):
        return too_many_pixels()
    if isinstance(error, MemoryError) or not memory.is_available():
        return memory.shortage()
    if isinstance(error, UnidentifiedImageError):
        return NotAnImageError("not an image, or its header is damaged")
    return PictureError(f"truncated or damaged: {' '.join(str(error).split())}")


def _read(image: Decodable, size: int, decoding: Decoding, memory: Reservation) -> Stored:
    if isinstance(image, np.ndarray):
        memory.reserve(image.shape[0] * image.shape[1])
        return Stored(Values(np.atleast_3d(image)))
    if isinstance(image, Image.Image):
        if not image.width or not image.height:
            raise PictureError(f"empty image: {image.width} x {image.height} pixels")
        memory.reserve(image.width * image.height)
        with LOADING:
            return Stored(image.copy())
    if not image:
        raise NotAnImageError("empty file")
    # These two libraries are slow to import, and most users never need them.
    if image[128:132] == b"DICM":  # First, because its free preamble may look like a TIFF.
        from scenepipe.images.dicom import read_dicom

        return read_dicom(image, decoding, memory)
    if image.startswith(TIFF_STARTS):
        from scenepipe.images.tiff import read_tiff

        return read_tiff(image, size, decoding, memory)
    return read_common(image, size, decoding, memory)
