"""Sequences of like length, laid out as a few small padded blocks for attention kernels that need rectangles."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tercet.data.batches import round_up
from tercet.model.packed import to_device

# Both are counted in attention weights.
BLOCK_COST = {"cpu": 100_000}  # what one more block costs; with more, there are fewer blocks and more padding
BLOCK_MOST = {"cpu": 1 << 19}  # the largest block; a larger one would not fit in the cache
ACCELERATOR = 1 << 24  # both of those, on any other device


@dataclass
class Block:
    sequences: int
    length: int
    padding: Tensor  # [sequences, 1, 1, length]: 0 for a real key, hugely negative for a padded one


def plan_blocks(lengths: np.ndarray, heads: int, cost: int, most: int) -> list[tuple[np.ndarray, int]]:
    """The cheapest way to cut the sequences, sorted by length, into blocks: (sequences, padded length) for each."""
    order = np.argsort(lengths, kind="stable")
    order = order[lengths[order] > 0]
    sizes, counts = np.unique([round_up(int(length), 8, 8) for length in lengths[order]], return_counts=True)
    ends = [0, *counts.cumsum().tolist()]
    # Dynamic programming: best[n] is the least cost of the n shortest sizes, with the cuts that give it.
    best: list[tuple[int, list[int]]] = [(0, [0])]
    for last, size in enumerate(sizes.tolist(), 1):
        area = heads * size * (size + 32)  # the 32 stands for copying the padded tokens in and out
        choices = [(spent + (ends[last] - ends[first]) * area + cost, cuts) for first, (spent, cuts) in enumerate(best)]
        total, cuts = min(choices)
        best.append((total, [*cuts, last]))
    blocks = []
    _, best_cuts = best[-1]
    for first, last in pairwise(best_cuts):
        size = int(sizes[last - 1])
        members = order[ends[first] : ends[last]]
        fit = max(1, most // (heads * size * size))
        blocks += [(members[start : start + fit], size) for start in range(0, len(members), fit)]
    return blocks


class Groups:
    """Moves one batch's heads between the packed order and the blocks."""

    def __init__(self, offsets: np.ndarray, heads: int, device: torch.device, dtype: torch.dtype) -> None:
        lengths = np.diff(offsets)
        tokens = int(offsets[-1])
        limits = BLOCK_COST.get(device.type, ACCELERATOR), BLOCK_MOST.get(device.type, ACCELERATOR)
        self.heads = heads
        self.blocks = []
        head = np.arange(heads)[:, None]
        part = np.arange(3)[:, None, None, None]
        inputs = []
        outputs = []
        for members, length in plan_blocks(lengths, heads, *limits):
            steps = np.arange(length)
            real = (steps < lengths[members, None])[:, None]
            token = offsets[members, None, None].astype(np.int64) + steps
            inputs.append(np.where(real, (token * 3 + part) * heads + head, -1).ravel())
            outputs.append(np.where(real, token * heads + head, -1).ravel())
            padding = np.where(real[:, None], np.float32(0), np.float32(-1e30))
            self.blocks.append(Block(len(members), length, to_device(padding, device).to(dtype)))
        self._inputs = _Order(np.concatenate(inputs), tokens * 3 * heads, device)
        self._outputs = _Order(np.concatenate(outputs), tokens * heads, device)

    def split(self, qkv: Tensor) -> list[Tensor]:
        """[tokens, 3, heads, width] to one [3, sequences, heads, length, width] for each block."""
        width = qkv.shape[-1]
        slots = _Move.apply(qkv.reshape(-1, width), self._inputs.sources, self._inputs.slots, None)
        parts = slots.split([3 * block.sequences * self.heads * block.length for block in self.blocks])
        return [p.view(3, b.sequences, self.heads, b.length, width) for p, b in zip(parts, self.blocks, strict=True)]

    def join(self, results: list[Tensor]) -> Tensor:
        """One [sequences, heads, length, width] for each block to [tokens, heads x width]."""
        width = results[0].shape[-1]
        order = self._outputs
        slots = torch.cat([result.reshape(-1, width) for result in results])
        return _Move.apply(slots, order.slots, order.sources, order.unused).view(-1, self.heads * width)


class _Order:
    """Which packed vector fills each slot of the blocks, and the other way round."""

    def __init__(self, sources: np.ndarray, count: int, device: torch.device) -> None:
        slots = np.empty(count + 1, np.int64)
        slots[sources] = np.arange(len(sources))  # unused slots, marked -1, land in the spare last entry
        self.slots = to_device(slots[:-1], device)
        self.sources = to_device(sources.clip(min=0), device)
        self.unused = to_device(np.flatnonzero(sources < 0), device)


class _Move(torch.autograd.Function):
    """Select rows. No row that matters is selected twice, so the gradient is a selection too, not a slow sum."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, index: Tensor, inverse: Tensor, unused: Tensor | None) -> Tensor:
        ctx.inverse = inverse
        ctx.unused = unused
        return x.index_select(0, index)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None, None]:
        moved = grad.contiguous().index_select(0, ctx.inverse)
        if ctx.unused is not None:
            moved.index_fill_(0, ctx.unused, 0)
        return moved, None, None, None
