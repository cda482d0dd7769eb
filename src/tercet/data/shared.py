"""Label columns of one table, joined again row by row so that they can share a pass of the encoder."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import groupby
from operator import add

import numpy as np
import pyarrow as pa

from tercet.data.task import Rows, TaskData, row_keys
from tercet.recipe.settings import Role


@dataclass
class SharedRows:
    texts: list[pa.ChunkedArray]
    places: list[np.ndarray]  # for each task, where its rows are among these

    @classmethod
    def of(cls, parts: list[Rows]) -> "SharedRows":
        if len(parts) == 1:
            return cls(parts[0].texts, [np.arange(len(parts[0]))])
        every = reduce(add, (replace(part, targets=part.lines) for part in parts))  # their targets differ in shape
        _, first, places = np.unique(row_keys(every.sources, every.lines), return_index=True, return_inverse=True)
        return cls(every.take(first).texts, np.split(places, np.cumsum([len(part) for part in parts[:-1]])))

    def __len__(self) -> int:
        return len(self.texts[0])

    def spread(self, task: int, values: np.ndarray) -> np.ndarray:
        """A task's values in the order of these rows, with zeros where it has none."""
        result = np.zeros((len(self), *values.shape[1:]), values.dtype)
        result[self.places[task]] = values
        return result


def sharing(tasks: Sequence[TaskData], apart: bool = False) -> list[list[TaskData]]:
    """The tasks in groups that can share a pass. Rows are joined by their line, which a balancing copy lacks."""

    def key(task: TaskData) -> object:
        distinct = all(len(np.unique(row_keys(r.sources, r.lines))) == len(r) for r in (task.train, task.dev))
        reading = task.settings.pick(Role.INHERITED)
        return (task.table, reading) if distinct and not task.settings.balance else task.name

    if apart or len({task.table for task in tasks}) == len(tasks):
        return [[task] for task in tasks]
    return [list(group) for _, group in groupby(tasks, key)]
