"""A packed batch on its device."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tercet.data.batches import Batch, round_up

LONG = 128  # tokens in the average token's row
FEW = 128  # tokens in a batch. Up to this, a step's overhead on a CPU is more than its arithmetic


def padded_sizes(batch: Batch, device: torch.device, least: int = 16) -> tuple[int, int, bool]:
    """The token count, the longest sequence, and whether rows are long on the whole.

    The sizes are rounded up: oneDNN builds a kernel, and CUDA a graph, for each shape. On a CPU the token count is a
    multiple of `least`.
    """
    count, lengths = len(batch.ids), batch.lengths
    tokens = round_up(count, least, 32) if device.type == "cpu" else round_up(count, 128, 16)
    filler = tokens - count if device.type == "cpu" else tokens // 8  # at most, so that it makes no more shapes
    return tokens, round_up(max(int(lengths.max()), filler), 128, 1), bool(lengths @ lengths > LONG * count)


def fill(batch: Batch, tokens: int, sequences: int) -> dict[str, np.ndarray]:
    """The arrays of `Packed` at a fixed size. Spare sequences are empty; spare tokens form one more, the filler."""
    spare, count = tokens - len(batch.ids), len(batch.offsets) - 1
    offsets = np.concatenate([batch.offsets, np.full(sequences - count, len(batch.ids)), [tokens]])
    return {
        "ids": np.concatenate([batch.ids, np.full(spare, batch.ids[0])]),
        "types": np.concatenate([batch.types, np.zeros(spare, np.int64)]),
        "positions": np.concatenate([batch.positions, np.zeros(spare, np.int64)]),
        "owners": np.arange(sequences + 1).repeat(np.diff(offsets)),
        "offsets": offsets.astype(np.int32),
    }


def to_device(array: np.ndarray, device: torch.device, into: Tensor | None = None) -> Tensor:
    # From pinned memory the copy is queued, so the host packs the next batch while this one runs.
    queued = device.type == "cuda"
    tensor = torch.from_numpy(array).pin_memory() if queued else torch.from_numpy(array)
    return tensor.to(device, non_blocking=queued) if into is None else into.copy_(tensor, non_blocking=queued)


@dataclass
class Packed:
    ids: Tensor
    types: Tensor
    positions: Tensor
    owners: Tensor  # the sequence of each token
    offsets: Tensor  # of the real sequences, then the filler
    longest: int  # no sequence is longer
    host_offsets: np.ndarray | None  # None under graph replay, where nothing may depend on them
    dtype: torch.dtype  # the precision to compute in
    long_rows: bool = False
    fused: bool = False  # the kernels of `kernels/cuda/` were checked for this kind of pass
    layers_done: int = 0  # by the states that stand in for its embedded tokens
    cache: dict[Any, Any] = field(default_factory=dict)  # what every layer would otherwise work out again

    @classmethod
    def of(
        cls,
        batch: Batch,
        device: torch.device,
        dtype: torch.dtype = torch.float32,
        fused: bool = False,
        least: int = 16,
    ) -> "Packed":
        tokens, longest, long_rows = padded_sizes(batch, device, least)
        arrays = fill(batch, tokens, len(batch.offsets) - 1)
        tensors: dict[str, Any] = {name: to_device(array, device) for name, array in arrays.items()}
        offsets = arrays["offsets"]
        return cls(
            **tensors, longest=longest, host_offsets=offsets, dtype=dtype, long_rows=long_rows, fused=fused, cache={}
        )

    @property
    def has_few_tokens(self) -> bool:
        """Whether it is so small that the way with the fewest steps is the fastest, as for one row on a CPU."""
        return self.ids.is_cpu and self.ids.numel() <= FEW

    @property
    def firsts(self) -> Tensor:
        """Where each real sequence starts. An empty one points at some token, and its result is not used."""
        return self.offsets[:-2].clamp(max=len(self.ids) - 1)
