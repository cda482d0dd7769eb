"""Intervals: for one model's score over rows, and for the difference between two recipes over seeds and rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tercet.data.inputs import sample
from tercet.data.task_types import TaskType
from tercet.metrics.scores import lower_is_better, metric

BLOCKS = 100  # studies save one number for each, so this must not change
LEVEL = 0.95
Z = 1.96
BETTER, WORSE, UNSURE = "better", "worse", "cannot tell"
MAX_CELLS = 400_000  # past this, the variance comes from a sample of the rows and is scaled to them all


def row_shifts(task_type: TaskType, name: str, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """How a metric moves as each block of rows is left out, scaled so that the squares sum to its variance.

    This is the delete-a-group jackknife, which suits any metric. The blocks follow from the number of rows alone, so
    the shifts of runs on the same rows can be subtracted, and those of tasks added.
    """
    shifts, count = np.zeros(BLOCKS), min(BLOCKS, len(targets))
    if count > 1:
        block = np.random.default_rng(0).permutation(len(targets)) % count
        kept = (np.flatnonzero(block != number) for number in range(count))
        without = np.array([metric(task_type, name, outputs.take(rows, 0), targets.take(rows, 0)) for rows in kept])
        shifts[:count] = (without - without.mean()) * np.sqrt((count - 1) / count)
    return shifts


@dataclass
class Sample:
    """One recipe's runs."""

    scores: np.ndarray  # [seeds]
    shifts: np.ndarray  # [seeds, BLOCKS]
    rows: int

    @classmethod
    def mean(cls, tasks: Sequence["Sample"]) -> "Sample":
        """The plain mean of several tasks over the same seeds."""
        scores, shifts = np.mean([t.scores for t in tasks], axis=0), np.mean([t.shifts for t in tasks], axis=0)
        return cls(scores, shifts, min(task.rows for task in tasks))


@dataclass
class Interval:
    low: float
    high: float
    p: float  # the chance of so large a difference between equal recipes


def interval(one: Sample, other: Sample) -> Interval | None:
    """For the mean of `one` less that of `other`, on the same dev rows. None with a single seed or a single row."""
    from scipy.special import stdtr, stdtrit

    if min(len(one.scores), len(other.scores), one.rows) < 2:
        return None
    # A seed is right and wrong on its own rows. That churn is in the spread over both seeds and rows: count it once.
    churn = [runs.shifts.var(axis=0, ddof=1).sum() / len(runs.scores) for runs in (one, other)]
    of_rows = np.square(one.shifts.mean(axis=0) - other.shifts.mean(axis=0)).sum()
    parts = [(max(of_rows - sum(churn), 0.0), min(BLOCKS, one.rows) - 1)]
    for runs, least in zip((one, other), churn, strict=True):
        # A few seeds can agree by luck, but they cannot truly vary by less than their churn.
        seeds = len(runs.scores)
        parts.append((max(runs.scores.var(ddof=1) / seeds, least), seeds - 1))

    difference, variance = float(one.scores.mean() - other.scores.mean()), sum(part for part, _ in parts)
    if variance < 1e-24:
        return Interval(difference, difference, float(abs(difference) < 1e-12))
    freedom = variance**2 / sum(part**2 / degrees for part, degrees in parts)  # Welch-Satterthwaite
    reach = float(stdtrit(freedom, (1 + LEVEL) / 2) * np.sqrt(variance))
    return Interval(difference - reach, difference + reach, float(2 * stdtr(freedom, -abs(difference) / variance**0.5)))


def paired_interval(name: str, *models: tuple[TaskType, np.ndarray, np.ndarray]) -> float:
    """Half the width of a 95% interval for the difference in a metric between two models' outputs on the same rows."""
    from scipy.special import stdtrit

    rows, task_type = len(models[0][2]), models[0][0]
    chosen = sample(rows, max(20_000, 5 * MAX_CELLS // max(20, task_type.size)))
    one, other = (
        row_shifts(task_type, name, outputs[chosen], targets[chosen]) for task_type, outputs, targets in models
    )
    variance = np.square(one - other).sum() * len(chosen) / rows
    # A few rows that all flipped one way show too little spread. As Bonett and Price do, add a flip each way.
    variance += 2 / rows**2 * bool(task_type.labels)
    return float(stdtrit(min(BLOCKS, rows) - 1, (1 + LEVEL) / 2) * np.sqrt(variance))


def holm(probs: Sequence[float]) -> list[float]:
    """P-values that allow for their number: all those under 0.05 are real, but one time in twenty."""
    order = np.argsort(probs, kind="stable")
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.asarray(probs)[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1).tolist()


def score_interval(task_type: TaskType, name: str, outputs: np.ndarray, targets: np.ndarray) -> tuple[float, float]:
    """A 95% interval that stays inside the metric's range."""
    value, rows = metric(task_type, name, outputs, targets), float(len(targets))
    if name in ("accuracy", "exact_match"):
        return wilson(value, rows)
    chosen = sample(len(targets), max(5000, MAX_CELLS // max(20, task_type.size)))
    variance = (
        float(np.square(row_shifts(task_type, name, outputs[chosen], targets[chosen])).sum()) * len(chosen) / rows
    )
    reach = Z * variance**0.5
    if lower_is_better(name):
        return max(0.0, value - reach), value + reach
    if name in ("pearson", "spearman", "mcc"):  # Fisher's transformation
        inside = float(np.clip(value, -0.999999, 0.999999))
        low, high = np.tanh(np.arctanh(inside) + np.array([-reach, reach]) / (1 - inside**2))
        return min(float(low), value), max(float(high), value)
    # F1 and AUC are treated as a share of as many rows as would give their variance.
    return wilson(value, value * (1 - value) / variance if variance > 0 and 0 < value < 1 else rows)


def wilson(share: float, rows: float) -> tuple[float, float]:
    middle, reach = rows * share + Z**2 / 2, Z * (rows * share * (1 - share) + Z**2 / 4) ** 0.5
    return max(0.0, (middle - reach) / (rows + Z**2)), min(1.0, (middle + reach) / (rows + Z**2))
