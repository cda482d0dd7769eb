"""CSV, TSV and their kin. A stray quote or delimiter costs no row, and shifts no cell."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from io import StringIO
from itertools import islice
from typing import IO

from tercet.tables import limits
from tercet.tables.dialect import ENDS, ONE_COLUMN, Dialect
from tercet.tables.grid import filled_width, find_layout, grid_parts
from tercet.tables.header import SAMPLE_ROWS, ColumnShape, key, profiles
from tercet.tables.lines import Line, Lines
from tercet.tables.reading import Part, Reading, Row
from tercet.tables.regular import regular_part
from tercet.tables.sniff import find_dialect

SAMPLE_LINES = 1000
SAMPLE_CHARACTERS = 250_000


def delimited_parts(text: IO[str], encoding: str, suffix: str, reading: Reading) -> Iterator[Part]:
    lines = Lines(text, reading)
    head = _head(lines)
    delimiter = reading.options.delimiter
    if head and head[0][1].startswith("```"):  # pasted with its code fence
        head = [line for line in head[1:] if line[1].strip() != "```"]
    if head and len(hint := head[0][1].rstrip(ENDS).strip('"')) == 5 and hint.lower().startswith("sep="):
        delimiter, head = delimiter or hint[-1], head[1:]  # a line for Excel

    dialect = find_dialect([line for _, line in head], delimiter)
    sample = _sample(head, dialect, reading)
    if delimiter is None and _under_one_name(sample, reading):
        dialect = replace(dialect, delimiter=ONE_COLUMN, spaced=False)
        sample = _sample(head, dialect, reading)
    bare_lines = dialect.delimiter == ONE_COLUMN and suffix == ".txt"
    if bare_lines:
        dialect = replace(dialect, literal=True)
    reading.notes.append(f"Read {reading.name} as {encoding} text, {dialect}.")
    layout = find_layout(sample, reading, bare_lines)
    columns = profiles([row for row in layout.body if len(row) == layout.width])
    parser = Parser(dialect, reading, layout.start, layout.width, columns)
    lines.give_back(head)
    yield from grid_parts(parser.rows(lines), layout, reading)
    while block := lines.block():
        if part := regular_part(block, lines.count + 1, dialect, layout, reading):
            lines.count += len(part.lines)
            yield part
        else:
            lines.queue(block)
            yield from grid_parts(parser.rows(lines), layout, reading)


def _head(lines: Iterator[Line]) -> list[Line]:
    """The first lines, ending outside quotes if that can be done."""
    head: list[Line] = []
    size = quotes = 0
    for number, line in lines:
        if head or line.strip():
            head.append((number, line))
            size += len(line)
            quotes += line.count('"')
        enough = len(head) >= SAMPLE_LINES or (size > SAMPLE_CHARACTERS and len(head) > 2)
        if enough and (quotes % 2 == 0 or size > 8 * SAMPLE_CHARACTERS):
            break
    return head


def _sample(head: list[Line], dialect: Dialect, reading: Reading) -> list[Row]:
    trial = Reading(reading.name, reading.options)  # what is odd is reported when the rows are read in earnest
    lines = Lines(StringIO(), trial)
    lines.give_back(head)
    rows = Parser(dialect, trial).rows(lines)
    return list(islice(((line, cells) for line, cells, _ in rows if filled_width(cells)), SAMPLE_ROWS))


def _under_one_name(sample: list[Row], reading: Reading) -> bool:
    """Whether the header is the expected column alone, so that any delimiter below it is part of a text."""
    return bool(sample) and len(sample[0][1]) == 1 and key(sample[0][1][0]) in map(key, reading.expect)


@dataclass
class Parser:
    """Lines to rows. Where a line can be read in two ways, the table's width and its columns' contents decide."""

    dialect: Dialect
    reading: Reading
    start: int = 1
    width: int | None = None  # unknown while the header is being looked for
    columns: list[ColumnShape] = field(default_factory=list)

    def rows(self, lines: Lines) -> Iterator[tuple[int, list[str], None]]:
        """The rows that start on the waiting lines."""
        dialect, width = self.dialect, self.width
        while lines.waiting:
            number, line = lines.waiting.popleft()
            if not (row := line.rstrip(ENDS)):
                continue
            if len(row) > limits.COLUMNS and dialect.delimiter and dialect.quote not in row:
                limits.check_columns(self.reading.name, row.count(dialect.delimiter) + 1)
            if dialect.quote not in row:
                cells = dialect.split(row)
            elif not dialect.literal or len(cells := dialect.split(row)) != (width or len(cells)):
                cells, stray = self._quoted(row)
                if stray:
                    taken = [(number, line)]
                    if whole := self._spanning(taken, lines):
                        cells = whole
                    else:
                        lines.give_back(taken[1:])
                        self.reading.odd(number, "a quotation mark has no partner, and is read as plain text.")
            if len(cells) != width and width and number >= self.start:
                cells = self._fitted(number, cells, width)
            yield number, cells, None

    def _quoted(self, row: str) -> tuple[list[str], bool]:
        """A row's cells, and whether one of them opens a quote that it does not close."""
        dialect = self.dialect
        cells, stray = [], False
        for quote, inside, bare in dialect.fields(row):
            if quote:
                cells.append(dialect.unescape(inside))
            else:
                cells.append(bare)
                stray = stray or dialect.quote in bare
        return cells, stray and dialect.opens(row)

    def _spanning(self, taken: list[Line], following: Iterator[Line]) -> list[str] | None:
        """The cells of a row with line breaks inside quotes, or None if its opening quote is only text."""
        dialect = self.dialect
        size = 0
        for number, line in following:
            taken.append((number, line))
            size += len(line)
            if size > limits.CELL_BYTES:
                if not self.width or self._are_rows(taken[:SAMPLE_LINES]):
                    return None
                raise limits.too_long(self.reading.name, taken[0][0])
            rest = dialect.quote + line.rstrip(ENDS)
            if dialect.quote not in line or dialect.stays_open(rest):
                continue
            if not dialect.fields(rest)[0][0]:
                return None  # the next quote stands inside a cell
            if not dialect.opens(rest):
                whole = "".join(line for _, line in taken).rstrip(ENDS)
                return None if self._are_rows(taken) else self._quoted(whole)[0]
        return None

    def _are_rows(self, lines: list[Line]) -> bool:
        """Whether lines, with their quotes as text, are mostly ordinary rows by themselves."""
        rows = [self.dialect.split(line.rstrip(ENDS)) for _, line in lines if line.strip()]
        whole = [row for row in rows if len(row) == self.width and len(row) > 1]
        telling = [(place, column) for place, column in enumerate(self.columns) if not column.is_prose]
        if self.dialect.delimiter == "\t" and (len(rows) > 2 or not telling):
            return len(whole) > 0.7 * len(rows)
        # Commas inside a quoted text may pass for delimiters, so the cells must also be like their columns' others.
        fitting = [row for row in whole if all(column.fits(row[place]) for place, column in telling)]
        return bool(telling) and len(fitting) > 0.7 * len(rows)

    def _fitted(self, number: int, cells: list[str], width: int) -> list[str]:
        """A row with too few or too many cells."""
        limits.check_columns(self.reading.name, len(cells))
        filled = filled_width(cells)
        if len(cells) < width:
            if filled and len(cells) < len(self.reading.headers or [""] * width):
                self.reading.odd(number, "there are fewer cells than columns. The last ones are read as empty.")
            return cells
        cells = cells[: max(filled, width)]
        surplus = len(cells) - width
        if not surplus:
            return cells

        best, score = cells, self._score(cells)
        separator = self.dialect.delimiter + " " * self.dialect.spaced
        for place, column in enumerate(self.columns[:width]):
            if column.is_prose:
                pieces = cells[place : place + surplus + 1]
                joined = [*cells[:place], separator.join(pieces), *cells[place + surplus + 1 :]]
                # Punctuation has a space after it.
                joined_score = self._score(joined) + (1 if pieces[1].startswith(" ") else -3)
                if joined_score > score:
                    best, score = joined, joined_score
        if best is cells:
            self.reading.odd(number, "there are cells after the last column. They are kept in columns of their own.")
        else:
            self.reading.odd(number, f"a text holds {self.dialect.delimiter!r} without quotes. It is read as one cell.")
        return best

    def _score(self, cells: list[str]) -> float:
        pairs = zip(self.columns, cells, strict=False)
        return sum(math.log(column.chance(cell)) for column, cell in pairs if not column.is_prose and cell.strip())
