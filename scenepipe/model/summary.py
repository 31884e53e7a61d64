"""A table of a network's layers, with their output shapes and parameter counts."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

Layer = tuple[str, str, str, int]  # name, kind, output shape, parameters


def _parts(module: nn.Module, prefix: str = "") -> Iterator[tuple[str, nn.Module | Tensor]]:
    """Open up containers and wrappers, but leave a repeated block as one row."""
    yield from module.named_parameters(prefix.rstrip("."), recurse=False)
    for name, child in module.named_children():
        if name in ("backbone", "model") or (
            isinstance(child, nn.Sequential | nn.ModuleList) and not name.isdigit()
        ):
            yield from _parts(child, "" if name in ("backbone", "model") else f"{prefix}{name}.")
        elif not isinstance(child, nn.Identity):
            yield prefix + name, child


def list_layers(network: nn.Module, example: Tensor) -> list[Layer]:
    shapes: dict[int, torch.Size] = {}

    def record(row: int, _module: nn.Module, _inputs: Any, output: Any) -> None:
        if isinstance(output, Tensor):
            shapes[row] = output.shape[1:]

    parts = list(_parts(network))
    hooks = [
        inner.register_forward_hook(partial(record, row))
        for row, (_, part) in enumerate(parts)
        if isinstance(part, nn.Module)
        for inner in part.modules()
    ]
    with torch.no_grad():
        network.eval()(example)
    for hook in hooks:
        hook.remove()
    layers = []
    for row, (name, part) in enumerate(parts):
        tensors = [part] if isinstance(part, Tensor) else part.parameters()
        shape = " x ".join(map(str, shapes.get(row, ())))
        layers.append((name, type(part).__name__, shape, sum(map(Tensor.numel, tensors))))
    return layers


def format_layers(layers: list[Layer]) -> str:
    rows = [("Layer", "Kind", "Output shape", "Parameters")]
    rows += [(name, kind, shape, f"{count:,}") for name, kind, shape, count in layers]
    rows.append(("Total", "", "", f"{sum(layer[3] for layer in layers):,}"))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    template = "  {:<%d}  {:<%d}  {:<%d}  {:>%d}" % tuple(widths)  # noqa: UP031
    return "\n".join(template.format(*row) for row in rows)
