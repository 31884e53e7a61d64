"""A timm model as a function from pixels to features, with its own normalisation."""

import re
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import timm
import torch
from safetensors import SafetensorError
from timm.models import VisionTransformer, group_parameters
from torch import Tensor, nn
from torch.nn import functional

from scenepipe.core.errors import ScenepipeError
from scenepipe.models.intermediate_features import Intermediate, capturing, find_intermediates
from scenepipe.models.layers import Normalise

if TYPE_CHECKING:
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
        self.intermediates: list[Intermediate] = []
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
        self.intermediates = find_intermediates(self.model, feature_set)
        return self

    def widths(self, feature_set: str) -> list[int]:
        intermediates = find_intermediates(self.model, feature_set)
        return [self.last_width, *(each.width for each in intermediates)]

    def frozen(self) -> Self:
        """Rewrite the weights so that they give the same features in fewer steps."""
        if self.dinov2:
            _fold_scales(self.model)
        return self.requires_grad_(False)

    def forward(self, pixels: Tensor) -> Tensor:
        images = self.normalise(pixels)
        if int(images.shape[-1]) != self.side:
            images = functional.interpolate(images, (self.side, self.side), mode="bilinear")
        if not self.mirror:
            return self._features(images)
        plain, mirrored = self._features(torch.cat([images, images.flip(3)])).chunk(2)
        return (plain + mirrored) / 2

    def _features(self, images: Tensor) -> Tensor:
        with capturing(self.model, self.intermediates) as features:
            last = self._last_features(images)
        return torch.cat([last, *(features[each] for each in self.intermediates)], 1)

    def _last_features(self, images: Tensor) -> Tensor:
        if self.dinov2:
            return _dinov2_features(self.model, images)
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


def _dinov2_features(model: Any, images: Tensor) -> Tensor:
    """The class token, joined to the mean patch token from before the last block.

    The last block then has to run for the class token alone. That saves a tenth of the time, and
    the features classify as well as those of the whole block.
    """
    tokens = model._pos_embed(model.patch_embed(images))
    *blocks, last = model.blocks
    for block in blocks:
        tokens = block(tokens)
    patches = model.norm(tokens[:, model.num_prefix_tokens :]).mean(1)

    first = tokens[:, :1] + last.ls1(_first_token_attention(last.attn, last.norm1(tokens)))
    first = first + last.ls2(last.mlp(last.norm2(first)))
    return torch.cat([model.norm(first[:, 0]), patches], 1)


@torch.no_grad()
def _fold_scales(model: Any) -> None:
    """Move each block's constant factors into the weights of the layer before them."""
    for block in model.blocks:
        for layer, name in ((block.attn.proj, "ls1"), (block.mlp.fc2, "ls2")):
            gamma = getattr(block, name).gamma
            layer.weight *= gamma[:, None]
            layer.bias *= gamma
            setattr(block, name, nn.Identity())
        block.attn.fused_attn = False  # The fused form exports with two scalings, not one.


def _first_token_attention(attention: Any, tokens: Tensor) -> Tensor:
    weight, bias, width = attention.qkv.weight, attention.qkv.bias, attention.proj.in_features
    batch, heads = tokens.shape[0], (attention.num_heads, attention.head_dim)
    query = functional.linear(tokens[:, :1], weight[:width], bias[:width])
    rest = functional.linear(tokens, weight[width:], bias[width:])
    key, value = rest.reshape(batch, -1, 2, *heads).permute(2, 0, 3, 1, 4)
    query = query.reshape(batch, 1, *heads).transpose(1, 2)
    # MPS has given wrong results for inputs that are not contiguous.
    query, key, value = (each.contiguous() for each in (query, key, value))
    mixed = functional.scaled_dot_product_attention(query, key, value)
    return attention.proj(mixed.reshape(batch, 1, width))
