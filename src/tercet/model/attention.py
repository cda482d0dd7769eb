"""Attention within each sequence of a packed batch: one entry point over a fast and a portable kernel."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from tercet.model.dropout import keep_mask
from tercet.model.groups import Groups
from tercet.model.hardware import has_bf16
from tercet.model.packed import Packed

Bias = Callable[[int], Tensor]  # a length to [heads, length, length]


def has_flash(device: torch.device, dtype: torch.dtype) -> bool:
    if device.type != "cuda" or dtype != torch.bfloat16:
        return False
    return has_bf16(device) and torch.backends.cuda.is_flash_attention_available()


def attend(qkv: Tensor, batch: Packed, dropout: float, window: int | None = None, bias: Bias | None = None) -> Tensor:
    """[tokens, 3, heads, width] to [tokens, heads x width]. With a window, a token sees that far to either side."""
    if bias is None and has_flash(qkv.device, qkv.dtype):
        return flash(qkv, batch, dropout, window)
    return portable(qkv, batch, dropout, window, bias)


def flash(qkv: Tensor, batch: Packed, dropout: float, window: int | None) -> Tensor:
    # The public torch.nn.attention.varlen wraps this operator, but fixes its dropout at zero.
    width = qkv.shape[-1]
    q, k, v = (F.pad(qkv, (0, -width % 8)) if width % 8 else qkv).unbind(1)
    offsets, longest = batch.offsets, batch.longest
    out = torch.ops.aten._flash_attention_forward(
        q, k, v, offsets, offsets, longest, longest, dropout, False, False,
        scale=width**-0.5, window_size_left=window, window_size_right=window,
    )[0]  # fmt: skip
    return out[..., :width].flatten(1)


def portable(qkv: Tensor, batch: Packed, dropout: float, window: int | None, bias: Bias | None) -> Tensor:
    if "groups" not in batch.cache:
        assert batch.host_offsets is not None
        batch.cache["groups"] = Groups(batch.host_offsets, qkv.shape[2], qkv.device, qkv.dtype)
    groups = batch.cache["groups"]
    results = []
    for block, part in zip(groups.blocks, groups.split(qkv), strict=True):
        mask = block.padding if bias is None else block.padding + bias(block.length)
        if window is not None and block.length > window + 1:
            steps = torch.arange(block.length, device=qkv.device)
            mask = torch.where((steps[:, None] - steps).abs() <= window, mask, -1e30)
        q, k, v = part.unbind()
        if qkv.is_cpu and qkv.requires_grad:
            results.append(_by_products(q, k, v, mask, dropout))
        else:
            results.append(F.scaled_dot_product_attention(q, k, v, mask, dropout))
    return groups.join(results)


def _by_products(q: Tensor, k: Tensor, v: Tensor, mask: Tensor, dropout: float) -> Tensor:
    """Torch's fused CPU kernel has no dropout, and its backward pass is several times slower than this."""
    weights = torch.add(mask, q @ k.mT, alpha=q.shape[-1] ** -0.5).softmax(-1)
    if not dropout:
        return weights @ v
    return (weights * keep_mask(weights, dropout)) @ v / (1 - dropout)
