"""How a text file separates and quotes its cells."""

import re
from dataclasses import dataclass
from functools import cached_property

DELIMITERS = {"\t": "tabs", ",": "commas", ";": "semicolons", "|": "bars"}
ONE_COLUMN = ""
ENDS = "\r\n"
PADDED = (",", ";", "|")  # delimiters that people type with spaces around them


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quote: str = '"'
    backslash: bool = False  # quotes inside a quoted cell are written \"
    spaced: bool = False  # a space follows each delimiter
    literal: bool = False  # the writer never quoted, so quotation marks are text

    def __str__(self) -> str:
        if self.delimiter == ONE_COLUMN:
            return "one text a line"
        quoting = ", quotation marks as plain text" if self.literal else ", quoted with '" * (self.quote == "'")
        return f"separated by {DELIMITERS.get(self.delimiter, repr(self.delimiter))}{quoting}"

    @cached_property
    def _patterns(self) -> tuple[str, str, str]:
        delimiter = re.escape(self.delimiter) or r"(?!)"
        quote = self.quote
        pad = " *+" if self.delimiter in PADDED else ""
        inside = [rf"[^{quote}\\]++", r"\\.", r"\\\Z"] if self.backslash else [rf"[^{quote}]++"]
        inside.append(quote * 2)
        if quote == "'":
            inside.append(rf"'(?!{pad}(?:{delimiter}|[\r\n]|\Z))")  # apostrophes are seldom escaped
        return delimiter, f"{pad}({quote})((?:{'|'.join(inside)})*+)", f"{quote}{pad}"

    @cached_property
    def cell(self) -> re.Pattern[str]:
        """A cell with the delimiter before it. It is quoted only if its quotes are well formed."""
        delimiter, opened, closed = self._patterns
        bare = f"[^{delimiter}]*" if self.delimiter else ".*"
        lead = f"{delimiter}{' ?' * self.spaced}" if self.delimiter else r"\A"
        return re.compile(rf"{lead}(?:{opened}{closed}(?={delimiter}|\Z)|({bare}))", re.DOTALL)

    @cached_property
    def quoted(self) -> re.Pattern[str]:
        """A quoted cell anywhere in a text of several rows."""
        _, opened, closed = self._patterns
        edge = rf"[{re.escape(self.delimiter)}\r\n]"
        return re.compile(rf"(?:\A|(?<={edge})){opened}{closed}(?={edge}|\Z)", re.DOTALL)

    @cached_property
    def _open_cell(self) -> re.Pattern[str]:
        return re.compile(rf"{self._patterns[1]}\Z", re.DOTALL)

    def stays_open(self, row: str, start: int = 0) -> bool:
        """Whether the cell at `start` opens a quote that is still open at the row's end."""
        return bool(self._open_cell.match(row, start))

    def opens(self, row: str) -> bool:
        """Whether any cell does."""
        cells = self.cell.finditer(self.delimiter + row)
        return any(cell[3] and self.quote in cell[3] and self.stays_open(row, cell.start()) for cell in cells)

    def fields(self, row: str) -> list[tuple[str, str, str]]:
        """For each cell: its quote and what that encloses, or else its bare text."""
        return self.cell.findall(self.delimiter + row)

    def unescape(self, quoted: str) -> str:
        if self.backslash:
            return re.sub(rf"\\([\\'\"])|{self.quote}({self.quote})", r"\1\2", quoted)
        return quoted.replace(self.quote * 2, self.quote)

    def split(self, line: str) -> list[str]:
        """A line's cells, with quotation marks as plain text."""
        if not self.delimiter:
            return [line]
        cells = line.split(self.delimiter)
        return [cells[0], *(cell.removeprefix(" ") for cell in cells[1:])] if self.spaced else cells
