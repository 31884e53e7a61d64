"""DINOv2's features: the class token, joined to the mean patch token from before the last block.

The last block then has to run for the class token alone. That saves a tenth of the time, and the
features classify as well as those of the whole block (docs/benchmarks.md).
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


def dinov2_features(model: Any, images: Tensor) -> Tensor:
    tokens = model._pos_embed(model.patch_embed(images))
    *blocks, last = model.blocks
    for block in blocks:
        tokens = block(tokens)
    patches = model.norm(tokens[:, model.num_prefix_tokens :]).mean(1)

    first = tokens[:, :1] + last.ls1(_first_token_attention(last.attn, last.norm1(tokens)))
    first = first + last.ls2(last.mlp(last.norm2(first)))
    return torch.cat([model.norm(first[:, 0]), patches], 1)


@torch.no_grad()
def fold_scales(model: Any) -> None:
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
