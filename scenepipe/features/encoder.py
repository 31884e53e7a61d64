"""Runs one frozen backbone over pictures, paying only for those that the cache lacks."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from scenepipe.cache import code_version
from scenepipe.data import pictures
from scenepipe.errors import ScenepipeError
from scenepipe.features.job import Job
from scenepipe.files import Row
from scenepipe.model.device import autocast, describe_device, memory_advice
from scenepipe.model.quantise import CHECK_PICTURES, MAX_ERROR, quantise, relative_error
from scenepipe.model.runtime import Floats, Session
from scenepipe.model.summary import list_layers
from scenepipe.model.tracing import trace
from scenepipe.model.weights import Weights
from scenepipe.parallel import chunks, parallel_map, two_step_map

if TYPE_CHECKING:
    from scenepipe.model.backbone import Backbone

GRAPH_MODULES = ("backbone", "dinov2", "layers", "quantise", "runtime", "summary", "tracing")
LIBRARIES = ("torch", "timm", "onnx", "onnxruntime", "numpy")
GPU_PIXELS = 64 * 224**2  # For each batch.


@dataclass
class Encoder:
    """A precision is `int8` or `fp32` on ONNX Runtime, or `torch` on an accelerator."""

    weights: Weights
    preprocess: pictures.Preprocessing
    mirror: bool
    job: Job
    _graphs: dict[str, bytes] = field(default_factory=dict)
    _sessions: dict[str, Session] = field(default_factory=dict)

    @cached_property
    def _recipe(self) -> tuple[object, ...]:
        """All that the graph depends on, down to the CPU's instructions, which change rounding."""
        modules = [__name__, *(f"scenepipe.model.{name}" for name in GRAPH_MODULES)]
        settings = self.weights.name, self.weights.revision, self.preprocess.image_size, self.mirror
        return (
            *settings,
            code_version(modules, LIBRARIES),
            np.show_config("dicts")["SIMD Extensions"],
        )

    @cached_property
    def _feature_recipe(self) -> tuple[object, ...]:
        hardware = "cpu" if self.job.device == "cpu" else describe_device(self.job.device)
        return self._recipe, self.preprocess, code_version(*pictures.CODE), hardware

    @cached_property
    def _backbone(self) -> "Backbone":
        from scenepipe.model.backbone import Backbone  # timm takes seconds to import.

        return Backbone(self.weights, self.preprocess.image_size, self.mirror)

    @property
    def _example(self) -> torch.Tensor:
        return torch.zeros(1, *[self.preprocess.image_size] * 2, 3, dtype=torch.uint8)

    @cached_property
    def description(self) -> dict[str, Any]:
        def describe() -> bytes:
            layers = list_layers(self._backbone.cpu(), self._example)
            return json.dumps({"width": self._backbone.width, "layers": layers}).encode()

        return json.loads(self.job.cache.fetch_one((self._recipe, "description"), describe))

    def graph(self, precision: str) -> bytes:
        """The item graph that ships. What ran on an accelerator ships as fp32."""

        def build() -> bytes:
            if precision == "int8":
                return quantise(self.graph("fp32"))
            return trace(self._backbone.cpu(), self._example)

        if precision not in self._graphs:
            self._graphs[precision] = self.job.cache.fetch_one((self._recipe, precision), build)
        return self._graphs[precision]

    def records(self, rows: Sequence[Row], precision: str) -> list[bytes]:
        compute = self._with_torch if precision == "torch" else partial(self._with_onnx, precision)
        recipe = self._feature_recipe, precision
        return self.job.sharded(rows, lambda mine: self.job.cached(recipe, mine, compute))

    def features(self, rows: Sequence[Row], precision: str) -> Floats:
        joined = b"".join(self.records(rows, precision))
        return np.frombuffer(joined, np.float32).reshape(len(rows), -1)

    def choose_precision(self, asked: str, train: Sequence[Row]) -> str:
        """Some backbones do not survive int8, so `auto` tries it on a few training pictures."""
        if self.job.device != "cpu":
            return "torch"
        if asked != "auto":
            return asked
        rows = train[:CHECK_PICTURES]
        error = relative_error(self.features(rows, "int8"), self.features(rows, "fp32"))
        self._sessions.pop("fp32", None)
        if error > MAX_ERROR:
            self.job.world.say(
                f"int8 changes {self.weights.name} by {error:.0%}, so it runs in fp32."
            )
        # A network without matrix products comes out of quantising as it went in.
        return "int8" if 0 < error <= MAX_ERROR else "fp32"

    def _pixels(self, row: Row) -> pictures.Pixels:
        return self.preprocess(self.job.read(row))

    def _record(self, features: Floats) -> bytes:
        if not np.isfinite(features).all():
            raise ScenepipeError(
                f"{self.weights.name} gives features that are not finite on {self.job.device}. "
                "Check model.weights, or set device to cpu."
            )
        return features.tobytes()

    def _with_onnx(self, precision: str, rows: list[Row]) -> Iterator[bytes]:
        if precision not in self._sessions:
            self._sessions[precision] = Session(self.graph(precision))
        return map(self._record, two_step_map(self._pixels, self._sessions[precision], rows))

    def _with_torch(self, rows: list[Row]) -> Iterator[bytes]:
        device, size = self.job.device, max(1, GPU_PIXELS // self.preprocess.image_size**2)
        dtype = torch.float16 if device == "cuda" else torch.float32
        decoded = parallel_map(self._pixels, rows, ahead=2 * size)
        for batch in chunks(decoded, size):
            advice = "Choose a smaller model.image_size or model.name, or set device to cpu."
            with memory_advice(advice), torch.no_grad(), autocast(device, dtype):
                features = self._backbone.to(device)(torch.from_numpy(np.stack(batch)).to(device))
            yield from map(self._record, features.float().cpu().numpy())
