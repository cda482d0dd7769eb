"""How large a workbook is once read. The reader holds every cell up to the farthest, and a copy of each one's text."""

import re
import zipfile
from collections.abc import Iterator
from functools import partial
from typing import IO

from tercet.tables import limits

FILLED_CELL = re.compile(rb'<(?:\w+:)?c r="([A-Z]+)(\d+)"[^>/]*>')
SHARED_CELL = re.compile(rb' t="s"[^>]*>\s*<(?:\w+:)?v>(\d+)')
Extent = tuple[int, int, int]  # rows, columns, and bytes of text


def check_workbook(file: IO[bytes], name: str) -> bool:
    """Refuse what would not fit in memory, and say whether this is an ODS file."""
    if not zipfile.is_zipfile(file):
        return False
    size = file.seek(0, 2)
    with zipfile.ZipFile(file) as archive:
        limits.check_unpacked(name, size, sum(member.file_size for member in archive.infolist()))
        is_ods = "content.xml" in archive.namelist()
        for rows, columns, text in (_ods_extents if is_ods else _excel_extents)(archive):
            limits.check_unpacked(name, size, text, rows, columns)
        return is_ods


def _excel_extents(archive: zipfile.ZipFile) -> Iterator[Extent]:
    strings = b"".join(archive.read(name) for name in archive.namelist() if name.lower().endswith("sharedstrings.xml"))
    shared, text = dict(enumerate(map(len, re.split(rb"</(?:\w+:)?si>", strings)))), 0
    for member in filter(re.compile(r"xl/worksheets/[^/]+\.xml").fullmatch, archive.namelist()):
        columns = 0
        for block in iter(partial(archive.open(member).read, 1 << 20), b""):
            text += sum(shared.get(int(index), 0) for index in SHARED_CELL.findall(block))
            cells = FILLED_CELL.findall(block)
            for letters in {letters for letters, _ in cells}:
                columns = max(columns, sum((letter - 64) * 26**place for place, letter in enumerate(letters[::-1])))
            yield int(cells[-1][1]) if cells else 0, columns, text


def _ods_extents(archive: zipfile.ZipFile) -> Iterator[Extent]:
    text = 0
    for sheet in archive.read("content.xml").split(b"</table:table>"):
        rows = columns = 0
        for row in sheet.split(b"</table:table-row>"):
            rows += (down := _repeats(b"rows", row))
            cells = row.split(b"<table:table-cell")[1:]
            if filled := [place for place, cell in enumerate(cells) if b"office:value-type" in cell]:
                columns = max(columns, sum(_repeats(b"columns", cell) for cell in cells[: filled[-1] + 1]))
                text += down * sum(_repeats(b"columns", cells[place]) * len(cells[place]) for place in filled)
                yield rows, columns, text


def _repeats(what: bytes, xml: bytes) -> int:
    return int(found[1]) if (found := re.search(rb'number-%b-repeated="(\d+)"' % what, xml)) else 1
