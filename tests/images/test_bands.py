"""TIFFs that hold more than one image."""

import io

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from scenepipe.core.errors import PictureError, ScenepipeError
from scenepipe.core.files import read_json
from scenepipe.images.decoding import with_decoded
from scenepipe.images.intensity import Decoding
from tests.drawing import blotches, encoded, write
from tests.images.test_high_bit_depth import COLOUR, GREY, narrow, rgb, shown, tiff
from tests.project import PREPARE

BLANK = np.zeros_like(GREY)


def as_pages(values):
    first, *rest = (Image.fromarray(band) for band in np.moveaxis(values, 2, 0))
    return encoded(first, "TIFF", save_all=True, append_images=rest)


def as_samples(values):
    return tiff(values, photometric="minisblack", planarconfig="contig", compression="lzw")


def as_planes(values):
    planes = np.moveaxis(values, 2, 0)
    return tiff(planes, photometric="minisblack", planarconfig="separate", tile=(16, 16))


@pytest.mark.parametrize("saved", [as_pages, as_samples, as_planes])
@pytest.mark.parametrize("high_depth", [False, True])
def test_bands_are_chosen_however_they_are_stored(saved, high_depth):
    values = np.dstack([BLANK, COLOUR, GREY])
    data, levels = saved(narrow(values) if high_depth else values), (50_000, 50_765)
    assert (shown(data, Decoding(levels)) == COLOUR).all()
    assert (shown(data, Decoding(levels, (4, 3, 2))) == COLOUR[..., ::-1]).all()
    assert (shown(data, Decoding(levels, (5,))) == rgb(GREY)).all()
    assert (shown(data, Decoding(levels, (5, 5))) == np.dstack([GREY, GREY, BLANK])).all()
    with pytest.raises(PictureError, match=r"it has 5, and data\.bands needs band 6"):
        shown(data, Decoding(levels, (6,)))


def test_models_of_format_1_see_the_first_page():
    assert (shown(as_pages(np.dstack([GREY, COLOUR])), Decoding(old_format=1)) == rgb(GREY)).all()


@pytest.mark.parametrize("kind", ["ome", "imagej"])
def test_a_stack_shows_the_channels_of_its_first_slice(kind):
    stack = np.stack([[np.roll(COLOUR[..., c], z, 1) for z in range(4)] for c in range(2)])
    values, axes = (stack, "CZYX") if kind == "ome" else (stack.swapaxes(0, 1), "ZCYX")
    data = tiff(values, photometric="minisblack", metadata={"axes": axes}, **{kind: True})
    assert (shown(data, Decoding()) == COLOUR * [1, 1, 0]).all()
    assert with_decoded(data, 0, Decoding(), lambda viewed: viewed.contents.more_frames)


@pytest.mark.parametrize(
    "options",
    [
        *(
            {"compression": codec}
            for codec in ("webp", "lerc", "jpeg2000", "jpegxl", "zstd", "lzma")
        ),
        {"bigtiff": True, "byteorder": ">"},
        {"bigtiff": True, "byteorder": ">", "compression": "jpeg"},
    ],
)
def test_what_only_tifffile_decodes_is_read(options):
    found = shown(tiff(COLOUR, photometric="rgb", **options), Decoding())
    assert abs(found.astype(int) - COLOUR).mean() < 5


def test_a_big_endian_bigtiff_keeps_its_palette_and_its_orientation():
    palette, turned = 257 * np.stack([np.arange(256)[::-1]] * 3), [(274, "H", 1, 3, True)]
    options = {"colormap": palette.astype("u2"), "extratags": turned}
    data = tiff(GREY, photometric="palette", bigtiff=True, byteorder=">", **options)
    assert (shown(data, Decoding()) == rgb(255 - GREY[::-1, ::-1])).all()


def test_white_is_zero_at_any_depth_but_for_a_model_that_saw_negatives():
    for values in (255 - GREY, 257 * np.uint16(255 - GREY)):
        data = tiff(values, photometric="miniswhite")
        assert (shown(data, Decoding((0, 65535))) == rgb(GREY)).all()
    assert (shown(data, Decoding((0, 65535), old_format=2)) == rgb(255 - GREY)).all()


