"""Feature columns, and how their cells become numbers. A cell reads the same whatever stands in the other rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import regex

from tercet.console import warn
from tercet.data.identity import group_keys
from tercet.data.times import ORDERS, dates
from tercet.errors import TercetError
from tercet.schema.cells import NO_NUMBER, Cells, label_key, matches
from tercet.schema.columns import resolve, text_columns
from tercet.tables import Table
from tercet.wording import on_lines, quoted, shortened

NUMBER = "number"
DECIMAL_COMMA = "decimal-comma"  # a number too, of which `1,250` is little more than one
CATEGORY = "category"
DATE = "date"  # in no set order, so a cell must leave no doubt by itself
KINDS = (NUMBER, DECIMAL_COMMA, CATEGORY, DATE, *ORDERS)

# A number, after any currency and before any unit, as in `-$1,200.50`, `45%` and `2.8 out of 5`.
AMOUNT = re.compile(
    r"(?P<before>[^\w.,]{0,3}|[A-Z]{3} |[A-Z]{1,2}\$ ?)"
    r"(?P<digits>\d{1,3}([ '’]\d{3})+(?!\d)([.,]\d+)?|[.,]?\d+([.,]\d+)*\.?)(?P<power>[eE][+-]?\d{1,3})?"
    r"(?P<times>(?:[kKMB]|bn| (?:thousand|million|billion))(?![\w/]))?(?P<unit>.{0,24})"
)
MULTIPLES = {"k": 1e3, "thousand": 1e3, "m": 1e6, "million": 1e6, "b": 1e9, "bn": 1e9, "billion": 1e9}
PER_CENT = "%"
# One mark before three digits may part thousands or decimals.
EITHER = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
LONGEST_AMOUNT = 80  # characters
CATEGORY_BITS = 52  # of a category's hash, which a float64 then holds exactly


@dataclass(frozen=True)
class Feature:
    column: str
    kind: str  # one of KINDS
    unit: str = ""  # that a number had in training

    @classmethod
    def of(cls, spec: str) -> Self:
        """From `COL:KIND` or `COL:KIND UNIT`, as a run stores it."""
        column, _, reading = spec.rpartition(":")
        kind, _, unit = reading.partition(" ")
        return cls(column, kind, unit)

    def __str__(self) -> str:
        return f"{self.column}:{self.kind} {self.unit}".rstrip()

    @property
    def holds(self) -> str:
        """`number`, `date` or `category`."""
        if self.kind in (DATE, *ORDERS):
            return DATE
        return CATEGORY if self.kind == CATEGORY else NUMBER

    @property
    def wanted(self) -> str:
        """What a cell must be, for a message."""
        if self.holds == DATE:
            return f"date ({ORDERS.get(self.kind, 'such as 2024-03-31')})"
        return f"number in {self.unit!r}" if self.unit else "plain number"

    def read(self, cells: Cells, typed: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Read a column's cells.

        Args:
            cells: The column.
            typed: Whether its source held it as numbers, which are then written with a decimal point.

        Returns:
            For each row, a float64: the number, a date's seconds since 1970, or a category's hash; or NaN for a blank.
            Then a mask of the cells that are not blank, but could not be read.
        """
        if self.kind == CATEGORY:
            names = list(map(label_key, cells.values.to_pylist()))
            hashes = group_keys(names) >> np.uint64(64 - CATEGORY_BITS)
            values = np.where([bool(name) for name in names], hashes, np.nan)
        elif self.kind == DATE:
            readings = [dates(cells.values, order) for order in ORDERS]
            earliest = np.fmin.reduce(readings)
            values = np.where(earliest == np.fmax.reduce(readings), earliest, np.nan)
        elif self.kind in ORDERS:
            values = dates(cells.values, self.kind)
        else:
            mark = "," if self.kind == DECIMAL_COMMA and not typed else "."
            values = np.array([_number(cell, mark, self.unit) for cell in cells.values.to_pylist()], np.float64)
        return values[cells.index], (np.isnan(values) & stated(cells.values))[cells.index]


