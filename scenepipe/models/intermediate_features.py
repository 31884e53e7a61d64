"""Intermediate features: the pooled outputs of a backbone's blocks before its last layer.

The last layer has dropped what its pretraining had no use for, such as which way an arrow points.
Earlier blocks, pooled with some layout, still hold it (Head2Toe; Evci and others, 2022).
"""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

DEPTH = 12  # Depths are in twelfths of the backbone, whatever its number of stages.
MAX_WIDTH = 12_288  # A wide stage gets a coarser grid.


@dataclass(frozen=True)
class Pooling:
    """Which block to read, in any backbone, and how to pool it."""

    depth: int
    hidden: bool = False  # The hidden units of the block's MLP, if it has one; else its output.
    maximum: bool = False  # Over the positions in the image; else their mean.
    grid: int = 1  # The mean in each of grid x grid cells.


_MEANS = [Pooling(depth) for depth in (2, 4, 6, 8, 10)]
# From the narrowest to the widest. Each also has the last layer's features, which come first.
FEATURE_SETS: dict[str, list[Pooling]] = {
    "last": [],
    "light": _MEANS,
    "medium": [*_MEANS, Pooling(7, hidden=True), Pooling(6, grid=3)],
    "wide": [
        *_MEANS,
        *(Pooling(depth, hidden=True) for depth in (3, 5, 7, 9, 11)),
        *(Pooling(depth, hidden=True, maximum=True) for depth in (5, 7, 9, 11)),
        Pooling(6, grid=4),
        Pooling(10, grid=3),
    ],
}


@dataclass(frozen=True)
class Intermediate:
    """A pooling of one module's output, in a given backbone."""

    module: str
    channels: int
    maximum: bool
    grid: int

    @property
    def width(self) -> int:
        return self.channels * self.grid**2


def find_intermediates(model: Any, feature_set: str) -> list[Intermediate]:
    """Empty for a model that does not say where its stages are."""
    stages, modules = getattr(model, "feature_info", []), dict(model.named_modules())
    stages = [stage for stage in stages if stage.get("module") in modules]
    intermediates = []
    for pooling in FEATURE_SETS[feature_set] if stages else []:
        stage = stages[math.ceil(pooling.depth * len(stages) / DEPTH) - 1]
        feature = Intermediate(stage["module"], stage["num_chs"], pooling.maximum, pooling.grid)
        # What enters the second layer of an MLP is its hidden units, gated or not.
        hidden, second = f"{feature.module}.mlp.norm", modules.get(f"{feature.module}.mlp.fc2")
        if pooling.hidden and isinstance(second, nn.Linear) and hidden in modules:
            feature = replace(feature, module=hidden, channels=second.in_features)
        while feature.grid > 1 and feature.width > MAX_WIDTH:
            feature = replace(feature, grid=feature.grid - 1)
        intermediates.append(feature)
    return list(dict.fromkeys(intermediates))


@contextmanager
def capturing(
    model: nn.Module, intermediates: list[Intermediate]
) -> Iterator[dict[Intermediate, Tensor]]:
    """While open, a run of the model fills in the [N, width] features of each."""
    captured: dict[Intermediate, Tensor] = {}

    def pool(feature: Intermediate, _module: nn.Module, _inputs: Any, output: Tensor) -> None:
        captured[feature] = _pooled(output, feature, model)

    with ExitStack() as hooks:
        for feature in intermediates:
            hook = model.get_submodule(feature.module).register_forward_hook(partial(pool, feature))
            hooks.enter_context(hook)
        yield captured


def _pooled(output: Tensor, feature: Intermediate, model: nn.Module) -> Tensor:
    if output.ndim == 3:
        places = output
    elif getattr(model, "output_fmt", "") == "NHWC" or output.shape[1] != feature.channels:
        places = output.flatten(1, 2)
    else:
        places = output.flatten(2).transpose(1, 2)
    count = int(places.shape[1])
    side = math.isqrt(count - getattr(model, "num_prefix_tokens", 0) * (output.ndim == 3))
    extra = count - side**2  # Class and register tokens come first, and lie nowhere.
    if feature.maximum:
        return places[:, extra:].amax(1)
    return (_cell_weights(side, feature.grid, extra).to(places) @ places).flatten(1)


def _cell_weights(side: int, grid: int, extra: int) -> Tensor:
    """[cells, places]. As a product, pooling exports at any size, and is quick in ONNX Runtime."""
    along = np.zeros((grid, side), np.float32)  # In NumPy, so that tracing sees one constant.
    for cell in range(grid):
        start, end = cell * side // grid, math.ceil((cell + 1) * side / grid)
        along[cell, start:end] = 1 / (end - start)
    return torch.from_numpy(np.pad(np.kron(along, along), [(0, 0), (extra, 0)]))
