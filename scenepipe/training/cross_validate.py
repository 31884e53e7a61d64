"""Scores every image of a small set by a model that was fitted without its fold."""

from pathlib import Path
from typing import Any

from safetensors.numpy import save

from scenepipe.core import paths
from scenepipe.core.files import read_json, write_bytes
from scenepipe.core.params import load_params
from scenepipe.core.records import Folded, SplitName
from scenepipe.data.splits.folds import Fold, FoldParams, plan_folds
from scenepipe.data.splits.stratified import SplitParams


def cross_validate(root: Path) -> None:
    asked, split = (
        load_params(root, "cross_validate", FoldParams),
        load_params(root, "split", SplitParams),
    )
    folds = plan_folds(
        paths.SPLIT.read(root), asked, split, read_json(root / paths.DESCRIPTION)["frozen"]
    )
    scored, answers = _fitted(root, folds) if folds else ([], {})
    paths.FOLDS.write(root, scored)
    write_bytes(root / paths.FOLD_ANSWERS, save(answers))
    if folds:
        print(f"Scored {len(scored):,} images in {len(folds)} folds.")


def _fitted(root: Path, folds: list[Fold]) -> tuple[list[Folded], dict[str, Any]]:
    """A run without folds waits for none of these imports."""
    from scenepipe.data.dataset import open_split
    from scenepipe.models.device import DeviceParam, choose_device, memory_advice
    from scenepipe.models.params import WeightsParams
    from scenepipe.models.task import task_for
    from scenepipe.training.cross_validation import cross_val_predict
    from scenepipe.training.recipe import TrainParams
    from scenepipe.training.setting import Setting

    params, weights = (
        load_params(root, "train", TrainParams),
        load_params(root, "model", WeightsParams).weights,
    )
    names = SplitName.TRAIN, SplitName.VALIDATION, SplitName.TEST
    training, validation, test = (open_split(root, name) for name in names)
    task = task_for(training.description.task, training.images)
    device = choose_device(load_params(root, "device", DeviceParam))
    with memory_advice("Lower train.batch_size or model.image_size."):
        setting = Setting(task, params, device, weights_place=str(root / weights))
        return cross_val_predict(training.joined(validation).joined(test), folds, setting)
