"""The header of a sheet or of separated text, and the rows below it that are no rows."""

from collections.abc import Iterator
from itertools import islice
from statistics import mode

import pyarrow.compute as pc

from tercet.layouts.header import find_header
from tercet.tables import limits
from tercet.tables.reading import Part, Reading, Row
from tercet.tables.table import is_blank


class Grid:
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
            again = part.rows_where(pc.equal, self.header) & bool(self.header)
            self.reading.odd(part.lines[again], "the header stands here again, and is left out.")
            part = part.without(again | part.rows_where(is_blank))
        while len(part.cells) > len(self.reading.headers or [""]) and is_blank(part.cells[-1]).all():
            part.cells.pop()  # it has neither a name nor a value
        yield from [part] * bool(len(part.lines))
