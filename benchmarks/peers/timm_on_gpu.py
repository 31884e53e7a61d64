"""A timm script for a GPU: DINOv2-S at 112 px in bf16, from a DataLoader on all the cores.

Arguments: a folder with train and test, a file of weights, and the epochs to fine-tune, or 0 for
a linear probe.
"""

import json
import os
import sys
from pathlib import Path

import timm
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch.utils.data import DataLoader, random_split
from torchvision import datasets, transforms

PLAIN = [transforms.Resize((112, 112), transforms.InterpolationMode.BICUBIC)]
AUGMENTED = [transforms.RandomResizedCrop(112, (0.6, 1)), transforms.RandomHorizontalFlip()]


def images(folder, steps):
    normalise = transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    return datasets.ImageFolder(
        folder, transforms.Compose([*steps, transforms.ToTensor(), normalise])
    )


def loader(data, batch_size=256, **options):
    workers = len(os.sched_getaffinity(0))
    return DataLoader(data, batch_size, num_workers=workers, pin_memory=True, **options)


@torch.inference_mode()
def outputs(model, batches):
    model.eval()
    with torch.autocast("cuda", torch.bfloat16):
        pairs = [(model(inputs.cuda(non_blocking=True)), labels) for inputs, labels in batches]
    values, labels = map(torch.cat, zip(*pairs, strict=True))
    return values.float().cpu().numpy(), labels.numpy()


def accuracy(model, batches):
    logits, labels = outputs(model, batches)
    return float((logits.argmax(1) == labels).mean())


def fine_tune(model, folder, epochs):
    train, validation = random_split(images(folder, AUGMENTED), [0.8, 0.2])
    train = loader(train, 32, shuffle=True, persistent_workers=True)
    validation = loader(validation, persistent_workers=True)
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.05, fused=True)
    scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, 2e-5, epochs * len(train))
    for _ in range(epochs):
        model.train()
        for inputs, labels in train:
            with torch.autocast("cuda", torch.bfloat16):
                logits = model(inputs.cuda(non_blocking=True))
                loss = torch.nn.functional.cross_entropy(logits, labels.cuda(non_blocking=True))
            loss.backward()
            optimizer.step()
            scheduler.step()
            optimizer.zero_grad()
        print(accuracy(model, validation))


if __name__ == "__main__":
    root, weights, epochs = Path(sys.argv[1]), sys.argv[2], int(sys.argv[3])
    test = images(root / "test", PLAIN)
    model = timm.create_model(
        "vit_small_patch14_dinov2.lvd142m",
        pretrained=True,
        pretrained_cfg_overlay={"file": weights},
        num_classes=len(test.classes) if epochs else 0,
        img_size=112,
    ).cuda()
    if epochs:
        fine_tune(model, root / "train", epochs)
        score = accuracy(model, loader(test))
    else:
        head = make_pipeline(StandardScaler(), LogisticRegression(C=0.01, max_iter=1000))
        head.fit(*outputs(model, loader(images(root / "train", PLAIN))))
        score = head.score(*outputs(model, loader(test)))
    print(json.dumps({"accuracy": score}))
