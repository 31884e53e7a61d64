"""The fastest peer: frozen DINOv2 in timm, then logistic regression. Argument: the Intel folder."""

import json
import sys
from pathlib import Path

import timm
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch.utils.data import DataLoader
from torchvision import datasets, transforms


@torch.inference_mode()
def embed(model, folder):
    config = model.pretrained_cfg
    transform = transforms.Compose(
        [
            transforms.Resize((112, 112), transforms.InterpolationMode.BICUBIC),
            transforms.ToTensor(),
            transforms.Normalize(config["mean"], config["std"]),
        ]
    )
    images = datasets.ImageFolder(folder, transform)
    features = [model(batch) for batch, _ in DataLoader(images, batch_size=32, num_workers=2)]
    return torch.cat(features).numpy(), images.targets


if __name__ == "__main__":
    root = Path(sys.argv[1])
    model = timm.create_model(
        "vit_small_patch14_dinov2.lvd142m", pretrained=True, num_classes=0, img_size=112
    ).eval()
    head = make_pipeline(StandardScaler(), LogisticRegression(C=0.01, max_iter=1000))
    head.fit(*embed(model, root / "seg_train"))
    print(json.dumps({"accuracy": head.score(*embed(model, root / "seg_test"))}))