def test_infrared_that_is_marked_as_alpha_is_a_band():
    data = encoded(Image.fromarray(np.dstack([COLOUR, GREY])), "TIFF")
    assert (shown(data, Decoding()) == COLOUR).all()
    assert (shown(data, Decoding(bands=(4,))) == rgb(GREY)).all()
    cut_out = encoded(Image.fromarray(np.dstack([COLOUR, np.uint8(255) * (GREY > 128)])), "TIFF")
    assert (shown(cut_out, Decoding()) == np.where(rgb(GREY) > 128, COLOUR, 255)).all()


def test_plain_images_beside_those_with_bands_stay_as_they_are():
    for kind in ("TIFF", "PNG"):
        data = encoded(Image.fromarray(COLOUR), kind)
        assert (shown(data, Decoding(bands=(2, 3, 4))) == COLOUR).all()


def after_a_preview(values, inside, **options):
    file = io.BytesIO()
    with tifffile.TiffWriter(file) as writer:
        writer.write(COLOUR[::4, ::4], photometric="rgb", subfiletype=1, subifds=int(inside))
        writer.write(values, **options)
    return file.getvalue()


@pytest.mark.parametrize("inside", [False, True])
def test_a_preview_is_never_taken_for_the_image(inside):
    assert (shown(after_a_preview(COLOUR, inside, photometric="rgb"), Decoding()) == COLOUR).all()
    with pytest.raises(PictureError, match="camera RAW"):
        shown(after_a_preview(narrow(GREY), inside, photometric="cfa"), Decoding())


def test_other_marks_of_a_camera_raw_file():
    dng = tiff(COLOUR, extratags=[(50706, "B", 4, (1, 4, 0, 0))])
    only_preview = tiff(COLOUR, subfiletype=1, extratags=[(271, "s", 0, "Camera maker")])
    canon = bytearray(encoded(Image.fromarray(COLOUR), "TIFF", compression="tiff_lzw"))
    canon[8:12] = b"CR\x02\0"
    for data in (dng, only_preview, bytes(canon)):
        with pytest.raises(PictureError, match="camera RAW"):
            shown(data, Decoding())


@pytest.fixture
def banded(project, photos):
    """Four bands, of which the first is blank."""
    for number in range(12):
        values = np.dstack([BLANK, blotches(number)])
        write(photos, f"{'ab'[number % 2]}/{number}.tif", as_pages(values))
    project.set(model__name="simple_cnn", model__image_size=32, model__precision="auto")
    return project


@pytest.mark.slow
def test_the_default_passes_over_a_blank_band_and_says_so(banded, capsys):
    banded.stages(*PREPARE)
    assert "have 4 bands. The model sees bands 2, 3 and 4 as red" in capsys.readouterr().out
    assert read_json(banded / "data/03_model_input/inputs.json")["bands"] == [2, 3, 4]


@pytest.mark.slow
def test_the_user_chooses_the_bands(banded, capsys):
    banded.set(data__bands=[3])
    banded.stages(*PREPARE)
    assert "sees band 3 as grey" in capsys.readouterr().out
    assert read_json(banded / "data/03_model_input/inputs.json")["bands"] == [3]
    banded.set(data__bands=[1, 2])
    banded.stages("build_annotations")
    assert "Every image is blank in band 1." in capsys.readouterr().out


@pytest.mark.parametrize("bands", [[0], [], [1, 2, 3, 4], [5]])
def test_bands_that_cannot_be_are_refused(banded, bands):
    banded.set(data__bands=bands)
    with pytest.raises(ScenepipeError, match=r"data\.bands"):
        banded.stages("build_annotations")


def test_a_file_that_lacks_a_band_of_the_rest_is_skipped(banded, photos):
    write(photos, "a/short.tif", as_pages(np.dstack([BLANK, GREY])))
    banded.set(data__max_skipped=0.2)
    assert len(banded.placed()) == 12
    [row] = banded.table("data/02_intermediate/skipped.csv")
    assert row["reason"].startswith("too few bands")


def test_further_pages_and_an_idle_choice_are_mentioned(project, photos, capsys):
    pages = [ImageOps.mirror(Image.fromarray(COLOUR))]
    write(photos, "a/scan.tif", encoded(blotches(1), "TIFF", save_all=True, append_images=pages))
    write(photos, "b/photo.jpg")
    project.set(data__bands=[4])
    project.stages("build_annotations")
    output = capsys.readouterr().out
    assert "Only the first page or frame is used of a/scan.tif." in output
    assert "data.bands changes nothing" in output
