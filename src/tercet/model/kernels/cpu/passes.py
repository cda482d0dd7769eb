"""The optimiser's passes over the weights. Each reads and writes memory once, whatever its precision."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from tercet.model.kernels.cpu.compiling import driver, flat, in_parallel, kernel
from tercet.model.kernels.cpu.simd import LANES, full, load, share, sqrt, store
from tercet.model.kernels.linear import InPlaceLinear, gradient

Array = np.ndarray


class HoldingLinear(InPlaceLinear):
    """If it may, it holds a step's only gradient as the product gave it, and `.grad` is neither written nor valid."""

    may_hold = False
    held: Tensor | None = None

    def release(self) -> None:
        super().release()
        self.may_hold, self.held, self._stale = False, None, False

    def clear_gradient(self) -> None:
        super().clear_gradient()
        self.held = None

    def add_gradient(self, change: Tensor) -> None:
        if not self._stale:  # torch would first make a copy of a bf16 change in fp32
            total = gradient(self.weight)
            in_parallel(_add, flat(total), flat(total if self.held is None else self.held), flat(change))
            self.held = None
        elif self.may_hold:
            self.held, self._stale = change, False
        else:
            super().add_gradient(change)


def squared_norm(x: Tensor) -> float:
    in_parallel(_squares, flat(x), sums := np.zeros(torch.get_num_threads() * LANES, np.float32))
    return float(sums.sum(dtype=np.float64))


def adam(weights: Tensor, gradient: Tensor, mean: Tensor, square: Tensor, bf16: Tensor | None, *rule: float) -> None:
    """Update the weights and their moments, and round the weights into `bf16`. For the rule, see `_adam_part`."""
    copy = np.empty(0, np.uint16) if bf16 is None else flat(bf16)
    in_parallel(_adam, flat(weights), flat(gradient), flat(mean), flat(square), copy, np.array(rule, np.float32))


@driver
def _add(parts: int, total: Array, a: Array, b: Array) -> None:
    for part in prange(parts):
        _add_part(np.int64(part), parts, total, a, b)


@driver
def _squares(parts: int, x: Array, sums: Array) -> None:
    for part in prange(parts):
        _squares_part(np.int64(part), parts, x, sums)


@driver
def _adam(parts: int, weights: Array, gradient: Array, mean: Array, square: Array, copy: Array, rule: Array) -> None:
    for part in prange(parts):
        _adam_part(np.int64(part), parts, weights, gradient, mean, square, copy, rule)


@kernel
def _add_part(part: Any, parts: int, total: Array, a: Array, b: Array) -> None:
    for at in share(part, parts, len(total)):
        store(total, at, load(a, at) + load(b, at))


@kernel
def _squares_part(part: Any, parts: int, x: Array, sums: Array) -> None:
    total = full(0.0)
    for at in share(part, parts, len(x)):
        total = total + load(x, at) * load(x, at)
    store(sums, part * LANES, total)


@kernel
def _adam_part(
    part: Any, parts: int, weights: Array, gradient: Array, mean: Array, square: Array, copy: Array, rule: Array
) -> None:
    # `penalty` adds the weights to the gradient, as Adam does, and `shrink` scales them, as AdamW does.
    clip, penalty, shrink, beta1, beta2, step_size, correction, epsilon = rule
    for at in share(part, parts, len(weights)):
        weight = load(weights, at)
        slope = load(gradient, at) * clip + weight * penalty
        first = load(mean, at) * beta1 + slope * (1 - beta1)
        second = load(square, at) * beta2 + slope * slope * (1 - beta2)
        weight = weight * shrink - first * step_size / (sqrt(second) * correction + epsilon)
        store(mean, at, first)
        store(square, at, second)
        store(weights, at, weight)
        if len(copy):
            store(copy, at, weight)
