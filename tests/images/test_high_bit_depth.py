"""Images of more than 8 bits: one range from the training images, used everywhere."""

import io
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image, ImageOps

from scenepipe import Classifier, PictureError
from scenepipe.core.cache import project_cache
from scenepipe.core.records import ImageRecord
from scenepipe.data.inspection import inspect_files
from scenepipe.images.decoding import decode
from scenepipe.images.intensity import Decoding, own_range, shared_range, training_decoding
from scenepipe.images.source import open_source
from scenepipe.inference.heatmap import draw_heat_map
from tests.drawing import SHAPES, blotches, encoded, generator, shape, write
from tests.project import MODEL, PREPARE, Project

COLOUR = np.asarray(blotches("deep"))
GREY = np.asarray(ImageOps.grayscale(blotches("deep")))
NARROW = Decoding((50_000, 50_765))


def narrow(pixels):
    return 50_000 + 3 * np.asarray(pixels, np.uint16)


def tiff(values, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, values, **options)
    return file.getvalue()


def by_opencv(extension, values):
    swapped = values[..., [2, 1, 0, 3][: values.shape[2]]]
    lossless = [cv2.IMWRITE_JPEG2000_COMPRESSION_X1000, 1000] if extension == ".jp2" else []
    return cv2.imencode(extension, swapped, lossless)[1].tobytes()


def shown(data, decoding):
    return np.asarray(decode(data, 500, decoding)).astype(int)


def rgb(grey):
    return np.dstack([grey] * 3)


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "PPM", "JPEG2000"])
def test_high_bit_depth_grey_is_shown_in_the_given_range(kind):
    assert (shown(encoded(Image.fromarray(narrow(GREY)), kind), NARROW) == rgb(GREY)).all()


