"""Which row is the header, judged by how unlike each row is to the rows below it."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest

from tercet.tables.reading import Reading, Row

SAMPLE_ROWS = 200
SAMPLE_COLUMNS = 100
TITLE_ROWS = 20
DOUBT = 1.5  # log odds this near to even draw a warning

# How often a header's cell has each shape.
IN_HEADER = {"name": 0.8, "phrase": 0.08, "code": 0.05, "prose": 0.03, "number": 0.005}
NUMBER = re.compile(r"[-+−]?[$€£]?\d[\d.,:/ T+-]*(e[-+]?\d+|Z|%)?|[-+]?[.,]\d+", re.IGNORECASE)
MISSING = {"", "-", "?", "na", "n/a", "#n/a", "nan", "null", "inf"}
USUAL_NAME = re.compile(
    r"(id|index|text[eo]?|sentence|label|class|category|target|score|rating|stars|sentiment|intent|tag|topic|date"
    r"|review|comment|message|tweet|title|subject|body|content|description|question|answer|query|utterance|input"
    r"|premise|hypothesis|similarity|document|feedback|phrase|frase|satz|kommentar|bewertung|kategorie|étiquette"
    r"|etiqueta|текст|文本|标签|テキスト)s?[ _]?[12ab]?"
)


def key(cell: str) -> str:
    return " ".join(cell.split()).casefold()


def shape(cell: str) -> str:
    """What a cell looks like. It must have been through `key`."""
    if cell in MISSING:
        return "missing"
    if len(cell.encode()) > 48 or cell.count(" ") > 3 or cell[-1] in ".!?:。！？।":
        return "prose"
    if NUMBER.fullmatch(cell):
        return "number"
    if cell.count(" ") > 1:
        return "phrase"
    return "code" if sum(map(str.isdigit, cell)) > 2 else "name"


class ColumnShape:
    """What a sample of one column holds."""

    def __init__(self, cells: Sequence[str]) -> None:
        self.values = Counter(cell for cell in map(key, cells) if cell not in MISSING)
        self.shapes: Counter[str] = Counter()
        self.once: Counter[str] = Counter()
        for value, count in self.values.items():
            self.shapes[shape(value)] += count
            self.once[shape(value)] += count == 1
        self.is_prose = 3 * (self.once["prose"] + self.once["phrase"]) > self.values.total()

    def chance(self, cell: str) -> float:
        """How likely a cell like this is. A new name is as likely as names seen only once were (Good-Turing)."""
        cell = key(cell)
        form = shape(cell)
        alike = self.shapes if cell in self.values or form == "number" else self.once
        return (alike[form] + 0.2) / (self.values.total() + 1)

    def fits(self, cell: str) -> bool:
        if key(cell) in self.values:
            return True
        # A space before a new value gives it away as the rest of a sentence.
        return shape(key(cell)) in self.shapes and not cell.startswith(" ") and self.chance(cell) > 0.02


def profiles(rows: Sequence[Sequence[str]]) -> list[ColumnShape]:
    return [ColumnShape(column) for column in zip_longest(*(row[:SAMPLE_COLUMNS] for row in rows), fillvalue="")]


def find_header(rows: Sequence[Row], reading: Reading, bare_lines: bool = False) -> int | None:
    """The header's place among a table's first rows, or None. With `bare_lines`, only a known name makes one."""
    if reading.options.header is False or not rows:
        return None
    expected = set(map(key, reading.expect)) - {""}
    cells = [row[:SAMPLE_COLUMNS] for _, row in rows]
    filled = [len({key(cell) for cell in row} - {""}) for row in cells]
    usual = sorted(filled)[len(filled) // 2]

    scores: list[float] = []
    passed = 0.0  # what it costs to leave out the rows above
    for place, row in enumerate(cells[:TITLE_ROWS]):
        after_gap = place > 0 and rows[place][0] > rows[place - 1][0] + 1 + "".join(cells[place - 1]).count("\n")
        if passed > 18 and not after_gap:
            scores.append(-math.inf)
            continue
        below = [other for other in cells[place + 1 :] if other != row]
        odds = _odds(row, below, expected)
        known = any(_known(cell, expected) for cell in row)
        if not known and (bare_lines or not below or (usual == 1 and not _may_head_one_column(row))):
            odds = min(odds, -DOUBT if bare_lines else 0)
        if after_gap and odds > 2.5:
            passed = -3  # an empty row closes a title, however much that looks like a header
        title = filled[place] < min(usual, max(filled[place : place + 3]))
        # A header may lack a name too, but that is the index column's, at the left.
        scores.append(odds - passed - 4 * (title and bool(row[0].strip())))
        passed = max(passed, 0) + (0.5 if title else 6)

    best = scores.index(max(scores))
    if reading.options.header:
        return best if scores[best] > 0 else next(place for place, count in enumerate(filled) if 2 * count > usual)
    if scores[best] <= 0:
        if scores[best] > -DOUBT:
            reading.odd(rows[best][0], "this is read as a row, but may be the header. If it is, give --header.")
        return None
    if (scores[best] < 3 * DOUBT or usual == 1) and not any(_known(cell, expected) for cell in cells[best]):
        reading.odd(rows[best][0], "this is read as the header, but may be a row. If it is, give --no-header.")
    return best


def _known(cell: str, expected: set[str]) -> bool:
    return key(cell) in expected or bool(USUAL_NAME.fullmatch(key(cell)))


def _may_head_one_column(row: Sequence[str]) -> bool:
    """With no other column to go by, a short first text must not pass for a name."""
    words = key(" ".join(row)).split()
    return len(words) == 1 or any(map(USUAL_NAME.fullmatch, words))


def _odds(row: Sequence[str], below: Sequence[Sequence[str]], expected: set[str]) -> float:
    """The log odds that a row is a header rather than one more row."""
    columns = profiles(below)
    names = [cell for cell in map(key, row) if cell]
    if len(names) > 1 and names == [str(number) for number in range(len(names))]:
        # pandas numbers the columns of a frame that has no names.
        return 8.0 if any(column.is_prose for column in columns) else 0.0
    odds = 1.0 if len(names) > 1 else -1.0
    for cell, column in zip(map(key, row), columns + [ColumnShape([])] * len(row), strict=False):
        if cell in MISSING:
            continue
        if column.values[cell] and cell not in expected:
            odds -= 4
            continue
        if cell in expected:
            odds += 8
        elif USUAL_NAME.fullmatch(cell):
            odds += 4
        odds += max(-4, min(4, math.log(IN_HEADER[shape(cell)] / column.chance(cell))))
    return odds
