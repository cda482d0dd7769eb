"""Metrics for each task type, in NumPy alone: they run every epoch and inside bootstraps."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from tercet.data.task_types import Multiclass, Multilabel, Regression, Retrieval, TaskType
from tercet.errors import TercetError, suggest
from tercet.schema.label_paths import upper_levels

Metric = Callable[[Any, np.ndarray, np.ndarray], float | None]
# The metrics that go by the order of the rows, and by no decision.
OF_RANKING = ("auc", "average_precision")


def score(
    task_type: TaskType, outputs: np.ndarray, targets: np.ndarray, decided: np.ndarray | None = None
) -> dict[str, float]:
    """Every metric of the type, less those that these rows leave undefined.

    Where the rows chose the type's thresholds, `decided` is their outputs as `calibration.tuned` gives them.
    """
    if not len(targets):
        return {}
    values = {
        name: function(task_type, outputs_for(name, outputs, decided), targets)
        for name, function in metrics_of(task_type).items()
    }
    return {name: float(value) for name, value in values.items() if value is not None and np.isfinite(value)}


def metrics_of(task_type: TaskType) -> dict[str, Metric]:
    """The type's metrics by name. Where its labels are paths such as `A > B`, each upper level has one too."""
    name, function = ("accuracy", _level_accuracy) if task_type.exclusive else ("micro_f1", _level_f1)
    levels = enumerate(upper_levels(tuple(task_type.labels)), 1)
    return METRICS[task_type.name] | {f"level_{depth}_{name}": partial(function, own) for depth, own in levels}


def outputs_for(name: str, outputs: np.ndarray, decided: np.ndarray | None) -> np.ndarray:
    """Which of the two a metric is measured on."""
    return outputs if decided is None or name in OF_RANKING else decided


def metric(task_type: TaskType, name: str, outputs: np.ndarray, targets: np.ndarray) -> float:
    """One metric. Where it is undefined, as AUC is on rows of one class, the value is that of chance."""
    value = (METRICS[task_type.name].get(name) or metrics_of(task_type)[name])(task_type, outputs, targets)
    if value is None:
        return 0.0 if name == "average_precision" else 0.5
    return float(value)


def per_class(task_type: TaskType, outputs: np.ndarray, targets: np.ndarray) -> dict[str, dict[str, float]]:
    """Precision, recall, F1 and rows for each class or label. Empty for scores."""
    if not task_type.labels:
        return {}
    hits, predicted, actual = _tally(task_type, outputs, targets)
    columns = _ratio(hits, predicted), _ratio(hits, actual), _ratio(2 * hits, predicted + actual), actual
    return {
        label: {"precision": float(precision), "recall": float(recall), "f1": float(f1), "rows": int(rows)}
        for label, precision, recall, f1, rows in zip(task_type.labels, *columns, strict=True)
    }


