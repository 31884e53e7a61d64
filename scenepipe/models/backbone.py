"""A timm model as a function from pixels to features, with its own normalisation."""

import re
from functools import partial
from typing import Any, Self

import timm
import torch
from safetensors import SafetensorError
from timm.models import VisionTransformer, group_parameters
from torch import Tensor, nn

from scenepipe.core.errors import ScenepipeError
from scenepipe.models.dinov2 import dinov2_features, fold_scales
from scenepipe.models.intermediate_features import Site, find_sites, tapped
from scenepipe.models.layers import Normalise
from scenepipe.models.weights import Weights


class Backbone(nn.Module):
    def __init__(self, weights: Weights, image_size: int, mirror: bool = False) -> None:
        super().__init__()
        self.mirror, self.dinov2 = mirror, "_dinov2" in weights.name
        # A transformer ignores what does not fill a patch, so its input is stretched to fit.
        patch = int(found[1]) if (found := re.search(r"patch(\d+)", weights.name)) else 1
        self.side = max(1, round(image_size / patch)) * patch
        config = timm.get_pretrained_cfg(weights.name) or timm.models.PretrainedCfg()
        self.normalise = Normalise(config.mean, config.std)
        self.sites: list[Site] = []
        sizing: dict[str, Any] = {"img_size": self.side} if config.fixed_input_size else {}
        try:
            self.model: Any = timm.create_model(
                weights.name,
                pretrained=True,
                pretrained_cfg_overlay={"file": str(weights.path), "custom_load": False},
                num_classes=0,
                **sizing,
            )
            _subsample_first(self.model)
            with torch.no_grad():
                self.last_width = self.eval()(torch.zeros(1, image_size, image_size, 3)).shape[1]
        except (RuntimeError, SafetensorError, AssertionError, LookupError, TypeError) as error:
            cause = " ".join(str(error).split())[:200]
            raise ScenepipeError(
                f"{weights.name} cannot run at {image_size} px with the weights in {weights.path} "
                f"({cause}). Check model.weights, or set model.image_size to "
                f"{config.input_size[-1]}, the model's own size."
            ) from None

    def read(self, feature_set: str) -> Self:
        """Give these features from now on."""
        self.sites = find_sites(self.model, feature_set)
        return self

    def widths(self, feature_set: str) -> list[int]:
        return [self.last_width, *(site.width for site in find_sites(self.model, feature_set))]

    def frozen(self) -> Self:
        """Rewrite the weights so that they give the same features in fewer steps."""
        if self.dinov2:
            fold_scales(self.model)
        return self.requires_grad_(False)

    def forward(self, pixels: Tensor) -> Tensor:
        images = self.normalise(pixels)
        if int(images.shape[-1]) != self.side:
            images = nn.functional.interpolate(images, (self.side, self.side), mode="bilinear")
        if not self.mirror:
            return self._features(images)
        plain, mirrored = self._features(torch.cat([images, images.flip(3)])).chunk(2)
        return (plain + mirrored) / 2

    def _features(self, images: Tensor) -> Tensor:
        with tapped(self.model, self.sites) as features:
            last = self._last_features(images)
        return torch.cat([last, *(features[site] for site in self.sites)], 1)

    def _last_features(self, images: Tensor) -> Tensor:
        if self.dinov2:
            return dinov2_features(self.model, images)
        if isinstance(self.model, VisionTransformer) and self.model.global_pool == "token":
            tokens = self.model.forward_features(images)
            patches = tokens[:, self.model.num_prefix_tokens :]
            return torch.cat([tokens[:, 0], patches.mean(1)], 1)
        return self.model(images)

    def batch_norms(self) -> list[nn.Module]:
        return [m for m in self.modules() if isinstance(m, nn.modules.batchnorm._BatchNorm)]

    def train(self, mode: bool = True) -> Self:
        """Pretrained batch statistics stay fixed, so any batch size and number of ranks works."""
        super().train(mode)
        for module in self.batch_norms():
            module.eval()
        return self

    def freeze_all_but(self, blocks: int) -> None:
        """Leave the last `blocks` blocks trainable, with the norms that follow them."""
        groups = group_parameters(self.model, self.model.group_matcher(), return_values=True)
        for _, parameters in sorted(groups.items(), reverse=True):
            for parameter in parameters:
                parameter.requires_grad_(blocks > 0)
            if any(parameter.ndim > 1 for parameter in parameters):  # Not a norm alone.
                blocks -= 1


def _subsample_first(model: nn.Module) -> None:
    """Turn each strided 1 x 1 convolution of few channels into a slice and a plain one.

    The result is the same, but oneDNN's gradient of the strided form crashes in channels_last.
    """

    def subsample(steps: tuple[int, ...], _module: nn.Module, inputs: tuple[Tensor]) -> Tensor:
        return inputs[0][:, :, :: steps[0], :: steps[1]]

    for module in model.modules():
        if not isinstance(module, nn.Conv2d) or module.kernel_size != (1, 1):
            continue
        if module.stride != (1, 1) and module.padding == (0, 0) and module.in_channels % 16:
            module.register_forward_pre_hook(partial(subsample, module.stride))
            module.stride = (1, 1)
