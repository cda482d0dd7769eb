# mypy: allow-untyped-defs, allow-incomplete-defs
# Triton reads a kernel's annotations as its own types.
"""Clipping, Adam's update and the rounded copy, in one pass over the weights."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from tercet.model.kernels.cuda import LAUNCH

TILE = {"N": 1024, "num_warps": 4} | LAUNCH


def adam(
    buffers: list[Tensor], rounded: Tensor, rounds: bool, scalars: tuple[Tensor, ...], rate: float,
    decay: float, decoupled: bool, betas: tuple[float, float], epsilon: float,
) -> None:  # fmt: skip
    """`buffers` are the weights, the gradient and its two moving averages. `rounded` gets the weights if `rounds`.

    `scalars` are the count of steps, the share of the rate, what to divide the gradient by, and whether to skip.
    """
    count, decays = len(buffers[0]), (0.0, float(decay)) if decoupled else (float(decay), 0.0)
    with torch.cuda.device_of(rounded):
        arguments = *buffers, rounded, *scalars, float(rate), *decays, int(rounds), count, *betas, epsilon
        _adam[(triton.cdiv(count, TILE["N"]),)](*arguments, **TILE)


@triton.jit(do_not_specialize=["rounds"])
def _adam(
    WEIGHTS, GRADIENT, MEAN, SQUARE, ROUNDED, STEPS, FACTOR, DIVISOR, SKIP, rate, penalty, decay, rounds, count,
    beta1, beta2, epsilon, N: tl.constexpr,
):  # fmt: skip
    at = tl.program_id(0).to(tl.int64) * N + tl.arange(0, N)
    steps, step_rate, divisor, real = tl.load(STEPS), rate * tl.load(FACTOR), tl.load(DIVISOR), at < count
    weights, gradient = tl.load(WEIGHTS + at, real, 0.0), tl.load(GRADIENT + at, real, 0.0)
    mean, square = tl.load(MEAN + at, real, 0.0), tl.load(SQUARE + at, real, 0.0)
    if tl.load(SKIP) == 0:
        gradient = gradient / divisor + penalty * weights
        mean = beta1 * mean + (1 - beta1) * gradient
        square = beta2 * square + (1 - beta2) * gradient * gradient
        seen1, seen2 = 1 - tl.exp2(steps * tl.log2(beta1)), 1 - tl.exp2(steps * tl.log2(beta2))
        weights = weights * (1 - step_rate * decay) - step_rate / seen1 * mean / (tl.sqrt(square / seen2) + epsilon)
        tl.store(WEIGHTS + at, weights, real)
        tl.store(MEAN + at, mean, real)
        tl.store(SQUARE + at, square, real)
        if rounds:
            tl.store(ROUNDED + at, weights, real)