@pytest.mark.parametrize("extension", [".png", ".tif", ".ppm", ".jp2"])
def test_high_bit_depth_colour_keeps_its_low_bits_and_a_cut_file_is_damaged(extension):
    data = by_opencv(extension, narrow(COLOUR))
    assert (shown(data, NARROW) == COLOUR).all()
    with pytest.raises(PictureError, match="damaged"):
        shown(data[: len(data) // 2], NARROW)


@pytest.mark.parametrize("kind", ["<i2", ">i2", "<u4", ">f4", "<f8"])
@pytest.mark.parametrize("compression", [None, "lzw"])
def test_every_type_of_tiff_value(kind, compression):
    for pixels, photometric in ((GREY, "minisblack"), (COLOUR, "rgb")):
        values = (1000 + 2 * pixels.astype(int)).astype(kind)
        data = tiff(values, photometric=photometric, compression=compression)
        assert (shown(data, Decoding((1000, 1510))) == np.atleast_3d(pixels)).all()


def test_a_12_bit_pgm_has_the_same_values_as_in_pillow():
    data = b"P5 96 72 4095\n" + (16 * GREY.astype(np.uint16)).astype(">u2").tobytes()
    opened = encoded(Image.open(io.BytesIO(data)), "TIFF")
    assert (shown(data, Decoding((0, 30_000))) == shown(opened, Decoding((0, 30_000)))).all()


def test_high_bit_depth_colour_is_upright_and_white_where_transparent():
    alpha = np.full(GREY.shape, 65535, np.uint16)
    alpha[:10], expected = 0, COLOUR.copy()
    expected[:10] = 255
    values = np.dstack([narrow(COLOUR), alpha])
    assert (shown(by_opencv(".png", values), NARROW) == expected).all()
    turned = tiff(np.rot90(values), photometric="rgb", extratags=[(274, "H", 1, 6)])
    assert (shown(turned, NARROW) == expected).all()


def test_eight_bit_images_ignore_the_range():
    assert (shown(encoded(Image.fromarray(COLOUR), "PNG"), NARROW) == COLOUR).all()


@pytest.mark.parametrize(("kind", "white"), [("f4", 1), ("f4", 255), ("u2", 4095), ("u2", 65535)])
def test_without_a_range_an_image_gets_the_usual_scale_that_holds_it(kind, white):
    data = tiff((GREY / 255 * white).astype(kind))
    assert abs(shown(data, Decoding()) - rgb(GREY)).max() <= 1


def test_models_of_format_1_keep_their_fixed_scale():
    old = Decoding(old_format=1)
    assert (shown(tiff(narrow(GREY)), old) == rgb(np.round(narrow(GREY) / 257))).all()
    assert (shown(tiff(np.float32(GREY) + 1), old) == 255).all()
    for extension in (".png", ".tif"):
        assert (shown(by_opencv(extension, narrow(COLOUR)), old) == narrow(COLOUR) >> 8).all()


@pytest.mark.parametrize("fill", [0, -9999, 65535, -3.4e38, np.nan, np.inf, 123_456])
def test_hot_pixels_and_fill_values_do_not_stretch_the_range(fill):
    clean = np.float32(narrow(GREY))
    values = clean.copy()
    values[:, :40] = fill
    values.flat[generator("hot").integers(values.size, size=30)] = [60_000, 40_000] * 15
    declared = 123_456 if fill == 123_456 else None
    levels = own_range(values[..., None], declared)
    assert levels == pytest.approx((clean[:, 40:].min(), clean[:, 40:].max()), abs=6)


def test_a_small_bright_object_is_no_hot_pixel():
    values = generator("noise").normal(100, 3, (500, 500, 1))
    values[20:24, 20:24] = 3000
    assert own_range(values)[1] == 3000


@given(arrays(st.sampled_from([np.float32, np.float64, np.int32, np.uint16]), (3, 2)))
@pytest.mark.filterwarnings("error")
def test_any_values_give_a_finite_range_and_an_image(values):
    low, high = shared_range([own_range(values[..., None])])
    assert -np.inf < low < high < np.inf
    for decoding in (Decoding(), Decoding((low, high))):
        assert shown(tiff(values), decoding).shape == (3, 2, 3)


def levels_from(*ranges):
    return training_decoding([ImageRecord("", "", levels=each) for each in ranges], None).levels


def test_the_training_range_holds_every_image_but_a_stray_one():
    usual = [(100 + n, 3000 + 20 * n) for n in range(30)]
    assert levels_from(*usual) == levels_from(*usual, (110, 60_000)) == (100, 3580)
    assert levels_from(*usual, *[()] * 30) == (0, 4095)  # As 8-bit images of the same scenes.
    assert levels_from((), ()) is None


def test_fingerprints_keep_the_contrast_and_odd_scales_are_named(
    project, photos, monkeypatch, capsys
):
    for number in range(20):
        grey = ImageOps.grayscale(blotches(number))
        write(photos, f"{'ab'[number % 2]}/{number}.tif", tiff(narrow(grey)))
    write(photos, "a/other.tif", tiff(np.float32(GREY / 255)))
    monkeypatch.chdir(project.root)
    source = open_source(photos)
    for file in inspect_files(source, source.files, project_cache(Path())):
        assert np.ptp(np.frombuffer(file.fingerprint, np.uint8)) > 100
        assert np.ptp(shown(source.read(file.path), file.decoding)) > 100
    assert len({row["copy_id"] for row in project.split().values()}) == 21
    assert "these look blank: a/other.tif." in capsys.readouterr().out


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """On narrow 16-bit images. One test image is far brighter than any in training."""
    root = tmp_path_factory.mktemp("deep")
    for name in SHAPES:
        for number in range(8):
            values = narrow(ImageOps.grayscale(shape(name, (name, number))))
            folder = "train" if number < 6 else "test"
            values += 200 * (number == 7)
            write(
                root,
                f"photos/{folder}/{name}/{number}.png",
                encoded(Image.fromarray(values), "PNG"),
            )
    params = {"model__name": "simple_cnn", "model__image_size": 32, "model__precision": "auto"}
    project = Project(root / "project", root / "photos", train__epochs=1, **params)
    return project.stages(*PREPARE, "train", "evaluate", "export")


@pytest.mark.slow
def test_the_card_keeps_the_range_of_the_training_images(trained):
    rows = trained.table("data/03_model_input/split.csv")
    assert {row["split"] for row in rows} == {"train", "validation", "test"}
    paths = [trained.root.parent / "photos" / r["file_path"] for r in rows if r["split"] == "train"]
    values = np.concatenate([np.ravel(Image.open(path)) for path in paths])
    assert trained.card["levels"] == [values.min(), values.max()]


@pytest.mark.slow
def test_every_way_to_give_a_high_bit_depth_image_uses_that_range(trained, tmp_path):
    classifier, (black, white) = Classifier(trained / MODEL), trained.card["levels"]
    values = narrow(GREY)
    plain = ((np.float32(values) - black) * (255 / (white - black))).round().clip(0, 255)
    plain = Image.fromarray(plain.astype(np.uint8))
    image, data = Image.fromarray(values), tiff(values)
    forms = [data, image, image.convert("I"), image.convert("F"), values, np.float32(values)]
    expected = classifier.predict(plain)
    assert classifier.predict(forms) == classifier.predict(iter(forms)) == [expected] * len(forms)

    maps = [draw_heat_map(classifier, d, "disc", 64, 3) for d in (data, encoded(plain, "PNG"))]
    assert maps[0] == maps[1]
    (tmp_path / "deep.tif").write_bytes(data)
    output = trained.run("scenepipe", "predict", MODEL, tmp_path / "deep.tif")
    assert f"{expected.predicted},{round(expected.confidence, 6)}" in output


@pytest.mark.slow
def test_an_opened_image_of_high_bit_depth_colour_counts_as_its_file(trained):
    classifier, data = Classifier(trained / MODEL), by_opencv(".png", narrow(COLOUR))
    opened = Image.open(io.BytesIO(data))
    assert classifier.predict(opened) == classifier.predict(data)
    assert (np.asarray(opened) == narrow(COLOUR) >> 8).all()
