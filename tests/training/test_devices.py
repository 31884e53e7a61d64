"""Choosing and checking an accelerator, as far as a CPU that stands in for one can show it."""

from pathlib import Path

import numpy as np
import pytest
import torch

from scenepipe.core.cache import Cache, CacheParams
from scenepipe.core.errors import ScenepipeError
from scenepipe.core.records import File
from scenepipe.features.encoder import Encoder, Engine
from scenepipe.features.job import Job
from scenepipe.images.preprocessing import Preprocessing
from scenepipe.images.source import open_source
from scenepipe.inference.session import Session
from scenepipe.models import device
from scenepipe.models.device import DeviceParam, Hardware, choose_device, trusted
from scenepipe.models.distributed import World
from scenepipe.models.onnx.int8_check import relative_error
from scenepipe.models.weights import find_weights
from tests.project import DINO, FINISH, PREPARE, ROOT, Project

pytestmark = pytest.mark.slow

without_cuda = pytest.mark.skipif(torch.cuda.is_available(), reason="needs to lack a GPU")


@without_cuda
def test_a_gpu_that_cannot_compute_is_passed_over_or_refused(monkeypatch, capsys):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert choose_device(DeviceParam("auto")) != "cuda"
    assert "cuda is not used" in capsys.readouterr().out
    with pytest.raises(ScenepipeError, match="cannot compute on it"):
        choose_device(DeviceParam("cuda"))


def test_fp32_on_cuda_means_no_half_precision():
    assert device.encoding_dtype("cuda", "auto") == torch.float16
    assert device.encoding_dtype("cuda", "fp32") == torch.float32
    assert device.training_dtype("cuda", 224, "fp32") == torch.float32


class StandIn(Hardware):
    """The CPU under another name, whose gradients are wrong in the precisions of `faulty`."""

    faulty = ()

    def __str__(self):
        return f"stand-in, {self.dtype}"

    def autocast(self):
        return Hardware("cpu", self.dtype).autocast()

    def place(self, network):
        if self.dtype in self.faulty:
            network.weight.register_hook(torch.neg)
        return network


@pytest.mark.parametrize(
    ("faulty", "expected"),
    [
        ((), ("cpu:0", torch.bfloat16)),
        ((torch.bfloat16,), ("cpu:0", torch.float32)),
        ((torch.bfloat16, torch.float32), ("cpu", torch.float32)),
    ],
)
def test_an_accelerator_is_trusted_only_where_it_agrees_with_the_cpu(monkeypatch, faulty, expected):
    monkeypatch.setattr(StandIn, "faulty", faulty)
    network = torch.nn.Linear(8, 4)
    chosen = trusted(StandIn("cpu:0", torch.bfloat16), network, torch.randn(4, 8), training=True)
    assert (chosen.device, chosen.dtype) == expected
    assert network.weight.grad is None


def test_the_torch_engine_matches_the_graph(tmp_path, shapes):
    split = Project(tmp_path / "project", shapes).split()
    files = [File(path, row["sha256"]) for path, row in split.items()][::8]
    job = Job(open_source(shapes), Cache(Path(), CacheParams(limit_gb=1)), World(), "cpu")
    [weights] = find_weights([DINO], str(ROOT / "hub_weights.yaml"))
    encoder = Encoder(weights, Preprocessing(56, "squash", "bicubic"), False, job)

    def features(engine):
        return np.array([np.frombuffer(r, "f") for r in encoder.records(files, "medium", engine)])

    assert relative_error(features(Engine("fp32", Hardware())), features(Engine("fp32"))) < 0.001

    engine = Engine("int8", Hardware())
    graph = encoder.graph("medium", engine)
    assert len(graph) == pytest.approx(len(encoder.graph("medium", Engine("int8"))), rel=0.02)
    session = Session(graph)
    exported = np.stack([session(encoder.preprocess(job.read(file))) for file in files])
    assert relative_error(features(engine), exported) < 0.001


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
@pytest.mark.parametrize("params", [{}, {"model__name": "simple_cnn"}, {"model__frozen": False}])
def test_a_model_trained_on_cuda_ships_in_int8_and_runs_on_a_cpu(tmp_path, shapes, params):
    project = Project(tmp_path / "project", shapes, device="cuda", train__epochs=2, **params)
    project.set(model__precision="auto", model__features="auto")
    project.stages(*PREPARE, *FINISH)
    assert project.card["train"]["device"] == "cuda"
    assert project.card["precision"] == ["int8"]
