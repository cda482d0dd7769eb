"""The scores that a model has to beat."""

from collections.abc import Sequence

import numpy as np

from tercet.data.features import Feature
from tercet.data.rows import Rows
from tercet.data.task_types import Retrieval, TaskType
from tercet.metrics.calibration import tuned
from tercet.metrics.scores import main_metric, score
from tercet.shallow.linear import linear_models, rows_within

# The most bytes of text that the TF-IDF baseline learns from. More make it stronger and slower.
MAX_BYTES = 8_000_000


def trivial(task_type: TaskType, train_targets: np.ndarray, dev_targets: np.ndarray) -> dict[str, float]:
    """The scores of always answering the mean, the commonest class, or the commonest labels. A search has none."""
    answer = task_type.trivial_answer(train_targets)
    if answer is None:
        return {}
    outputs = np.broadcast_to(answer, (len(dev_targets), task_type.size))
    return score(task_type.fitted(train_targets), outputs, dev_targets)


def bm25(outputs: np.ndarray, targets: np.ndarray) -> dict[str, float]:
    """The scores of searching by words alone, from a retrieval task's last two outputs."""
    return score(Retrieval(), outputs[:, -2:], targets)


def tfidf(
    task_type: TaskType, train: Rows, dev: Rows, metric: str | None = None, features: Sequence[Feature] = ()
) -> dict[str, float]:
    """The dev scores of a linear model on word and character n-grams. Of a huge table it sees a seeded part.

    As a run's do, its thresholds serve the main metric, which is by default the type's usual one.
    It also learns from any `features`, whose values the rows hold.
    """
    from tercet.shallow.model import RowVectors  # SciPy would slow every command's start

    if not len(dev) or isinstance(task_type, Retrieval):
        return {}
    train = _capped(train)
    dev = _capped(dev)
    vectors, seen = RowVectors.learnt(train, features)
    unseen = vectors.of(dev.inputs)
    models = linear_models(task_type, seen, train)
    outputs = np.column_stack([unseen @ coefficients + intercept for coefficients, intercept in models])
    metric = metric or main_metric(task_type, train.targets)
    untuned = task_type.with_temperature(1.0).with_promises({})
    fitted, decided = tuned(untuned, metric, outputs, dev.targets, dev.units())
    return score(fitted, outputs, dev.targets, decided)


def tfidf_rows(rows: Rows) -> int:
    """How many of these rows the TF-IDF baseline reads."""
    return rows_within(rows, MAX_BYTES)


def _capped(rows: Rows) -> Rows:
    return rows.sampled(tfidf_rows(rows))
