"""Intervals: for one model's score over rows, and for the difference between two models or two recipes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tercet.data.inputs import sample
from tercet.data.task_types import TaskType
from tercet.metrics.scores import lower_is_better, metric

BLOCKS = 100  # studies save one number for each, so this must not change
LEVEL = 0.95
Z = 1.96
BETTER = "better"
WORSE = "worse"
UNSURE = "cannot tell"
MAX_CELLS = 400_000  # past this, the variance comes from a sample of the groups and is scaled to them all
# Metrics that are shares of the rows. Any other has no interval on fewer groups than LEAST_GROUPS.
SHARES = ("accuracy", "exact_match")
LEAST_GROUPS = 10
# Metrics in which a rare class counts as much as a common one.
BY_CLASS = ("macro_f1", "mcc", "auc", "average_precision")
# A class in fewer groups than this has a score that is mostly luck, and biased. With more than this share of such
# classes, no interval of those metrics keeps its level.
THIN_CLASS = 5
MOST_THIN = 0.1
Answers = tuple[TaskType, np.ndarray, np.ndarray]  # a model's type and outputs, and the targets


@dataclass(frozen=True)
class Groups:
    """The groups of some scored rows. It is groups that are drawn independently, and so they that count as evidence."""

    task_type: TaskType
    targets: np.ndarray
    number: np.ndarray  # each row's group, numbered from 0 in the order of the rows

    @classmethod
    def of(cls, task_type: TaskType, targets: np.ndarray, keys: np.ndarray | None) -> "Groups":
        """From a key for each row's group, or None if each row is its own. A search's query is never parted."""
        keys = np.arange(len(targets)) if keys is None else keys
        keys = task_type.whole_groups(keys, targets)
        _, firsts, number = np.unique(keys, return_index=True, return_inverse=True)
        return cls(task_type, targets, np.argsort(np.argsort(firsts))[number])

    def __len__(self) -> int:
        return int(self.number.max(initial=-1)) + 1

    @cached_property
    def effective(self) -> float:
        """The independent rows that they are worth if each group is right or wrong as a whole (Kish)."""
        return len(self.number) ** 2 / float(np.square(np.bincount(self.number)).sum())

    @cached_property
    def by_class(self) -> np.ndarray:
        """The number of groups that have each class or label."""
        from tercet.metrics.class_falls import class_cells, summed

        cells = class_cells(self.task_type, self.targets, np.arange(self.task_type.size))
        return (summed(cells, self.number) > 0).sum(axis=0)

    def flip(self, name: str) -> float:
        """The variance that a metric gains if one more group may go either way: in each class, where classes count."""
        if not self.task_type.labels:  # a score is near or far, rather than right or wrong
            return 0.0
        if name in BY_CLASS and self.by_class.any():
            present = self.by_class[self.by_class > 0]
            return max(1 / self.effective**2, float(np.square(1 / (len(present) * present)).sum()))
        return 1 / self.effective**2

    def shifts(self, name: str, outputs: np.ndarray, most: int | None = None) -> np.ndarray:
        """Find how a metric moves as each block of whole groups is left out.

        This is the delete-a-group jackknife, which suits any metric. The blocks follow from the groups alone, so the
        shifts of runs on the same rows can be subtracted, and those of tasks added.

        Args:
            name: The metric.
            outputs: A model's outputs on the rows.
            most: About how many rows to take the shifts from. By default, all.

        Returns:
            A shift for each of BLOCKS, scaled so that the squares sum to the metric's variance.
        """
        count = len(self)
        chosen = count if most is None else min(count, max(BLOCKS, count * most // max(1, len(self.number))))
        blocks = min(BLOCKS, count)
        shifts = np.zeros(BLOCKS)
        if blocks < 2:
            return shifts
        place = sample(count, None)[self.number]
        rows = np.flatnonzero(place < chosen)
        block = place[rows] % blocks
        kept = (rows[block != number] for number in range(blocks))
        without = np.array([metric(self.task_type, name, outputs.take(k, 0), self.targets.take(k, 0)) for k in kept])
        shifts[:blocks] = (without - without.mean()) * np.sqrt((blocks - 1) / blocks * len(rows) / len(place))
        return shifts


@dataclass
class Sample:
    """One recipe's runs."""

    scores: np.ndarray  # [seeds]
    shifts: np.ndarray  # [seeds, BLOCKS]
    rows: float  # what the groups are worth in independent rows
    flip: float = 0.0  # as `Groups.flip` gives it

    @classmethod
    def mean(cls, tasks: Sequence["Sample"]) -> "Sample":
        """The plain mean of several tasks over the same seeds."""
        scores = np.mean([task.scores for task in tasks], axis=0)
        shifts = np.mean([task.shifts for task in tasks], axis=0)
        flip = sum(task.flip for task in tasks) / len(tasks) ** 2
        return cls(scores, shifts, min(task.rows for task in tasks), flip)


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
    # Where answers are right or wrong, a few rows that all went one way show too little spread: one more may flip.
    parts = [(max(of_rows - sum(churn), 0.0) + one.flip, min(BLOCKS, one.rows) - 1)]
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
    shifts: np.ndarray  # [BLOCKS], as `Groups.shifts` gives them
    rows: float  # what the groups are worth in independent rows
    flip: float  # as `Groups.flip` gives it

    @classmethod
    def of(cls, name: str, one: Answers, other: Answers, groups: np.ndarray | None = None) -> "Difference":
        """Compare two models on the same rows.

        Args:
            name: The metric.
            one: A model's task type, its outputs, and the rows' targets.
            other: The same for the model whose score is taken off.
            groups: A key for each row's group. By default, each row is its own.

        Returns:
            The difference.
        """
        most = max(20_000, 5 * MAX_CELLS // max(20, one[0].size))
        scores = []
        shifts = []
        for task_type, outputs, targets in (other, one):
            found = Groups.of(task_type, targets, groups)
            scores.append(metric(task_type, name, outputs, targets))
            shifts.append(found.shifts(name, outputs, most))
        return cls(scores[1] - scores[0], shifts[1] - shifts[0], found.effective, found.flip(name))

    @classmethod
    def total(cls, parts: Sequence["Difference"], weights: Sequence[float]) -> "Difference":
        """The weighted sum of several tasks' differences."""
        value = np.dot(weights, [part.value for part in parts])
        shifts = np.dot(weights, [part.shifts for part in parts])
        flip = np.dot(np.square(weights), [part.flip for part in parts])
        return cls(float(value), shifts, min(part.rows for part in parts), float(flip))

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
        # A few rows that all flipped one way show too little spread. As Bonett and Price do, add a flip each way.
        return _student(min(BLOCKS, self.rows) - 1) * float(np.sqrt(self.error**2 + 2 * self.flip))


def holm(probs: Sequence[float]) -> list[float]:
    """P-values that allow for their number: all those under 0.05 are real, but one time in twenty."""
    order = np.argsort(probs, kind="stable")
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.asarray(probs)[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1).tolist()


def score_interval(
    task_type: TaskType, name: str, outputs: np.ndarray, targets: np.ndarray, groups: np.ndarray | None = None
) -> tuple[float, float] | None:
    """Find a 95% interval for a model's score on new groups like these. It stays inside the metric's range.

    Args:
        task_type: The model's task type.
        name: The metric.
        outputs: The model's outputs.
        targets: The rows' targets.
        groups: A key for each row's group, such as `Rows.units()`. By default, each row is its own.

    Returns:
        Its two ends, or None if the rows are too few for an interval that keeps its level.
    """
    found = Groups.of(task_type, targets, groups)
    value = metric(task_type, name, outputs, targets)
    if name in SHARES and len(found) == len(targets):
        return _share_interval(value, len(targets))
    if found.effective < LEAST_GROUPS:
        return _share_interval(value, found.effective) if name in SHARES else None
    if name in BY_CLASS and task_type.labels and (found.by_class < THIN_CLASS).mean() > MOST_THIN:
        return None

    shifts = found.shifts(name, outputs, max(5000, MAX_CELLS // max(20, task_type.size)))[: len(found)]
    variance = float(shifts @ shifts)
    if lower_is_better(name):
        return _error_interval(value, _student(min(_freedom(shifts), found.effective - 1)) * variance**0.5)
    if name in ("pearson", "spearman"):
        return _correlation_interval(value, _student(_freedom(shifts)) * variance**0.5)
    if name in BY_CLASS:
        variance += found.flip(name) / 2
    variance *= (_student(min(BLOCKS, found.effective) - 1) / Z) ** 2
    if name == "mcc":  # it is a share once its range is halved
        low, high = _as_share((1 + value) / 2, variance / 4, found.effective)
        return 2 * low - 1, 2 * high - 1
    if name in SHARES:  # groups never say more than as many single rows
        variance = max(variance, value * (1 - value) / len(targets))
    low, high = _as_share(value, variance, found.effective)
    if name == "macro_f1":  # a class that these rows lack may have any F1
        absent = float((found.by_class == 0).mean())
        return low * (1 - absent), high + absent * (1 - high)
    return low, high


def _error_interval(value: float, reach: float) -> tuple[float, float]:
    """Rows that happen to lack the largest errors also show too little spread, so it reaches further upwards."""
    relative = reach / value if value else 0.0
    return float(value * np.exp(-relative)), float(value * np.exp(relative * (1 + relative)))


def _correlation_interval(value: float, reach: float) -> tuple[float, float]:
    """Through Fisher's transformation."""
    inside = float(np.clip(value, -0.999999, 0.999999))
    low, high = np.tanh(np.arctanh(inside) + np.array([-reach, reach]) / (1 - inside**2))
    return min(float(low), value), max(float(high), value)


def _as_share(value: float, variance: float, effective: float) -> tuple[float, float]:
    """Treat a score as a share of as many rows as would give its variance (Korn and Graubard).

    One more group that goes the other way keeps a perfect score from seeming certain.
    """
    return _share_interval(value, (value * (1 - value) + 1 / effective) / (variance + 1 / effective**2))


def _student(freedom: float) -> float:
    """How many standard errors a 95% interval reaches."""
    from scipy.special import stdtrit

    return float(stdtrit(max(1.0, freedom), (1 + LEVEL) / 2))


def _freedom(shifts: np.ndarray) -> float:
    """The degrees of freedom of the shifts' variance (Satterthwaite). They are few if a few blocks give most of it."""
    squares = np.square(shifts)
    spread = np.square(squares - squares.mean()).sum()
    return min(len(shifts) - 1, 2 * squares.sum() ** 2 / spread) if spread else len(shifts) - 1


def _share_interval(share: float, rows: float) -> tuple[float, float]:
    """Wilson's interval. It is too short within three rows of either end, where Poisson's bound takes over.

    That is the remedy of Brown, Cai and DasGupta (2001).
    """
    from scipy.special import gammaincinv

    low, high = wilson(share, rows)
    right = share * rows
    wrong = rows - right
    if 0 < right < 3.5:
        low = min(low, float(gammaincinv(right, 1 - LEVEL) / rows))
    if 0 < wrong < 3.5:
        high = max(high, float(1 - gammaincinv(wrong, 1 - LEVEL) / rows))
    return low, high


def wilson(share: float, rows: float) -> tuple[float, float]:
    middle, reach = rows * share + Z**2 / 2, Z * (rows * share * (1 - share) + Z**2 / 4) ** 0.5
    return max(0.0, (middle - reach) / (rows + Z**2)), min(1.0, (middle + reach) / (rows + Z**2))
