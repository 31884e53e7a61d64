"""Turns what a file stores into upright 8-bit RGB."""

import io
from contextlib import suppress
from dataclasses import dataclass, field
from math import ceil
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageCms, ImageOps

from scenepipe.images.intensity import Decoding, own_range, usual_scale

STRIP_PIXELS = 4_000_000  # Conversions go strip by strip, so that they need little more memory.
HALVED_FROM = 125_000_000  # Pixels. A whole flat copy would take such an image past a gigabyte.


@dataclass(frozen=True)
class Values:
    """Pixels that no mode of Pillow's can hold."""

    planes: NDArray[Any]  # [H, W, C]: grey; red and green; or red, green and blue.
    alpha: NDArray[Any] | None = None
    no_data: float | None = None
    orientation: int = 1


@dataclass(frozen=True)
class Contents:
    """What else a file holds than the image that is shown."""

    band_count: int = 0  # Zero for plain grey or colour.
    bands: tuple[int, ...] = ()  # Those that were read, and are not blank.
    more_frames: bool = False
    tags: dict[str, str] = field(default_factory=dict)  # Hashes of a DICOM file's identifiers.


PLAIN = Contents()


@dataclass(slots=True)
class Stored:
    pixels: Image.Image | Values
    contents: Contents = PLAIN


@dataclass(slots=True)
class Viewed:
    image: Image.Image
    contents: Contents
    levels: tuple[float, ...] = ()  # The image's own intensity range, if the decoding gave none.


def opaque_value(alpha: NDArray[Any]) -> int:
    return 1 if alpha.dtype.kind == "f" else np.iinfo(alpha.dtype).max


def view(stored: Stored, decoding: Decoding) -> Viewed:
    pixels, levels = stored.pixels, decoding.levels
    if isinstance(pixels, Image.Image):
        _turn_upright(pixels)
        if not pixels.mode.startswith("I") and pixels.mode != "F":
            return Viewed(_as_rgb(pixels, decoding), stored.contents)
        if decoding.format_1:
            levels = (0, 1 if pixels.mode == "F" else 65535)
        pixels = Values(np.asarray(pixels)[..., None])

    own: tuple[float, ...] = ()
    if pixels.planes.dtype == np.uint8:
        levels = (0, 255)
    elif not levels:
        own = own_range(pixels.planes, pixels.no_data)
        levels = usual_scale(*own)
    image = _eight_bit(pixels, *levels)
    image.getexif()[ExifTags.Base.Orientation] = pixels.orientation
    _turn_upright(image)
    return Viewed(image, stored.contents, own)


def _strips(width: int, height: int) -> list[slice]:
    rows = 2 * max(1, STRIP_PIXELS // width // 2)  # Even, so that each can be halved.
    return [slice(top, min(top + rows, height)) for top in range(0, height, rows)]


def _eight_bit(values: Values, black: float, white: float) -> Image.Image:
    height, width, count = values.planes.shape
    precise = np.result_type(values.planes.dtype, np.float32)
    image = Image.new("RGB", (width, height), "white")
    for rows in _strips(width, height):
        with np.errstate(over="ignore", invalid="ignore"):
            scaled = (values.planes[rows].astype(precise) - black) * (255 / (white - black))
        shown = np.nan_to_num(scaled, copy=False).round().clip(0, 255).astype(np.uint8)
        if count == 2:
            shown = np.dstack([shown, np.zeros_like(shown[..., 0])])
        mask = None
        if values.alpha is not None:
            opacity = np.nan_to_num(values.alpha[rows] / opaque_value(values.alpha)).clip(0, 1)
            mask = Image.fromarray((255 * opacity).round().astype(np.uint8))
        image.paste(Image.fromarray(shown[..., 0] if count == 1 else shown), (0, rows.start), mask)
    return image


def _turn_upright(image: Image.Image) -> None:
    image.load()
    if image.format == "JPEG" and "exif" not in image.info and "xmp" not in image.info:
        return  # Looking for an orientation is slow beside decoding a small JPEG.
    try:
        ImageOps.exif_transpose(image, in_place=True)
    except MemoryError:
        raise
    except Exception:
        pass  # A viewer shows an image whatever state its metadata is in.


def _as_rgb(image: Image.Image, decoding: Decoding) -> Image.Image:
    if image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
        with suppress(ImageCms.PyCMSError):
            source, srgb = io.BytesIO(profile), ImageCms.createProfile("sRGB")
            image = ImageCms.profileToProfile(image, source, srgb, outputMode="RGB") or image
    elif image.has_transparency_data:
        halved = image.width * image.height > HALVED_FROM and not decoding.format_1
        return _on_white(image, 2 if halved else 1)
    return image if image.mode == "RGB" else image.convert("RGB")


def _on_white(image: Image.Image, factor: int) -> Image.Image:
    flat = Image.new("RGB", (ceil(image.width / factor), ceil(image.height / factor)), "white")
    for rows in _strips(*image.size):
        strip = image.crop((0, rows.start, image.width, rows.stop))
        layer = strip.convert("RGBA").reduce(factor)
        flat.paste(layer, (0, rows.start // factor), layer)
    return flat
