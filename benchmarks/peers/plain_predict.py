"""Prediction with torch and timm, in batches of 32. Argument: an image or a folder of JPEGs."""

import sys
from pathlib import Path

import timm
import torch
from PIL import Image
from torchvision import transforms

if __name__ == "__main__":
    target = Path(sys.argv[1])
    paths = sorted(target.rglob("*.jpg")) if target.is_dir() else [target]
    # The six-way output layer is untrained, which does not change the time.
    model = timm.create_model(
        "vit_small_patch14_dinov2.lvd142m", pretrained=True, num_classes=6, img_size=112
    ).eval()
    config = model.pretrained_cfg
    transform = transforms.Compose(
        [
            transforms.Resize((112, 112)),
            transforms.ToTensor(),
            transforms.Normalize(config["mean"], config["std"]),
        ]
    )
    with torch.inference_mode():
        for start in range(0, len(paths), 32):
            batch = paths[start : start + 32]
            images = torch.stack([transform(Image.open(path).convert("RGB")) for path in batch])
            for path, index in zip(batch, model(images).argmax(1).tolist(), strict=True):
                print(path, index)
