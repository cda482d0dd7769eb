"""Excel and OpenDocument workbooks."""

import zipfile
import zlib
from collections.abc import Iterator
from itertools import islice
from typing import IO

import numpy as np
from python_calamine import CalamineError, CalamineWorkbook

from tercet.errors import TercetError
from tercet.layouts.sheets import pick_sheet, shown_rows
from tercet.tables.extent import check_workbook
from tercet.tables.reading import Grid, Part, Reading, rows_in_part
from tercet.tables.values import text_of, typed_part


def workbook_parts(file: IO[bytes], reading: Reading) -> Iterator[Part]:
    try:
        is_ods = check_workbook(file, reading.name)
        file.seek(0)
        book = CalamineWorkbook.from_filelike(file)
        sheet = pick_sheet(book, reading.name, reading.options.sheet, reading.expect, merged=not is_ods)
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError) as error:
        remedy = "If it has a password or is damaged, save it again; if it is a zip archive, unpack it."
        raise TercetError(f"{reading.name} cannot be opened as a workbook ({error}). {remedy}") from None
    others = ", ".join(repr(name) for name in book.sheet_names if name != sheet.name and not reading.options.sheet)
    unread = f" Its other sheets are not read: {others}. Choose one with --sheet." * bool(others)
    reading.notes.append(f"Read sheet {sheet.name!r} of {reading.name}.{unread}")
    grid = Grid(((line, list(map(text_of, values))) for line, values in shown_rows(sheet, not is_ods)), reading)
    rows = (row for row in shown_rows(sheet, not is_ods) if row[0] >= grid.start)
    while batch := list(islice(rows, rows_in_part(16 * grid.width))):
        lines, values = zip(*batch, strict=True)
        part = typed_part(list(zip(*values, strict=True)), np.array(lines), reading)
        yield from grid.tidied(Part(part.cells, part.lines, part.values))  # a sheet's 1 is a class like any other
