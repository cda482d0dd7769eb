"""Making confidence mean what it says: fitting a temperature and thresholds, and measuring what they did."""

from dataclasses import dataclass, replace

import numpy as np

from tercet.data.task import sample
from tercet.data.task_types import Categorical, Multiclass, Multilabel, TaskType

LIMIT = 5.0  # the temperature stays between 1 / LIMIT and LIMIT
PRIOR = 0.5  # the spread of log temperature before any row is seen; it keeps a few easy rows from deciding
MAX_CELLS = 400_000  # one number is fitted well enough on so many outputs
THRESHOLD_TRUST = 50  # with so many dev rows, a label's own best threshold counts as much as the shared one
FOLDS, BINS = 5, 10


def calibrated(task_type: TaskType, outputs: np.ndarray, targets: np.ndarray) -> TaskType:
    """A copy of the type, with the temperature and then the thresholds that suit these dev rows."""
    if not isinstance(task_type, Categorical):
        return task_type
    return with_thresholds(
        replace(task_type, temperature=fit_temperature(task_type, outputs, targets)), outputs, targets
    )


def with_thresholds(task_type: TaskType, outputs: np.ndarray, targets: np.ndarray) -> TaskType:
    """The type with thresholds chosen for F1 on dev rows, if it has any. They apply to probabilities.

    The best threshold of a label with few rows is mostly luck, so it is drawn towards the one that all share.
    """
    if not isinstance(task_type, Multilabel) or not targets.any():
        return task_type
    probs = task_type.probabilities(outputs).astype(np.float64)
    shared = _best_threshold(probs.ravel(), targets.ravel())
    own = np.array([_best_threshold(*label) for label in zip(probs.T, targets.T, strict=True)])
    rows = task_type.counts(targets)
    return replace(task_type, thresholds=(shared + (own - shared) * rows / (rows + THRESHOLD_TRUST)).tolist())


def _best_threshold(probs: np.ndarray, truth: np.ndarray) -> float:
    """The cut with the best F1, midway between the last probability that it takes and the next."""
    order = np.argsort(-probs, kind="stable")
    ranked = np.append(probs[order], 0.0)
    hits = np.cumsum(truth[order], dtype=np.float64)
    f1 = 2 * hits / (np.arange(1, len(hits) + 1) + hits[-1])
    last = int(np.where(ranked[:-1] > ranked[1:], f1, -1).argmax())  # equal probabilities cannot be parted
    return float(ranked[last] + ranked[last + 1]) / 2


def fit_temperature(task_type: TaskType, outputs: np.ndarray, targets: np.ndarray) -> float:
    """The divisor of the logits under which the targets are likeliest, drawn towards 1 where rows are few."""
    if not isinstance(task_type, Categorical) or not len(targets) or not np.isfinite(outputs).all():
        return 1.0
    chosen = sample(len(targets), max(1000, MAX_CELLS // task_type.size))
    logits, targets = outputs[chosen].astype(np.float32), targets[chosen]
    if isinstance(task_type, Multiclass):
        logits -= logits.max(axis=1, keepdims=True)
        given, others = logits[np.arange(len(targets)), targets], logits.mean(axis=1)
    else:
        given, others = logits * targets, logits / 2
    # As in Platt's method, two of the rows count as guesses: no number of right answers proves certainty.
    doubt = 2 / (len(targets) + 2)
    observed = (1 - doubt) * given.sum(dtype=np.float64) + doubt * others.sum(dtype=np.float64)

    low, high = -np.log(LIMIT), np.log(LIMIT)
    for _ in range(14):  # bisection on the slope of the loss in log temperature
        middle = (low + high) / 2
        temperature = float(np.exp(middle))
        expected = (replace(task_type, temperature=temperature).probabilities(logits) * logits).sum(dtype=np.float64)
        rising = (observed - expected) / temperature + middle / PRIOR**2 > 0
        low, high = (low, middle) if rising else (middle, high)
    return round(float(np.exp((low + high) / 2)), 3)


def cross_fitted(task_type: Multiclass | Multilabel, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Each row's probabilities under a temperature that was fitted on the other rows."""
    folds = np.random.default_rng(0).permutation(len(targets)) % FOLDS
    probs = np.empty(outputs.shape, np.float32)
    for held in (folds == fold for fold in range(FOLDS)):
        temperature = fit_temperature(task_type, outputs[~held], targets[~held])
        probs[held] = replace(task_type, temperature=temperature).probabilities(outputs[held])
    return probs


@dataclass
class Reliability:
    """Claims in bins of equal size: how sure the model was, and how often it was right."""

    confidence: np.ndarray
    accuracy: np.ndarray
    rows: np.ndarray

    @classmethod
    def of(cls, task_type: Multiclass | Multilabel, probs: np.ndarray, targets: np.ndarray) -> "Reliability":
        """A claim is a row's likeliest class or, with several labels, its likeliest label."""
        top = probs.argmax(axis=1)
        right = task_type.has(targets, top)
        sure = probs.max(axis=1)
        bins = np.array_split(np.argsort(sure, kind="stable"), min(BINS, max(1, int(len(sure) ** 0.5 / 1.5))))
        return cls(*np.array([(sure[rows].mean(), right[rows].mean(), len(rows)) for rows in bins]).T)

    @property
    def error(self) -> float:
        """The expected calibration error: the mean gap between confidence and accuracy."""
        return float(np.average(np.abs(self.confidence - self.accuracy), weights=self.rows))
