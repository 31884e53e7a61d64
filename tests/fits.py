"""Data sets of drawn features, for fitting without a project."""

from contextlib import chdir
from pathlib import Path

import numpy as np
import torch

from scenepipe.core.params import load_params
from scenepipe.core.records import ImageRecord
from scenepipe.data.dataset import Dataset, InputsDescription
from scenepipe.models.task import task_for
from scenepipe.training.recipe import TrainParams
from scenepipe.training.setting import Setting
from tests.project import ROOT


def description(widths, kind="head", **changes):
    text = dict.fromkeys(["image_size_reason", "features_reason", "advice", "layers"], "")
    values = {
        **{
            "kind": kind,
            "task": "single",
            "model": ["drawn"],
            "frozen": kind == "head",
            "image_size": 16,
        },
        **{"resize": "squash", "interpolation": "bicubic", "levels": None, "bands": None},
        **{"features": "wide", "mirror": False, "precision": ["fp32"], "weights_revision": []},
        **{"features_device": "cpu", "frozen_parameters": 0, "harmful_augmentations": []},
        **{"feature_widths": widths, "last_layers": [0]},
    }
    return InputsDescription(**values | text | changes)


def images_of(labels, seed=0):
    return [ImageRecord(f"{seed}/{n}", f"{seed}/{n}", (f"c{c}",)) for n, c in enumerate(labels)]


def blobs(sizes, seed, distance, widths=(16,), telling=0):
    """Classes whose centres lie `distance` apart, in the first columns of the tap `telling`."""
    random = np.random.default_rng(seed)
    labels = random.permutation(np.repeat(np.arange(len(sizes)), sizes))
    features = random.normal(size=(len(labels), sum(widths))).astype("f")
    features[np.arange(len(labels)), sum(widths[:telling]) + labels] += distance / 2**0.5
    return Dataset(description(list(widths)), images_of(labels, seed), features.__getitem__)


def train_params(**changes):
    with chdir(ROOT):
        return load_params(Path(), "train", TrainParams).model_copy(update=changes)


def task_in(data):
    return task_for(data.description.task, data.images)


def setting(train, **changes):
    return Setting(task_in(train), train_params(**changes))


@torch.no_grad()
def answers(fitted, task, data):
    return fitted.answers(task, fitted.network.eval()(torch.from_numpy(data.first(len(data)))))


def accuracy(fitted, task, data):
    return answers(fitted, task, data)[1].numpy()[task.targets(data.images)].mean()
