"""Which of a table's columns can be features, and what each of them holds."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from tercet.data.features import (
    CATEGORY,
    DATE,
    DECIMAL_COMMA,
    EITHER,
    KINDS,
    NUMBER,
    PER_CENT,
    Feature,
    amount,
    decimal_mark,
    stated,
    unit_of,
)
from tercet.data.times import ORDERS, dates
from tercet.errors import TercetError, suggest
from tercet.recipe.settings import EVERY_FEATURE
from tercet.schema.cells import Cells, matches
from tercet.schema.column_statistics import ColumnStatistics, column_statistics
from tercet.schema.columns import has_columns, named_among, resolve, text_columns
from tercet.schema.nested import lies_within
from tercet.tables import Table
from tercet.wording import listed

# A column holds numbers, or dates, if this share of its stated cells do. The others then count as blanks.
MOSTLY = 0.9
# A column of categories has at least this share of its stated cells in values that `RECURS` rows hold.
RECURRING = 0.2
RECURS = 3
# Whole numbers count the rows if this share of their steps go one way. Tables that were joined start again.
STEADY = 0.98
# The distinct values that tell whether a column holds numbers. More take longer.
EXAMINED = 2000
# The letters of `900k` and `1.2M` count as one unit, so that the flats `1A` and `1B` have two.
MULTIPLE = "×"


class Unusable(Exception):
    """Why a column cannot be a feature, in a few words."""


def choose_features(table: Table, asked: Sequence[str], taken: Sequence[str]) -> tuple[list[Feature], list[str]]:
    """Work out a training table's features.

    Args:
        table: The table.
        asked: The recipe's `features`: each a `COL` or `COL:KIND`, or `EVERY_FEATURE`.
        taken: The columns that are its texts and labels, or that part or weigh its rows.

    Returns:
        The features, and notes for the user.

    Raises:
        TercetError: If a column that was named cannot be used, or one can be read in several ways.
    """
    named = {wish.column: wish for wish in (_named(table, spec) for spec in asked if spec != EVERY_FEATURE)}
    features = []
    for column, wish in named.items():
        try:
            features.append(_as_asked(table, wish) if wish.kind else _by_content(table, column))
        except Unusable as reason:
            raise TercetError(
                f"{column!r} of {table.name} cannot be a feature: it {reason}. Leave it out. If it is a text, join it"
                " to the other with --text A+B."
            ) from None
    if EVERY_FEATURE not in asked:
        return features, []
    left_out = []
    for candidate in candidates(table, [*taken, *named]):
        try:
            features.append(usable(table, candidate))
        except Unusable as reason:
            left_out.append(f"{candidate.name!r} {reason}")
    notes = [f"Not features: {listed(left_out, 20)}."] if left_out else []
    if not features:
        raise TercetError(" ".join([f"{table.name} has no further column to learn from.", *notes, "Drop --features."]))
    return features, notes


def candidates(table: Table, taken: Sequence[str]) -> list[ColumnStatistics]:
    """The columns that none of the `taken` specs stands for, less Tercet's own answers."""
    names = named_among(table, [name for spec in taken for name in (spec, spec.rpartition(":")[0])])
    if set(table.columns) <= set(names):
        return []
    others = [column for column in column_statistics(table) if not _is_taken(column, names)]
    return [column for column in others if column.holds not in ("answers", "objects")]


def _is_taken(column: ColumnStatistics, names: list[str]) -> bool:
    """One rater's vote within the label's map is a part of the label, and would give it away."""
    return column.name in names or bool(column.within and any(lies_within(column.name, name) for name in names))


def usable(table: Table, column: ColumnStatistics) -> Feature:
    """The column as a feature, where nobody has named it. Raises `Unusable` if it only tells the rows apart."""
    steps = np.diff(column.numbers)
    counts_rows = len(steps) > RECURS and not (steps % 1).any() and max((steps > 0).mean(), (steps < 0).mean()) > STEADY
    if column.bookkeeping or counts_rows or (column.variety > MOSTLY and (column.named_as_id or not column.named)):
        raise Unusable("holds ids")
    return _by_content(table, column.name, holds_codes=column.named_as_id)


def _named(table: Table, spec: str) -> Feature:
    """What a spec asks for. The kind is empty if it gives none."""
    if ":" not in spec or has_columns(table, [spec]):
        return Feature(resolve(table, spec), "")
    wish = Feature.of(spec)
    column = resolve(table, wish.column)
    if wish.kind not in KINDS:
        raise TercetError(f"{wish.kind!r} is not a kind of feature. {suggest(wish.kind, KINDS)}")
    return replace(wish, column=column)


def _stated_values(table: Table, column: str) -> tuple[pa.Array, np.ndarray, bool]:
    """A column's distinct values that are not blank, the rows that hold each, and whether its cells differ at all."""
    cells = Cells.plain(text_columns(table, [column])[0])
    kept = stated(cells.values)
    return cells.values.filter(kept), cells.counts[kept], len(cells.values) > 1


