"""What the readers of all formats share: the parts that they yield, and what they have to say."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import compress, islice
from statistics import mode
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tercet.recipe.settings import ReadSettings
from tercet.tables import limits
from tercet.tables.layouts.header import USUAL_NAME, find_header
from tercet.tables.table import Values, is_blank
from tercet.wording import on_lines

PART_ROWS = 8192  # the most rows in a part; more is faster, and holds more memory
PART_SIZE = 8_000_000  # the most characters in a part, so that long texts make short parts
HEADER_SAMPLE = 200  # rows from which the header is found; more is surer, and slower

Row = tuple[int, list[Any]]  # the line on which it starts, and its cells


def rows_in_part(row_size: int) -> int:
    return min(PART_ROWS, PART_SIZE // (row_size + 1) + 1)


@dataclass
class Part:
    """Some rows. A later part may have more columns, which follow the earlier ones."""

    cells: list[pa.Array]
    lines: np.ndarray
    values: list[Values] | None = None
    types: list[set[type]] = field(default_factory=list)  # of each column's values, in a typed source

    def rows_where(self, test: Callable[..., Any], *arguments: Sequence[Any]) -> np.ndarray:
        """The rows all of whose cells pass. The test takes a column, and its item of each of the arguments."""
        rows = np.ones(len(self.lines), bool)
        for passed in map(test, self.cells, *arguments):
            rows = rows & np.asarray(passed)
            if not rows.any():
                break
        return rows

    def without(self, rows: np.ndarray) -> "Part":
        if not rows.any():
            return self
        values: Any = self.values and [list(compress(column, ~rows)) for column in self.values]
        return Part([column.filter(~rows) for column in self.cells], self.lines[~rows], values)


@dataclass
class Reading:
    """One pass over a source."""

    name: str
    options: ReadSettings
    expect: Sequence[str] = ()
    headers: list[str] | None = None
    notes: list[str] = field(default_factory=list)
    oddities: dict[tuple[str, str], list[int]] = field(default_factory=dict)  # lines, by file and warning
    record_starts: list[int] = field(default_factory=list)  # as `Table` has them

    def __post_init__(self) -> None:
        # A position, as in `--text 1`, is no name to look for: any row might hold it.
        self.expect = [part for name in self.expect for part in [name, *name.split("+")] if not part.strip().isdigit()]

    def odd(self, lines: Iterable[int], what: str) -> None:
        """Record a warning about some lines. Lines with the same warning are reported together."""
        self.oddities.setdefault((self.name, what), []).extend(lines)

    def warnings(self) -> list[str]:
        return [f"{name}, {on_lines(lines, 12)}: {what}" for (name, what), lines in self.oddities.items() if lines]


class Grid:
    """Finds the header of a sheet or of separated text, and drops the rows below it that hold no data."""

    def __init__(self, rows: Iterator[Row], reading: Reading, bare_lines: bool = False) -> None:
        self.reading = reading
        filled_rows = ((line, cells) for line, cells in rows if "".join(cells).strip())
        sample = list(islice(filled_rows, HEADER_SAMPLE))
        widths = [len(cells) for _, cells in sample]
        limits.check_columns(reading.name, max(widths, default=0))
        self.header, self.start = find_header(sample, reading.options.header, reading.expect, reading.odd, bare_lines)
        self.width = len(self.header) or mode(widths or [1])
        named = [place for place, name in enumerate(self.header, 1) if name.strip()]
        if named:
            reading.headers = self.header[: named[-1]]
        else:
            reading.headers = None
            reading.notes.append("It has no header, so its columns go by position.")

    def tidied(self, part: Part) -> Iterator[Part]:
        """Yield the part without its blank rows, repeated headers and spare columns, if any row is left."""
        if self.width > 1:  # in a table of one column, an empty text is still a row to predict
            repeats = self._header_rows(part)
            self.reading.odd(part.lines[repeats], "the header is repeated here, and is left out.")
            part = part.without(repeats | part.rows_where(is_blank))
        while len(part.cells) > len(self.reading.headers or [""]) and is_blank(part.cells[-1]).all():
            part.cells.pop()  # it has neither a name nor a value
        if len(part.lines):
            yield part

    def _header_rows(self, part: Part) -> np.ndarray:
        """Which rows are a header. Files that were joined repeat theirs, and one that was sorted has it anywhere."""
        if self.reading.options.header is False:
            return np.zeros(len(part.lines), bool)
        if self.header:
            return part.rows_where(pc.equal, self.header)
        return part.rows_where(partial(pc.match_substring_regex, pattern=f"(?i)^{USUAL_NAME.pattern}$"))
