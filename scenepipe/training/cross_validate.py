"""Scores every image of a small set by a model that was fitted without its fold.

Most runs have no folds, so torch is imported only once there are some.
"""

import io
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from safetensors.numpy import save

from scenepipe.core import paths
from scenepipe.core.files import read_json, write_bytes
from scenepipe.core.params import load_params
from scenepipe.core.records import Folded, SplitName
from scenepipe.data.splits.folds import Fold, FoldParams, plan_folds
from scenepipe.data.splits.stratified import SplitParams

if TYPE_CHECKING:
    from scenepipe.data.dataset import Dataset
    from scenepipe.training.trainer import Fitted

Answers = dict[str, Any]  # `probabilities` and `decision`, with a row for each scored image.


def cross_validate(root: Path) -> None:
    params = load_params(root, "cross_validate", FoldParams)
    split = load_params(root, "split", SplitParams)
    frozen = read_json(root / paths.DESCRIPTION)["frozen"]
    folds = plan_folds(paths.SPLIT.read(root), params, split, frozen)
    scored, answers = _score_folds(root, folds) if folds else ([], {})
    paths.FOLDS.write(root, scored)
    write_bytes(root / paths.FOLD_ANSWERS, save(answers))
    if folds:
        print(f"Scored {len(scored):,} images in {len(folds)} folds.")


def _score_folds(root: Path, folds: list[Fold]) -> tuple[list[Folded], Answers]:
    from scenepipe.data.dataset import open_split
    from scenepipe.models.device import DeviceParam, Hardware, choose_device, memory_advice
    from scenepipe.models.task import task_for
    from scenepipe.training.train import MEMORY_ADVICE, configured_fit

    names = SplitName.TRAIN, SplitName.VALIDATION, SplitName.TEST
    train, validation, test = (open_split(root, name) for name in names)
    task = task_for(train.description.task, train.images)
    hardware = Hardware(choose_device(load_params(root, "device", DeviceParam)))
    fit_fold = partial(configured_fit(root), task=task, hardware=hardware)
    with memory_advice(MEMORY_ADVICE):
        return cross_val_predict(train.joined(validation).joined(test).in_memory(), folds, fit_fold)


def cross_val_predict(
    data: Dataset, folds: Sequence[Fold], fit: Callable[[Dataset, Dataset], Fitted]
) -> tuple[list[Folded], Answers]:
    from scenepipe.core.parallel import progress

    scored, answers = [], []
    with progress("Folds", sum(len(fold.scored) for fold in folds), leave=False, delay=1) as bar:
        for number, fold in enumerate(folds, 1):
            with redirect_stdout(io.StringIO()):  # Only the exported model prints its epochs.
                fitted = fit(data.holding(fold.train), data.holding(fold.validation))
            answers.append(fitted.predict(data.holding(fold.scored)))
            scored += [Folded(row.file_path, row.sha256, number) for row in fold.scored]
            bar.update(len(fold.scored))
    probabilities, decisions = map(np.concatenate, zip(*answers, strict=True))
    return scored, {"probabilities": probabilities, "decision": decisions}
