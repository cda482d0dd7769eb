"""Label columns of one table, joined again row by row so that they can share a pass of the encoder."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import groupby
from operator import add

import numpy as np

from tercet.data.inputs import Inputs
from tercet.data.rows import Rows
from tercet.data.task import TaskData
from tercet.recipe.settings import Role


@dataclass
class SharedRows:
    inputs: Inputs
    places: list[np.ndarray]  # for each task, where its rows are among these

    @classmethod
    def of(cls, parts: list[Rows]) -> "SharedRows":
        """Rows are one if they have the same text and come from the same line."""
        if len(parts) == 1:
            return cls(parts[0].inputs, [np.arange(len(parts[0]))])
        keys = np.concatenate([np.column_stack([part.places, part.fingerprints.view(np.int64)]) for part in parts])
        _, first, places = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        every = reduce(add, (part.inputs for part in parts))
        ends = np.cumsum([len(part) for part in parts[:-1]])
        return cls(every.take(first), np.split(places.ravel(), ends))

    def __len__(self) -> int:
        return len(self.inputs)

    def spread(self, task: int, values: np.ndarray) -> np.ndarray:
        """A task's values in the order of these rows, with zeros where it has none."""
        result = np.zeros((len(self), *values.shape[1:]), values.dtype)
        result[self.places[task]] = values
        return result


def sharing(tasks: Sequence[TaskData], apart: bool = False) -> list[list[TaskData]]:
    """The tasks in groups that can share a pass. Rows are joined by their line, which a balancing copy lacks."""

    def key(task: TaskData) -> object:
        distinct = all(len(np.unique(rows.places)) == len(rows) for rows in (task.train, task.dev))
        if not distinct or task.settings.balance:
            return task.name
        return task.table, task.settings.pick(Role.INHERITED)

    if apart or len({task.table for task in tasks}) == len(tasks):
        return [[task] for task in tasks]
    return [list(group) for _, group in groupby(tasks, key)]
