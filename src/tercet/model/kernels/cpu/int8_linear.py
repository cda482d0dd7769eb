"""A linear layer whose three products are in int8, with fp32 master weights. It takes and gives bf16.

Each line of each operand has its own scale. A few of an encoder's channels are far larger than the rest, and would
leave the others a bit or two. So each channel loses its mean, and half of its size on a log scale moves into the
weight (Xiao et al., 2023). The first pass after the weight has changed measures the channels, and rounds the weight.
Later passes use it as it is, unless it was measured on too few tokens to stand for theirs.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from numba import njit, prange
from torch import Tensor

from tercet.model.kernels.cpu.compiling import aligned, driver, flat, in_parallel, kernel
from tercet.model.kernels.cpu.int8_matrices import (
    BLOCK,
    measure_weight_columns,
    multiply,
    parts_of,
    round_columns,
    round_rows,
    round_weight_columns,
    round_weight_rows,
    rounded_size,
)
from tercet.model.kernels.cpu.passes import HoldingLinear
from tercet.model.kernels.cpu.simd import LANES
from tercet.model.kernels.linear import gradient

Array = np.ndarray
NONE = np.empty(0, np.float32)
QUIET = 1e-3  # of the mean channel's size. A channel that is quieter in one pass may not be in the next


class RoundedWeight(NamedTuple):
    """The weight for one direction, and what must be done to each channel of the matrix that it multiplies."""

    matrix: Array
    centres: Array
    factors: Array

    @classmethod
    def empty(cls, results: int, channels: int) -> "RoundedWeight":
        return cls(aligned(rounded_size(results, channels)), np.zeros(channels, np.float32), aligned(channels))


class Int8Linear(HoldingLinear):
    """On an fp32 input it is exact, as dev scores need."""

    tokens_for_reuse: float = 256  # a weight that was rounded to suit fewer serves that pass alone
    for_output: RoundedWeight | None = None
    for_gradient: RoundedWeight | None = None

    def weight_changed(self) -> None:
        super().weight_changed()
        vars(self).update(for_output=None, for_gradient=None)

    def forward(self, x: Tensor) -> Tensor:
        if x.dtype == torch.float32 or self.in_features % BLOCK or self.out_features % BLOCK:
            return super().forward(x.float()).to(x.dtype)
        if spare := -len(x) % LANES:  # as when only each sequence's first token goes on
            return self.forward(F.pad(x, (0, 0, 0, spare)))[: len(x)]
        return _Product.apply(x.contiguous(), self.weight, self.bias, self, torch.is_grad_enabled())


class SharedInt8Linear(Int8Linear):
    """For a layer that serves every depth, as ALBERT's does. Each depth has other channels that are large."""

    tokens_for_reuse = math.inf


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, layer: Int8Linear, learning: bool) -> Tensor:
        tokens, inputs = x.shape
        outputs = len(weight)
        master = NONE
        rounded = layer.for_output
        if rounded is None:
            master = flat(weight)
            rounded = RoundedWeight.empty(outputs, inputs)
        # The input is kept for the weight's gradient already rounded, in half the memory.
        wants_columns = len(master) or (learning and weight.requires_grad)
        columns = aligned(rounded_size(inputs, tokens)) if wants_columns else NONE
        rows = aligned(rounded_size(tokens, inputs))
        out = x.new_empty(tokens, outputs)
        biases = NONE if bias is None else flat(bias)
        in_parallel(_forward, flat(out), flat(x), rows, columns, master, biases, *rounded)
        if tokens >= layer.tokens_for_reuse:
            vars(layer)["for_output"] = rounded
        ctx.saved = layer, columns
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        layer, x_columns = ctx.saved
        wants_x, wants_weight, wants_bias, *_ = ctx.needs_input_grad
        tokens = len(grad)
        outputs, inputs = layer.weight.shape
        master = NONE
        rounded = layer.for_gradient
        if rounded is None:
            master = flat(layer.weight)
            rounded = RoundedWeight.empty(inputs, outputs)
        to_x = grad.new_empty(tokens if wants_x else 0, inputs)
        to_weight = grad.new_empty(outputs if wants_weight else 0, inputs)
        to_bias = torch.empty(outputs)
        results = flat(to_x), flat(to_weight), to_bias.numpy()
        rows = aligned(rounded_size(tokens, outputs))
        columns = aligned(rounded_size(outputs, tokens))
        largest = aligned(torch.get_num_threads() * inputs)
        scratch = rows, columns, largest
        in_parallel(_backward, *results, flat(grad.contiguous()), *scratch, x_columns, master, *rounded)
        if tokens >= layer.tokens_for_reuse:
            vars(layer)["for_gradient"] = rounded
        if wants_weight:
            layer.add_gradient(to_weight)
        if wants_bias:
            gradient(layer.bias).add_(to_bias)
        return to_x if wants_x else None, None, None, None, None


