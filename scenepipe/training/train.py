"""Trains what is not frozen, and calibrates it on validation."""

import shutil
from dataclasses import asdict
from pathlib import Path

from scenepipe.core import paths
from scenepipe.core.cache import project_cache
from scenepipe.core.files import write_bytes, write_json
from scenepipe.core.params import load_params
from scenepipe.core.records import SplitName
from scenepipe.data.dataset import open_split
from scenepipe.models.device import DeviceParam, choose_device, memory_advice
from scenepipe.models.distributed import DistributedParams, joined, launch
from scenepipe.models.params import WeightsParams
from scenepipe.models.task import task_for
from scenepipe.training.export import ship, stored_weights
from scenepipe.training.fitting import fit
from scenepipe.training.recipe import TrainParams
from scenepipe.training.setting import Setting


def train(root: Path) -> None:
    params, asked = (
        load_params(root, "train", TrainParams),
        load_params(root, "device", DeviceParam),
    )
    launch("stages.train", load_params(root, "distributed", DistributedParams))
    device, weights = choose_device(asked), load_params(root, "model", WeightsParams).weights
    train, validation = open_split(root, SplitName.TRAIN), open_split(root, SplitName.VALIDATION)
    task = task_for(train.description.task, train.images)

    with joined(device) as world, memory_advice("Lower train.batch_size or model.image_size."):
        setting = Setting(
            task,
            params,
            device,
            world,
            str(root / weights),
            project_cache(root),
            root / paths.RESUME,
        )
        fitted = fit(train, validation, setting)
        if world.writes:
            shipment = ship(fitted, task, train, validation)
            card = shipment.card
            write_bytes(root / paths.WEIGHTS, stored_weights(fitted))
            write_bytes(root / paths.TRAINED, shipment.graph)
            write_bytes(root / paths.HELD_OUT, shipment.validation_answers)
            write_json(root / paths.CARD, asdict(card))
            paths.HISTORY.write(root, fitted.history)
            shutil.rmtree(root / paths.RESUME, ignore_errors=True)
            print(f"Kept epoch {card.best_epoch}. The model has {card.parameters:,} parameters.")
