"""Survey tools write more than one row of headings."""

import re
from collections.abc import Sequence

ANSWER_TYPES = {"Response", "Open-Ended Response"}  # SurveyMonkey's second row


def extra_headers(rows: Sequence[Sequence[str]]) -> int:
    """How many rows below the first are more headings."""
    for place in (2, 1):  # Qualtrics: the columns' codes, their questions, and their ids
        if len(rows) > place and all(re.match(r"""\{["']ImportId["']:""", cell) for cell in rows[place] if cell):
            return place
    if len(rows) < 3:
        return 0
    first, second, *body = rows
    # Without its ids, Qualtrics still gives itself away: `StartDate` and `ResponseId` come again as plain words.
    pairs = list(zip(map(str.lower, first), map(str.lower, second), strict=False))
    has_codes = any(code != words and code == words.replace(" ", "") for code, words in pairs)
    if has_codes or ("v1", "responseid") in pairs:
        recurs_below = any((set(second) & set(row)) - {""} for row in body)
        return 0 if recurs_below else 1
    names_answer_types = not second[0] and ANSWER_TYPES & set(second)
    recurs_below = any(ANSWER_TYPES & set(row) for row in body)
    return 1 if names_answer_types and not recurs_below else 0
