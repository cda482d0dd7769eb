"""A model's answers on labelled rows, which may have labels that it lacks, and their scores."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from tercet.data.task import Rows
from tercet.data.task_types import Categorical, Multiclass, Multilabel, Retrieval, TaskType
from tercet.errors import TercetError
from tercet.evaluation.labelled import read_labelled
from tercet.inference.predictor import Predictions, Predictor
from tercet.inference.ranking import collection_of, rank_rows
from tercet.metrics.baselines import trivial
from tercet.metrics.scores import right_rows
from tercet.runs.manifest import Task
from tercet.runs.result import TaskResult
from tercet.wording import counted, listed, shortened

CERTAIN = 1e4  # as a logit
OUT_OF_SCOPE = "(out of scope)"


@dataclass
class Scored:
    task: Task
    rows: Rows  # their targets are in `kind`
    predictions: Predictions
    unknown: list[str]  # the labels that the task lacks

    @cached_property
    def type(self) -> TaskType:
        """The task's type, with the unknown labels after its own."""
        task_type = self.task.type
        if not self.unknown or not isinstance(task_type, Categorical):
            return task_type
        more = (
            {"thresholds": task_type.thresholds + [0.5] * len(self.unknown)}
            if isinstance(task_type, Multilabel)
            else {}
        )
        return replace(task_type, labels=task_type.labels + self.unknown, value_type="str", **more)  # type: ignore[arg-type]

    @cached_property
    def out_of_scope(self) -> np.ndarray:
        return out_of_scope(self.task, self.rows)

    @cached_property
    def outputs(self) -> np.ndarray:
        """Outputs in `kind`. A row that is out of scope is wrong, unless the rule abstains on it."""
        if not self.unknown:
            return self.predictions.outputs
        outputs = np.pad(self.predictions.outputs, ((0, 0), (0, len(self.unknown))), constant_values=-CERTAIN)
        excused = self.out_of_scope & self.predictions.abstains
        truth = self.rows.targets[excused]
        truth = truth[:, None] == np.arange(self.type.size) if isinstance(self.type, Multiclass) else truth
        outputs[excused] = np.where(truth, CERTAIN, -CERTAIN)
        return outputs

    @cached_property
    def right(self) -> np.ndarray:
        """For each row, whether the model's answer would be right if it were given."""
        return right_rows(self.type, self.outputs, self.rows.targets) & ~self.out_of_scope

    def take(self, index: np.ndarray) -> "Scored":
        return replace(self, rows=self.rows.take(index), predictions=self.predictions.take(index))

    def _pooled(self) -> tuple[TaskType, np.ndarray, np.ndarray]:
        """Abstaining does not tell the unknown labels apart, so under a rule they are one class.

        As classes of their own, each would add a perfect score to the means over classes.
        """
        task_type, size, targets = self.type, self.task.type.size, self.rows.targets
        if not self.task.rule or len(self.unknown) < 2 or not isinstance(task_type, Categorical):
            return task_type, self.outputs, targets

        def pooled(array: np.ndarray) -> np.ndarray:
            return np.column_stack([array[:, :size], array[:, size:].max(axis=1)])

        one = replace(self, unknown=[OUT_OF_SCOPE]).type
        return (
            one,
            pooled(self.outputs),
            pooled(targets) if isinstance(task_type, Multilabel) else np.minimum(targets, size),
        )

    def result(self) -> TaskResult:
        (task_type, outputs, targets), rule = self._pooled(), self.task.rule
        wide = self.task.model_copy(update={"type": task_type})
        result = TaskResult.of(wide, outputs, targets, trivial(task_type, targets, targets))
        name, outside, answered = self.task.name, self.out_of_scope, ~self.predictions.abstains
        if self.unknown and isinstance(self.type, Categorical):
            counts = self.type.counts(self.rows.targets)[self.task.type.size :]
            result.unknown_labels = dict(zip(self.unknown, map(int, counts), strict=True))
            names = listed(f"{shortened(label)!r} ({rows:,})" for label, rows in result.unknown_labels.items())
            excused = f", but for the {(outside & ~answered).sum():,} on which it abstained" * bool(rule)
            result.remarks.append(
                f"{name!r} lacks the labels of {counted(outside.sum(), 'row')}: {names}. They count as wrong{excused}."
            )
        if rule:
            accuracy = float(self.right[answered].mean()) if answered.any() else None
            found = {"answered": int(answered.sum()), "share_answered": float(answered.mean()), "accuracy": accuracy}
            result.rule = found | {"target": rule.target, "proven": rule.bound is not None}
            right = "" if accuracy is None else f", and is right on {accuracy:.1%} of those"
            result.remarks.append(
                f"Under its rule, {name!r} answers {answered.mean():.1%} of the rows ({answered.sum():,}){right}."
                f" Its target is {rule.target * 100:g}%{', unproven in int8' * (rule.bound is None)}."
                " The table above scores its best guess on the rest too."
            )
        return result


def out_of_scope(task: Task, rows: Rows) -> np.ndarray:
    """Which rows have a label that the task lacks."""
    if isinstance(task.type, Multilabel):
        return np.any(rows.targets[:, task.type.size :], axis=1)
    return rows.targets >= task.type.size if isinstance(task.type, Multiclass) else np.zeros(len(rows), bool)


def in_scope(task: Task, rows: Rows) -> Rows:
    """The other rows, with targets in the task's own type."""
    rows = rows.take(np.flatnonzero(~out_of_scope(task, rows)))
    return replace(rows, targets=rows.targets[:, : task.type.size]) if isinstance(task.type, Multilabel) else rows


def score_table(
    predictor: Predictor, tasks: Sequence[Task], table: Any, options: dict[str, Any], novelty: bool = False
) -> list[Scored]:
    """A labelled table, for the only task or else for every task whose columns it has."""
    corpus, options = options.get("corpus"), {key: value for key, value in options.items() if key != "corpus"}
    unknown: dict[str, list[str]] = {}
    found = read_labelled(tasks, table, options, unknown)
    searches = [(task, rows) for task, rows in found if isinstance(task.type, Retrieval)]
    if corpus is not None and not searches:
        raise TercetError("--corpus is for a task that was trained with --retrieval. Leave it out.")
    predictions: dict[str, Predictions] = {}
    with predictor.counting_truncated():
        for task, rows in searches:
            predictions[task.name] = Predictions.of(task, rank_rows(predictor, task, collection_of(task, rows, corpus)))
        for task, rows in found:
            if task.name not in predictions:
                alike = [t.name for t, r in found if t.text == task.text and np.array_equal(r.lines, rows.lines)]
                predictions = predictor.predict(alike, rows.texts, novelty, paced=True) | predictions
    return [Scored(task, rows, predictions[task.name], unknown.get(task.name, [])) for task, rows in found]
