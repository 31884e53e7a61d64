"""Runs the epochs, stops early, and decides which one to keep."""

import math
from dataclasses import asdict, dataclass

import torch
from torch import Tensor

from scenepipe.core.records import Epoch
from scenepipe.data.dataset import Dataset
from scenepipe.models.calibration import Floats
from scenepipe.training.loop import Loop
from scenepipe.training.recipe import Recipe
from scenepipe.training.resume import Checkpoint, storable

CLEAR_LEAD = 2  # In standard errors of the paired difference.


@dataclass(frozen=True)
class Trained:
    history: list[Epoch]
    best_epoch: int
    validation_logits: Floats
    # Ridge's held-out scores of the training images and then validation, if the model has them.
    ridge_scores: Floats | None = None


def run_epochs(loop: Loop, validation: Dataset, checkpoint: Checkpoint | None) -> Trained:
    """Leaves the network as its last epoch did, unless an earlier one was clearly better."""
    recipe, say, live = loop.recipe, loop.world.say, loop.network.state_dict()
    shape = len(validation), len(loop.task.classes)
    logits = {"best": torch.zeros(shape), "last": torch.zeros(shape)}
    state = {"network": live, "best": storable(live), "optimiser": loop.optimiser.state}
    state["logits"] = logits
    history: list[Epoch] = []
    if checkpoint and (stored := checkpoint.restore(state)):
        history = [Epoch(**row) for row in stored["history"]]
        loop.scaler.load_state_dict(stored["scaler"])
        say(f"Resuming after epoch {len(history)}.")

    for epoch in range(len(history) + 1, recipe.epochs + 1):
        if _out_of_patience(history, recipe):
            say(f"Stopping early: nothing better since epoch {_best(history, recipe)}.")
            break
        row, logits["last"] = loop.run_epoch(epoch, validation)
        history.append(row)
        if is_best := _best(history, recipe) == epoch:
            state["best"], logits["best"] = storable(live), logits["last"].clone()
        if checkpoint:
            rows = [asdict(row) for row in history]
            checkpoint.save(state, {"history": rows, "scaler": loop.scaler.state_dict()})
        say(_epoch_line(row, recipe.epochs) + ("  best" if is_best else ""))

    if not _clearly_better(loop, validation, logits["best"], logits["last"]):
        return Trained(history, len(history), logits["last"].numpy())
    loop.network.load_state_dict(state["best"])
    return Trained(history, _best(history, recipe), logits["best"].numpy())


def _best(history: list[Epoch], recipe: Recipe) -> int:
    def merit(row: Epoch) -> tuple[float, float]:
        # Plain accuracy would favour an epoch that gives up a small class.
        accuracy = row.validation_balanced_accuracy if recipe.lifts else row.validation_accuracy
        return accuracy, -row.validation_loss

    return max(history, key=merit).epoch


def _out_of_patience(history: list[Epoch], recipe: Recipe) -> bool:
    """Epochs of the warm-up do not count, and a lower loss is progress too."""
    if not history or not recipe.patience:
        return False
    lowest_loss = min(history, key=lambda row: row.validation_loss).epoch
    since = max(_best(history, recipe), lowest_loss, math.ceil(recipe.warmup * recipe.epochs))
    return len(history) - since >= recipe.patience


def _clearly_better(loop: Loop, validation: Dataset, first: Tensor, second: Tensor) -> bool:
    """A few images cannot tell epochs apart, and the best of ten on them is mostly luck."""
    targets = torch.from_numpy(loop.task.targets(validation.images)).float()
    gains = loop.right(first, targets).float() - loop.right(second, targets).float()
    if loop.recipe.lifts:
        gains *= targets @ (1 / targets.sum(0).clamp(min=1))
    return bool(gains.sum() > CLEAR_LEAD * gains.norm())


def _epoch_line(row: Epoch, epochs: int) -> str:
    return (
        f"Epoch {row.epoch:>{len(str(epochs))}}/{epochs}  "
        f"train loss {row.train_loss:.4f}, accuracy {row.train_accuracy:6.1%}  "
        f"validation loss {row.validation_loss:.4f}, "
        f"accuracy {row.validation_accuracy:6.1%}  {row.seconds:.1f} s"
    )
