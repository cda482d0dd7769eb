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
# A comma or a semicolon that belongs to a sentence: a space follows it, and then more than a label or a number.
PUNCTUATION = re.compile(r"[,;] (?![\w-]+(\.\d+)?\r?$)", re.MULTILINE)
NAMES = re.compile(r'"?[\w#.-]*( \w+)?"?([,;|] ?"?[\w#-]+( \w+)?"?)+\s*')  # a line that looks like column names
NO_QUOTE = "\ufdd0"  # a noncharacter, which takes the quotation mark's place in the patterns of a dialect with none


class Dialect(NamedTuple):
    delimiter: str
    quote: str = ""
    escape: str = ""
    spaced: bool = False  # a space follows each delimiter

    def quoted(self) -> str:
        """The pattern of a quoted cell."""
        quote = self.quote or NO_QUOTE
        edge = rf"{re.escape(self.delimiter)}\r\n"
        plain = f"[^{quote}{re.escape(self.escape)}]*+"
        escaped = quote * 2
        if self.escape:
            escaped += r"|\\."
        return rf"{quote}{plain}(?:(?:{escaped}){plain})*{quote}(?=[{edge}])"

    def unspaced(self, text: str) -> str:
        """The text without the spaces that follow its delimiters. Quoted cells are left as they are."""
        if not self.spaced:
            return text
        start = rf"(?s)(?:^|(?<=[\r\n])|([{self.delimiter}]) *)"
        return re.sub(f"{start}({self.quoted()})?", r"\1\2", text)

    def whole_rows(self, text: str) -> int:
        """Where the valid rows at the start of a text end. Arrow itself would accept broken quoting in silence."""
        quote = self.quote or NO_QUOTE
        edge = rf"{re.escape(self.delimiter)}\r\n"
        to_line_end = rf"([^{quote}]*[\r\n])"
        quote_within_cell = f"(?<=[^{edge}]){quote}"
        rows: Any = re.match(f"(?s)(?:{to_line_end}|[^{quote}]+|{quote_within_cell}|{self.quoted()})*", text)
        return max(rows.end(1), 0)

    def rows(self, sample: str) -> Iterator[Row]:
        """The sample's rows, each with the line on which it starts. Empty lines are skipped."""
        csv.field_size_limit(max(csv.field_size_limit(), len(sample)))
        lines = StringIO(self.unspaced(sample), newline="")
        reader = csv.reader(
            lines, delimiter=self.delimiter, quotechar=self.quote or None, escapechar=self.escape or None
        )
        line = 1
        for cells in reader:
            if cells:
                yield line, cells
            line = reader.line_num + 1


def find_dialect(sample: str, given: str | None, suffix: str, reading: Reading) -> Dialect:
    """The dialect under which the first rows are most regular. A `given` delimiter or quotation mark is kept."""
    delimiters = _delimiters(sample, given)
    given_quote = reading.options.quote
    if given_quote:
        candidates = [Dialect(delimiter, given_quote.replace("none", "")) for delimiter in delimiters]
    else:
        candidates = _candidates(sample, delimiters)

    # Unless a header shows that this is a table, the commas within sentences must not count as delimiters.
    first, *below = re.split(r"[\r\n]+", sample, maxsplit=3)[:3]
    looks_like_names = bool(NAMES.fullmatch(first))
    scored = sample
    if not given and not (looks_like_names and len(below) > 1):
        scored = PUNCTUATION.sub(" ", sample)
    best = candidates[0]
    if len(candidates) > 1:
        scores = {dialect: _score(dialect, scored) for dialect in candidates}
        best = max(scores, key=lambda dialect: scores[dialect])
        # The punctuation that was taken out may be the very reason for the quoting, so it settles a tie.
        tied = [one for one in scores if one.delimiter == best.delimiter and scores[one] == scores[best]]
        if len(tied) > 1 and scored != sample:
            best = max(tied, key=lambda dialect: _score(dialect, sample))

    mark = best.delimiter
    names_one_column = is_known(first.strip('"'), reading.expect)
    names_several = mark in first and looks_like_names and any(is_known(name, ()) for name in first.split(mark))
    widths = Counter(len(row) for _, row in best.rows(scored))
    rows_agree = any(width > 1 and 2 * rows >= widths.total() for width, rows in widths.items())
    has_columns = names_several or (rows_agree and not names_one_column)
    if mark == NONE or not (given or has_columns):
        if given_quote:
            return Dialect(NONE, best.quote)
        is_csv = suffix in (".csv", ".tsv") or (names_one_column and suffix != ".txt")
        return Dialect(NONE, '"' if is_csv else "")

    first_is_spaced = mark in ",;|" and first.count(mark) == first.count(f"{mark} ") > 0
    return best._replace(spaced=first_is_spaced and all(f"{mark} " in line for line in below if line))


def _delimiters(sample: str, given: str | None) -> list[str]:
    if not given:
        return [delimiter for delimiter in DELIMITERS if delimiter in sample] or [","]
    delimiter = SPELLED.get(given.lower(), given)
    if len(delimiter) != 1 or delimiter in "\r\n\"'\0":
        raise TercetError(f"The delimiter {given!r} must be one character, such as ; or the word tab or none.")
    return [delimiter]


def _candidates(sample: str, delimiters: list[str]) -> list[Dialect]:
    """The ways of quoting that the sample may use, with each delimiter. A tie in score goes to the first."""
    usual = [Dialect(delimiter, '"') for delimiter in delimiters]
    candidates = list(usual)
    openings = Counter(re.findall(r"""(?m)(?:^|[\t;,|])(["'])""", sample))
    if openings["'"] > openings['"']:
        candidates += [Dialect(delimiter, "'") for delimiter in delimiters]
    for dialect in usual:
        escaped = dialect._replace(escape="\\")
        if '\\"' in sample and escaped.whole_rows(sample) > dialect.whole_rows(sample):
            candidates.append(escaped)
        # TSV need not quote, and a writer that does leaves no quotation mark in a bare cell.
        bare, quoted_cells = re.subn(rf"(?s)(?<![^\r\n{re.escape(dialect.delimiter)}]){dialect.quoted()}", "", sample)
        if dialect.delimiter not in ",;" and 4 * bare.count('"') > quoted_cells:
            candidates.insert(0, Dialect(dialect.delimiter))
    return candidates


def _score(dialect: Dialect, sample: str) -> float:
    """How regular the sample's rows are. If the quoting breaks, the sample as a whole gets half of its score."""
    from clevercsv.detect_pattern import pattern_score  # slow to import, and a lone candidate needs no score
    from clevercsv.dialect import SimpleDialect

    marks = SimpleDialect(dialect.delimiter, dialect.quote, dialect.escape)
    valid = sample[: dialect.whole_rows(sample)]
    score = pattern_score(valid, marks)
    if valid == sample:
        return score
    return max(score, pattern_score(sample, marks) / 2)
