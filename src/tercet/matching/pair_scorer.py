"""Reading a pair task's outputs as how well two texts match."""

from dataclasses import dataclass

import numpy as np

from tercet.errors import TercetError
from tercet.inference.model import Model
from tercet.runs.manifest import Task
from tercet.schema.cells import label_key
from tercet.schema.class_names import SAME
from tercet.wording import quoted

# These mean a match only beside one other class: among 0, 1 and 2, `1` could mean anything.
FLAGS = {"1", "true", "yes", "y"}


def pair_task(model: Model, name: str | None, option: str) -> Task | None:
    """The task named or else the only one that reads pairs; None if that is no pair task. `option` names a task."""
    tasks = [task for task in (model.tasks.values() if name is None else [model.task(name)]) if task.is_pair]
    if len(tasks) > 1:
        raise TercetError(f"Several tasks read pairs: {quoted(task.name for task in tasks)}. Choose with {option}.")
    return tasks[0] if tasks else None


@dataclass
class PairScorer:
    task: Task
    column: int = 0  # of the outputs
    sign: int = 1  # -1 for a score that is a distance

    @classmethod
    def of(cls, task: Task, same: str | None, option: str) -> "PairScorer":
        """`same` is the class that means a match or, for a score, `high` or `low`. `option` is how a user gives it."""
        if not task.type.labels:
            if same not in (None, "high", "low"):
                raise TercetError(f"{task.name!r} predicts a score, so {option} is high or low: the end that matches.")
            return cls(task, sign=-1 if same == "low" else 1)
        labels = task.type.labels
        if same is not None:
            wanted = {label_key(same)}
        elif len(labels) == 2:
            wanted = SAME | FLAGS
        else:
            wanted = SAME
        found = [index for index, label in enumerate(labels) if label_key(label) in wanted]
        if len(found) != 1:
            raise TercetError(f"Give {option} the class of {task.name!r} that means a match, from: {quoted(labels)}.")
        return cls(task, found[0])

    def __str__(self) -> str:
        task_type = self.task.type
        if not task_type.labels:
            return f"the predicted {self.task.name!r}, {'highest' if self.sign > 0 else 'lowest'} first"
        return f"the probability that {self.task.name!r} is {task_type.labels[self.column]!r}"

    def scores(self, outputs: np.ndarray, raw: bool = False) -> np.ndarray:
        """The predicted score, or the class's probability; with `raw`, its log-odds."""
        task_type = self.task.type
        return self.strengths(outputs) if raw and task_type.labels else task_type.scores(outputs)[:, self.column]

    def strengths(self, outputs: np.ndarray) -> np.ndarray:
        """Higher for a better match. Unlike probabilities, these do not tie near 1."""
        return self.sign * self.task.type.match_strength(outputs, self.column)
