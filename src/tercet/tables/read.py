"""Any source as a table, whole or in chunks."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tercet.errors import TercetError
from tercet.recipe.recipe import named_files
from tercet.recipe.settings import ReadSettings
from tercet.tables import limits
from tercet.tables.files import file_parts, folder_parts, plain_file
from tercet.tables.frames import memory_parts
from tercet.tables.layouts.sheets import ends_in_totals
from tercet.tables.reading import Part, Reading
from tercet.tables.table import TEXT, Table, is_blank, unique_names
from tercet.tables.values import python_values
from tercet.wording import from_here, listed

IN_MEMORY = {"datasets": "the data set", "builtins": "the list", "pyarrow": "the table"}


def read_table(source: Any, options: ReadSettings | None = None, *, expect: Sequence[str] = ()) -> Table:
    """The whole table, without its empty rows. `expect` names columns that help to find the header."""
    with _opened(source) as (name, path, read):
        survey = _Survey(Reading(name, options or ReadSettings(), expect), path)
        parts = (Part(part.cells, part.lines) for part in map(survey.add, read(survey.reading)))
        table = survey.table([part.without(part.rows_where(is_blank)) for part in parts])
    if not (path and ends_in_totals(table.cells)):
        return table
    warnings = [*table.warnings, f"{name}, line {table.lines[-1]}: left out as a row of totals."]
    return replace(table, cells=[one[:-1] for one in table.cells], lines=table.lines[:-1], warnings=warnings)


def stream_table(source: Any, options: ReadSettings | None = None, *, expect: Sequence[str] = ()) -> Iterator[Table]:
    """The table in one or more chunks with the same columns, notes and warnings. `-` is standard input.

    A first pass finds the columns, and any fault, before a row is handed out. A record with only empty values is a row.
    """
    with _opened(source) as (name, path, read):
        survey = _Survey(Reading(name, options or ReadSettings(), expect), path)
        parts = map(survey.add, read(survey.reading))
        first = next(parts, None)
        if sum(1 for _ in parts):
            yield from (survey.table([part]) for part in read(Reading(name, survey.reading.options, expect)))
        else:
            yield survey.table([first] if first else [])


@contextmanager
def _opened(source: Any) -> Iterator[tuple[str, Path | None, Callable[[Reading], Iterator[Part]]]]:
    """A source's name, its path, and a function that reads it from the start. A list of strings holds texts."""
    if not (paths := named_files(source)):
        name = IN_MEMORY.get(type(source).__module__.partition(".")[0], "the data frame")
        yield name, None, partial(memory_parts, list(source) if isinstance(source, Iterator) else source)
    elif len(paths) > 1:
        yield listed(paths, 3), None, partial(_joined_parts, paths)
    elif (path := Path(given := str(paths[0])).expanduser()).is_dir():
        yield given, path, partial(folder_parts, path)
    else:
        with plain_file(given) as file:
            read = partial(file_parts, file, Path(given.lower().removesuffix(".gz")).suffix)
            yield ("standard input", None, read) if given == "-" else (from_here(Path(given)), path, read)


def _joined_parts(paths: list[Any], reading: Reading) -> Iterator[Part]:
    """Several files end to end. Columns are matched by name, and each row keeps its line in its own file."""
    names: dict[str, str] = {}
    for path in paths:
        with _opened(path) as (name, _, read):
            own = Reading(name, reading.options, reading.expect, oddities=reading.oddities)
            for part in read(own):
                columns = unique_names([*(own.headers or ()), *[""] * len(part.cells)][: len(part.cells)])
                names |= {column.casefold(): column for column in columns if column.casefold() not in names}
                reading.headers = list(names.values()) if own.headers or reading.headers else None
                found = {column.casefold(): place for place, column in enumerate(columns)}
                part.values = part.values and list(map(python_values, part.values))  # the files' types may differ
                yield _arranged(part, [found.get(key, len(columns)) for key in names])
        reading.notes += own.notes


def _arranged(part: Part, places: Sequence[int]) -> Part:
    """With these columns. One that the part lacks is empty."""
    rows, width = len(part.lines), len(part.cells)
    cells = [part.cells[place] if place < width else pa.repeat(pa.scalar("", TEXT), rows) for place in places]
    values = part.values and [part.values[place] if place < width else [None] * rows for place in places]
    types = part.types or [{str}] * width
    return Part(cells, part.lines, values, [types[place] if place < width else set() for place in places])


class _Survey:
    """What all the parts of a table have in common."""

    def __init__(self, reading: Reading, path: Path | None) -> None:
        self.reading, self.path = reading, path
        self.types: list[set[type]] = []
        self.rows = self.cells = 0

    def add(self, part: Part) -> Part:
        self.types = [{*a, *b} for a, b, _ in zip_longest(self.types, part.types, part.cells, fillvalue=())]
        self.rows, self.cells = self.rows + len(part.lines), self.cells + len(part.lines) * len(part.cells)
        limits.check_columns(self.reading.name, len(self.types), self.rows, self.cells)
        for column in part.cells:
            if (sizes := np.asarray(pc.binary_length(column))).max(initial=0) > limits.CELL_BYTES:
                raise limits.too_long(self.reading.name, part.lines[sizes.argmax()])
        return part

    def table(self, parts: list[Part]) -> Table:
        reading = self.reading
        if not (width := max(len(self.types), len(reading.headers or ()))):
            raise TercetError(f"There is nothing in {reading.name}: it is empty. Give a table with at least one row.")
        headers = None if reading.headers is None else reading.headers + [""] * (width - len(reading.headers))
        columns = unique_names(headers or [""] * width)
        parts = [_arranged(part, range(width)) for part in parts]
        cells = [pa.chunked_array([part.cells[place] for part in parts], TEXT) for place in range(width)]
        lines = np.concatenate([np.zeros(0, np.int64), *(part.lines for part in parts)])
        found = zip(columns, ({float} if kinds == {int, float} else kinds for kinds in self.types), strict=False)
        types = {name: kind for name, kinds in found for kind in kinds - {str} if len(kinds) == 1}
        more = list(reading.notes), reading.warnings(), parts[0].values if parts else None, reading.options, self.rows
        return Table(reading.name, self.path, columns, headers, cells, lines, types, *more)
