"""Rows of cells, from a sheet or from separated text, as a header and columns."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import numpy as np
import pyarrow as pa

from tercet.tables import limits
from tercet.tables.header import find_header
from tercet.tables.reading import Part, Reading, Row, batches
from tercet.tables.table import TEXT, is_blank

ID_NAME = re.compile(r"^\W*$|id|index|key|row|line|^n[or°u]|number", re.IGNORECASE)


@dataclass
class Layout:
    start: int  # the first line that may hold a row
    width: int
    header: list[str] | None
    body: list[list[str]]  # the first rows


def find_layout(sample: Sequence[Row], reading: Reading, bare_lines: bool = False) -> Layout:
    """Where the table starts and what its header is, from its first rows that are not empty."""
    for _, cells in sample:
        limits.check_columns(reading.name, len(cells))
    place = find_header(sample, reading, bare_lines)
    if place is None:
        reading.notes.append("It has no header, so its columns go by position.")
        body = [cells for _, cells in sample]
        return Layout(1, Counter(map(len, body)).most_common(1)[0][0] if body else 0, None, body)

    line, header = sample[place]
    body = [cells for _, cells in sample[place + 1 :]]
    if place:
        reading.lossless = False
        reading.notes.append(f"The header is on line {line}.")
        for above, _ in sample[:place]:
            reading.odd(above, "left out as a title above the header.")
    if _has_row_names(header, body):
        header = ["", *header]
        reading.notes.append("The header has no cell for the row numbers in the first column.")
    reading.headers = header[: filled_width(header)]
    return Layout(line + 1, len(header), header, body)


def _has_row_names(header: list[str], body: list[list[str]]) -> bool:
    """R writes a number before each row, and no name for them."""
    numbers = {row[0] for row in body if len(row) == len(header) + 1 and row[0].isdigit() and row[-1].strip()}
    return len(numbers) == len(body) > 1 and not ID_NAME.search(header[0])


def filled_width(cells: Sequence[str]) -> int:
    width = len(cells)
    while width and not cells[width - 1].strip():
        width -= 1
    return width


def grid_parts(rows: Iterable[tuple[int, list[str], Any]], layout: Layout, reading: Reading) -> Iterator[Part]:
    """The rows below the header as columns. Each is given as its line, its cells and, from a sheet, its values."""
    for batch in batches(_body(rows, layout, reading)):
        lines, cells, values = zip(*batch, strict=True)
        limits.check_sparse(reading.name, len(cells), max(map(len, cells)), sum(map(len, cells)))
        columns = trimmed([pa.array(column, TEXT) for column in zip_longest(*cells, fillvalue="")], reading)
        typed: Any = None if values[0] is None else list(zip_longest(*values))[: len(columns)]
        yield Part(columns, np.array(lines, np.int64), typed)


def trimmed(columns: list[pa.Array], reading: Reading) -> list[pa.Array]:
    """Without the last columns, if they have neither a name nor a value."""
    while len(columns) > len(reading.headers or [""]) and is_blank(columns[-1]).all():
        columns.pop()
    return columns


def _body(rows: Iterable[Any], layout: Layout, reading: Reading) -> Iterator[tuple[int, Any]]:
    header = layout.header if layout.width > 1 else None
    for row in rows:
        line, cells, _ = row
        if line < layout.start:
            continue
        if cells == header:
            reading.odd(line, "the header stands here again, and is left out.")
            continue
        joined = "".join(cells)
        # In a table of one column, an empty text is still a row to predict.
        if layout.width == 1 or (joined and not joined.isspace()):
            yield len(joined) + 16 * max(len(cells), layout.width), row
