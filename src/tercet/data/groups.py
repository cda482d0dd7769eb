"""Which rows belong together, and so say little more about a model than one of them does."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tercet.data.inputs import Inputs
from tercet.data.near_copies import near_copies
from tercet.data.rows import linked
from tercet.tables import Table
from tercet.tables.table import TEXT

# Beside features, a text of fewer bytes is taken for a name, such as a job's title, that unrelated rows share.
SHORT = 60


def near_copy_rows(columns: list[pa.ChunkedArray]) -> np.ndarray:
    """Number rows so that near-copies share a number. Both texts of a pair must be, in either order.

    Args:
        columns: The rows' text, or both texts of a pair.

    Returns:
        A number for each row.
    """
    texts = pa.chunked_array([chunk for column in columns for chunk in column.chunks], TEXT)
    numbers = near_copies(texts).reshape(len(columns), -1)
    return numbers.min(axis=0) * len(texts) + numbers.max(axis=0)


def only_named(inputs: Inputs) -> np.ndarray:
    """Which rows have features and a `SHORT` text, which then ties them to no other row."""
    if inputs.features is None:
        return np.zeros(len(inputs), bool)
    return np.sum([np.asarray(pc.binary_length(column)) for column in inputs.texts], axis=0) < SHORT


def near_any(columns: list[pa.ChunkedArray], others: list[pa.ChunkedArray]) -> np.ndarray:
    """Find the rows that are near-copies of any of some other rows.

    Args:
        columns: The rows' text, or both texts of a pair.
        others: The same of the other rows.

    Returns:
        A mask over the first rows.
    """
    pairs = zip(columns, others, strict=True)
    numbers = near_copy_rows([pa.chunked_array(own.chunks + other.chunks, TEXT) for own, other in pairs])
    count = len(columns[0])
    return np.isin(numbers[:count], numbers[count:])


def record_lines(table: Table) -> np.ndarray:
    """Find where each row's record starts. That is the row's own line, unless one record was spread into several.

    Args:
        table: A whole table.

    Returns:
        A line for each row.
    """
    if not table.record_starts:
        return table.lines
    starts = np.array(table.record_starts)
    return starts[np.searchsorted(starts, table.lines, "right") - 1]


def merged(groups: np.ndarray, *ties: np.ndarray) -> np.ndarray:
    """Join the groups of rows that are tied in other ways.

    Args:
        groups: A hash of each row's group.
        *ties: Further keys, each with an entry a row. Rows that share a key belong together.

    Returns:
        For each row, the least hash in its joined group, which does not depend on the rows' order.
    """
    for keys in ties:
        tied = _repeated(keys)
        if not tied.any():
            continue
        # Most rows are tied to no other, and linking them all would take as long as finding the ties.
        touched = np.flatnonzero(np.isin(groups, groups[tied]))
        unit = linked(groups[touched], keys[touched])
        firsts = np.full(unit.max() + 1, np.iinfo(np.uint64).max, np.uint64)
        np.minimum.at(firsts, unit, groups[touched])
        groups = groups.copy()
        groups[touched] = firsts[unit]
    return groups


def joining(ties: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Find the ties that join rows which are not the same anyway.

    Args:
        ties: A number for each row.
        keys: A hash for each row, which its exact copies share.

    Returns:
        The numbers whose rows have more than one hash, those with the most rows first.
    """
    tied = _repeated(ties)
    numbers, firsts, number, sizes = np.unique(ties[tied], return_index=True, return_inverse=True, return_counts=True)
    differ = np.unique(number[keys[tied] != keys[tied][firsts][number]])
    return numbers[differ[np.argsort(-sizes[differ], kind="stable")]]


def _repeated(keys: np.ndarray) -> np.ndarray:
    """Which rows share their key with another."""
    ordered = np.sort(keys)
    return np.isin(keys, ordered[1:][ordered[1:] == ordered[:-1]])
