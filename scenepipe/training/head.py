"""The head on frozen features: a ridge classifier on all of them, corrected by a small network.

Ridge suits wide features and few images, and a network suits many. The network reads the last
layer's features, starts from ridge's answer, and learns from ridge's held-out scores how far to
trust it.
"""

from dataclasses import replace

import numpy as np
import torch
from torch import nn

from scenepipe.data.dataset import Dataset, batches_of
from scenepipe.models.calibration import Calibration, Floats
from scenepipe.models.device import TRIAL_IMAGES, Hardware, head_dtype, trusted
from scenepipe.models.layers import Head, HeadInputs, RidgeScores
from scenepipe.models.ridge import Ridge, fit_ridge
from scenepipe.training.epochs import Trained
from scenepipe.training.loop import Loop
from scenepipe.training.recipe import MANY_IMAGES, decide
from scenepipe.training.setting import Setting

ROWS_AT_ONCE, STATISTICS_ROWS = 256, 16_384
MIN_TELLING, USUAL_TEMPERATURE = 8, 0.15  # Fewer images cannot calibrate ridge.


def fit_head(
    train: Dataset, validation: Dataset, setting: Setting
) -> tuple[Loop, Trained, nn.Module]:
    task, description = setting.task, train.description
    recipe = decide(setting.params, task, train)
    columns = description.last_columns
    # Given many images and nothing but the last layer, the network does better alone.
    with_ridge = len(columns) < sum(description.feature_widths) or len(train) < MANY_IMAGES
    ridge = (
        _calibrated_ridge(train, validation, setting, recipe.label_smoothing)
        if with_ridge
        else None
    )
    everything = _head_inputs(train.joined(validation), ridge)
    train = everything.subset(np.arange(len(train)))
    validation = everything.subset(np.arange(len(train), len(everything)))

    def new_head() -> Head:
        torch.manual_seed(recipe.seed)
        prior = None if ridge else torch.from_numpy(task.prior(task.targets(train.images)))
        return Head(*statistics, len(task.classes), recipe.dropout, prior)

    statistics = _statistics(train, len(columns))
    example = torch.from_numpy(train.first(TRIAL_IMAGES))
    dtype = head_dtype(setting.device) if len(train) >= MANY_IMAGES else torch.float32
    hardware = trusted(Hardware(setting.device, dtype, setting.world), new_head(), example, True)
    loop = Loop(new_head(), train, task, recipe, hardware)
    trained = setting.train(loop, validation)

    # Every choice is made, so the head that ships can learn from the validation images too.
    final = Loop(new_head(), everything, task, recipe, hardware)
    final.refit(trained.best_epoch)
    trained = replace(trained, ridge_scores=ridge.out_of_fold if ridge else None)
    inputs = HeadInputs(torch.from_numpy(columns), ridge_layer(ridge) if ridge else None)
    return loop, trained, nn.Sequential(inputs, final.network)


def _calibrated_ridge(
    train: Dataset, validation: Dataset, setting: Setting, smoothing: float
) -> Ridge:
    task, targets = setting.task, setting.task.targets(train.images)
    ridge = fit_ridge(train, validation, task, setting.cache)
    ridge = Ridge.from_bytes(setting.world.from_first(ridge.to_bytes()))  # CPUs differ in rounding.
    scores = ridge.out_of_fold[: len(train)]
    # A class's only image is wrong whenever it is held out, and tells nothing of new ones.
    telling = ~targets[:, targets.sum(axis=0) == 1].any(axis=1)
    if telling.sum() < MIN_TELLING:
        ones = np.ones(len(task.classes), np.float32)
        return ridge.calibrated(Calibration(USUAL_TEMPERATURE * ones, 0 * ones))
    return ridge.calibrated(task.calibrate(scores[telling], targets[telling], targets, smoothing))


def ridge_layer(ridge: Ridge) -> RidgeScores:
    return RidgeScores(*map(torch.from_numpy, (ridge.mean, ridge.weights, ridge.bias)))


def _head_inputs(data: Dataset, ridge: Ridge | None) -> Dataset:
    """What `HeadInputs` gives, but with each image's held-out scores, and in memory."""
    columns = data.description.last_columns
    extra = ridge.out_of_fold.shape[1] if ridge else 0
    inputs: Floats = np.empty((len(data), len(columns) + extra), np.float32)
    for batch in batches_of(np.arange(len(data)), ROWS_AT_ONCE):
        inputs[batch, : len(columns)] = data.take(batch).take(columns, axis=1)
    if ridge:
        inputs[:, len(columns) :] = ridge.out_of_fold
    return replace(data, take=inputs.__getitem__)


def _statistics(train: Dataset, width: int) -> tuple[torch.Tensor, torch.Tensor]:
    features = torch.from_numpy(train.first(STATISTICS_ROWS)[:, :width])
    mean = features.mean(0)
    deviation = (features - mean).square_().mean(0).sqrt()
    # A feature that never varies in training must not explode on an image where it does.
    return mean, deviation.clamp(min=0.01 * deviation.mean().item() + 1e-8)
