"""The train stage: trains what is not frozen, and calibrates it on validation."""

import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

from scenepipe.core import paths
from scenepipe.core.params import load_params
from scenepipe.core.records import SplitName
from scenepipe.data.dataset import Dataset, open_split
from scenepipe.models.device import DeviceParam, Hardware, choose_device, memory_advice
from scenepipe.models.distributed import DistributedParams, joined, launch
from scenepipe.models.params import WeightsParams
from scenepipe.models.task import Task, task_for
from scenepipe.training.averaging import averaged
from scenepipe.training.export import save_model
from scenepipe.training.fine_tuning import fit_network, load_backbone
from scenepipe.training.head import fit_head
from scenepipe.training.hooks import Hooks, load_hooks
from scenepipe.training.recipe import TrainParams, resolve
from scenepipe.training.trainer import Fitted

MEMORY_ADVICE = "Lower train.batch_size or model.image_size."


def train(root: Path) -> None:
    fit_model, device_param = configured_fit(root), load_params(root, "device", DeviceParam)
    launch("stages.train", load_params(root, "distributed", DistributedParams))
    device = choose_device(device_param)
    train, validation = open_split(root, SplitName.TRAIN), open_split(root, SplitName.VALIDATION)
    task = task_for(train.description.task, train.images)

    with joined(device) as world, memory_advice(MEMORY_ADVICE):
        train, validation = train.in_memory(world.size), validation.in_memory(world.size)
        fitted = fit_model(train, validation, task, Hardware(device, world=world), root=root)
        if world.writes:
            card = save_model(root, fitted, train, validation)
            shutil.rmtree(root / paths.RESUME, ignore_errors=True)
            accuracy = fitted.history[card.best_epoch - 1].validation_accuracy
            if card.best_epoch < len(fitted.history):
                print(f"The best checkpoint is clearly better, at {accuracy:.1%} on validation.")
            print(f"Kept epoch {card.best_epoch}. The model has {card.parameters:,} parameters.")
            for warning in card.warnings:
                print(f"Warning: {warning}")
            if card.advice:
                print(card.advice)


def configured_fit(root: Path) -> partial[Fitted]:
    """`fit` with a project's params and hooks, so that each fold is fitted as the model is."""
    return partial(
        fit,
        params=load_params(root, "train", TrainParams),
        hooks=load_hooks(root),
        weights=str(root / load_params(root, "model", WeightsParams).weights),
    )


def fit(
    train: Dataset,
    validation: Dataset,
    task: Task,
    hardware: Hardware,
    params: TrainParams,
    hooks: Hooks,
    weights: str = "",
    root: Path | None = None,
) -> Fitted:
    """`weights` is model.weights. With a project's `root`, the fit is cached and can resume."""
    description = train.description
    if description.kind == "fine_tune" and len(description.model) > 1:
        members = []
        for name, revision in zip(description.model, description.weights_revision, strict=True):
            alone = replace(description, model=[name], weights_revision=[revision])
            data = replace(train, description=alone), replace(validation, description=alone)
            members.append(fit(*data, task, hardware, params, hooks, weights, root))
        return averaged(members, train, validation)

    hardware.world.say(f"Model: {' + '.join(description.model)}.")
    if hooks.names:
        hardware.world.say(f"From {paths.CUSTOM}: {', '.join(hooks.names)}.")
    backbone = load_backbone(description, weights) if description.kind == "fine_tune" else None
    recipe = resolve(params, hooks, task, train, bool(backbone and backbone.batch_norms()))
    if description.frozen:
        return fit_head(train, validation, task, recipe, hooks, hardware, root)
    return fit_network(train, validation, task, recipe, hooks, hardware, root, backbone)
