"""Reading a table for a published model, which knows neither its columns nor its words for the labels."""

from dataclasses import replace
from typing import Any

import numpy as np

from tercet.data.labelled import Labelled, Remarks
from tercet.data.task import Rows
from tercet.data.task_types import Multiclass, Regression, Retrieval, TaskType
from tercet.errors import TercetError
from tercet.recipe.settings import TaskSettings
from tercet.runs.manifest import EncoderRecord, Task
from tercet.schema.class_names import by_name, by_number, positive_class, readings, respelt
from tercet.schema.columns import choose_columns, find_texts, has_columns, likely_texts
from tercet.schema.labels import build_type
from tercet.tables import Table
from tercet.wording import listed, quoted

TEXTS = {1: ["text"], 2: ["text1", "text2"]}


def with_texts(task: Task, count: int) -> Task:
    """The task on so many texts a row. A published head takes one or two, since its files rarely say which."""
    if not task.published or count not in TEXTS:
        return task
    if task.head.apart and count == 1:
        raise TercetError(
            "This model is a sentence encoder with no classifier: it gives vectors, and the cosine of a pair of texts."
            " Use embed or match, give it pairs, or train it on labelled rows with `tercet train --model`."
        )
    return task.model_copy(update={"text": TEXTS[count]})


def as_search(task: Task, encoder: EncoderRecord) -> Task:
    """A sentence encoder's task as a search, with its publisher's prompts. Any other task stays as it is."""
    search = {"type": Retrieval(), "metric": "mrr@10", "prompts": encoder.search_prompts}
    return task.model_copy(update=search) if task.published and task.head.cosine else task


def texts_in_a_row(texts: Any) -> int:
    """Of a list of texts or of pairs; 0 where that is not plain."""
    first = texts[0] if isinstance(texts, list | tuple) and texts else None
    return 1 if isinstance(first, str) else len(first) if isinstance(first, list | tuple) else 0


def published_texts(task: Task, table: Table, given: list[str], notes: list[str]) -> list[str]:
    if given or has_columns(table, task.text):
        return find_texts(table, with_texts(task, len(given)).text, given)[0]
    names = likely_texts(table)
    if len(names) != len(task.text):
        with_texts(task, len(names))
        raise TercetError(
            f"Name the text of {table.name} with --text, twice if the model reads pairs."
            f" The columns are {quoted(table.columns)}."
        )
    notes.append(f"{table.name}: reading {quoted(names)}.")
    return names


def published_rows(
    task: Task, tables: list[Table], settings: TaskSettings, remarks: Remarks, unknown: list[str] | None = None
) -> tuple[Task, Rows]:
    """The rows, and the task with the main metric that suits their labels. `unknown` is as for `labelled_rows`."""
    if len(settings.label) > 1:
        raise TercetError("One task has one label: give --label once.")
    labelled = Labelled(tables, [published_texts(task, table, settings.text, remarks.notes) for table in tables])
    # The label is found as `train` would find it.
    _, [(label, asked)], notes = choose_columns(tables[0], settings.model_copy(update={"text": labelled.specs[0]}))
    remarks.notes += notes
    cells, where = labelled.cells([label] * len(tables)), f"{label!r} of {labelled.name}"
    seen = build_type(cells, task.type.name if task.type.labels else asked, None, where)
    if task.type.labels:
        named = by_name(seen.labels, task.type.labels)
        # While a class of the model has no match, a further label may only be another word for it.
        spare = unknown is not None and len(named) == task.type.size
        further = [name for name in seen.labels if spare and name not in named]
        task_type = _respelt(task.type, [name for name in seen.labels if name not in further], where, remarks)
        if unknown is not None and further:
            unknown += further
            task_type = type(task_type)(task_type.labels + further)  # type: ignore[arg-type]
    elif len(seen.labels) == 2 and (positive := positive_class(seen.labels)) is not None:
        task_type = Multiclass([seen.labels[1 - positive], seen.labels[positive]])
        task = task.model_copy(update={"metric": "auc"})
    elif seen.labels and np.isnan(cells.numbers).all():
        raise TercetError(
            f"The model gives a score, and {where} holds {quoted(seen.labels, 6)}."
            " Write the labels as numbers, or as 1 for a match and 0 for none."
        )
    else:
        task_type = Regression()
    targets, _ = labelled.targets(task_type, cells, label, remarks)
    return task, labelled.rows(targets, targets.labelled)


def _respelt(task_type: TaskType, labels: list[str], where: str, remarks: Remarks) -> TaskType:
    named = by_name(labels, task_type.labels)
    places = named if len(named) == len(labels) else by_number(labels, task_type.labels)
    if not places:
        raise TercetError(
            f"{where} holds {quoted([label for label in labels if label not in named], 6)}, and the model's classes are"
            f" {quoted(task_type.labels, 12)}. Write the labels as those, or fine-tune it with `tercet train --model`."
        )
    if said := readings(task_type.labels, places):
        # Data sets number three classes or more in any order.
        sure = places is named or task_type.size == 2
        (remarks.notes if sure else remarks.warnings).append(
            f"In {where}, reading {listed(said, 30)}." + " If that is wrong, write the classes' names." * (not sure)
        )
    return replace(task_type, labels=respelt(task_type.labels, places))  # type: ignore[arg-type]
