"""Attention within each sequence of a packed batch: one entry point over a fast and a portable kernel."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from tercet.model.dropout import keep_mask
from tercet.model.groups import Groups
from tercet.model.hardware import has_bf16
from tercet.model.packed import Packed

Bias = Callable[[int], Tensor]  # a length to [heads, length, length]
# Up to this length fp32 is the faster on a CPU: bf16 needs a kernel built for each shape, and has a slow softmax.
SHORT = 96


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
        if qkv.is_cpu and qkv.requires_grad:
            results.append(_ByProducts.apply(part, mask, dropout))
        else:
            q, k, v = part.unbind()
            results.append(F.scaled_dot_product_attention(q, k, v, mask, dropout))
    return groups.join(results)


class _ByProducts(torch.autograd.Function):
    """Attention as batched products. Torch's fused CPU kernel has no dropout, and a far slower backward pass."""

    @staticmethod
    def forward(ctx: Any, qkv: Tensor, mask: Tensor, dropout: float) -> Tensor:
        _, sequences, heads, length, width = qkv.shape
        q, k, v = inputs = qkv.flatten(1, 2).to(torch.float32 if length <= SHORT else qkv.dtype)
        scores = (q @ k.mT).view(sequences, heads, length, length)
        weights = torch.add(mask.to(q), scores, alpha=width**-0.5, out=scores).softmax(-1).flatten(0, 1)
        ctx.keep, ctx.scale = keep_mask(weights, dropout) if dropout else None, 1 / (1 - dropout)
        ctx.save_for_backward(inputs, weights)
        kept = torch.mul(weights, ctx.keep, out=scores.flatten(0, 1)) if dropout else weights
        return torch.empty_like(v).baddbmm_(kept, v, beta=0, alpha=ctx.scale).to(qkv).view(qkv.shape[1:])

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor | None, None]:
        inputs, weights = ctx.saved_tensors
        (q, k, v), result, to_out = inputs, torch.empty_like(inputs), grad.flatten(0, 1).to(inputs)
        kept = weights if ctx.keep is None else weights * ctx.keep
        result[2].baddbmm_(kept.mT, to_out, beta=0, alpha=ctx.scale)
        to_weights = to_out @ v.mT if ctx.keep is None else torch.bmm(to_out, v.mT, out=kept).mul_(ctx.keep)
        to_scores = torch._softmax_backward_data(to_weights, weights, -1, weights.dtype)
        result[0].baddbmm_(to_scores, k, beta=0, alpha=ctx.scale * q.shape[-1] ** -0.5)
        result[1].baddbmm_(to_scores.mT, q, beta=0, alpha=ctx.scale * q.shape[-1] ** -0.5)
        to_mask = ctx.scale * to_scores.unflatten(0, grad.shape[:2]) if ctx.needs_input_grad[1] else None
        return result.to(grad).view(3, *grad.shape), to_mask, None
