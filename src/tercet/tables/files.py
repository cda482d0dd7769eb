"""From a path to plain bytes, and on to the reader of their format."""

import gzip
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO

from tercet.errors import TercetError, suggest
from tercet.opened import STANDARD_INPUT, record_read
from tercet.tables import limits
from tercet.tables.delimited import delimited_parts
from tercet.tables.encoding import decoded
from tercet.tables.frames import parquet_parts, record_parts, spread_rows
from tercet.tables.jsontext import ARRAY_OF_ROWS, JSON, json_values
from tercet.tables.layouts.documents import json_rows
from tercet.tables.layouts.fasttext import fasttext_rows, is_fasttext
from tercet.tables.layouts.folders import folder_rows
from tercet.tables.layouts.rasa import rasa_rows
from tercet.tables.layouts.trees import is_treebank, phrase_rows
from tercet.tables.reading import Part, Reading

GZIP_START = b"\x1f\x8b"
WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # a zip archive, and Excel's old binary format
PARQUET_START = b"PAR1\x15"


@contextmanager
def plain_file(source: str) -> Iterator[IO[bytes]]:
    """The source's bytes in a file that can be read twice. Pipes and gzip go through a scratch file."""
    if source != "-" and not (path := Path(source).expanduser()).exists():
        beside = sorted(other.name for other in path.parent.glob(f"*{path.suffix}")) if path.suffix else []
        hint = suggest(path.name, beside[:20]) if beside else "Check the path."
        raise TercetError(f"There is no file {path}. {hint}")
    record_read(STANDARD_INPUT if source == "-" else path)
    with ExitStack() as stack:
        file: IO[bytes] = sys.stdin.buffer if source == "-" else stack.enter_context(path.open("rb"))
        if source == "-" or not file.seekable():
            pipe = file
            file = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(pipe, file)
        size = file.seek(0, 2)
        file.seek(0)
        start = file.read(2)
        file.seek(0)
        if start == GZIP_START:
            packed = stack.enter_context(gzip.open(file))
            file = stack.enter_context(tempfile.TemporaryFile())
            try:
                while file.write(packed.read(1 << 16)):
                    limits.check_unpacked(source, size, file.tell())
            except (gzip.BadGzipFile, EOFError, zlib.error) as error:
                raise TercetError(f"{source} is a damaged or incomplete gzip file ({error}). Get a new copy.") from None
        yield file


def file_parts(file: IO[bytes], suffix: str, reading: Reading) -> Iterator[Part]:
    """Read a file in the format that its content shows, since a file's name is often wrong."""
    file.seek(0)
    start = file.read(8)
    if start.startswith(WORKBOOK_STARTS):
        from tercet.tables.workbook import workbook_parts

        return workbook_parts(file, reading)
    if start.startswith(PARQUET_START):
        return parquet_parts(file, reading)
    return _text_parts(file, suffix, reading)


def _text_parts(file: IO[bytes], suffix: str, reading: Reading) -> Iterator[Part]:
    name = reading.name
    options = reading.options
    with decoded(file, reading) as text:
        opening = text.read(4096)
        where = ""
        text.seek(0)
        looks_like_json = suffix not in (".csv", ".tsv") and JSON.match(opening)
        if suffix in (".json", ".jsonl", ".ndjson") or looks_like_json:
            form = "JSON"
            values = json_values(text, name)
            is_array = bool(ARRAY_OF_ROWS.match(opening))
            rows, where = json_rows(values, is_array, name, options.sheet, reading.expect)
        elif suffix in (".yml", ".yaml"):
            form = "Rasa's YAML"
            rows = enumerate(rasa_rows(text.read(limits.ROW_CHARACTERS + 1), name, reading.odd), 1)
        elif not options.delimiter and is_fasttext(opening):
            form = "fastText's lines"
            rows = fasttext_rows(_lines(text, name))
        elif not options.delimiter and is_treebank(opening):
            form = "bracketed trees, with a row for each phrase"
            rows = spread_rows(phrase_rows(_lines(text, name), name), reading)
        else:
            yield from delimited_parts(text, suffix, reading)
            return
        reading.notes.insert(0, f"Read {name} as {form}.{where}")
        yield from record_parts(rows, reading)


def _lines(text: IO[str], name: str) -> Iterator[str]:
    """Each line is one row's cell, so a longer one is refused before it is read whole."""
    for number, line in enumerate(iter(lambda: text.readline(limits.CELL_BYTES + 1), ""), 1):
        if len(line) > limits.CELL_BYTES:
            raise limits.too_long(name, number)
        yield line


def folder_parts(folder: Path, reading: Reading) -> Iterator[Part]:
    """Read a folder of text files, one row a file."""

    def read(path: Path) -> str:
        with plain_file(str(path)) as file, decoded(file, replace(reading, name=str(path))) as text:
            content = text.read(limits.ROW_CHARACTERS + 1)
        if len(content) > limits.ROW_CHARACTERS:
            raise limits.too_long(str(path), 1)
        return content

    rows, form = folder_rows(folder, read, reading.expect)
    reading.notes.append(f"Read {reading.name} with {form}.")
    return record_parts(enumerate(rows, 1), reading)
