"""Scoring a labelled table."""

from typing import Any

import numpy as np
from pydantic import ValidationError

from tercet.console import note, warn
from tercet.data.columns import has_columns
from tercet.data.identity import fingerprints
from tercet.data.matching import labelled_rows
from tercet.data.task import Rows
from tercet.errors import TercetError
from tercet.inference.model import Model
from tercet.metrics.baselines import trivial
from tercet.recipe.recipe import explain
from tercet.recipe.settings import TaskSettings
from tercet.runs.manifest import Task
from tercet.runs.result import Result, TaskResult
from tercet.tables import Table, read_table


def evaluate(model: Model, source: Any, task: str | None, options: dict[str, Any]) -> Result:
    result = Result({})
    for chosen, rows, outputs in predict_labelled(model, source, task, options):
        baseline = trivial(chosen.kind, rows.targets, rows.targets)
        result.tasks[chosen.name] = TaskResult.of(chosen, outputs, rows.targets, baseline)
    return result


def predict_labelled(
    model: Model, source: Any, task: str | None, options: dict[str, Any]
) -> list[tuple[Task, Rows, np.ndarray]]:
    """The rows and outputs of the task named, or else of every task whose columns the table has."""
    try:
        settings = TaskSettings(**options)
    except ValidationError as error:
        raise TercetError(explain(error)) from None
    expect = [spec for known in model.tasks.values() for spec in [*known.text, known.label]]
    table = read_table(source, settings, expect=expect + settings.text + settings.label)

    found, said = [], set()
    for chosen in _tasks_of(model, table, task, settings):
        rows, notes, warnings = labelled_rows(
            table, text=chosen.text, label=chosen.label, kind=chosen.kind, options=settings
        )
        if not len(rows):
            raise TercetError(f"{table.name} has no row with both a text and a label for {chosen.name!r}.")
        if seen := np.isin(fingerprints(rows.texts), model.run.rows(chosen.name)["trained"]).sum():
            warnings.append(
                f"The model was trained on {seen:,} of these {len(rows):,} rows, so its score on them is too high."
            )
        for say, message in [(note, message) for message in notes] + [(warn, message) for message in warnings]:
            if message not in said:
                say(message)
                said.add(message)
        found.append((chosen, rows))

    results = []
    done: dict[str, np.ndarray] = {}
    for chosen, rows in found:
        if chosen.name not in done:
            alike = [t.name for t, r in found if t.text == chosen.text and np.array_equal(r.lines, rows.lines)]
            with model.counting_truncated(chosen, len(rows)):
                done |= model.predictor.shared_outputs(alike, rows.texts)
        results.append((chosen, rows, done[chosen.name]))
    return results


def _tasks_of(model: Model, table: Table, name: str | None, settings: TaskSettings) -> list[Task]:
    if name is not None or len(model.tasks) == 1:
        return [model.task(name)]
    tasks = [task for task in model.tasks.values() if has_columns(table, [*(settings.text or task.text), task.label])]
    if not tasks or settings.label:
        raise TercetError(f"Say which task {table.name} is for, with --task: {', '.join(model.tasks)}.")
    return tasks
