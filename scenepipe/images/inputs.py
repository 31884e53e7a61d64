"""The forms in which a program can give an image."""

import io
import os
import threading
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from scenepipe.core.errors import PictureError
from scenepipe.images.decoding import LOADING, Decodable, with_decoded
from scenepipe.images.intensity import Decoding
from scenepipe.images.source import check_size, read_file

Given = str | os.PathLike[str] | bytes | IO[bytes] | Image.Image | NDArray[Any]
_REWINDING = threading.Lock()


def is_open_file(image: object) -> bool:
    return hasattr(image, "read") and not isinstance(image, os.PathLike)


def decodable(image: Any, decoding: Decoding) -> Decodable:
    if isinstance(image, str | os.PathLike):
        return read_file(image)
    if isinstance(image, bytes | bytearray):
        return bytes(image)
    if isinstance(image, np.ndarray):
        return _from_array(image, has_range=bool(decoding.levels))
    if isinstance(image, Image.Image):
        return (not decoding.format_1 and _file_behind(image)) or image
    if is_open_file(image):
        return _whole_file(image)
    kind = type(image).__name__
    raise PictureError(
        f"an image is a path, an open file, bytes, a Pillow image or an array, not {kind}"
    )


def snapshot(image: Any, decoding: Decoding) -> Given:
    """A source of frames may yield one object again and again, and change or close it between."""
    if isinstance(image, str | os.PathLike):
        return image
    if isinstance(image, np.ndarray):
        return image.copy()
    found = decodable(image, decoding)
    if isinstance(found, Image.Image):
        return with_decoded(found, 0, decoding, lambda viewed: viewed.image)
    return found


def _file_behind(image: Any) -> bytes | None:
    """The file of an image that is only opened, where loading it could lose bands or bits."""
    with LOADING:
        unloaded = getattr(image, "tile", None) and getattr(image, "fp", None)
        if unloaded and image.format in ("TIFF", "PNG", "PPM", "JPEG2000") and not image.tell():
            return _whole_file(image.fp)
    return None


def _whole_file(file: Any) -> bytes:
    """From its start, as Pillow reads one: a file that was just written stands at its end."""
    if isinstance(file, io.TextIOBase):
        raise PictureError('the file is open as text; open it with "rb"')
    try:
        if hasattr(file, "seekable") and file.seekable():
            with _REWINDING:  # One file may be given twice.
                file.seek(0)
                return _rest_of(file)
        return _rest_of(file)
    except (OSError, ValueError) as error:
        raise PictureError(f"cannot be read: {error}") from None


def _rest_of(file: IO[bytes]) -> bytes:
    data = io.BytesIO()
    while chunk := file.read(2**20):
        data.write(chunk)
        check_size(data.tell())
    return data.getvalue()


def _from_array(array: NDArray[Any], has_range: bool) -> Decodable:
    """Other types than uint8 are taken only by a model that knows the range of their values."""
    channels = array.shape[2:] if array.ndim >= 2 and array.size else None
    if array.dtype == np.uint8 and channels in ((), (1,), (3,), (4,)):
        return Image.fromarray(array[..., 0] if channels == (1,) else array)
    if has_range and array.dtype.kind in "uif" and channels in ((), (1,), (3,)):
        return array
    others = ", or numbers with the shape [H, W] or [H, W, 3]" if has_range else ""
    raise PictureError(
        f"an array must be uint8 with the shape [H, W], [H, W, 3] or [H, W, 4]{others}, not "
        f"{array.dtype} with the shape {list(array.shape)}"
    )
