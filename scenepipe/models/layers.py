"""Layers that normalise a network's inputs, and the table that describes any network's layers."""

from collections.abc import Sequence

import torch
import torchinfo
from torch import Tensor, nn


class Standardise(nn.Module):
    mean: Tensor
    deviation: Tensor

    def __init__(self, mean: Tensor, deviation: Tensor) -> None:
        super().__init__()
        self.register_buffer("mean", mean)
        self.register_buffer("deviation", deviation)

    def forward(self, values: Tensor) -> Tensor:
        return (values.float() - self.mean) / self.deviation


class Normalise(Standardise):
    """From [N, H, W, 3] values of 0 to 255, to the normalised [N, 3, H, W] that networks take."""

    def __init__(self, mean: Sequence[float], deviation: Sequence[float]) -> None:
        super().__init__(*(255 * torch.tensor(each)[:, None, None] for each in (mean, deviation)))

    def forward(self, values: Tensor) -> Tensor:
        # Planes first: ONNX Runtime is slow to broadcast along three values.
        return super().forward(values.permute(0, 3, 1, 2))


def layer_table(network: nn.Module, example: Tensor) -> str:
    summary = torchinfo.summary(
        network, input_data=example, verbose=0, row_settings=["var_names", "ascii_only"]
    )
    # The totals that follow leave out a frozen backbone, and guess at memory.
    return str(summary).partition("Total params")[0].strip("=\n")


def count_parameters(network: nn.Module, trainable_only: bool = False) -> int:
    counted = (p for p in network.parameters() if p.requires_grad or not trainable_only)
    return sum(parameter.numel() for parameter in counted)
