"""A table as Tercet holds it: every cell is text, as typed."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tercet.errors import TercetError, suggest
from tercet.recipe.settings import ReadSettings

TEXT = pa.large_string()
Values: TypeAlias = pa.Array | Sequence[Any]


@dataclass
class Table:
    name: str  # for messages: the path as given, or "the data frame"
    path: Path | None
    columns: list[str]  # unique, non-empty names to refer to
    headers: list[str] | None  # the header's cells as typed; None if there is no header
    cells: list[pa.ChunkedArray]  # one a column; never null, "" where a value is missing
    lines: np.ndarray  # int64: the line, sheet row or row number at which each row starts, counting from 1
    types: dict[str, type] = field(default_factory=dict)  # columns that a typed source held as int, float or bool
    notes: list[str] = field(default_factory=list)  # how it was read
    warnings: list[str] = field(default_factory=list)  # what was odd
    # Only in streamed tables: the columns of a typed source as it held them, so that they can be written back alike.
    values: list[Values] | None = None
    options: ReadSettings = field(default_factory=ReadSettings)  # those that it was read with
    total_rows: int = 0  # of the whole source, in each streamed chunk
    record_starts: list[int] = field(default_factory=list)  # if records were spread into rows, each one's first line

    def __len__(self) -> int:
        return len(self.lines)

    def column(self, name: str) -> pa.ChunkedArray:
        if name not in self.columns:
            raise TercetError(f"{self.name} has no column {name!r}. {suggest(name, self.columns)}")
        return self.cells[self.columns.index(name)]

    def header_row(self) -> list[str]:
        return self.headers or self.columns

    def sha256(self) -> str:
        """A digest of the header and the cells, whatever the format that they were saved in."""
        digest = hashlib.sha256(json.dumps(self.headers).encode())
        for column in self.cells:
            lengths = hashlib.sha256()
            contents = hashlib.sha256()
            for chunk in filter(len, column.chunks):
                _, offsets, data = chunk.buffers()
                ends = np.frombuffer(offsets, np.int64)[chunk.offset : chunk.offset + len(chunk) + 1]
                lengths.update(np.diff(ends).astype("<i8").data)
                contents.update(data[ends[0] : ends[-1]] if data else b"")
            digest.update(lengths.digest() + contents.digest())
        return digest.hexdigest()


def unique_names(headers: Iterable[str], taken: Sequence[str] = ()) -> list[str]:
    """A name for each header cell: `column 3` for a blank one, `text (2)` for a repeat."""
    typed = [" ".join(header.split()) for header in headers]
    names: dict[str, None] = {}
    reserved = set(typed)
    used = set(taken)
    for position, header in enumerate(typed, 1):
        base = header or f"column {position}"
        name = base
        copy = 1
        while name in names or name in used or (name != header and name in reserved):
            copy += 1
            name = f"{base} ({copy})"
        names[name] = None
    return list(names)


def is_blank(cells: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """Which cells are empty, or hold only spaces."""
    empty = pc.binary_length(cells).to_numpy(zero_copy_only=False) == 0
    return empty | np.asarray(pc.utf8_is_space(cells).to_numpy(zero_copy_only=False), dtype=bool)
