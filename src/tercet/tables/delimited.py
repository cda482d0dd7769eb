"""CSV, TSV and their kin, through Arrow's parser a block at a time. No row is repaired."""

import re
from collections.abc import Iterator
from io import TextIOWrapper
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from tercet.errors import TercetError
from tercet.tables import limits
from tercet.tables.dialect import DELIMITERS, NONE, Dialect, find_dialect
from tercet.tables.guards import unguarded
from tercet.tables.reading import Grid, Part, Reading
from tercet.tables.table import TEXT, is_blank

SAMPLE, BLOCK = 100_000, 1 << 18  # characters; larger blocks leave more memory unused
LINE_END = r"\r\n?|\n"


def delimited_parts(text: TextIOWrapper, suffix: str, reading: Reading) -> Iterator[Part]:
    sample = text.read(SAMPLE) + text.readline(10 * SAMPLE) + "\n"
    hint = re.match(r'(?i)"?sep=(.)"?(?=[\r\n])|```\w*|', sample) or [""]  # a line for Excel, or a pasted code fence
    sample = sample.removeprefix(hint[0])
    dialect = find_dialect(sample.lstrip("\r\n"), reading.options.delimiter or hint[0] and hint[1], suffix, reading)
    form = f"separated by {DELIMITERS.get(mark := dialect.delimiter, repr(mark))}"
    form = "one text a line" if mark == NONE else form + ", quotation marks as plain text" * (not dialect.quote)
    reading.notes.insert(0, f"Read {reading.name} as {text.encoding.removesuffix('-sig')} text, {form}.")
    grid = Grid(dialect.rows(sample), reading, bare_lines=mark == NONE and suffix == ".txt")
    if names := reading.headers:
        reading.headers = unguarded(names, [pa.array(names, TEXT)])[0].to_pylist()

    text.seek(0)
    start = next((line for line, _ in dialect.rows(sample) if line >= grid.start), len(sample))
    line, rest = 1 + sum(1 for _ in islice(text, start - 1)), ""
    while (more := text.read(BLOCK + len(rest)) + text.readline(limits.ROW_CHARACTERS)) or rest:
        # Files that were joined end to end keep their byte-order marks.
        block = (rest + more).replace("\n\ufeff", "\n") + "\n" * (more[-1:] not in ("\r", "\n"))
        block = dialect.unspaced(re.sub(r"(?m)^```\s*\Z", "\n", block) if hint[0].startswith("`") else block)
        end = dialect.whole_rows(block)
        if not end and (not more or len(block) > limits.ROW_CHARACTERS):
            raise TercetError(
                f"{reading.name}, line {line}: a cell opens with a quotation mark, and does not close with one."
                " Correct the row or, if the file's quotation marks are plain text, give --quote none."
            )
        block, rest = block[:end], block[end:]
        if len(more) >= limits.ROW_CHARACTERS and more[-1] not in "\r\n":
            raise limits.too_long(reading.name, line + block.count("\n") - 1)
        if block:
            part, line = _part(block, line, dialect, grid.width, reading)
            yield from grid.tidied(Part(unguarded(reading.headers, part.cells), part.lines))


def _part(block: str, line: int, dialect: Dialect, width: int, reading: Reading) -> tuple[Part, int]:
    """A block's rows, and the line that follows them."""
    limits.check_columns(reading.name, width, ends := block.count("\n"), len(block))
    table, mark = _parsed(block, dialect, width, ragged := list[Any]()), dialect.delimiter
    numbers = np.array([row.number - 1 for row in ragged], np.int64)
    if ragged:  # Arrow leaves them out, so they are read again with the table's width
        gaps = ((row.text, width - row.actual_columns) for row in ragged)
        fitted = "".join(f"{text.removesuffix(mark * -gap)}{mark * gap}\n" for text, gap in gaps)
        more = _parsed(fitted, dialect, width, long := list[Any]())
        for row in long[:1]:
            raise TercetError(
                f"{reading.name}, line {line + len(re.findall(LINE_END, block[: block.find(row.text)]))}: there are"
                f" {row.actual_columns:,} cells for {width:,} columns. Put quotation marks around a text that holds"
                " the delimiter, or give --delimiter (none for one text a line) or --quote."
            )
        table = pa.concat_tables([table, more])
        table = table.take(np.argsort(np.append(np.delete(np.arange(len(table)), numbers), numbers)))
    cells, spans = [pa.concat_arrays(column.chunks) for column in table.columns], np.ones(len(table), np.int64)
    if ends != len(table) or "\r" in block and block.count("\r") != block.count("\r\n"):
        spans += sum(np.asarray(pc.count_substring_regex(column, LINE_END).fill_null(0)) for column in cells)
    part = Part(cells, line + spans.cumsum() - spans)
    named = len(reading.headers or cells)
    short = [row.number - 1 for row in ragged if row.actual_columns < named and row.text.strip(f"{mark} \t")]
    reading.odd(part.lines[short], "there are fewer cells than columns. The last ones are read as empty.")
    empty = is_blank(cells[0].fill_null("")) if dialect == Dialect(NONE) else np.asarray(cells[0].is_null())
    return part.without(empty), line + int(spans.sum())


def _parsed(block: str, dialect: Dialect, width: int, ragged: list[Any]) -> pa.Table:
    """In one column, an empty line is null, and so is told from an empty text."""
    mark, names = dialect.delimiter, list(map(str, range(width)))
    content = (block if mark.isascii() else block.replace(mark, NONE)).encode()
    marks = {"quote_char": dialect.quote or False, "escape_char": dialect.escape or False, "ignore_empty_lines": False}
    marks |= {"delimiter": mark if mark.isascii() else NONE, "newlines_in_values": True}
    nulls = {"null_values": [""], "strings_can_be_null": width == 1, "quoted_strings_can_be_null": False}
    table = pa.csv.read_csv(
        pa.BufferReader(content),
        pa.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(content) + 1),
        pa.csv.ParseOptions(**marks, invalid_row_handler=lambda row: ragged.append(row) or "skip"),  # type: ignore
        pa.csv.ConvertOptions(**nulls, column_types=dict.fromkeys(names, TEXT), check_utf8=False),
    )
    return table if mark.isascii() else pa.table([pc.replace_substring(one, NONE, mark) for one in table], names)
