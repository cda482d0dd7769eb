"""Reading a labelled table for a run's tasks, as `evaluate`, `report` and `export` do."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tercet.console import note, warn
from tercet.data.identity import fingerprints
from tercet.data.labelled import Remarks, read_tables
from tercet.data.other_tables import labelled_rows
from tercet.data.retrieval import read_pairs
from tercet.data.task import Rows
from tercet.data.task_types import Retrieval
from tercet.errors import TercetError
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
    """
    settings, tables = read_for(tasks, source, options)
    table = tables[0]
    if len(tasks) > 1:
        names = ", ".join(task.name for task in tasks)
        tasks = [task for task in tasks if has_columns(table, [*(settings.text or task.text), task.label])]
        if not tasks or settings.label:
            raise TercetError(f"Say which task {table.name} is for, with --task: {names}.")

    found, remarks = [], []
    for task in tasks:
        lacking = None if unknown is None else unknown.setdefault(task.name, [])
        said = Remarks(notes=list(table.notes), warnings=list(table.warnings))
        if isinstance(task.type, Retrieval):
            if settings.label:
                raise TercetError(f"{task.name!r} is a retrieval task, which has no label. Leave out --label.")
            rows = read_pairs(tables, task.text, settings.text, said)
        elif task.published:
            task, rows = published_rows(task, tables, settings, said, lacking)
        else:
            rows, said.notes, said.warnings = labelled_rows(
                tables, text=task.text, label=task.label, task_type=task.type, options=settings, unknown=lacking
            )
        if not len(rows):
            raise TercetError(f"{table.name} has no row with both a text and a label for {task.name!r}.")
        remarks += [(note, message) for message in said.notes] + [(warn, message) for message in said.warnings]
        found.append((task, rows))
    for say, message in dict.fromkeys(remarks):
        say(message)
    return found


def leak_warning(run: Run, task: Task, rows: Rows, who: str = "The model") -> str | None:
    """What to say if the run was trained on some of the rows."""
    if seen := np.isin(fingerprints(rows.texts), run.rows(task.name)["trained"]).sum():
        return f"{who} was trained on {seen:,} of these {len(rows):,} rows, so its score on them is too high."
    return None
