"""The head on frozen features: a ridge classifier on all of them, corrected by a small network.

Ridge suits wide features and few images, and a network suits many. The network reads the last
layer's features, starts from ridge's answer, and learns from ridge's out-of-fold scores how much
weight to give it. Without ridge, it reads all the features.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from scenepipe.core.cache import project_cache
from scenepipe.data.dataset import Dataset, batches_of
from scenepipe.models.calibration import Calibration, Floats, count_groups
from scenepipe.models.device import TRIAL_IMAGES, Hardware, head_dtype, trusted
from scenepipe.models.layers import Standardise
from scenepipe.models.ridge import Ridge, fit_ridge
from scenepipe.models.task import Task
from scenepipe.training.hooks import Hooks
from scenepipe.training.recipe import MANY_IMAGES, Recipe
from scenepipe.training.trainer import Fitted, Trainer, seed_everything

HIDDEN_UNITS = 512
RIDGE_WEIGHT_RATE = 10  # Times the learning rate: one number has few steps in which to move.
ROWS_AT_ONCE, STATISTICS_VALUES = 256, 16_384 * 768
VALUES_FOR_A_THREAD = 64 * 768  # Of a batch's inputs.
MIN_RIDGE_GROUPS, USUAL_TEMPERATURE = 8, 0.15  # Fewer groups cannot calibrate ridge.


class Head(nn.Module):
    """One hidden layer. It starts from `prior` if given, and else from the scores in its inputs."""

    def __init__(
        self, mean: Tensor, deviation: Tensor, classes: int, dropout: float, prior: Tensor | None
    ) -> None:
        super().__init__()
        self.standardise = Standardise(mean, deviation)
        self.dropout = nn.Dropout(dropout)
        self.hidden = nn.Linear(len(mean), HIDDEN_UNITS)
        self.output = nn.Linear(HIDDEN_UNITS, classes)
        nn.init.zeros_(self.output.weight)
        self.output.bias = nn.Parameter(torch.zeros(classes) if prior is None else prior)
        self.ridge_weight = nn.Parameter(torch.zeros(())) if prior is None else None

    def forward(self, inputs: Tensor) -> Tensor:
        width = self.hidden.in_features
        features, scores = inputs[:, :width], inputs[:, width:]
        hidden = functional.gelu(self.hidden(self._dropped(self.standardise(features))))
        logits = self.output(self._dropped(hidden))
        if self.ridge_weight is None:
            return logits
        return logits + (RIDGE_WEIGHT_RATE * self.ridge_weight).exp() * scores

    def _dropped(self, values: Tensor) -> Tensor:
        """One mask serves a batch: on a CPU, drawing one for each image takes half of a step."""
        return values * self.dropout(torch.ones_like(values[:1])) if self.training else values


class RidgeScores(nn.Module):
    mean: Tensor

    def __init__(self, ridge: Ridge) -> None:
        super().__init__()
        mean, weights, bias = map(torch.from_numpy, (ridge.mean, ridge.weights, ridge.bias))
        self.register_buffer("mean", mean)
        self.weights, self.bias = nn.Parameter(weights), nn.Parameter(bias)

    def forward(self, features: Tensor) -> Tensor:
        # From the left, so that the quantiser leaves it alone: features differ too much in scale.
        return (self.weights.T @ (features - self.mean).T).T + self.bias


class HeadInputs(nn.Module):
    """From all the features to those of the last layers, followed by ridge's scores."""

    columns: Tensor

    def __init__(self, columns: Tensor, ridge: RidgeScores | None) -> None:
        super().__init__()
        self.register_buffer("columns", columns)
        self.ridge = ridge

    def forward(self, features: Tensor) -> Tensor:
        if self.ridge is None:
            return features
        return torch.cat([features[:, self.columns], self.ridge(features)], 1)


