"""Decoding and preprocessing of ordinary images."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from scenepipe.core.errors import PictureError
from scenepipe.images.decoding import decode as decode_with
from scenepipe.images.decoding import named_like_an_image
from scenepipe.images.intensity import Decoding
from scenepipe.images.preprocessing import Preprocessing
from tests.drawing import blotches, encoded

IMAGE = blotches("image")
KINDS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "AVIF", "HEIF", "PPM", "JPEG2000")


def decode(data, size):
    return decode_with(data, size, Decoding())


def distance(data, expected):
    got = decode(data, 500)
    assert (got.mode, got.size) == ("RGB", expected.size)
    return np.abs(np.asarray(got, float) - np.asarray(expected.convert("RGB"))).mean()


@pytest.mark.parametrize("kind", KINDS)
def test_each_format_decodes_and_its_truncated_file_does_not(kind):
    data = encoded(IMAGE, kind)
    assert distance(data, IMAGE) < 9
    with pytest.raises(PictureError, match="damaged"):
        decode(data[: len(data) * 2 // 3], 16)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
def test_exif_rotation_is_applied_once(kind):
    exif = Image.Exif()
    exif[0x0112] = 6
    stored = IMAGE.transpose(Image.Transpose.ROTATE_90)
    assert distance(encoded(stored, kind, exif=exif.tobytes()), IMAGE) < 9


def test_grey_cmyk_palette_and_high_bit_depth_images_look_as_in_a_viewer():
    grey = ImageOps.grayscale(IMAGE)
    deep = np.asarray(grey).astype(np.uint16) * 257
    assert distance(encoded(grey), grey) < 3
    assert distance(encoded(IMAGE.convert("CMYK"), quality=95), IMAGE) < 3
    assert distance(encoded(IMAGE.quantize(), "PNG"), IMAGE.quantize()) == 0
    assert distance(encoded(Image.fromarray(deep), "PNG"), grey) == 0
    assert distance(encoded(Image.fromarray(deep.astype(">u2")), "TIFF"), grey) == 0
    assert distance(encoded(Image.fromarray(np.float32(deep / 65535)), "TIFF"), grey) == 0


@pytest.mark.parametrize(
    ("image", "options"),
    [
        (Image.new("RGBA", (8, 8), (255, 0, 0, 0)), {}),
        (Image.new("LA", (8, 8), (0, 0)), {}),
        (Image.new("P", (8, 8), 0), {"transparency": 0}),
    ],
)
def test_transparency_shows_white(image, options):
    assert distance(encoded(image, "PNG", **options), Image.new("RGB", (8, 8), "white")) == 0


def test_trailing_bytes_and_broken_metadata_are_harmless():
    assert distance(encoded(IMAGE) + b"appended video", IMAGE) < 9
    assert distance(encoded(IMAGE, exif=b"Exif\0\0nonsense"), IMAGE) < 9


def test_a_png_with_a_large_profile_is_not_damaged():
    assert distance(encoded(IMAGE, "PNG", icc_profile=bytes(1_500_000)), IMAGE) == 0


def test_netpbm_in_grey_and_as_text():
    grey = ImageOps.grayscale(IMAGE)
    assert distance(encoded(grey, "PPM"), grey) == 0
    assert distance(b"P3 1 1 255 255 0 0", Image.new("RGB", (1, 1), "red")) == 0


def test_the_names_of_all_formats_count_as_images():
    assert all(named_like_an_image(f"a.{end}") for end in ("PPM", "pgm", "jp2", "j2k", "dcm"))
    assert not any(named_like_an_image(name) for name in ("a.xml", "a.jpg.txt", "dcm"))


def test_strips_join_without_a_seam(monkeypatch):
    layer = IMAGE.copy()
    layer.putalpha(ImageOps.grayscale(blotches("alpha")))
    flat = Image.new("RGB", layer.size, "white")
    flat.paste(layer, mask=layer)
    grey = ImageOps.grayscale(IMAGE)
    monkeypatch.setattr("scenepipe.images.viewing.STRIP_PIXELS", 7 * IMAGE.width)
    assert distance(encoded(layer, "PNG"), flat) == 0
    assert distance(encoded(grey.convert("F"), "TIFF"), grey) == 0
    monkeypatch.setattr("scenepipe.images.viewing.HALVED_FROM", 1000)
    assert distance(encoded(layer, "PNG"), flat.reduce(2)) < 1


def test_a_twelve_megapixel_jpeg_is_decoded_at_reduced_scale():
    assert decode(encoded(IMAGE.resize((4000, 3000))), 224).size == (500, 375)


def test_a_200_megapixel_photo_is_accepted():
    assert decode(encoded(Image.new("L", (16320, 12240))), 224).size == (2040, 1530)


def test_squash_and_pad_keep_the_whole_image_and_crop_its_centre():
    wide = Image.new("RGB", (300, 100), "blue")
    wide.paste("red", (0, 0, 60, 100))
    squash, pad, crop = (
        Preprocessing(30, rule, "bilinear").fit(wide) for rule in ("squash", "pad", "crop")
    )
    assert squash[0, 0].tolist() == pad[15, 0].tolist() == [255, 0, 0]
    assert pad[0, 0].tolist() == [128, 128, 128]
    assert (crop == [0, 0, 255]).all()


@given(
    st.integers(1, 3000),
    st.integers(1, 40),
    st.booleans(),
    st.sampled_from(["squash", "pad", "crop"]),
)
def test_any_shape_becomes_the_models_square(long, short, wide, rule):
    image = Image.new("RGB", (long, short) if wide else (short, long))
    assert Preprocessing(28, rule, "bicubic").fit(image).shape == (28, 28, 3)


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(
    st.sampled_from([*KINDS[:6], "PPM"]), st.integers(30, 400), st.binary(min_size=1, max_size=4)
)
def test_damage_gives_pixels_or_an_image_error(kind, position, junk):
    data = bytearray(encoded(IMAGE, kind))
    data[position : position + len(junk)] = junk
    try:
        image = decode(bytes(data), 16)
    except PictureError:
        return
    assert image.mode == "RGB"