def right_rows(task_type: TaskType, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Whether each row has its class, or exactly its labels."""
    same = np.equal(*task_type.compared(outputs, targets))
    return same if same.ndim == 1 else same.all(axis=1)


def main_metric(task_type: TaskType, train_targets: np.ndarray, asked: str | None = None) -> str:
    """The metric that picks the best epoch."""
    known = metrics_of(task_type)
    if asked is None:
        return "macro_f1" if task_type.unbalanced(train_targets) else next(iter(known))
    if asked not in known:
        raise TercetError(f"{asked!r} is not a metric of a {task_type.name} task. {suggest(asked, known)}")
    if asked == "average_precision" and task_type.exclusive and task_type.size > 2:
        raise TercetError(f"average_precision is for two classes or several labels, not {task_type.answer}. Use auc.")
    return asked


def lower_is_better(name: str) -> bool:
    return name in ("mae", "rmse")


def _ratio(top: Any, bottom: Any) -> Any:
    return top / np.maximum(bottom, 1)


def _tally(task_type: TaskType, outputs: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, ...]:
    """For each class: the rows rightly given it, all the rows given it, and the rows that have it."""
    decoded, targets = task_type.compared(outputs, targets)
    return task_type.hits(decoded, targets), task_type.counts(decoded), task_type.counts(targets)


def _exact(task_type: TaskType, outputs: np.ndarray, targets: np.ndarray) -> float:
    return right_rows(task_type, outputs, targets).mean()


def _macro_f1(task_type: TaskType, outputs: np.ndarray, targets: np.ndarray) -> float:
    """The mean over the classes that occur among the targets or the predictions."""
    hits, predicted, actual = _tally(task_type, outputs, targets)
    return _ratio(_ratio(2 * hits, predicted + actual).sum(), np.count_nonzero(predicted + actual))


def _micro_f1(task_type: Multilabel, outputs: np.ndarray, targets: np.ndarray) -> float:
    hits, predicted, actual = _tally(task_type, outputs, targets)
    return _ratio(2 * hits.sum(), predicted.sum() + actual.sum())


def _level_accuracy(branches: np.ndarray, task_type: Multiclass, outputs: np.ndarray, targets: np.ndarray) -> float:
    return np.mean(branches[task_type.decode(outputs)] == branches[targets])


def _level_f1(branches: np.ndarray, task_type: Multilabel, outputs: np.ndarray, targets: np.ndarray) -> float:
    """A row has a branch if it has any label in it."""
    within = (branches[:, None] == np.arange(branches.max() + 1)).astype(np.float32)
    given, actual = (labels @ within > 0 for labels in task_type.compared(outputs, targets))
    return _ratio(2 * (given & actual).sum(), given.sum() + actual.sum())


def _mcc(task_type: Multiclass, outputs: np.ndarray, targets: np.ndarray) -> float:
    hits, predicted, actual = (count.astype(np.float64) for count in _tally(task_type, outputs, targets))
    rows = len(targets)
    spread = (rows**2 - predicted @ predicted) * (rows**2 - actual @ actual)
    return (hits.sum() * rows - predicted @ actual) / np.sqrt(spread) if spread else 0.0


def _auc_of_classes(task_type: Multiclass, outputs: np.ndarray, targets: np.ndarray) -> float | None:
    """Each class against the rest."""
    if task_type.size == 2:
        return _mean_area([(outputs[:, 1] - outputs[:, 0], targets == 1)])
    # Log-probabilities, a class at a time, since all of them in double precision may not fit in memory.
    scale = np.float64(1 / task_type.temperature)
    totals = np.concatenate([_log_total(outputs[at : at + 512] * scale) for at in range(0, len(outputs), 512)])
    return _mean_area((outputs[:, index] * scale - totals, targets == index) for index in np.unique(targets))


def _auc_of_labels(task_type: Multilabel, outputs: np.ndarray, targets: np.ndarray) -> float | None:
    return _mean_area(_by_label(task_type, outputs, targets))


def _by_label(task_type: Multilabel, outputs: np.ndarray, targets: np.ndarray) -> Iterable[tuple[np.ndarray, Any]]:
    """Each label's values and truths, in the rows that judge it."""
    for label in range(task_type.size):
        rows = task_type.judged(targets, label)
        yield outputs[rows, label], targets[rows, label] > 0


def _mean_area(classes: Iterable[tuple[np.ndarray, np.ndarray]]) -> float | None:
    """From each class's values and truths. The mean is over the classes that have rows on both sides."""
    areas = [_area(values[truth], np.sort(values[~truth])) for values, truth in classes if 0 < truth.sum() < len(truth)]
    return float(np.mean(areas)) if areas else None


def _precision_of_class(task_type: Multiclass, outputs: np.ndarray, targets: np.ndarray) -> float | None:
    """Defined for two classes, to which a table may have added labels that the task lacks."""
    if task_type.size != 2 and task_type.positive is None:
        return None
    positive = task_type.positive_class(targets)
    return _mean_precision([(outputs[:, positive] - outputs[:, 1 - positive], targets == positive)])


def _precision_of_labels(task_type: Multilabel, outputs: np.ndarray, targets: np.ndarray) -> float | None:
    return _mean_precision(_by_label(task_type, outputs, targets))


def _mean_precision(classes: Iterable[tuple[np.ndarray, np.ndarray]]) -> float | None:
    """From each class's values and truths. The mean is over the classes that have rows."""
    means = [_average_precision(np.sort(values[truth]), np.sort(values)) for values, truth in classes if truth.any()]
    return float(np.mean(means)) if means else None


def _average_precision(positives: np.ndarray, every: np.ndarray) -> float:
    """The mean, over the positives, of the precision among the rows that score at least as high. Both are sorted."""
    hits = len(positives) - np.searchsorted(positives, positives)
    given = len(every) - np.searchsorted(every, positives)
    return (hits / given).mean()


def _log_total(logits: np.ndarray) -> np.ndarray:
    top = logits.max(axis=1)
    return top + np.log(np.exp(logits - top[:, None]).sum(axis=1))


def _auc_of_score(_: Regression, outputs: np.ndarray, targets: np.ndarray) -> float | None:
    """Defined where the labels are 0 and 1."""
    ones = outputs[targets == 1, 0]
    zeros = outputs[targets == 0, 0]
    return _area(ones, np.sort(zeros)) if 0 < len(ones) == len(targets) - len(zeros) < len(targets) else None


def _area(positives: np.ndarray, negatives: np.ndarray) -> float:
    """The chance that a positive lies above one of the sorted negatives; a tie counts half."""
    below = np.searchsorted(negatives, positives, "left") + np.searchsorted(negatives, positives, "right")
    return below.mean() / (2 * len(negatives))


def _ranks(values: np.ndarray) -> np.ndarray:
    _, index, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - (counts - 1) / 2)[index]


