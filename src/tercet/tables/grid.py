"""Rows of cells, from a sheet or from separated text, as a header and columns."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from statistics import mode
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tercet.errors import TercetError
from tercet.layouts.surveys import extra_headers
from tercet.tables import limits
from tercet.tables.header import find_header
from tercet.tables.reading import Part, Reading, Row, rows_in_part
from tercet.tables.table import TEXT, is_blank
from tercet.tables.values import text_of

SAMPLE_ROWS = 200
ID_NAME = re.compile(r"^\W*$|id|index|key|row|line|^n[or°u]|number", re.IGNORECASE)


def grid_parts(rows: Iterator[Row], reading: Reading, bare_lines: bool = False, typed: bool = False) -> Iterator[Part]:
    """The rows below the header as columns. With `typed`, the cells are a sheet's values."""
    head = list(islice(rows, SAMPLE_ROWS))
    limits.check_columns(reading.name, max((len(cells) for _, cells in head), default=0))
    texts = ((line, list(map(text_of, cells))) for line, cells in head)
    sample = [(line, cells) for line, cells in texts if _filled_width(cells)]
    start, header = _header(sample, reading, bare_lines)
    width = len(header) if header else mode([len(cells) for _, cells in sample] or [1])
    size = rows_in_part(sum(len(cell) + 16 for _, cells in sample for cell in cells) // max(len(sample), 1))
    rows = chain((row for row in head if row[0] >= start), rows)
    while batch := list(islice(rows, size)):
        lines, cells = zip(*batch, strict=True)
        if set(map(len, cells)) != {width}:
            batch = [(line, _fitted(line, row, width, reading)) for line, row in batch if row]
            lines, cells = zip(*batch, strict=True) if batch else ((), ())
        flat = list(chain.from_iterable(cells))
        values = [flat[place::width] for place in range(width)]
        columns = [pa.array(list(map(text_of, one)) if typed else one, TEXT) for one in values]
        part = Part(columns, np.array(lines, np.int64), list(values) if typed else None)
        if header and width > 1 and (again := part.rows_where(pc.equal, header)).any():
            reading.odd(part.lines[again], "the header stands here again, and is left out.")
            part = part.without(again)
        # In a table of one column, an empty text is still a row to predict.
        part = part.without(part.rows_where(is_blank)) if width > 1 else part
        while len(part.cells) > len(reading.headers or [""]) and is_blank(part.cells[-1]).all():
            part.cells.pop()  # it has neither a name nor a value
        if len(part.lines):
            yield part


def _header(sample: Sequence[Row], reading: Reading, bare_lines: bool) -> tuple[int, list[str] | None]:
    """The first line that may hold a row, and the header."""
    extra, none = extra_headers([cells for _, cells in sample]), reading.options.header is False or not sample
    if none or (place := 0 if extra else find_header(sample, reading, bare_lines)) is None:
        reading.notes.append("It has no header, so its columns go by position.")
        return 1, None
    lines, header = [line for line, _ in sample], sample[place][1]
    reading.odd(lines[:place], "left out as a title above the header.")
    reading.odd(lines[1 : 1 + extra], "left out as a survey tool's second header.")
    body = [cells for _, cells in sample[place + 1 :]]
    numbers = {row[0] for row in body if len(row) == len(header) + 1 and row[0].isdigit() and row[-1].strip()}
    if len(numbers) == len(body) > 1 and not ID_NAME.search(header[0]):  # as R writes them
        header = ["", *header]
        reading.notes.append("The header has no cell for the row numbers in the first column.")
    reading.headers = header[: _filled_width(header)]
    return lines[place + extra] + 1, header


def _filled_width(cells: Sequence[str]) -> int:
    return next((width for width in range(len(cells), 0, -1) if cells[width - 1].strip()), 0)


def _fitted(line: int, cells: list[Any], width: int, reading: Reading) -> list[Any]:
    if len(cells) > width and _filled_width(cells) > width:
        raise TercetError(
            f"{reading.name}, line {line}: there are {len(cells):,} cells for {width:,} columns. Put quotation marks"
            " around a text that holds the delimiter, or give --delimiter (none for one text a line) or --quote."
        )
    if len(cells) < len(reading.headers or range(width)) and _filled_width(cells):
        reading.odd([line], "there are fewer cells than columns. The last ones are read as empty.")
    return cells[:width] + [""] * (width - len(cells))
