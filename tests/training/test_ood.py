"""Images that are unlike the training ones are marked, and others seldom are."""

import json
from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from safetensors.numpy import load

from scenepipe import Classifier, ScenepipeError
from scenepipe.cli.model_commands import Format, predict
from scenepipe.core.records import ImageRecord
from scenepipe.data.dataset import Dataset
from scenepipe.inference.session import OUTPUTS, Session
from scenepipe.models.ood import Distance, fit_detector, stratified_sample
from tests.drawing import encoded, generator, write, write_shapes
from tests.fits import description, images_of
from tests.project import MODEL, PREPARE, RESNET, Project
from tests.releases import FIXTURES

WIDTH = 96
KINDS = {
    "frozen": {"model__image_size": 56, "model__features": "light"},
    "fine-tuned": {"model__name": RESNET, "model__frozen": False, "model__features": "light"},
    "simple_cnn": {"model__name": "simple_cnn", "model__precision": "fp32", "train__batch_size": 4},
}
every_kind = pytest.mark.parametrize("trained", KINDS, indirect=True)


def drawn(count, seed, kind=0):
    """Embeddings that vary most along a few directions, which differ from kind to kind."""
    mixing, random = generator(("kind", kind)).normal(size=(6, WIDTH)), generator(seed)
    values = random.normal(size=(count, 6)) @ mixing + random.normal(size=(count, WIDTH))
    return torch.from_numpy(values.astype("f"))


def fitted(training, validation, groups=None, kind="head"):
    def split(groups):
        images = [ImageRecord("", "", group=f"g{group}") for group in groups]
        return Dataset(description([WIDTH], kind), images, None)

    groups = range(len(training)) if groups is None else groups
    return fit_detector(training, split(groups), validation, split(range(len(validation))))


def flagged(detector, embeddings):
    return detector(embeddings)[1].float().mean().item()


def test_few_of_the_same_kind_are_flagged_and_nearly_all_of_another():
    detector = fitted(drawn(1600, "train"), drawn(400, "validation"))
    assert 0.02 < flagged(detector, drawn(5000, "test")) < 0.05
    assert flagged(detector, drawn(500, "strangers", kind=1)) > 0.95


@given(st.integers(1, 60), st.integers(1, 15), st.sampled_from(["head", "fine_tune"]))
def test_small_sets_do_not_flag_their_own_kind_wholesale(train, validation, kind):
    detector = fitted(drawn(train, train), drawn(validation, -validation), kind=kind)
    assert flagged(detector, drawn(300, "test")) < 0.1


@pytest.mark.parametrize("groups", [np.arange(400) // 10, None])
def test_group_mates_in_training_do_not_lower_the_threshold(groups):
    """Whether they are known as such, or only validation shows that new images lie further."""
    training = drawn(40, "train").repeat_interleave(10, 0) + 0.3 * drawn(400, "grain")
    detector = fitted(training, drawn(30, "validation"), groups)
    assert flagged(detector, drawn(1000, "test")) < 0.06


def test_the_sample_keeps_all_of_a_rare_class():
    images = images_of([0] * 500 + [1] * 7 + [2] * 90)
    chosen = Counter(images[index].class_name for index in stratified_sample(images, 107))
    assert chosen == {"c0": 50, "c1": 7, "c2": 50}


def test_a_faint_embedding_is_no_nearer_than_a_strong_one():
    distance, strangers = Distance(drawn(500, "train")), drawn(50, "strangers", kind=1)
    assert torch.allclose(distance(strangers / 100), distance(strangers / 3), rtol=1e-3)


def test_a_narrow_kind_gets_room_for_a_new_camera_but_not_for_strangers():
    def narrow(count, seed, spread=1, kind=0):
        return 3 * drawn(1, "centre", kind) + spread * drawn(count, seed)

    detector = fitted(narrow(800, "train"), narrow(200, "validation"))
    assert flagged(detector, narrow(500, "camera", spread=1.2)) < 0.05
    assert flagged(detector, narrow(500, "strangers", kind=1)) == 1


@pytest.mark.parametrize("width", [1, 3, WIDTH])
def test_features_that_never_vary_give_a_finite_threshold(width):
    same = torch.ones(9, width)
    detector = fitted(same, same[:2])
    assert np.isfinite(detector.threshold)
    assert flagged(detector, same) == 0


@pytest.fixture(scope="module")
def trained(request, tmp_path_factory):
    photos = write_shapes(tmp_path_factory.mktemp("photos"), train=20, test=7, unlabelled=3)
    noise = generator("noise").integers(0, 2, (32, 32, 3), np.uint8) * 255
    write(photos, "unlabelled/noise.png", encoded(Image.fromarray(noise), "PNG"))
    params = {"model__image_size": 32, "train__epochs": 3} | KINDS[request.param]
    project = Project(photos.parent / f"project-{request.param}", photos, **params)
    project.photos = photos
    return project.stages(*PREPARE, "train", "evaluate", "predict", "export")


@pytest.mark.slow
@every_kind
def test_the_file_scores_flags_and_embeds(trained):
    classifier, session = Classifier(trained / MODEL), Session((trained / MODEL).read_bytes())
    paths = sorted(trained.photos.glob("test/*/*"))
    outputs = session.named(np.stack([classifier.pixels(path) for path in paths]))
    assert tuple(outputs) == OUTPUTS
    beyond = outputs["unfamiliarity"] > trained.card["unfamiliarity_threshold"]
    assert np.array_equal(outputs["unfamiliar"], beyond)
    assert beyond.sum() <= 3
    assert np.array_equal(classifier.embed(paths), outputs["embedding"])
    assert np.array_equal(classifier.embed(paths[0]), outputs["embedding"][0])
    assert classifier.embed([]).shape == (0, outputs["embedding"].shape[1])


@pytest.mark.slow
@every_kind
def test_validation_is_flagged_as_the_file_would(trained):
    rows = trained.table("data/03_model_input/validation.csv")
    answers = Classifier(trained / MODEL).predict(trained.photos / row["file_path"] for row in rows)
    recorded = load((trained / "data/04_model/validation.safetensors").read_bytes())
    assert recorded["unfamiliar"].tolist() == [answer.unfamiliar for answer in answers]


@pytest.mark.slow
@pytest.mark.parametrize("trained", ["frozen"], indirect=True)
def test_every_interface_marks_a_stranger(trained, capsys):
    noise = trained.photos / "unlabelled/noise.png"
    assert Classifier(trained / MODEL).predict(noise).unfamiliar
    rows = {row["file_path"]: row for row in trained.table("data/05_model_output/predictions.csv")}
    assert rows["unlabelled/noise.png"]["unfamiliar"] == "true"

    def printed(format):
        predict(trained / MODEL, [noise], Format(format), min_confidence=0)
        return capsys.readouterr().out

    [record] = json.loads(printed("json"))
    assert (record["unfamiliar"], record["review"]) == (True, True)
    assert printed("table").endswith("REVIEW  UNFAMILIAR\n")
    assert printed("csv").endswith(",true\n")


def test_a_model_of_the_first_format_marks_nothing_and_has_no_embedding():
    classifier, blank = Classifier(FIXTURES / "frozen/model.onnx"), np.zeros((9, 9), np.uint8)
    assert classifier.predict(blank).unfamiliar is False
    with pytest.raises(ScenepipeError, match="format 1"):
        classifier.embed(blank)
