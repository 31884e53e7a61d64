"""Data augmentation. Import this only when needed: torchvision is slow."""

from collections.abc import Collection

import numpy as np
import torch
from torch import Tensor
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional

from scenepipe.images.decoding import Pixels

MIN_CROP = 0.75  # Of each side.
COLOUR_RANGE = 0.15
MIXUP_ALPHA = 0.1


def augmented(pixels: Pixels, parts: Collection[str], random: np.random.Generator) -> Pixels:
    """One [H, W, 3] image. torchvision's classes would draw once for a whole batch."""
    image, side = torch.from_numpy(pixels).permute(2, 0, 1), len(pixels)
    if "flip" in parts and random.random() < 0.5:
        image = functional.horizontal_flip(image)
    if "crop" in parts:
        height, width = (round(side * share) for share in random.uniform(MIN_CROP, 1, 2))
        top, left = (int(random.integers(side - kept + 1)) for kept in (height, width))
        image = functional.resized_crop(image, top, left, height, width, [side, side])
    if "colour" in parts:
        saturation, contrast, brightness = random.uniform(1 - COLOUR_RANGE, 1 + COLOUR_RANGE, 3)
        image = functional.adjust_saturation(image, saturation)
        image = functional.adjust_contrast(image, contrast)
        image = functional.adjust_brightness(image, brightness)
    return image.permute(1, 2, 0).numpy()


def mixup(pixels: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """Blends each of [N, H, W, 3] images, and its targets, with its neighbour."""
    images, targets = v2.MixUp(alpha=MIXUP_ALPHA)(pixels.permute(0, 3, 1, 2).float(), targets)
    return images.permute(0, 2, 3, 1), targets
