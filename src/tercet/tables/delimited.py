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

SAMPLE = 100_000  # characters from which the dialect and the header are found; more is surer, and slower
BLOCK = 1 << 18  # characters parsed at a time; larger blocks leave more memory unused
LINE_END = r"\r\n?|\n"
PREAMBLE = re.compile(r'(?i)"?sep=(.)"?(?=[\r\n])|```\w*')  # Excel's line for the delimiter, or a pasted code fence


def delimited_parts(text: TextIOWrapper, suffix: str, reading: Reading) -> Iterator[Part]:
    """Find the dialect and the header from a sample, and then yield the rows a block at a time."""
    sample = text.read(SAMPLE) + text.readline(10 * SAMPLE) + "\n"
    delimiter = reading.options.delimiter
    fenced = False
    if preamble := PREAMBLE.match(sample):
        sample = sample.removeprefix(preamble[0])
        delimiter = delimiter or preamble[1]
        fenced = preamble[0].startswith("`")
    dialect = find_dialect(sample.lstrip("\r\n"), delimiter, suffix, reading)
    encoding = text.encoding.removesuffix("-sig")
    reading.notes.insert(0, f"Read {reading.name} as {encoding} text, {_described(dialect)}.")
    grid = Grid(dialect.rows(sample), reading, bare_lines=dialect.delimiter == NONE and suffix == ".txt")
    if names := reading.headers:
        reading.headers = unguarded(names, [pa.array(names, TEXT)])[0].to_pylist()

    # Skip to the first row below the header.
    text.seek(0)
    start = next((line for line, _ in dialect.rows(sample) if line >= grid.start), len(sample))
    line = 1 + sum(1 for _ in islice(text, start - 1))
    rest = ""  # the unfinished row at the end of the last block
    while (more := text.read(BLOCK + len(rest)) + text.readline(limits.ROW_CHARACTERS)) or rest:
        # Files that were joined end to end keep their byte-order marks.
        block = (rest + more).replace("\n\ufeff", "\n")
        if not more.endswith(("\r", "\n")):
            block += "\n"
        if fenced:
            block = re.sub(r"(?m)^```\s*\Z", "\n", block)
        block = dialect.unspaced(block)
        end = dialect.whole_rows(block)
        if not end and (not more or len(block) > limits.ROW_CHARACTERS):
            raise TercetError(
                f"{reading.name}, line {line}: a cell opens with a quotation mark, and does not close with one."
                " Correct the row or, if the file's quotation marks are plain text, give --quote none."
            )
        rest = block[end:]
        block = block[:end]
        if len(more) >= limits.ROW_CHARACTERS and more[-1] not in "\r\n":
            raise limits.too_long(reading.name, line + block.count("\n") - 1)
        if block:
            part, line = _part(block, line, dialect, grid.width, reading)
            yield from grid.tidied(Part(unguarded(reading.headers, part.cells), part.lines))


def _described(dialect: Dialect) -> str:
    if dialect.delimiter == NONE:
        return "one text a line"
    description = f"separated by {DELIMITERS.get(dialect.delimiter, repr(dialect.delimiter))}"
    if not dialect.quote:
        description += ", quotation marks as plain text"
    return description


