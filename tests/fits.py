"""Data sets of drawn features, for fitting without a project."""

from dataclasses import replace
from functools import cache, partial

import numpy as np

from scenepipe.core.params import load_params
from scenepipe.core.records import ImageRecord
from scenepipe.data.dataset import Dataset, InputsDescription
from scenepipe.models.device import Hardware
from scenepipe.models.task import task_for
from scenepipe.training.hooks import Hooks
from scenepipe.training.recipe import TrainParams
from scenepipe.training.train import fit
from tests.drawing import SHAPES, shape
from tests.project import ROOT


def description(widths, kind="head", **changes):
    text = dict.fromkeys(["image_size_reason", "features_reason", "layers"], "")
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
    """Classes whose centres lie `distance` apart, in the first columns of part `telling`."""
    random = np.random.default_rng(seed)
    labels = random.permutation(np.repeat(np.arange(len(sizes)), sizes))
    features = random.normal(size=(len(labels), sum(widths))).astype("f")
    features[np.arange(len(labels)), sum(widths[:telling]) + labels] += distance / 2**0.5
    return Dataset(description(list(widths)), images_of(labels, seed), features.__getitem__)


def patients(sizes, seed, distance, images=8):
    """Like `blobs`, but each point becomes a group of images that are much alike."""
    centres = blobs(sizes, seed, distance)
    features = centres.first(len(centres)).repeat(images, axis=0)
    features += np.random.default_rng(seed).normal(0, 0.3, features.shape).astype("f")
    records = [
        replace(centre, sha256=f"{centre.sha256}/{number}", group=centre.sha256)
        for centre in centres.images
        for number in range(images)
    ]
    return Dataset(centres.description, records, features.__getitem__)


def drawn_shapes(count, size, seed=0, kind="simple_cnn"):
    labels = np.arange(count) % len(SHAPES)
    images = (shape(list(SHAPES)[label], (seed, n)) for n, label in enumerate(labels))
    pixels = np.stack([image.resize((size, size)) for image in images])
    inputs = description([], kind, image_size=size)
    return Dataset(inputs, images_of(labels, seed), pixels.__getitem__)


@cache
def _default_params():
    return load_params(ROOT, "train", TrainParams)


def train_params(**changes):
    return _default_params().model_copy(update=changes)


def task_in(data):
    return task_for(data.description.task, data.images)


def fitter(data, hooks=None, **changes):
    """A function from a training and a validation set to a fit, with these changes to `train`."""
    params, hooks = train_params(**changes), hooks or Hooks()
    return partial(fit, task=task_in(data), params=params, hooks=hooks, hardware=Hardware())


def fitted_to(train, validation, **changes):
    return fitter(train, **changes)(train, validation)


def answers(fitted, data):
    """The probabilities, the decisions and the targets."""
    probabilities, decisions = fitted.predict(data)
    return probabilities.numpy(), decisions.numpy(), fitted.rule.task.targets(data.images)


def accuracy(fitted, data):
    _, decisions, targets = answers(fitted, data)
    return (decisions == targets).all(axis=1).mean()
