"""A table as people keep it in a spreadsheet: beside other sheets, with merged cells and a row of totals."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from python_calamine import CellError, SheetTypeEnum, SheetVisibleEnum

from tercet.errors import TercetError, suggest
from tercet.tables.layouts.header import key

TOTAL = re.compile(r"(grand )?totals?|sum|summe|gesamt|totale|итого|合计|合計", re.IGNORECASE)


def pick_sheet(book: Any, file: str, wanted: str | None, expect: Iterable[str], merged: bool) -> Any:
    """The sheet asked for, or else the only one that holds a table."""
    load = partial(book.get_sheet_by_name, load_merged_cells=merged)
    names = book.sheet_names
    if wanted is not None:
        by_name = {key(name): name for name in names} | {name: name for name in names}
        by_position = {str(place): name for place, name in enumerate(names, 1)}
        if name := by_name.get(wanted) or by_name.get(key(wanted)) or by_position.get(wanted):
            return load(name)
        raise TercetError(f"{file} has no sheet {wanted!r}. {suggest(wanted, names)}")

    shown = [one for one in book.sheets_metadata if one.visible == SheetVisibleEnum.Visible]
    sheets = [load(one.name) for one in shown if one.typ == SheetTypeEnum.WorkSheet] or [load(names[0])]
    expected = set(map(key, expect))
    sheets = [sheet for sheet in sheets if expected & _first_cells(sheet)] or sheets
    largest = max(sheets, key=lambda sheet: (sheet.width > 1 and sheet.height > 2, sheet.height * sheet.width))
    # Notes, legends and summaries are narrow or short beside the data.
    tables = [one for one in sheets if one.width >= min(2, largest.width) and 10 * one.height > largest.height]
    tables = [one for one in tables if one is largest or 2 * one.height > min(largest.height, 20)]
    if len(tables) > 1:
        listed = ", ".join(f"{one.name!r} ({one.height:,} rows)" for one in tables)
        raise TercetError(f"{file} has several sheets with tables: {listed}. Choose one with --sheet.")
    return largest


def _first_cells(sheet: Any) -> set[str]:
    return {key(cell) for row in sheet.to_python(nrows=20) for cell in row if isinstance(cell, str)}


def shown_rows(sheet: Any, merged: bool) -> Iterator[tuple[int, list[Any]]]:
    """The rows that are not empty, with their numbers, as a person sees them."""
    if sheet.start is None:
        return
    left = sheet.start[1]
    # A cell merged downwards stands for each of its rows.
    spans: dict[int, list[tuple[int, int]]] = {}
    merged_ranges = sheet.merged_cell_ranges if merged else []
    for (top, column), (bottom, right) in merged_ranges:
        if column == right and 0 <= column - left < sheet.width:
            spans.setdefault(top, []).append((column - left, bottom))
    carried: dict[int, tuple[int, Any]] = {}
    for index, row in enumerate(sheet.iter_rows(preserve_errors=True)):
        values = [value if type(value) is str else _value(value) for value in row]
        carried.update({column: (bottom, values[column]) for column, bottom in spans.get(index, [])})
        if any(value != "" for value in values):
            for column, (bottom, value) in carried.items():
                if index <= bottom:
                    values[column] = value
            yield index + 1, values


def _value(value: Any) -> Any:
    if isinstance(value, CellError):
        return value.value
    if isinstance(value, float):
        # A sheet shows fifteen digits; beyond them lies the noise of its arithmetic.
        return int(value) if value.is_integer() and abs(value) < 2**53 else float(f"{value:.15g}")
    return value


def ends_in_totals(columns: Sequence[Any]) -> bool:
    """Whether the last row of these Arrow columns is called a total, and holds the sum of one of them."""
    last = [column[-1].as_py().strip(" :") for column in columns if len(column) > 3]
    first_filled = next(filter(None, last), "")
    if not TOTAL.fullmatch(first_filled):
        return False
    for column in columns:
        try:
            *numbers, total = (float(cell.replace(",", ".").strip() or 0) for cell in column.to_pylist())
        except ValueError:
            continue
        if total > max(numbers) and math.isclose(sum(numbers), total, rel_tol=1e-3):
            return True
    return False
