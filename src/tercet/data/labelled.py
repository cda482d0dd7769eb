"""The rows of one or more tables, read as texts and label cells."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from tercet.data.task import Rows, row_keys
from tercet.data.task_types import Regression, TaskType
from tercet.errors import TercetError
from tercet.recipe.recipe import files_of
from tercet.recipe.settings import ReadSettings
from tercet.schema.cells import Cells, matches
from tercet.schema.columns import resolve, text_columns
from tercet.schema.label_column import label_column
from tercet.schema.labels import Targets, encode
from tercet.tables import Table, read_table
from tercet.tables.table import TEXT, is_blank
from tercet.wording import counted, listed, on_lines, quoted


@dataclass
class Remarks:
    """What the user is told. With `strict` off, a fault that `check` can work around is only a warning."""

    strict: bool = True
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def refuse(self, message: str) -> None:
        if self.strict:
            raise TercetError(message)
        self.warnings.append(f"{message} Training will not start until then.")


def read_tables(source: Any, options: ReadSettings, specs: Sequence[str], remarks: Remarks) -> list[Table]:
    """The tables of a source, which may be read already. `specs`, the columns to expect, help to find the header."""
    read = isinstance(source, list) and source and isinstance(source[0], Table)
    expect = [name for spec in specs for name in {spec, *spec.split("+"), spec.rpartition(":")[0]} if name]
    tables = [
        item if isinstance(item, Table) else read_table(item, options, expect=sorted(expect))
        for item in (source if read else files_of(source))
    ]
    for table in tables:
        if not len(table):
            raise TercetError(f"{table.name} has no rows.")
        remarks.notes += table.notes
        remarks.warnings += table.warnings
    return tables


class Labelled:
    """Tables end to end, less the rows that have no text. `first` is the first table's index among the sources."""

    def __init__(self, tables: list[Table], specs: list[list[str]], first: int = 0) -> None:
        self.tables, self.specs, self.first = tables, specs, first
        self.name = listed(table.name for table in tables)
        texts = [_stacked(parts) for parts in zip(*map(text_columns, tables, specs), strict=True)]
        self._lines = np.concatenate([table.lines for table in tables])
        self._sources = np.repeat(np.arange(len(tables), dtype=np.int16), [len(table) for table in tables])
        self._has_text = ~np.any([is_blank(column) for column in texts], axis=0)
        self._kept = np.flatnonzero(self._has_text)
        self.texts = [_filtered(column, self._has_text) for column in texts]
        if not len(self):
            raise TercetError(f"No row of {self.name} has text in {quoted(specs[0])}. Name the text with --text COL.")

    def __len__(self) -> int:
        return len(self._kept)

    def cells(self, specs: list[str]) -> Cells:
        """One column, given its spec in each table."""
        column = _filtered(_stacked(list(map(label_column, self.tables, specs))), self._has_text)
        return Cells.of(column, self.tables[0].options.decimal)

    def groups(self, spec: str) -> np.ndarray:
        return row_groups(self.tables, spec, self._sources[self._kept], self._lines[self._kept])

    def rows(self, targets: Targets, chosen: np.ndarray) -> Rows:
        chosen = chosen & targets.labelled
        kept = self._kept[chosen]
        sources = self._sources[kept] + np.int16(self.first)
        return Rows(self.chosen_texts(chosen), targets.values[chosen], self._lines[kept], sources)

    def chosen_texts(self, chosen: np.ndarray) -> list[pa.ChunkedArray]:
        return [_filtered(column, chosen) for column in self.texts]

    def where(self, chosen: np.ndarray) -> str:
        """`FILE, lines 3 and 9`, for the chosen rows."""
        return self._place(self._kept[chosen])

    def _place(self, rows: np.ndarray) -> str:
        sources, lines = self._sources[rows], self._lines[rows]
        return "; ".join(f"{self.tables[own].name}, {on_lines(lines[sources == own])}" for own in np.unique(sources))

    def targets(
        self, task_type: TaskType, cells: Cells, label: str, remarks: Remarks, remedy: str = ""
    ) -> tuple[Targets, int]:
        """The targets, and the number of rows skipped. Those rows are named, and so are unknown labels."""
        targets = encode(task_type, cells)
        if isinstance(task_type, Regression) and (number := cells.ambiguous_number()):
            remarks.refuse(
                f"{self.where(matches(cells.values, ',')[cells.index])}: {label!r} holds numbers such as {number!r},"
                " whose comma may part thousands or decimals. Give the decimal mark: --decimal . or --decimal ,"
            )
        if targets.unknown.any():
            assert not isinstance(task_type, Regression)
            remarks.refuse(
                f"{self.where(targets.unknown)}: {label!r} holds {_values(cells, targets.unknown)}, which the"
                f" training rows never do. They have {quoted(task_type.labels, 12)}. Correct or remove those rows,"
                f" or {remedy or 'add training rows with that label'}."
            )
        what = "a number" if isinstance(task_type, Regression) else "a label"
        if not targets.labelled.any():
            raise TercetError(f"No row of {self.name} has {what} in {label!r}. Name the label with --label COL[:KIND].")
        if len(textless := np.flatnonzero(~self._has_text)):
            remarks.warnings.append(f"Skipped {counted(len(textless), 'row')} with no text: {self._place(textless)}.")
        blank = matches(cells.values, r"^(\[\s*\])?$")[cells.index] & ~targets.labelled
        if blank.any():
            remarks.warnings.append(f"Skipped {counted(blank.sum(), 'row')} with no {label!r}: {self.where(blank)}.")
        if (odd := ~targets.labelled & ~targets.unknown & ~blank).any():
            remarks.warnings.append(
                f"Skipped {counted(odd.sum(), 'row')} whose {label!r} is not {what} ({_values(cells, odd)}):"
                f" {self.where(odd)}."
            )
        return targets, len(self._has_text) - int(targets.labelled.sum())


def row_groups(tables: list[Table], spec: str, sources: np.ndarray, lines: np.ndarray) -> np.ndarray:
    """A number for the group of the row at each of these places in the tables; -1 for none."""
    keys = [row_keys(np.full(len(table), number), table.lines) for number, table in enumerate(tables)]
    column = _stacked([text_columns(table, [resolve(table, spec)])[0] for table in tables])
    return Cells.of(column.take(np.searchsorted(np.concatenate(keys), row_keys(sources, lines)))).classes()


def _values(cells: Cells, rows: np.ndarray) -> str:
    return quoted(cells.values.take(np.unique(cells.index[rows])[:1000]).to_pylist(), 5)


def _stacked(columns: Sequence[pa.ChunkedArray]) -> pa.ChunkedArray:
    return pa.chunked_array([chunk for column in columns for chunk in column.chunks], TEXT)


def _filtered(column: pa.ChunkedArray, chosen: np.ndarray) -> pa.ChunkedArray:
    return column if chosen.all() else column.filter(chosen)
