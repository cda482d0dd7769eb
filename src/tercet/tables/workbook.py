"""Excel and OpenDocument workbooks."""

import zipfile
import zlib
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import IO, Any

import numpy as np
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from tercet.errors import TercetError, suggest
from tercet.layouts.header import key
from tercet.tables.extent import check_workbook
from tercet.tables.grid import Grid
from tercet.tables.reading import Part, Reading, Row, rows_in_part
from tercet.tables.values import text_of, typed_part


def workbook_parts(file: IO[bytes], reading: Reading) -> Iterator[Part]:
    try:
        is_ods = check_workbook(file, reading.name)
        file.seek(0)
        book = CalamineWorkbook.from_filelike(file)
        sheet = _pick(book, reading, merged=not is_ods)
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise TercetError(
            f"{reading.name} cannot be opened as a workbook ({error}). If it has a password or is damaged, save it"
            " again; if it is a zip archive, unpack it."
        ) from None
    reading.notes.append(f"Read sheet {sheet.name!r} of {reading.name}.")
    grid = Grid(((line, list(map(text_of, values))) for line, values in _rows(sheet, not is_ods)), reading)
    rows = (row for row in _rows(sheet, not is_ods) if row[0] >= grid.start)
    while batch := list(islice(rows, rows_in_part(16 * grid.width))):
        lines, values = zip(*batch, strict=True)
        part = typed_part(list(zip(*values, strict=True)), np.array(lines), reading)
        yield from grid.tidied(Part(part.cells, part.lines, part.values))  # a sheet's 1 is a class like any other


def _pick(book: CalamineWorkbook, reading: Reading, merged: bool) -> CalamineSheet:
    """The sheet asked for, or else the only one that holds a table."""
    load = partial(book.get_sheet_by_name, load_merged_cells=merged)
    names = book.sheet_names
    if (wanted := reading.options.sheet) is not None:
        by_name = {key(name): name for name in names} | {name: name for name in names}
        by_position = {str(place): name for place, name in enumerate(names, 1)}
        if name := by_name.get(wanted) or by_name.get(key(wanted)) or by_position.get(wanted):
            return load(name)
        raise TercetError(f"{reading.name} has no sheet {wanted!r}. {suggest(wanted, names)}")

    shown = [one for one in book.sheets_metadata if one.visible == SheetVisibleEnum.Visible]
    sheets = [load(one.name) for one in shown if one.typ == SheetTypeEnum.WorkSheet] or [load(names[0])]
    expected = set(map(key, reading.expect))
    sheets = [sheet for sheet in sheets if expected & _first_cells(sheet)] or sheets
    largest = max(sheets, key=lambda sheet: (sheet.width > 1 and sheet.height > 2, sheet.height * sheet.width))
    # Notes, legends and summaries are narrow or short beside the data.
    tables = [one for one in sheets if one.width >= min(2, largest.width) and 10 * one.height > largest.height]
    if len(tables := [one for one in tables if one is largest or 2 * one.height > min(largest.height, 20)]) > 1:
        listed = ", ".join(f"{one.name!r} ({one.height:,} rows)" for one in tables)
        raise TercetError(f"{reading.name} has several sheets with tables: {listed}. Choose one with --sheet.")
    if others := [repr(name) for name in names if name != largest.name]:
        reading.notes.append(f"Its other sheets are not read: {', '.join(others)}. Choose one with --sheet.")
    return largest


def _first_cells(sheet: CalamineSheet) -> set[str]:
    return {key(cell) for row in sheet.to_python(nrows=20) for cell in row if isinstance(cell, str)}


def _rows(sheet: CalamineSheet, merged: bool) -> Iterator[Row]:
    if sheet.start is None:
        return
    left = sheet.start[1]
    # A cell merged downwards stands for each of its rows.
    spans: dict[int, list[tuple[int, int]]] = {}
    for (top, column), (bottom, right) in sheet.merged_cell_ranges if merged else []:
        if column == right and 0 <= column - left < sheet.width:
            spans.setdefault(top, []).append((column - left, bottom))
    carried: dict[int, tuple[int, Any]] = {}
    rows: Iterator[list[Any]] = sheet.iter_rows(preserve_errors=True)
    for index, row in enumerate(rows):
        values = [value if type(value) is str else _value(value) for value in row]
        carried.update({column: (bottom, values[column]) for column, bottom in spans.get(index, [])})
        if any(value != "" for value in values):
            for column, (bottom, value) in carried.items():
                values[column] = value if index <= bottom else values[column]
            yield index + 1, values


def _value(value: Any) -> Any:
    if isinstance(value, CellError):
        return value.value
    if isinstance(value, float):
        # A sheet shows fifteen digits; beyond them lies the noise of its arithmetic.
        return int(value) if value.is_integer() and abs(value) < 2**53 else float(f"{value:.15g}")
    return value
