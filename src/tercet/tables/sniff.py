"""A text file's dialect. The library scores the delimiters; what it cannot tell is how quotation marks are meant."""

import re
from collections import Counter
from dataclasses import replace
from itertools import product

from tercet.errors import TercetError
from tercet.tables.dialect import DELIMITERS, ENDS, ONE_COLUMN, PADDED, Dialect

SPELLED = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "space": " "}
SNIFFED_CHARACTERS = 12_000
TITLE_LINES = 4


def find_dialect(lines: list[str], given: str | None) -> Dialect:
    """The dialect of a file's first lines."""
    if given is not None:
        given = SPELLED.get(given.lower(), given)
        if len(given) != 1 or given in "\r\n\"'":
            raise TercetError(f"The delimiter {given!r} must be one character, such as ; or the word tab.")
    ends = (line[:50_000] + line[50_000:][-50_000:] for line in lines if line.strip())
    text = "".join(f"{line.rstrip(ENDS)}\n" for line in ends).replace("\0", "")
    # Long runs of words say nothing about the dialect, and cost time.
    text = re.sub(r"([\w .]{24})[\w .]+([\w .])", r"\1\2", text)
    delimiter = given or _find_delimiter(text)
    quote = "'" if delimiter and _single_quoted(text, delimiter) else '"'
    dialect = Dialect(delimiter, quote)
    dialect = replace(dialect, backslash=_escapes(text, dialect))
    return replace(dialect, spaced=_is_spaced(text, dialect), literal=_never_quotes(text, dialect))


def _find_delimiter(text: str) -> str:
    """A comma with a space after it is punctuation, unless the rows are plainly a table's."""
    unpunctuated = re.sub(r"[,;] (?!\d)", " ", text)
    dialect = _sniff(unpunctuated)
    rows = _bare_rows(unpunctuated, dialect)
    narrow = sum(dialect.delimiter not in row for row in rows)
    if dialect.delimiter and narrow < len(rows) / 2 and narrow <= TITLE_LINES + len(rows) / 4:
        return dialect.delimiter
    dialect = _sniff(text)
    return dialect.delimiter if _is_table([dialect.split(row) for row in _bare_rows(text, dialect)]) else ONE_COLUMN


def _is_table(rows: list[list[str]]) -> bool:
    """Whether nearly all rows are as wide, with names on top or a column of numbers or labels."""
    width = Counter(map(len, rows)).most_common(1)[0][0] if rows else 0
    alike = [row for row in rows if len(row) == width]
    if width < 2 or len(alike) < max(2, min(len(rows), 2 + 0.7 * len(rows))):
        return False
    if all(re.fullmatch(r" ?[\w#-]*( \w+)?", cell) for cell in alike[0]):
        return True
    value = re.compile(r" ?\S*" if len(alike) > 7 else r" ?[\d.-]*")
    columns = zip(*alike, strict=True)
    return any(2 * len(set(cells)) <= len(cells) or all(map(value.fullmatch, cells)) for cells in columns)


def _sniff(text: str) -> Dialect:
    from clevercsv.consistency import ConsistencyDetector
    from clevercsv.dialect import SimpleDialect

    text = text[: text.find("\n", SNIFFED_CHARACTERS) + 1 or None][: 4 * SNIFFED_CHARACTERS]
    # Left to itself, the library tries any punctuation as an escape, and gives up on a tie. Here the first one wins.
    candidates = [
        SimpleDialect(delimiter, quote, "")
        for delimiter, quote in product(DELIMITERS, ('"', "", "'"))
        if delimiter in text
    ]
    scores = ConsistencyDetector(skip=False).compute_consistency_scores(text, candidates)
    # Texts are full of commas and seldom hold tabs.
    ranks = {one: score.P * (1 + (score.T or 0)) * (1 + (one.delimiter == "\t")) for one, score in scores.items()}
    best = max(candidates, key=ranks.__getitem__, default=SimpleDialect(ONE_COLUMN, "", ""))
    return Dialect(best.delimiter or ONE_COLUMN, best.quotechar or '"')


def _bare_rows(text: str, dialect: Dialect) -> list[str]:
    """The rows, with a space and a letter in place of each quoted cell."""
    return re.findall(r"[^\r\n]+", dialect.quoted.sub(" q", text))


def _evidence(text: str, dialect: Dialect) -> tuple[int, int, int]:
    """How many cells are quoted, how many of those needed it, and how many rows have a quote in a bare cell."""
    quoted = [inside for _, inside in dialect.quoted.findall(text)]
    if dialect.quote == "'":  # an apostrophe at each end of a run of lines is no evidence
        quoted = [inside for inside in quoted if "\n" not in inside or "'" not in inside.replace("''", "")]
    marks = (dialect.delimiter or ",", dialect.quote * 2, f"\\{dialect.quote}", "\n")
    needed = sum(any(mark in inside for mark in marks) for inside in quoted)
    return len(quoted), needed, sum(dialect.quote in row for row in _bare_rows(text, dialect))


def _single_quoted(text: str, delimiter: str) -> bool:
    """Whether apostrophes enclose cells as a writer would use them: always, or wherever they are needed."""
    quoted, needed, stray = _evidence(text, Dialect(delimiter, "'"))
    rows = len(_bare_rows(text, Dialect(delimiter)))
    return quoted > _evidence(text, Dialect(delimiter))[0] and (2 * quoted >= rows or needed > stray)


def _never_quotes(text: str, dialect: Dialect) -> bool:
    """A writer that quotes leaves no quotation mark in a bare cell."""
    quoted, needed, stray = _evidence(text, dialect)
    return dialect.quote == '"' and stray > 0 and stray >= needed + quoted / 4


def _escapes(text: str, dialect: Dialect) -> bool:
    """Whether quotes inside a quoted cell have a backslash before them, as databases write them."""
    inner = re.escape(f"\\{dialect.quote}") + rf"(?!{dialect.quote}|$)"
    if not re.search(inner, text, re.MULTILINE):
        return False
    _, _, stray = _evidence(text, dialect)
    quoted, _, stray_if_escaped = _evidence(text, replace(dialect, backslash=True))
    return quoted > 0 and (stray_if_escaped < stray or dialect.quote == "'")


def _is_spaced(text: str, dialect: Dialect) -> bool:
    rows = "\n".join(_bare_rows(text, dialect))
    delimiter = dialect.delimiter
    return delimiter in PADDED and f"{delimiter} " in text and not re.search(rf"[{delimiter}][^ \n{delimiter}]", rows)
