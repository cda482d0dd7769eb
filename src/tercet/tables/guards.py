"""The `'` that keeps a spreadsheet from running a CSV cell as a formula: put on in writing, taken off in reading."""

import re
from collections.abc import Sequence
from typing import Any

import pyarrow.compute as pc

# A spreadsheet runs a cell that starts like this, unless it is a number or a mere sign. One that already has quotes
# before it gets one more, so that reading can always take one off.
FORMULA = r"'*[\t\r\n]*[=+\-@](?s:.*)[\pL\pN]"
NUMBER = r"^'*[+\-][$€£]?([\d.,' ]*\d|inf)([eE][+\-]?\d+)? ?[%$€£]?\s*$"
# Columns of predict, suggest, match and suspects.csv. In any other file, a quote is the user's own.
WRITTEN = re.compile(r".+_(prediction|picked)|cosine|cluster|suggested_label")


def guarded(columns: list[Any]) -> tuple[list[Any], int]:
    """The columns with a `'` before each cell that a spreadsheet would run, and the number of those cells."""
    safe = []
    count = 0
    for cells in columns:
        runs = _runs(cells, "")
        safe.append(pc.if_else(runs, pc.utf8_replace_slice(cells, 0, 0, "'"), cells))
        count += pc.sum(runs, min_count=0).as_py()
    return safe, count


def unguarded(headers: Sequence[str] | None, columns: list[Any]) -> list[Any]:
    """The columns without their guards, if the headers show that Tercet wrote the table."""
    if not any(map(WRITTEN.fullmatch, headers or ())):
        return columns
    return [pc.if_else(_runs(cells, "'"), pc.utf8_replace_slice(cells, 0, 1, ""), cells) for cells in columns]


def _runs(cells: Any, start: str) -> Any:
    return pc.and_not(pc.match_substring_regex(cells, f"^{start}{FORMULA}"), pc.match_substring_regex(cells, NUMBER))