@njit(error_model="numpy")
def _balance(scales: Array, factors: Array) -> Array:
    """Fill in the factors for channels with these scales, and give those for the weight, which undo them."""
    least = max(QUIET * scales.mean(), 1e-30)
    undoing = np.empty(len(scales), np.float32)
    for channel in range(len(scales)):  # every thread writes the same numbers
        undoing[channel] = np.sqrt(max(scales[channel], least))
        factors[channel] = 1 / undoing[channel]
    return undoing


@driver
def _forward(
    parts: int, out: Array, x: Array, rows: Array, columns: Array, master: Array, bias: Array,
    weight: Array, centres: Array, factors: Array,
) -> None:  # fmt: skip
    for phase in range(3):  # each needs what all the threads did in the one before
        for part in prange(parts):
            _forward_part(phase, np.int64(part), parts, out, x, rows, columns, master, bias, weight, centres, factors)


@kernel
def _forward_part(
    phase: int, part: Any, parts: int, out: Array, x: Array, rows: Array, columns: Array, master: Array, bias: Array,
    weight: Array, centres: Array, factors: Array,
) -> None:  # fmt: skip
    """Given the `master` weight, it rounds that too, to suit this input."""
    inputs = len(factors)
    outputs = len(out) // (len(x) // inputs)
    if phase == 0 and len(columns):
        round_columns(part, parts, columns, x, np.bool_(False), np.empty(inputs, np.float32))
    if phase == 1:
        if len(master):
            _, scales, means = parts_of(columns, inputs)
            for channel in range(inputs):
                centres[channel] = means[channel]
            round_weight_rows(part, parts, weight, master, bias, centres, _balance(scales, factors))
        round_rows(part, parts, rows, x, centres, factors)
    if phase == 2:
        multiply(part, parts, out, rows, weight, outputs, bias[:0])


@driver
def _backward(
    parts: int, to_x: Array, to_weight: Array, to_bias: Array, grad: Array, rows: Array, columns: Array,
    largest: Array, x_columns: Array, master: Array, weight: Array, centres: Array, factors: Array,
) -> None:  # fmt: skip
    for phase in range(4):
        for part in prange(parts):
            _backward_part(
                phase, np.int64(part), parts, to_x, to_weight, to_bias, grad, rows, columns,
                largest, x_columns, master, weight, centres, factors,
            )  # fmt: skip


@kernel
def _backward_part(
    phase: int, part: Any, parts: int, to_x: Array, to_weight: Array, to_bias: Array, grad: Array, rows: Array,
    columns: Array, largest: Array, x_columns: Array, master: Array, weight: Array, centres: Array, factors: Array,
) -> None:  # fmt: skip
    """Given the `master` weight, it rounds that too, to suit this gradient. A result that is not wanted is empty."""
    inputs = len(largest) // parts
    scales = parts_of(columns, len(factors))[1]
    if phase == 0:
        round_columns(part, parts, columns, grad, np.bool_(True), to_bias)
    if phase == 1:
        if len(master):
            measure_weight_columns(part, parts, largest, master, _balance(scales, factors))
        round_rows(part, parts, rows, grad, centres, factors)
    if phase == 2 and len(master):
        round_weight_columns(part, parts, weight, master, _balance(scales, factors), largest)
    if phase == 3:
        if len(to_x):
            multiply(part, parts, to_x, rows, weight, inputs, to_bias[:0])
        if len(to_weight):
            multiply(part, parts, to_weight, columns, x_columns, inputs, to_bias)
