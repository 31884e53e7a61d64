"""The one training loop: for every kind of model, on any device and number of ranks."""

import math
import time
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from scenepipe.core.errors import ScenepipeError
from scenepipe.core.parallel import progress
from scenepipe.core.records import Epoch
from scenepipe.data.dataset import Dataset, Indices, batches_of
from scenepipe.models.device import Hardware
from scenepipe.models.task import Task
from scenepipe.training.optimiser import Optimiser, rate_share
from scenepipe.training.recipe import Recipe

STEPS_BETWEEN_CHECKS = 20  # Reading the loss makes a GPU wait.
DIGITS = 5


@dataclass
class Loop:
    network: nn.Module
    train: Dataset
    task: Task
    recipe: Recipe
    hardware: Hardware

    def __post_init__(self) -> None:
        self.device, self.world = self.hardware.device, self.hardware.world
        self.hardware.place(self.network)
        self.optimiser = Optimiser(self.network, self.recipe)
        self.scaler = torch.GradScaler(self.device, enabled=self.hardware.dtype == torch.float16)
        self.targets = self.task.targets(self.train.images)
        # Small classes are lifted when deciding, not in the loss, so probabilities stay true.
        self.lift = torch.from_numpy(self.task.lift(self.targets, self.recipe.class_ratio))
        self.synchronised = self.network
        if self.world.size > 1:  # static_graph allows the unused parameters of some timm models.
            self.synchronised = nn.parallel.DistributedDataParallel(self.network, static_graph=True)

    def right(self, logits: Tensor, targets: Tensor) -> Tensor:
        return self.task.right(logits + self.lift.to(logits.device), targets)

    def run_epoch(self, epoch: int, validation: Dataset) -> tuple[Epoch, Tensor]:
        """Train for one epoch. Gives its row of the history, and the validation logits."""
        start = time.perf_counter()
        loss, right, seen = self.train_epoch(epoch)
        logits = self.outputs(self.network, validation, len(self.task.classes), "Validating")
        targets = torch.from_numpy(self.task.targets(validation.images)).float()
        validation_loss = self.task.loss(logits, targets).item() / len(validation)
        self._require_finite(validation_loss)
        hits, sizes = self.right(logits, targets).float(), targets.sum(0)
        recalls = (hits @ targets / sizes)[sizes > 0]
        row = Epoch(
            epoch=epoch,
            train_loss=round(loss / seen, DIGITS),
            train_accuracy=round(right / seen, DIGITS),
            train_pictures=int(seen),
            validation_loss=round(validation_loss, DIGITS),
            validation_accuracy=round(hits.mean().item(), DIGITS),
            validation_balanced_accuracy=round(recalls.mean().item(), DIGITS),
            validation_pictures=len(validation),
            seconds=round(time.perf_counter() - start, DIGITS),
        )
        return row, logits

    def refit(self, epochs: int) -> None:
        for epoch in range(1, epochs + 1):
            self.train_epoch(epoch, "Refitting with validation")

    def train_epoch(self, epoch: int, label: str = "Epoch") -> list[float]:
        """Gives the summed loss, the right answers and the images, over all ranks."""
        # Each epoch seeds itself, so a resumed run draws what an unbroken one would.
        random = np.random.default_rng([self.recipe.seed, epoch])
        batches = batches_of(random.permutation(len(self.train)), self.recipe.batch_size)
        torch.manual_seed(int(random.integers(2**62)) + self.world.rank)
        shares = [batch[self.world.rank :: self.world.size] for batch in batches]
        # Every rank must take part in every step. One with no image borrows one, at no weight.
        mine = [share if len(share) else batches[0][:1] for share in shares]
        steps_before, steps = (epoch - 1) * len(batches), self.recipe.epochs * len(batches)

        self.network.train()
        totals = torch.zeros(3, device=self.device)
        loaded = self.train.map_batches(partial(self._load, epoch), mine)
        title = f"{label} {epoch}/{self.recipe.epochs}"
        with progress(title, len(self.train), leave=False, delay=1) as bar:
            for step, (inputs, targets) in enumerate(loaded):
                self.optimiser.share = rate_share(self.recipe, steps_before + step, steps)
                if len(shares[step]):
                    # Ranks average their gradients, so this makes them the mean of the batch.
                    totals += self._step(inputs, targets, self.world.size / len(batches[step]))
                else:
                    self._step(inputs, targets, weight=0)
                if step % STEPS_BETWEEN_CHECKS == 0:
                    self._require_finite(totals[0].item())
                bar.update(len(batches[step]))
        parts = self.world.exchange(totals.cpu().numpy().tobytes())
        summed = np.sum([np.frombuffer(part, np.float32) for part in parts], 0).tolist()
        self._require_finite(summed[0])
        return summed

    def _load(self, epoch: int, batch: Indices) -> tuple[Tensor, Tensor]:
        inputs = self.train.take(batch)
        if self.recipe.augment:
            from scenepipe.training.augment import changed

            for position, index in enumerate(batch):
                # Seeded by the image, so neither threads nor ranks change what it gets.
                random = np.random.default_rng([self.recipe.seed, epoch, index])
                inputs[position] = changed(inputs[position], self.recipe.augment, random)
        return torch.from_numpy(inputs), torch.from_numpy(self.targets[batch]).float()

    def _step(self, inputs: Tensor, targets: Tensor, weight: float) -> Tensor:
        """Returns the batch's summed loss, right answers and images."""
        inputs, targets = inputs.to(self.device), targets.to(self.device)
        if "mixup" in self.recipe.augment:
            from scenepipe.training.augment import mixed

            inputs, targets = mixed(inputs, targets)
        with self.hardware.autocast():
            logits = self.synchronised(inputs).float()
        objective = self.task.loss(logits, targets, self.recipe.label_smoothing)
        self.scaler.scale(weight * objective).backward()
        if self.recipe.kind == "fine_tune":
            self.scaler.unscale_(self.optimiser)  # type: ignore[arg-type]
            nn.utils.clip_grad_norm_(self.network.parameters(), 1.0, foreach=self.device != "mps")
        self.scaler.step(self.optimiser)  # type: ignore[arg-type]
        self.scaler.update()
        self.network.zero_grad()
        logits = logits.detach()
        right = self.right(logits, targets)
        seen = torch.ones_like(right).sum()
        return torch.stack([self.task.loss(logits, targets), right.sum(), seen])

    @torch.no_grad()
    def outputs(self, network: nn.Module, data: Dataset, width: int, label: str) -> Tensor:
        """For every image, on every rank, each of which computes a share."""
        network.eval()
        mine = np.arange(self.world.rank, len(data), self.world.size)
        outputs = []
        with progress(label, len(mine), leave=False, delay=1) as bar:
            for inputs in data.stream(
                batches_of(mine, 1024 if data.frozen else self.recipe.batch_size)
            ):
                with self.hardware.autocast():
                    output = network(torch.from_numpy(inputs).to(self.device))
                outputs.append(output.float().cpu().numpy().tobytes())
                bar.update(len(inputs))
        joined = np.empty((len(data), width), np.float32)
        for rank, part in enumerate(self.world.exchange(b"".join(outputs))):
            joined[rank :: self.world.size] = np.frombuffer(part, np.float32).reshape(-1, width)
        return torch.from_numpy(joined)

    def _require_finite(self, loss: float) -> None:
        if not math.isfinite(loss):
            raise ScenepipeError(
                "The loss is not finite, so training has diverged. Lower train.learning_rate "
                f"(now {self.recipe.learning_rate:g}), or raise train.warmup."
            )
