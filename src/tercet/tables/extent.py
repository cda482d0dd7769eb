"""How large a workbook is once unpacked. One stray value in a far corner makes the reader hold every cell up to it."""

import re
import zipfile
from collections.abc import Iterator
from functools import partial
from typing import IO

from tercet.tables import limits

DIMENSION = re.compile(rb'<(?:\w+:)?dimension ref="(?:\w+:)?([A-Z]+)(\d+)"')
FILLED_CELL = re.compile(rb'<(?:\w+:)?c r="([A-Z]+)(\d+)"[^>/]*>')
ODS_ROWS = re.compile(rb'number-rows-repeated="(\d+)"')
ODS_COLUMNS = re.compile(rb'table-cell [^>]*?number-columns-repeated="(\d+)"')


def check_workbook(file: IO[bytes], name: str) -> bool:
    """Refuse what would not fit in memory, and say whether this is an ODS file."""
    if not zipfile.is_zipfile(file):
        return False
    size = file.seek(0, 2)
    with zipfile.ZipFile(file) as archive:
        limits.check_unpacked(name, size, sum(member.file_size for member in archive.infolist()))
        for member in archive.namelist():
            if member == "content.xml" or re.fullmatch(r"xl/worksheets/[^/]+\.xml", member):
                with archive.open(member) as part:
                    for rows, columns in (_ods_extents if member == "content.xml" else _excel_extents)(part):
                        limits.check_sheet(name, rows, columns)
        return "content.xml" in archive.namelist()


def _excel_extents(sheet: IO[bytes]) -> Iterator[tuple[int, int]]:
    """The stated size counts cells that are only formatted, so a large one is not believed."""
    columns = 0
    for number, block in enumerate(iter(partial(sheet.read, 1 << 20), b"")):
        stated = DIMENSION.search(block) if number == 0 else None
        if stated and 1 < _column_number(stated[1]) * int(stated[2]) <= limits.SHEET_CELLS:
            return
        if cells := FILLED_CELL.findall(block):
            columns = max(columns, *map(_column_number, {letters for letters, _ in cells}))
            yield int(cells[-1][1]), columns


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))


def _ods_extents(content: IO[bytes]) -> Iterator[tuple[int, int]]:
    for sheet in content.read().split(b"</table:table>"):
        rows = columns = 0
        for row in sheet.split(b"</table:table-row>"):
            repeated = ODS_ROWS.search(row)
            rows += int(repeated[1]) if repeated else 1
            if (last := row.rfind(b"office:value-type")) >= 0:
                used = row[: row.find(b">", last)]
                repeats = sum(int(count) - 1 for count in ODS_COLUMNS.findall(used))
                columns = max(columns, used.count(b"<table:table-cell") + repeats)
                yield rows, columns
