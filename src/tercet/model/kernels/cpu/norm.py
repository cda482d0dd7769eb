"""Dropout, the residual and layer norm in one pass over each token. The backward pass hashes the same dropout."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from tercet.model.kernels.cpu.compiling import driver, flat, in_parallel, kernel
from tercet.model.kernels.cpu.simd import LANES, broadcast, first, full, kept, lane_sum, load, sqrt, store
from tercet.model.layers import AddNorm

Array = np.ndarray


class FusedAddNorm(AddNorm):
    def forward(self, x: Tensor, residual: Tensor) -> Tensor:  # type: ignore[override]
        if self.bias is None or x.shape[1] % LANES:
            return super().forward(x, residual)
        dropout = float(self.dropout.p) if self.training else 0.0
        seed = int(torch.randint(1 << 32, ())) if dropout else 0
        return _AddNorm.apply(x.contiguous(), residual.contiguous(), self.weight, self.bias, self.eps, dropout, seed)


class _AddNorm(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, residual: Tensor, weight: Tensor, bias: Tensor, eps: float, dropout: float, seed: int
    ) -> Tensor:
        out = torch.empty_like(x)
        normed = flat(torch.empty_like(x))
        per_spread = np.empty(len(x), np.float32)
        results = flat(out), normed, per_spread
        in_parallel(_forward, *results, flat(x), flat(residual), flat(weight), flat(bias), eps, dropout, seed)
        ctx.saved = normed, per_spread, flat(weight), dropout, seed
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        grad = grad.contiguous()
        to_x = torch.empty_like(grad)
        to_residual = torch.empty_like(grad)
        to_parameters = torch.zeros(torch.get_num_threads(), 2, grad.shape[1])  # each thread adds up its own
        in_parallel(_backward, flat(to_x), flat(to_residual), flat(to_parameters), flat(grad), *ctx.saved)
        to_weight, to_bias = to_parameters.sum(0)
        return to_x, to_residual, to_weight, to_bias, None, None, None


@driver
def _forward(
    parts: int, out: Array, normed: Array, per_spread: Array, x: Array, residual: Array, weight: Array, bias: Array,
    eps: float, dropout: float, seed: int,
) -> None:  # fmt: skip
    for part in prange(parts):
        _forward_part(np.int64(part), parts, out, normed, per_spread, x, residual, weight, bias, eps, dropout, seed)


@kernel
def _forward_part(
    part: Any, parts: int, out: Array, normed: Array, per_spread: Array, x: Array, residual: Array, weight: Array,
    bias: Array, eps: float, dropout: float, seed: int,
) -> None:  # fmt: skip
    """`normed` gets each token with a mean of zero and a spread of one, and `per_spread` what it was multiplied by."""
    width = len(weight)
    tokens = len(per_spread)
    boost = 1 / (1 - dropout)
    threshold = int(dropout * 2.0**32)
    summed = np.empty(width, np.float32)
    for token in range(tokens * part // parts, tokens * (part + 1) // parts):
        start = token * width
        total = squares = full(0.0)
        for column in range(0, width, LANES):
            change = load(x, start + column)
            if threshold:
                change = kept(seed + start + column, threshold, change * boost)
            value = load(residual, start + column) + change
            store(summed, column, value)
            total = total + value
        mean = lane_sum(total) / width
        for column in range(0, width, LANES):
            centred = load(summed, column) - mean
            squares = squares + centred * centred
        factor = 1 / sqrt(lane_sum(squares) / width + eps)
        per_spread[token] = first(factor)
        for column in range(0, width, LANES):
            value = (load(summed, column) - mean) * factor
            store(normed, start + column, value)
            store(out, start + column, value * load(weight, column) + load(bias, column))


@driver
def _backward(
    parts: int, to_x: Array, to_residual: Array, to_parameters: Array, grad: Array, normed: Array, per_spread: Array,
    weight: Array, dropout: float, seed: int,
) -> None:  # fmt: skip
    for part in prange(parts):
        _backward_part(
            np.int64(part), parts, to_x, to_residual, to_parameters, grad, normed, per_spread, weight, dropout, seed
        )


@kernel
def _backward_part(
    part: Any, parts: int, to_x: Array, to_residual: Array, to_parameters: Array, grad: Array, normed: Array,
    per_spread: Array, weight: Array, dropout: float, seed: int,
) -> None:  # fmt: skip
    width = len(weight)
    tokens = len(per_spread)
    boost = 1 / (1 - dropout)
    threshold = int(dropout * 2.0**32)
    to_weight = 2 * part * width
    to_bias = to_weight + width
    for token in range(tokens * part // parts, tokens * (part + 1) // parts):
        start = token * width
        total = along = full(0.0)
        for column in range(0, width, LANES):
            slope = load(grad, start + column)
            value = load(normed, start + column)
            store(to_parameters, to_weight + column, load(to_parameters, to_weight + column) + slope * value)
            store(to_parameters, to_bias + column, load(to_parameters, to_bias + column) + slope)
            total = total + slope * load(weight, column)
            along = along + slope * load(weight, column) * value
        # The norm ignores a shift and a stretch of its input, so the gradient has neither.
        shift = lane_sum(total) / width
        stretch = lane_sum(along) / width
        factor = broadcast(per_spread, token)
        for column in range(0, width, LANES):
            slope = load(grad, start + column) * load(weight, column)
            slope = (slope - shift - stretch * load(normed, start + column)) * factor
            store(to_residual, start + column, slope)
            store(to_x, start + column, kept(seed + start + column, threshold, slope * boost))
