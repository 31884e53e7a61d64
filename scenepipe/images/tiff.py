"""TIFFs that Pillow alone would misread: high bit depth, bands, rarer codecs and camera RAW."""

import io
import logging
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tifffile import EXTRASAMPLE, PHOTOMETRIC, TiffFile, imwrite

from scenepipe.core.errors import PictureError
from scenepipe.images.common_formats import read_common
from scenepipe.images.intensity import Decoding, too_few_bands
from scenepipe.images.memory import BUDGET, BYTES_PER_PIXEL, Reservation, TooLargeError
from scenepipe.images.viewing import Contents, Stored, Values, opaque_value

Page = Any  # tifffile's types also allow frames without tags, which `aspage` rules out.
Plane = NDArray[Any]
GREY = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
SENSOR_DATA = (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW)
ORIENTATION_TAG = 274
# None, three of CCITT, LZW, two of JPEG, two of Deflate, PackBits, LZMA and Zstandard.
PILLOW_COMPRESSIONS = (1, 2, 3, 4, 5, 6, 7, 8, 32946, 32773, 34925, 50000)

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # It remarks on every odd tag.


def read_tiff(data: bytes, size: int, decoding: Decoding, memory: Reservation) -> Stored:
    # An OME-TIFF may name other files, which are not to be opened.
    with TiffFile(io.BytesIO(data), _multifile=False) as file:
        first = file.pages.first
        pages = list(_pages(file))
        if _is_camera_raw(data, first, pages):
            raise PictureError("camera RAW file: export it as a JPEG or TIFF")
        if decoding.format_1:
            return read_common(data, size, decoding, memory)
        # Thumbnails, overviews and masks are no bands or frames.
        pages = [page for page in pages if not page.is_reduced and not page.is_mask] or [first]
        main = pages[0]
        band_pages = pages if all(_is_band(page, main) for page in pages) else [main]
        if len(band_pages) > 1 and not decoding.old_format:
            band_pages = _channels(file) or band_pages
        more_frames = len(pages) > len(band_pages)

        stored = None
        if _holds_values(main):
            stored = _Bands(band_pages, decoding, memory).read(is_first=main is first)
        if not stored:
            big_endian_bigtiff = file.is_bigtiff and file.byteorder == ">"
            if big_endian_bigtiff or first.compression not in PILLOW_COMPRESSIONS:
                data = _uncompressed(main, memory)
            stored = read_common(data, size, decoding, memory)
        return replace(stored, contents=replace(stored.contents, more_frames=more_frames))


def _pages(file: TiffFile) -> Iterator[Page]:
    for frame in file.pages:
        page = frame.aspage()
        yield page
        if page.subifds:
            yield from (child.aspage() for child in page.pages or ())


def _channels(file: TiffFile) -> list[Page]:
    """The channels of the first slice, if the file says that its pages are such a stack."""
    series = file.series[0]
    stack = series.axes.removesuffix("YX")
    if "C" not in stack or len(stack) < 2:
        return []
    axis = stack.index("C")
    step = math.prod(series.shape[axis + 1 : len(stack)])
    frames = (series[channel * step] for channel in range(series.shape[axis]))
    return [frame.aspage() for frame in frames if frame is not None]


def _uncompressed(page: Page, memory: Reservation) -> bytes:
    """The page as a file that Pillow reads, so that its palette or inks are shown as usual."""
    _check_size(page)
    copies = 3 * page.samplesperpixel * page.dtype.itemsize
    memory.reserve(page.imagedepth * page.imagelength * page.imagewidth, copies + BYTES_PER_PIXEL)
    plain = io.BytesIO()
    imwrite(
        plain,
        np.dstack(_samples(page)).squeeze(2 if page.samplesperpixel == 1 else ()),
        # The codecs have turned YCbCr into RGB.
        photometric=PHOTOMETRIC.RGB if page.photometric == PHOTOMETRIC.YCBCR else page.photometric,
        colormap=page.colormap,
        extrasamples=page.extrasamples or None,
        iccprofile=page.iccprofile,
        extratags=[(ORIENTATION_TAG, "H", 1, _orientation(page), True)],
    )
    return plain.getvalue()


def _orientation(page: Page) -> int:
    return int(page.tags.valueof(ORIENTATION_TAG, 1))


def _check_size(page: Page) -> None:
    if page.nbytes > BUDGET:
        raise TooLargeError(f"too many values: the limit is {BUDGET:,} bytes in a page")


def _is_camera_raw(data: bytes, first: Page, pages: list[Page]) -> bool:
    """Such a file starts with a small preview, which would pass for the image."""
    canon = data[8:11] == b"CR\x02"
    only_previews = "Make" in first.tags and all(page.is_reduced for page in pages)
    sensor_data = any(page.photometric in SENSOR_DATA for page in pages)
    return canon or first.is_dng or sensor_data or only_previews


