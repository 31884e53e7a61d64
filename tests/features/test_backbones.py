"""Backbones of every build: their intermediate features, their int8 graphs, and their weights."""

import io
import sys

import numpy as np
import onnx
import pytest
import timm
import torch
from onnxruntime.quantization import QuantType, quantize_dynamic
from safetensors.torch import save_file

from scenepipe.core.errors import ScenepipeError
from scenepipe.data.dataset import DESCRIPTION
from scenepipe.features import extraction
from scenepipe.inference.session import Session
from scenepipe.models.backbone import Backbone
from scenepipe.models.onnx import int8_check
from scenepipe.models.onnx.int8_check import relative_error
from scenepipe.models.onnx.quantise import quantise
from scenepipe.models.onnx.tracing import trace
from scenepipe.models.weights import Weights, find_weights
from tests.drawing import generator
from tests.project import DINO, PREPARE, RESNET, ROOT, Project


def untrained(name, folder):
    torch.manual_seed(0)
    state = timm.create_model(name).state_dict()
    save_file({key: value.contiguous() for key, value in state.items()}, folder / "w.safetensors")
    return Weights(name, folder / "w.safetensors", "")


def noise(count, side):
    return generator(0).integers(0, 256, (count, side, side, 3), np.uint8)


@pytest.mark.parametrize(
    "name", ["test_vit", "test_convnext", "test_efficientnet", "swin_s3_tiny_224"]
)
@pytest.mark.slow
def test_any_backbone_gives_wide_features_that_export(tmp_path, name):
    backbone, pixels = Backbone(untrained(name, tmp_path), 64), torch.from_numpy(noise(2, 64))
    last = backbone.frozen()(pixels)
    wide = backbone.read("wide")(pixels)
    assert wide.shape[1] == sum(backbone.widths("wide")) > 3 * last.shape[1]
    assert torch.equal(wide[:, : last.shape[1]], last)
    exported = Session(trace(backbone, pixels))(pixels[1].numpy())
    assert exported == pytest.approx(wide[1].numpy(), abs=1e-3)


@pytest.mark.slow
def test_dinov2s_shortcuts_give_timms_tokens():
    [weights] = find_weights([DINO], str(ROOT / "hub_weights.yaml"))
    backbone, pixels = Backbone(weights, 56).frozen().read("wide"), torch.from_numpy(noise(3, 56))
    overlay = {"file": str(weights.path)}
    plain = timm.create_model(DINO, img_size=56, pretrained=True, pretrained_cfg_overlay=overlay)
    mean, deviation = (torch.tensor(plain.pretrained_cfg[key]) for key in ("mean", "std"))
    images = ((pixels / 255 - mean) / deviation).permute(0, 3, 1, 2)
    parts = backbone(pixels).split(backbone.widths("wide"), 1)
    torch.testing.assert_close(parts[0][:, :384], plain.eval()(images), atol=1e-3, rtol=0)
    second, sixth = plain.forward_intermediates(images, [1, 5], intermediates_only=True)
    torch.testing.assert_close(parts[1], second.mean((2, 3)), atol=1e-3, rtol=0)
    torch.testing.assert_close(parts[-2], sixth.permute(0, 2, 3, 1).flatten(1), atol=1e-3, rtol=0)


class Products(torch.nn.Module):
    """Two matrix products, of which the second may get one channel that dwarfs the others."""

    def __init__(self, outlier):
        super().__init__()
        torch.manual_seed(0)
        self.first, self.second = torch.nn.Linear(48, 64), torch.nn.Linear(64, 32)
        with torch.no_grad():
            self.first.weight[0] *= outlier
            self.second.weight[:, 0] /= outlier

    def forward(self, pixels):
        return self.second(self.first(pixels.flatten(2) / 128 - 1)).flatten(1)


def error_of(graph, exact):
    results = ([Session(each)(pixels) for pixels in noise(8, 16)] for each in (graph, exact))
    return relative_error(*map(np.stack, results))


