"""Making confidence mean what it says: fitting a temperature and thresholds, and measuring what they did."""

from dataclasses import dataclass

import numpy as np

from tercet.data.inputs import sample
from tercet.data.task_types import TaskType
from tercet.schema.labels import UNJUDGED

# The temperature stays between this number and its inverse. More allows a stronger correction.
LIMIT = 5.0
# The spread of the log temperature before any row is seen. Less keeps a few easy rows from deciding it.
PRIOR = 0.5
# The most outputs that the temperature is fitted on. More take longer, and one number needs no more.
MAX_CELLS = 400_000
# The folds that keep a row out of the fit of its own temperature. Each costs one fit.
FOLDS = 5
# The most bins of confidence in a reliability curve. More show finer detail, with more noise.
BINS = 10


def calibrated(
    task_type: TaskType,
    metric: str,
    outputs: np.ndarray,
    targets: np.ndarray,
    units: np.ndarray,
    votes: np.ndarray | None = None,
) -> tuple[TaskType, np.ndarray | None]:
    """Fit the temperature, to any `votes` that the rows have, and then the thresholds. The rest is as for `tuned`."""
    scaled = task_type.with_temperature(fit_temperature(task_type, outputs, targets, votes))
    return tuned(scaled, metric, outputs, targets, units)


def tuned(
    task_type: TaskType, metric: str, outputs: np.ndarray, targets: np.ndarray, units: np.ndarray
) -> tuple[TaskType, np.ndarray | None]:
    """Choose the thresholds that serve a metric, in a way that lets the same rows score them fairly.

    Args:
        task_type: The type, with its temperature.
        metric: The name of the main metric.
        outputs: The dev rows' outputs.
        targets: Their targets.
        units: The number of each row's group, which no fold parts.

    Returns:
        The type with its thresholds, and the outputs to score its decisions on. Those are moved, so that the type
        decides each row as would thresholds that the other folds chose. They are None if it has no thresholds.
    """
    chosen = task_type.with_thresholds(outputs, targets, metric)
    if not chosen.has_thresholds:
        return chosen, None
    count = FOLDS if outputs.size <= FOLDS * MAX_CELLS else 2  # so many rows can spare half
    folds = np.random.default_rng(0).permutation(units.max() + 1)[units] % count
    decided = outputs.copy()
    for fold in np.unique(folds):
        held = folds == fold
        decided[held] += task_type.with_thresholds(outputs[~held], targets[~held], metric).shifts - chosen.shifts
    return chosen, decided


def fit_temperature(
    task_type: TaskType, outputs: np.ndarray, targets: np.ndarray, votes: np.ndarray | None = None
) -> float:
    """The divisor of the logits under which the targets, or any votes, are likeliest. Few rows draw it towards 1."""
    if not task_type.labels or not len(targets) or not np.isfinite(outputs).all():
        return 1.0
    chosen = sample(len(targets), max(1000, MAX_CELLS // task_type.size))
    logits = outputs[chosen].astype(np.float64)
    targets = targets[chosen]
    soft = task_type.soft_targets(targets) if votes is None else votes[chosen]
    logits[soft == UNJUDGED] = 0  # so that it adds nothing to any of the sums
    given = logits * soft
    others = logits * task_type.probabilities(np.zeros_like(logits[:1]))  # what a pure guess would pick up
    # As in Platt's method, two of the rows count as guesses: no number of right answers proves certainty.
    doubt = 2 / (len(targets) + 2)
    observed = (1 - doubt) * given.sum(dtype=np.float64) + doubt * others.sum(dtype=np.float64)

    low = -np.log(LIMIT)
    high = np.log(LIMIT)
    for _ in range(14):  # bisection on the slope of the loss in log temperature
        middle = (low + high) / 2
        temperature = float(np.exp(middle))
        expected = (task_type.with_temperature(temperature).probabilities(logits) * logits).sum(dtype=np.float64)
        rising = (observed - expected) / temperature + middle / PRIOR**2 > 0
        if rising:
            high = middle
        else:
            low = middle
    return round(float(np.exp((low + high) / 2)), 3)


def cross_fitted(task_type: TaskType, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Each row's probabilities under a temperature that was fitted on the other rows."""
    folds = np.random.default_rng(0).permutation(len(targets)) % FOLDS
    probs = np.empty(outputs.shape, np.float32)
    for fold in range(FOLDS):
        held = folds == fold
        temperature = fit_temperature(task_type, outputs[~held], targets[~held])
        probs[held] = task_type.with_temperature(temperature).probabilities(outputs[held])
    return probs


@dataclass
class Reliability:
    """Claims in bins of equal size: how sure the model was, and how often it was right."""

    confidence: np.ndarray
    accuracy: np.ndarray
    rows: np.ndarray

    @classmethod
    def of(cls, task_type: TaskType, probs: np.ndarray, targets: np.ndarray) -> "Reliability":
        """A claim is a row's likeliest class or, with several labels, its likeliest label."""
        probs = np.where(task_type.soft_targets(targets) == UNJUDGED, 0, probs)
        top = probs.argmax(axis=1)
        right = task_type.has(targets, top)
        sure = probs.max(axis=1)
        count = min(BINS, max(1, int(len(sure) ** 0.5 / 1.5)))
        bins = np.array_split(np.argsort(sure, kind="stable"), count)
        return cls(*np.array([(sure[rows].mean(), right[rows].mean(), len(rows)) for rows in bins]).T)

    @property
    def error(self) -> float:
        """The expected calibration error: the mean gap between confidence and accuracy."""
        return float(np.average(np.abs(self.confidence - self.accuracy), weights=self.rows))
