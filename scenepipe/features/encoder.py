"""Runs one frozen backbone over images, paying only for those that the cache lacks."""

import copy
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple, dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np
import torch
from PIL import Image, ImageEnhance
from torch import nn

from scenepipe.core.code_version import code_version
from scenepipe.core.errors import ScenepipeError
from scenepipe.core.parallel import chunks, parallel_map, two_step_map
from scenepipe.core.records import File
from scenepipe.images import decoding
from scenepipe.images.decoding import Pixels
from scenepipe.images.preprocessing import Preprocessing
from scenepipe.inference.session import Floats, Session
from scenepipe.models.device import Hardware, memory_advice, trusted
from scenepipe.models.intermediate_features import FEATURE_SETS
from scenepipe.models.layers import count_parameters, layer_table
from scenepipe.models.onnx.quantise import MIN_CHANNELS, quantise, quantise_weights, rounded
from scenepipe.models.onnx.tracing import session_for, trace

if TYPE_CHECKING:  # The cache's key covers all the code that this module really imports.
    from scenepipe.features.job import Job
    from scenepipe.models.backbone import Backbone
    from scenepipe.models.weights import Weights

LIBRARIES = ("torch", "timm", "onnx", "onnxruntime", "numpy", *decoding.LIBRARIES)
GPU_PIXELS = 64 * 224**2  # For each batch.


def _mirrored(pixels: Pixels) -> Pixels:
    return np.ascontiguousarray(pixels[:, ::-1])


def _cropped(pixels: Pixels) -> Pixels:
    image, side = Image.fromarray(pixels), len(pixels)
    box = 0.1 * side, 0.04 * side, 0.96 * side, 0.9 * side
    return np.asarray(image.resize(image.size, Image.Resampling.BILINEAR, box))


def _recoloured(pixels: Pixels) -> Pixels:
    image = ImageEnhance.Color(Image.fromarray(pixels)).enhance(1.1)
    image = ImageEnhance.Contrast(image).enhance(1.1)
    return np.asarray(ImageEnhance.Brightness(image).enhance(0.9))


# A fixed example of each, with which the automatic settings test whether it keeps the class.
AUGMENTATIONS: dict[str, Callable[[Pixels], Pixels]] = {
    "flip": _mirrored,
    "crop": _cropped,
    "colour": _recoloured,
}


@dataclass(frozen=True)
class Outline:
    widths: dict[str, list[int]]  # Of the parts of each set of features.
    layers: str
    parameters: int


@dataclass(frozen=True)
class Engine:
    """ONNX Runtime in `precision`, or torch on an accelerator.

    No accelerator rounds its inputs as ONNX Runtime does, so there int8 is of the weights alone.
    """

    precision: str = "fp32"
    accelerator: Hardware | None = None


@dataclass
class Encoder:
    weights: Weights
    preprocess: Preprocessing
    mirror: bool
    job: Job
    _graphs: dict[tuple[str, str, bool], bytes] = field(default_factory=dict)
    _sessions: dict[tuple[str, str], Session] = field(default_factory=dict)

    @cached_property
    def _recipe(self) -> tuple[object, ...]:
        """All that a graph depends on, down to the CPU's instructions, which change rounding."""
        settings = self.weights.name, self.weights.revision, self.preprocess.image_size, self.mirror
        instructions = np.show_config("dicts")["SIMD Extensions"]
        return *settings, code_version(__name__, *LIBRARIES), instructions

    @cached_property
    def _backbone(self) -> Backbone:
        from scenepipe.models.backbone import Backbone  # timm takes seconds to import.

        return Backbone(self.weights, self.preprocess.image_size, self.mirror).frozen()

    @cached_property
    def _rounded_backbone(self) -> Backbone:
        """With the weights that `quantise_weights` stores."""
        backbone = copy.deepcopy(self._backbone.cpu())
        for layer in backbone.modules():
            is_wide = isinstance(layer, nn.Conv2d) and layer.weight.shape[1] >= MIN_CHANNELS
            if is_wide or isinstance(layer, nn.Linear):
                weights = layer.get_parameter("weight").numpy()
                np.multiply(*rounded(weights), out=weights)
        return backbone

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

        recipe = self._recipe, "outline", code_version(__name__, "torchinfo")
        return Outline(*json.loads(self.job.cache.fetch_one(recipe, describe)))

    def graph(self, features: str, engine: Engine) -> bytes:
        """An item graph, from one image's pixels to the features that the engine gives."""
        weights_only = engine.precision == "int8" and engine.accelerator is not None

        def build() -> bytes:
            if engine.precision == "fp32":
                return trace(self._backbone.cpu().read(features), self._example)
            return (quantise_weights if weights_only else quantise)(self.graph(features, Engine()))

        key = features, engine.precision, weights_only
        if key not in self._graphs:
            self._graphs[key] = self.job.cache.fetch_one((self._recipe, key), build)
        return self._graphs[key]

    def records(
        self, files: Sequence[File], features: str, engine: Engine, augmentation: str | None = None
    ) -> list[bytes]:
        """Each image's features as float32 bytes, after the named one of AUGMENTATIONS if any."""
        compute = self._with_torch if engine.accelerator else self._with_onnx
        hardware = engine.precision, str(engine.accelerator)
        recipe = self._recipe, self.preprocess, features, hardware, augmentation

        def cached(mine: Sequence[File]) -> list[bytes]:
            return self.job.cached(recipe, mine, partial(compute, features, engine, augmentation))

        return self.job.sharded(files, cached)

    def checked_accelerator(self, wanted: Hardware, files: Sequence[File]) -> Hardware | None:
        pixels = torch.from_numpy(np.stack([self._pixels(None, file) for file in files]))
        hardware = trusted(wanted, self._backbone.read("last"), pixels, training=False)
        return None if hardware.device == "cpu" else hardware

    def _pixels(self, augmentation: str | None, file: File) -> Pixels:
        pixels = self.preprocess(self.job.read(file))
        return AUGMENTATIONS[augmentation](pixels) if augmentation else pixels

    def _record(self, features: Floats) -> bytes:
        if not np.isfinite(features).all():
            raise ScenepipeError(
                f"{self.weights.name} gives features that are not finite on {self.job.device}. "
                "Check model.weights, or set model.precision to fp32."
            )
        return features.tobytes()

    def _with_onnx(
        self, features: str, engine: Engine, augmentation: str | None, files: list[File]
    ) -> Iterator[bytes]:
        key = features, engine.precision
        if key not in self._sessions:
            # One at a time saves memory.
            self._sessions = {key: session_for(self.graph(features, engine))}
        encoded = two_step_map(partial(self._pixels, augmentation), self._sessions[key], files)
        return map(self._record, encoded)

    def _with_torch(
        self, features: str, engine: Engine, augmentation: str | None, files: list[File]
    ) -> Iterator[bytes]:
        hardware = engine.accelerator or Hardware()
        size = max(1, GPU_PIXELS // self.preprocess.image_size**2)
        backbone = self._rounded_backbone if engine.precision == "int8" else self._backbone
        backbone = backbone.read(features).to(hardware.device)
        advice = "Choose a smaller model.image_size or model.name, or set device to cpu."
        pixels = parallel_map(partial(self._pixels, augmentation), files, 2 * size)
        for batch in chunks(pixels, size):
            with memory_advice(advice), torch.no_grad(), hardware.autocast():
                encoded = backbone(torch.from_numpy(np.stack(batch)).to(hardware.device))
            yield from map(self._record, encoded.float().cpu().numpy())
