# mypy: allow-untyped-defs, allow-incomplete-defs
# Triton reads a kernel's annotations as its own types.
"""A linear layer's bias, dropout, the residual and the norm, in one pass each way."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from tercet.model.kernels.cuda import LAUNCH
from tercet.model.kernels.cuda.dropout import Draw, draw, dropout_factors, mask_key
from tercet.model.kernels.cuda.sums import sums_for
from tercet.model.layers import AddNorm, LayerNorm
from tercet.model.packed import Packed

FORWARD = {"num_warps": 2} | LAUNCH
BACKWARD = {"R": 4, "num_warps": 4} | LAUNCH
PROGRAMS = 264  # of the backward pass: each adds its own sums to the weights' gradients


def normalise(
    norm: LayerNorm, x: Tensor, batch: Packed, bias: Tensor | None = None, residual: Tensor | None = None
) -> Tensor:
    """norm(residual + dropout(x + bias)), or with no residual norm(x + bias)."""
    mask = draw(batch, norm.dropout.p if isinstance(norm, AddNorm) and norm.training else 0.0)
    return _Norm.apply(x, residual, bias, norm.weight, norm.bias, norm.eps, mask, torch.is_grad_enabled())


class _Norm(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, residual: Tensor | None, bias: Tensor | None, gain: Tensor, shift: Tensor | None,
        eps: float, mask: Draw, saving: bool,
    ) -> Tensor:  # fmt: skip
        (count, width), x = x.shape, x.contiguous()
        out, scales = torch.empty_like(x), x.new_empty(count, dtype=torch.float32)
        standard = torch.empty_like(x) if saving else out
        ctx.sizes = {"C": width, "W": triton.next_power_of_2(width)}
        ctx.parameters, ctx.mask, ctx.adds = (bias, gain, shift), mask, residual is not None
        ctx.save_for_backward(standard, scales)
        residual = None if residual is None else residual.contiguous()
        arguments = x, residual, bias, gain, shift, out, standard, scales, eps, int(saving), *mask
        _forward[(count,)](*arguments, **ctx.sizes, **FORWARD)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (standard, scales), gain = ctx.saved_tensors, ctx.parameters[1]
        to_x, to_residual = torch.empty_like(standard), torch.empty_like(standard) if ctx.adds else None
        sums = sums_for(ctx.parameters, ctx.needs_input_grad[2:5])
        arguments = grad.contiguous(), standard, scales, gain, to_x, to_residual, *sums, *ctx.mask, len(grad)
        _backward[(min(PROGRAMS, triton.cdiv(len(grad), BACKWARD["R"])),)](*arguments, **ctx.sizes, **BACKWARD)
        return to_x, to_residual, *[None] * 6


@triton.jit(do_not_specialize=["saving", "salt", "threshold"])
def _forward(
    X, RESIDUAL, BIAS, GAIN, SHIFT, OUT, STANDARD, SCALES, eps, saving, SEED, salt, threshold,
    C: tl.constexpr, W: tl.constexpr,
):  # fmt: skip
    row, c = tl.program_id(0), tl.arange(0, W)
    at, real = row.to(tl.int64) * C + c, c < C
    x = tl.load(X + at, real, 0.0).to(tl.float32)
    if BIAS is not None:
        x += tl.load(BIAS + c, real, 0.0)
    if RESIDUAL is not None:
        residual = tl.load(RESIDUAL + at, real, 0.0)
        if threshold > 0:
            x *= dropout_factors(mask_key(SEED, salt), threshold, row, c)
        x += residual.to(tl.float32)
    x = tl.where(real, x - tl.sum(x) / C, 0.0)
    scale = tl.rsqrt(tl.sum(x * x) / C + eps)
    x *= scale
    if saving:
        tl.store(STANDARD + at, x, real)
        tl.store(SCALES + row, scale)
    x *= tl.load(GAIN + c, real, 0.0)
    if SHIFT is not None:
        x += tl.load(SHIFT + c, real, 0.0)
    tl.store(OUT + at, x, real)


@triton.jit(do_not_specialize=["salt", "threshold", "count"])
def _backward(
    GRAD, STANDARD, SCALES, GAIN, TO_X, TO_RESIDUAL, TO_BIAS, TO_GAIN, TO_SHIFT, SEED, salt, threshold, count,
    C: tl.constexpr, W: tl.constexpr, R: tl.constexpr,
):  # fmt: skip
    c = tl.arange(0, W)
    gain, key = tl.load(GAIN + c, c < C, 0.0)[None, :], mask_key(SEED, salt)
    to_bias, to_gain, to_shift = (
        tl.zeros((R, W), tl.float32),
        tl.zeros((R, W), tl.float32),
        tl.zeros((R, W), tl.float32),
    )
    for start in range(tl.program_id(0) * R, count, tl.num_programs(0) * R):
        rows = start + tl.arange(0, R)[:, None]
        at, real = rows.to(tl.int64) * C + c[None, :], (rows < count) & (c < C)[None, :]
        grad, x = tl.load(GRAD + at, real, 0.0).to(tl.float32), tl.load(STANDARD + at, real, 0.0).to(tl.float32)
        scale = tl.load(SCALES + rows, rows < count, 0.0)
        to_gain, to_shift, grad = to_gain + grad * x, to_shift + grad, grad * gain
        grad = (grad - (x * tl.sum(grad * x, 1)[:, None] + tl.sum(grad, 1)[:, None]) / C) * scale
        if TO_RESIDUAL is not None:
            tl.store(TO_RESIDUAL + at, grad, real)
            if threshold > 0:
                grad *= dropout_factors(key, threshold, rows, c[None, :])
        tl.store(TO_X + at, grad, real)
        to_bias += grad
    tl.atomic_add(TO_GAIN + c, tl.sum(to_gain, 0), c < C, sem="relaxed")
    if TO_SHIFT is not None:
        tl.atomic_add(TO_SHIFT + c, tl.sum(to_shift, 0), c < C, sem="relaxed")
    if TO_BIAS is not None:
        tl.atomic_add(TO_BIAS + c, tl.sum(to_bias, 0), c < C, sem="relaxed")
