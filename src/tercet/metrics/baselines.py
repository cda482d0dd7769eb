"""The scores that a model has to beat."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from tercet.data.kinds import Classes, Kind, Labels, Score
from tercet.data.task import Rows, TaskData
from tercet.metrics.scores import score, unbalanced

MAX_ROWS = 50_000
MAX_WEIGHTS = 20_000_000  # features times classes


def trivial(kind: Kind, train_targets: np.ndarray, dev_targets: np.ndarray) -> dict[str, float]:
    """The scores of always answering the mean, the commonest class, or the commonest labels."""
    if isinstance(kind, Score):
        answer = np.array([train_targets.mean(dtype=np.float64)])
    else:
        counts = kind.counts(train_targets)
        order = np.argsort(-counts, kind="stable")
        chosen = 1
        if isinstance(kind, Labels):  # as many labels as give the best F1 on the training rows
            kind = Labels(kind.labels)
            f1 = np.cumsum(counts[order]) / (len(train_targets) * np.arange(1, kind.size + 1) + counts.sum())
            chosen += int(f1.argmax())
        answer = np.where(np.isin(np.arange(kind.size), order[:chosen]), 1, -1)
    return score(kind, np.tile(answer.astype(np.float32), (len(dev_targets), 1)), dev_targets)


def tfidf(task: TaskData) -> dict[str, float]:
    """The dev scores of a linear model on word and character n-grams, from at most MAX_ROWS training rows."""
    if not len(task.dev):
        return {}
    kind, train = task.kind, task.train
    if len(train) > MAX_ROWS:
        train = train.take(np.sort(np.random.default_rng(0).choice(len(train), MAX_ROWS, replace=False)))
    seen, unseen = _features(train, task.dev, MAX_WEIGHTS // (4 * kind.size))
    outputs = _linear(kind, seen, train.targets, unseen).astype(np.float32)
    if isinstance(kind, Labels):  # on the dev rows, as a run's thresholds are
        kind = replace(kind, temperature=1.0)
        kind.fit_thresholds(outputs, task.dev.targets)
    return score(kind, outputs, task.dev.targets)


def _features(train: Rows, dev: Rows, most: int) -> tuple[Any, Any]:
    from scipy import sparse
    from sklearn.feature_extraction.text import TfidfVectorizer

    sides = [[column.to_pylist() for column in rows.texts] for rows in (train, dev)]
    known = [text for column in sides[0] for text in column]
    parts: list[list[Any]] = [[], []]
    shared = {"sublinear_tf": True, "max_features": most, "dtype": np.float32}
    for grams in (
        TfidfVectorizer(token_pattern=r"\w+|[^\w\s]", ngram_range=(1, 2), **shared),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 4), **shared),  # also serves scripts without spaces
    ):
        fitted = grams.fit_transform(known)
        columns = [fitted[start : start + len(train)] for start in range(0, len(known), len(train))]
        parts[0] += _combined(columns)
        parts[1] += _combined([grams.transform(column) for column in sides[1]])
    return sparse.hstack(parts[0], format="csr"), sparse.hstack(parts[1], format="csr")


def _combined(columns: list[Any]) -> list[Any]:
    """A pair as what the texts share, what each has alone, and their cosine."""
    from scipy import sparse

    if len(columns) == 1:
        return columns
    a, b = columns
    both = a.minimum(b)
    cosine = sparse.csr_matrix(a.multiply(b).sum(axis=1))
    return [both / 2, (a - both) / 2, (b - both) / 2, cosine]


def _linear(kind: Kind, seen: Any, targets: np.ndarray, unseen: Any) -> np.ndarray:
    from sklearn.linear_model import Ridge
    from sklearn.svm import LinearSVC

    if isinstance(kind, Score):
        return Ridge(alpha=1.0).fit(seen, targets).predict(unseen)[:, None]
    weights = "balanced" if isinstance(kind, Classes) and unbalanced(kind.counts(targets)) else None

    def margin(truth: np.ndarray) -> np.ndarray:
        if truth.all() or not truth.any():
            return np.full(unseen.shape[0], 9.0 if truth.any() else -9.0)
        machine = LinearSVC(C=0.2, class_weight=weights, tol=0.01, dual=True, random_state=0)
        return machine.fit(seen, truth).decision_function(unseen)

    truths = (targets == index if isinstance(kind, Classes) else targets[:, index] > 0 for index in range(kind.size))
    return np.stack([margin(truth) for truth in truths], axis=1)
