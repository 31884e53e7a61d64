"""The portable file: what it holds, the command that writes it, and other runtimes' answers."""

import os
import re
import shutil
import subprocess
from functools import cache

import numpy as np
import onnx
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from playwright.sync_api import expect

from benchmarks.portable import SMALL
from benchmarks.runtimes import INSTALLED, RUNTIMES, python_with, web_page
from scenepipe import Classifier, ScenepipeError
from scenepipe.export import portable as conversion
from scenepipe.export.portable import Differences, make_portable
from scenepipe.inference.session import OUTPUTS, Session
from scenepipe.models.onnx.graphs import batched
from scenepipe.models.onnx.quantise import dequantise, quantise
from scenepipe.models.onnx.tracing import trace
from tests.drawing import SHAPES, blotches, contents, encoded, generator, shape, write, write_shapes
from tests.project import DINO, MODEL, PREPARE, RESNET, ROOT, Project

pytestmark = pytest.mark.slow

KINDS = {
    "small": SMALL | {"model__image_size": 64},
    "ensemble": {
        **{"model__name": [DINO, RESNET], "model__image_size": 32},
        **{"model__mirror": True, "model__features": "wide"},
    },
    "fine-tuned": {
        **{"model__name": RESNET, "model__frozen": False},
        **{"model__features": "light", "train__epochs": 2},
    },
    "multi-label simple_cnn": {
        **{"model__name": "simple_cnn", "model__image_size": 32, "model__precision": "fp32"},
        **{"data__task": "multi", "train__epochs": 3},
    },
}
FIRST_RELEASE = ROOT / "tests/fixtures/first_release"
needs_runtimes = pytest.mark.skipif(
    not (INSTALLED.exists() and shutil.which("chromium")) and not os.environ.get("CI"),
    reason="needs Chromium on PATH, and a run of benchmarks/runtimes/install",
)
every_kind = pytest.mark.parametrize("kind", KINDS)


@pytest.fixture(scope="module")
def folder_of(tmp_path_factory):
    """A folder with a kind's model.onnx, model.json and model-portable.onnx."""
    photos = write_shapes(tmp_path_factory.mktemp("photos"), train=8, test=1, unlabelled=0)

    @cache
    def trained(kind):
        project = Project(tmp_path_factory.mktemp("portable") / "project", photos, **KINDS[kind])
        model = project.stages(*PREPARE, "train", "export") / MODEL
        model.with_stem("model-portable").write_bytes(make_portable(model.read_bytes()))
        return model.parent

    return trained


def pixels_for(classifier):
    """Blotches belong to no class, so their probabilities are far from 0 and 1."""
    images = [*(shape(name, "portable") for name in SHAPES), blotches(1), blotches(2)]
    return np.stack([classifier.pixels(image) for image in images])


@every_kind
def test_it_is_plain_fp32_and_answers_like_the_original(folder_of, kind):
    path = folder_of(kind) / "model-portable.onnx"
    model = onnx.load(path)
    onnx.checker.check_model(model, full_check=True)
    operators = {(node.domain, node.op_type) for node in model.graph.node}
    assert not [op for domain, op in operators if domain or re.search("Scan|Quantize|Integer", op)]
    assert onnx.TensorProto.INT8 not in {tensor.data_type for tensor in model.graph.initializer}

    original, portable = Classifier(folder_of(kind) / "model.onnx"), Classifier(path)
    assert portable.card == original.card | {"precision": ["fp32"] * len(original.card["model"])}
    pixels, tolerance = pixels_for(original), 0.1 if "int8" in original.card["precision"] else 1e-5
    expected = original.probabilities(pixels)
    assert portable.probabilities(pixels) == pytest.approx(expected, abs=tolerance)


def test_the_documented_small_recipe_is_small(folder_of):
    manual = (ROOT / "docs/training.md").read_text("utf-8")
    assert all(f"-S {name.replace('__', '.')}={value}" in manual for name, value in SMALL.items())
    assert (folder_of("small") / "model.onnx").stat().st_size < 5e6


@needs_runtimes
def test_opencv_4_is_not_the_projects_own():
    assert python_with("opencv4", "-c", "import cv2; print(cv2.__version__)").startswith("4.")


@needs_runtimes
@every_kind
@pytest.mark.parametrize("runtime", RUNTIMES)
def test_other_runtimes_give_every_output_of_onnx_runtime(folder_of, kind, runtime):
    path = folder_of(kind) / "model-portable.onnx"
    pixels = pixels_for(Classifier(path))
    expected, got = Session(path.read_bytes()).run(pixels), RUNTIMES[runtime](path, pixels, OUTPUTS)
    for name, theirs, ours in zip(OUTPUTS, got, expected, strict=True):
        np.testing.assert_allclose(theirs.astype(float), ours, rtol=1e-3, atol=1e-4, err_msg=name)


class Gated(torch.nn.Module):
    """MobileNetV3's squeeze-and-excite gate."""

    def forward(self, pixels):
        planes = pixels.permute(0, 3, 1, 2) / 64
        return (planes * torch.nn.functional.hardsigmoid(planes.mean((2, 3), True))).flatten(1)


