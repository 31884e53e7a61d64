"""The one trainer: for every kind of model, on any device and any number of ranks."""

import math
import random
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim import AdamW
from torch.optim.lr_scheduler import LambdaLR

from scenepipe.core import paths
from scenepipe.core.errors import ScenepipeError
from scenepipe.core.parallel import progress
from scenepipe.core.records import Epoch
from scenepipe.data.dataset import Dataset, Indices, InputsDescription, batches_of
from scenepipe.models.calibration import Floats
from scenepipe.models.device import Hardware
from scenepipe.models.task import Targets, Task
from scenepipe.training.checkpoint import Checkpoint, cpu_copy, load_optimizer, run_key
from scenepipe.training.decision import DecisionRule, decisions, fit_rule, logit_adjustment
from scenepipe.training.hooks import Hooks
from scenepipe.training.recipe import Recipe

STEPS_BETWEEN_CHECKS = 20  # Reading the loss makes a GPU wait.
MIN_LEAD = 2  # Of the best checkpoint over the last, in standard errors of the paired difference.
FEATURE_ROWS = 1024  # In a batch that is only predicted.
AUGMENTATION_DRAWS = 8
DIGITS = 5


@dataclass(frozen=True)
class Fitted:
    network: nn.Module  # From a data set's inputs to logits.
    rule: DecisionRule  # From logits to probabilities and decisions.
    description: InputsDescription
    recipe: Recipe
    hooks: Hooks
    hardware: Hardware
    history: list[Epoch]
    best_epoch: int
    validation_logits: Floats  # From a fit that had not seen these images.

    @torch.no_grad()
    def predict(self, data: Dataset) -> tuple[Tensor, Tensor]:
        """The probabilities and the decisions."""
        device = self.hardware.device
        network = self.network.to(device).eval()
        batches = data.batches(self.recipe.batch_size, "Predicting")
        logits = [network(torch.from_numpy(inputs).to(device)).cpu() for inputs in batches]
        return self.rule(torch.cat(logits))


def seed_everything(seed: int) -> None:
    """A user's hooks may draw from any of these."""
    torch.manual_seed(seed)
    random.seed(seed)
    np.random.seed(seed % 2**32)