def library_int8(graph, folder):
    options = {"weight_type": QuantType.QInt8, "per_channel": True, "reduce_range": True}
    quantize_dynamic(onnx.load(io.BytesIO(graph)), folder / "int8.onnx", **options)
    return (folder / "int8.onnx").read_bytes()


@pytest.mark.parametrize(("outlier", "quantised"), [(1, 2), (3000, 1)])
def test_int8_is_as_near_as_the_librarys_and_spares_products_with_outliers(
    tmp_path, outlier, quantised
):
    exact = trace(Products(outlier), torch.from_numpy(noise(1, 16)))
    ours = quantise(exact)
    assert error_of(ours, exact) <= min(0.02, error_of(library_int8(exact, tmp_path), exact))
    tensors = map(onnx.numpy_helper.to_array, onnx.load_from_string(ours).graph.initializer)
    weights = [tensor.astype(int) for tensor in tensors if tensor.dtype == np.int8]
    assert len(weights) == quantised
    for matrix in weights:  # What keeps CPUs without VNNI from saturating.
        assert np.abs(matrix[0::2] + matrix[1::2]).max() <= 128


@pytest.mark.parametrize(("allowed_loss", "precision"), [(1, "int8"), (-1, "fp32")])
@pytest.mark.slow
def test_a_large_error_is_judged_by_its_harm(
    tmp_path, shapes, monkeypatch, allowed_loss, precision
):
    monkeypatch.setattr(extraction, "HARMLESS_ERROR", 0)
    monkeypatch.setattr(int8_check, "MAX_LOSS", allowed_loss)
    project = Project(tmp_path / "project", shapes, model__precision="auto")
    assert DESCRIPTION.read(project.stages(*PREPARE).root).precision == [precision]


@pytest.mark.slow
def test_a_model_that_cannot_be_exported_fails_before_the_long_work(tmp_path, shapes, monkeypatch):
    project = Project(tmp_path / "project", shapes, model__name=[DINO, RESNET])
    monkeypatch.setattr(extraction, "MAX_GRAPH_BYTES", 20_000_000)
    with pytest.raises(ScenepipeError, match="one ONNX file holds 2 GB"):
        project.stages(*PREPARE)
    assert not (project / "data/03_model_input/train.npy").exists()

    project.set(model__name="simple_cnn")
    monkeypatch.setattr("scenepipe.models.onnx.tracing.MAX_PARAMETERS", 1000)
    with pytest.raises(ScenepipeError, match="too many for one ONNX file"):
        project.stages("featurize", "train")
    assert not (project / "data/.resume").exists()


@pytest.mark.slow
def test_a_strided_convolution_of_three_channels_trains_without_a_crash(tmp_path, shapes):
    name, weights = "mobileone_s0", untrained("mobileone_s0", tmp_path).path
    script = f"""
import torch
from pathlib import Path
from scenepipe.models.backbone import Backbone
from scenepipe.models.weights import Weights
from scenepipe.models.device import Hardware
network = Hardware().place(Backbone(Weights({name!r}, Path({str(weights)!r}), ""), 64)).train()
for _ in range(3):
    network(torch.randint(256, (8, 64, 64, 3))).sum().backward()
print("trained")
"""
    assert "trained" in Project(ROOT).run(sys.executable, "-c", script)


def test_weights_under_open_clips_file_name_are_found(tmp_path, monkeypatch):
    name, repository = "resnet50_clip.openai", tmp_path / "models--timm--resnet50_clip.openai"
    (repository / "snapshots/abc").mkdir(parents=True)
    (repository / "snapshots/abc/open_clip_model.safetensors").touch()
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text("abc")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    [found] = find_weights([name], str(ROOT / "hub_weights.yaml"))
    assert (found.path.name, found.revision) == ("open_clip_model.safetensors", "abc")
