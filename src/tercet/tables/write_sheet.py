"""Workbooks in which text is never a formula, a number or a link."""

import datetime
import math
import re
import tempfile
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any
from xml.sax.saxutils import escape, quoteattr

from tercet.errors import TercetError
from tercet.tables.table import Table
from tercet.tables.values import rows_of, text_of

CHOICES_SHEET = "Tercet classes"
# The most that Excel holds: rows and columns in a sheet, and characters in a cell.
ROWS = 1_048_576
COLUMNS = 16_384
CHARACTERS = 32_767
OTHER_FORMATS = "Write .csv, .jsonl or .parquet instead."

ODS_TYPE = "application/vnd.oasis.opendocument.spreadsheet"
ODF = "urn:oasis:names:tc:opendocument:xmlns"
ODS_MANIFEST = (
    f'<?xml version="1.0" encoding="UTF-8"?><manifest:manifest xmlns:manifest="{ODF}:manifest:1.0"'
    ' manifest:version="1.2">'
    f'<manifest:file-entry manifest:full-path="/" manifest:media-type="{ODS_TYPE}"/>'
    '<manifest:file-entry manifest:full-path="content.xml" manifest:media-type="text/xml"/></manifest:manifest>'
)
ODS_START = (
    f'<?xml version="1.0" encoding="UTF-8"?><office:document-content xmlns:office="{ODF}:office:1.0"'
    f' xmlns:table="{ODF}:table:1.0" xmlns:text="{ODF}:text:1.0" office:version="1.2">'
    "<office:body><office:spreadsheet>"
)
ODS_END = "</table:table></office:spreadsheet></office:body></office:document-content>"
NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


@dataclass
class DropDown:
    """What a column offers to those who fill it in. They may still type something else."""

    column: str  # as the header has it
    choices: dict[str, str]  # each with its description, or ""


def check_fits(path: Path | None, rows: int, columns: int = 1) -> None:
    """Refuse, before any work, a table of this size if `path` names a workbook that cannot hold it."""
    if path and path.suffix.lower() in (".xlsx", ".ods"):
        _check_size(rows, columns)


def _check_size(rows: int, columns: int) -> None:
    if rows >= ROWS or columns > COLUMNS:
        raise TercetError(f"A sheet holds {ROWS:,} rows and {COLUMNS:,} columns at most. {OTHER_FORMATS}")


def _sheet_rows(chunks: Iterable[Table]) -> Iterator[tuple[str, Sequence[Any]]]:
    """The header and the rows, each with its place in the source, as values that a sheet can hold exactly."""
    count = 0
    for chunk in chunks:
        if count == 0:
            yield chunk.name, chunk.header_row()
        count += len(chunk)
        _check_size(count, len(chunk.columns))
        texts = zip(*(column.to_pylist() for column in chunk.cells), strict=True)
        for line, values, cells in zip(chunk.lines, rows_of(chunk), texts, strict=True):
            row = [value if _is_exact(value) else cell for value, cell in zip(values, cells, strict=True)]
            yield f"{chunk.name}, line {line}", row


def _is_exact(value: Any) -> bool:
    if isinstance(value, datetime.date):
        return getattr(value, "tzinfo", None) is None and value.year > 1900
    return (isinstance(value, float) and math.isfinite(value)) or (isinstance(value, int) and abs(value) < 10**15)


def write_xlsx(file: IO[bytes], chunks: Iterable[Table], title: str, drop_down: DropDown | None) -> None:
    import xlsxwriter

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        book = xlsxwriter.Workbook(file, {"constant_memory": True, "tmpdir": scratch, "use_zip64": True})
        sheet = book.add_worksheet(title)
        day = book.add_format({"num_format": "yyyy-mm-dd"})
        moment = book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"})
        header: Sequence[Any] = []
        widths: dict[int, int] = {}
        for row, (where, values) in enumerate(_sheet_rows(chunks)):
            if row == 0:
                header = values
            for column, value in enumerate(values):
                if isinstance(value, datetime.date):
                    sheet.write_datetime(row, column, value, moment if isinstance(value, datetime.datetime) else day)
                elif not isinstance(value, str):
                    sheet.write(row, column, value)
                elif len(value) > CHARACTERS:
                    raise TercetError(f"{where}: an Excel cell holds {CHARACTERS:,} characters. {OTHER_FORMATS}")
                else:
                    _write_text(sheet, row, column, value)
                    if drop_down and len(value) > widths.get(column, 8):  # someone is to read this sheet
                        widths[column] = len(value)
                        sheet.set_column(column, column, min(len(value) + 2, 90))
        if drop_down:
            _write_drop_down(book, sheet, row, header.index(drop_down.column), drop_down.choices)
        try:
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None  # the OSError, as of a full disk


