"""The one training loop: for every kind of model, on any device and number of ranks."""

import math
import time
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from scenepipe.distributed import World
from scenepipe.errors import ScenepipeError
from scenepipe.features.store import Inputs, batches_of
from scenepipe.model.device import autocast
from scenepipe.parallel import progress
from scenepipe.training.augment import augment
from scenepipe.training.calibration import fit_temperature
from scenepipe.training.optimiser import Optimiser, rate_share
from scenepipe.training.recipe import Recipe
from scenepipe.training.resume import Checkpoint, storable

STEPS_BETWEEN_CHECKS = 20  # Reading the loss makes a GPU wait.


@dataclass
class Progress:
    history: list[dict[str, Any]] = field(default_factory=list)
    best_epoch: int = 0
    best_score: list[float] = field(default_factory=list)
    temperature: float = 1.0
    scaler: dict[str, Any] = field(default_factory=dict)


@dataclass
class Trainer:
    network: nn.Module
    train: Inputs
    validation: Inputs
    classes: list[str]
    recipe: Recipe
    device: str
    dtype: torch.dtype
    world: World

    def __post_init__(self) -> None:
        self.network.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.optimiser: Any = Optimiser(self.network, self.recipe)
        self.scaler = torch.GradScaler(self.device, enabled=self.dtype == torch.float16)
        self.labels = torch.from_numpy(self.train.labels(self.classes))
        # To weigh classes the same, the loss is given their sizes as a head start, so the network
        # has no reason to learn them. Weighting the losses stops working once training fits.
        self.head_start = self.labels.bincount().log().to(self.device)
        self.head_start *= self.recipe.class_weights == "balanced"
        self.synchronised = self.network
        if self.world.size > 1:  # static_graph allows the unused parameters of some timm models.
            self.synchronised = nn.parallel.DistributedDataParallel(self.network, static_graph=True)

    def fit(self, checkpoint: Checkpoint) -> Progress:
        """Train, and leave the network with the weights of its best epoch on validation."""
        live = self.network.state_dict()
        state = {"network": live, "best": storable(live), "optimiser": self.optimiser.state}
        done = Progress(**checkpoint.restore(state) or {})
        if done.history:
            self.scaler.load_state_dict(done.scaler)
            self.world.say(f"Resuming after epoch {len(done.history)}.")
        labels = torch.from_numpy(self.validation.labels(self.classes))

        for epoch in range(len(done.history) + 1, self.recipe.epochs + 1):
            if 0 < self.recipe.patience < epoch - done.best_epoch:
                self.world.say(f"Stopping early: nothing better since epoch {done.best_epoch}.")
                break
            start = time.perf_counter()
            row = {"epoch": epoch} | self._train_epoch(epoch)
            logits = self._validation_logits()
            row |= _validation_scores(logits, labels)
            self._require_finite(row["validation_loss"])
            row["seconds"] = time.perf_counter() - start
            done.history.append({name: round(value, 5) for name, value in row.items()})

            # Plain accuracy would favour an epoch that gives up a small class.
            measure = "balanced_accuracy" if self.recipe.class_weights == "balanced" else "accuracy"
            score = [row[f"validation_{measure}"], -row["validation_loss"]]
            if score > done.best_score:
                done.best_epoch, done.best_score, state["best"] = epoch, score, storable(live)
                done.temperature = fit_temperature(logits.numpy(), labels.numpy())
            done.scaler = self.scaler.state_dict()
            checkpoint.save(state, asdict(done))
            mark = "  best" if done.best_epoch == epoch else ""
            self.world.say(_epoch_line(row, self.recipe.epochs) + mark)
        self.network.load_state_dict(state["best"])
        return done

    def _train_epoch(self, epoch: int) -> dict[str, float]:
        # Each epoch seeds itself, so a resumed run draws what an unbroken one would.
        random = np.random.default_rng([self.recipe.seed, epoch])
        batches = batches_of(random.permutation(len(self.train)), self.recipe.batch_size)
        torch.manual_seed(int(random.integers(2**62)) + self.world.rank)
        shares = [batch[self.world.rank :: self.world.size] for batch in batches]
        # Every rank must take part in every step. One with no picture borrows one, at no weight.
        mine = [share if len(share) else batches[0][:1] for share in shares]

        self.network.train()
        totals = torch.zeros(3, device=self.device)
        with progress(f"Epoch {epoch}/{self.recipe.epochs}", len(self.train), leave=False) as bar:
            for step, inputs in enumerate(self.train.stream(mine)):
                overall = (epoch - 1) * len(batches) + step, self.recipe.epochs * len(batches)
                self.optimiser.share = rate_share(self.recipe, *overall)
                counts = bool(len(shares[step]))
                weight = counts * self.world.size / len(batches[step])
                totals += counts * self._step(
                    torch.from_numpy(inputs), self.labels[mine[step]], weight
                )
                if step % STEPS_BETWEEN_CHECKS == 0:
                    self._require_finite(totals[0].item())
                bar.update(len(batches[step]))
        parts = self.world.exchange(totals.cpu().numpy().tobytes())
        loss, right, seen = np.sum([np.frombuffer(part, np.float32) for part in parts], 0).tolist()
        self._require_finite(loss)
        return {
            "train_loss": loss / seen,
            "train_accuracy": right / seen,
            "train_pictures": int(seen),
        }

    def _step(self, inputs: Tensor, labels: Tensor, weight: float) -> Tensor:
        """Returns the batch's summed loss, right answers and pictures."""
        inputs, labels = inputs.to(self.device), labels.to(self.device)
        targets = functional.one_hot(labels, len(self.classes)).float()
        inputs, targets = augment(inputs, targets, self.recipe.augment)
        with autocast(self.device, self.dtype):
            logits = self.synchronised(inputs).float()
        smoothing = self.recipe.label_smoothing
        objective = functional.cross_entropy(
            logits + self.head_start, targets, reduction="sum", label_smoothing=smoothing
        )
        self.scaler.scale(weight * objective).backward()
        if self.recipe.kind == "fine_tune":
            self.scaler.unscale_(self.optimiser)
            nn.utils.clip_grad_norm_(self.network.parameters(), 1.0, foreach=self.device != "mps")
        self.scaler.step(self.optimiser)
        self.scaler.update()
        self.network.zero_grad()
        loss = functional.cross_entropy(logits.detach(), targets, reduction="sum")
        return torch.stack(
            [loss, (logits.argmax(1) == labels).sum(), torch.ones_like(labels).sum()]
        )

    @torch.no_grad()
    def _validation_logits(self) -> Tensor:
        self.network.eval()
        mine = np.arange(self.world.rank, len(self.validation), self.world.size)
        batches = batches_of(mine, 1024 if self.validation.frozen else self.recipe.batch_size)
        outputs = []
        with progress("Validating", len(mine), leave=False, delay=1) as bar:
            for inputs in self.validation.stream(batches):
                with autocast(self.device, self.dtype):
                    output = self.network(torch.from_numpy(inputs).to(self.device))
                outputs.append(output.float().cpu().numpy().tobytes())
                bar.update(len(inputs))
        logits = np.empty((len(self.validation), len(self.classes)), np.float32)
        for rank, part in enumerate(self.world.exchange(b"".join(outputs))):
            logits[rank :: self.world.size] = np.frombuffer(part, np.float32).reshape(
                -1, len(self.classes)
            )
        return torch.from_numpy(logits)

    def _require_finite(self, loss: float) -> None:
        if not math.isfinite(loss):
            raise ScenepipeError(
                "The loss is not finite, so training has diverged. Lower train.learning_rate "
                f"(now {self.recipe.learning_rate:g}), or raise train.warmup."
            )


def _validation_scores(logits: Tensor, labels: Tensor) -> dict[str, float]:
    right, counts = (logits.argmax(1) == labels).double(), labels.bincount()
    recalls = (labels.bincount(right) / counts)[counts > 0]
    return {
        "validation_loss": functional.cross_entropy(logits, labels).item(),
        "validation_accuracy": right.mean().item(),
        "validation_balanced_accuracy": recalls.mean().item(),
        "validation_pictures": len(labels),
    }


def _epoch_line(row: dict[str, Any], epochs: int) -> str:
    return (
        f"Epoch {row['epoch']:>{len(str(epochs))}}/{epochs}  "
        f"train loss {row['train_loss']:.4f}, accuracy {row['train_accuracy']:6.1%}  "
        f"validation loss {row['validation_loss']:.4f}, "
        f"accuracy {row['validation_accuracy']:6.1%}  {row['seconds']:.1f} s"
    )
