"""Attention within each sequence of a packed batch, and the position signals that act inside it."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tercet.model.groups import Groups
from tercet.model.packed import Packed

FARTHEST = 128


def distance_buckets(distances: Tensor, buckets: int) -> Tensor:
    """Half of the buckets for each direction: near distances have one each, and far ones share by their logarithm."""
    half, exact, size = buckets // 2, buckets // 4, distances.abs()
    far = exact + (torch.log(size.clamp(min=1) / exact) / math.log(FARTHEST / exact) * (half - exact)).long()
    return (distances > 0) * half + torch.where(size < exact, size, far.clamp(max=half - 1))


class DistanceBias:
    """MPNet's attention bias, from a [buckets, heads] table. Every layer of one pass shares it."""

    def __init__(self, table: Tensor, dtype: torch.dtype) -> None:
        self.table, self.dtype = table, dtype
        self._made: dict[int, Tensor] = {}

    def __call__(self, length: int) -> Tensor:
        """[heads, length, length]"""
        if length not in self._made:
            distances = torch.arange(1 - length, length, device=self.table.device)
            by_distance = self.table.index_select(0, distance_buckets(distances, len(self.table))).T
            self._made[length] = by_distance.unfold(1, length, 1).flip(1).to(self.dtype)
        return self._made[length]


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


class Attention(nn.Module):
    """With a `window`, a token sees that far to either side. `rotary` is the base of ModernBERT's rotation."""

    def __init__(self, heads: int, p: float = 0.0, window: int | None = None, rotary: float | None = None) -> None:
        super().__init__()
        self.heads, self.p, self.window, self.rotary = heads, p, window, rotary

    def forward(self, qkv: Tensor, batch: Packed, bias: DistanceBias | None = None) -> Tensor:
        """[tokens, 3 x hidden] to [tokens, hidden]."""
        qkv = qkv.view(len(qkv), 3, self.heads, -1)
        if self.rotary:
            qkv = rotate(qkv, batch, self.rotary)
        return self.attend(qkv, batch, bias, self.p if self.training else 0.0)

    def attend(self, qkv: Tensor, batch: Packed, bias: DistanceBias | None, dropout: float) -> Tensor:
        """[tokens, 3, heads, width] to [tokens, heads x width], by way of a few small padded blocks."""
        if "groups" not in batch.cache:
            assert batch.host_offsets is not None
            batch.cache["groups"] = Groups(batch.host_offsets, self.heads, qkv.device, qkv.dtype)
        groups, results = batch.cache["groups"], []
        for block, part in zip(groups.blocks, groups.split(qkv), strict=True):
            mask = block.padding if bias is None else block.padding + bias(block.length)
            if self.window is not None and block.length > self.window + 1:
                steps = torch.arange(block.length, device=qkv.device)
                mask = torch.where(
                    (steps[:, None] - steps).abs() <= self.window, mask, max(-1e30, torch.finfo(mask.dtype).min)
                )
            results.append(self.attend_block(part, mask, dropout))
        return groups.join(results)

    def attend_block(self, qkv: Tensor, mask: Tensor, dropout: float) -> Tensor:
        """[3, sequences, heads, length, width] to [sequences, heads, length, width]."""
        q, k, v = qkv.unbind()
        return F.scaled_dot_product_attention(q, k, v, mask, dropout)
