import io
import subprocess
import sys
from functools import partial

import imagecodecs
import numpy as np
import pytest
from PIL import Image
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate

from scenepipe.core.cache import Cache, CacheParams
from scenepipe.core.errors import PictureError
from scenepipe.data.inspection import inspect_files
from scenepipe.images.intensity import Decoding
from scenepipe.images.source import Folder
from tests.drawing import encoded, write
from tests.images.test_high_bit_depth import COLOUR, GREY, rgb, shown
from tests.project import ROOT

STORED = 1000 + 2 * GREY.astype(np.uint16)
RESCALE = {"RescaleSlope": 0.5, "RescaleIntercept": -600}  # So the values run from -100 to 155.
WINDOW = {"WindowCenter": [28, 500], "WindowWidth": [256, 10]}


def item(**tags):
    dataset = Dataset()
    dataset.update(tags)
    return dataset


def dicom(values, photometric="MONOCHROME2", frame=None, syntax=None, **tags):
    file = item(SOPClassUID=uid.SecondaryCaptureImageStorage)
    file.set_pixel_data(values, photometric, 8 if values.itemsize == 1 else 12)
    if syntax == uid.RLELossless:
        file.compress(syntax)
    elif syntax:
        file.PixelData, file.file_meta.TransferSyntaxUID = encapsulate([frame]), syntax
    file.update(tags)
    saved = io.BytesIO()
    file.save_as(saved, enforce_file_format=True)
    return saved.getvalue()


@pytest.mark.parametrize("syntax", [None, uid.RLELossless, uid.JPEG2000Lossless])
def test_values_are_rescaled_and_shown_in_the_first_window(syntax):
    frame = encoded(Image.fromarray(STORED), "JPEG2000", no_jp2=True)
    bits = {"BitsStored": 16, "HighBit": 15}
    data = dicom(STORED, frame=frame, syntax=syntax, **RESCALE, **WINDOW, **bits)
    assert (shown(data, Decoding((0, 1))) == rgb(GREY)).all()


