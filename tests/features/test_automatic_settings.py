"""What the automatic settings choose, on drawn features and on drawn images."""

import re
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps

from scenepipe import Classifier
from scenepipe.core.errors import ScenepipeError
from scenepipe.core.params import load_params
from scenepipe.features.automatic_settings import AutomaticSettings
from scenepipe.features.linear_probe import Encoded
from scenepipe.models.params import ModelParams
from tests.drawing import blotches, encoded, generator, write
from tests.fits import images_of
from tests.project import FINISH, MODEL, PREPARE, ROOT, Project


class DrawnExtractor:
    """How far apart four classes lie in the last layer at each size, and in an earlier one."""

    def __init__(self, small, full, earlier, images=600, swapped_by=None):
        self.last, self.earlier, self.swapped_by = {112: small, 224: full}, earlier, swapped_by
        self.sample, self.sizes = images_of([number % 4 for number in range(images)]), set()

    def widest_features(self, size):
        if self.last[size] is None:
            raise ScenepipeError("cannot run")
        return "wide"

    def encode(self, size, features, images, augmentation=None):
        self.sizes.add(size)
        labels = np.array([int(image.labels[0][1:]) for image in images])
        if augmentation and augmentation == self.swapped_by:
            labels = np.choose(labels, [1, 0, 2, 3])
        noise = np.array([generator(image.sha256).normal(size=16) for image in images], "f")
        centres = np.eye(4, 8, dtype="f")[labels]
        values = noise + np.hstack([self.last[size] * centres, self.earlier * centres])
        everything = Encoded(images, values, [8, 8], [0])
        return everything.last_layer() if features == "last" else everything


class PatientExtractor:
    """Thirty patients with coin-toss labels. Features show the patient, unless augmented."""

    def __init__(self, seed):
        self.seed, labels = seed, generator(seed).integers(2, size=30)
        images = images_of(np.tile(labels, 8))
        self.sample = [replace(image, group=f"p{n % 30}") for n, image in enumerate(images)]

    def widest_features(self, size):
        return "wide"

    def encode(self, size, features, images, augmentation=None):
        def drawn(keys):
            return np.array([generator(f"{key}/{self.seed}").normal(size=200) for key in keys], "f")

        looks = drawn(f"{image.group}/{augmentation}" for image in images)
        noise = drawn(image.sha256 for image in images)
        return Encoded(images, looks + 0.3 * noise, [100, 100], [0])


def settings_for(extractor):
    return AutomaticSettings(load_params(ROOT, "model", ModelParams), "single", extractor)


@pytest.mark.parametrize(
    ("apart", "images", "size", "features", "why"),
    [
        ((3, 3, 0), 600, 112, "last", "not worth"),
        ((2, 3.5, 0), 600, 224, "last", "would cost accuracy"),
        ((1, 1.5, 3), 600, 112, "wide", "gain much"),
        ((1, 1, 3), 60, 224, "wide", "too few images"),
        ((None, 3, 0), 600, 224, "last", "cannot run at 112"),
    ],
)
def test_size_and_features_follow_the_evidence(apart, images, size, features, why):
    extractor = DrawnExtractor(*apart, images)
    settings = settings_for(extractor)
    chosen, reason = settings.image_size()
    assert (chosen, settings.features(chosen)[0]) == (size, features)
    assert why in reason
    if why == "gain much":
        assert extractor.sizes == {112}


@pytest.mark.parametrize("name", [None, "flip", "colour"])
def test_an_augmentation_that_swaps_two_classes_is_found(name):
    harmful = settings_for(DrawnExtractor(1, 1, 5, swapped_by=name)).harmful_augmentations(112)
    assert harmful == ([name] if name else [])


@pytest.mark.parametrize("seed", range(5))
def test_labels_drawn_by_group_score_near_chance(seed):
    _, reason = settings_for(PatientExtractor(seed)).features(224)
    scores = re.findall(r"([\d.]+)%", reason)
    assert list(map(float, scores)) == pytest.approx([50, 50], abs=15)


def test_an_augmentation_is_not_judged_by_how_well_group_mates_are_recognised():
    found = [settings_for(PatientExtractor(seed)).harmful_augmentations(224) for seed in range(5)]
    assert sum(map(len, found)) <= 2  # Of 15. Ten tested patients leave some noise.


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


@pytest.mark.slow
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


@pytest.mark.slow
def test_fine_tuning_on_arrows_does_not_flip_them(tmp_path, arrows):
    params = {"model__features": "auto", "model__frozen": False, "train__blocks": 1}
    project = Project(tmp_path / "project", arrows, **params, train__epochs=1)
    project.stages(*PREPARE, "train", "evaluate", "export")
    assert project.card["train"]["augment"] == ["crop", "colour", "mixup"]
    assert project.metrics["test"]["accuracy"] == 1
