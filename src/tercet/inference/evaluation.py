"""A model's answers on labelled rows, which may have labels that it lacks, and their scores."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from tercet.data.task import Rows
from tercet.data.task_types import Categorical, Multiclass, Multilabel, Retrieval, TaskType
from tercet.errors import TercetError
from tercet.inference.labelled import read_labelled
from tercet.inference.predictor import Judged, Predictor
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
    judged: Judged
    unknown: list[str]  # the labels that the task lacks

    @cached_property
    def kind(self) -> TaskType:
        """The task's type, with the unknown labels after its own."""
        kind = self.task.kind
        if not self.unknown or not isinstance(kind, Categorical):
            return kind
        more = {"thresholds": kind.thresholds + [0.5] * len(self.unknown)} if isinstance(kind, Multilabel) else {}
        return replace(kind, labels=kind.labels + self.unknown, value_type="str", **more)  # type: ignore[arg-type]

    @cached_property
    def out_of_scope(self) -> np.ndarray:
        return out_of_scope(self.task, self.rows)

    @cached_property
    def outputs(self) -> np.ndarray:
        """Outputs in `kind`. A row that is out of scope is wrong, unless the rule abstains on it."""
        if not self.unknown:
            return self.judged.outputs
        outputs = np.pad(self.judged.outputs, ((0, 0), (0, len(self.unknown))), constant_values=-CERTAIN)
        excused = self.out_of_scope & self.judged.abstains
        truth = self.rows.targets[excused]
        truth = truth[:, None] == np.arange(self.kind.size) if isinstance(self.kind, Multiclass) else truth
        outputs[excused] = np.where(truth, CERTAIN, -CERTAIN)
        return outputs

    @cached_property
    def right(self) -> np.ndarray:
        """For each row, whether the model's answer would be right if it were given."""
        return right_rows(self.kind, self.outputs, self.rows.targets) & ~self.out_of_scope

    def take(self, index: np.ndarray) -> "Scored":
        return replace(self, rows=self.rows.take(index), judged=self.judged.take(index))

    def _pooled(self) -> tuple[TaskType, np.ndarray, np.ndarray]:
        """Abstaining does not tell the unknown labels apart, so under a rule they are one class.

        As classes of their own, each would add a perfect score to the means over classes.
        """
        kind, size, targets = self.kind, self.task.kind.size, self.rows.targets
        if not self.task.rule or len(self.unknown) < 2 or not isinstance(kind, Categorical):
            return kind, self.outputs, targets

        def pooled(array: np.ndarray) -> np.ndarray:
            return np.column_stack([array[:, :size], array[:, size:].max(axis=1)])

        one = replace(self, unknown=[OUT_OF_SCOPE]).kind
        return one, pooled(self.outputs), pooled(targets) if isinstance(kind, Multilabel) else np.minimum(targets, size)

    def result(self) -> TaskResult:
        (kind, outputs, targets), rule = self._pooled(), self.task.rule
        wide = self.task.model_copy(update={"kind": kind})
        result = TaskResult.of(wide, outputs, targets, trivial(kind, targets, targets))
        name, outside, answered = self.task.name, self.out_of_scope, ~self.judged.abstains
        if self.unknown and isinstance(self.kind, Categorical):
            counts = self.kind.counts(self.rows.targets)[self.task.kind.size :]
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
    if isinstance(task.kind, Multilabel):
        return np.any(rows.targets[:, task.kind.size :], axis=1)
    return rows.targets >= task.kind.size if isinstance(task.kind, Multiclass) else np.zeros(len(rows), bool)


def in_scope(task: Task, rows: Rows) -> Rows:
    """The other rows, with targets in the task's own type."""
    rows = rows.take(np.flatnonzero(~out_of_scope(task, rows)))
    return replace(rows, targets=rows.targets[:, : task.kind.size]) if isinstance(task.kind, Multilabel) else rows


def score_table(
    predictor: Predictor, tasks: Sequence[Task], table: Any, options: dict[str, Any], novelty: bool = False
) -> list[Scored]:
    """A labelled table, for the only task or else for every task whose columns it has."""
    corpus, options = options.get("corpus"), {key: value for key, value in options.items() if key != "corpus"}
    unknown: dict[str, list[str]] = {}
    found = read_labelled(tasks, table, options, unknown)
    searches = [(task, rows) for task, rows in found if isinstance(task.kind, Retrieval)]
    if corpus is not None and not searches:
        raise TercetError("--corpus is for a task that was trained with --retrieval. Leave it out.")
    judged: dict[str, Judged] = {}
    with predictor.counting_truncated():
        for task, rows in searches:
            judged[task.name] = Judged.of(task, rank_rows(predictor, task, collection_of(task, rows, corpus)))
        for task, rows in found:
            if task.name not in judged:
                alike = [t.name for t, r in found if t.text == task.text and np.array_equal(r.lines, rows.lines)]
                judged = predictor.judge(alike, rows.texts, novelty, paced=True) | judged
    return [Scored(task, rows, judged[task.name], unknown.get(task.name, [])) for task, rows in found]