def _write_text(sheet: Any, row: int, column: int, text: str) -> None:
    if text.startswith("<r>") and text.endswith("</r>"):
        # XlsxWriter would take it for its own markup, and write it unescaped.
        sheet.write_rich_string(row, column, text[0], text[1], text[2:])
    elif text:
        sheet.write_string(row, column, text)


def _write_drop_down(book: Any, sheet: Any, rows: int, column: int, choices: dict[str, str]) -> None:
    """A list within the rule itself may have only 255 characters, so the choices go on a hidden sheet."""
    hidden = book.add_worksheet(CHOICES_SHEET)
    hidden.hide()
    for row, texts in enumerate([("name", "description"), *choices.items()]):
        for place, text in enumerate(texts):
            _write_text(hidden, row, place, text)
    source = f"='{CHOICES_SHEET}'!$A$2:$A${len(choices) + 1}"
    sheet.data_validation(1, column, max(rows, 1), column, {"validate": "list", "source": source, "show_error": False})
    sheet.set_column(column, column, min(40, max(map(len, choices)) + 3))
    sheet.freeze_panes(1, 0)


def write_ods(file: IO[bytes], chunks: Iterable[Table], title: str, drop_down: DropDown | None) -> None:
    """Written by hand, because the ODF libraries hold the whole document in memory."""
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("mimetype", ODS_TYPE, zipfile.ZIP_STORED)
        archive.writestr("META-INF/manifest.xml", ODS_MANIFEST)
        with archive.open("content.xml", "w") as content:
            content.write(f"{ODS_START}{_ods_drop_down(drop_down) if drop_down else ''}".encode())
            content.write(f"<table:table table:name={quoteattr(title)}><table:table-column/>".encode())
            header: Sequence[Any] = []
            for where, values in _sheet_rows(chunks):
                header = header or values
                cells = list(map(_ods_cell, values))
                if drop_down:
                    column = header.index(drop_down.column)
                    if not values[column]:
                        cells[column] = '<table:table-cell table:content-validation-name="classes"/>'
                row = "".join(cells)
                if found := NOT_XML.search(row):
                    raise TercetError(f"{where}: an ODS file cannot hold the character {found[0]!r}. {OTHER_FORMATS}")
                content.write(f"<table:table-row>{row}</table:table-row>".encode())
            content.write(ODS_END.encode())


def _ods_drop_down(drop_down: DropDown) -> str:
    choices = ";".join('"{}"'.format(NOT_XML.sub("", choice).replace('"', '""')) for choice in drop_down.choices)
    return (
        f'<table:content-validations><table:content-validation xmlns:of="{ODF}:of:1.2" table:name="classes"'
        f" table:condition={quoteattr(f'of:cell-content-is-in-list({choices})')}/></table:content-validations>"
    )


def _ods_cell(value: Any) -> str:
    text = text_of(value)
    if not text:
        return "<table:table-cell/>"
    if isinstance(value, bool):
        typed = f'"boolean" office:boolean-value="{text.lower()}"'
    elif isinstance(value, int | float):
        typed = f'"float" office:value="{text}"'
    else:
        # Paragraphs fold white space, so the exact text goes into an attribute as well.
        exact = escape(text, {'"': "&quot;", "\t": "&#9;", "\n": "&#10;", "\r": "&#13;"})
        typed = f'"string" office:string-value="{exact}"'
    paragraphs = "".join(f"<text:p>{escape(line)}</text:p>" for line in text.split("\n"))
    return f"<table:table-cell office:value-type={typed}>{paragraphs}</table:table-cell>"
