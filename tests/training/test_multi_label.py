"""Multi-label training: every kind of model, true probabilities, and thresholds."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ImageDraw

from scenepipe import Classifier
from scenepipe.core.errors import ScenepipeError
from scenepipe.core.records import ImageRecord
from scenepipe.data.dataset import Dataset
from scenepipe.models.task import MultiLabel
from tests.drawing import SHAPES, blotches, encoded, generator, write
from tests.fits import answers, description, fitted_to
from tests.project import DINO, FINISH, MODEL, PREPARE, RESNET, Project


def tagged(count, seed, shares, distance=3.0):
    random = np.random.default_rng(seed)
    present = random.random((count, len(shares))) < shares
    present[0] = True
    features = random.normal(size=(count, 24)).astype("f")
    features[:, : len(shares)] += distance * present
    images = [
        ImageRecord(f"{seed}/{n}", f"{seed}/{n}", tuple(f"c{c}" for c in np.flatnonzero(row)))
        for n, row in enumerate(present)
    ]
    return Dataset(description([24], task="multi"), images, features.__getitem__)


def test_each_label_has_a_true_probability_and_a_rare_one_the_safe_threshold():
    shares = [0.5, 0.2, 0.04, 0.003]
    train, validation, new = (tagged(n, n, shares) for n in (1200, 300, 20_000))
    fitted = fitted_to(train, validation, epochs=2)
    probabilities, decision, targets = answers(fitted, new)
    assert probabilities.mean(axis=0)[:3] == pytest.approx(shares[:3], rel=0.25)
    for label in range(3):
        named = decision[:, label]
        assert probabilities[named, label].mean() == pytest.approx(
            targets[named, label].mean(), abs=0.1
        )
    assert fitted.rule.thresholds[3] == 0.5 > max(fitted.rule.thresholds[:3])
    assert (decision != (probabilities >= fitted.rule.thresholds)).mean() < 1e-4


def test_calibration_finds_each_labels_own_scale():
    random = np.random.default_rng(0)
    logits = (random.normal(size=(20_000, 3)) * 2 + [0, -2, -4]).astype("f")
    targets = random.random(logits.shape) < 1 / (1 + np.exp(-logits))
    distorted = logits * np.float32([0.5, 1, 2]) + np.float32([1, 0, -1])
    found = MultiLabel("abc").calibrate(distorted, targets, targets)
    assert found.temperatures == pytest.approx([0.5, 1, 2], rel=0.08)
    assert np.abs(found(distorted) - logits).mean() < 0.15


@given(
    st.integers(1, 30), st.integers(1, 6), st.sampled_from([0, 1e-3, 1, 1e3]), st.integers(0, 99)
)
def test_calibration_is_finite_and_keeps_the_order(images, labels, scale, seed):
    random = np.random.default_rng(seed)
    logits = (scale * random.normal(size=(images, labels))).astype("f")
    targets = logits > 0 if seed % 2 else random.random(logits.shape) < seed / 99
    found = MultiLabel(list(range(labels))).calibrate(logits, targets, targets)
    assert np.isfinite(found(logits)).all()
    assert (found.temperatures > 0).all()


def test_class_weights_are_refused():
    data = tagged(40, 0, [0.5, 0.5])
    with pytest.raises(ScenepipeError, match="its own threshold"):
        fitted_to(data, data, class_weights="balanced")


@pytest.fixture(scope="module")
def patches(tmp_path_factory):
    """Each label is a patch of its colour. Some images have none."""
    root, lines = tmp_path_factory.mktemp("patches"), ["image,tags"]
    for number in range(160):
        random, image = generator(number), blotches(number, (64, 64), 110, 150)
        tags = [name for name in SHAPES if random.random() < 0.45]
        for name, corner in zip(tags, random.permutation(4), strict=False):
            x, y = 32 * np.array(divmod(corner, 2)) + random.integers(0, 8, 2)
            ImageDraw.Draw(image).rectangle((x, y, x + 23, y + 23), SHAPES[name])
        write(root, f"images/{number}.jpg", encoded(image, quality=92))
        lines.append(f'{number}.jpg,"{tags}"')
    (root / "tags.csv").write_text("\n".join(lines))
    return root


KINDS = {
    "frozen_with_folds": {"model__features": "auto", "cross_validate__folds": 2},
    "ensemble": {"model__name": [RESNET, DINO]},
    "fine_tuned": {"model__name": RESNET, "model__frozen": False, "model__features": "light"},
    "simple_cnn": {
        "model__name": "simple_cnn",
        "model__image_size": 16,
        "train__epochs": 25,
        "train__batch_size": 8,
        "train__dropout": 0,
    },
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_model_learns_multi_label_data(tmp_path, patches, kind):
    params = {"train__epochs": 4, "model__precision": "auto"} | KINDS[kind]
    project = Project(tmp_path / "project", patches, **params).stages(*PREPARE, *FINISH)
    assert project.card["task"] == "multi"
    assert project.metrics["test"]["map"] > 0.75  # Guessing gives about 0.5.

    classifier, thresholds = Classifier.load(project / MODEL), project.card["thresholds"]
    for row in project.table("data/05_model_output/test_predictions.csv"):
        prediction = classifier.predict(patches / row["file_path"])
        pairs = zip(prediction.probabilities.items(), thresholds, strict=True)
        assert prediction.labels == [name for (name, share), limit in pairs if share >= limit]
        assert prediction.confidence == pytest.approx(float(row["confidence"]), abs=1e-4)
