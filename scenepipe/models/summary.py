"""A table of a network's layers, with their output shapes and parameter counts."""

import torchinfo
from torch import Tensor, nn


def layer_table(network: nn.Module, example: Tensor) -> str:
    summary = torchinfo.summary(
        network, input_data=example, verbose=0, row_settings=["var_names", "ascii_only"]
    )
    # The totals that follow leave out a frozen backbone, and guess at memory.
    return str(summary).partition("Total params")[0].strip("=\n")


def count_parameters(network: nn.Module, trainable_only: bool = False) -> int:
    counted = (p for p in network.parameters() if p.requires_grad or not trainable_only)
    return sum(parameter.numel() for parameter in counted)
