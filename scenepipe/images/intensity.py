"""Which bands of a file are shown, and the intensity range: its values for black and white."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scenepipe.core.errors import PictureError
from scenepipe.core.records import ImageRecord

Range = tuple[float, float]
USUAL_WHITES = (1, 255, 1023, 4095, 16383, 65535)
# Sensors saturate at the ends of their type, and maps fill what they do not cover with these.
FILL_VALUES = (0, -999, -9999, -32767, -32768, 32767, 65535)
HUGE = 2**31 - 1  # From here on lie the fill values of 32-bit types.
MEASURED_PIXELS = 4_000_000


@dataclass(frozen=True)
class Decoding:
    """What is None is decided for each image by itself."""

    levels: tuple[float, ...] | None = None  # The intensity range, for high bit depth.
    bands: tuple[int, ...] | None = None  # Of TIFFs, counted from 1.
    # A model of an earlier format goes on seeing files as it was trained to, rightly or not.
    old_format: int | None = None

    @property
    def format_1(self) -> bool:
        """Those saw a TIFF's first page, with 65535 as white, or 1 among floats."""
        return self.old_format == 1


def training_decoding(train: Sequence[ImageRecord], bands: tuple[int, ...] | None) -> Decoding:
    """The one decoding that the card keeps, from the training images alone."""
    levels = shared_range([image.levels for image in train])
    return Decoding(levels, bands or shared_bands([image.bands for image in train]))


def shared_bands(images: Sequence[tuple[int, ...]]) -> tuple[int, ...] | None:
    """The first three bands that show something. A stray file or two cannot speak for a band."""
    counts = Counter(band for bands in images for band in bands)
    most = max(counts.values(), default=0)
    return tuple(sorted(band for band, count in counts.items() if count > most / 50)[:3]) or None


def too_few_bands(count: int, bands: tuple[int, ...]) -> PictureError:
    return PictureError(f"too few bands: it has {count}, and data.bands needs band {max(bands)}")


def shared_range(images: Sequence[tuple[float, ...]]) -> Range | None:
    """A range that holds those of all images of high bit depth, but for a few outliers."""
    ranges = np.array([levels for levels in images if levels])
    if not len(ranges):
        return None
    typical_low = np.quantile(ranges[:, 0], 0.1, method="lower")
    typical_high = np.quantile(ranges[:, 1], 0.9, method="higher")
    low, high = _widened(float(typical_low), float(typical_high), ranges)
    # Stretched beside 8-bit images, the others would stand out by their contrast.
    mixed = len(ranges) < 0.9 * len(images)
    return usual_scale(low, high) if mixed or low == high else (low, high)


def usual_scale(low: float, high: float) -> Range:
    """From 0 to the first usual white that holds these values, unless that leaves them dull."""
    white = next((white for white in USUAL_WHITES if low >= 0 and high <= white), None)
    if white and (low == high or high - low >= white / 4):
        return 0.0, float(white)
    return (low, high) if low < high else (low, low + abs(low))


def own_range(planes: NDArray[Any], no_data: float | None = None) -> Range:
    """The lowest and highest of [H, W, C] values, without hot pixels and distant fill values."""
    step = 1 + int((planes.shape[0] * planes.shape[1] / MEASURED_PIXELS) ** 0.5)
    values = planes[::step, ::step].astype(np.result_type(planes.dtype, np.float32))
    values[~np.isfinite(values)] = np.nan
    if no_data is not None:
        with np.errstate(over="ignore"):
            values[values == no_data] = np.nan
    measured = np.where(np.isin(values, FILL_VALUES) | (abs(values) >= HUGE), np.nan, values)
    # A hot or dead pixel stands alone, so a value counts once a block of 2 x 2 reaches it.
    corners = measured[1:, 1:], measured[1:, :-1], measured[:-1, 1:], measured[:-1, :-1]
    low = np.fmin.reduce(np.maximum.reduce(corners), axis=None, initial=np.inf)
    high = np.fmax.reduce(np.minimum.reduce(corners), axis=None, initial=-np.inf)
    return _widened(float(low), float(high), values[~np.isnan(values)])


def _widened(low: float, high: float, values: NDArray[Any]) -> Range:
    """Take in the values that lie within the range's own width of it, or all if it has none."""
    if low < high:
        width = np.float64(high - low)
        values = values[(values >= low - width) & (values <= high + width)]
    return (float(values.min()), float(values.max())) if values.size else (0.0, 0.0)
