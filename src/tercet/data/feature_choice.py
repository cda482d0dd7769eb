"""Which of a table's columns can be features, and what each of them holds."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from tercet.data.features import CATEGORY, DECIMAL_COMMA, EITHER, KINDS, NUMBER, Feature, amount, decimal_mark, stated
from tercet.data.times import ORDERS, dates
from tercet.errors import TercetError, suggest
from tercet.recipe.settings import EVERY_FEATURE
from tercet.schema.cells import Cells, matches
from tercet.schema.column_statistics import ColumnStatistics, column_statistics
from tercet.schema.columns import has_columns, named_among, resolve, text_columns
from tercet.tables import Table
from tercet.wording import listed

DATE = "date"  # in any order that fits
# A column holds numbers, or dates, if this share of its stated cells do. The others then count as blanks.
MOSTLY = 0.9
# A column of categories has at least this share of its stated cells in values that `RECURS` rows hold.
RECURRING = 0.2
RECURS = 3
# Whole numbers count the rows if this share of their steps go one way. Tables that were joined start again.
STEADY = 0.98
# The distinct values that tell whether a column holds numbers. More take longer.
EXAMINED = 2000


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
    named = dict(_column_and_kind(table, spec) for spec in asked if spec != EVERY_FEATURE)
    features = []
    for column, kind in named.items():
        try:
            features.append(Feature(column, kind_of(table, column, kind)))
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
    others = [column for column in column_statistics(table) if column.name not in names]
    return [column for column in others if column.holds not in ("answers", "objects")]


def usable(table: Table, column: ColumnStatistics) -> Feature:
    """The column as a feature, where nobody has named it. Raises `Unusable` if it only tells the rows apart."""
    steps = np.diff(column.numbers)
    counts_rows = len(steps) > RECURS and not (steps % 1).any() and max((steps > 0).mean(), (steps < 0).mean()) > STEADY
    if column.bookkeeping or counts_rows or (column.variety > MOSTLY and (column.named_as_id or not column.named)):
        raise Unusable("holds ids")
    return Feature(column.name, kind_of(table, column.name, CATEGORY if column.named_as_id else None))


def kind_of(table: Table, column: str, asked: str | None) -> str:
    """One of KINDS for a column, within what the user `asked` for. Raises `Unusable` if there is none."""
    cells = Cells.plain(text_columns(table, [column])[0])
    if len(cells.values) < 2:
        raise Unusable("is the same in every row")
    kept = stated(cells.values)
    values = cells.values.filter(kept)
    counts = cells.counts[kept]
    if asked in (None, DATE, *ORDERS) and (order := _date_order(table, column, values, counts, asked)):
        return order
    if asked in (None, NUMBER, DECIMAL_COMMA) and (kind := _number_kind(table, column, values, counts, asked)):
        return kind
    if asked not in (None, CATEGORY):
        raise Unusable(f"holds few {'numbers' if asked in (NUMBER, DECIMAL_COMMA) else 'such dates'}")
    if counts[counts >= RECURS].sum() <= (0 if asked else RECURRING) * counts.sum():
        raise Unusable("has few values that recur")
    return CATEGORY


def _column_and_kind(table: Table, spec: str) -> tuple[str, str | None]:
    column, colon, kind = spec.rpartition(":")
    if not colon or has_columns(table, [spec]):
        return resolve(table, spec), None
    column = resolve(table, column)
    if kind not in (*KINDS, DATE):
        raise TercetError(f"{kind!r} is not a kind of feature. {suggest(kind, [*KINDS, DATE])}")
    return column, kind


def _date_order(table: Table, column: str, values: pa.Array, counts: np.ndarray, asked: str | None) -> str | None:
    """The order in which most cells are dates. Several are as good as one if they give the same dates."""
    # `3.2015` is a number, and `10/20` a score.
    whole = ~matches(values, r"^\d+(\.\d+|[-/]\d\d?)$") | matches(values, r"^\d{4}-") | bool(asked)
    read = {order: dates(values, order) for order in ORDERS if asked in (None, DATE, order)}
    rows = {order: counts[whole & ~np.isnan(times)].sum() for order, times in read.items()}
    fitting = [order for order in read if rows[order] == max(rows.values())]
    if rows[fitting[0]] <= MOSTLY * counts.sum():
        return None
    if not all(np.array_equal(read[fitting[0]], read[order], equal_nan=True) for order in fitting):
        choices = " or ".join(f"--feature '{column}:{order}' ({ORDERS[order]})" for order in fitting)
        raise TercetError(
            f"{column!r} of {table.name} holds dates such as {values[0].as_py()!r}, which can be read in several ways."
            f" Say which: {choices}."
        )
    return fitting[0]


def _number_kind(table: Table, column: str, values: pa.Array, counts: np.ndarray, asked: str | None) -> str | None:
    """Numbers must share a unit: `5 kg` is not less than `300 g`. Codes such as `02134` are no numbers."""
    examined = np.argsort(-counts, kind="stable")[:EXAMINED]
    units: Counter[str] = Counter()
    digits = []
    for cell, rows in zip(values.take(examined).to_pylist(), counts[examined], strict=True):
        if (found := amount(cell)) and (asked or not re.match(r"0\d", found["digits"])):
            units["" if asked else found["unit"].strip(" )").casefold().removesuffix("s")] += rows
            digits.append(found["digits"])
    bare = units.pop("", 0)
    if bare + max(units.values(), default=0) <= (0.5 if asked else MOSTLY) * counts[examined].sum():
        return None
    if asked == DECIMAL_COMMA:
        return asked
    shown = Counter(filter(None, map(decimal_mark, digits)))
    mark = table.options.decimal or (shown.most_common(1)[0][0] if shown else None)
    if mark is None and (unsure := [one for one in digits if "," in one and EITHER.fullmatch(one)]):
        # Beside plain numbers of three digits, or after a dollar or pound sign, a comma parts thousands.
        thousands = asked or matches(values, r"^\D*\d{3}(\D*)$|[$£]").any()
        if not thousands:
            raise TercetError(
                f"{column!r} of {table.name} holds numbers such as {unsure[0]!r}, whose comma could mark thousands or"
                " decimals. Give the decimal mark: --decimal . or --decimal ,"
            )
    return DECIMAL_COMMA if mark == "," else NUMBER