def read_features(table: Table, features: Sequence[Feature], strict: bool = False) -> np.ndarray:
    """Read a table's features.

    Args:
        table: A table that has their columns.
        features: One or more.
        strict: Whether a cell that makes no sense is an error. Otherwise it counts as a blank, with a warning.

    Returns:
        Every row's values: float64 [rows, features].
    """
    columns = []
    for feature in features:
        name = resolve(table, feature.column)
        cells = Cells.plain(text_columns(table, [name])[0])
        values, unread = feature.read(cells, typed=name in table.types)
        if unread.any():
            examples = cells.values.take(np.unique(cells.index[unread])[:3]).to_pylist()
            problem = (
                f"{table.name}, {on_lines(table.lines[unread])}: {feature.column!r} holds"
                f" {quoted(map(shortened, examples))}, which is no {feature.wanted}"
            )
            if strict:
                raise TercetError(f"{problem}. Correct it, or leave it blank.")
            warn(f"{problem}, and so counts as a blank.")
        columns.append(values)
    return np.column_stack(columns)


def still_read(before: Sequence[str], now: Sequence[str] | None) -> bool:
    """Whether what was learnt from the features `before` can read those of `now`, however each table writes them."""

    def scales(specs: Sequence[str]) -> list[tuple[str, str, bool]]:
        return [(label_key(own.column), own.holds, own.unit == PER_CENT) for own in map(Feature.of, specs)]

    return not before or scales(before) == scales(now or [])


def stated(values: pa.Array) -> np.ndarray:
    """Which values are neither blank nor a mark for a missing one, such as `N/A`."""
    return matches(values, ".") & ~matches(values, NO_NUMBER)


def amount(cell: str) -> re.Match[str] | None:
    """The cell's parts, if it is an `AMOUNT`."""
    if len(cell) > LONGEST_AMOUNT:
        return None
    if not cell.isascii():  # not as a whole, or `10 m²` would gain a digit
        cell = "".join(letter if letter in "²³" else normalize("NFKC", letter) for letter in cell).replace("−", "-")
    return AMOUNT.fullmatch(cell)


def unit_of(found: re.Match[str]) -> str:
    """An amount's unit, in the form that all its spellings share. A currency's sign is none."""
    unit = regex.sub(r"[\p{Sc}():]", "", found["unit"]).strip().casefold()
    if unit.replace(" ", "") == "percent":
        return PER_CENT
    return unit.removesuffix("s") if len(unit) > 2 else unit


def decimal_mark(digits: str) -> str | None:
    """The decimal mark that these digits show their writer to use, if they show one."""
    marks = re.sub("[^.,]", "", digits)
    if not marks or EITHER.fullmatch(digits):
        return None
    if marks.count(marks[-1]) > 1:  # it parts thousands
        return "." if marks[-1] == "," else ","
    return marks[-1]


def _number(cell: str, usual_mark: str, usual_unit: str) -> float:
    found = amount(cell)
    if not found:
        return np.nan
    mark = decimal_mark(found["digits"]) or usual_mark
    digits = re.sub(rf"[^\d{mark}]", "", found["digits"]).replace(",", ".")
    if digits.count(".") > 1:
        return np.nan
    value = float(digits + (found["power"] or ""))
    if found["times"]:
        value *= MULTIPLES[found["times"].strip().lower()]
    if not _comparable(value, unit_of(found), usual_unit):
        return np.nan
    in_brackets = found["before"].startswith("(") and found["unit"].endswith(")")  # as accountants write a loss
    if "-" in found["before"] or in_brackets:
        value = -value
    return value + 0.0 if abs(value) <= np.finfo(np.float32).max else np.nan  # adding makes -0 the same as 0


def _comparable(size: float, unit: str, usual: str) -> bool:
    """Whether a number is on the scale of training. A spreadsheet shows 13% and holds 0.13, so those two never mix."""
    if unit and usual:
        return unit == usual
    if usual == PER_CENT:
        return not 0 < size <= 1
    return unit != PER_CENT
