import socket

import pytest
import torch

from scenepipe.core.errors import ScenepipeError
from scenepipe.models.device import memory_advice
from tests.drawing import write, zipped
from tests.project import PREPARE, Project

pytestmark = pytest.mark.slow


def one_message(output):
    assert output.count("Error:") == 1, output
    return output.partition("Error:")[2]


def test_unusable_sources(project, photos):
    def message(source):
        project.set(data__source=str(source))
        return one_message(project.alone("build_annotations", fails=True))

    assert "does not exist" in message("nowhere")
    assert "~ is not expanded" in message("~/photos")
    assert "It is empty" in message(photos)
    write(photos, "cats/1.jpg")
    archive = zipped(photos, project / "data/01_raw/mine.zip")
    assert "set data.source to data/01_raw/mine.zip" in message("data/01_raw")
    archive.write_bytes(archive.read_bytes()[:-30])
    assert "whole zip" in message(archive)


@pytest.fixture(scope="module")
def prepared(tmp_path_factory, shapes):
    return Project(tmp_path_factory.mktemp("bad") / "project", shapes).stages(*PREPARE)


@pytest.fixture
def ready(prepared):
    params = (prepared / "params.yaml").read_bytes()
    yield prepared
    (prepared / "params.yaml").write_bytes(params)


@pytest.mark.parametrize(
    ("stage", "params", "message"),
    [
        (
            "train",
            {"train__epochs": "five"},
            "train.epochs is five, but should be a valid integer",
        ),
        ("train", {"train__epochs": True}, "train.epochs is true"),
        ("train", {"train__batch_size": 0}, "greater than or equal to 1, or 'auto'"),
        ("train", {"train__augment__flip": True}, "Set model.frozen to false"),
        ("train", {"train__blocks": 2}, "model.frozen set to false"),
        ("train", {"train__learning_rate": 1e30}, "not finite.*Lower train.learning_rate"),
        ("split", {"split__validation": 20}, "less than 1"),
        ("featurize", {"device": "tpu"}, "'auto', 'cpu', 'cuda' or 'mps'"),
        ("featurize", {"model__name": "resnet18.a1_in1"}, "Did you mean resnet18.a1_in1k"),
        ("featurize", {"model__name": "simple_cnn", "model__frozen": True}, "no weights to freeze"),
        ("featurize", {"model__name": ["a", "simple_cnn"]}, "joins pretrained"),
        ("featurize", {"model__weights": "params.yaml.pt"}, "does not exist"),
        ("featurize", {"model__weights": "corrections.csv"}, "not a .safetensors file"),
        ("featurize", {"model__weights": "stages"}, "has no weights for"),
        ("train", {"distributed__hosts": 2}, "set NODE_RANK"),
    ],
)
def test_bad_params(ready, stage, params, message):
    ready.set(**params)
    with pytest.raises(ScenepipeError, match=message):
        ready.stages(stage)


@pytest.mark.parametrize(("right", "typo"), [("epochs", "epoch"), ("flip", "flop")])
def test_a_misspelt_param(ready, right, typo):
    params = ready / "params.yaml"
    params.write_text(params.read_text().replace(f" {right}:", f" {typo}:"))
    with pytest.raises(
        ScenepipeError, match=rf"{typo} is not a parameter\. Did you mean .*{right}"
    ):
        ready.stages("train")


def test_an_unavailable_device(ready):
    ready.set(device="mps" if torch.cuda.is_available() else "cuda")
    assert "finds no such device" in one_message(ready.alone("featurize", fails=True))


def test_an_unreachable_hub(ready, tmp_path):
    # The hub's client would wait for half a minute between its tries.
    stage = "runpy.run_module('stages.featurize', run_name='__main__')"
    impatient = f"import runpy, time; time.sleep = abs; {stage}"
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # Ours, and not listening.
        hub = f"http://127.0.0.1:{closed.getsockname()[1]}"
        place = {"HF_ENDPOINT": hub, "HF_HUB_CACHE": str(tmp_path)}
        output = ready.run("python", "-c", impatient, fails=True, **place)
    assert "Cannot download timm/vit_small" in one_message(output)
    assert "model.weights" in output


def test_a_stage_run_too_early_says_what_to_run(project):
    assert "dvc repro" in one_message(project.alone("evaluate", fails=True))


def test_running_out_of_memory_gives_advice():
    with (
        pytest.raises(ScenepipeError, match=r"out of memory\. Lower it"),
        memory_advice("Lower it"),
    ):
        torch.empty(2**50)
