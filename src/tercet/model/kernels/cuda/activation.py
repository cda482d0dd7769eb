# mypy: allow-untyped-defs, allow-incomplete-defs
# Triton reads a kernel's annotations as its own types.
"""A linear layer's bias, the activation and its gate, in one pass each way."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from tercet.model.kernels.cuda import LAUNCH
from tercet.model.kernels.cuda.sums import sums_for
from tercet.model.layers import MLP

FORWARD = {"R": 8, "N": 256, "num_warps": 4} | LAUNCH
BACKWARD = {"R": 64, "N": 64, "num_warps": 4} | LAUNCH


def activate(mlp: MLP, x: Tensor) -> Tensor:
    """From the product of `mlp.up`, still without its bias, to the input of `mlp.down`."""
    return _Activate.apply(x, mlp.up.bias, {"KIND": mlp.activation, "GATED": mlp.gated, "C": mlp.down.in_features})


def add_rows(total: Tensor, x: Tensor) -> None:
    """total += x.sum(0)"""
    _add_rows[_grid(x, BACKWARD)](x, total, len(x), x.shape[1], **BACKWARD)


def _grid(x: Tensor, tile: dict[str, int]) -> tuple[int, int]:
    return triton.cdiv(len(x), tile["R"]), triton.cdiv(x.shape[1], tile["N"])


class _Activate(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, bias: Tensor | None, options: dict[str, Any]) -> Tensor:
        ctx.bias, ctx.options, out = bias, options, x.new_empty(len(x), options["C"])
        ctx.save_for_backward(x)
        _forward[_grid(out, FORWARD)](x, bias, out, len(x), **options, **FORWARD)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        (x,), (to_bias,) = ctx.saved_tensors, sums_for((ctx.bias,), ctx.needs_input_grad[1:2])
        to_x, grid = torch.empty_like(x), _grid(grad, BACKWARD)
        _backward[grid](x, ctx.bias, grad.contiguous(), to_x, to_bias, len(x), **ctx.options, **BACKWARD)
        return to_x, None, None


@triton.jit
def _value_and_slope(x, KIND: tl.constexpr):
    """Each activation is x times a share between 0 and 1."""
    if KIND == "gelu":
        # The normal distribution to within 1e-7 (Abramowitz and Stegun, 26.2.17), from the slope's own density.
        rise, t = 0.3989422804 * tl.exp2(-0.7213475204 * x * x), 1 / (1 + 0.2316419 * tl.abs(x))
        tail = rise * t * (0.31938153 + t * (-0.356563782 + t * (1.781477937 + t * (-1.821255978 + t * 1.330274429))))
        share = tl.where(x > 0, 1 - tail, tail)
    elif KIND == "relu":
        share, rise = tl.where(x > 0, 1.0, 0.0), 0.0
    elif KIND == "silu":
        share = tl.sigmoid(x)
        rise = share * (1 - share)
    else:  # GELU by tanh
        share = tl.sigmoid(x * (1.5957691216 + 0.0713548163 * x * x))
        rise = share * (1 - share) * (1.5957691216 + 0.2140644488 * x * x)
    return x * share, share + x * rise


@triton.jit
def _tile(count, C, R: tl.constexpr, N: tl.constexpr):
    rows, c = tl.program_id(0) * R + tl.arange(0, R)[:, None], tl.program_id(1) * N + tl.arange(0, N)
    return rows.to(tl.int64), c, (rows < count) & (c < C)[None, :]


@triton.jit
def _input(X, BIAS, at, c, real, first: tl.constexpr, C: tl.constexpr):
    x = tl.load(X + first + at, real, 0.0).to(tl.float32)
    if BIAS is not None:
        x += tl.load(BIAS + first + c, c < C, 0.0)[None, :]
    return x


@triton.jit
def _give(TO_X, TO_BIAS, grad, at, c, real, first: tl.constexpr, C: tl.constexpr):
    tl.store(TO_X + first + at, grad, real)
    if TO_BIAS is not None:
        tl.atomic_add(TO_BIAS + first + c, tl.sum(grad, 0), c < C, sem="relaxed")


@triton.jit(do_not_specialize=["count"])
def _forward(
    X, BIAS, OUT, count, KIND: tl.constexpr, GATED: tl.constexpr, C: tl.constexpr, R: tl.constexpr, N: tl.constexpr
):
    rows, c, real = _tile(count, C, R, N)
    at = rows * (2 * C if GATED else C) + c[None, :]
    out, _ = _value_and_slope(_input(X, BIAS, at, c, real, 0, C), KIND)
    if GATED:
        out *= _input(X, BIAS, at, c, real, C, C)
    tl.store(OUT + rows * C + c[None, :], out, real)


@triton.jit(do_not_specialize=["count"])
def _backward(
    X, BIAS, GRAD, TO_X, TO_BIAS, count,
    KIND: tl.constexpr, GATED: tl.constexpr, C: tl.constexpr, R: tl.constexpr, N: tl.constexpr,
):  # fmt: skip
    rows, c, real = _tile(count, C, R, N)
    at, grad = rows * (2 * C if GATED else C) + c[None, :], tl.load(GRAD + rows * C + c[None, :], real, 0.0)
    value, slope = _value_and_slope(_input(X, BIAS, at, c, real, 0, C), KIND)
    if GATED:
        slope *= _input(X, BIAS, at, c, real, C, C)
        _give(TO_X, TO_BIAS, grad * value, at, c, real, C, C)
    _give(TO_X, TO_BIAS, grad * slope, at, c, real, 0, C)


@triton.jit(do_not_specialize=["count"])
def _add_rows(X, TOTAL, count, C, R: tl.constexpr, N: tl.constexpr):
    rows, c, real = _tile(count, C, R, N)
    x = tl.load(X + rows * C + c[None, :], real, 0.0).to(tl.float32)
    tl.atomic_add(TOTAL + c, tl.sum(x, 0), c < C, sem="relaxed")
