"""One model from several fine-tuned backbones: the mean of their calibrated logits."""

from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from scenepipe.data.dataset import Dataset
from scenepipe.models.layers import Standardise
from scenepipe.training.decision import fit_rule
from scenepipe.training.trainer import Fitted


class _SideBySide(nn.ModuleList):
    def forward(self, pixels: Tensor) -> Tensor:
        return torch.cat([backbone(pixels) for backbone in self], 1)

    @property
    def last_width(self) -> int:
        """The embedding is the first backbone's."""
        return next(iter(self)).last_width  # type: ignore[return-value]


class _MeanLogits(nn.Module):
    def __init__(self, outputs: Sequence[nn.Module], widths: list[int]) -> None:
        super().__init__()
        self.outputs, self.widths = nn.ModuleList(outputs), widths

    def forward(self, features: Tensor) -> Tensor:
        parts = zip(self.outputs, features.split(self.widths, 1), strict=True)
        return torch.stack([output(part) for output, part in parts]).mean(0)


def averaged(members: Sequence[Fitted], train: Dataset, validation: Dataset) -> Fitted:
    """The history and the recipe are those of the last member."""
    backbones, outputs, widths = [], [], []
    for member in members:
        backbone, *_, output = member.network.cpu().eval().children()
        calibration = member.rule.calibration
        shift = torch.from_numpy(-calibration.offsets * calibration.temperatures)
        calibrated = Standardise(shift, torch.from_numpy(calibration.temperatures))
        backbones.append(backbone)
        outputs.append(nn.Sequential(output, calibrated))
        with torch.no_grad():
            widths.append(backbone(torch.from_numpy(validation.first(1))).shape[1])
    layers = OrderedDict(backbone=_SideBySide(backbones), output=_MeanLogits(outputs, widths))

    last = members[-1]
    logits = np.mean([each.rule.calibration(each.validation_logits) for each in members], axis=0)
    whole = train.description
    return replace(
        last,
        network=nn.Sequential(layers),
        rule=fit_rule(logits, last.rule.task, last.recipe, train, validation),
        description=replace(
            last.description, model=whole.model, weights_revision=whole.weights_revision
        ),
        validation_logits=logits,
    )
