"""A model's answers on labelled rows, which may have labels that it lacks, and their scores."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from tercet.data.rows import Rows
from tercet.data.task_types import Retrieval, TaskType
from tercet.errors import TercetError
from tercet.evaluation.labelled import read_labelled
from tercet.evaluation.marks import OUT_OF_SCOPE
from tercet.inference.options import PredictOptions
from tercet.inference.predictor import Predictions, Predictor
from tercet.inference.ranking import collection_of, rank_rows
from tercet.metrics.baselines import trivial
from tercet.metrics.rule import Rule
from tercet.metrics.scores import right_rows
from tercet.runs.manifest import Task
from tercet.runs.result import TaskResult
from tercet.wording import counted, listed, shortened

# A logit so large that its probability is exactly 1, and that of its negative is exactly 0.
CERTAIN = 1e4
NO_SEARCH = "--corpus is for a task that was trained with --retrieval. Leave it out."


@dataclass
class Scored:
    task: Task
    rows: Rows  # their targets are in `type`
    predictions: Predictions
    unknown: list[str]  # the labels that the task lacks
    corpus: pa.Array | None = None  # the texts that a search ranked

    @cached_property
    def type(self) -> TaskType:
        """The task's type, with the unknown labels after its own."""
        own = self.task.type
        return own.with_labels(own.labels + self.unknown) if self.unknown else own

    @cached_property
    def out_of_scope(self) -> np.ndarray:
        """Which rows have a label that the task lacks."""
        return self.task.type.out_of_scope(self.rows.targets)

    @cached_property
    def outputs(self) -> np.ndarray:
        """The outputs in `type`. A row that is out of scope is wrong, unless the rule abstains on it."""
        if not self.unknown:
            return self.predictions.outputs
        outputs = np.pad(self.predictions.outputs, ((0, 0), (0, len(self.unknown))), constant_values=-CERTAIN)
        excused = self.out_of_scope & self.predictions.abstains & (self.task.abstention_rule is not None)
        outputs[excused] = np.where(self.type.soft_targets(self.rows.targets[excused]) > 0, CERTAIN, -CERTAIN)
        return outputs

    @cached_property
    def right(self) -> np.ndarray:
        """For each row, whether the model's answer would be right if it were given."""
        return right_rows(self.type, self.outputs, self.rows.targets) & ~self.out_of_scope

    def take(self, index: np.ndarray) -> "Scored":
        return replace(self, rows=self.rows.take(index), predictions=self.predictions.take(index))

    def pooled(self) -> tuple[TaskType, np.ndarray, np.ndarray]:
        """Abstaining does not tell the unknown labels apart, so under a rule they are one class.

        As classes of their own, each would add a perfect score to the means over classes.
        """
        if not self.task.abstention_rule or len(self.unknown) < 2:
            return self.type, self.outputs, self.rows.targets
        own = self.task.type
        outputs = np.column_stack([self.outputs[:, : own.size], self.outputs[:, own.size :].max(axis=1)])
        return own.with_labels([*own.labels, OUT_OF_SCOPE]), outputs, own.pooled_beyond(self.rows.targets)

    def result(self) -> TaskResult:
        task_type, outputs, targets = self.pooled()
        wide = self.task.model_copy(update={"type": task_type})
        result = TaskResult.of(wide, outputs, targets, trivial(task_type, targets, targets), self.rows.units())
        if remark := self.on_unknown_labels():
            result.unknown_labels = self._unknown_rows()
            result.remarks.append(remark)
        if self.task.rule:
            self._add_rule(result, self.task.rule)
        return result

    def _unknown_rows(self) -> dict[str, int]:
        counts = self.type.counts(self.rows.targets)[self.task.type.size :]
        return dict(zip(self.unknown, map(int, counts), strict=True))

    def on_unknown_labels(self) -> str | None:
        """How the rows with labels that the task lacks are counted, if there are any."""
        if not self.unknown:
            return None
        names = listed(f"{shortened(label)!r} ({rows:,})" for label, rows in self._unknown_rows().items())
        abstained = (self.out_of_scope & self.predictions.abstains).sum()
        excused = f", except the {abstained:,} on which it abstained" if self.task.abstention_rule else ""
        return (
            f"{self.task.name!r} does not know the labels of {counted(self.out_of_scope.sum(), 'row')}: {names}."
            f" They count as wrong{excused}."
        )

    def _add_rule(self, result: TaskResult, rule: Rule) -> None:
        answered = ~self.predictions.abstains
        accuracy = float(self.right[answered].mean()) if answered.any() else None
        result.rule = {
            "answered": int(answered.sum()),
            "share_answered": float(answered.mean()),
            "accuracy": accuracy,
            "target": rule.target,
            "proven": rule.proven,
        }
        if rule.classes:
            result.rule |= rule.goal.model_dump(include={"min_recall", "min_precision"})
            result.rule["classes"] = {label: result.per_class[label] for label in rule.classes}
        aim = f"Its target is {rule.goal}{'' if rule.proven else ', unproven in int8'}."
        if not rule.may_abstain:
            result.remarks.append(f"{self.task.name!r} uses the thresholds of its rule. {aim}")
            return
        right = "" if accuracy is None else f", and is right on {accuracy:.1%} of those"
        result.remarks.append(
            f"Under its rule, {self.task.name!r} answers {answered.mean():.1%} of the rows ({answered.sum():,}){right}."
            f" {aim} The table above scores its best guess on the rest too."
        )


def in_scope(task: Task, rows: Rows) -> Rows:
    """The rows that have no label that the task lacks, with targets in the task's own type."""
    rows = rows.filter(~task.type.out_of_scope(rows.targets))
    return rows.with_targets(task.type.resized(rows.targets))


def score_search(predictor: Predictor, task: Task, rows: Rows, corpus: Any) -> Scored:
    """A search's ranking for the rows' queries. `corpus` is as for `collection_of`."""
    assert isinstance(task.type, Retrieval)
    collection = collection_of(task, rows, corpus)
    ranking = rank_rows(predictor, task, task.type, collection)
    task = task.model_copy(update={"corpus_size": len(collection.corpus)})
    return Scored(task, rows, Predictions.of(task, ranking), [], collection.corpus)


def score_table(
    predictor: Predictor, tasks: Sequence[Task], table: Any, options: dict[str, Any], novelty: bool = False
) -> list[Scored]:
    """A labelled table, for the only task or else for every task whose columns it has."""
    reading = dict(options)
    corpus = reading.pop("corpus", None)
    unknown: dict[str, list[str]] = {}
    found = read_labelled(tasks, table, reading, unknown)
    predictions: dict[str, Predictions] = {}
    with predictor.counting_truncated():
        searches = {
            task.name: score_search(predictor, task, rows, corpus)
            for task, rows in found
            if isinstance(task.type, Retrieval)
        }
        if corpus is not None and not searches:
            raise TercetError(NO_SEARCH)
        for task, rows in found:
            if task.name in predictions or task.name in searches:
                continue
            same_rows = [
                other.name for other, own in found if other.text == task.text and np.array_equal(own.lines, rows.lines)
            ]
            more = predictor.predict(same_rows, rows.inputs, PredictOptions(novelty=novelty), paced=True)
            predictions = more | predictions
    return [
        searches.get(task.name) or Scored(task, rows, predictions[task.name], unknown.get(task.name, []))
        for task, rows in found
    ]
