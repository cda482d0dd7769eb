"""Packed batches: the tokens of some rows end to end, with no padding."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tercet.data.tokens import Tokens


@dataclass
class Batch:
    ids: np.ndarray  # int64, one entry a token
    types: np.ndarray
    positions: np.ndarray  # from 0 in each sequence
    offsets: np.ndarray  # sequence i is tokens offsets[i] to offsets[i + 1]

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)


def pack(tokens: Tokens, rows: np.ndarray) -> Batch:
    """The given rows, in that order. The two texts of a pair that is encoded apart lie side by side."""
    sequences = (rows[:, None] * tokens.per_row + np.arange(tokens.per_row)).ravel()
    starts = tokens.offsets[sequences]
    lengths = tokens.offsets[sequences + 1] - starts
    offsets = np.concatenate([[0], lengths.cumsum()])
    positions = np.arange(offsets[-1]) - offsets[:-1].repeat(lengths)
    index = starts.repeat(lengths) + positions
    return Batch(np.asarray(tokens.ids[index], np.int64), np.asarray(tokens.types[index], np.int64), positions, offsets)


def within_budget(
    rows: np.ndarray, lengths: np.ndarray, tokens: int, most_rows: int | None = None
) -> Iterator[np.ndarray]:
    """Split rows, in order, into parts of at most so many tokens and rows. A longer row is a part by itself."""
    ends = lengths[rows].cumsum()
    start = 0
    while start < len(rows):
        before = ends[start - 1] if start else 0
        stop = max(start + 1, int(np.searchsorted(ends, before + tokens, side="right")))
        stop = min(stop, start + (most_rows or len(rows)))
        yield rows[start:stop]
        start = stop


def round_up(count: int, least: int, per_doubling: int) -> int:
    """Round up to one of a few sizes: multiples of `least`, and at most `per_doubling` sizes between n and 2n."""
    step = max(least, (1 << max(count - 1, 1).bit_length() - 1) // per_doubling)
    return -(-count // step) * step


def subset(tokens: Tokens, rows: np.ndarray) -> Tokens:
    batch = pack(tokens, rows)
    return Tokens(batch.ids, batch.types, batch.offsets, tokens.per_row, tokens.truncated[rows])


def side_by_side(parts: list[Tokens]) -> Tokens:
    """Rows that hold the sequences of each part's row in turn."""
    if len(parts) == 1:
        return parts[0]
    lengths = np.column_stack([np.diff(part.offsets).reshape(len(part), -1) for part in parts])  # [rows, sequences]
    owners = np.tile(np.arange(len(parts), dtype=np.int16).repeat([part.per_row for part in parts]), len(lengths))
    owners = owners.repeat(lengths.ravel())  # of each token
    ids, types = np.empty(len(owners), np.int32), np.empty(len(owners), np.uint8)
    for number, part in enumerate(parts):
        ids[owners == number], types[owners == number] = part.ids, part.types
    cut = np.any([part.truncated for part in parts], axis=0)
    return Tokens(ids, types, np.concatenate([[0], lengths.cumsum()]), lengths.shape[1], np.asarray(cut))
