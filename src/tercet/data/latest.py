"""Holding out a table's latest rows, and noticing when that would be the fairer test."""

import numpy as np
import pyarrow as pa

from tercet.data.labelled import Labelled, Remarks, Selection
from tercet.data.times import ORDERS, readings
from tercet.errors import TercetError
from tercet.schema.cells import Cells, matches
from tercet.schema.column_statistics import DATE
from tercet.schema.columns import has_columns, resolve, text_columns
from tercet.wording import counted, quoted

# Drift is looked for in at most so many groups, between this latest share of them and the rest.
DRIFT_GROUPS = 5_000
DRIFT_SHARE = 0.2
# It is hinted at if its chance is below the first, and if this share of the latest labels would have to change.
DRIFT_CHANCE = 0.001
LEAST_DRIFT = 0.1
# A class that should have fewer of the latest rows than this is left out of the test, which it would upset.
LEAST_EXPECTED = 3
# The cells that tell whether a column holds dates.
PROBED_CELLS = 50


def hold_out_latest(rows: Selection, spec: str, share: float, remarks: Remarks) -> np.ndarray:
    """Choose the latest rows for dev. A group is as old as its first row, and rows of one time stay on one side.

    Args:
        rows: The labelled rows of a training table.
        spec: The column of times, as `COL` or `COL:ORDER`.
        share: About how many of the rows to choose.
        remarks: Where to say what was chosen.

    Returns:
        A mask over the rows.

    Raises:
        TercetError: If the column holds something else than times, or they can be read in several ways.
    """
    column, _, order = spec.rpartition(":")
    if order not in ORDERS or has_columns(rows.table.tables[0], [spec]):
        column = spec
        order = ""
    cells = _cells(rows.table, column)
    times = _times(rows, cells, column, order)
    if (undated := np.isnan(times)).any():
        where = rows.table.where(rows.only(undated).chosen)
        remarks.warnings.append(f"Keeping {counted(undated.sum(), 'row')} with no {column!r} in training: {where}.")

    unit = rows.units().number
    starts = np.full(unit.max() + 1, np.inf)
    np.minimum.at(starts, unit, np.nan_to_num(times, nan=-np.inf))
    dev = _latest(starts[unit], share)
    for classes in rows.needed():  # a class that is new in the latest rows keeps its first group in training
        for new in np.setdiff1d(classes[dev], [-1, *np.unique(classes[~dev])]):
            own = unit[classes == new]
            dev &= unit != own[starts[own].argmin()]
    if not dev.any():
        raise TercetError(
            f"No row of {rows.table.name} is later than the rest by {column!r}, so none can be held out. Name another"
            " column with --time COL, or leave that out."
        )
    first = np.flatnonzero(rows.chosen)[np.flatnonzero(dev)[times[dev].argmin()]]
    remarks.notes.append(f"The dev rows are the latest by {column!r}, from {cells.values[cells.index[first]]} on.")
    return dev


def _cells(table: Labelled, column: str) -> Cells:
    return Cells.of(table.column([text_columns(own, [resolve(own, column)])[0] for own in table.tables]))


def _times(rows: Selection, cells: Cells, column: str, order: str) -> np.ndarray:
    """Each row's time, or NaN for a blank. Several readings are as good as one if they put the rows in one order."""
    filled = matches(cells.values, r"\S")[cells.index][rows.chosen]
    found = {name: times[rows.chosen] for name, times in readings(cells).items() if order in ("", name)}
    unread = {name: np.isnan(times) & filled for name, times in found.items()}
    fitting = [name for name in found if not unread[name].any()]
    if not fitting:
        wrong = rows.only(min(unread.values(), key=np.sum)).chosen
        examples = quoted(cells.values.take(np.unique(cells.index[wrong])[:5]).to_pylist())
        written = f" with the {ORDERS[order]}" if order else ", or not like the other rows'"
        raise TercetError(
            f"{rows.table.where(wrong)}: {column!r} holds {examples}, which is not a date{written}."
            " Write dates such as 2024-03-31 or 2024-03-31 14:00, or numbers."
        )
    ranks = [np.unique(found[name][filled], return_inverse=True)[1] for name in fitting]
    if not all(np.array_equal(ranks[0], other) for other in ranks):
        example = cells.values[cells.index[rows.chosen][filled.argmax()]].as_py()
        choices = " or ".join(f"--time '{column}:{name}' ({ORDERS[name]})" for name in fitting)
        raise TercetError(
            f"{column!r} holds dates such as {example!r}, which can be read in several ways. Say which: {choices}."
        )
    return found[fitting[0]]


def _latest(times: np.ndarray, share: float) -> np.ndarray:
    """The rows from whichever time leaves nearest to that share of them. It is never the first time."""
    distinct, counts = np.unique(times, return_counts=True)
    if len(distinct) < 2:
        return np.zeros(len(times), bool)
    from_here_on = len(times) - np.cumsum(counts)[:-1]
    return times >= distinct[1 + np.abs(from_here_on - share * len(times)).argmin()]


def drift_hint(rows: Selection) -> str | None:
    """Look for a column of dates by which the latest rows have other labels than the rest.

    Args:
        rows: The labelled rows of a training table.

    Returns:
        A sentence that suggests `--time`, if there is such a column.
    """
    for column in filter(lambda name: _holds_dates(rows.table, name), rows.table.tables[0].columns):
        firsts = np.unique(rows.groups, return_index=True)[1]  # in the order of their hashes, which is a random one
        tested = firsts[:DRIFT_GROUPS]
        cells = _cells(rows.table, column)
        sampled = Cells.of(pa.chunked_array([cells.values.take(cells.index[rows.chosen][tested])]))
        found = list(readings(sampled).values())
        fewest_unread = min(np.isnan(times).sum() for times in found)
        fitting = [times for times in found if np.isnan(times).sum() == fewest_unread]
        if any(_drifts(levels[tested], times) for levels in rows.strata() for times in fitting):
            return (
                f"The latest rows by {column!r} have other labels than the rest, so a random split may flatter the"
                f" model. To score it on the latest rows: --time '{column}'"
            )
    return None


def _holds_dates(table: Labelled, column: str) -> bool:
    if not all(column in own.columns for own in table.tables):
        return False
    cells = table.tables[0].column(column)
    probed = cells.take(np.linspace(0, len(cells) - 1, PROBED_CELLS, dtype=int)).combine_chunks()
    return bool(matches(probed, DATE).mean() > 0.5)


def _drifts(levels: np.ndarray, times: np.ndarray) -> bool:
    """Pearson's test, of the strata in the latest rows against those in the rest."""
    from scipy.special import chdtrc

    dated = ~np.isnan(times)
    late = _latest(times[dated], DRIFT_SHARE)
    level = np.unique(levels[dated], return_inverse=True)[1]
    if not late.any() or not level.any():
        return False
    totals = np.bincount(level)
    expected = totals * late.mean()
    excess = np.bincount(level[late], minlength=len(totals)) - expected
    tested = expected >= LEAST_EXPECTED
    if not tested.any():
        return False
    statistic = (np.square(excess) / expected)[tested].sum() / (1 - late.mean())
    moved = np.abs(excess).sum() / 2 / (late.sum() * (1 - late.mean()))
    return bool(chdtrc(min(tested.sum(), len(totals) - 1), statistic) < DRIFT_CHANCE and moved >= LEAST_DRIFT)
