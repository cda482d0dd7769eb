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

PART_ROWS = 8192
PART_SIZE = 8_000_000  # characters, so that long texts make short parts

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
            if not (rows := rows & np.asarray(passed)).any():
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
    oddities: dict[tuple[str, str], list[int]] = field(default_factory=dict)  # lines, by file and kind

    def __post_init__(self) -> None:
        # A position, as in `--text 1`, is no name to look for: any row might hold it.
        self.expect = [part for name in self.expect for part in [name, *name.split("+")] if not part.strip().isdigit()]

    def odd(self, lines: Iterable[int], what: str) -> None:
        self.oddities.setdefault((self.name, what), []).extend(lines)

    def warnings(self) -> list[str]:
        return [f"{name}, {on_lines(lines, 12)}: {what}" for (name, what), lines in self.oddities.items() if lines]


class Grid:
    """The header of a sheet or of separated text, and the rows below it that are no rows."""

    def __init__(self, rows: Iterator[Row], reading: Reading, bare_lines: bool = False) -> None:
        sample = list(islice(((line, cells) for line, cells in rows if "".join(cells).strip()), 200))
        limits.check_columns(reading.name, max((len(cells) for _, cells in sample), default=0))
        self.header, self.start = find_header(sample, reading.options.header, reading.expect, reading.odd, bare_lines)
        self.reading, self.width = reading, len(self.header) or mode([len(cells) for _, cells in sample] or [1])
        named = [place for place, name in enumerate(self.header, 1) if name.strip()]
        reading.headers = self.header[: named[-1]] if named else None
        reading.notes += ["It has no header, so its columns go by position."] * (not named)

    def tidied(self, part: Part) -> Iterator[Part]:
        if self.width > 1:  # in a table of one column, an empty text is still a row to predict
            # Files that were joined repeat their header, and one that was sorted has it anywhere.
            named = partial(pc.match_substring_regex, pattern=f"(?i)^{USUAL_NAME.pattern}$")
            again = part.rows_where(pc.equal, self.header) if self.header else part.rows_where(named)
            again &= self.reading.options.header is not False
            self.reading.odd(part.lines[again], "the header stands among the rows here, and is left out.")
            part = part.without(again | part.rows_where(is_blank))
        while len(part.cells) > len(self.reading.headers or [""]) and is_blank(part.cells[-1]).all():
            part.cells.pop()  # it has neither a name nor a value
        yield from [part] * bool(len(part.lines))
