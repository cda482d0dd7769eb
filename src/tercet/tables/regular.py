"""The fast path: a block of separated text with nothing odd in it goes straight to Arrow's parser."""

from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from tercet.tables.dialect import Dialect
from tercet.tables.grid import Layout, trimmed
from tercet.tables.reading import Part, Reading
from tercet.tables.table import TEXT, is_blank


def regular_part(block: str, first_line: int, dialect: Dialect, layout: Layout, reading: Reading) -> Part | None:
    """The block's rows if each is one line, of the table's width, and well quoted. Else None."""
    plain = dialect == Dialect(dialect.delimiter, literal=dialect.literal) and dialect.delimiter.isascii()
    if not plain or layout.width < 2 or "\ufeff" in block:
        return None
    names = [str(place) for place in range(layout.width)]
    try:
        content = block.encode()
        if not dialect.literal and not _well_quoted(content, dialect.delimiter):
            return None
        table = pa.csv.read_csv(
            pa.BufferReader(content),
            pa.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(content) + 1),
            pa.csv.ParseOptions(delimiter=dialect.delimiter, quote_char=False if dialect.literal else '"'),
            pa.csv.ConvertOptions(column_types=dict.fromkeys(names, TEXT)),
        )
    except ValueError:  # a stray byte, or a row of another width
        return None
    columns = [column.combine_chunks() for column in table.columns]
    line_ends = content.count(b"\n") + content.count(b"\r") - content.count(b"\r\n")
    if len(table) != line_ends + (content[-1] not in b"\r\n") or reduce(np.logical_and, map(is_blank, columns)).any():
        return None
    if layout.header and pc.any(reduce(pc.and_, map(pc.equal, columns, layout.header))).as_py():
        return None
    return Part(trimmed(columns, reading), np.arange(len(table), dtype=np.int64) + first_line)


def _well_quoted(content: bytes, delimiter: str) -> bool:
    """Arrow takes any quotes in silence, so they are checked first."""
    if b'"' not in content:
        return True
    edge = rf"\x{ord(delimiter):02x}\r\n"
    cell = rf'(?:"(?:[^"\r\n]|"")*"|[^"{edge}]*)'
    return bool(pc.match_substring_regex(pa.scalar(content), rf"^{cell}(?:[{edge}]{cell})*$").as_py())