def _by_content(table: Table, column: str, holds_codes: bool = False) -> Feature:
    """The column as what its cells hold. Raises `Unusable` if nothing could be learnt from them."""
    values, counts, varies = _stated_values(table, column)
    if not varies:
        raise Unusable("is the same in every row")
    wish = Feature(column, "")
    if not holds_codes and (found := _as_date(table, wish, values, counts) or _as_number(table, wish, values, counts)):
        return found
    if counts[counts >= RECURS].sum() <= (0 if holds_codes else RECURRING) * counts.sum():
        raise Unusable("holds no dates, no numbers of one unit and few values that recur")
    return Feature(column, CATEGORY)


def _as_asked(table: Table, wish: Feature) -> Feature:
    """The column as the kind that was asked for. It need not vary: a continued run's table may be of one year."""
    values, counts, _ = _stated_values(table, wish.column)
    if wish.kind == CATEGORY or not len(values):
        return wish
    read = _as_date if wish.holds == DATE else _as_number
    if found := read(table, wish, values, counts):
        return found
    raise Unusable("holds few such dates" if wish.holds == DATE else "holds few numbers")


def _as_date(table: Table, wish: Feature, values: pa.Array, counts: np.ndarray) -> Feature | None:
    """In the order that fits most cells. Where several give the same dates, a later cell may have any."""
    # `3.2015` is a number, and `10/20` a score.
    whole = ~matches(values, r"^\d+(\.\d+|[-/]\d\d?)$") | matches(values, r"^\d{4}-") | bool(wish.kind)
    read = {order: dates(values, order) for order in ORDERS if wish.kind in ("", DATE, order)}
    rows = {order: counts[whole & ~np.isnan(times)].sum() for order, times in read.items()}
    fitting = [order for order in read if rows[order] == max(rows.values())]
    if rows[fitting[0]] <= MOSTLY * counts.sum():
        return None
    if not all(np.array_equal(read[fitting[0]], read[order], equal_nan=True) for order in fitting):
        choices = " or ".join(f"--feature '{wish.column}:{order}' ({ORDERS[order]})" for order in fitting)
        raise TercetError(
            f"{wish.column!r} of {table.name} holds dates such as {values[0].as_py()!r}, which can be read in several"
            f" ways. Say which: {choices}."
        )
    return replace(wish, kind=DATE if len(fitting) > 1 else fitting[0])


def _as_number(table: Table, wish: Feature, values: pa.Array, counts: np.ndarray) -> Feature | None:
    """Numbers must share a unit: `5 kg` is not less than `300 g`. Codes such as `02134` are no numbers."""
    examined = np.argsort(-counts, kind="stable")[:EXAMINED]
    stated_rows = counts[examined].sum()
    units: Counter[str] = Counter()
    digits = []
    for cell, rows in zip(values.take(examined).to_pylist(), counts[examined], strict=True):
        if (found := amount(cell)) and (wish.kind or not re.match(r"0\d", found["digits"])):
            units[unit_of(found) or (MULTIPLE if found["times"] else "")] += rows
            digits.append(found["digits"])
    bare = units.pop("", 0)
    unit, with_unit = max(units.items(), key=lambda pair: pair[1], default=("", 0))
    one_unit = bare + with_unit > MOSTLY * stated_rows
    if not (one_unit or (wish.kind and bare + units.total() > stated_rows / 2)):
        return None
    kind = DECIMAL_COMMA if wish.kind == DECIMAL_COMMA else _number_kind(table, wish, values, digits)
    # A unit is stored, so it must not be one row's words. Of a column of mixed units, the user wants the numbers alone.
    usual = (one_unit and with_unit >= RECURS and unit != MULTIPLE) or (unit == PER_CENT and with_unit > bare)
    return Feature(wish.column, kind, wish.unit or (unit if usual else ""))


def _number_kind(table: Table, wish: Feature, values: pa.Array, digits: list[str]) -> str:
    """NUMBER or DECIMAL_COMMA, by the marks in the values' `digits`."""
    shown = Counter(filter(None, map(decimal_mark, digits)))
    mark = table.options.decimal or (shown.most_common(1)[0][0] if shown else None)
    if mark is None and (unsure := [one for one in digits if "," in one and EITHER.fullmatch(one)]):
        # Beside plain numbers of three digits, or after a dollar or pound sign, a comma parts thousands.
        thousands = wish.kind or matches(values, r"^\D*\d{3}(\D*)$|[$£]").any()
        if not thousands:
            raise TercetError(
                f"{wish.column!r} of {table.name} holds numbers such as {unsure[0]!r}, whose comma may part thousands"
                " or decimals. Give the decimal mark: --decimal . or --decimal ,"
            )
    return DECIMAL_COMMA if mark == "," else NUMBER
