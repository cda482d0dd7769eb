"""Intervals: for one model's score over rows, and for the difference between two models or two recipes."""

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
Answers = tuple[TaskType, np.ndarray, np.ndarray]  # a model's type and outputs, and the targets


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


@dataclass(frozen=True)
class Difference:
    """How far one model's score lies above another's on the same rows, and how much of that may be noise."""

    value: float
    shifts: np.ndarray  # [BLOCKS], as `row_shifts` gives them
    rows: int
    flips: bool  # a row's answer is right or wrong, rather than near or far

    @classmethod
    def of(cls, name: str, one: Answers, other: Answers) -> "Difference":
        """Compare two models on the same rows.

        Args:
            name: The metric.
            one: A model's task type, its outputs, and the rows' targets.
            other: The same for the model whose score is taken off.

        Returns:
            The difference.
        """
        task_type, _, targets = one
        rows = len(targets)
        chosen = np.sort(sample(rows, max(20_000, 5 * MAX_CELLS // max(20, task_type.size))))
        scores = []
        shifts = []
        for own_type, outputs, own_targets in (one, other):
            scores.append(metric(own_type, name, outputs, own_targets))
            shifts.append(row_shifts(own_type, name, outputs[chosen], own_targets[chosen]))
        to_all_rows = np.sqrt(len(chosen) / max(rows, 1))
        return cls(scores[0] - scores[1], (shifts[0] - shifts[1]) * to_all_rows, rows, bool(task_type.labels))

    @classmethod
    def total(cls, parts: Sequence["Difference"], weights: Sequence[float]) -> "Difference":
        """The weighted sum of several tasks' differences."""
        value = np.dot(weights, [part.value for part in parts])
        shifts = np.dot(weights, [part.shifts for part in parts])
        return cls(float(value), shifts, min(part.rows for part in parts), any(part.flips for part in parts))

    @property
    def error(self) -> float:
        """The standard error."""
        return float(np.linalg.norm(self.shifts))

    @property
    def is_clear(self) -> bool:
        """Whether the first is ahead by more than a standard error. That is enough to choose by, if not to claim."""
        return self.value > 1.001 * self.error  # one row gained is one standard error, less rounding

    @property
    def reach(self) -> float:
        """Half the width of a 95% interval."""
        from scipy.special import stdtrit

        variance = self.error**2
        if self.flips:
            # A few rows that all flipped one way show too little spread. As Bonett and Price do, add a flip each way.
            variance += 2 / self.rows**2
        return float(stdtrit(min(BLOCKS, self.rows) - 1, (1 + LEVEL) / 2) * np.sqrt(variance))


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
