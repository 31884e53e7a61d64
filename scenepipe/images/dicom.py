"""A DICOM file's first frame, as a viewer shows it."""

import hashlib
import io
import warnings
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, dcmread, uid
from pydicom.encaps import get_frame
from pydicom.pixels import (
    apply_color_lut,
    apply_windowing,
    convert_color_space,
    get_decoder,
    pixel_array,
)

from scenepipe.core.errors import PictureError
from scenepipe.images.decoding import NotAnImageError
from scenepipe.images.intensity import Decoding
from scenepipe.images.memory import Reservation
from scenepipe.images.viewing import Contents, Stored, Values

Array = NDArray[Any]
BYTES_PER_PIXEL = 48  # pydicom rescales and windows in several arrays of float64.
LOSSLESS_JPEGS = (uid.JPEGLossless, uid.JPEGLosslessSV1)
TABLE_WHITES = (255, 1023, 4095, 65535)
IDENTIFIERS = ("PatientID", "StudyInstanceUID", "SeriesInstanceUID")

warnings.filterwarnings("ignore", module="pydicom")  # Few scanners keep to the whole standard.


def read_dicom(data: bytes, decoding: Decoding, memory: Reservation) -> Stored:
    file = dcmread(io.BytesIO(data))
    if not {"PixelData", "FloatPixelData", "DoubleFloatPixelData"} & set(file.dir()):
        raise NotAnImageError("DICOM file without pixels")
    memory.reserve(file.Rows * file.Columns, BYTES_PER_PIXEL)
    stored = _first_frame(file)
    if file.PhotometricInterpretation == "PALETTE COLOR":
        planes = _palette_colours(stored, file, decoding)
    elif stored.ndim == 3:
        planes = stored  # Already turned into RGB.
    else:
        planes = _grey(stored, file, decoding)[..., None]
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
    high_bit_depth_jpeg = syntax in uid.JPEGTransferSyntaxes and file.BitsStored > 8
    if syntax in (*LOSSLESS_JPEGS, *uid.JPEGLSTransferSyntaxes) or high_bit_depth_jpeg:
        return _by_imagecodecs(file)
    with suppress(NotImplementedError):
        if get_decoder(syntax).is_available:
            return pixel_array(file, index=0)
    raise PictureError(
        f"DICOM compression that cannot be decoded: {syntax.name}. Convert the file to "
        "uncompressed DICOM"
    )


def _by_imagecodecs(file: Dataset) -> Array:
    """The kinds of JPEG that Pillow cannot read. pydicom has no plug-in for this library."""
    import imagecodecs

    is_jpeg_ls = file.file_meta.TransferSyntaxUID in uid.JPEGLSTransferSyntaxes
    decode: Any = imagecodecs.jpegls_decode if is_jpeg_ls else imagecodecs.jpeg8_decode
    frame = get_frame(file.PixelData, 0, number_of_frames=int(file.get("NumberOfFrames") or 1))
    # A frame that is larger than the header says must not take more than was reserved.
    stored: Array = decode(
        frame, out=bytearray(2 * file.Rows * file.Columns * file.SamplesPerPixel)
    )
    if file.PixelRepresentation:
        unused = 16 - file.BitsStored  # Shifting there and back extends the sign.
        return (stored.astype(np.int16) << unused) >> unused
    if is_jpeg_ls and file.PhotometricInterpretation == "YBR_FULL":
        return convert_color_space(stored, "YBR_FULL", "RGB")
    return stored


def _palette_colours(stored: Array, file: Dataset, decoding: Decoding) -> Array:
    descriptor = file.RedPaletteColorLookupTableDescriptor
    if "RedPaletteColorLookupTableData" not in file:  # It comes in segments.
        colours = apply_color_lut(stored, file)[..., :3]
        return _eight_bit(colours, np.iinfo(colours.dtype).max)
    channels = (file.get(f"{name}PaletteColorLookupTableData") for name in ("Red", "Green", "Blue"))
    table = np.column_stack([_entries(data, descriptor, file) for data in channels])
    white = np.iinfo(table.dtype).max if decoding.old_format else _white_of(table, descriptor)
    return _looked_up(stored, _eight_bit(table, white), descriptor)


def _entries(data: Any, descriptor: Any, file: Dataset) -> Array:
    """Of a lookup table. Scanners store entries of 8 bits in a byte each, or in a word each."""
    count, word = descriptor[0] or 2**16, "<u2" if file.original_encoding[1] else ">u2"
    words = np.frombuffer(data, word) if isinstance(data, bytes) else np.array(data, word, ndmin=1)
    packed = descriptor[2] == 8 and len(words) < count
    return (words.astype("<u2").view(np.uint8) if packed else words.astype(np.uint16))[:count]


def _white_of(table: Array, descriptor: Any) -> int:
    """Many tables declare another number of bits than they use."""
    return min(
        white for white in (2 ** descriptor[2] - 1, *TABLE_WHITES) if white >= int(table.max())
    )


def _looked_up(values: Array, table: Array, descriptor: Any) -> Array:
    first = descriptor[1]
    if first >= 2**15 and values.min() < 0:  # A negative number that was stored as unsigned.
        first -= 2**16
    return table[(values.round().astype(np.int64) - first).clip(0, len(table) - 1)]


def _grey(stored: Array, file: Dataset, decoding: Decoding) -> Array:
    """8-bit if the file says how to show it, and otherwise in its own units."""
    values = _rescaled(stored, file)
    shown = _windowed(values, file, decoding)
    inverted = file.PhotometricInterpretation == "MONOCHROME1"
    if shown is None and stored.dtype == np.uint8 and np.array_equal(values, stored):
        shown = _eight_bit(stored, 2**file.BitsStored - 1)
    if shown is not None:
        return 255 - shown if inverted else shown
    if inverted:
        signed_or_float = stored.dtype.kind != "u"
        mirrored = -1 - stored if signed_or_float else 2**file.BitsStored - 1 - stored
        values = _rescaled(mirrored, file)
    return values.astype(np.float32)


def _rescaled(stored: Array, file: Dataset) -> Array:
    settings = _settings(file, "PixelValueTransformationSequence")
    if tables := settings.get("ModalityLUTSequence"):
        descriptor = tables[0].LUTDescriptor
        return _looked_up(stored, _entries(tables[0].LUTData, descriptor, file), descriptor)
    slope, intercept = settings.get("RescaleSlope"), settings.get("RescaleIntercept")
    if slope is None or intercept is None:  # Also where the tag is there, but empty.
        return stored
    return stored.astype(np.float64) * float(slope) + float(intercept)


def _settings(file: Dataset, sequence: str) -> Dataset:
    """An enhanced file keeps them with each frame, or once for all its frames."""
    for groups in ("PerFrameFunctionalGroupsSequence", "SharedFunctionalGroupsSequence"):
        if file.get(groups) and (items := file[groups][0].get(sequence)):
            return items[0]
    return file


def _windowed(values: Array, file: Dataset, decoding: Decoding) -> Array | None:
    settings = _settings(file, "FrameVOILUTSequence")
    if tables := settings.get("VOILUTSequence"):
        descriptor = tables[0].LUTDescriptor
        table = _entries(tables[0].LUTData, descriptor, file)
        white = 2 ** descriptor[2] - 1 if decoding.old_format else _white_of(table, descriptor)
        return _looked_up(values, _eight_bit(table, white), descriptor)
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
