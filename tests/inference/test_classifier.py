"""The Python API."""

import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image, ImageSequence

from scenepipe import Classifier, PictureError
from tests import awkward_model
from tests.awkward_model import NAMES
from tests.drawing import encoded, shape
from tests.project import MODEL

pytestmark = pytest.mark.slow

trained = awkward_model.trained


def test_the_api_takes_every_form_of_an_image_from_any_thread(trained, tmp_path):
    classifier, image = Classifier.load(trained / MODEL), shape("disc", "api")
    image.save(tmp_path / "a.png")
    exif = Image.Exif()
    exif[0x0112] = 3
    upside_down = Image.open(io.BytesIO(encoded(image.rotate(180), "PNG", exif=exif)))
    forms = [tmp_path / "a.png", str(tmp_path / "a.png"), encoded(image, "PNG"), image, upside_down]
    forms += [np.asarray(image), np.asarray(image.convert("RGBA"))]
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(classifier.predict, forms * 5))
    results += classifier.predict(iter(forms)) + classifier.predict(np.stack([image] * 2))
    assert all(result.probabilities == results[0].probabilities for result in results)
    assert results[0].top(1) == [(results[0].predicted, results[0].confidence)]
    assert (results[0].file_path, results[2].file_path) == (str(tmp_path / "a.png"), None)
    assert upside_down.getexif()[0x0112] == 3
    assert classifier.predict([]) == []
    assert classifier.probabilities(np.zeros((0, 56, 56, 3), np.uint8)).shape == (0, len(NAMES))


def test_frames_that_share_one_object_each_get_their_own_result(trained):
    classifier, frames = Classifier.load(trained / MODEL), [shape("disc", n) for n in range(12)]
    frames = [frame.resize((60, 60)) for frame in frames]
    film = encoded(frames[0], "TIFF", save_all=True, append_images=frames[1:])
    expected = classifier.predict(frames)
    assert classifier.predict(ImageSequence.Iterator(Image.open(io.BytesIO(film)))) == expected
    assert classifier.predict([Image.open(io.BytesIO(film))] * 40) == expected[:1] * 40


@pytest.mark.parametrize(
    "bad", [b"text", "gone.jpg", np.zeros((9, 9, 3)), np.zeros((3, 9, 9), "u1"), 7]
)
def test_the_api_refuses_what_is_no_image(trained, bad):
    with pytest.raises(PictureError):
        Classifier.load(trained / MODEL).predict(bad)