def _holds_values(page: Page) -> bool:
    """As opposed to a palette's indices, inks or the dots of a fax."""
    numbers = page.dtype is not None and page.dtype.kind in "uif" and page.bitspersample >= 8
    return bool(numbers and page.photometric in (*GREY, PHOTOMETRIC.RGB))


def _is_band(page: Page, main: Page) -> bool:
    alike = (page.shape, page.dtype) == (main.shape, main.dtype)
    return alike and page.samplesperpixel == 1 and _holds_values(page)


class _Bands:
    """The samples of one page, or grey pages of one size. Only those that are needed are read."""

    def __init__(self, pages: list[Page], decoding: Decoding, memory: Reservation) -> None:
        self._decoding = decoding
        self._pages, self._main, self._memory = pages, pages[0], memory
        self._count: int = len(pages) * self._main.samplesperpixel
        self._colours = 3 if self._main.photometric == PHOTOMETRIC.RGB else 1
        self._samples: list[Plane] = []
        self._no_data = None
        with suppress(TypeError, ValueError):
            self._no_data = float(self._main.tags.valueof("GDAL_NODATA"))

    def read(self, is_first: bool) -> Stored | None:
        """None for a plain 8-bit image on the first page, which is left to Pillow."""
        chosen = self._decoding.bands
        if chosen and max(chosen) <= self._count:
            return self._as_bands({band: self._plane(band) for band in chosen}, chosen)
        has_alpha = self._has_alpha()
        if self._count == self._colours + has_alpha:
            if is_first and self._main.dtype == np.uint8:
                return None
            planes = [self._plane(band) for band in range(1, self._colours + 1)]
            return Stored(self._values(planes, self._plane(self._count) if has_alpha else None))
        if chosen:
            raise too_few_bands(self._count, chosen)
        every = ((band, self._plane(band)) for band in range(1, self._count + 1))
        shown = dict(islice(((band, p) for band, p in every if not self._is_blank(p)), 3))
        return self._as_bands(shown or {1: self._plane(1)}, tuple(shown) or (1,))

    def _as_bands(self, planes: dict[int, Plane], order: tuple[int, ...]) -> Stored:
        not_blank = tuple(band for band, plane in planes.items() if not self._is_blank(plane))
        values = self._values([planes[band] for band in order])
        return Stored(values, Contents(self._count, not_blank))

    def _values(self, planes: list[Plane], alpha: Plane | None = None) -> Values:
        return Values(
            self._positive(np.dstack(planes)), alpha, self._no_data, _orientation(self._main)
        )

    def _positive(self, planes: Plane) -> Plane:
        as_trained = self._decoding.old_format and planes.dtype != np.uint8
        if self._main.photometric != PHOTOMETRIC.MINISWHITE or as_trained:
            return planes
        return 2**self._main.bitspersample - 1 - planes if planes.dtype.kind == "u" else -1 - planes

    def _has_alpha(self) -> bool:
        """Writers also mark a fourth band, such as infrared, as alpha. That is seldom opaque."""
        marked = self._main.extrasamples != (EXTRASAMPLE.UNSPECIFIED,)
        if self._main.samplesperpixel != self._colours + 1 or not marked:
            return False
        alpha = self._plane(self._count)
        return bool(np.count_nonzero(alpha == opaque_value(alpha)) > np.count_nonzero(alpha) / 10)

    def _is_blank(self, plane: Plane) -> bool:
        if self._no_data is not None:
            with np.errstate(over="ignore"):
                plane = plane[plane != self._no_data]
        return not plane.size or not np.fmin.reduce(plane, None) < np.fmax.reduce(plane, None)

    def _plane(self, band: int) -> Plane:
        if not self._samples:
            self._reserve()
            self._samples = _samples(self._main)
        if band <= len(self._samples):
            return self._samples[band - 1]
        return _samples(self._pages[band - 1])[0]

    def _reserve(self) -> None:
        page = self._main
        _check_size(page)
        # All of a page's samples, or up to five pages, and a copy of those that are shown.
        planes = page.samplesperpixel * min(len(self._pages), 5) + min(self._count, 3)
        pixels = page.imagedepth * page.imagelength * page.imagewidth
        self._memory.reserve(pixels, planes * page.dtype.itemsize + BYTES_PER_PIXEL)


def _samples(page: Page) -> list[Plane]:
    stored = page.asarray(squeeze=False, maxworkers=1)[:, 0]  # [separate, H, W, interleaved]
    return [plane[..., sample] for plane in stored for sample in range(stored.shape[-1])]
