"""Trains what is not frozen, and calibrates it on validation."""

import shutil
from pathlib import Path

from scenepipe.core import paths
from scenepipe.core.params import load_params
from scenepipe.core.records import SplitName
from scenepipe.data.dataset import open_split
from scenepipe.models.device import DeviceParam, Hardware, choose_device, memory_advice
from scenepipe.models.distributed import DistributedParams, joined, launch
from scenepipe.models.params import WeightsParams
from scenepipe.models.task import task_for
from scenepipe.training.export import save_model
from scenepipe.training.fitting import fit
from scenepipe.training.hooks import load_hooks
from scenepipe.training.recipe import TrainParams


def train(root: Path) -> None:
    params, hooks = load_params(root, "train", TrainParams), load_hooks(root)
    device_param = load_params(root, "device", DeviceParam)
    weights = str(root / load_params(root, "model", WeightsParams).weights)
    launch("stages.train", load_params(root, "distributed", DistributedParams))
    device = choose_device(device_param)
    train, validation = open_split(root, SplitName.TRAIN), open_split(root, SplitName.VALIDATION)
    task = task_for(train.description.task, train.images)

    with joined(device) as world, memory_advice("Lower train.batch_size or model.image_size."):
        world.say(f"Model: {' + '.join(train.description.model)}.")
        if hooks.names:
            world.say(f"From {paths.CUSTOM}: {', '.join(hooks.names)}.")
        hardware = Hardware(device, world=world)
        fitted = fit(train, validation, task, params, hooks, hardware, weights, root)
        if world.writes:
            card = save_model(root, fitted, hooks, train, validation)
            shutil.rmtree(root / paths.RESUME, ignore_errors=True)
            accuracy = fitted.history[card.best_epoch - 1].validation_accuracy
            if card.best_epoch < len(fitted.history):
                print(f"The best checkpoint is clearly better, at {accuracy:.1%} on validation.")
            print(f"Kept epoch {card.best_epoch}. The model has {card.parameters:,} parameters.")
            for warning in card.warnings:
                print(f"Warning: {warning}")
