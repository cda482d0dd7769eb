"""Any source as a table, whole or in chunks."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tercet.errors import TercetError
from tercet.recipe.recipe import files_of
from tercet.recipe.settings import ReadSettings
from tercet.tables import limits
from tercet.tables.delimited import delimited_parts
from tercet.tables.encoding import decoded, find_encoding
from tercet.tables.files import first_bytes, plain_file
from tercet.tables.frames import memory_name, memory_parts, parquet_parts
from tercet.tables.jsontext import LOOKS_LIKE_JSON, json_parts
from tercet.tables.reading import Part, Reading
from tercet.tables.table import TEXT, Table, is_blank, unique_names
from tercet.wording import listed

_NO_OPTIONS = ReadSettings.model_construct()
WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
TOTAL = re.compile(r"(grand )?totals?|sum|summe|gesamt|totale|итого|合计|合計", re.IGNORECASE)


def read_table(source: Any, options: ReadSettings | None = None, *, expect: Sequence[str] = ()) -> Table:
    """The whole table, without its empty rows. `expect` names columns that help to find the header."""
    with _opened(source) as (name, path, read):
        reading = Reading(name, options or _NO_OPTIONS, expect)
        survey = _Survey(reading, path)
        parts = [_without_empty_rows(survey.add(part)) for part in read(reading)]
    table = survey.table(parts)
    return _without_totals(table) if path else table


def stream_table(source: Any, options: ReadSettings | None = None, *, expect: Sequence[str] = ()) -> Iterator[Table]:
    """The table in one or more chunks with the same columns, notes and warnings. `-` is standard input.

    A first pass finds the columns, and any fault, before a row is handed out. A record with only empty values is a row.
    """
    with _opened(source) as (name, path, read):
        reading = Reading(name, options or _NO_OPTIONS, expect)
        survey = _Survey(reading, path)
        parts = map(survey.add, read(reading))
        first = next(parts, None)
        if sum(1 for _ in parts):
            for part in read(Reading(name, reading.options, expect)):
                yield survey.chunk(part)
        else:
            yield survey.chunk(first) if first else survey.table([])


@contextmanager
def _opened(source: Any) -> Iterator[tuple[str, Path | None, Callable[[Reading], Iterator[Part]]]]:
    """A source's name, its path, and a function that reads it from the start."""
    # A list of strings holds texts; a list of paths names files.
    if isinstance(source, str | os.PathLike) or (isinstance(source, list) and source and isinstance(source[0], Path)):
        source, *others = paths = files_of(source)
        if others:
            yield listed(paths, 3), None, partial(_joined_parts, paths)
            return
    else:
        yield memory_name(source), None, partial(memory_parts, list(source) if isinstance(source, Iterator) else source)
        return
    given = os.fspath(source)
    name, path = ("standard input", None) if given == "-" else (given, Path(given).expanduser())
    with plain_file(given, name) as file:
        yield name, path, partial(_file_parts, file, Path(given.lower().removesuffix(".gz")).suffix)


def _joined_parts(paths: list[Any], reading: Reading) -> Iterator[Part]:
    """Several files end to end. Columns are matched by name, and each row keeps its line in its own file."""
    names: dict[str, str] = {}
    for path in paths:
        with _opened(path) as (name, _, read):
            own = Reading(name, reading.options, reading.expect)
            for part in read(own):
                columns = unique_names(([*(own.headers or ())] + [""] * len(part.cells))[: len(part.cells)])
                names |= {column.casefold(): column for column in columns if column.casefold() not in names}
                reading.headers = list(names.values()) if own.headers or reading.headers else None
                places = {column.casefold(): place for place, column in enumerate(columns)}
                cells = [_column(part, places.get(key, len(columns))) for key in names]
                yield Part(cells, part.lines)
        reading.notes += own.notes + own.warnings()


