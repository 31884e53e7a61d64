"""What a program can give to `Classifier`."""

import io

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from scenepipe import Classifier, PictureError, ScenepipeError
from tests.drawing import encoded
from tests.images.test_high_bit_depth import GREY, narrow
from tests.project import ROOT

FIXTURES = ROOT / "tests/fixtures/first_release"
MODEL, DISC = FIXTURES / "fine_tuned/model.onnx", FIXTURES / "images/disc.jpg"


@pytest.fixture(scope="module")
def classifier():
    return Classifier.load(MODEL)


def test_the_constructor_takes_a_path_or_bytes(classifier):
    for model in (str(MODEL), MODEL, MODEL.read_bytes()):
        assert Classifier(model).predict(DISC) == classifier.predict(DISC)
    with pytest.raises(ScenepipeError, match=r"Cannot read the model missing\.onnx"):
        Classifier("missing.onnx")


def test_paths_may_come_in_a_data_frame_a_series_or_an_array(classifier):
    paths = [str(path) for path in sorted(DISC.parent.iterdir())]
    frame = pd.DataFrame({"read": 1, "path": paths}, index=["read", "b", "a"])
    arrays = [np.array(paths, kind) for kind in (str, object, "T")]
    for given in (frame, frame["path"], frame["path"].astype("category"), *arrays):
        assert classifier.predict(given) == classifier.predict(paths)
    assert classifier.predict(frame[:0]) == []
    with pytest.raises(ScenepipeError, match=r"column called path\. It has: read, file"):
        classifier.predict(frame.rename(columns={"path": "file"}))


def test_an_open_file_is_one_image(classifier):
    def opened_in_turn():
        for _ in range(20):
            with DISC.open("rb") as file:
                yield file

    expected, just_written = classifier.predict(DISC.read_bytes()), io.BytesIO()
    just_written.write(DISC.read_bytes())
    with DISC.open("rb") as file:
        assert classifier.predict(file) == expected
        assert classifier.predict([file, just_written] * 10) == [expected] * 20
    assert classifier.predict(opened_in_turn()) == [expected] * 20


def test_a_path_that_no_file_can_have_is_refused(classifier):
    with pytest.raises(PictureError, match="null"):
        classifier.predict("a\0.jpg")


def test_a_text_file_or_a_closed_one_is_refused_with_the_cause(classifier):
    with DISC.open() as text, pytest.raises(PictureError, match='open it with "rb"'):
        classifier.predict(text)
    with DISC.open("rb") as file:
        pass
    with pytest.raises(PictureError, match="closed file"):
        classifier.predict(file)


@pytest.mark.parametrize("size", [(0, 0), (0, 5), (5, 0)])
def test_an_image_without_pixels_is_refused(classifier, size):
    image = Image.new("RGB", size)
    for given in (image, [image], iter([image])):
        with pytest.raises(PictureError, match="empty image"):
            classifier.predict(given)


def test_a_model_of_format_1_sees_high_bit_depth_images_as_it_was_trained_to(classifier):
    deep = Image.fromarray(narrow(GREY))
    expected = classifier.predict(np.uint8(np.round(narrow(GREY) / 257)))
    assert classifier.predict([deep, encoded(deep, "PNG"), deep.convert("I")]) == [expected] * 3
