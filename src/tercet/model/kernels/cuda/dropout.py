# mypy: allow-untyped-defs, allow-incomplete-defs
# Triton reads a kernel's annotations as its own types.
"""Dropout inside a kernel. A mask is a hash of each value's place, so the backward pass makes it again."""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from tercet.model.packed import Packed

LEVELS = tl.constexpr(1 << 24)


class Draw(NamedTuple):
    """One mask, as three arguments of a kernel."""

    seed: Tensor  # from torch's generator and on the device, so that a replayed graph draws anew
    salt: int  # tells apart the masks of one batch
    threshold: int  # the rate, out of LEVELS


def draw(batch: Packed, rate: float) -> Draw:
    if not rate:
        return Draw(batch.offsets, 0, 0)  # any tensor of the seed's type
    if "seed" not in batch.cache:
        batch.cache["seed"] = torch.randint(1 << 31, (1,), dtype=torch.int32, device=batch.ids.device)
    batch.cache["draws"] = batch.cache.get("draws", 0) + 1
    return Draw(batch.cache["seed"], batch.cache["draws"], min(round(rate * LEVELS.value), LEVELS.value - 1))


@triton.jit
def _mix(x):
    """Chris Wellons's lowbias32."""
    x = (x ^ (x >> 16)) * 0x7FEB352D
    x = (x ^ (x >> 15)) * 0x846CA68B
    return x ^ (x >> 16)


@triton.jit
def mask_key(SEED, salt):
    return _mix(tl.load(SEED).to(tl.uint32) ^ _mix(salt.to(tl.uint32)))


@triton.jit
def dropout_factors(key, threshold, rows, columns):
    """0 or 1 / (1 - rate), for each row with each column. Philox would cost more than the rest of attention."""
    x = (_mix(rows.to(tl.uint32) + key) ^ _mix(columns.to(tl.uint32) + _mix(key + 1))) * 0x7FEB352D
    x = (x ^ (x >> 15)) * 0x846CA68B
    return tl.where(x >= threshold.to(tl.uint32) * 256, 1 / (1 - threshold.to(tl.float32) / LEVELS), 0.0)