def fit_head(
    train: Dataset,
    validation: Dataset,
    task: Task,
    recipe: Recipe,
    hooks: Hooks,
    hardware: Hardware,
    root: Path | None,
) -> Fitted:
    ridge, columns = None, train.description.last_columns
    if hooks.loss:
        hardware.world.say("Ridge cannot minimise your loss, so the head's network works alone.")
    # Given many images and nothing but the last layer, the network does better alone.
    elif _is_wide(train) or len(train) < MANY_IMAGES:
        ridge = fit_ridge(train, validation, task, project_cache(root) if root else None)
        ridge = Ridge.from_bytes(hardware.world.from_first(ridge.to_bytes()))  # CPUs may differ.
        ridge = _calibrated(ridge, train, task, recipe.label_smoothing)
    everything = _head_inputs(train.joined(validation), ridge)
    train, validation = map(everything.subset, np.split(np.arange(len(everything)), [len(train)]))
    statistics = _statistics(
        train, len(columns) if ridge else sum(train.description.feature_widths)
    )

    def new_head() -> Head:
        seed_everything(recipe.seed)
        prior = None if ridge else torch.from_numpy(task.prior(task.targets(train.images)))
        return Head(*statistics, len(task.classes), recipe.dropout, prior)

    if len(train) >= MANY_IMAGES:
        hardware = replace(hardware, dtype=head_dtype(hardware.device))
    head = new_head()
    hardware = trusted(hardware, head, torch.from_numpy(train.first(TRIAL_IMAGES)), training=True)
    with _threads_for(recipe.batch_size * head.hidden.in_features):
        trainer = Trainer(head, train, task, recipe, hooks, hardware)
        fitted = trainer.fit(validation, root, ridge.out_of_fold if ridge else None)

        # Every choice is made, so the head that is exported can learn from validation too.
        head = new_head()
        Trainer(head, everything, task, recipe, hooks, hardware).refit(fitted.best_epoch)
    inputs = HeadInputs(torch.from_numpy(columns), RidgeScores(ridge) if ridge else None)
    return replace(fitted, network=nn.Sequential(inputs, head))


@contextmanager
def _threads_for(values: int) -> Iterator[None]:
    """A small step gains little from threads, which on a busy machine wait long for each other."""
    threads = torch.get_num_threads()
    torch.set_num_threads(min(threads, math.ceil(values / VALUES_FOR_A_THREAD)))
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def _is_wide(data: Dataset) -> bool:
    """Whether it has intermediate features."""
    return len(data.description.last_columns) < sum(data.description.feature_widths)


def _calibrated(ridge: Ridge, train: Dataset, task: Task, smoothing: float) -> Ridge:
    scores, targets = ridge.out_of_fold[: len(train)], task.targets(train.images)
    # A class's only group is wrong whenever it is left out, and tells nothing of new ones.
    rows = ~targets[:, count_groups(targets, train.groups) == 1].any(axis=1)
    groups = train.groups[rows]
    if len(np.unique(groups)) < MIN_RIDGE_GROUPS:
        return ridge.calibrated(Calibration.by_temperature(USUAL_TEMPERATURE, len(task.classes)))
    return ridge.calibrated(task.calibrate(scores[rows], targets[rows], targets, smoothing, groups))


def _head_inputs(data: Dataset, ridge: Ridge | None) -> Dataset:
    """What `HeadInputs` gives, but with each image's out-of-fold scores, and in memory."""
    if ridge is None and _is_wide(data):
        return data  # All the features may not fit in memory.
    columns = data.description.last_columns
    extra = ridge.out_of_fold.shape[1] if ridge else 0
    inputs: Floats = np.empty((len(data), len(columns) + extra), np.float32)
    for batch in batches_of(np.arange(len(data)), ROWS_AT_ONCE):
        inputs[batch, : len(columns)] = data.take(batch).take(columns, axis=1)
    if ridge:
        inputs[:, len(columns) :] = ridge.out_of_fold
    return replace(data, take=inputs.__getitem__)


def _statistics(train: Dataset, width: int) -> tuple[Tensor, Tensor]:
    features = torch.from_numpy(train.first(STATISTICS_VALUES // width)[:, :width])
    mean = features.mean(0)
    deviation = (features - mean).square_().mean(0).sqrt()
    # A feature that never varies in training must not explode on an image where it does.
    return mean, deviation.clamp(min=0.01 * deviation.mean().item() + 1e-8)
