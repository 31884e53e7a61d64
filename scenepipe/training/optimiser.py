"""AdamW with warm-up and decay."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from scenepipe.training.recipe import Recipe

MOMENTS = ("mean", "square", "steps")


def rate_share(recipe: Recipe, step: int, steps: int) -> float:
    """The share of the full learning rate at a step, counted from 0."""
    warmup = round(recipe.warmup * steps)
    if step < warmup:
        return (step + 1) / warmup
    if recipe.schedule == "constant":
        return 1.0
    return (1 + math.cos(math.pi * (step - warmup) / max(1, steps - warmup))) / 2


class Optimiser:
    """The state for torch's fused AdamW, as plain named tensors that safetensors can hold.

    `torch.optim.AdamW` imports the compiler, which takes as long as training the head.
    """

    def __init__(self, network: nn.Module, recipe: Recipe) -> None:
        self.share = 1.0
        self.state: dict[str, Tensor] = {}
        groups: dict[tuple[float, float], dict[str, Any]] = {}
        for name, parameter in network.named_parameters():
            if not parameter.requires_grad:
                continue
            scale = recipe.backbone_rate if name.startswith("backbone.") else 1
            rate, decay = recipe.learning_rate * scale, recipe.weight_decay * (parameter.ndim > 1)
            group = groups.setdefault((rate, decay), {"rate": rate, "decay": decay})
            group.setdefault("params", []).append(parameter)
            group.setdefault("names", []).append(name)
            self.state[f"mean/{name}"] = torch.zeros_like(parameter)
            self.state[f"square/{name}"] = torch.zeros_like(parameter)
            self.state[f"steps/{name}"] = parameter.new_zeros(())
        self.param_groups = list(groups.values())  # GradScaler looks for this name.

    @torch.no_grad()
    def step(self) -> None:
        for group in self.param_groups:
            named = zip(group["names"], group["params"], strict=True)
            used = {name: parameter for name, parameter in named if parameter.grad is not None}
            means, squares, steps = ([self.state[f"{m}/{name}"] for name in used] for m in MOMENTS)
            adamw(
                list(used.values()),
                [parameter.grad for parameter in used.values()],
                means,
                squares,
                [],
                steps,
                fused=True,
                amsgrad=False,
                beta1=0.9,
                beta2=0.999,
                lr=group["rate"] * self.share,
                weight_decay=group["decay"],
                eps=1e-8,
                maximize=False,
            )
