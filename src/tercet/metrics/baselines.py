"""The scores that a model has to beat."""

from __future__ import annotations

from typing import Any

import numpy as np

from tercet.data.task import Rows, TaskData
from tercet.data.task_types import Multiclass, Multilabel, Regression, Retrieval, TaskType
from tercet.metrics.calibration import with_thresholds
from tercet.metrics.scores import score, unbalanced

MAX_ROWS = 50_000
MAX_BYTES = 8_000_000
# Only the rows most like a class can be its support vectors, so its machine sees so many for each of its own. On
# Banking77 that scores as all the rows do. With up to `PASSES` classes it is all of them.
NEIGHBOURS, FEWEST, PASSES = 20, 300, 10


def trivial(task_type: TaskType, train_targets: np.ndarray, dev_targets: np.ndarray) -> dict[str, float]:
    """The scores of always answering the mean, the commonest class, or the commonest labels."""
    if isinstance(task_type, Retrieval):  # its baseline is `bm25`, which needs its outputs
        return {}
    if isinstance(task_type, Regression):
        answer = np.array([train_targets.mean(dtype=np.float64)])
    else:
        counts = task_type.counts(train_targets)
        order = np.argsort(-counts, kind="stable")
        chosen = 1
        if isinstance(task_type, Multilabel):  # as many labels as give the best F1 on the training rows
            task_type = Multilabel(task_type.labels)
            f1 = np.cumsum(counts[order]) / (len(train_targets) * np.arange(1, task_type.size + 1) + counts.sum())
            chosen += int(f1.argmax())
        answer = np.where(np.isin(np.arange(task_type.size), order[:chosen]), 1, -1)
    small = np.int8 if isinstance(task_type, Multiclass) else np.float32  # there may be thousands of classes
    return score(task_type, np.broadcast_to(answer.astype(small), (len(dev_targets), task_type.size)), dev_targets)


def bm25(outputs: np.ndarray, targets: np.ndarray) -> dict[str, float]:
    """The scores of searching by words alone, whose ranks are a retrieval task's last output."""
    return score(Retrieval(), outputs[:, -1:], targets)


def tfidf(task: TaskData) -> dict[str, float]:
    """The dev scores of a linear model on word and character n-grams. Of a huge table it sees a seeded part."""
    if not len(task.dev) or isinstance(task.type, Retrieval):
        return {}
    task_type, train, dev = task.type, _capped(task.train), _capped(task.dev)
    seen, unseen = _features(train, dev)
    outputs = _linear(task_type, seen, train.targets, unseen).astype(np.float32, copy=False)
    return score(
        with_thresholds(task_type, outputs, dev.targets), outputs, dev.targets
    )  # fitted on dev, as a run's are


def tfidf_rows(rows: Rows) -> int:
    """How many of these rows the TF-IDF baseline reads."""
    size = sum(column.nbytes for column in rows.texts)
    return min(len(rows), MAX_ROWS, max(1, len(rows) * MAX_BYTES // max(1, size)))


def _capped(rows: Rows) -> Rows:
    return rows.sampled(tfidf_rows(rows))


def _features(train: Rows, dev: Rows) -> tuple[Any, Any]:
    from scipy import sparse
    from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer

    texts = [text for column in (train + dev).texts for text in column.to_pylist()]
    rows = len(train) + len(dev)
    tokens = r"\w+|[^\w\s]"
    phrases = CountVectorizer(token_pattern=tokens, ngram_range=(1, 2), dtype=np.float32).fit_transform(texts)
    # Character n-grams, which also serve scripts without spaces, are counted once for each distinct word.
    words = CountVectorizer(token_pattern=r"\S+", dtype=np.float32)
    letters = CountVectorizer(analyzer="char_wb", ngram_range=(2, 4), dtype=np.float32)
    pieces = words.fit_transform(texts) @ letters.fit_transform(words.get_feature_names_out())
    in_train = np.arange(len(texts)) % rows < len(train)
    parts = []
    for counts in (phrases, pieces):
        known = counts[:, counts[in_train].getnnz(axis=0) > 0]
        weights = TfidfTransformer(sublinear_tf=True).fit(known[in_train]).transform(known)
        parts += _combined([weights[start : start + rows] for start in range(0, len(texts), rows)])
    features = sparse.hstack(parts, format="csr")
    return features[: len(train)], features[len(train) :]


def _combined(columns: list[Any]) -> list[Any]:
    """A pair as what the texts share, what each has alone, and their cosine."""
    from scipy import sparse

    if len(columns) == 1:
        return columns
    a, b = columns
    both = a.minimum(b)
    cosine = sparse.csr_matrix(a.multiply(b).sum(axis=1))
    return [both / 2, (a - both) / 2, (b - both) / 2, cosine]


def _linear(task_type: TaskType, seen: Any, targets: np.ndarray, unseen: Any) -> np.ndarray:
    from sklearn.linear_model import Ridge
    from sklearn.svm import LinearSVC

    if isinstance(task_type, Regression):
        return Ridge(alpha=1.0).fit(seen, targets).predict(unseen)[:, None]
    balance = isinstance(task_type, Multiclass) and unbalanced(task_type.counts(targets))
    rows, exact = len(targets), seen.astype(np.float64)  # as liblinear wants it
    outputs = np.empty((task_type.size, unseen.shape[0]), np.float32)
    for label in range(task_type.size):
        truth = task_type.has(targets, label)
        if (own := int(truth.sum())) in (0, rows):
            outputs[label] = 9.0 if own else -9.0
            continue
        near = np.arange(rows)
        if (most := max(NEIGHBOURS * own, FEWEST, PASSES * rows // task_type.size)) < rows:
            likeness = seen @ (seen[truth].T @ np.ones(own, np.float32))
            near = np.argpartition(np.where(truth, -np.inf, -likeness), most)[:most]
        weights = {True: rows / 2 / own, False: rows / 2 / (rows - own)} if balance else None
        machine = LinearSVC(C=0.2, class_weight=weights, tol=0.01, dual=True, random_state=0)
        machine.fit(exact[near], truth[near])
        outputs[label] = unseen @ machine.coef_[0].astype(np.float32) + machine.intercept_
    return outputs.T
