"""The types of task: one class, several labels, a score, or a search. Each does what is particular to it.

`base.py` lists what a type must do, and `docs/architecture.md` says how to add one.
"""

from typing import Any

from tercet.data.task_types.base import TaskType
from tercet.data.task_types.categorical import Categorical
from tercet.data.task_types.multiclass import Multiclass
from tercet.data.task_types.multilabel import Multilabel
from tercet.data.task_types.regression import Regression
from tercet.data.task_types.retrieval import Retrieval
from tercet.schema.cells import Cells
from tercet.schema.labels import suggested_type

__all__ = ["Categorical", "Multiclass", "Multilabel", "Regression", "Retrieval", "TaskType"]

TASK_TYPES: dict[str, type[TaskType]] = {own.name: own for own in (Multiclass, Multilabel, Regression, Retrieval)}


def type_of_column(cells: Cells, asked: str | None, value_type: type | None, where: str) -> TaskType:
    """The type that was `asked` for by name, or else the one that the cells suggest, with the cells' labels."""
    name = asked or suggested_type(cells)[0]
    return TASK_TYPES[name].from_cells(cells, bool(asked), value_type, where)


def task_type_from_json(saved: dict[str, Any]) -> TaskType:
    """The inverse of `TaskType.to_json`."""
    fields = {key: value for key, value in saved.items() if key != "name"}
    return TASK_TYPES[saved["name"]](**fields)
