"""A DICOM file's first frame, as a viewer shows it."""

import hashlib
import io
import warnings
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, dcmread
from pydicom.pixels import (
    apply_color_lut,
    apply_modality_lut,
    apply_voi,
    apply_windowing,
    get_decoder,
    pixel_array,
)
from pydicom.uid import JPEGTransferSyntaxes

from scenepipe.core.errors import PictureError
from scenepipe.images.decoding import NotAnImageError
from scenepipe.images.memory import Reservation
from scenepipe.images.viewing import Contents, Stored, Values

Array = NDArray[Any]
BYTES_PER_PIXEL = 48  # pydicom rescales and windows in several arrays of float64.
IDENTIFIERS = ("PatientID", "StudyInstanceUID", "SeriesInstanceUID")

warnings.filterwarnings("ignore", module="pydicom")  # Few scanners keep to the whole standard.


def read_dicom(data: bytes, memory: Reservation) -> Stored:
    file = dcmread(io.BytesIO(data))
    if not {"PixelData", "FloatPixelData", "DoubleFloatPixelData"} & set(file.dir()):
        raise NotAnImageError("DICOM file without pixels")
    memory.reserve(file.Rows * file.Columns, BYTES_PER_PIXEL)
    stored = _first_frame(file)
    if file.PhotometricInterpretation == "PALETTE COLOR":
        colours = apply_color_lut(stored, file)[..., :3]
        planes = _eight_bit(colours, np.iinfo(colours.dtype).max)
    elif stored.ndim == 3:
        planes = stored  # pydicom has turned YBR into RGB.
    else:
        planes = _grey(stored, file)[..., None]
    more_frames = int(file.get("NumberOfFrames") or 1) > 1
    return Stored(Values(planes), Contents(more_frames=more_frames, tags=_hashed_tags(file)))


def _hashed_tags(file: Dataset) -> dict[str, str]:
    """Enough to tell which files belong together, so the identifiers need not leave here."""
    values = {name: str(file.get(name) or "").strip() for name in IDENTIFIERS}
    return {
        name: hashlib.sha256(value.encode(errors="replace")).hexdigest()[:16]
        for name, value in values.items()
        if value
    }


def _first_frame(file: Dataset) -> Array:
    syntax = file.file_meta.TransferSyntaxUID
    with suppress(NotImplementedError):
        plugins = get_decoder(syntax).available_plugins
        deep_jpeg = syntax in JPEGTransferSyntaxes and file.BitsStored > 8  # Pillow reads 8 bits.
        if not syntax.is_compressed or set(plugins) - ({"pillow"} if deep_jpeg else set()):
            return pixel_array(file, index=0)
    raise PictureError(
        f"DICOM compression that cannot be decoded: {syntax.name}. Convert the file to "
        "uncompressed DICOM, or install a decoder for pydicom, such as python-gdcm"
    )


def _grey(stored: Array, file: Dataset) -> Array:
    """8-bit if the file says how to show it, and otherwise in its own units."""
    rescale = _settings(file, "PixelValueTransformationSequence")
    values = apply_modality_lut(stored, rescale)
    shown = _windowed(values, _settings(file, "FrameVOILUTSequence"))
    inverted = file.PhotometricInterpretation == "MONOCHROME1"
    if shown is None and stored.dtype == np.uint8 and np.array_equal(values, stored):
        shown = _eight_bit(stored, 2**file.BitsStored - 1)
    if shown is not None:
        return 255 - shown if inverted else shown
    if inverted:
        signed_or_float = stored.dtype.kind != "u"
        mirrored = -1 - stored if signed_or_float else 2**file.BitsStored - 1 - stored
        values = apply_modality_lut(mirrored, rescale)
    return values.astype(np.float32)


def _settings(file: Dataset, sequence: str) -> Dataset:
    """An enhanced file keeps them with each frame, or once for all its frames."""
    for groups in ("PerFrameFunctionalGroupsSequence", "SharedFunctionalGroupsSequence"):
        if file.get(groups) and (items := file[groups][0].get(sequence)):
            return items[0]
    return file


def _windowed(values: Array, settings: Dataset) -> Array | None:
    if tables := settings.get("VOILUTSequence"):
        bits = tables[0].LUTDescriptor[2]
        return _eight_bit(apply_voi(values.round().astype(np.int32), settings), 2**bits - 1)
    centres, widths = (settings.get(name) for name in ("WindowCenter", "WindowWidth"))
    if centres is None or widths is None:
        return None
    # pydicom maps the window onto the range of the stored type, so it is given an 8-bit one.
    window = Dataset()
    window.PhotometricInterpretation = "MONOCHROME2"
    window.BitsStored, window.PixelRepresentation = 8, 0
    window.WindowCenter, window.WindowWidth = centres, widths
    window.VOILUTFunction = settings.get("VOILUTFunction") or "LINEAR"
    try:
        return _eight_bit(apply_windowing(values, window), 255)
    except ValueError:  # A width of 0 stands for no window.
        return None


def _eight_bit(values: Array, white: int) -> Array:
    return np.nan_to_num(values * (255 / white)).round().clip(0, 255).astype(np.uint8)
