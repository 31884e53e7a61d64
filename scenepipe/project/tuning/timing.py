"""Measures this machine, and estimates from that how long a trial will take.

Work is counted in passes: one image through DINOv2-S at 112 px.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from scenepipe.core import paths
from scenepipe.core.parallel import cores, parallel_map
from scenepipe.core.params import load_params
from scenepipe.core.records import SplitName
from scenepipe.data.splits.folds import FoldParams
from scenepipe.inference.classifier import Classifier
from scenepipe.project.tuning.candidates import BASE, CONVNEXT, SMALL, Candidate

# Passes for an image at 112 px. Any other backbone counts as one, and the measured speed tells.
PASSES = {SMALL: 1, BASE: 3.7, CONVNEXT: 1.3}
WIDTH, HEADS, BLOCKS, TOKENS = 384, 6, 11, 65  # Of DINOv2-S, whose last block hardly runs.
MEASURING_SECONDS = 0.5
# Starting the stages; then tracing, checking and reporting on a backbone, in seconds and passes.
START_SECONDS, BACKBONE_SECONDS, BACKBONE_PASSES = 20, 6, 500
PROBE_PASSES, TRAINING_CHECK_PASSES = 1000, 2200  # The linear probe; augmentations, int8 and OOD.
HEAD_SECONDS, WIDE_HEAD_SECONDS = 0.0007, 0.003  # For each image.
GPU_IMAGE_SECONDS = 0.0004  # Decoding and launching kernels, however small the model.
MARGIN = 1.1


def prediction_speed(model: Path) -> float:
    """Images a second, on all the cores and without decoding."""
    classifier = Classifier.load(model)
    size = classifier.description.image_size
    images = np.random.default_rng(0).integers(256, size=(2 * cores(), size, size, 3), dtype="u1")
    classifier.outcome(images[0])
    start, count = time.perf_counter(), 0
    while time.perf_counter() - start < MEASURING_SECONDS:
        count += len(list(parallel_map(classifier.outcome, images)))
    return count / (time.perf_counter() - start)


def training_speed(device: str) -> float:
    """Images a second in fine-tuning DINOv2-S at 112 px, from one block of its shape."""
    import torch

    from scenepipe.models.device import DeviceParam, Hardware, choose_device, training_dtype

    device = choose_device(DeviceParam.model_validate(device))
    hardware = Hardware(device, training_dtype(device, 112, "auto"))
    block = torch.nn.TransformerEncoderLayer(
        WIDTH, HEADS, 4 * WIDTH, dropout=0, activation="gelu", batch_first=True, device=device
    )
    tokens = torch.randn(32 if device == "cpu" else 512, TOKENS, WIDTH, device=device)

    def step() -> float:
        start = time.perf_counter()
        with hardware.autocast():
            outputs = block(tokens.requires_grad_()).float().square().mean()
        outputs.backward()
        outputs.item()  # Waits for a GPU.
        return time.perf_counter() - start

    return len(tokens) / (BLOCKS * float(np.median([step() for _ in range(7)])))


def passes(candidate: Candidate) -> float:
    """For one image."""
    each = sum(PASSES.get(name, 1) for name in candidate.names) * (candidate.size / 112) ** 2
    return each * (2 if candidate.mirror else 1)


def work(candidate: Candidate) -> float:
    """Passes for each training image, by which one model is costlier than another."""
    return passes(candidate) * (1 if candidate.frozen else 3 * candidate.epochs)


@dataclass(frozen=True)
class Estimator:
    images: dict[SplitName, int]
    fits: int  # How often the train and cross_validate stages train a network on pixels.
    on_gpu: bool
    predicting: float  # Passes a second through the exported graph, on the CPU.
    training: float  # And forward and backward through torch, on the device.

    @classmethod
    def of(cls, root: Path, on_gpu: bool, predicting: float, training: float) -> Self:
        images = {name: len(table.read(root)) for name, table in paths.INPUT_LISTS.items()}
        folds = load_params(root, "cross_validate", FoldParams).folds
        fits = 1 + (not images[SplitName.TEST]) + (0 if folds == "auto" else int(folds))
        return cls(images, fits, on_gpu, predicting, training)

    def seconds(self, candidate: Candidate, finished: Sequence[Candidate]) -> float:
        """`finished` are the trials whose features the cache has."""
        members = [replace(candidate, names=[name]) for name in candidate.names]
        fixed = START_SECONDS + BACKBONE_SECONDS * sum(PASSES.get(n, 1) for n in candidate.names)
        fixed += BACKBONE_PASSES * passes(candidate) / self.predicting
        if not candidate.frozen:
            return MARGIN * (fixed + sum(map(self._fine_tuning, members)))

        everything, wide = sum(self.images.values()), candidate.features != "last"
        new = [each for each in members if wide or not any(_has(old, each) for old in finished)]
        encoding = sum(self._encoding(each, everything + wide * PROBE_PASSES) for each in new)
        head = everything * (WIDE_HEAD_SECONDS if wide else HEAD_SECONDS) * len(members)
        return MARGIN * (fixed + encoding + head)

    def _encoding(self, member: Candidate, images: int) -> float:
        if self.on_gpu:
            return images * max(GPU_IMAGE_SECONDS, passes(member) / self.training / 3)
        return images * passes(member) / self.predicting

    def _fine_tuning(self, member: Candidate) -> float:
        train, validation, test, unlabelled = self.images.values()
        forward = member.epochs * validation + (train + validation) * (member.features != "last")
        step = max(GPU_IMAGE_SECONDS, passes(member) / self.training)
        in_torch = self.fits * step * (member.epochs * train + forward / 3)
        exported = validation + test + unlabelled + TRAINING_CHECK_PASSES
        return in_torch + exported * passes(member) / self.predicting


def _has(trial: Candidate, member: Candidate) -> bool:
    same = (trial.size, trial.mirror) == (member.size, member.mirror)
    return trial.frozen and same and member.names[0] in trial.names
