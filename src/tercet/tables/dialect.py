"""How a text file separates and quotes its cells. CleverCSV scores the candidates."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from io import StringIO
from typing import Any, NamedTuple

from tercet.errors import TercetError
from tercet.tables.layouts.header import is_known
from tercet.tables.reading import Reading, Row

NONE = "\x1f"  # the delimiter of a table of one column
DELIMITERS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars"}  # a tie goes to the first
SPELLED = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "space": " ", "none": NONE}
PUNCTUATION = re.compile(r"[,;] (?![\w-]+(\.\d+)?\r?$)", re.MULTILINE)  # unless only a label or a number follows
NAMES = re.compile(r'"?[\w#.-]*( \w+)?"?([,;|] ?"?[\w#-]+( \w+)?"?)+\s*')


class Dialect(NamedTuple):
    delimiter: str
    quote: str = ""
    escape: str = ""
    spaced: bool = False  # a space follows each delimiter

    def quoted(self) -> str:
        """The pattern of a quoted cell."""
        quote, edge = self.quote or "\ufdd0", rf"{re.escape(self.delimiter)}\r\n"
        plain, escaped = f"[^{quote}{self.escape * 2}]*+", quote * 2 + r"|\\." * bool(self.escape)
        return rf"{quote}{plain}(?:(?:{escaped}){plain})*{quote}(?=[{edge}])"

    def unspaced(self, text: str) -> str:
        start = rf"(?s)(?:^|(?<=[\r\n])|([{self.delimiter}]) *)"
        return re.sub(f"{start}({self.quoted()})?", r"\1\2", text) if self.spaced else text

    def whole_rows(self, text: str) -> int:
        """Where the valid rows at the start of a text end. Arrow would take any quotes in silence."""
        quote, edge = self.quote or "\ufdd0", rf"{re.escape(self.delimiter)}\r\n"
        rows: Any = re.match(rf"(?s)(?:([^{quote}]*[\r\n])|[^{quote}]+|(?<=[^{edge}]){quote}|{self.quoted()})*", text)
        return max(rows.end(1), 0)

    def rows(self, sample: str) -> Iterator[Row]:
        csv.field_size_limit(max(csv.field_size_limit(), len(sample)))
        marks: Any = {"quotechar": self.quote or None, "escapechar": self.escape or None}
        reader, line = csv.reader(StringIO(self.unspaced(sample), newline=""), delimiter=self.delimiter, **marks), 1
        for cells in reader:
            yield from [(line, cells)] * bool(cells)
            line = reader.line_num + 1


def find_dialect(sample: str, given: str | None, suffix: str, reading: Reading) -> Dialect:
    """What was given, and else that under which the first rows are most regular."""

    def score(one: Dialect) -> float:
        from clevercsv.detect_pattern import pattern_score  # slow to import, and a lone candidate needs no score
        from clevercsv.dialect import SimpleDialect

        valid, marks = scored[: one.whole_rows(scored)], SimpleDialect(*one[:3])
        return max(pattern_score(valid, marks), pattern_score(scored, marks) / 2 if valid != scored else 0)

    delimiters = [SPELLED.get(given.lower(), given)] if given else [one for one in DELIMITERS if one in sample] or [","]
    if len(delimiters[0]) != 1 or delimiters[0] in "\r\n\"'\0":
        raise TercetError(f"The delimiter {given!r} must be one character, such as ; or the word tab or none.")
    first, *below = re.split(r"[\r\n]+", sample, maxsplit=3)[:3]
    scored = sample if given or (NAMES.fullmatch(first) and len(below) > 1) else PUNCTUATION.sub(" ", sample)
    opening, asked = Counter(re.findall(r"""(?m)(?:^|[\t;,|])(["'])""", sample)), reading.options.quote
    dialects = [Dialect(one, quote) for quote in "\"'"[: 1 + (opening["'"] > opening['"'])] for one in delimiters]
    for plain in dialects[: len(delimiters)]:
        escaped = plain._replace(escape="\\")
        dialects += [escaped] * ('\\"' in sample and escaped.whole_rows(sample) > plain.whole_rows(sample))
        # TSV need not quote, and a writer that does leaves no quotation mark in a bare cell.
        bare, quoted = re.subn(rf"(?s)(?<![^\r\n{re.escape(plain.delimiter)}]){plain.quoted()}", "", sample)
        dialects[:0] = [Dialect(plain.delimiter)] * (plain.delimiter not in ",;" and 4 * bare.count('"') > quoted)
    dialects = [Dialect(one, asked.replace("none", "")) for one in delimiters] if asked else dialects
    best = max(dialects, key=score) if len(dialects) > 1 else dialects[0]
    named, mark = is_known(first.strip('"'), reading.expect), best.delimiter
    widths = Counter(len(row) for _, row in best.rows(scored))
    headed = mark in first and NAMES.fullmatch(first) and any(is_known(one, ()) for one in first.split(mark))
    table = headed or not named and any(width > 1 and 2 * rows >= widths.total() for width, rows in widths.items())
    if mark == NONE or not (given or table):
        return Dialect(NONE, best.quote if asked else '"' * (suffix in (".csv", ".tsv") or named and suffix != ".txt"))
    spaced = mark in ",;|" and first.count(mark) == first.count(f"{mark} ") > 0
    return best._replace(spaced=spaced and all(f"{mark} " in line for line in below if line))