def _correlation(a: np.ndarray, b: np.ndarray) -> float:
    if a.min() == a.max() or b.min() == b.max():
        return 0.0
    a = a - a.mean(dtype=np.float64)
    b = b - b.mean(dtype=np.float64)
    return np.clip(a @ b / np.sqrt((a @ a) * (b @ b)), -1, 1)


def _errors(task_type: Regression, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    return task_type.decode(outputs).astype(np.float64) - targets


def _by_query(outputs: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rank of each row's answer, infinite if it was not found, and the number of the row's query."""
    ranks = outputs[:, 0].astype(np.float64)
    assert (ranks >= 1).all() and not (ranks % 1).any(), "retrieval is scored on ranks, never on its pairs' scores"
    return np.where(ranks > Retrieval.DEPTH, np.inf, ranks), np.unique(targets, return_inverse=True)[1]


def _mrr(_: Retrieval, outputs: np.ndarray, targets: np.ndarray) -> float:
    ranks, queries = _by_query(outputs, targets)
    best = np.zeros(queries.max() + 1)
    np.maximum.at(best, queries, 1 / ranks)
    return best.mean()


def _ndcg(_: Retrieval, outputs: np.ndarray, targets: np.ndarray) -> float:
    """With the grade as the gain, as in trec_eval."""
    ranks, queries = _by_query(outputs, targets)
    grades = outputs[:, -1].astype(np.float64)
    order = np.lexsort([-grades, queries])
    ideal_ranks = np.empty(len(ranks))
    ideal_ranks[order] = 1 + np.arange(len(ranks)) - np.searchsorted(queries[order], queries[order])
    ideal_ranks[ideal_ranks > Retrieval.DEPTH] = np.inf
    found, ideal = (np.bincount(queries, grades / np.log2(own + 1)) for own in (ranks, ideal_ranks))
    return (found / ideal).mean()


def _recall(depth: int, _: Retrieval, outputs: np.ndarray, targets: np.ndarray) -> float:
    """The share of a query's answers that are among its first so many texts."""
    ranks, queries = _by_query(outputs, targets)
    return (np.bincount(queries, ranks <= depth) / np.bincount(queries)).mean()


# The first metric of each type is its usual main one.
METRICS: dict[str, dict[str, Metric]] = {
    Multiclass.name: {
        "accuracy": _exact,
        "macro_f1": _macro_f1,
        "mcc": _mcc,
        "auc": _auc_of_classes,
        "average_precision": _precision_of_class,
    },
    Multilabel.name: {
        "micro_f1": _micro_f1,
        "macro_f1": _macro_f1,
        "exact_match": _exact,
        "auc": _auc_of_labels,
        "average_precision": _precision_of_labels,
    },
    Retrieval.name: {"mrr@10": _mrr, "ndcg@10": _ndcg} | {f"recall@{k}": partial(_recall, k) for k in (1, 10)},
    Regression.name: {
        "pearson": lambda task_type, outputs, targets: _correlation(task_type.decode(outputs), targets),
        "spearman": lambda task_type, outputs, targets: _correlation(
            _ranks(task_type.decode(outputs)), _ranks(targets)
        ),
        "mae": lambda task_type, outputs, targets: np.abs(_errors(task_type, outputs, targets)).mean(),
        "rmse": lambda task_type, outputs, targets: np.sqrt(np.square(_errors(task_type, outputs, targets)).mean()),
        "auc": _auc_of_score,
    },
}
