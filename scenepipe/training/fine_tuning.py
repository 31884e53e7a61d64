"""Trains a whole network on pixels: a pretrained backbone, or the simple CNN from nothing."""

from collections import OrderedDict
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import torch
from torch import nn

from scenepipe.core.errors import ScenepipeError
from scenepipe.data.dataset import Dataset, InputsDescription
from scenepipe.models.calibration import Calibration, Floats
from scenepipe.models.device import TRIAL_IMAGES, Hardware, training_dtype, trusted
from scenepipe.models.layers import simple_cnn
from scenepipe.models.onnx.tracing import check_exportable
from scenepipe.models.ridge import Ridge, fit_tuned_ridge
from scenepipe.models.weights import find_weights
from scenepipe.training.epochs import Trained
from scenepipe.training.head import ridge_layer
from scenepipe.training.loop import Loop
from scenepipe.training.recipe import Recipe, decide
from scenepipe.training.setting import Setting

if TYPE_CHECKING:
    from scenepipe.models.backbone import Backbone

RIDGE_SHARE = 2 / 3


def fit_whole_network(
    train: Dataset, validation: Dataset, setting: Setting
) -> tuple[Loop, Trained, nn.Module]:
    description = train.description
    loop = final = _new_loop(train, train, setting)
    trained = setting.train(loop, validation)
    if description.learns_everything:
        final = _new_loop(train.joined(validation), train, setting)
        final.refit(trained.best_epoch)
    if description.kind == "simple_cnn" or description.features == "last":
        return loop, trained, final.network
    return loop, *_with_ridge(loop, final, trained, validation)


def _new_loop(data: Dataset, train: Dataset, setting: Setting) -> Loop:
    """A network that is to learn `data`, by the recipe that suits `train`."""
    task, description = setting.task, train.description
    torch.manual_seed(setting.params.seed)
    if description.kind == "simple_cnn":
        backbone, recipe = None, decide(setting.params, task, train)
        network = simple_cnn(description.image_size, len(task.classes), recipe.dropout)
    else:
        backbone = _pretrained(description, setting.weights_place)
        recipe = decide(setting.params, task, train, bool(backbone.batch_norms()))
        network = _with_new_layer(backbone, recipe, len(task.classes))
    prior = task.prior(task.targets(train.images))
    network.get_submodule("output").bias = nn.Parameter(torch.from_numpy(prior))

    example = torch.from_numpy(train.first(TRIAL_IMAGES))
    if backbone is None or setting.device != "cpu":  # Else the pilot has run its graph.
        check_exportable(network, example)
    dtype = training_dtype(setting.device, description.image_size, description.precision[0])
    wanted = Hardware(setting.device, dtype, setting.world)
    return Loop(network, data, task, recipe, trusted(wanted, backbone or network, example, True))


def _pretrained(description: InputsDescription, place: str) -> "Backbone":
    from scenepipe.models.backbone import Backbone  # timm takes seconds to import.

    [weights] = find_weights(description.model, place)
    if [weights.revision] != description.weights_revision:
        raise ScenepipeError(
            f"The weights of {weights.name} have changed since featurize ran. "
            "Run `dvc repro --force featurize`, then `dvc repro`."
        )
    return Backbone(weights, description.image_size)


def _with_new_layer(backbone: "Backbone", recipe: Recipe, classes: int) -> nn.Module:
    if isinstance(recipe.blocks, int):
        backbone.freeze_all_but(recipe.blocks)
    output = nn.Linear(backbone.last_width, classes)
    # From zero, the new layer sends no noise back into the pretrained ones.
    nn.init.zeros_(output.weight)
    layers = OrderedDict(backbone=backbone, dropout=nn.Dropout(recipe.dropout), output=output)
    return nn.Sequential(layers)


def _with_ridge(
    loop: Loop, final: Loop, trained: Trained, validation: Dataset
) -> tuple[Trained, nn.Module]:
    """Where middle blocks helped the frozen backbone, they help the tuned one too.

    The trained layer and a ridge classifier on all the features make different mistakes, so the
    model takes a mean of their logits. Both are linear, so that is one layer.
    """
    task, train = loop.task, loop.train

    def share_of(logits: Floats, share: float) -> Calibration:
        found = task.calibrate(logits, task.targets(validation.images), loop.targets)
        return Calibration(found.temperatures / share, found.offsets * share)

    ridge = _tuned_ridge(loop, train, validation)
    scores = ridge.out_of_fold[len(train) :]
    of_ridge = share_of(scores, RIDGE_SHARE)
    linear = share_of(trained.validation_logits, 1 - RIDGE_SHARE)
    logits = of_ridge(scores) + linear(trained.validation_logits)

    if final is not loop:
        ridge = _tuned_ridge(final, train, validation)
    ridge = ridge.calibrated(of_ridge)
    output = final.network.get_submodule("output").cpu()
    weights, last = ridge.weights.copy(), slice(output.get_parameter("weight").shape[1])
    with torch.no_grad():
        weights[last] += output.get_parameter("weight").numpy().T / linear.temperatures
        bias = ridge.bias + linear(output(torch.from_numpy(ridge.mean[last])).numpy())
    layers = OrderedDict(
        backbone=final.network.get_submodule("backbone"),
        output=ridge_layer(replace(ridge, weights=weights, bias=bias)),
    )
    return replace(trained, validation_logits=logits), nn.Sequential(layers)


def _tuned_ridge(loop: Loop, train: Dataset, validation: Dataset) -> Ridge:
    """From here on, the loop's backbone gives all the features."""
    features = train.description.features
    backbone: Any = loop.network.backbone
    widths = backbone.read(features).widths(features)
    description = replace(train.description, frozen=True, feature_widths=widths)

    def encoded(data: Dataset) -> Dataset:
        values = loop.outputs(backbone, data, sum(widths), "Encoding").numpy()
        return Dataset(description, data.images, values.__getitem__)

    return fit_tuned_ridge(encoded(train), encoded(validation), loop.task)
