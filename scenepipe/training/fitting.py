"""Fits a model to any subset of the images: once for the model itself, and once for each fold."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from scenepipe.data.dataset import Dataset, batches_of
from scenepipe.models.device import Hardware
from scenepipe.models.task import Task
from scenepipe.training.fine_tuning import fit_network, load_backbone
from scenepipe.training.head import fit_head
from scenepipe.training.hooks import Hooks
from scenepipe.training.recipe import TrainParams, resolve
from scenepipe.training.trainer import Fitted


def fit(
    train: Dataset,
    validation: Dataset,
    task: Task,
    params: TrainParams,
    hooks: Hooks,
    hardware: Hardware,
    weights: str = "",
    root: Path | None = None,
) -> Fitted:
    """`weights` is model.weights. With a project's `root`, the fit is cached and can resume."""
    description = train.description
    backbone = load_backbone(description, weights) if description.kind == "fine_tune" else None
    recipe = resolve(params, hooks, task, train, bool(backbone and backbone.batch_norms()))
    if description.frozen:
        return fit_head(train, validation, task, recipe, hooks, hardware, root)
    return fit_network(train, validation, task, recipe, hooks, hardware, root, backbone)


@torch.no_grad()
def predict(fitted: Fitted, data: Dataset) -> tuple[Tensor, Tensor]:
    """The probabilities and the decisions."""
    device = fitted.hardware.device
    network = fitted.network.to(device).eval()
    batches = data.stream(batches_of(np.arange(len(data)), fitted.recipe.batch_size))
    logits = [network(torch.from_numpy(inputs).to(device)).cpu() for inputs in batches]
    return fitted.rule(torch.cat(logits))
