"""Reading one column's cells as numbers, as class names, or as lists of labels."""

import ast
import json
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

SEPARATORS = ("|", ";", ",", "\n", "、", "，", "；")
# What programs and spreadsheets write among numbers in place of a missing one.
NO_NUMBER = r"(?i)^([+-]?(nan|inf|infinity)|na|n/a|<na>|null|none|#.+|-+|\?|\.)$"
FULL_WIDTH = r"^[ -~−]*[！-～][ -~！-～]*$"
WHOLE = re.compile(r"\+?(-?(?:0|[1-9]\d*))(?:\.0+|,00?)?")


@dataclass
class Cells:
    """A column as its distinct values, so that each is parsed once."""

    values: pa.Array  # without outer spaces; "" stands for the blank cells
    counts: np.ndarray  # the rows of each value
    index: np.ndarray  # each row's value

    @classmethod
    def of(cls, column: pa.ChunkedArray) -> "Cells":
        encoded = pc.utf8_trim_whitespace(column).combine_chunks().dictionary_encode()
        index = np.asarray(encoded.indices)
        return cls(encoded.dictionary, np.bincount(index, minlength=len(encoded.dictionary)), index)

    @cached_property
    def numbers(self) -> np.ndarray:
        return numbers(self.values)

    def mapped(self, label_map: dict[str, Any]) -> "Cells":
        """The column with some labels replaced."""
        if not label_map:
            return self
        new = {label_key(old): str(label) for old, label in label_map.items()}
        values = [new.get(label_key(value), value) for value in self.values.to_pylist()]
        return Cells(pa.array(values, self.values.type), self.counts, self.index)

    def classes(self) -> np.ndarray:
        """A number for each row, the same for all spellings of a value; -1 for a blank."""
        seen = {"": -1}
        numbered = [seen.setdefault(label_key(value), len(seen) - 1) for value in self.values.to_pylist()]
        return np.array(numbered, np.int64)[self.index]

    def spellings(self) -> dict[str, int]:
        """The rows of each value that is not blank."""
        return {value: rows for value, rows in zip(self.values.to_pylist(), self.counts.tolist(), strict=True) if value}


def matches(values: pa.Array, pattern: str) -> np.ndarray:
    return np.asarray(pc.match_substring_regex(values, pattern))


def label_key(label: str) -> str:
    """What the spellings of one label have in common. `1.0` is `1`, but `007` is not `7`."""
    label = " ".join(unicodedata.normalize("NFKC", label).casefold().split())
    return whole[1] if (whole := WHOLE.fullmatch(label)) else label


def numbers(values: pa.Array) -> np.ndarray:
    """Each value as a number, or NaN. The column as a whole decides whether a comma is a decimal mark."""
    if (wide := matches(values, FULL_WIDTH)).any():  # those alone, or `10²` would become 102
        values = pc.if_else(wide, pc.utf8_normalize(values, "NFKC"), values)
    values = pc.replace_substring_regex(pc.replace_substring(values, "−", "-"), r"^[$€£+] ?|[ \x{a0}]?[%€]$", "")
    commas = matches(values, r"^-?[\d.]*,[\d.,]+$")
    if commas.any():
        if _commas_group_thousands(values, commas):
            grouped = matches(values, r"^-?\d{1,3}(,\d{3})+(\.\d+)?$")
            values = pc.if_else(grouped, pc.replace_substring(values, ",", ""), values)
        else:
            large = matches(values, r"^-?(\d+\.)*\d{3},").any()  # else `1.250` is a stray decimal point
            grouped = large & matches(values, r"^-?[1-9]\d{0,2}(\.\d{3})+(,\d+)?$")
            values = pc.if_else(grouped, pc.replace_substring(values, ".", ""), values)
            values = pc.replace_substring(values, ",", ".")
    valid = matches(values, r"^-?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$")
    parsed = np.asarray(pc.cast(pc.if_else(valid, values, "nan"), pa.float64()))
    return np.where(np.abs(parsed) <= np.finfo(np.float32).max, parsed, np.nan)


def _commas_group_thousands(values: pa.Array, commas: np.ndarray) -> bool:
    """`1,250` is over a thousand beside `987` or `1,250.5`, and one and a quarter beside `3` or `0,5`."""
    shaped = matches(values, r"^-?[1-9]\d{0,2}(,\d{3})+(\.\d+)?$")
    return bool(shaped[commas].all() and matches(values, r"^-?(\d{3}(\.\d+)?$|\d+,\d{3}[.,])").any())


def as_list(cell: str) -> list[str] | None:
    """The items of a JSON list, or of a Python one as pandas saves it."""
    if not (cell.startswith("[") and cell.endswith("]")):
        return None
    try:
        items = json.loads(cell)
    except (ValueError, RecursionError):
        try:  # NumPy prints its arrays without commas
            items = ast.literal_eval(re.sub(r"""(?<=['"\d])\s+(?=['"\d])""", ",", cell) if "," not in cell else cell)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return None
    if not isinstance(items, list) or not all(isinstance(item, str | int | float) for item in items):
        return None
    return [name for item in items if (name := str(item).strip())]


def split_labels(cell: str, separator: str) -> list[str]:
    """A cell's labels: its items if it is a list, else its parts."""
    if (items := as_list(cell)) is not None:
        return items
    return [name for part in (cell.split(separator) if separator else [cell]) if (name := part.strip())]


def find_separator(cells: list[str], asked: bool = False) -> str:
    """What joins several labels in these distinct cells, or "" if each is one label or a list.

    `Shipping, returns` is one label unless its parts also turn up in other cells.
    """
    cells = [cell for cell in cells if as_list(cell) is None]
    for separator in SEPARATORS:
        rows = [{label_key(part) for part in split_labels(cell, separator)} for cell in cells]
        if not (joined := [row for row in rows if len(row) > 1]):
            continue
        seen = Counter(part for row in set(map(frozenset, rows)) for part in row)
        recurring = np.mean([all(seen[part] > 1 for part in row) for row in joined])
        if asked or separator == "|" or recurring >= 0.5:
            return separator
    return " " if asked and all(cell.replace(" ", "").isdecimal() for cell in cells) else ""


def lists_of_numbers(cells: list[str]) -> bool:
    """Whether cells such as `2,7` are numbered labels rather than numbers with a decimal comma."""
    rows = [cell.split(",") for cell in cells if "," in cell]
    if not rows or not all(part.strip().isdecimal() and len(part) < 9 for row in rows for part in row):
        return False
    if any(part.startswith("0") and len(part) > 1 for row in rows for part in row):
        return False
    if any(len(row) > 2 and len(row[-1]) != 3 for row in rows):
        return True
    # Decimals that all rise from left to right, over several whole parts, would be a coincidence.
    rising = all(len(row) == 2 and int(row[0]) < int(row[1]) and row[1] in cells for row in rows)
    return rising and len({row[0] for row in rows}) > 2 and len({row[1] for row in rows}) > 1
