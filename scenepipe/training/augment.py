"""Augments whole batches on the training device. Import it only when needed: torchvision is slow.

torchvision's own classes would draw once for a whole batch, so each image brings its own numbers.
"""

from collections.abc import Collection

import torch
from torch import Tensor
from torchvision.ops import roi_align
from torchvision.transforms import v2
from torchvision.transforms.v2.functional import horizontal_flip, rgb_to_grayscale

MIN_CROP = 0.75  # Of each side.
COLOUR_RANGE = 0.15
MIXUP_ALPHA = 0.1


def augmented(
    pixels: Tensor, targets: Tensor, parts: Collection[str], draws: Tensor
) -> tuple[Tensor, Tensor]:
    """Of [N, H, W, 3] images and their targets. `draws` has [N, 8] numbers from 0 to 1."""
    images = pixels.permute(0, 3, 1, 2).float()
    for_flip, for_crop, for_colour = draws.split([1, 4, 3], dim=1)
    if "flip" in parts:
        images = torch.where(for_flip[..., None, None] < 0.5, horizontal_flip(images), images)
    if "crop" in parts:
        images = _cropped(images, for_crop)
    if "colour" in parts:
        images = _recoloured(images, for_colour)
    if "mixup" in parts:  # Blends each image, and its targets, with its neighbour.
        images, targets = v2.MixUp(alpha=MIXUP_ALPHA)(images, targets)
    return images.permute(0, 2, 3, 1), targets


def _cropped(images: Tensor, draws: Tensor) -> Tensor:
    side = images.shape[-1]
    sizes = side * (MIN_CROP + (1 - MIN_CROP) * draws[:, :2])
    corners = (side - sizes) * draws[:, 2:]
    numbers = torch.arange(len(images), device=images.device)[:, None]
    boxes = torch.cat([numbers, corners, corners + sizes], dim=1)
    return roi_align(images, boxes, (side, side), sampling_ratio=1, aligned=True)


def _recoloured(images: Tensor, draws: Tensor) -> Tensor:
    factors = 1 + COLOUR_RANGE * (2 * draws - 1)
    saturation, contrast, brightness = factors.T[..., None, None, None]
    grey = rgb_to_grayscale(images)
    images = torch.lerp(grey, images, saturation)
    images = torch.lerp(grey.mean((2, 3), keepdim=True), images, contrast)
    return images.mul_(brightness).clamp_(0, 255)
