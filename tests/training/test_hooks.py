"""custom.py: each hook changes the model, or the stage says why it cannot."""

import re

import numpy as np
import pytest
import torch

from scenepipe import Classifier
from scenepipe.core import paths
from scenepipe.core.errors import ScenepipeError
from scenepipe.inference.heatmap import draw_heat_map
from scenepipe.inference.session import Session
from scenepipe.serve.limits import Limits
from scenepipe.serve.service import Service
from scenepipe.training.export import save_model
from scenepipe.training.hooks import load_hooks
from scenepipe.training.trainer import Trainer
from tests.fits import accuracy, answers, blobs, drawn_shapes, fitted_to, fitter, train_params
from tests.project import FINISH, MODEL, PREPARE, RESNET, ROOT, WEIGHTS, Project
from tests.serve.helpers import serving

IMPORTS = "import random\nimport torch\nfrom torch import nn\nfrom torch.nn import functional\n"
# It has no attribute that scenepipe knows, calls `view`, and has batch norm on a flat layer.
NETWORK = """
class Net(nn.Module):
    def __init__(self, classes):
        super().__init__()
        self.a, self.b = nn.Conv2d(3, 8, 3), nn.LazyLinear(12)
        self.norm, self.c = nn.BatchNorm1d(12), nn.Linear(12, classes)

    def forward(self, x):
        x = functional.max_pool2d(self.a(x - 0.5).relu(), 7)
        return self.c(self.norm(self.b(x.view(x.size(0), -1))).relu())

def network(num_classes, image_size):
    return Net(num_classes)
"""
ROTATE = "def augment(image):\n    return image.rotate(random.uniform(-40, 40), expand=True)\n"
PLAIN_LOSS = "loss = nn.CrossEntropyLoss()\n"


@pytest.fixture
def hooks(tmp_path):
    def load(code):
        (tmp_path / "custom.py").write_text(IMPORTS + code)
        return load_hooks(tmp_path)

    return load


def pixels(kind):
    return drawn_shapes(13, 16, kind=kind), drawn_shapes(6, 16, seed=1, kind=kind)


def test_the_file_as_it_comes_and_no_file_have_no_hooks(tmp_path):
    assert load_hooks(ROOT).names == load_hooks(tmp_path).names == []


def test_the_commented_examples_work(tmp_path):
    examples = re.sub(r"(?m)^# ?", "", (ROOT / "custom.py").read_text())
    (tmp_path / "custom.py").write_text(examples)
    hooks = load_hooks(tmp_path)
    assert hooks.names == ["loss", "augment", "network"]
    history = fitted_to(*pixels("custom"), hooks=hooks, epochs=5).history
    assert history[-1].train_loss < history[0].train_loss


@pytest.mark.parametrize("widths", [(16,), (16, 48)])
def test_a_loss_decides_what_the_head_learns_and_ridge_has_no_say(hooks, widths):
    train, validation, new = (blobs([40] * 3, n, 6, widths, len(widths) - 1) for n in range(3))
    assert accuracy(fitted_to(train, validation, hooks=hooks(PLAIN_LOSS), epochs=4), new) > 0.9
    shifted = "def loss(logits, y):\n    return functional.cross_entropy(logits, (y + 1) % 3)"
    assert accuracy(fitted_to(train, validation, hooks=hooks(shifted), epochs=4), new) < 0.1


def test_the_plain_loss_as_a_hook_trains_the_same_model_and_another_loss_does_not(hooks):
    train, validation = pixels("simple_cnn")
    losses = "", PLAIN_LOSS, "loss = nn.MultiMarginLoss()"
    plain, same, other = (
        fitted_to(train, validation, hooks=hooks(code), epochs=2).validation_logits
        for code in losses
    )
    assert same == pytest.approx(plain, abs=1e-4)
    assert other != pytest.approx(plain, abs=1e-4)


@pytest.mark.slow
def test_the_card_claims_no_intermediate_features_that_a_loss_leaves_unused(tmp_path, shapes):
    settings = {"model__name": RESNET, "model__frozen": False, "model__features": "light"}
    project = Project(tmp_path / "project", shapes, **settings, train__epochs=1)
    (project / "custom.py").write_text(IMPORTS + PLAIN_LOSS)
    card = project.stages(*PREPARE, "train").card
    assert card["features"] == "last"
    assert "your loss" in card["features_reason"]


