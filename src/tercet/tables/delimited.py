"""CSV, TSV and their kin. CleverCSV scores the dialects and the `csv` module reads the rows. No row is repaired."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from io import StringIO, TextIOWrapper
from itertools import islice, repeat
from operator import attrgetter
from statistics import median_high
from typing import Any

from tercet.errors import TercetError
from tercet.tables import limits
from tercet.tables.grid import grid_parts
from tercet.tables.header import is_known
from tercet.tables.reading import Part, Reading

SAMPLE = 100_000  # characters
NONE = "\ufdd0"  # a code point that is reserved never to stand in a text
DELIMITERS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars"}  # a tie goes to the first
SPELLED = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "space": " ", "none": NONE}
PUNCTUATION = re.compile(r"[,;] (?![\w-]+(\.\d+)?\r?$)", re.MULTILINE)  # unless only a label or a number follows
NAMES = re.compile(r'"?[\w#.-]*( \w+)?"?([,;|] ?"?[\w#-]+( \w+)?"?)+\s*')
Dialect = tuple[Any, ...]  # the delimiter and the quote; then, if need be, the escape and whether a space follows each


def delimited_parts(text: TextIOWrapper, suffix: str, reading: Reading) -> Iterator[Part]:
    sample = text.read(SAMPLE) + text.readline(SAMPLE)
    for line in islice(text, 200 * (sample.count('"') % 2)):  # it must not end inside a quoted cell
        if (sample := sample + line[:SAMPLE]).count('"') % 2 == 0:
            break
    hint = re.match(r'(?i)(?:"?sep=(.)"?|```\w*)[\r\n]', sample)  # a line for Excel, or a pasted code fence
    given = reading.options.delimiter or (hint[1] if hint else None)
    dialect = _dialect(sample[hint.end() if hint else 0 :].lstrip("\r\n"), given, suffix, reading)
    form = f"separated by {DELIMITERS.get(dialect[0], repr(dialect[0]))}"
    form = "one text a line" if dialect[0] == NONE else form + ", quotation marks as plain text" * (not dialect[1])
    reading.notes.insert(0, f"Read {reading.name} as {text.encoding.removesuffix('-sig')} text, {form}.")
    csv.field_size_limit(max(csv.field_size_limit(), limits.CELL_BYTES))

    def rows() -> Iterator[tuple[int, list[str]]]:
        """Each with the line on which it starts."""
        text.seek(0)
        lines = iter(partial(text.readline, limits.ROW_CHARACTERS), "")
        unfenced = (line if number and line.strip() != "```" else "\n" for number, line in enumerate(lines))
        reader = _reader(unfenced if hint else lines, *dialect)
        return zip(map((1).__add__, map(attrgetter("line_num"), repeat(reader))), reader, strict=False)

    try:
        yield from grid_parts(rows(), reading, bare_lines=dialect[0] == NONE and suffix == ".txt")
    except csv.Error as error:
        start = 1
        with suppress(csv.Error):
            for number, cells in rows():
                start = number + len(re.split(r"\r\n?|\n", "".join(cells)))
        if "field limit" in str(error):
            raise limits.too_long(reading.name, start) from None
        raise TercetError(
            f"{reading.name}, line {start}: a cell opens with a quotation mark, and does not close with one."
            " Correct the row or, if the file's quotation marks are plain text, give --quote none."
        ) from None


def _reader(lines: Any, delimiter: str, quote: str, escape: str = "", spaced: bool = False) -> Any:
    marks: Any = {"quotechar": quote or None, "escapechar": escape or None, "skipinitialspace": spaced}
    return csv.reader(lines, delimiter=delimiter, strict=True, **marks)


def _widths(sample: str, dialect: Dialect) -> list[int]:
    """Of the rows. There are none if the text is not valid in this dialect."""
    try:
        return [len(row) for row in _reader(StringIO(sample, newline=""), *dialect) if row]
    except csv.Error:
        return []


def _dialect(sample: str, given: str | None, suffix: str, reading: Reading) -> Dialect:
    """What was given, and else that under which the first rows are most regular."""
    from clevercsv.detect_pattern import pattern_score
    from clevercsv.dialect import SimpleDialect

    delimiters = [SPELLED.get(given.lower(), given)] if given else [one for one in DELIMITERS if one in sample] or [","]
    if len(delimiters[0]) != 1 or delimiters[0] in "\r\n\"'":
        raise TercetError(f"The delimiter {given!r} must be one character, such as ; or the word tab or none.")
    first, *below = re.split(r"[\r\n]+", sample, maxsplit=3)[:3]
    scored = sample if given or (NAMES.fullmatch(first) and len(below) > 1) else PUNCTUATION.sub(" ", sample)
    opening = Counter(re.findall(r"""(?m)(?:^|[\t;,|])(["'])""", sample))
    quotings = [('"', "")] + [('"', "\\")] * ('\\"' in sample) + [("'", "")] * (opening["'"] > opening['"'])
    dialects = [(one, *quoting) for quoting in quotings for one in delimiters]
    dialects += [(one, "", "") for one in delimiters if one not in ",;" and '"' in sample]  # TSV need not quote
    if asked := reading.options.quote:
        dialects = [(one, asked.replace("none", ""), "") for one in delimiters]
    best = max(
        dialects, key=lambda one: pattern_score(scored, SimpleDialect(*one)) / (1 if _widths(scored, one) else 2)
    )
    named, widths = is_known(first.strip('"'), reading.expect), _widths(scored, best) or _widths(scored, (best[0], ""))
    if best[0] == NONE or not given and (named or median_high(widths or [1]) == 1):
        return NONE, best[1] if asked else '"' * (suffix in (".csv", ".tsv") or (named and suffix != ".txt"))
    spaced = best[0] in ",;|" and first.count(best[0]) == first.count(f"{best[0]} ") > 0
    return *best, spaced and all(f"{best[0]} " in line for line in below if line)
