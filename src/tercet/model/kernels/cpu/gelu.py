"""GELU. Torch's is as fast in the end, but on bf16 it has oneDNN build a kernel for every new count of tokens."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from tercet.model.kernels.cpu.compiling import driver, flat, in_parallel, kernel
from tercet.model.kernels.cpu.simd import copysign, exp, load, share, store
from tercet.model.layers import MLP


class FusedMLP(MLP):
    def forward(self, x: Tensor) -> Tensor:
        if self.gated or self.activation != "gelu":
            return super().forward(x)
        return self.down(_Gelu.apply(self.up(x)))


class _Gelu(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        ctx.save_for_backward(x)
        in_parallel(_spread, flat(x), flat(x)[:0], flat(out := torch.empty_like(x)))
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        (x,) = ctx.saved_tensors
        in_parallel(_spread, flat(x), flat(grad.contiguous()), flat(out := torch.empty_like(x)))
        return out


@driver
def _spread(parts: int, inputs: np.ndarray, grad: np.ndarray, out: np.ndarray) -> None:
    for part in prange(parts):
        _gelu(np.int64(part), parts, inputs, grad, out)


@kernel
def _gelu(part: Any, parts: int, inputs: np.ndarray, grad: np.ndarray, out: np.ndarray) -> None:
    """With an empty `grad`, GELU itself. The normal distribution's tail is Abramowitz and Stegun's 26.2.17."""
    for at in share(part, parts, len(inputs)):
        x = load(inputs, at)
        density, t = exp(x * x * -0.5) * 0.3989422804, 1 / (1 + 0.2316419 * copysign(x, 1.0))
        series = t * (0.31938153 + t * (-0.356563782 + t * (1.781477937 + t * (-1.821255978 + t * 1.330274429))))
        below = 0.5 + copysign(0.5 - density * series, x)
        store(out, at, load(grad, at) * (below + x * density) if len(grad) else x * below)