@needs_runtimes
@pytest.mark.parametrize("runtime", ["OpenCV 4", "OpenCV 5"])
def test_opencv_does_not_take_a_gate_for_an_activation(tmp_path, runtime):
    pixels = generator(0).integers(0, 256, (1, 4, 4, 3), np.uint8)
    graph = batched([trace(Gated(), torch.from_numpy(pixels))], "pixels", ["gated"])
    model = onnx.load_from_string(graph)
    onnx.helper.set_model_props(model, {"card": '{"precision": [], "image_size": 4}'})
    write(tmp_path, "model.onnx", make_portable(model.SerializeToString()))
    [got] = RUNTIMES[runtime](tmp_path / "model.onnx", pixels, ["gated"])
    assert got == pytest.approx(Session(graph)(pixels), abs=1e-5)


@needs_runtimes
def test_the_documented_scripts_classify_images(folder_of, tmp_path):
    folder, scripts = folder_of("ensemble"), ("in_opencv.py", "in_openvino.py", "in_browser.html")
    opencv, openvino, html = ((ROOT / "examples" / name).read_text("utf-8") for name in scripts)
    files = {name: (folder / name).read_bytes() for name in ("model.json", "model-portable.onnx")}
    with web_page(files | {"index.html": html.encode()}) as page:
        page.wait_for_selector("input:enabled")
        for name in ("disc", "square"):  # Red and blue, which the wrong order of channels swaps.
            write(tmp_path, f"{name}.jpg", encoded(shape(name, "documented")))
            image = tmp_path / f"{name}.jpg"
            for package, script in (("", opencv), ("opencv4", opencv), ("openvino", openvino)):
                assert python_with(package, "-c", script, image, cwd=folder) == f"['{name}']\n"
            page.set_input_files("input", image)
            expect(page.locator("output")).to_have_text(name, timeout=30_000)


@pytest.mark.parametrize("kind", ["frozen", "fine_tuned"])
def test_models_of_the_first_release_convert(kind):
    path, images = FIRST_RELEASE / kind / "model.onnx", list(FIRST_RELEASE.glob("images/*"))
    portable = Classifier(make_portable(path.read_bytes()))
    found = Differences.between(Classifier(path).predict(images), portable.predict(images))
    assert (found.images, found.other_answers) == (3, 0)
    assert found.largest_change < 1e-5


def test_the_command_reports_the_differences_and_replaces_only_its_own_file(folder_of, tmp_path):
    def run(*arguments, status=0):
        line = ["scenepipe", "portable", *arguments]
        done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    model = shutil.copy(folder_of("fine-tuned") / "model.onnx", tmp_path / "mine.onnx")
    for name in SHAPES:
        write(tmp_path, f"photos/{name}.jpg", encoded(shape(name, "command")))
    before = contents(tmp_path)
    assert "would overwrite mine.onnx" in run(model, "--output", "mine.onnx", status=1)
    assert "was not written" in run(model, "photos", "missing.jpg", status=1)
    assert "not a scenepipe model" in run("photos/disc.jpg", status=1)
    assert contents(tmp_path) == before

    assert "drawn images" in run(model)
    assert "Of 3 images, the answer changes for 0" in run(model, "photos")
    assert Classifier(tmp_path / "mine-portable.onnx").classes == tuple(SHAPES)


def test_a_model_too_large_or_wrongly_rewritten_is_refused(folder_of, monkeypatch):
    model = (folder_of("multi-label simple_cnn") / "model.onnx").read_bytes()

    def damage(graph):
        next(node for node in graph.node if node.op_type == "Sigmoid").op_type = "Neg"

    monkeypatch.setattr(conversion, "suit_opencv", damage)
    with pytest.raises(ScenepipeError, match="changed a probability"):
        make_portable(model)
    monkeypatch.setattr(conversion, "MAX_WEIGHTS", 1000)
    with pytest.raises(ScenepipeError, match="holds 2 GB"):
        make_portable(model)


class Layers(torch.nn.Module):
    def __init__(self, channels, bias):
        super().__init__()
        self.first, self.second = torch.nn.Conv2d(3, channels, 1), torch.nn.Conv2d(channels, 9, 3)
        self.query, self.key = (torch.nn.Linear(9, 5, bias) for _ in range(2))

    def forward(self, pixels):
        maps = self.second(self.first(pixels.permute(0, 3, 1, 2) / 128 - 1))
        places = maps.flatten(2).transpose(1, 2)
        return (self.query(places) + self.key(places)).flatten(1)


@settings(max_examples=10)
@given(channels=st.integers(1, 20), bias=st.booleans())
def test_weights_taken_back_from_int8_are_near_the_first_ones(channels, bias):
    torch.manual_seed(channels)
    pixels = generator(channels).integers(0, 256, (6, 6, 3), np.uint8)
    exact = trace(Layers(channels, bias), torch.from_numpy(pixels[None]))
    model = onnx.load_from_string(quantise(exact))
    dequantise(model.graph)
    assert "MatMulInteger" not in {node.op_type for node in model.graph.node}
    rounded = [t for t in model.graph.initializer if t.data_type == onnx.TensorProto.INT8]
    assert len(rounded) == (channels >= 8)  # The wide convolution's, which is only stored so.
    expected = Session(exact)(pixels)
    got = Session(model.SerializeToString())(pixels)
    assert got == pytest.approx(expected, abs=0.03 * np.abs(expected).max().item())
