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
    row_offsets: np.ndarray  # row i is sequences row_offsets[i] to row_offsets[i + 1]

    @property
    def lengths(self) -> np.ndarray:
        """The tokens in each sequence."""
        return np.diff(self.offsets)

    @property
    def rows(self) -> int:
        return len(self.row_offsets) - 1

    def between(self, first: int, last: int) -> "Batch":
        """The rows from `first` up to `last`, sharing this batch's memory."""
        row_offsets = self.row_offsets[first : last + 1]
        offsets = self.offsets[row_offsets[0] : row_offsets[-1] + 1]
        span = slice(offsets[0], offsets[-1])
        tokens = self.ids[span], self.types[span], self.positions[span]
        return Batch(*tokens, offsets - offsets[0], row_offsets - row_offsets[0])


def pack(tokens: Tokens, rows: np.ndarray) -> Batch:
    """The given rows, in that order. A row's sequences lie side by side."""
    sequences, row_offsets = spans(tokens.row_offsets, rows)
    index, offsets = spans(tokens.offsets, sequences)
    positions = np.arange(offsets[-1]) - offsets[:-1].repeat(np.diff(offsets))
    ids = np.asarray(tokens.ids[index], np.int64)
    types = np.asarray(tokens.types[index], np.int64)
    return Batch(ids, types, positions, offsets, row_offsets)


def spans(offsets: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The places that the chosen spans cover, end to end, and the spans' offsets among those places."""
    starts = offsets[chosen]
    lengths = offsets[chosen + 1] - starts
    packed = np.concatenate([[0], lengths.cumsum()])
    return np.arange(packed[-1]) + (starts - packed[:-1]).repeat(lengths), packed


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
    power_below = 1 << (max(count - 1, 1).bit_length() - 1)
    step = max(least, power_below // per_doubling)
    return -(-count // step) * step


def subset(tokens: Tokens, rows: np.ndarray) -> Tokens:
    batch = pack(tokens, rows)
    return Tokens(batch.ids, batch.types, batch.offsets, batch.row_offsets, tokens.truncated[rows], tokens.windowed)


def side_by_side(parts: list[Tokens]) -> Tokens:
    """Rows that hold the sequences of each part's row in turn."""
    if len(parts) == 1:
        return parts[0]
    # With the parts end to end, row r of part p is row p * rows + r.
    end_to_end = Tokens(
        np.concatenate([part.ids for part in parts]),
        np.concatenate([part.types for part in parts]),
        np.concatenate([[0], *(np.diff(part.offsets) for part in parts)]).cumsum(),
        np.concatenate([[0], *(np.diff(part.row_offsets) for part in parts)]).cumsum(),
        np.concatenate([part.truncated for part in parts]),
    )
    in_turn = np.arange(len(end_to_end)).reshape(len(parts), -1).T.ravel()
    sequences, row_offsets = spans(end_to_end.row_offsets, in_turn)
    index, offsets = spans(end_to_end.offsets, sequences)
    truncated = np.logical_or.reduce([part.truncated for part in parts])
    return Tokens(end_to_end.ids[index], end_to_end.types[index], offsets, row_offsets[:: len(parts)], truncated)
