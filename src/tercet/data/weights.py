"""Row weights: reading them from a column, and scaling them so that only their ratios matter."""

from dataclasses import replace

import numpy as np

from tercet.data.labelled import Label, Labelled, Remarks, Selection
from tercet.data.rows import Rows
from tercet.errors import TercetError
from tercet.schema.cells import Cells
from tercet.schema.columns import resolve, text_columns
from tercet.wording import counted, quoted, shortened


def weighted(rows: Selection, row_weight: str | float | None, remarks: Remarks) -> Selection:
    """Give a table's labelled rows their weights.

    Args:
        rows: The rows that have a label.
        row_weight: The column of weights, or one weight for all the rows, or None for a weight of one.
        remarks: Where to say what was left out.

    Returns:
        The rows with their weights, less those of weight zero.

    Raises:
        TercetError: If a labelled row's weight is blank, negative or no number, or if all are zero.
    """
    if row_weight is None:
        return rows
    table = rows.table
    if not isinstance(row_weight, str):
        return replace(rows, weights=np.full(len(table), row_weight, np.float32))
    weights = _column(table, row_weight, rows.chosen)
    zero = rows.chosen & (weights == 0)
    if zero.sum() == len(rows) > 0:
        raise TercetError(f"All the weights in {row_weight!r} of {table.name} are 0. Name another with --weight.")
    if zero.any():
        remarks.notes.append(f"Left out {counted(zero.sum(), 'row')} of weight 0: {table.where(zero)}.")
    return replace(rows, chosen=rows.chosen & ~zero, weights=weights)


def count_weighted_rows(rows: Selection, labels: list[Label]) -> None:
    """Count each label's `class_rows` again, without the rows of weight zero.

    Raises:
        TercetError: If that leaves a class with no row.
    """
    for label in labels:
        if rows.weights is None or not label.class_rows:
            continue
        counts = label.type.counts(label.targets.values[label.targets.labelled & rows.chosen])
        class_rows = dict(zip(label.type.labels, counts.tolist(), strict=True))
        if emptied := [name for name, count in class_rows.items() if label.class_rows[name] and not count]:
            raise TercetError(
                f"In {rows.table.name}, every row whose {label.spec!r} is {quoted(emptied, 8)} has the weight 0, so"
                " that cannot be learnt. Give some of those rows a weight, or remove them from the table."
            )
        label.class_rows = class_rows


def with_mean_of_one(train: Rows, dev: Rows) -> tuple[Rows, Rows]:
    """Scale the weights, since the clipping of gradients and the probe's penalty are set for rows of weight one."""
    mean = train.weights.mean(dtype=np.float64) if len(train) else 1.0
    train, dev = (replace(rows, weights=(rows.weights / mean).astype(np.float32)) for rows in (train, dev))
    return train, dev


def _column(table: Labelled, spec: str, needed: np.ndarray) -> np.ndarray:
    column = table.column([text_columns(part, [resolve(part, spec)])[0] for part in table.tables])
    cells = Cells.as_written(column, table.tables[0].options.decimal)
    if number := cells.ambiguous_number():
        raise TercetError(
            f"{spec!r} of {table.name} holds weights such as {number!r}, whose comma could mark thousands or decimals."
            " Give the decimal mark: --decimal . or --decimal ,"
        )
    weights = cells.numbers[cells.index].astype(np.float32)
    wrong = needed & ~(weights >= 0)
    if wrong.any():
        example = shortened(cells.values[cells.index[wrong][0]].as_py())
        raise TercetError(
            f"{table.where(wrong)}: the weight in {spec!r} is {repr(example) if example else 'blank'}. Give each"
            " labelled row a number: 1 for a usual row, or 0 to leave it out."
        )
    return weights
