"""Replays a training step's forward and backward pass as CUDA graphs.

On small images a GPU spends most of a step waiting for Python to launch its kernels.
"""

from typing import Any

import torch
from torch import Tensor, nn

# A larger batch keeps the GPU busy anyway, and a graph would hold its memory for good.
MAX_PIXELS = 32 * 160**2


class CudaGraphed(nn.Module):
    """For batches of the first one's size. Any other runs as usual."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network
        self._graphs: dict[torch.Size, Any] = {}

    def forward(self, pixels: Tensor) -> Tensor:
        if not self._graphs:
            self._graphs[pixels.shape] = self._captured(pixels)
        return self._graphs.get(pixels.shape, self.network)(pixels)

    def _captured(self, pixels: Tensor) -> Any:
        if pixels[..., 0].numel() > MAX_PIXELS:
            return self.network
        wrapper = nn.Sequential(self.network)  # Capturing replaces its module's `forward`.
        try:
            return torch.cuda.make_graphed_callables(wrapper, (pixels,), allow_unused_input=True)
        except RuntimeError:  # This backbone waits for the CPU within its forward pass.
            return self.network
