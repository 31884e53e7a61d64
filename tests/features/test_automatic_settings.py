"""What the pilot chooses, on drawn features and on drawn images."""

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps

from scenepipe import Classifier
from scenepipe.core.errors import ScenepipeError
from scenepipe.features import pilot
from scenepipe.features.trials import Encoded
from tests.drawing import blotches, encoded, generator, write
from tests.fits import images_of
from tests.project import FINISH, MODEL, PREPARE, Project

pytestmark = pytest.mark.slow


class DrawnBench:
    """How far apart four classes lie in the last layer at each size, and in a middle block."""

    def __init__(self, small, full, middle, swapped_by=None):
        self.last, self.middle, self.swapped_by = {112: small, 224: full}, middle, swapped_by
        self.sizes = set()

    def richest(self, size):
        if self.last[size] is None:
            raise ScenepipeError("cannot run")
        return "wide"

    def encode(self, size, features, images, change=None):
        self.sizes.add(size)
        labels = np.array([int(image.labels[0][1:]) for image in images])
        if change and change == self.swapped_by:
            labels = np.choose(labels, [1, 0, 2, 3])
        noise = np.array([generator(p.sha256).normal(size=16) for p in images], "f")
        centres = np.eye(4, 8, dtype="f")[labels]
        values = noise + np.hstack([self.last[size] * centres, self.middle * centres])
        if features == "last":
            return Encoded(images, values[:, :8].copy(), [8], [0])
        return Encoded(images, values, [8, 8], [0])


def piloted(bench, images=600):
    return pilot.Pilot(images_of([number % 4 for number in range(images)]), bench, "single")


@pytest.mark.parametrize(
    ("apart", "images", "size", "features", "why"),
    [
        ((3, 3, 0), 600, 112, "last", "not worth"),
        ((2, 3.5, 0), 600, 224, "last", "would cost accuracy"),
        ((1, 1.5, 3), 600, 112, "wide", "gain much"),
        ((1, 1, 3), 60, 224, "wide", "needs over 300"),
        ((None, 3, 0), 600, 224, "last", "cannot run at 112"),
    ],
)
def test_size_and_features_follow_the_evidence(apart, images, size, features, why):
    bench = DrawnBench(*apart)
    trying = piloted(bench, images)
    chosen, reason = trying.choose_size("auto")
    assert (chosen, trying.choose_features(chosen)[0]) == (size, features)
    assert why in reason
    if why == "gain much":
        assert bench.sizes == {112}


@pytest.mark.parametrize(("apart", "pays"), [((0.5, 0.5, 3), True), ((3, 3, 1), False)])
def test_fine_tuning_is_advised_where_the_last_layer_misses_much(apart, pays):
    trying = piloted(DrawnBench(*apart))
    trying.choose_features(112)
    assert trying.tuning_would_pay(112) == pays


@pytest.mark.parametrize("change", [None, "flip", "colour"])
def test_an_augmentation_that_swaps_two_classes_is_found(change):
    harmful = piloted(DrawnBench(1, 1, 5, swapped_by=change)).harmful_augmentations(112)
    assert harmful == ([change] if change else [])


def arrow(direction, seed):
    image, (x, y) = blotches(seed, (64, 64), 90, 170), generator(seed).uniform(-4, 4, 2)
    corners = [(8, 32), (34, 10), (34, 26), (56, 26), (56, 38), (34, 38), (34, 54)]
    ImageDraw.Draw(image).polygon([(a + x, b + y) for a, b in corners], "white")
    return image if direction == "left" else ImageOps.mirror(image)


@pytest.fixture(scope="module")
def arrows(tmp_path_factory):
    root = tmp_path_factory.mktemp("arrows")
    for name in (f"{side}/{number}.png" for side in ("left", "right") for number in range(45)):
        write(root, name, encoded(arrow(name.partition("/")[0], name), "PNG"))
    return root


def test_left_and_right_arrows_get_wide_features_in_one_file(tmp_path, arrows, capsys):
    project = Project(tmp_path / "project", arrows, model__features="auto", train__epochs=2)
    card = project.stages(*PREPARE, *FINISH).card
    assert card["features"] == "wide"
    assert f"Features: wide ({card['features_reason']})" in capsys.readouterr().out
    assert card["features_reason"] in (project / "data/06_reporting/report.html").read_text("utf-8")
    classifier = Classifier.load(project / MODEL)
    for side in ("left", "right"):
        assert classifier.predict(arrow(side, "new")).predicted == side
    assert classifier.predict(Image.new("RGB", (9, 9))).predicted in classifier.classes


def test_fine_tuning_on_arrows_does_not_flip_them(tmp_path, arrows):
    params = {"model__features": "auto", "model__frozen": False, "train__blocks": 1}
    project = Project(tmp_path / "project", arrows, **params, train__epochs=1)
    project.stages(*PREPARE, "train", "evaluate", "export")
    assert project.card["train"]["augment"] == ["crop", "colour", "mixup"]
    assert project.metrics["test"]["accuracy"] == 1
