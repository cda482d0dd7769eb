"""Reading a labelled table for a run's tasks, as `evaluate`, `report` and `export` do."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tercet.data.labelled import Remarks, read_tables
from tercet.data.near_copies import FEW_NEAR_COPIES
from tercet.data.readers import reader_for
from tercet.data.readers.labels import label_cells, typical_rows
from tercet.data.rows import Rows
from tercet.data.task_types import Retrieval
from tercet.errors import TercetError
from tercet.evaluation.marks import as_out_of_scope, ask_about_marks
from tercet.evaluation.published_rows import published_rows
from tercet.recipe.recipe import checked
from tercet.recipe.settings import TaskSettings
from tercet.runs.manifest import Task
from tercet.runs.run import Run
from tercet.schema.columns import has_columns
from tercet.tables import Table


def read_for(tasks: Sequence[Task], source: Any, options: dict[str, Any]) -> tuple[TaskSettings, list[Table]]:
    learnt = {key: task.settings[key] for task in tasks for key in ("decimal", "no_label") if task.settings.get(key)}
    settings = checked(TaskSettings, learnt | options)
    expect = [spec for task in tasks for spec in [*task.text, task.label]]
    return settings, read_tables(source, settings, expect + settings.text + settings.label, Remarks())


def read_labelled(
    tasks: Sequence[Task], source: Any, options: dict[str, Any], unknown: dict[str, list[str]] | None = None
) -> list[tuple[Task, Rows]]:
    """The table's rows for the only task, or else for every task whose columns it has.

    Labels that a task lacks are refused, unless there is an `unknown` to list them in. They are numbered after its own.
    With the option `out_of_scope`, every mark such as `-` must be either in that list or in `no_label`.
    """
    options = dict(options)
    out_of_scope = options.pop("out_of_scope", None)
    settings, tables = read_for(tasks, source, options)
    table = tables[0]
    if len(tasks) > 1:
        names = ", ".join(task.name for task in tasks)
        tasks = [task for task in tasks if has_columns(table, [*(settings.text or task.text), task.label])]
        if not tasks or settings.label:
            raise TercetError(f"Say which task {table.name} is for, with --task: {names}.")

    found = []
    remarks = Remarks(notes=[note for table in tables for note in table.notes])
    remarks.warnings += [warning for table in tables for warning in table.warnings]
    if len(settings.label) > 1:
        raise TercetError("One task has one label: give --label once, with --task.")
    for task in tasks:
        lacking = None if unknown is None else unknown.setdefault(task.name, [])
        if task.published and not isinstance(task.type, Retrieval):
            task, rows = published_rows(task, tables, settings, remarks, lacking, out_of_scope)
        else:
            rows = _rows(task, tables, settings, remarks, lacking, out_of_scope)
        if not len(rows):
            raise TercetError(f"{table.name} has no row with both a text and a label for {task.name!r}.")
        found.append((task, rows))
    remarks.say()
    return found


def _rows(
    task: Task,
    tables: list[Table],
    settings: TaskSettings,
    remarks: Remarks,
    unknown: list[str] | None,
    out_of_scope: list[str] | None,
) -> Rows:
    reader = reader_for(task.type)
    table = reader.other_table(tables, task.input_spec, settings.text, remarks, group=task.settings.get("group"))
    given = next(iter(settings.label), None)
    label_map = as_out_of_scope(out_of_scope)
    if out_of_scope is not None:
        ask_about_marks(table, task.type, label_cells(table, task.label, given, task.type, Remarks()).mapped(label_map))
    targets = reader.targets(table, task.type, task.label, given, remarks, label_map, unknown)
    return typical_rows(table, targets, remarks)


def leak_warning(run: Run, task: Task, rows: Rows, who: str = "The model") -> str | None:
    """What to say if the run was trained on some of the rows, or on near-copies of more than a few."""
    seen = np.isin(rows.fingerprints, run.rows(task.name)["trained"]).sum()
    near = run.has_learnt_nearly(rows.inputs, task.name).sum() - seen
    if near > FEW_NEAR_COPIES * (len(rows) - seen):
        which = f"{seen:,}, and near-copies of {near:,} more," if seen else f"near-copies of {near:,}"
    elif seen:
        which = f"{seen:,}"
    else:
        return None
    return f"{who} was trained on {which} of these {len(rows):,} rows, so its score on them is too high."
