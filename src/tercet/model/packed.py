"""A packed batch on its device."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tercet.data.batches import Batch, round_up


def padded_sizes(batch: Batch, device: torch.device) -> tuple[int, int]:
    """The token count and longest sequence, rounded up: oneDNN builds a kernel, and CUDA a graph, for each shape."""
    count = len(batch.ids)
    tokens = round_up(count, 16, 32) if device.type == "cpu" else round_up(count, 128, 8)
    return tokens, round_up(max(int(batch.lengths.max()), tokens - count), 128, 1)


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


def to_device(array: np.ndarray, device: torch.device) -> Tensor:
    tensor = torch.from_numpy(array)
    # From pinned memory the copy is queued, so the host packs the next batch while this one runs.
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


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
    cache: dict[Any, Any] = field(default_factory=dict)  # what every layer would otherwise work out again

    @classmethod
    def of(cls, batch: Batch, device: torch.device, dtype: torch.dtype = torch.float32) -> "Packed":
        tokens, longest = padded_sizes(batch, device)
        arrays = fill(batch, tokens, len(batch.offsets) - 1)
        tensors = {name: to_device(array, device) for name, array in arrays.items()}
        return cls(**tensors, longest=longest, host_offsets=arrays["offsets"], dtype=dtype, cache={})

    @property
    def firsts(self) -> Tensor:
        """Where each real sequence starts. An empty one points at some token, and its result is not used."""
        return self.offsets[:-2].clamp(max=len(self.ids) - 1)
