"""The scores that a model has to beat."""

from __future__ import annotations

from typing import Any

import numpy as np

from tercet.data.rows import Rows
from tercet.data.task_types import Retrieval, TaskType
from tercet.metrics.calibration import tuned
from tercet.metrics.scores import main_metric, score
from tercet.words import words_and_signs

# The most rows that the TF-IDF baseline learns from. More make it stronger and slower.
MAX_ROWS = 50_000
# The most bytes of text that it learns from, with the same effect.
MAX_BYTES = 8_000_000
# Only the rows most like a class can be its support vectors, so its machine sees so many for each of its own. On
# Banking77 that scores as all the rows do. With up to `PASSES` classes it is all of them.
NEIGHBOURS = 20
# The fewest rows that a machine sees, however small its class is.
FEWEST = 300
# Together, the machines see the rows at least this many times. More is slower.
PASSES = 10


def trivial(task_type: TaskType, train_targets: np.ndarray, dev_targets: np.ndarray) -> dict[str, float]:
    """The scores of always answering the mean, the commonest class, or the commonest labels. A search has none."""
    answer = task_type.trivial_answer(train_targets)
    if answer is None:
        return {}
    outputs = np.broadcast_to(answer, (len(dev_targets), task_type.size))
    return score(task_type.fitted(train_targets), outputs, dev_targets)


def bm25(outputs: np.ndarray, targets: np.ndarray) -> dict[str, float]:
    """The scores of searching by words alone, whose ranks are a retrieval task's last output."""
    return score(Retrieval(), outputs[:, -1:], targets)


def tfidf(task_type: TaskType, train: Rows, dev: Rows, metric: str | None = None) -> dict[str, float]:
    """The dev scores of a linear model on word and character n-grams. Of a huge table it sees a seeded part.

    As a run's do, its thresholds serve the main metric, which is by default the type's usual one.
    """
    if not len(dev) or isinstance(task_type, Retrieval):
        return {}
    train = _capped(train)
    dev = _capped(dev)
    seen, unseen = _features(train, dev)
    outputs = _linear(task_type, seen, train.targets, unseen).astype(np.float32, copy=False)
    metric = metric or main_metric(task_type, train.targets)
    untuned = task_type.with_temperature(1.0).with_promises({})
    fitted, decided = tuned(untuned, metric, outputs, dev.targets, dev.units())
    return score(fitted, outputs, dev.targets, decided)


def tfidf_rows(rows: Rows) -> int:
    """How many of these rows the TF-IDF baseline reads."""
    return min(len(rows), MAX_ROWS, max(1, len(rows) * MAX_BYTES // max(1, rows.inputs.nbytes)))


def _capped(rows: Rows) -> Rows:
    return rows.sampled(tfidf_rows(rows))


def _features(train: Rows, dev: Rows) -> tuple[Any, Any]:
    from scipy import sparse
    from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer

    texts = [text for column in (train.inputs + dev.inputs).texts for text in column.to_pylist()]
    rows = len(train) + len(dev)
    tokens = CountVectorizer(tokenizer=words_and_signs, token_pattern=None, ngram_range=(1, 2), dtype=np.float32)
    phrases = tokens.fit_transform(texts)
    # Character n-grams, which also serve scripts without spaces, are counted once for each distinct word.
    words = CountVectorizer(token_pattern=r"\S+", dtype=np.float32)
    letters = CountVectorizer(analyzer="char_wb", ngram_range=(2, 4), dtype=np.float32)
    pieces = words.fit_transform(texts) @ letters.fit_transform(words.get_feature_names_out())
    in_train = np.arange(len(texts)) % rows < len(train)
    parts = []
    for counts in (phrases, pieces):
        known = counts[:, counts[in_train].getnnz(axis=0) > 0]
        weights = TfidfTransformer(sublinear_tf=True).fit(known[in_train]).transform(known)
        parts += _compared(weights[:rows], weights[rows:]) if train.inputs.is_pair else [weights]
    features = sparse.hstack(parts, format="csr")
    return features[: len(train)], features[len(train) :]


def _compared(a: Any, b: Any) -> list[Any]:
    """A pair as what the texts share, what each has alone, and their cosine."""
    from scipy import sparse

    both = a.minimum(b)
    cosine = sparse.csr_matrix(a.multiply(b).sum(axis=1))
    return [both / 2, (a - both) / 2, (b - both) / 2, cosine]


def _linear(task_type: TaskType, seen: Any, targets: np.ndarray, unseen: Any) -> np.ndarray:
    from sklearn.linear_model import Ridge
    from sklearn.svm import LinearSVC

    if not task_type.labels:
        return Ridge(alpha=1.0).fit(seen, targets).predict(unseen)[:, None]
    balance = task_type.unbalanced(targets)
    exact = seen.astype(np.float64)  # as liblinear wants it
    outputs = np.empty((task_type.size, unseen.shape[0]), np.float32)
    for label in range(task_type.size):
        truth = task_type.has(targets, label)
        judged = task_type.judged(targets, label)
        rows = int(judged.sum())
        if (own := int(truth.sum())) in (0, rows):
            outputs[label] = 9.0 if own else -9.0
            continue
        near = np.flatnonzero(judged)
        if (most := max(NEIGHBOURS * own, FEWEST, PASSES * rows // task_type.size)) < rows:
            likeness = seen @ (seen[truth].T @ np.ones(own, np.float32))
            near = near[np.argpartition(np.where(truth, -np.inf, -likeness)[near], most)[:most]]
        weights = {True: rows / 2 / own, False: rows / 2 / (rows - own)} if balance else None
        machine = LinearSVC(C=0.2, class_weight=weights, tol=0.01, dual=True, random_state=0)
        machine.fit(exact[near], truth[near])
        outputs[label] = unseen @ machine.coef_[0].astype(np.float32) + machine.intercept_
    return outputs.T
