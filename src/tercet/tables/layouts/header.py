"""Which row is the header, judged by how unlike each row is to the rows below it."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import zip_longest

from tercet.tables.layouts.surveys import extra_headers

Rows = Sequence[tuple[int, list[str]]]  # each with the line on which it starts
Odd = Callable[[list[int], str], None]  # takes a warning, and its lines

TITLE_ROWS = 20
ID_NAME = re.compile(r"^\W*$|id|index|key|row|line|^n[or°u]|number", re.IGNORECASE)
DOUBT = 1.5  # log odds this near to even draw a warning
IN_HEADER = {"name": 0.8, "phrase": 0.08, "code": 0.05, "prose": 0.03, "number": 0.005}  # how often a cell there is one
NUMBER = re.compile(r"[-+−]?[$€£]?\d[\d.,:/ T+-]*(e[-+]?\d+|Z|%)?|[-+]?[.,]\d+", re.IGNORECASE)
MISSING = {"", "-", "?", "na", "n/a", "#n/a", "nan", "null", "inf"}
USUAL_NAME = re.compile(
    r"(id|index|text[eo]?|sentence|label|class|category|target|score|rating|stars|sentiment|intent|tag|topic|date|title"
    r"|review|comment|message|tweet|subject|body|content|description|question|answer|query|utterance|input|premise|satz"
    r"|hypothesis|similarity|document|feedback|phrase|frase|kommentar|bewertung|kategorie|étiquette|etiqueta|текст|文本"
    r"|标签|テキスト)s?[ _]?[12ab]?"
)


def key(cell: str) -> str:
    return " ".join(cell.split()).casefold()


def is_known(cell: str, expected: Iterable[str]) -> bool:
    return key(cell) in map(key, expected) or bool(USUAL_NAME.fullmatch(key(cell)))


def find_header(rows: Rows, given: bool | None, expect: Sequence[str], odd: Odd, bare: bool) -> tuple[list[str], int]:
    """The header among the first rows, if any, and the line below it. In `bare` lines, only a known name is one."""
    extra = extra_headers([cells for _, cells in rows])
    if given is False or not rows or (place := 0 if extra else _place(rows, given, expect, odd, bare)) is None:
        return [], 1
    lines, header = [line for line, _ in rows], rows[place][1]
    odd(lines[:place], "left out as a title above the header.")
    odd(lines[1 : 1 + extra], "left out as a survey tool's second header.")
    body = [cells for _, cells in rows[place + 1 :]]
    numbers = {row[0] for row in body if len(row) == len(header) + 1 and row[0].isdigit() and row[-1].strip()}
    if len(numbers) == len(body) > 1 and not ID_NAME.search(header[0]):  # R has no name for its row numbers
        header = ["", *header]
    return header, lines[place + extra] + 1


def _place(rows: Rows, given: bool | None, expect: Sequence[str], odd: Odd, bare_lines: bool) -> int | None:
    cells = [list(map(key, row[:100])) for _, row in rows]
    filled = [len(set(row) - {""}) for row in cells]
    usual, scores = sorted(filled)[len(filled) // 2], {}
    cost = 0.0  # of leaving out the rows above
    for place, row in enumerate(cells[:TITLE_ROWS]):
        after_gap = place > 0 and rows[place][0] > rows[place - 1][0] + 1 + "".join(rows[place - 1][1]).count("\n")
        if cost > 18 and not after_gap:
            continue
        odds = _odds(row, below := [other for other in cells[place + 1 :] if other != row], expect)
        # With no other column to go by, a short first text must not pass for a name.
        lone = usual == len(row) == 1 and " " in row[0] and not any(map(USUAL_NAME.fullmatch, row[0].split()))
        if not (known := any(is_known(cell, expect) for cell in row)) and (bare_lines or not below or lone):
            odds = min(odds, -DOUBT * bare_lines)
        cost = -3 if after_gap and odds > 2.5 else cost  # an empty row closes a title, however like a header that is
        title = filled[place] < min(usual, max(filled[place : place + 3]))
        scores[place] = odds - cost - 4 * (title and bool(row[0])), known  # only an index column lacks its name
        cost = max(cost, 0) + (0.5 if title else 6 if odds > -DOUBT else 100)  # a row like those below is no title
    score, known = scores[best := max(scores, key=lambda place: scores[place][0])]
    if given:
        return best if score > 0 else next(place for place, count in enumerate(filled) if 2 * count > usual)
    if -DOUBT < score <= 0:
        odd([rows[best][0]], "this is read as a row, but may be the header. If it is, give --header.")
    elif score > 0 and (score < 3 * DOUBT or filled[best] == 1) and not known:
        odd([rows[best][0]], "this is read as the header, but may be a row. If it is, give --no-header.")
    return best if score > 0 else None


def _odds(row: Sequence[str], below: Sequence[Sequence[str]], expected: Sequence[str]) -> float:
    """The log odds that a row is a header rather than one more row."""
    names = list(filter(None, row))
    if len(names) > 1 and names == [str(number) for number in range(len(names))]:  # pandas' names for no names
        return 8.0 * any(_shape(cell) in ("prose", "phrase") for other in below for cell in other if cell)
    odds = 1.0 if len(names) > 1 else -1.0
    for cell, *column in zip_longest(row, *below, fillvalue=""):
        seen = Counter(value for value in column if value not in MISSING)
        if cell in map(key, expected) or (cell not in MISSING and cell not in seen):
            # A new name is as likely as names seen only once were (Good-Turing).
            form = _shape(cell)
            alike = sum(n for value, n in seen.items() if (n == 1 or form == "number") and _shape(value) == form)
            odds += max(-4, min(4, math.log(IN_HEADER[form] * (seen.total() + 1) / (alike + 0.2))))
            odds += 8 if cell in map(key, expected) else 4 * is_known(cell, ())
        odds -= 4 * (cell in seen and cell not in map(key, expected))
    return odds


def _shape(cell: str) -> str:
    if len(cell.encode()) > 48 or cell.count(" ") > 3 or cell[-1:] in ".!?:。！？।":
        return "prose"
    if NUMBER.fullmatch(cell):
        return "number"
    return "phrase" if cell.count(" ") > 1 else "code" if sum(map(str.isdigit, cell)) > 2 else "name"