def _part(block: str, line: int, dialect: Dialect, width: int, reading: Reading) -> tuple[Part, int]:
    """Parse a block that starts on `line`. Return its rows, and the number of the line that follows them."""
    line_ends = block.count("\n")
    limits.check_columns(reading.name, width, line_ends, len(block))
    table, ragged = _parsed(block, dialect, width)
    named = len(reading.headers or table.columns)
    filler = f"{dialect.delimiter} \t"
    short = [row.number - 1 for row in ragged if row.actual_columns < named and row.text.strip(filler)]
    long = []
    # A text often holds a comma, and seldom a tab. So where no header counts the columns, a tab starts another.
    if dialect.delimiter == "\t" and not reading.headers:
        long = [row.number - 1 for row in ragged if row.actual_columns - _empty_at_end(row) > width]
    if long:
        width = max(row.actual_columns for row in ragged)
        limits.check_columns(reading.name, width, line_ends, len(block))
        table, ragged = _parsed(block, dialect, width)
    if ragged:
        # Arrow leaves out rows of another width, so they are parsed again and put back in their places.
        fitted = "".join(_fitted(row, width, dialect.delimiter) for row in ragged)
        refitted, too_wide = _parsed(fitted, dialect, width)
        if too_wide:
            row = too_wide[0]
            lines_above = len(re.findall(LINE_END, block[: block.find(row.text)]))
            raise TercetError(
                f"{reading.name}, line {line + lines_above}: there are"
                f" {row.actual_columns:,} cells for {width:,} columns. Put quotation marks around a text that holds"
                " the delimiter, or give --delimiter (none for one text a line) or --quote."
            )
        table = pa.concat_tables([table, refitted])
        ragged_places = np.array([row.number - 1 for row in ragged], np.int64)
        other_places = np.delete(np.arange(len(table)), ragged_places)
        table = table.take(np.argsort(np.append(other_places, ragged_places)))
    cells = [pa.concat_arrays(column.chunks) for column in table.columns]

    # A row spans several lines if its cells hold line ends. Counting those is slow, so it is skipped if none can.
    spans = np.ones(len(table), np.int64)
    has_lone_return = "\r" in block and block.count("\r") != block.count("\r\n")
    if line_ends != len(table) or has_lone_return:
        spans += sum(np.asarray(pc.count_substring_regex(column, LINE_END).fill_null(0)) for column in cells)
    part = Part(cells, line + spans.cumsum() - spans)

    reading.odd(part.lines[long], f"there are over {named:,} cells. The others are read as further columns.")
    reading.odd(part.lines[short], "there are fewer cells than columns. The last ones are read as empty.")
    empty = is_blank(cells[0].fill_null("")) if dialect == Dialect(NONE) else np.asarray(cells[0].is_null())
    return part.without(empty), line + int(spans.sum())


def _empty_at_end(row: Any) -> int:
    """The number of empty cells that end a tab-separated row."""
    return len(row.text) - len(row.text.rstrip("\t"))


def _fitted(row: Any, width: int, delimiter: str) -> str:
    """A ragged row's line, padded with empty cells or without its spare empty cells."""
    missing = width - row.actual_columns
    if missing > 0:
        return row.text + delimiter * missing + "\n"
    return row.text.removesuffix(delimiter * -missing) + "\n"


def _parsed(block: str, dialect: Dialect, width: int) -> tuple[pa.Table, list[Any]]:
    """Parse a block into a table of the rows that have `width` cells, and a list of the others."""
    ragged = []

    def set_aside(row: Any) -> str:
        ragged.append(row)
        return "skip"

    # Arrow takes only an ASCII delimiter, so any other is swapped out for the parse.
    delimiter = dialect.delimiter
    swapped = not delimiter.isascii()
    if swapped:
        block = block.replace(delimiter, NONE)
    content = block.encode()
    names = list(map(str, range(width)))
    table = pa.csv.read_csv(
        pa.BufferReader(content),
        pa.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(content) + 1),
        pa.csv.ParseOptions(
            delimiter=NONE if swapped else delimiter,
            quote_char=dialect.quote or False,
            escape_char=dialect.escape or False,
            ignore_empty_lines=False,
            newlines_in_values=True,
            invalid_row_handler=set_aside,
        ),
        pa.csv.ConvertOptions(
            column_types=dict.fromkeys(names, TEXT),
            check_utf8=False,
            # In a table of one column, an empty line becomes null, which tells it from a quoted empty text.
            null_values=[""],
            strings_can_be_null=width == 1,
            quoted_strings_can_be_null=False,
        ),
    )
    if swapped:
        table = pa.table([pc.replace_substring(column, NONE, delimiter) for column in table], names)
    return table, ragged
