"""Flash attention on a GPU, and attention by batched products for training on a CPU."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from tercet.model.attention import Attention, DistanceBias
from tercet.model.hardware import has_bf16
from tercet.model.kernels.dropout import keep_mask
from tercet.model.packed import Packed

# Up to this length fp32 is the faster on a CPU: bf16 needs a kernel built for each shape, and has a slow softmax.
SHORT = 96


class FastAttention(Attention):
    def attend(self, qkv: Tensor, batch: Packed, bias: DistanceBias | None, dropout: float) -> Tensor:
        if bias is None and has_flash(qkv.device, qkv.dtype):
            return flash(qkv, batch, dropout, self.window)
        if batch.has_few_tokens and not dropout and not torch.is_grad_enabled():
            return attend_as_one(qkv, self.heads, batch, bias, self.window)
        return super().attend(qkv, batch, bias, dropout)

    def attend_block(self, qkv: Tensor, mask: Tensor, dropout: float) -> Tensor:
        attend = _ByProducts.apply if qkv.is_cpu and qkv.requires_grad else super().attend_block
        return attend(qkv, mask, dropout)


def attend_as_one(
    qkv: Tensor, heads: int, batch: Packed, bias: DistanceBias | None, window: int | None = None
) -> Tensor:
    """All the tokens as one block, with a mask between the sequences. For a few, that is cheaper than sorting them."""
    if ("mask", window) not in batch.cache:
        hidden = batch.owners[:, None] != batch.owners
        if window is not None:
            hidden |= (batch.positions[:, None] - batch.positions).abs() > window
        batch.cache["mask", window] = torch.zeros(hidden.shape, dtype=qkv.dtype).masked_fill_(hidden, -torch.inf)
    mask = batch.cache["mask", window]
    tokens = qkv.shape[0]
    if bias is not None:
        mask = mask + bias(tokens)[None]
    q, k, v = qkv.reshape(1, tokens, 3, heads, -1).permute(2, 0, 3, 1, 4).unbind()  # each [1, heads, tokens, width]
    return F.scaled_dot_product_attention(q, k, v, mask).transpose(1, 2).reshape(tokens, -1)


def has_flash(device: torch.device, dtype: torch.dtype) -> bool:
    if device.type != "cuda" or dtype == torch.float32:
        return False
    return has_bf16(device) and torch.backends.cuda.is_flash_attention_available()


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
