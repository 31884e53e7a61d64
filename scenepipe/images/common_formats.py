"""The formats that Pillow opens. imagecodecs reads the colour that it would cut to 8 bits."""

import io
import math
import re
import warnings
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile, PngImagePlugin
from pillow_heif import register_heif_opener

from scenepipe.images.intensity import Decoding
from scenepipe.images.memory import BYTES_PER_PIXEL, MAX_PIXELS, Reservation, too_many_pixels
from scenepipe.images.viewing import Stored, Values

FORMATS = ("JPEG", "PNG", "GIF", "BMP", "WEBP", "TIFF", "AVIF", "HEIF", "PPM", "JPEG2000")
# These codecs hold whole copies of an image beside Pillow's.
CODEC_BYTES_PER_PIXEL = {"WEBP": 20, "AVIF": 16, "HEIF": 16, "JPEG2000": 28}
HIGH_DEPTH_BYTES_PER_PIXEL = 12
JPEG_2000_HEADER = b"\xff\x4f\xff\x51"

register_heif_opener()
# Pillow's own limits refuse the photos of 200-megapixel phones, and a printer's colour profile.
if Image.MAX_IMAGE_PIXELS is not None:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
warnings.filterwarnings("ignore", message=f".*limit of {MAX_PIXELS} pixels", module="PIL.Image")
PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, PngImagePlugin.MAX_TEXT_MEMORY)


def read_common(data: bytes, size: int, decoding: Decoding, memory: Reservation) -> Stored:
    """A JPEG is decoded at the smallest scale that still covers `size`."""
    if data[8:12] == b"WEBP":  # Its decoder takes memory for the pixels as it opens the file.
        memory.reserve(_webp_pixels(data), CODEC_BYTES_PER_PIXEL["WEBP"])
    image = Image.open(io.BytesIO(data), formats=FORMATS)
    pixels = image.width * image.height
    if pixels > MAX_PIXELS:
        raise too_many_pixels()
    bytes_per_pixel = CODEC_BYTES_PER_PIXEL.get(image.format or "", BYTES_PER_PIXEL)
    if image.format in ("JPEG", "MPO"):
        image.draft("RGB", (size, size))
        # At any scale, a progressive JPEG needs every coefficient at once.
        memory.reserve(pixels if image.info.get("progressive") else image.width * image.height)
    elif _has_high_bit_depth(image, data) and not (decoding.format_1 and image.format == "PNG"):
        memory.reserve(pixels, bytes_per_pixel + HIGH_DEPTH_BYTES_PER_PIXEL)
        return Stored(_full_values(image, data))
    elif image.format != "WEBP":
        memory.reserve(pixels, bytes_per_pixel)
    return Stored(image)


def _webp_pixels(data: bytes) -> int:
    def bits(start: int, skip: int, count: int) -> int:
        return (int.from_bytes(data[start : start + 6], "little") >> skip) % 2**count

    if data[12:16] == b"VP8X":
        return (1 + bits(24, 0, 24)) * (1 + bits(24, 24, 24))
    if data[12:16] == b"VP8L":
        return (1 + bits(21, 0, 14)) * (1 + bits(21, 14, 14))
    return bits(26, 0, 14) * bits(26, 16, 14) if data[12:16] == b"VP8 " else 0


def _has_high_bit_depth(image: ImageFile.ImageFile, data: bytes) -> bool:
    if image.format == "PNG":
        return image.mode in ("RGB", "RGBA") and data[24] == 16
    if image.format == "JPEG2000" and image.mode in ("RGB", "RGBA"):
        bits = 1 + data[data.index(JPEG_2000_HEADER) + 42] % 128
        return bits > 8
    # Grey too: Pillow scales a 12-bit PGM one pixel at a time, in Python.
    return image.format == "PPM" and _netpbm_white(image) > 255


def _netpbm_white(image: ImageFile.ImageFile) -> int:
    """Zero where Pillow takes the values as they are."""
    [tile] = image.tile
    return int(tile.args[1]) if tile.codec_name != "raw" and isinstance(tile.args, tuple) else 0


def _full_values(image: ImageFile.ImageFile, data: bytes) -> Values:
    if image.format == "PPM":
        return Values(_netpbm_values(image, data))
    import imagecodecs

    image.load()  # Pillow says better what the damage is.
    orientation = 1
    with suppress(Exception):
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    decode: Any = imagecodecs.png_decode if image.format == "PNG" else imagecodecs.jpeg2k_decode
    stored = decode(data)
    if stored.shape[2] == 3:
        return Values(stored, orientation=orientation)
    return Values(stored[..., :-1], stored[..., -1], orientation=orientation)


def _netpbm_values(image: ImageFile.ImageFile, data: bytes) -> NDArray[np.uint16]:
    """The same values as in an image that a caller opened with Pillow."""
    [tile], shape = image.tile, (image.height, image.width, len(image.getbands()))
    stored: NDArray[Any]
    if tile.codec_name == "ppm_plain":
        text = re.sub(rb"#[^\r\n]*", b"", data[tile.offset :])
        stored = np.fromstring(text, np.uint16, sep=" ")[: math.prod(shape)]
    else:
        stored = np.frombuffer(data, ">u2", math.prod(shape), tile.offset)
    scaled = np.rint(np.arange(65536) * (65535 / _netpbm_white(image))).clip(max=65535)
    return scaled.astype(np.uint16)[stored].reshape(shape)
