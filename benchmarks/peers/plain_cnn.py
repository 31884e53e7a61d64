"""The simple CNN in a plain fp32 DataLoader loop, for 60 steps. Argument: the Intel folder."""

import json
import sys
import time
from itertools import islice
from pathlib import Path

import torch
from torch import nn
from torch.utils.data import DataLoader
from torchvision import datasets, transforms

WARM_STEPS, STEPS, BATCH = 3, 60, 32


def network():
    layers, channels = [], 3
    for widths in [(16, 16), (32, 32), (64, 64, 64)]:
        for width in widths:
            layers += [nn.Conv2d(channels, width, 3, padding=1), nn.ReLU()]
            channels = width
        layers.append(nn.MaxPool2d(2))
    dense = [nn.Linear(64 * 28 * 28, 500), nn.ReLU(), nn.Linear(500, 50), nn.ReLU()]
    return nn.Sequential(*layers, nn.Flatten(), *dense, nn.Dropout(0.5), nn.Linear(50, 6))


if __name__ == "__main__":
    device = "cuda" if torch.cuda.is_available() else "cpu"
    transform = transforms.Compose(
        [transforms.Resize((224, 224)), transforms.ToTensor(), transforms.Normalize(0.5, 0.5)]
    )
    images = datasets.ImageFolder(Path(sys.argv[1]) / "seg_train", transform)
    loader = DataLoader(images, batch_size=BATCH, shuffle=True, num_workers=2)
    model = network().to(device)
    optimiser = torch.optim.Adam(model.parameters(), lr=0.001)
    for step, (images, labels) in enumerate(islice(loader, WARM_STEPS + STEPS)):
        if step == WARM_STEPS:
            start = time.perf_counter()
        optimiser.zero_grad()
        loss = nn.functional.cross_entropy(model(images.to(device)), labels.to(device))
        loss.backward()
        optimiser.step()
        loss.item()
    print(json.dumps({"images_per_second": STEPS * BATCH / (time.perf_counter() - start)}))
