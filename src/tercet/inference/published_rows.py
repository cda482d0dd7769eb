"""Reading a labelled table for a published model, which knows neither its columns nor its words for the labels."""

from dataclasses import replace

import numpy as np

from tercet.data.class_names import by_name, by_number, positive_class, readings, respelt
from tercet.data.columns import choose_columns
from tercet.data.labelled import Remarks
from tercet.data.labels import build_kind
from tercet.data.matching import matched
from tercet.data.task import Rows
from tercet.data.task_types import Multiclass, Regression, TaskType
from tercet.errors import TercetError
from tercet.recipe.settings import TaskSettings
from tercet.runs.manifest import Task
from tercet.tables import Table
from tercet.wording import listed, quoted


def published_rows(task: Task, tables: list[Table], settings: TaskSettings, remarks: Remarks) -> tuple[Task, Rows]:
    """The rows, and the task with the main metric that suits their labels."""
    if len(settings.label) > 1:
        raise TercetError("One task has one label: give --label once.")
    labelled = matched(tables, task.reading(len(settings.text)).text, settings.text, 0, remarks)
    # The label is found as `train` would find it.
    _, [(label, asked)], notes = choose_columns(tables[0], settings.model_copy(update={"text": labelled.specs[0]}))
    remarks.notes += notes
    cells, where = labelled.cells([label] * len(tables)), f"{label!r} of {labelled.name}"
    seen = build_kind(cells, task.kind.name if task.kind.labels else asked, None, where)
    if task.kind.labels:
        kind = _respelt(task.kind, seen.labels, where, remarks)
    elif len(seen.labels) == 2 and (positive := positive_class(seen.labels)) is not None:
        kind = Multiclass([seen.labels[1 - positive], seen.labels[positive]])
        task = task.model_copy(update={"metric": "auc"})
    elif seen.labels and np.isnan(cells.numbers).all():
        raise TercetError(
            f"The model gives a score, and {where} holds {quoted(seen.labels, 6)}."
            " Write the labels as numbers, or as 1 for a match and 0 for none."
        )
    else:
        kind = Regression()
    targets, _ = labelled.targets(kind, cells, label, remarks)
    return task, labelled.rows(targets, targets.labelled)


def _respelt(kind: TaskType, labels: list[str], where: str, remarks: Remarks) -> TaskType:
    named = by_name(labels, kind.labels)
    places = named if len(named) == len(labels) else by_number(labels, kind.labels)
    if not places:
        raise TercetError(
            f"{where} holds {quoted([label for label in labels if label not in named], 6)}, and the model's classes are"
            f" {quoted(kind.labels, 12)}. Write the labels as those, or fine-tune it with `tercet train --model`."
        )
    if said := readings(kind.labels, places):
        # Data sets number three classes or more in any order.
        sure = places is named or kind.size == 2
        (remarks.notes if sure else remarks.warnings).append(
            f"In {where}, reading {listed(said, 30)}." + " If that is wrong, write the classes' names." * (not sure)
        )
    return replace(kind, labels=respelt(kind.labels, places))  # type: ignore[call-arg]
