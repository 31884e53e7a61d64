"""Where a backbone's features are read, besides its last layer.

The last layer has dropped what its pretraining had no use for, such as which way an arrow points.
Middle blocks, pooled with some layout, still hold it (Head2Toe; Evci and others, 2022).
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
MAX_TAP_WIDTH = 12_288  # A wide stage gets a coarser grid.


@dataclass(frozen=True)
class Tap:
    depth: int
    hidden: bool = False  # The hidden units of the block's MLP, if it has one; else its output.
    maximum: bool = False  # Over the places in the image; else their mean.
    grid: int = 1  # The mean in each of grid x grid cells.


_MEANS = [Tap(depth) for depth in (2, 4, 6, 8, 10)]
# From the narrowest to the widest. Each also has the last layer's features, which come first.
FEATURE_SETS: dict[str, list[Tap]] = {
    "last": [],
    "light": _MEANS,
    "medium": [*_MEANS, Tap(7, hidden=True), Tap(6, grid=3)],
    "wide": [
        *_MEANS,
        *(Tap(depth, hidden=True) for depth in (3, 5, 7, 9, 11)),
        *(Tap(depth, hidden=True, maximum=True) for depth in (5, 7, 9, 11)),
        Tap(6, grid=4),
        Tap(10, grid=3),
    ],
}


@dataclass(frozen=True)
class Site:
    """A tap in one model: the module whose output it pools."""

    module: str
    channels: int
    maximum: bool
    grid: int

    @property
    def width(self) -> int:
        return self.channels * self.grid**2


def find_sites(model: Any, feature_set: str) -> list[Site]:
    """Empty for a model that does not say where its stages are."""
    stages, modules = getattr(model, "feature_info", []), dict(model.named_modules())
    stages = [stage for stage in stages if stage.get("module") in modules]
    sites = []
    for tap in FEATURE_SETS[feature_set] if stages else []:
        stage = stages[math.ceil(tap.depth * len(stages) / DEPTH) - 1]
        site = Site(stage["module"], stage["num_chs"], tap.maximum, tap.grid)
        # What enters the second layer of an MLP is its hidden units, gated or not.
        second = modules.get(f"{site.module}.mlp.fc2")
        if tap.hidden and isinstance(second, nn.Linear) and f"{site.module}.mlp.norm" in modules:
            site = replace(site, module=f"{site.module}.mlp.norm", channels=second.in_features)
        while site.grid > 1 and site.width > MAX_TAP_WIDTH:
            site = replace(site, grid=site.grid - 1)
        sites.append(site)
    return list(dict.fromkeys(sites))


@contextmanager
def tapped(model: nn.Module, sites: list[Site]) -> Iterator[dict[Site, Tensor]]:
    """While open, a run of the model fills in each site's [N, width] features."""
    features: dict[Site, Tensor] = {}

    def pool(site: Site, _module: nn.Module, _inputs: Any, output: Tensor) -> None:
        features[site] = _pooled(output, site, model)

    with ExitStack() as hooks:
        for site in sites:
            hook = model.get_submodule(site.module).register_forward_hook(partial(pool, site))
            hooks.enter_context(hook)
        yield features


def _pooled(output: Tensor, site: Site, model: nn.Module) -> Tensor:
    if output.ndim == 3:
        places = output
    elif getattr(model, "output_fmt", "") == "NHWC" or output.shape[1] != site.channels:
        places = output.flatten(1, 2)
    else:
        places = output.flatten(2).transpose(1, 2)
    count = int(places.shape[1])
    side = math.isqrt(count - getattr(model, "num_prefix_tokens", 0) * (output.ndim == 3))
    extra = count - side**2  # Class and register tokens come first, and lie nowhere.
    if site.maximum:
        return places[:, extra:].amax(1)
    return (_cell_weights(side, site.grid, extra).to(places) @ places).flatten(1)


def _cell_weights(side: int, grid: int, extra: int) -> Tensor:
    """[cells, places]. As a product, pooling exports at any size, and is quick in ONNX Runtime."""
    along = np.zeros((grid, side), np.float32)  # In NumPy, so that tracing sees one constant.
    for cell in range(grid):
        start, end = cell * side // grid, math.ceil((cell + 1) * side / grid)
        along[cell, start:end] = 1 / (end - start)
    return torch.from_numpy(np.pad(np.kron(along, along), [(0, 0), (extra, 0)]))
