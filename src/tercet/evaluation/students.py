"""Comparing a student with its teacher, in score and in speed."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tercet.data.inputs import Inputs
from tercet.data.rows import row_places
from tercet.data.task import TaskData
from tercet.inference.members import Request
from tercet.inference.model import Model
from tercet.metrics.intervals import Difference, Groups
from tercet.metrics.scores import lower_is_better, metric, outputs_for
from tercet.runs.manifest import STATIC

# The rows on which teacher and student are timed. More give a steadier figure, and take longer.
TIMED_ROWS = 256
# The share of the score that is kept is not reported if it may be off by more than this.
WIDEST_MARGIN = 0.25


@dataclass
class Cascaded:
    """How a cascade shares out the rows, and how its student does alone.

    Attributes:
        passed_on: The share of the held-out texts that the teacher reads.
        agreement: The share of them that get the teacher's answer.
        rows: How many those texts are.
        alone: The dev score of the student alone.
        alone_speedup: How many times as fast as the teacher the student is alone.
    """

    passed_on: float
    agreement: float
    rows: int
    alone: float
    alone_speedup: float


@dataclass
class Distilled:
    """Teacher and student on one task's dev rows.

    Attributes:
        metric: The name of the metric that they are compared by.
        teacher: The teacher's score.
        student: The student's score.
        kept: The student's score as a share of the teacher's. It is None if there are too few rows to tell.
        kept_interval: The 95% interval of that share, over the dev rows.
        speedup: How many times as fast as the teacher the student is.
        teacher_rows_per_second: The teacher's speed.
        cascade: In a cascade, its parts. The student above is then the whole cascade.
    """

    metric: str
    teacher: float
    student: float
    kept: float | None
    kept_interval: tuple[float, float] | None
    speedup: float
    teacher_rows_per_second: float
    cascade: Cascaded | None = None


def compare_student(teacher: Model, student: Model, task: TaskData) -> Distilled:
    """Score and time both models on a task's dev rows.

    Args:
        teacher: The teacher.
        student: The student, or the cascade.
        task: The student's rows.

    Returns:
        The comparison.
    """
    name = teacher.tasks[task.name].metric
    before = _dev_score(teacher, task, name)
    after = _dev_score(student, task, name)
    timed = task.dev.inputs[:TIMED_ROWS]
    speed = _speed(partial(teacher.predictor.outputs, task.name), timed)
    speedup = _speed(partial(student.predictor.outputs, task.name), timed) / speed
    found = Distilled(name, before.value, after.value, None, None, speedup, speed)
    if teacher.run.manifest.refit and not teacher.run.has_rows:  # it has learnt these rows since it was scored
        found.teacher = teacher.tasks[task.name].scores[name]
    elif lower_is_better(name):
        found.kept, found.kept_interval = _share_kept(before, after)
    else:
        found.kept, found.kept_interval = _share_kept(after, before)
    if gate := student.run.manifest.gates.get(task.name):
        own = student.tasks[task.name]
        request = Request(own.tokenization, (task.name,))
        alone = _speed(lambda inputs: student.predictor.members[STATIC].read(inputs, request, None), timed)
        found.cascade = Cascaded(gate.passed_on, gate.agreement, gate.rows, own.rivals["student"][name], alone / speed)
    return found


class _Score(NamedTuple):
    value: float
    shifts: np.ndarray  # as `Groups.shifts` gives them
    rows: float  # what the groups are worth in independent rows
    flip: float  # as `Groups.flip` gives it


def _share_kept(top: _Score, bottom: _Score) -> tuple[float | None, tuple[float, float] | None]:
    """One score over the other with its 95% interval, unless that is too wide to say anything."""
    if bottom.value <= 0:
        return None, None
    share = top.value / bottom.value
    # Both answered the same rows, so their shifts pair. Even if they agree on all, 3 in as many may differ.
    difference = Difference(0.0, top.shifts - bottom.shifts * share, bottom.rows, bottom.flip)
    reach = max(difference.reach, 3 / bottom.rows * min(1, bottom.value)) / bottom.value
    if reach > WIDEST_MARGIN:
        return None, None
    return share, (share - reach, share + reach)


def _speed(read: Callable[[Inputs], Any], inputs: Inputs) -> float:
    """The rows that it reads in a second, once it is warm."""
    read(inputs)
    began = time.perf_counter()
    read(inputs)
    return len(inputs) / (time.perf_counter() - began)


def _dev_score(model: Model, task: TaskData, name: str) -> _Score:
    """The metric on the student's dev rows, and its shifts. Saved outputs are from before any refit."""
    if model.run.has_rows:
        saved = model.run.rows(task.name)
        shared = np.isin(row_places(saved["sources"], saved["lines"]), task.dev.places)
        outputs = outputs_for(name, saved["outputs"], saved.get("decided"))[shared]
    else:
        outputs = model.predictor.outputs(task.name, task.dev.inputs)
    task_type = model.tasks[task.name].under(None).type
    groups = Groups.of(task_type, task.dev.targets, task.dev.units())
    value = metric(task_type, name, outputs, task.dev.targets)
    return _Score(value, groups.shifts(name, outputs), groups.effective, groups.flip(name))