def _file_parts(file: IO[bytes], suffix: str, reading: Reading) -> Iterator[Part]:
    """Go by the content: a file's name often lies."""
    start = first_bytes(file)
    if start.startswith(WORKBOOKS):
        from tercet.tables.workbook import workbook_parts

        yield from workbook_parts(file, reading)
    elif start.startswith(b"PAR1\x15"):
        yield from parquet_parts(file, reading)
    else:
        encoding = find_encoding(file, reading)
        with decoded(file, encoding, reading) as text:
            opening = text.read(4096)
            text.seek(0)
            if suffix in JSON_SUFFIXES or (suffix not in (".csv", ".tsv") and LOOKS_LIKE_JSON.match(opening)):
                yield from json_parts(text, encoding, reading)
            else:
                yield from delimited_parts(text, encoding, suffix, reading)


class _Survey:
    """What all the parts of a table have in common."""

    def __init__(self, reading: Reading, path: Path | None) -> None:
        self.reading, self.path = reading, path
        self.types: list[set[type]] = []
        self.rows = self.cells = 0

    def add(self, part: Part) -> Part:
        self.types += [set() for _ in part.cells[len(self.types) :]]
        self.rows += len(part.lines)
        self.cells += len(part.lines) * len(part.cells)
        limits.check_sparse(self.reading.name, self.rows, len(self.types), self.cells)
        for known, found in zip(self.types, part.types, strict=False):
            known |= found
        for column in part.cells:
            if column.nbytes > limits.CELL_BYTES:
                lengths = pc.binary_length(column).to_numpy()
                if lengths.max() > limits.CELL_BYTES:
                    raise limits.too_long(self.reading.name, part.lines[lengths.argmax()])
        return part

    def table(self, parts: list[Part]) -> Table:
        reading = self.reading
        width = max(len(self.types), len(reading.headers or ()))
        if not width:
            raise TercetError(f"There is nothing in {reading.name}: it is empty. Give a table with at least one row.")
        headers = None if reading.headers is None else reading.headers + [""] * (width - len(reading.headers))
        columns = unique_names(headers or [""] * width)
        cells = [pa.chunked_array([_column(part, place) for part in parts], TEXT) for place in range(width)]
        lines = np.concatenate([np.zeros(0, np.int64), *(part.lines for part in parts)])
        found = ({float} if kinds == {int, float} else kinds for kinds in self.types)
        types = {
            name: kind for name, kinds in zip(columns, found, strict=False) for kind in kinds - {str} if len(kinds) == 1
        }
        notes, warnings = list(reading.notes), reading.warnings()
        return Table(
            reading.name, self.path, columns, headers, cells, lines, types, notes, warnings, None, reading.lossless
        )

    def chunk(self, part: Part) -> Table:
        table = self.table([part])
        if part.values is not None:
            table.values = part.values + [[None] * len(table)] * (len(table.columns) - len(part.values))
        return table


def _column(part: Part, place: int) -> pa.Array:
    return part.cells[place] if place < len(part.cells) else pa.repeat(pa.scalar("", TEXT), len(part.lines))


def _without_empty_rows(part: Part) -> Part:
    empty = np.ones(len(part.lines), bool)
    for column in part.cells:
        empty &= is_blank(column)
        if not empty.any():
            return Part(part.cells, part.lines)
    return Part([column.filter(~empty) for column in part.cells], part.lines[~empty])


def _without_totals(table: Table) -> Table:
    """Leave out a last row that is called a total and holds the sum of a column."""
    last = [column[-1].as_py().strip(" :") for column in table.cells] if len(table) > 3 else []
    if not TOTAL.fullmatch(next(filter(None, last), "")):
        return table
    for column in table.cells:
        try:
            *numbers, total = (float(cell.replace(",", ".").strip() or 0) for cell in column.to_pylist())
        except ValueError:
            continue
        if total > max(numbers) and np.isclose(sum(numbers), total, rtol=1e-3):
            warning = f"{table.name}, line {table.lines[-1]}: left out as a row of totals."
            cells = [column[:-1] for column in table.cells]
            return replace(table, cells=cells, lines=table.lines[:-1], warnings=[*table.warnings, warning])
    return table