def test_augment_changes_the_model_but_not_what_is_predicted_on(hooks):
    train, validation = pixels("simple_cnn")
    plain, rotated, again = (
        fitted_to(train, validation, hooks=hooks(code), epochs=2) for code in ("", ROTATE, ROTATE)
    )
    assert not np.array_equal(rotated.validation_logits, plain.validation_logits)
    assert np.array_equal(answers(rotated, validation)[0], answers(again, validation)[0])


def test_a_custom_network_resumes_exactly_with_a_random_augmentation(hooks, tmp_path, monkeypatch):
    train, validation = pixels("custom")  # 13 images in batches of 4 would end in one.
    fit = fitter(train, hooks(NETWORK + ROTATE), epochs=3, batch_size=4)
    unbroken, run = fit(train, validation), Trainer.train_one_epoch

    def stop_in_the_second(trainer, epoch):
        if epoch == 2:
            raise KeyboardInterrupt
        return run(trainer, epoch)

    monkeypatch.setattr(Trainer, "train_one_epoch", stop_in_the_second)
    with pytest.raises(KeyboardInterrupt):
        fit(train, validation, root=tmp_path)
    epochs = []
    monkeypatch.setattr(Trainer, "train_one_epoch", lambda t, n: epochs.append(n) or run(t, n))
    weights = fit(train, validation, root=tmp_path).network.state_dict()
    assert epochs == [2, 3]
    torch.testing.assert_close(weights, unbroken.network.state_dict(), rtol=0, atol=0)


def linear_then(expression):
    return f"""
class Net(nn.Linear):
    def forward(self, x):
        y = super().forward(x.flatten(1))
        return {expression}

def network(num_classes, image_size):
    return Net(3 * image_size**2, num_classes)
"""


ATTENTION = """
class Net(nn.Module):
    def __init__(self, classes):
        super().__init__()
        self.patches, self.head = nn.Conv2d(3, 8, 8, 8), nn.Linear(8, classes)
        self.block = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
        self.tied, self.unused = self.head, nn.Linear(2, 2)

    def forward(self, x):
        return self.tied(self.block(self.patches(x).flatten(2).transpose(1, 2))).mean(1)

def network(num_classes, image_size):
    return Net(num_classes)
"""
CONVOLUTIONS = """
def network(num_classes, image_size):
    layers = nn.Conv2d(3, 5, 3), nn.ReLU(inplace=True), nn.Conv2d(5, num_classes, 1)
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten())
"""
TIMM = """
import timm
def network(num_classes, image_size):
    return timm.create_model("test_resnet", num_classes=num_classes)
"""


@pytest.mark.parametrize(
    ("code", "width"), [(ATTENTION, 3), (CONVOLUTIONS, 5), (TIMM, 96)], ids=range(3)
)
def test_any_module_is_trained_and_exported_with_an_embedding(hooks, tmp_path, code, width):
    train, validation = pixels("custom")
    loaded = hooks(code)
    fitted = fitter(train, loaded, epochs=1)(train, validation, root=tmp_path)
    save_model(tmp_path, fitted, train, validation)
    outputs = Session((tmp_path / paths.TRAINED).read_bytes()).named(validation.first(6))
    assert outputs["embedding"].shape == (6, width)
    assert outputs["probabilities"] == pytest.approx(answers(fitted, validation)[0], abs=1e-3)


OLD_STYLE = "class Net(nn.Module):\n    def __init__(self): super(Net, self).__init__()\n"
MIXUP = train_params().augment.model_copy(update={"mixup": True})


