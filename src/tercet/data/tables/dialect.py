"""How a text file separates and quotes its cells."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

from tercet.errors import TercetError

DELIMITERS = {"\t": "tabs", ",": "commas", ";": "semicolons", "|": "bars"}
SPELLED = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "space": " "}
ONE_COLUMN = ""
SNIFFED_CHARACTERS = 12_000
TITLE_LINES = 4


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
        pad = " *+" if self.delimiter in (",", ";", "|") else ""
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


def find_dialect(lines: list[str], given: str | None) -> Dialect:
    """The dialect of a file's first lines."""
    if given is not None:
        given = SPELLED.get(given.lower(), given)
        if len(given) != 1 or given in "\r\n\"'":
            raise TercetError(f"The delimiter {given!r} must be one character, such as ; or the word tab.")
    # Long runs of words say nothing about the dialect, and cost time.
    lines = [re.sub(r"(?<=[\w .]{24})[\w .]{8,}(?=[\w .])", "", line[:100_000]) for line in lines if line.strip()]
    text = "".join(lines)
    dialect = _sniff(text, given) if given else _separated(text)
    if dialect.delimiter in (",", ";", "|") and _is_spaced(text, dialect):
        dialect = replace(dialect, spaced=True)
    return replace(dialect, literal=_never_quotes(lines, dialect))


def _separated(text: str) -> Dialect:
    # A comma with a space after it is punctuation, unless every row has as many.
    for sample, punctuation in ((re.sub(r"[,;] ", " ", text), False), (text, True)):
        dialect = _sniff(sample, "".join(DELIMITERS))
        rows = _bare_rows(sample, dialect)
        widths = Counter(row.count(dialect.delimiter) for row in rows)
        wide = [count for delimiters, count in widths.items() if delimiters] if dialect.delimiter else []
        if punctuation and max(wide, default=0) >= max(2, 0.9 * len(rows)):
            return dialect
        if not punctuation and 2 * sum(wide) > len(rows) and widths[0] <= TITLE_LINES + len(rows) / 4:
            return dialect
    return Dialect(ONE_COLUMN)


def _sniff(text: str, delimiters: str) -> Dialect:
    from clevercsv.consistency import ConsistencyDetector
    from clevercsv.dialect import SimpleDialect

    text = text[: text.rfind("\n", 0, SNIFFED_CHARACTERS) + 1 or None] if len(text) > SNIFFED_CHARACTERS else text
    # Left to itself, the library tries any punctuation as an escape, and gives up on a tie. Here the first one wins.
    candidates = [
        SimpleDialect(delimiter, quote, escape)
        for delimiter, quote, escape in product(delimiters, ('"', "", "'"), ("", "\\"))
        if (delimiter in text or len(delimiters) == 1)
        and (not escape or (quote and re.search(rf"\\{quote}[^{re.escape(delimiter)}\r\n{quote}]", text)))
        and (quote != "'" or _single_quoted(text, delimiter))
    ]
    if not candidates:
        return Dialect(ONE_COLUMN)
    # Texts are full of commas and seldom hold tabs.
    scores = ConsistencyDetector(skip=False).compute_consistency_scores(text[: 4 * SNIFFED_CHARACTERS], candidates)
    best = max(candidates, key=lambda one: scores[one].P * (1 + (scores[one].T or 0)) * (1 + (one.delimiter == "\t")))
    quote = "'" if _single_quoted(text, best.delimiter or "") else '"'
    escaped = best.escapechar or (quote == "'" and "\\'" in text)
    return Dialect(best.delimiter or "", quote, backslash=bool(escaped))


def _single_quoted(text: str, delimiter: str) -> bool:
    """Whether apostrophes enclose cells as a writer would use them: always, or wherever they are needed."""
    lines = text.splitlines()
    single = [field for line in lines if "'" in line for field in Dialect(delimiter, "'").fields(line)]
    enclosed = [inside for quote, inside, _ in single if quote]
    double = sum(bool(quote) for line in lines if '"' in line for quote, _, _ in Dialect(delimiter).fields(line))
    needed = sum(delimiter in inside or "''" in inside or "\\'" in inside for inside in enclosed)
    bare = sum("'" in cell for _, _, cell in single)
    return len(enclosed) > double and (2 * len(enclosed) >= len(lines) or 4 * needed > bare)


def _bare_rows(text: str, dialect: Dialect) -> list[str]:
    """The rows without their quoted cells."""
    edge = rf"[{re.escape(dialect.delimiter)}\r\n]"
    _, opened, closed = dialect._patterns
    bare = re.sub(rf"(?:\A|(?<={edge})){opened}{closed}(?={edge}|\Z)", "q", text)
    return re.findall(r"[^\r\n]+", bare)


def _is_spaced(text: str, dialect: Dialect) -> bool:
    rows = "\n".join(_bare_rows(text.replace(f"{dialect.delimiter} {dialect.quote}", "\0" + dialect.quote), dialect))
    rows = re.sub(rf"\0{dialect._patterns[1]}{dialect.quote}", f"{dialect.delimiter} q", rows)
    delimiter = re.escape(dialect.delimiter)
    return bool(re.search(f"{delimiter} ", rows)) and not re.search(rf"{delimiter}[^ \n{delimiter}]", rows)


def _never_quotes(lines: list[str], dialect: Dialect) -> bool:
    """A writer that quotes leaves no quotation mark in a bare cell."""
    if dialect.quote != '"':
        return False
    text = "".join(lines)
    stray = sum('"' in row for row in _bare_rows(text, dialect))
    quoted = [
        inside for line in lines if '"' in line for quote, inside, _ in dialect.fields(line.rstrip("\r\n")) if quote
    ]
    needed = sum((dialect.delimiter or ",") in inside or '""' in inside for inside in quoted)
    return stray > 0 and stray >= needed + len(quoted) / 4
