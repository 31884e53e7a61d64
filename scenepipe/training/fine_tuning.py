"""Trains a network on pixels: a pretrained backbone, the simple CNN, or the user's own."""

import copy
from collections import OrderedDict
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import nn

from scenepipe.core.errors import ScenepipeError
from scenepipe.data.dataset import Dataset, InputsDescription
from scenepipe.models.calibration import Calibration, Floats
from scenepipe.models.device import TRIAL_IMAGES, Hardware, training_dtype, trusted
from scenepipe.models.layers import Normalise, layer_table
from scenepipe.models.onnx.tracing import check_exportable
from scenepipe.models.ridge import Ridge, fit_tuned_ridge
from scenepipe.models.task import Task
from scenepipe.models.weights import find_weights
from scenepipe.training.decision import can_calibrate, fit_rule
from scenepipe.training.export import check_custom_network
from scenepipe.training.head import RidgeScores
from scenepipe.training.hooks import Hooks
from scenepipe.training.recipe import Recipe
from scenepipe.training.trainer import Fitted, Trainer, seed_everything

if TYPE_CHECKING:
    from scenepipe.models.backbone import Backbone

RIDGE_SHARE = 2 / 3


def simple_cnn(image_size: int, classes: int, dropout: float) -> nn.Module:
    """The baseline published for the Intel data: 25,222,864 parameters at 224 px and 6 classes."""
    layers: OrderedDict[str, nn.Module] = OrderedDict(normalise=Normalise([0.5] * 3, [0.5] * 3))
    channels = 3
    for block, widths in enumerate([(16, 16), (32, 32), (64, 64, 64)], 1):
        for position, width in enumerate(widths, 1):
            layers[f"conv{block}_{position}"] = nn.Conv2d(channels, width, 3, padding=1)
            if position == len(widths):
                # ReLU and max-pooling commute, and pooling first leaves it a quarter of the work.
                layers[f"pool{block}"] = nn.MaxPool2d(2)
            layers[f"relu{block}_{position}"] = nn.ReLU(inplace=True)
            channels = width
    layers.update(
        flatten=nn.Flatten(),
        dense1=nn.Linear(channels * (image_size // 8) ** 2, 500),
        relu4=nn.ReLU(),
        dense2=nn.Linear(500, 50),
        relu5=nn.ReLU(),
        dropout=nn.Dropout(dropout),
        output=nn.Linear(50, classes),
    )
    # From torch's default weights, the image fades with each layer until only the biases count.
    for layer in layers.values():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            nn.init.xavier_uniform_(layer.weight)
            nn.init.zeros_(layer.get_parameter("bias"))
    return nn.Sequential(layers)


def load_backbone(description: InputsDescription, folder: str) -> Backbone:
    from scenepipe.models.backbone import Backbone  # timm takes seconds to import.

    [weights] = find_weights(description.model, folder)
    if [weights.revision] != description.weights_revision:
        raise ScenepipeError(
            f"The weights of {weights.name} have changed since featurize ran. "
            "Run `dvc repro --force featurize`, then `dvc repro`."
        )
    return Backbone(weights, description.image_size)


def fit_network(
    train: Dataset,
    validation: Dataset,
    task: Task,
    recipe: Recipe,
    hooks: Hooks,
    hardware: Hardware,
    root: Path | None,
    backbone: Backbone | None,
) -> Fitted:
    description, example = train.description, torch.from_numpy(train.first(TRIAL_IMAGES))
    untrained_backbone = copy.deepcopy(backbone) if description.learns_everything else None
    network = _new_network(backbone, train, task, recipe, hooks)
    if recipe.kind == "custom":
        check_custom_network(network, validation)
    elif backbone is None or hardware.device != "cpu":  # Else featurize has run its graph.
        check_exportable(network, example)
    hardware.world.say(layer_table(network, example[:1]))
    hardware = _with_training_dtype(hardware, description)
    hardware = trusted(hardware, backbone or network, example, training=True)

    trainer = final = Trainer(network, train, task, recipe, hooks, hardware)
    fitted = trainer.fit(validation, root)
    if description.learns_everything:
        network = _new_network(untrained_backbone, train, task, recipe, hooks)
        final = Trainer(network, train.joined(validation), task, recipe, hooks, hardware)
        final.refit(fitted.best_epoch)
    fitted = replace(fitted, network=network)

    if backbone is None or description.features == "last":
        return fitted
    if hooks.loss:
        reason = "ridge, which reads intermediate features, cannot minimise your loss"
    elif not can_calibrate(task, train, validation):
        reason = "validation is too small to weigh intermediate features"
    else:
        return _with_ridge(fitted, trainer, final, validation)
    hardware.world.say(f"Features: last ({reason}).")
    last_only = replace(description, features="last", features_reason=reason)
    return replace(fitted, description=last_only)


def _new_network(
    backbone: Backbone | None, train: Dataset, task: Task, recipe: Recipe, hooks: Hooks
) -> nn.Module:
    seed_everything(recipe.seed)
    classes = len(task.classes)
    if recipe.kind == "custom":
        return hooks.new_network(classes, torch.from_numpy(train.first(TRIAL_IMAGES)))
    if backbone is None:
        network = simple_cnn(train.description.image_size, classes, recipe.dropout)
    else:
        if isinstance(recipe.blocks, int):
            backbone.freeze_all_but(recipe.blocks)
        output = nn.Linear(backbone.last_width, classes)
        # From zero, the new layer sends no noise back into the pretrained ones.
        nn.init.zeros_(output.weight)
        layers = OrderedDict(backbone=backbone, dropout=nn.Dropout(recipe.dropout), output=output)
        network = nn.Sequential(layers)
    prior = task.prior(task.targets(train.images))
    network.get_submodule("output").bias = nn.Parameter(torch.from_numpy(prior))
    return network


def _with_training_dtype(hardware: Hardware, description: InputsDescription) -> Hardware:
    dtype = training_dtype(hardware.device, description.image_size, description.precision[0])
    if description.kind != "custom":
        return replace(hardware, dtype=dtype)
    # An unknown network may call `view`, which channels_last breaks, or meet a CPU's bf16 faults.
    dtype = torch.float32 if hardware.device == "cpu" else dtype
    return replace(hardware, dtype=dtype, channels_last=False)


def _with_ridge(fitted: Fitted, trainer: Trainer, final: Trainer, validation: Dataset) -> Fitted:
    """Where intermediate features helped the frozen backbone, they help the tuned one too.

    The trained layer and a ridge classifier on all the features make different mistakes, so the
    model takes a mean of their logits. Both are linear, so that is one layer.
    """
    task, train, targets = trainer.task, trainer.data, trainer.task.targets(validation.images)

    def share_of(logits: Floats, share: float) -> Calibration:
        found = task.calibrate(logits, targets, trainer.targets, groups=validation.groups)
        return Calibration(found.temperatures / share, found.offsets * share)

    ridge = _tuned_ridge(trainer, train, validation)
    scores = ridge.out_of_fold[len(train) :]
    of_ridge = share_of(scores, RIDGE_SHARE)
    linear = share_of(fitted.validation_logits, 1 - RIDGE_SHARE)
    logits = of_ridge(scores) + linear(fitted.validation_logits)
    rule = fit_rule(logits, task, fitted.recipe, train, validation)
    accuracy = np.mean((rule(torch.from_numpy(logits))[1].numpy() == targets).all(axis=1))
    trainer.world.say(f"With ridge on intermediate features: validation accuracy {accuracy:.1%}.")

    if final is not trainer:
        ridge = _tuned_ridge(final, train, validation)
    ridge = ridge.calibrated(of_ridge)
    output = final.network.get_submodule("output").cpu()
    weights, last = ridge.weights.copy(), slice(output.get_parameter("weight").shape[1])
    with torch.no_grad():
        weights[last] += output.get_parameter("weight").numpy().T / linear.temperatures
        bias = ridge.bias + linear(output(torch.from_numpy(ridge.mean[last])).numpy())
    layers = OrderedDict(
        backbone=final.network.get_submodule("backbone"),
        output=RidgeScores(replace(ridge, weights=weights, bias=bias)),
    )
    return replace(fitted, network=nn.Sequential(layers), rule=rule, validation_logits=logits)


def _tuned_ridge(trainer: Trainer, train: Dataset, validation: Dataset) -> Ridge:
    """From here on, the trainer's backbone gives all the features."""
    features = train.description.features
    backbone: Any = trainer.network.backbone
    widths = backbone.read(features).widths(features)
    description = replace(train.description, frozen=True, feature_widths=widths)

    def encoded(data: Dataset) -> Dataset:
        values = trainer.predict(backbone, data, sum(widths), "Encoding").numpy()
        return Dataset(description, data.images, values.__getitem__)

    return fit_tuned_ridge(encoded(train), encoded(validation), trainer.task)
