"""Dropout. On a CPU, drawing the masks takes a quarter of a step, so they are windows on one long random mask."""

import functools

import numpy as np
import torch
from torch import Tensor

from tercet.model.layers import Dropout

STARTS = 1 << 20


@functools.lru_cache(maxsize=8)
def _long_mask(rate: float, dtype: torch.dtype, size: int) -> Tensor:
    # Whatever its size, it begins with the same values, so a mask depends on its start alone.
    draws = np.random.default_rng(0).random(size + STARTS, np.float32)
    return torch.from_numpy(draws >= rate).to(dtype)


def keep_mask(like: Tensor, rate: float) -> Tensor:
    """Ones with probability 1 - rate, and else zeros. Where the window starts is drawn from torch's generator."""
    count = like.numel()
    start = int(torch.randint(STARTS, ()))
    size = max(1 << 22, 1 << (count - 1).bit_length())
    return _long_mask(rate, like.dtype, size)[start : start + count].view(like.shape)


class FastDropout(Dropout):
    def forward(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        if not (self.training and self.p and x.is_cpu):
            return super().forward(x, residual)
        if residual is None:
            return x * keep_mask(x, self.p) / (1 - self.p)
        return torch.addcmul(residual, x, keep_mask(x, self.p), value=1 / (1 - self.p))
