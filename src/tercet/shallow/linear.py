"""Fitting a linear model to sparse vectors: a ridge for a score, and a support vector machine for each class."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tercet.data.rows import Rows
from tercet.data.task_types import TaskType

# The most rows that a model learns from. More make it stronger and slower.
MAX_ROWS = 50_000
# Only the rows most like a class can be its support vectors, so its machine sees so many for each of its own. On
# Banking77 that scores as all the rows do. With up to `PASSES` classes it is all of them.
NEIGHBOURS = 20
# The fewest rows that a machine sees, however small its class is.
FEWEST = 300
# Together, the machines see the rows at least this many times. More is slower.
PASSES = 10
# The output for a class that every row has. One that none has gets its negative.
CERTAIN = 9.0


def rows_within(rows: Rows, most_bytes: int) -> int:
    """How many of these rows a model may learn from, if their texts may hold `most_bytes`."""
    return min(len(rows), MAX_ROWS, max(1, len(rows) * most_bytes // max(1, rows.inputs.nbytes)))


def linear_models(task_type: TaskType, vectors: Any, rows: Rows) -> Iterator[tuple[np.ndarray, float]]:
    """Fit a model for each of a task's outputs. They come one by one, since thousands would not fit in memory.

    Args:
        task_type: What is to be learnt.
        vectors: Sparse [rows, width].
        rows: Their targets and weights.

    Yields:
        Each output's float32 coefficients, and its intercept.
    """
    from sklearn.linear_model import Ridge
    from sklearn.svm import LinearSVC

    weights = rows.weights.astype(np.float64) / rows.weights.mean()  # so that their unit does not move the penalty
    if not vectors.nnz:  # no term is common enough to be kept
        yield from ((np.zeros(vectors.shape[1], np.float32), 0.0) for _ in range(task_type.size))
        return
    exact = vectors.astype(np.float64)  # as liblinear wants it
    if not task_type.labels:
        ridge = Ridge(alpha=1.0).fit(exact, rows.targets, weights)
        yield ridge.coef_.astype(np.float32), float(ridge.intercept_)
        return
    balance = task_type.unbalanced(rows.targets)
    for label in range(task_type.size):
        judged = task_type.judged(rows.targets, label) & (weights > 0)
        truth = task_type.has(rows.targets, label) & judged
        count = int(judged.sum())
        own = int(truth.sum())
        if own in (0, count):
            yield np.zeros(vectors.shape[1], np.float32), CERTAIN if own else -CERTAIN
            continue
        near = np.flatnonzero(judged)
        if (most := max(NEIGHBOURS * own, FEWEST, PASSES * count // task_type.size)) < count:
            likeness = vectors @ (vectors[truth].T @ np.ones(own, np.float32))
            near = near[np.argpartition(np.where(truth, -np.inf, -likeness)[near], most)[:most]]
        by_class = {True: count / 2 / own, False: count / 2 / (count - own)} if balance else None
        machine = LinearSVC(C=0.2, class_weight=by_class, tol=0.01, dual=True, random_state=0)
        machine.fit(exact[near], truth[near], weights[near])
        yield machine.coef_[0].astype(np.float32), float(machine.intercept_[0])
