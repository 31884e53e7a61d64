import io

import numpy as np
import pytest
from PIL import Image

from scenepipe.core.errors import ScenepipeError
from scenepipe.inference.classifier import Classifier
from scenepipe.inference.heatmap import draw_heat_map
from tests.drawing import encoded, shape
from tests.project import MODEL, PREPARE, Project

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def classifier(tmp_path_factory, shapes):
    project = Project(tmp_path_factory.mktemp("heat") / "project", shapes)
    return Classifier.load(
        project.stages(*PREPARE, "cross_validate", "train", "evaluate", "export") / MODEL
    )


def brightened(heat_map, data):
    """What the map adds to each pixel of the dimmed image."""
    plain = Image.open(io.BytesIO(data)).resize(heat_map.image.size)
    return (np.asarray(heat_map.image, float) - np.asarray(plain) / 2).sum(axis=2)


@pytest.mark.parametrize("cells", [6, 14])
@pytest.mark.parametrize("centre", [(0.25, 0.75), (0.75, 0.25)])
def test_an_object_that_decides_the_answer_is_lit(classifier, centre, cells):
    data = encoded(shape("disc", "planted", centre), "PNG")
    heat_map = draw_heat_map(classifier, data, None, 120, cells)
    added = brightened(heat_map, data)
    rows, columns = np.nonzero(added > 0.9 * added.max())
    lit = np.array([columns.mean(), rows.mean()]) / heat_map.image.size
    assert (heat_map.class_name, heat_map.matters) == ("disc", True)
    assert np.abs(lit - centre).max() < 0.2
    assert f"leaves {heat_map.probability - heat_map.largest_fall:.0%}" in heat_map.verdict


def test_a_small_effect_lights_nothing(classifier):
    data = encoded(shape("disc", "planted", (0.75, 0.25)), "PNG")
    heat_map = draw_heat_map(classifier, data, "triangle", 120, 6)
    assert heat_map.verdict == "No single part matters much."
    assert np.abs(brightened(heat_map, data)).max() < 12


def test_the_file_has_a_key_even_under_a_thin_image(classifier, tmp_path):
    heat_map = draw_heat_map(classifier, encoded(Image.new("RGB", (2, 300))), None, 120, 3)
    heat_map.save(tmp_path / "map.png")
    with Image.open(tmp_path / "map.png") as image:
        key = image.crop((0, heat_map.image.height, *image.size))
        assert len(key.getcolors(1 << 24)) > 200


def test_an_unknown_class_is_refused(classifier):
    with pytest.raises(ScenepipeError, match="cube is not one of the classes: disc, square"):
        draw_heat_map(classifier, encoded(shape("disc", 0)), "cube", 120, 3)
