"""Runs one frozen backbone over images, paying only for those that the cache lacks."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np
import torch

from scenepipe.core.code_version import code_version
from scenepipe.core.errors import ScenepipeError
from scenepipe.core.parallel import chunks, parallel_map, two_step_map
from scenepipe.core.records import File
from scenepipe.features.changes import CHANGES
from scenepipe.features.job import Job
from scenepipe.images import decoding
from scenepipe.images.preprocessing import Preprocessing
from scenepipe.inference.session import Floats, Session
from scenepipe.models.device import Hardware, memory_advice, trusted
from scenepipe.models.intermediate_features import FEATURE_SETS
from scenepipe.models.onnx.quantise import quantise
from scenepipe.models.onnx.tracing import session_for, trace
from scenepipe.models.summary import count_parameters, layer_table
from scenepipe.models.weights import Weights

if TYPE_CHECKING:
    from scenepipe.models.backbone import Backbone

LIBRARIES = ("torch", "timm", "onnx", "onnxruntime", "numpy", "torchinfo", *decoding.LIBRARIES)
GPU_PIXELS = 64 * 224**2  # For each batch.


@dataclass(frozen=True)
class Outline:
    widths: dict[str, list[int]]  # Of the taps of each set of features.
    layers: str
    parameters: int


@dataclass(frozen=True)
class Engine:
    """ONNX Runtime in `precision`, or torch on an accelerator, whose model then ships in fp32."""

    precision: str = "fp32"
    accelerator: Hardware | None = None


@dataclass
class Encoder:
    weights: Weights
    preprocess: Preprocessing
    mirror: bool
    job: Job
    _graphs: dict[tuple[str, str], bytes] = field(default_factory=dict)
    _sessions: dict[tuple[str, str], Session] = field(default_factory=dict)

    @cached_property
    def _recipe(self) -> tuple[object, ...]:
        """All that a graph depends on, down to the CPU's instructions, which change rounding."""
        settings = self.weights.name, self.weights.revision, self.preprocess.image_size, self.mirror
        instructions = np.show_config("dicts")["SIMD Extensions"]
        return *settings, code_version(__name__, *LIBRARIES), instructions

    @cached_property
    def _backbone(self) -> "Backbone":
        from scenepipe.models.backbone import Backbone  # timm takes seconds to import.

        return Backbone(self.weights, self.preprocess.image_size, self.mirror).frozen()

    @property
    def _example(self) -> torch.Tensor:
        return torch.zeros(1, *[self.preprocess.image_size] * 2, 3, dtype=torch.uint8)

    @cached_property
    def outline(self) -> Outline:
        def describe() -> bytes:
            backbone = self._backbone.cpu().read("last")
            widths = {name: backbone.widths(name) for name in FEATURE_SETS}
            layers = layer_table(backbone, self._example)
            return json.dumps(astuple(Outline(widths, layers, count_parameters(backbone)))).encode()

        return Outline(*json.loads(self.job.cache.fetch_one((self._recipe, "outline"), describe)))

    def graph(self, features: str, precision: str) -> bytes:
        """An item graph, from one image's pixels to its features."""

        def build() -> bytes:
            if precision == "int8":
                return quantise(self.graph(features, "fp32"))
            return trace(self._backbone.cpu().read(features), self._example)

        key = features, precision
        if key not in self._graphs:
            self._graphs[key] = self.job.cache.fetch_one((self._recipe, key), build)
        return self._graphs[key]

    def records(
        self, files: Sequence[File], features: str, engine: Engine, change: str | None = None
    ) -> list[bytes]:
        """`change` names one of CHANGES, to make to each image first."""
        compute = self._with_torch if engine.accelerator else self._with_onnx
        hardware = str(engine.accelerator or engine.precision)
        recipe = self._recipe, self.preprocess, features, hardware, change

        def kept(mine: Sequence[File]) -> list[bytes]:
            return self.job.cached(recipe, mine, partial(compute, features, engine, change))

        return self.job.sharded(files, kept)

    def checked_accelerator(self, wanted: Hardware, files: Sequence[File]) -> Hardware | None:
        pixels = torch.from_numpy(np.stack([self._pixels(None, file) for file in files]))
        hardware = trusted(wanted, self._backbone.read("last"), pixels, training=False)
        return None if hardware.device == "cpu" else hardware

    def _pixels(self, change: str | None, file: File) -> decoding.Pixels:
        pixels = self.preprocess(self.job.read(file))
        return CHANGES[change](pixels) if change else pixels

    def _record(self, features: Floats) -> bytes:
        if not np.isfinite(features).all():
            raise ScenepipeError(
                f"{self.weights.name} gives features that are not finite on {self.job.device}. "
                "Check model.weights, or set model.precision to fp32."
            )
        return features.tobytes()

    def _with_onnx(
        self, features: str, engine: Engine, change: str | None, files: list[File]
    ) -> Iterator[bytes]:
        key = features, engine.precision
        if key not in self._sessions:
            self._sessions = {key: session_for(self.graph(*key))}  # One at a time saves memory.
        encoded = two_step_map(partial(self._pixels, change), self._sessions[key], files)
        return map(self._record, encoded)

    def _with_torch(
        self, features: str, engine: Engine, change: str | None, files: list[File]
    ) -> Iterator[bytes]:
        hardware = engine.accelerator or Hardware()
        size = max(1, GPU_PIXELS // self.preprocess.image_size**2)
        backbone = self._backbone.read(features).to(hardware.device)
        advice = "Choose a smaller model.image_size or model.name, or set device to cpu."
        for batch in chunks(parallel_map(partial(self._pixels, change), files, 2 * size), size):
            with memory_advice(advice), torch.no_grad(), hardware.autocast():
                encoded = backbone(torch.from_numpy(np.stack(batch)).to(hardware.device))
            yield from map(self._record, encoded.float().cpu().numpy())
