"""What a fit is given besides its data, and what it gives back."""

from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch import Tensor, nn

from scenepipe.core.cache import Cache
from scenepipe.core.records import Epoch
from scenepipe.data.dataset import Dataset
from scenepipe.models.calibration import Calibration, Floats
from scenepipe.models.device import Hardware
from scenepipe.models.distributed import World
from scenepipe.models.summary import layer_table
from scenepipe.models.task import Task
from scenepipe.training.epochs import Trained, run_epochs
from scenepipe.training.loop import Loop
from scenepipe.training.recipe import Recipe, TrainParams
from scenepipe.training.resume import Checkpoint, run_key


@dataclass(frozen=True)
class Setting:
    task: Task
    params: TrainParams
    device: str = "cpu"
    world: World = field(default_factory=World)
    weights_place: str = ""  # model.weights, for fine-tuning.
    cache: Cache | None = None  # Keeps closed-form fits between runs.
    resume_folder: Path | None = None  # Keeps the state after each epoch.

    def train(self, loop: Loop, validation: Dataset) -> Trained:
        """Say what is trained, and run its epochs from wherever an earlier try stopped."""
        description, example = loop.train.description, torch.from_numpy(loop.train.first(1))
        layers = description.layers + layer_table(loop.network, example.to(loop.device))
        self.world.say(f"Device: {loop.hardware}. Processes: {self.world.size}.")
        self.world.say(f"Model: {' + '.join(description.model)}\n{layers}")
        key = run_key(loop, validation)
        self.world.require_same(key)
        folder = self.resume_folder
        return run_epochs(loop, validation, Checkpoint(folder, key, self.world) if folder else None)


@dataclass(frozen=True)
class Fitted:
    network: nn.Module  # From a data set's inputs to logits.
    recipe: Recipe
    hardware: Hardware
    history: list[Epoch]
    best_epoch: int
    validation_logits: Floats  # From a fit that had not seen these images.
    calibration: Calibration
    lift: Floats  # Added to calibrated logits for the decision.
    thresholds: list[float] | None = None  # The same as probabilities, where the lift is a choice.

    def answers(self, task: Task, logits: Tensor) -> tuple[Tensor, Tensor]:
        """The probabilities and the decision, as they are traced into the model's file."""
        values = self.calibration.temperatures, self.calibration.offsets, self.lift
        temperatures, offsets, lift = map(torch.from_numpy, values)
        return task.outputs(logits / temperatures + offsets, lift)
