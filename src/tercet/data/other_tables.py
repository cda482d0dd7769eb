"""Reading another table for a task whose columns and labels are already fixed: dev, extra and test tables."""

from typing import Any

import pyarrow as pa

from tercet.data.labelled import Labelled, Remarks, read_tables
from tercet.data.task import Rows
from tercet.data.task_types import Categorical, TaskType
from tercet.errors import TercetError
from tercet.recipe.settings import TaskSettings
from tercet.schema.cells import Cells
from tercet.schema.column_statistics import column_statistics
from tercet.schema.columns import all_names, find_texts, has_columns, in_header, label_and_type
from tercet.schema.labels import build_type, encode
from tercet.schema.names import is_own
from tercet.tables import Table
from tercet.wording import quoted


class NoLabel(TercetError):
    """No column of a table could be the label."""


def find_label(table: Table, trained: str, task_type: TaskType, texts: list[str], remarks: Remarks) -> str:
    """A new table's label column: the one of training, or else the only one whose values fit the kind."""
    known = has_columns(table, [trained])
    if known and in_header(table, [trained]):
        return trained
    taken = all_names(table, texts)
    fitting = []
    for column in column_statistics(table):
        if column.name not in taken and column.holds in ("numbers", "lists", "words"):
            known_rows = encode(task_type, column.cells).labelled.sum()
            if known_rows > 0.5 * column.filled.sum() and not column.named_as_id and column.named:
                fitting.append(column.name)
    if known and table.headers is None and (trained in fitting or len(fitting) != 1):
        return trained
    if len(fitting) != 1:
        lacks = f"{table.name} lacks the label of training, {trained!r}, and"
        own = " Tercet's own predictions are not labels." * any(map(is_own, table.columns))
        several = f"{lacks} several columns could be it: {quoted(fitting)}."
        why = several if fitting else f"No label column: {lacks} no other column fits it.{own}"
        error = TercetError if fitting else NoLabel
        raise error(f"{why} Name it with --label COL; the columns are {quoted(table.columns)}.")
    remarks.notes.append(f"{table.name}: reading {fitting[0]!r} in place of {trained!r}.")
    return fitting[0]


def matched(tables: list[Table], text: list[str], given: list[str], first: int, remarks: Remarks) -> Labelled:
    """Tables for a task that reads `text`, whatever their own columns are called."""
    found = [find_texts(table, text, given) for table in tables]
    remarks.notes += [note for _, notes in found for note in notes]
    return Labelled(tables, [specs for specs, _ in found], first)


def label_cells(labelled: Labelled, trained: str, given: str | None, task_type: TaskType, remarks: Remarks) -> Cells:
    """The cells of the label that was given, or else of the one that stands for `trained`."""
    return labelled.cells(
        [
            label_and_type(table, given)[0] if given else find_label(table, trained, task_type, texts, remarks)
            for table, texts in zip(labelled.tables, labelled.specs, strict=True)
        ]
    )


def labelled_rows(
    source: Any,
    *,
    text: list[str],
    label: str,
    task_type: TaskType,
    options: TaskSettings,
    unknown: list[str] | None = None,
) -> tuple[Rows, list[str], list[str]]:
    """A table's rows for a trained task, with notes and warnings. `options.text` and `.label` are the user's.

    Given the list `unknown`, labels that the kind lacks are added to it, and numbered after the kind's own.
    """
    if len(options.label) > 1:
        raise TercetError("One task has one label: give --label once, with --task.")
    remarks = Remarks()
    tables = read_tables(source, options, [*(options.text or text), *(options.label or [label])], remarks)
    labelled = matched(tables, text, options.text, 0, remarks)
    given = next(iter(options.label), None)
    cells = label_cells(labelled, label, given, task_type, remarks)
    if unknown is not None and isinstance(task_type, Categorical):
        unknown += _unknown_labels(task_type, cells, f"The label of {labelled.name}")
        task_type = type(task_type)(task_type.labels + unknown)
    targets, _ = labelled.targets(task_type, cells, given or label, remarks)
    return labelled.rows(targets, targets.labelled), remarks.notes, remarks.warnings


def _unknown_labels(task_type: TaskType, cells: Cells, where: str) -> list[str]:
    """None if no row has a known label: that is more likely the wrong column, or other names for the same classes."""
    targets = encode(task_type, cells)
    if not targets.unknown.any() or not targets.labelled.any():
        return []
    labels = build_type(cells, task_type.name, None, where).labels
    lacking = encode(task_type, Cells.of(pa.chunked_array([labels], cells.values.type))).unknown
    return [label for label, lacks in zip(labels, lacking, strict=True) if lacks]
