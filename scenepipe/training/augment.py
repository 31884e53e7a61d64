"""Random changes to a whole batch at once, on the training device."""

import torch
from torch import Tensor
from torch.nn import functional

MIN_CROP = 0.75  # Of each side.
COLOUR_RANGE = 0.15
MIXUP_ALPHA = 0.1


def augment(pixels: Tensor, targets: Tensor, parts: list[str]) -> tuple[Tensor, Tensor]:
    """Pixels are [N, H, W, 3] from 0 to 255, and targets are class probabilities."""
    if not parts:
        return pixels, targets
    pixels = pixels.float()

    def uniform(low: float, high: float, *shape: int) -> Tensor:
        return torch.empty(len(pixels), *shape, device=pixels.device).uniform_(low, high)

    if "flip" in parts:
        pixels = torch.where(uniform(0, 1, 1, 1, 1) < 0.5, pixels.flip(2), pixels)
    if "crop" in parts:
        scale = uniform(MIN_CROP, 1, 2)
        shift = (1 - scale) * uniform(-1, 1, 2)
        transform = torch.cat([torch.diag_embed(scale), shift[..., None]], 2)
        images = pixels.permute(0, 3, 1, 2)
        grid = functional.affine_grid(transform, list(images.shape), align_corners=True)
        pixels = functional.grid_sample(images, grid, align_corners=True).permute(0, 2, 3, 1)
    if "colour" in parts:
        saturation, contrast, brightness = (
            uniform(1 - COLOUR_RANGE, 1 + COLOUR_RANGE, 1, 1, 1) for _ in range(3)
        )
        pixels = torch.lerp(pixels.mean(3, keepdim=True), pixels, saturation)
        pixels = torch.lerp(pixels.mean((1, 2, 3), keepdim=True), pixels, contrast)
        pixels = (pixels * brightness).clamp(0, 255)
    if "mixup" in parts:
        share = torch.distributions.Beta(MIXUP_ALPHA, MIXUP_ALPHA).sample([len(pixels)])
        share = torch.minimum(share, 1 - share).to(pixels.device)
        pixels = torch.lerp(pixels, pixels.roll(1, 0), share[:, None, None, None])
        targets = torch.lerp(targets, targets.roll(1, 0), share[:, None])
    return pixels.contiguous(), targets