def test_an_enhanced_file_gives_its_first_frame_with_its_shared_settings():
    groups = item(
        PixelValueTransformationSequence=[item(**RESCALE)], FrameVOILUTSequence=[item(**WINDOW)]
    )
    data = dicom(np.stack([STORED, STORED // 2]), SharedFunctionalGroupsSequence=[groups])
    assert (shown(data, Decoding()) == rgb(GREY)).all()


def test_a_lookup_table_stands_for_a_window():
    table = Dataset()
    table.add_new("LUTDescriptor", "US", [511, 1000, 12])
    table.add_new("LUTData", "US", [round(n * 4095 / 510) for n in range(511)])
    assert (shown(dicom(STORED, VOILUTSequence=[table]), Decoding()) == rgb(GREY)).all()


@pytest.mark.parametrize("no_window", [{}, {"WindowCenter": 0, "WindowWidth": 0}])
def test_without_a_window_it_is_a_high_bit_depth_image_in_its_own_units(no_window):
    data = dicom(STORED, **RESCALE, **no_window)
    assert (shown(data, Decoding((-100, 155))) == rgb(GREY)).all()


RAMP = np.tile(np.arange(4096, dtype=np.uint16), (4, 1))


def is_the_ramp(data):
    return abs(shown(data, Decoding()).astype(int) - rgb(RAMP // 16)).max() <= 1


@pytest.mark.parametrize(
    ("sequence", "bits", "entries"),
    [
        ("VOILUTSequence", 16, RAMP[0]),
        ("VOILUTSequence", 16, 16 * RAMP[0]),
        ("VOILUTSequence", 8, RAMP[0] // 16),
        ("VOILUTSequence", 8, np.uint8(RAMP[0] // 16)),
        ("ModalityLUTSequence", 12, RAMP[0]),
    ],
)
def test_a_lookup_table_is_read_however_its_entries_are_stored(sequence, bits, entries):
    table = Dataset()
    table.add_new("LUTDescriptor", "US", [4096, 0, bits])
    table.add_new("LUTData", "OW", entries.tobytes())
    assert is_the_ramp(dicom(RAMP, **{sequence: [table]}))


@pytest.mark.parametrize(
    ("bits", "kind", "factor"), [(8, "u1", 1), (8, "u2", 1), (16, "u2", 1), (16, "u2", 257)]
)
def test_a_palette_is_read_however_its_entries_are_stored(bits, kind, factor):
    palette, levels = Dataset(), np.arange(256)
    for name, entries in {"Red": levels, "Green": 255 - levels, "Blue": 0 * levels}.items():
        prefix = f"{name}PaletteColorLookupTable"
        palette.add_new(f"{prefix}Descriptor", "US", [256, 0, bits])
        palette.add_new(f"{prefix}Data", "OW", (factor * entries).astype(kind).tobytes())
    data = dicom(GREY, "PALETTE COLOR", **{element.keyword: element.value for element in palette})
    assert (shown(data, Decoding()) == np.dstack([GREY, 255 - GREY, 0 * GREY])).all()
    if (kind, factor) == ("u2", 1):  # As models of format 2 were trained to see it.
        assert shown(data, Decoding(old_format=2)).max() == 1


def test_an_empty_rescale_is_none():
    assert is_the_ramp(dicom(RAMP, RescaleSlope=None, RescaleIntercept=None))


JPEGS = {
    uid.JPEGLSLossless: imagecodecs.jpegls_encode,
    uid.JPEGLosslessSV1: partial(imagecodecs.jpeg8_encode, lossless=True, bitspersample=12),
    uid.JPEGExtended12Bit: partial(imagecodecs.jpeg8_encode, level=100, bitspersample=12),
}


@pytest.mark.parametrize("syntax", JPEGS)
def test_the_jpegs_that_pillow_lacks_are_read(syntax):
    assert is_the_ramp(dicom(RAMP, frame=bytes(JPEGS[syntax](RAMP)), syntax=syntax))


@pytest.mark.parametrize("syntax", [uid.JPEGLSLossless, uid.JPEGLosslessSV1])
def test_lossless_jpegs_keep_signs_and_colours(syntax):
    signed = RAMP.astype(np.int16) - 2048
    frame = bytes(JPEGS[syntax](signed.view(np.uint16) % 4096))
    assert is_the_ramp(
        dicom(signed, frame=frame, syntax=syntax, RescaleSlope=1, RescaleIntercept=2048)
    )
    bits = {"bitspersample": 8} if syntax == uid.JPEGLosslessSV1 else {}
    frame = bytes(JPEGS[syntax](COLOUR, **bits))
    assert (shown(dicom(COLOUR, "RGB", frame, syntax), Decoding()) == COLOUR).all()


def test_monochrome1_is_inverted():
    windowed = dicom(STORED, "MONOCHROME1", **RESCALE, **WINDOW)
    for data in (windowed, dicom(GREY, "MONOCHROME1")):
        assert (shown(data, Decoding()) == rgb(255 - GREY)).all()
    high_depth = dicom(4095 - STORED, "MONOCHROME1")
    assert (shown(high_depth, Decoding((1000, 1510))) == rgb(GREY)).all()


def test_colour():
    assert (shown(dicom(COLOUR, "RGB"), Decoding()) == COLOUR).all()
    frame = encoded(Image.fromarray(COLOUR), quality=95)
    data = dicom(COLOUR, "YBR_FULL", frame, uid.JPEGBaseline8Bit)
    assert abs(shown(data, Decoding()) - COLOUR).mean() < 3


@pytest.mark.parametrize("syntax", [uid.HTJ2KLossless, uid.MPEG2MPML])
def test_a_compression_without_a_decoder_is_named(syntax):
    with pytest.raises(PictureError, match="compression that cannot be decoded") as refusal:
        shown(dicom(STORED, frame=b"data", syntax=syntax), Decoding())
    assert syntax.name in str(refusal.value)


def test_cut_oversized_and_pixel_less_files_get_their_reasons():
    whole = dicom(STORED)
    for data, reason in {
        whole[:-1000]: "truncated or damaged",
        whole[: whole.index(b"\xe0\x7f\x10\0")]: "without pixels",
        dicom(STORED, Rows=60_000, Columns=60_000): "too many pixels",
    }.items():
        with pytest.raises(PictureError, match=reason):
            shown(data, Decoding())


def test_files_without_an_extension_are_annotated(project, photos):
    write(photos, "a/IM0001", dicom(STORED))
    write(photos, "b/2.dcm", dicom(STORED[::-1].copy(), **RESCALE, **WINDOW))
    assert sorted(project.placed()) == ["a/IM0001", "b/2.dcm"]


def test_other_images_do_not_load_the_rarer_decoders():
    script = (
        "import sys; from tests.images.test_decoding import IMAGE, decode, encoded;"
        "decode(encoded(IMAGE), 16); sys.exit(bool({'pydicom', 'tifffile'} & set(sys.modules)))"
    )
    assert not subprocess.run([sys.executable, "-c", script], cwd=ROOT).returncode


def test_fewer_than_8_bits_reach_white():
    data = dicom(GREY // 16, BitsStored=4, HighBit=3)
    assert (shown(data, Decoding()) == rgb(GREY // 16 * 17)).all()


def inspected(folder):
    source = Folder(folder)
    return inspect_files(source, source.files, Cache(folder, CacheParams(limit_gb=0)))


def test_identifiers_tell_patients_apart_and_are_not_kept(tmp_path):
    for name, patient in {"a": "Smith-7", "b": "Smith-7", "c": "Jones-8", "d": ""}.items():
        write(tmp_path, name, dicom(STORED + ord(name), PatientID=patient))
    a, b, c, d = (file.tags.get("PatientID") for file in inspected(tmp_path))
    assert a == b != c
    assert d is None
    assert "Smith" not in a


def test_a_broken_file_is_an_image_by_its_signature_whatever_its_name(tmp_path):
    whole = dicom(STORED)
    write(tmp_path, "1.2.3", whole[:-1000])
    write(tmp_path, "DICOMDIR", whole[: whole.index(b"\xe0\x7f\x10\0")])
    write(tmp_path, "notes", b"BMI of each patient")
    assert [file.is_image for file in inspected(tmp_path)] == [True, False, False]
