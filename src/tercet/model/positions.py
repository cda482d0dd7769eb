"""Position signals that act inside attention: MPNet's bias by distance, and ModernBERT's rotation."""

import functools
import math

import torch
from torch import Tensor

from tercet.model.attention import Bias
from tercet.model.packed import Packed

FARTHEST = 128


def distance_buckets(distances: Tensor, buckets: int) -> Tensor:
    """Half of the buckets for each direction: near distances have one each, and far ones share by their logarithm."""
    half, exact, size = buckets // 2, buckets // 4, distances.abs()
    far = exact + (torch.log(size.clamp(min=1) / exact) / math.log(FARTHEST / exact) * (half - exact)).long()
    return (distances > 0) * half + torch.where(size < exact, size, far.clamp(max=half - 1))


def distance_bias(table: Tensor, dtype: torch.dtype) -> Bias:
    """The attention bias for any length, from a [buckets, heads] table. Every layer shares it."""

    @functools.cache
    def bias(length: int) -> Tensor:
        distances = torch.arange(1 - length, length, device=table.device)
        by_distance = table.index_select(0, distance_buckets(distances, len(table))).T
        return by_distance.unfold(1, length, 1).flip(1).to(dtype)

    return bias


def rotate(qkv: Tensor, batch: Packed, base: float) -> Tensor:
    """Turn each query and key by angles in proportion to its position. Values stay as they are."""
    width = qkv.shape[-1]
    if ("rotation", base) not in batch.cache:
        speeds = 1 / base ** (torch.arange(0, width, 2, device=qkv.device) / width)
        turned = torch.arange(3, device=qkv.device) < 2
        angles = batch.positions[:, None, None, None] * speeds * turned[:, None, None]
        cos, sin = angles.cos(), angles.sin()
        batch.cache["rotation", base] = torch.cat([cos, cos], -1).to(qkv), torch.cat([-sin, sin], -1).to(qkv)
    cos, sin = batch.cache["rotation", base]
    return torch.addcmul(qkv * cos, qkv.roll(width // 2, -1), sin)