@pytest.mark.parametrize(
    ("kind", "code", "changes", "message"),
    [
        ("head", ROTATE, {}, "frozen backbone sees each image once"),
        ("head", NETWORK, {}, "Set model.name to custom"),
        ("custom", "", {}, "must define network"),
        ("custom", NETWORK, {"dropout": 0.2}, "put nn.Dropout in custom.py"),
        ("head", PLAIN_LOSS, {"label_smoothing": 0.1}, "label_smoothing is part of the loss"),
        ("simple_cnn", PLAIN_LOSS, {"augment": MIXUP}, "mixup blends labels"),
        ("head", "def los(logits, targets): ...", {}, "defines los, which no hook uses"),
        ("head", "criterion = nn.CrossEntropyLoss()", {}, "defines criterion, which no hook"),
        ("head", PLAIN_LOSS + OLD_STYLE, {}, "defines Net, which no hook uses"),
        ("head", OLD_STYLE + "if __name__ == '__main__': Net()", {}, "defines Net, which no hook"),
        ("head", "loss = nn.Bilinear(2, 2, 1)", {}, "loss has parameters"),
        ("head", "def loss(logits, y): return logits.mean().item()", {}, "but returned float"),
        ("simple_cnn", "def augment(image): image.rotate(9)", {}, "but returned NoneType"),
        ("custom", "def network(classes, size): return 7", {}, "must return an nn.Module"),
        ("custom", "net = nn.Linear(2, 2)\ndef network(*_): return net", {}, "build new layers"),
        ("custom", linear_then("y, y"), {}, "but returned tuple"),
        ("custom", linear_then("y[:, :2]"), {}, r"shape \[4, 3\], but .* \[4, 2\]"),
        ("custom", linear_then("y.squeeze()"), {}, r"^custom.py: .* \[1, 3\], but .* \[3\]"),
        ("custom", linear_then("torch.special.erfinv(y.tanh())"), {}, "cannot be exported.*erfinv"),
        ("custom", linear_then("y + y.mean(0)"), {}, "other logits once exported"),
        ("custom", linear_then("y * y.max().item()"), {}, "other logits once exported"),
    ],
    ids=range(21),
)
def test_what_cannot_take_effect_stops_training_before_an_epoch_ends(
    hooks, capfd, kind, code, changes, message
):
    data = (blobs([9, 9], 0, 3),) * 2 if kind == "head" else pixels(kind)
    with pytest.raises(ScenepipeError, match=message):
        fitted_to(*data, hooks=hooks(code), **changes)
    assert not re.search("Epoch|Torch IR", capfd.readouterr().out)


@pytest.mark.parametrize(
    ("kind", "code", "line"),
    [
        ("simple_cnn", "def loss(logits, targets):\n    return logits.sun()", "logits.sun()"),
        ("simple_cnn", "def augment(image):\n    return image.turn()", "image.turn()"),
        ("custom", linear_then("y @ x"), "return y @ x"),
        ("simple_cnn", "import no_such_library", "import no_such_library"),
        ("simple_cnn", "def loss(:", "def loss(:"),
    ],
    ids=range(5),
)
def test_an_error_shows_the_users_own_traceback(hooks, kind, code, line):
    with pytest.raises(ScenepipeError) as caught:
        fitted_to(*pixels(kind), hooks=hooks(code))
    assert re.search(r'custom\.py", line \d+', str(caught.value))
    assert line in str(caught.value)
    assert not re.search("contextlib|scenepipe/training", str(caught.value))


def test_an_edit_is_seen_at_once_and_helpers_may_stay(hooks):
    helper = "import dataclasses\n@dataclasses.dataclass\nclass _Spare:\n    size: 'int'\n"
    for number in (1, 2):
        code = f"{helper}def value(): return {number}\ndef loss(*_): return value()"
        assert hooks(code).loss() == number
    assert hooks(NETWORK.replace("def network", "def _network")).names == []


def test_a_custom_network_is_exported_reported_explained_and_served(tmp_path, shapes):
    settings = {"model__name": "custom", "model__image_size": 16, "model__precision": "auto"}
    project = Project(tmp_path / "project", shapes, **settings, train__learning_rate=0.02)
    (project / "custom.py").write_text(IMPORTS + NETWORK + PLAIN_LOSS)
    project.set(cross_validate__folds=2)
    project.stages(*PREPARE, *FINISH)
    assert (project.card["kind"], project.card["hooks"]) == ("custom", ["loss", "network"])
    assert project.metrics["test"]["accuracy"] > 0.6  # Guessing gives a third.
    assert "custom" in (project / "data/06_reporting/report.html").read_text()

    (project / "custom.py").unlink()  # The model's file stands alone.
    classifier, image = Classifier(project / MODEL), shapes / "test/disc/disc0.jpg"
    assert classifier.embed(image).shape == (12,)
    assert draw_heat_map(classifier, image.read_bytes(), None, 64, 6).largest_fall > 0
    with serving(Service(project / MODEL, Limits())) as client:
        [answer] = client.post("/predict", content=image.read_bytes()).json()
    assert answer["predicted"] == classifier.predict(image).predicted


@pytest.mark.slow
def test_an_edit_reruns_only_training_and_what_follows(tmp_path, shapes):
    settings = {"model__name": "simple_cnn", "model__image_size": 16, "train__epochs": 1}
    project = Project(tmp_path / "project", shapes, **settings, model__precision="fp32")
    project.repro("train")
    weights = project.bytes(WEIGHTS)
    (project / "custom.py").write_text(IMPORTS + ROTATE)
    assert project.repro("train") == ["train"]
    assert project.card["hooks"] == ["augment"]
    assert project.bytes(WEIGHTS) != weights
