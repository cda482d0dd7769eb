"""Reading a table for a published model, which knows neither its columns nor its words for the labels."""

import numpy as np

from tercet.data.labelled import Labelled, Remarks
from tercet.data.readers.labels import typical_rows
from tercet.data.rows import Rows
from tercet.data.task_types import Multiclass, Regression, Retrieval, TaskType, type_of_column
from tercet.errors import TercetError
from tercet.evaluation.marks import OUT_OF_SCOPE, as_out_of_scope, ask_about_marks
from tercet.inference.published_texts import published_spec
from tercet.recipe.settings import TaskSettings
from tercet.runs.manifest import EncoderRecord, Task
from tercet.schema.class_names import by_name, by_number, positive_class, readings, respelt
from tercet.schema.columns import choose_columns
from tercet.schema.infer import NoLabel
from tercet.tables import Table
from tercet.wording import listed, quoted


def as_search(task: Task, encoder: EncoderRecord) -> Task:
    """A sentence encoder's task as a search, with its publisher's prompts. Any other task stays as it is."""
    search = {"type": Retrieval(), "metric": "mrr@10", "prompts": encoder.search_prompts}
    return task.model_copy(update=search) if task.published and task.head.cosine else task


def published_rows(
    task: Task,
    tables: list[Table],
    settings: TaskSettings,
    remarks: Remarks,
    unknown: list[str] | None = None,
    out_of_scope: list[str] | None = None,
) -> tuple[Task, Rows]:
    """The rows, and the task with the main metric that suits their labels. The rest is as for `read_labelled`."""
    labelled = Labelled(tables, [published_spec(task, table, settings.text, remarks.notes) for table in tables])
    # The label is found as `train` would find it.
    with_texts = settings.model_copy(update={"text": labelled.specs[0].columns})
    try:
        _, [(label, asked)], notes = choose_columns(tables[0], with_texts)
    except NoLabel:  # its other remedies are options of `train`
        raise NoLabel(f"No column of {labelled.name} looks like a label. Name it with --label COL.") from None
    remarks.notes += notes
    cells = labelled.cells([label] * len(tables)).mapped(as_out_of_scope(out_of_scope))
    where = f"{label!r} of {labelled.name}"
    if task.type.labels:
        seen = task.type.from_cells(cells, bool(asked), None, where)
    else:
        seen = type_of_column(cells, asked, None, where)
    if task.type.labels:
        named = by_name(seen.labels, task.type.labels)
        # While a class of the model has no match, a further label may only be another word for it.
        spare = unknown is not None and len(named) == task.type.size
        further = [name for name in seen.labels if name == OUT_OF_SCOPE or (spare and name not in named)]
        task_type = _respelt(task.type, [name for name in seen.labels if name not in further], where, remarks)
        if unknown is not None and further:
            unknown += further
            task_type = task_type.with_labels(task_type.labels + further)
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
    if out_of_scope is not None:
        ask_about_marks(labelled, task_type, cells)
    targets = labelled.targets(task_type, cells, label, remarks)
    return task, typical_rows(labelled, targets, remarks)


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
        reading = f"In {where}, reading {listed(said, 30)}."
        if sure:
            remarks.notes.append(reading)
        else:
            remarks.warnings.append(f"{reading} If that is wrong, write the classes' names.")
    return task_type.with_labels(respelt(task_type.labels, places), task_type.value_type)
