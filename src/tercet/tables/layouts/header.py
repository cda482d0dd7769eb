"""Which row is the header, judged by how unlike each row is to the rows below it."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import zip_longest

from tercet.tables.layouts.surveys import extra_headers

Rows = Sequence[tuple[int, list[str]]]  # each with the line on which it starts
Odd = Callable[[list[int], str], None]  # takes a warning, and its lines

TITLE_ROWS = 20  # how far down the header is looked for; more allows for longer titles above it
ID_NAME = re.compile(r"^\W*$|id|index|key|row|line|^n[or°u]|number", re.IGNORECASE)
DOUBT = 1.5  # log odds this near to even draw a warning; with more, more tables get one
# The share of a header's cells that have each shape.
IN_HEADER = {"name": 0.8, "phrase": 0.08, "code": 0.05, "prose": 0.03, "number": 0.005}
NUMBER = re.compile(r"[-+−]?[$€£]?\d[\d.,:/ T+-]*(e[-+]?\d+|Z|%)?|[-+]?[.,]\d+", re.IGNORECASE)
MISSING = {"", "-", "?", "na", "n/a", "#n/a", "nan", "null", "inf"}
USUAL_NAME = re.compile(
    r"(id|index|text[eo]?|sentence|label|class|category|target|score|rating|stars|sentiment|intent|tag|topic|date|title"
    r"|review|comment|message|tweet|subject|body|content|description|question|answer|query|utterance|input|premise|satz"
    r"|hypothesis|similarity|document|feedback|phrase|frase|kommentar|bewertung|kategorie|étiquette|etiqueta|текст|文本"
    r"|标签|テキスト)s?[ _]?[12ab]?"
)


def key(cell: str) -> str:
    """The cell in the form in which names are compared: without case or spare spaces."""
    return " ".join(cell.split()).casefold()


def is_known(cell: str, expected: Iterable[str]) -> bool:
    """Whether the cell is one of the expected column names, or a usual one."""
    return key(cell) in map(key, expected) or bool(USUAL_NAME.fullmatch(key(cell)))


def find_header(rows: Rows, given: bool | None, expect: Sequence[str], odd: Odd, bare: bool) -> tuple[list[str], int]:
    """The header among the first rows, if any, and the line below it. In `bare` lines, only a known name is one."""
    if given is False or not rows:
        return [], 1
    extra = extra_headers([cells for _, cells in rows])
    place = 0 if extra else _place(rows, given, expect, odd, bare)
    if place is None:
        return [], 1
    lines = [line for line, _ in rows]
    header = rows[place][1]
    odd(lines[:place], "left out as a title above the header.")
    odd(lines[1 : 1 + extra], "left out as a survey tool's second header.")
    body = [cells for _, cells in rows[place + 1 :]]
    numbers = {row[0] for row in body if len(row) == len(header) + 1 and row[0].isdigit() and row[-1].strip()}
    if len(numbers) == len(body) > 1 and not ID_NAME.search(header[0]):  # R has no name for its row numbers
        header = ["", *header]
    return header, lines[place + extra] + 1


def _place(rows: Rows, given: bool | None, expect: Sequence[str], odd: Odd, bare_lines: bool) -> int | None:
    """Which row is the header, if any. A row's score is its log odds, less the cost of leaving out the rows above."""
    cells = [list(map(key, row[:100])) for _, row in rows]
    filled = [len(set(row) - {""}) for row in cells]
    usual = sorted(filled)[len(filled) // 2]
    scores = {}
    has_known_name = {}
    cost = 0.0
    for place, row in enumerate(cells[:TITLE_ROWS]):
        after_gap = _follows_gap(rows, place)
        if cost > 18 and not after_gap:
            continue
        below = [other for other in cells[place + 1 :] if other != row]
        odds = _odds(row, below, expect)
        has_known_name[place] = any(is_known(cell, expect) for cell in row)
        # With no other column to go by, a short first text must not pass for a name.
        is_lone_text = usual == len(row) == 1 and " " in row[0] and not any(map(USUAL_NAME.fullmatch, row[0].split()))
        if not has_known_name[place]:
            if bare_lines:
                odds = min(odds, -DOUBT)
            elif is_lone_text or not below:
                odds = min(odds, 0)
        if after_gap and odds > 2.5:  # an empty row closes a title, however like a header that title is
            cost = -3
        like_title = filled[place] < min(usual, max(filled[place : place + 3]))
        scores[place] = odds - cost
        if like_title and row[0]:  # a header may have a gap too, but only for an index column, which comes first
            scores[place] -= 4

        # Add what it costs to leave this row out, for the rows below it.
        cost = max(cost, 0)
        if like_title:
            cost += 0.5
        elif odds > -DOUBT:
            cost += 6
        else:  # a row like those below it is no title
            cost += 100

    best = max(scores, key=lambda place: scores[place])
    score = scores[best]
    line = rows[best][0]
    if score > 0:
        is_doubtful = score < 3 * DOUBT or filled[best] == 1
        if is_doubtful and not given and not has_known_name[best]:
            odd([line], "this is read as the header, but may be a row. If it is, give --no-header.")
        return best
    if given:
        return next(place for place, count in enumerate(filled) if 2 * count > usual)
    if score > -DOUBT:
        odd([line], "this is read as a row, but may be the header. If it is, give --header.")
    return None


def _follows_gap(rows: Rows, place: int) -> bool:
    """Whether an empty line lies between this row and the one above it."""
    if place == 0:
        return False
    line_above, cells_above = rows[place - 1]
    end_above = line_above + "".join(cells_above).count("\n")
    return rows[place][0] > end_above + 1


def _odds(row: Sequence[str], below: Sequence[Sequence[str]], expected: Sequence[str]) -> float:
    """The log odds that a row is a header rather than one more row."""
    names = list(filter(None, row))
    if len(names) > 1 and names == [str(number) for number in range(len(names))]:  # pandas numbers unnamed columns
        has_texts = any(_shape(cell) in ("prose", "phrase") for other in below for cell in other if cell)
        return 8.0 if has_texts else 0.0
    odds = 1.0 if len(names) > 1 else -1.0
    for cell, *column in zip_longest(row, *below, fillvalue=""):
        seen = Counter(value for value in column if value not in MISSING)
        if cell in map(key, expected):
            odds += _shape_odds(cell, seen)
            odds += 8
        elif cell in seen:
            odds -= 4
        elif cell not in MISSING:
            odds += _shape_odds(cell, seen)
            if is_known(cell, ()):
                odds += 4
    return odds


def _shape_odds(cell: str, seen: Counter[str]) -> float:
    """The log odds, within ±4, that a cell of this shape is a column's name rather than a new value of it."""
    shape = _shape(cell)
    # A new value is as likely as the values that were seen only once (Good-Turing).
    alike = sum(count for value, count in seen.items() if (count == 1 or shape == "number") and _shape(value) == shape)
    odds = math.log(IN_HEADER[shape] * (seen.total() + 1) / (alike + 0.2))
    return max(-4, min(4, odds))


def _shape(cell: str) -> str:
    if len(cell.encode()) > 48 or cell.count(" ") > 3 or cell[-1:] in ".!?:。！？।":
        return "prose"
    if NUMBER.fullmatch(cell):
        return "number"
    if cell.count(" ") > 1:
        return "phrase"
    if sum(map(str.isdigit, cell)) > 2:
        return "code"
    return "name"
