import os
import shutil

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file

from scenepipe.core.errors import ScenepipeError
from scenepipe.models.backbone import Backbone
from scenepipe.models.weights import find_weights
from scenepipe.training.augment import augmented
from tests.drawing import SHAPES, encoded, generator, shape, write, write_shapes
from tests.project import DINO, FINISH, PREPARE, RESNET, ROOT, WEIGHTS, Project

pytestmark = pytest.mark.slow

CNN = {"model__name": "simple_cnn", "model__image_size": 16, "train__epochs": 2}


def hub(name):
    return find_weights([name], str(ROOT / "hub_weights.yaml"))[0]


@pytest.fixture
def project(tmp_path, shapes):
    return Project(tmp_path / "project", shapes)


def test_only_the_last_blocks_change_when_asked(project):
    project.set(model__frozen=False, model__image_size=28, train__blocks=2, train__epochs=1)
    trained = load_file(project.stages(*PREPARE, "train") / WEIGHTS)
    start = Backbone(hub(DINO), 28).state_dict()
    changed = [
        name for name, old in start.items() if not torch.equal(old, trained[f"backbone.{name}"])
    ]
    assert {name.split(".")[2] for name in changed} == {"10", "11", "weight", "bias"}


@pytest.mark.parametrize("batch_size", [44, 500])
def test_a_last_batch_of_one_and_a_set_smaller_than_a_batch(project, batch_size):
    project.set(model__name=RESNET, model__frozen=False, model__image_size=16)
    project.set(train__batch_size=batch_size, train__epochs=1)
    history = project.stages(*PREPARE, "train").table("reports/history.csv")
    assert history[0]["train_pictures"] == "45"


def test_local_weights_replace_the_hub_and_a_change_to_them_is_noticed(project, tmp_path):
    (tmp_path / "weights").mkdir()
    local = shutil.copyfile(hub(RESNET).path, tmp_path / f"weights/{RESNET}.safetensors")
    project.set(model__name=RESNET)
    features = "data/03_model_input/train.npy"
    from_hub = project.stages(*PREPARE).bytes(features)
    project.set(model__weights=str(local))
    assert project.stages("featurize").bytes(features) == from_hub

    project.set(model__weights=str(local.parent))
    project.run(
        "dvc", "repro", "featurize", HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(tmp_path / "none")
    )
    save_file(
        {name: value * 1.01 if value.ndim else value for name, value in load_file(local).items()},
        tmp_path / "new",
    )
    (tmp_path / "new").replace(local)
    assert project.repro("featurize") == ["featurize"]
    assert project.bytes(features) != from_hub

    project.set(model__name=DINO, model__weights=str(local))
    with pytest.raises(ScenepipeError, match=r"Check model\.weights"):
        project.stages("featurize")


def test_large_images_are_shrunk_to_exactly_what_the_model_sees(tmp_path, photos):
    for number in range(12):
        kind = list(SHAPES)[number % 2]
        write(photos, f"{kind}/{number}.jpg", encoded(shape(kind, number).resize((1600, 1200))))
    project = Project(tmp_path / "project", photos, **CNN, model__resize="pad")
    project.stages(*PREPARE, *FINISH)  # export compares the originals with the shrunk ones.
    assert (project / "data/03_model_input/train.npy").stat().st_size < 8 * 1000


def test_twenty_images_a_class_get_enough_steps(project):
    project.stages(*PREPARE, "train", "evaluate")
    assert 10 * 45 / project.card["train"]["batch_size"] >= 200
    assert project.metrics["test"]["accuracy"] > 0.9


def test_a_small_class_survives_twenty_to_one_imbalance(tmp_path, photos):
    write_shapes(photos, {"common": "disc"}, train=200, test=10, unlabelled=0)
    write_shapes(photos, {"rare": "square"}, train=10, test=10, unlabelled=0)
    project = Project(tmp_path / "project", photos).stages(*PREPARE, "train", "evaluate", "predict")
    assert project.card["train"]["class_weights"] == "adjusted"
    assert float(project.table("reports/per_class.csv")[1]["recall"]) >= 0.9
    header = b"file_path,predicted,confidence,common,rare,unfamiliar\n"
    assert project.bytes("data/05_model_output/predictions.csv") == [header]


