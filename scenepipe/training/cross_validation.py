"""Fits a model for each fold, as the one that ships is fitted, and notes its answers."""

import io
from collections.abc import Sequence
from contextlib import redirect_stdout

import numpy as np
import torch
from numpy.typing import NDArray

from scenepipe.core.parallel import progress
from scenepipe.core.records import Folded
from scenepipe.data.dataset import Dataset, batches_of
from scenepipe.data.splits.folds import Fold
from scenepipe.training.fitting import fit
from scenepipe.training.setting import Setting

Answers = dict[str, NDArray[np.generic]]


def cross_val_predict(
    data: Dataset, folds: Sequence[Fold], setting: Setting
) -> tuple[list[Folded], Answers]:
    """The images that were scored, and a row of probabilities and of decisions for each."""
    scored, answers = [], []
    with progress("Folds", sum(len(fold.scored) for fold in folds), leave=False, delay=1) as bar:
        for number, fold in enumerate(folds, 1):
            train, validation = data.holding(fold.train), data.holding(fold.validation)
            answers.append(answers_for(data.holding(fold.scored), train, validation, setting))
            scored += [Folded(row.file_path, row.sha256, number) for row in fold.scored]
            bar.update(len(fold.scored))
    probabilities, decisions = (torch.cat(parts).numpy() for parts in zip(*answers, strict=True))
    return scored, {"probabilities": probabilities, "decision": decisions}


def answers_for(
    scored: Dataset, train: Dataset, validation: Dataset, setting: Setting
) -> tuple[torch.Tensor, torch.Tensor]:
    with redirect_stdout(io.StringIO()):  # Only the model that ships tells of its epochs.
        fitted = fit(train, validation, setting)
    device = fitted.hardware.device
    network = fitted.network.to(device).eval()
    batches = scored.stream(batches_of(np.arange(len(scored)), fitted.recipe.batch_size))
    with torch.no_grad():
        logits = [network(torch.from_numpy(inputs).to(device)).cpu() for inputs in batches]
    return fitted.answers(setting.task, torch.cat(logits))
