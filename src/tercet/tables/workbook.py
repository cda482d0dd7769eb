"""Excel and OpenDocument workbooks."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import IO

import numpy as np
from python_calamine import CalamineError, CalamineWorkbook

from tercet.errors import TercetError
from tercet.tables import limits
from tercet.tables.layouts.sheets import pick_sheet, shown_rows
from tercet.tables.reading import Grid, Part, Reading, rows_in_part
from tercet.tables.values import text_of, typed_part
from tercet.tables.write_sheet import CHOICES_SHEET

FILLED_CELL = re.compile(rb'<(?:\w+:)?c r="([A-Z]+)(\d+)"[^>/]*>')
SHARED_CELL = re.compile(rb' t="s"[^>]*>\s*<(?:\w+:)?v>(\d+)')
Extent = tuple[int, int, int]  # rows, columns, and bytes of text


def workbook_parts(file: IO[bytes], reading: Reading) -> Iterator[Part]:
    try:
        is_ods = _check_size(file, reading.name)
        file.seek(0)
        book = CalamineWorkbook.from_filelike(file)
        sheet = pick_sheet(book, reading.name, reading.options.sheet, reading.expect, merged=not is_ods)
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError) as error:
        remedy = "If it has a password or is damaged, save it again; if it is a zip archive, unpack it."
        raise TercetError(f"{reading.name} cannot be opened as a workbook ({error}). {remedy}") from None
    others = ", ".join(repr(name) for name in book.sheet_names if name not in (sheet.name, CHOICES_SHEET))
    reading.notes.append(f"Read sheet {sheet.name!r} of {reading.name}.")
    if others and not reading.options.sheet:
        reading.notes[-1] += f" Its other sheets are not read: {others}. Choose one with --sheet."
    grid = Grid(((line, list(map(text_of, values))) for line, values in shown_rows(sheet, not is_ods)), reading)
    rows = (row for row in shown_rows(sheet, not is_ods) if row[0] >= grid.start)
    while batch := list(islice(rows, rows_in_part(16 * grid.width))):
        lines, values = zip(*batch, strict=True)
        part = typed_part(list(zip(*values, strict=True)), np.array(lines), reading)
        yield from grid.tidied(Part(part.cells, part.lines, part.values))  # a sheet's 1 is a class like any other


def _check_size(file: IO[bytes], name: str) -> bool:
    """Refuse a workbook that would not fit in memory, and return whether it is an ODS file.

    calamine holds every cell up to the farthest one, and a copy of each cell's text.
    """
    if not zipfile.is_zipfile(file):
        return False
    size = file.seek(0, 2)
    with zipfile.ZipFile(file) as archive:
        limits.check_unpacked(name, size, sum(member.file_size for member in archive.infolist()))
        is_ods = "content.xml" in archive.namelist()
        extents = _ods_extents(archive) if is_ods else _excel_extents(archive)
        for rows, columns, text in extents:
            limits.check_unpacked(name, size, text, rows, columns)
        return is_ods


def _excel_extents(archive: zipfile.ZipFile) -> Iterator[Extent]:
    strings = b"".join(archive.read(name) for name in archive.namelist() if name.lower().endswith("sharedstrings.xml"))
    shared_sizes = dict(enumerate(map(len, re.split(rb"</(?:\w+:)?si>", strings))))
    text = 0
    for member in filter(re.compile(r"xl/worksheets/[^/]+\.xml").fullmatch, archive.namelist()):
        columns = 0
        for block in iter(partial(archive.open(member).read, 1 << 20), b""):
            text += sum(shared_sizes.get(int(index), 0) for index in SHARED_CELL.findall(block))
            cells = FILLED_CELL.findall(block)
            for letters in {letters for letters, _ in cells}:
                columns = max(columns, _column_number(letters))
            rows = int(cells[-1][1]) if cells else 0
            yield rows, columns, text


def _column_number(letters: bytes) -> int:
    """1 for `A`, and 27 for `AA`."""
    number = 0
    for letter in letters:
        number = 26 * number + letter - ord("A") + 1
    return number


def _ods_extents(archive: zipfile.ZipFile) -> Iterator[Extent]:
    text = 0
    for sheet in archive.read("content.xml").split(b"</table:table>"):
        rows = 0
        columns = 0
        for row in sheet.split(b"</table:table-row>"):
            down = _repeats(b"rows", row)
            rows += down
            cells = row.split(b"<table:table-cell")[1:]
            if filled := [place for place, cell in enumerate(cells) if b"office:value-type" in cell]:
                columns = max(columns, sum(_repeats(b"columns", cell) for cell in cells[: filled[-1] + 1]))
                text += down * sum(_repeats(b"columns", cells[place]) * len(cells[place]) for place in filled)
                yield rows, columns, text


def _repeats(what: bytes, xml: bytes) -> int:
    found = re.search(rb'number-%b-repeated="(\d+)"' % what, xml)
    return int(found[1]) if found else 1