class Trainer:
    def __init__(
        self,
        network: nn.Module,
        data: Dataset,
        task: Task,
        recipe: Recipe,
        hooks: Hooks,
        hardware: Hardware,
    ) -> None:
        self.data, self.task, self.recipe, self.hooks = data, task, recipe, hooks
        self.hardware, self.device, self.world = hardware, hardware.device, hardware.world
        self.targets = task.targets(data.images)
        # Class imbalance is handled in the decision, not in the loss, so probabilities stay true.
        self.adjustment = torch.from_numpy(logit_adjustment(task, recipe, data)).to(self.device)

        self.network = self.model = hardware.place(network)
        if self.world.size > 1:  # static_graph allows the unused parameters of some timm models.
            self.model = DistributedDataParallel(network, static_graph=True)
        self.optimizer = AdamW(_parameter_groups(network, recipe), fused=True)
        steps = recipe.epochs * len(self._batches(np.arange(len(data))))
        self.scheduler = LambdaLR(self.optimizer, lambda step: _rate_factor(recipe, step, steps))
        self.scaler = torch.GradScaler(self.device, enabled=hardware.dtype == torch.float16)

        self.history: list[Epoch] = []
        self.logits: dict[str, Tensor] = {}  # Of validation, at the `best` and the `last` epoch.
        self.best_weights: dict[str, Tensor] = {}

    def fit(
        self, validation: Dataset, root: Path | None = None, out_of_fold: Floats | None = None
    ) -> Fitted:
        """Train, and keep the last weights unless the best checkpoint is clearly better.

        With a project's `root`, each epoch is saved there, and an interrupted run goes on.
        `out_of_fold` holds ridge's scores of the training images and then validation.
        """
        task, recipe, say = self.task, self.recipe, self.world.say
        say(f"Device: {self.hardware}. Processes: {self.world.size}.")
        key = run_key(recipe, self.hooks, self.hardware, self.data, validation)
        self.world.require_same(key)
        name = self.data.description.model[0]  # Each backbone of an average has its own.
        checkpoint = Checkpoint(root / paths.RESUME / name, key, self.world) if root else None
        if checkpoint and (state := checkpoint.load()):
            self.load_state_dict(state)
            say(f"Resuming after epoch {len(self.history)}.")

        targets = task.targets(validation.images)
        rule_inputs = task, recipe, self.data, validation, out_of_fold

        def correct(logits: Tensor) -> Floats:
            """By the rule that would be exported, so that `evaluate` gives the same accuracy."""
            decided = decisions(logits.numpy(), *rule_inputs)
            return (decided == targets).all(axis=1).astype(np.float32)

        for epoch in range(len(self.history) + 1, recipe.epochs + 1):
            if self._out_of_patience():
                say(f"Stopping early: nothing better since epoch {self._best_epoch()}.")
                break
            start = time.perf_counter()
            train_loss, train_correct, seen = self.train_one_epoch(epoch)
            logits = self.predict(self.network, validation, len(task.classes), "Validating")
            loss = task.loss(logits, torch.from_numpy(targets).float()).item() / len(validation)
            self._require_finite(loss)
            hits, sizes = correct(logits), targets.sum(axis=0)
            recalls = (hits @ targets)[sizes > 0] / sizes[sizes > 0]
            row = Epoch(
                epoch=epoch,
                train_loss=round(train_loss / seen, DIGITS),
                train_accuracy=round(train_correct / seen, DIGITS),
                train_pictures=int(seen),
                validation_loss=round(loss, DIGITS),
                validation_accuracy=round(float(hits.mean()), DIGITS),
                validation_balanced_accuracy=round(float(recalls.mean()), DIGITS),
                validation_pictures=len(validation),
                seconds=round(time.perf_counter() - start, DIGITS),
            )
            self.history.append(row)
            self.logits["last"] = logits
            if is_best := self._best_epoch() == epoch:
                self.logits["best"], self.best_weights = logits, cpu_copy(self.network.state_dict())
            if checkpoint:
                checkpoint.save(self.state_dict())
            self._write_history(root)
            say(_epoch_line(row, recipe.epochs) + ("  best" if is_best else ""))

        self._write_history(root)  # A run may resume after its last epoch.
        epoch, logits = len(self.history), self.logits["last"]
        if self._is_significant(correct(self.logits["best"]) - correct(logits), validation):
            epoch, logits = self._best_epoch(), self.logits["best"]
            self.network.load_state_dict(self.best_weights)
        return Fitted(
            network=self.network,
            rule=fit_rule(logits.numpy(), *rule_inputs),
            description=self.data.description,
            recipe=recipe,
            hooks=self.hooks,
            hardware=self.hardware,
            history=self.history,
            best_epoch=epoch,
            validation_logits=logits.numpy(),
        )

    def refit(self, epochs: int) -> None:
        """Train without validation, as far as an earlier `fit` found best."""
        for epoch in range(1, epochs + 1):
            self.train_one_epoch(epoch, "Refitting with validation")

    def train_one_epoch(self, epoch: int, label: str = "Epoch") -> list[float]:
        """Returns the summed loss, the correct answers and the images, over all ranks."""
        rank, ranks = self.world.rank, self.world.size
        # Each epoch seeds itself, so a resumed run draws what an unbroken one would.
        generator = np.random.default_rng([self.recipe.seed, epoch])
        batches = self._batches(generator.permutation(len(self.data)))
        seed_everything(int(generator.integers(2**62)) + rank)
        # Drawn for each image, so neither the batch size nor the ranks change what it gets.
        draws = generator.random((len(self.data), AUGMENTATION_DRAWS), np.float32)
        # Every rank must take part in every step. One with no image borrows one, at no weight.
        shards = [batch[rank::ranks] if rank < len(batch) else batch[:1] for batch in batches]
        loader = self.data.map_batches(self.data.take, shards)

        self.network.train()
        totals = torch.zeros(3, device=self.device)
        title = f"{label} {epoch}/{self.recipe.epochs}"
        with progress(title, len(self.data), leave=False, delay=1) as bar:
            for step, (batch, shard, taken) in enumerate(zip(batches, shards, loader, strict=True)):
                inputs, targets = self._prepared(taken, self.targets[shard], draws[shard])
                if rank < len(batch):
                    # Ranks average their gradients, so this weight gives the batch's mean.
                    totals += self.train_step(inputs, targets, weight=ranks / len(batch))
                else:
                    self.train_step(inputs, targets, weight=0)
                if step % STEPS_BETWEEN_CHECKS == 0:
                    self._require_finite(totals[0].item())
                bar.update(len(batch))
        parts = self.world.exchange(totals.cpu().numpy().tobytes())
        summed = np.sum([np.frombuffer(part, np.float32) for part in parts], axis=0).tolist()
        self._require_finite(summed[0])
        return summed

    def train_step(self, inputs: Tensor, targets: Tensor, weight: float) -> Tensor:
        """Returns the batch's summed loss, its correct answers and its images."""
        with self.hardware.autocast():
            logits = self.model(inputs).float()
        if self.hooks.loss:
            loss = self.hooks.summed_loss(logits, targets, self.task)
        else:
            loss = self.task.loss(logits, targets, self.recipe.label_smoothing)
        self.scaler.scale(weight * loss).backward()
        if self.recipe.kind == "fine_tune":
            self.scaler.unscale_(self.optimizer)
            nn.utils.clip_grad_norm_(self.network.parameters(), 1.0, foreach=self.device != "mps")
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.scheduler.step()
        self.optimizer.zero_grad()

        # The history has the plain loss, by which any two runs can be compared.
        logits = logits.detach()
        correct = self.task.correct(logits + self.adjustment, targets)
        seen = torch.ones_like(correct).sum()
        return torch.stack([self.task.loss(logits, targets), correct.sum(), seen])

    @torch.no_grad()
    def predict(self, network: nn.Module, data: Dataset, width: int, label: str) -> Tensor:
        """The outputs for every image, on every rank, each of which computes a share."""
        network.eval()
        shard = data.subset(np.arange(self.world.rank, len(data), self.world.size))
        outputs = []
        for inputs in shard.batches(FEATURE_ROWS if data.frozen else self.recipe.batch_size, label):
            with self.hardware.autocast():
                output = network(torch.from_numpy(inputs).to(self.device))
            outputs.append(output.float().cpu().numpy().tobytes())
        joined = np.empty((len(data), width), np.float32)
        for rank, part in enumerate(self.world.exchange(b"".join(outputs))):
            joined[rank :: self.world.size] = np.frombuffer(part, np.float32).reshape(-1, width)
        return torch.from_numpy(joined)

    def state_dict(self) -> dict[str, Any]:
        return {
            "network": cpu_copy(self.network.state_dict()),
            "optimizer": self.optimizer.state_dict(),
            "scheduler": self.scheduler.state_dict(),
            "scaler": self.scaler.state_dict(),
            "history": [asdict(row) for row in self.history],
            "logits": cpu_copy(self.logits),
            "best_weights": self.best_weights,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.network.load_state_dict(state["network"])
        load_optimizer(self.optimizer, state["optimizer"])
        self.scheduler.load_state_dict(state["scheduler"])
        self.scaler.load_state_dict(state["scaler"])
        self.history = [Epoch(**row) for row in state["history"]]
        self.logits, self.best_weights = state["logits"], state["best_weights"]

    def _batches(self, order: Indices) -> list[Indices]:
        batches = batches_of(order, self.recipe.batch_size)
        # A user's network may have batch norm, which cannot train on one image.
        if self.recipe.kind == "custom" and len(order) % self.recipe.batch_size == 1:
            batches[-2:] = [np.concatenate(batches[-2:])]
        return batches

    def _prepared(
        self, taken: NDArray[Any], labels: Targets, draws: Floats
    ) -> tuple[Tensor, Tensor]:
        """A batch's inputs and targets, on the device and augmented."""
        inputs = torch.from_numpy(taken)
        if self.hooks.augment:  # Not on the loader's threads, which would race for random numbers.
            inputs = self.hooks.augmented(inputs, self.data.description.preprocessing)
        inputs, targets = inputs.to(self.device), torch.from_numpy(labels).float().to(self.device)
        if not self.recipe.augment:
            return inputs, targets
        from scenepipe.training.augment import augmented

        numbers = torch.from_numpy(draws).to(self.device)
        return augmented(inputs, targets, self.recipe.augment, numbers)

    def _best_epoch(self) -> int:
        def score(row: Epoch) -> tuple[float, float]:
            # Plain accuracy would favour an epoch that gives up a rare class.
            balanced = self.recipe.class_weights != "none"
            accuracy = row.validation_balanced_accuracy if balanced else row.validation_accuracy
            return accuracy, -row.validation_loss

        return max(self.history, key=score).epoch

    def _out_of_patience(self) -> bool:
        """Epochs of the warm-up do not count, and a lower loss is progress too."""
        if not self.history or not self.recipe.patience:
            return False
        lowest_loss = min(self.history, key=lambda row: row.validation_loss).epoch
        warmup = math.ceil(self.recipe.warmup * self.recipe.epochs)
        since = max(self._best_epoch(), lowest_loss, warmup)
        return len(self.history) - since >= self.recipe.patience

    def _is_significant(self, gains: Floats, validation: Dataset) -> bool:
        """A few groups cannot tell epochs apart, and the best of ten on them is mostly luck."""
        if self.recipe.class_weights != "none":
            targets = self.task.targets(validation.images)
            gains = gains * (targets @ (1 / targets.sum(axis=0).clip(min=1)))
        by_group = np.bincount(validation.groups, gains)
        return bool(by_group.sum() > MIN_LEAD * np.linalg.norm(by_group))

    def _write_history(self, root: Path | None) -> None:
        if root and self.world.writes:
            paths.HISTORY.write(root, self.history)

    def _require_finite(self, loss: float) -> None:
        if not math.isfinite(loss):
            cause = f" Or check the hooks in {paths.CUSTOM}." if self.hooks.names else ""
            raise ScenepipeError(
                "The loss is not finite, so training has diverged. Lower train.learning_rate "
                f"(now {self.recipe.learning_rate:g}), or raise train.warmup.{cause}"
            )


def _parameter_groups(network: nn.Module, recipe: Recipe) -> list[dict[str, Any]]:
    """A pretrained backbone learns at a lower rate, and biases and norms do not decay."""
    groups: dict[tuple[float, float], list[nn.Parameter]] = {}
    for name, parameter in network.named_parameters():
        if parameter.requires_grad:
            share = recipe.backbone_rate if name.startswith("backbone.") else 1
            decay = recipe.weight_decay if parameter.ndim > 1 else 0
            groups.setdefault((share * recipe.learning_rate, decay), []).append(parameter)
    return [
        {"params": parameters, "lr": rate, "weight_decay": decay}
        for (rate, decay), parameters in groups.items()
    ]


def _rate_factor(recipe: Recipe, step: int, steps: int) -> float:
    """A linear warm-up, and then a constant rate or cosine decay."""
    warmup = round(recipe.warmup * steps)
    if step < warmup:
        return (step + 1) / warmup
    if recipe.schedule == "constant":
        return 1.0
    return (1 + math.cos(math.pi * (step - warmup) / max(1, steps - warmup))) / 2


def _epoch_line(row: Epoch, epochs: int) -> str:
    return (
        f"Epoch {row.epoch:>{len(str(epochs))}}/{epochs}  "
        f"train loss {row.train_loss:.4f}, accuracy {row.train_accuracy:6.1%}  "
        f"validation loss {row.validation_loss:.4f}, "
        f"accuracy {row.validation_accuracy:6.1%}  {row.seconds:.1f} s"
    )