def test_a_test_set_that_lacks_a_class_is_scored_by_name(tmp_path, photos):
    shutil.rmtree(write_shapes(photos) / "test/disc")
    project = Project(tmp_path / "project", photos).stages(*PREPARE, "train", "evaluate")
    assert project.metrics["test"]["accuracy"] == project.metrics["test"]["f1_macro"] == 1
    assert [row["support"] for row in project.table("reports/per_class.csv")] == ["0", "7", "7"]


def test_training_needs_no_shared_memory(project):
    small = "mount -t tmpfs -o size=64k tmpfs /dev/shm"
    if not shutil.which("unshare") or os.system(f"unshare --mount {small} 2>/dev/null"):
        pytest.skip("needs the right to mount")
    project.set(**CNN | {"model__image_size": 64})
    project.stages(*PREPARE).run(
        "unshare", "--mount", "sh", "-c", f"{small} && python -m stages.train"
    )
    assert len(project.table("reports/history.csv")) == 2


def test_half_precision_training_works(project, monkeypatch):
    """The path of GPUs without bf16, as far as a CPU can show it."""
    monkeypatch.setattr("scenepipe.training.fine_tuning.training_dtype", lambda *_: torch.float16)
    project.set(model__name=RESNET, model__frozen=False, model__image_size=32, train__epochs=3)
    history = project.stages(*PREPARE, "train").table("reports/history.csv")
    assert project.card["train"]["dtype"] == "float16"
    assert float(history[-1]["train_loss"]) < float(history[0]["train_loss"])


@given(st.sets(st.sampled_from(["flip", "crop", "colour"])), st.integers(0, 99))
def test_each_augmentation_can_be_turned_off_and_is_drawn_for_each_image(parts, seed):
    image = torch.from_numpy(generator(seed).integers(0, 256, (16, 16, 3), np.uint8))
    pixels, targets = image.expand(24, -1, -1, -1), torch.eye(24)
    draws = torch.from_numpy(generator(seed).random((24, 8), np.float32))
    results, same_targets = augmented(pixels, targets, parts, draws)
    assert results.shape == pixels.shape
    assert 0 <= results.min() <= results.max() <= 255
    assert torch.equal(same_targets, targets)
    assert torch.equal(results, pixels.float()) == (not parts)
    assert (len(results.unique(dim=0)) > 1) == bool(parts)
    alone, _ = augmented(pixels[5:6], targets[5:6], parts, draws[5:6])
    torch.testing.assert_close(alone[0], results[5], atol=0.01, rtol=0)


def test_a_crop_zooms_into_the_image_and_keeps_three_quarters_of_each_side():
    ramp = torch.arange(100, dtype=torch.uint8).view(1, 1, 100, 1).expand(2, 100, 100, 3)
    tightest = torch.tensor([[0.0] * 8, [0, 0, 0, 1, 1, 0, 0, 0]])
    rows = augmented(ramp, torch.eye(2), ["crop"], tightest)[0][:, 0, [0, -1], 0]
    assert rows.tolist() == [pytest.approx([0, 74], abs=0.5), pytest.approx([25, 99], abs=0.5)]


def test_mixup_blends_images_and_targets_alike():
    torch.manual_seed(3)
    pixels = torch.tensor([0, 200], dtype=torch.uint8).view(2, 1, 1, 1).expand(2, 4, 4, 3)
    shares = []
    for _ in range(20):
        blended, targets = augmented(pixels, torch.eye(2), ["mixup"], torch.zeros(2, 8))
        torch.testing.assert_close(blended[:, 0, 0, 0], 200 * targets[:, 1])
        shares.append(targets[0, 0].item())
    assert any(0.05 < share < 0.95 for share in shares)
