"""A rule for when to answer, and the proof that it keeps a promised accuracy.

This is Learn-then-Test with a split fixed sequence (Angelopoulos et al. 2021). An eighth of the rows design the rule:
the weight of novelty, and a falling sequence of thresholds. The others test each threshold in turn with an exact
binomial bound, up to the first failure. For rows drawn independently, the chance that any threshold which passes is
below the target is then at most `TESTED_AT`, however many were tried and whatever the model. Rows of one
group are not independent, so one of them stands for the group.
"""

from dataclasses import dataclass

import numpy as np

from tercet.data.inputs import sample
from tercet.metrics.rule import Rule, log_odds, sureness

# The chance that a rule misses a promise.
RISK = 0.1
# A user checks the promise on a sample, whose own luck adds to that of calibrating. Tested at this level, a rule also
# meets its target nine times in ten on a new table as large as the first.
TESTED_AT = 0.04
# One row in this many chooses the thresholds to test, and the others test them. More leaves more rows for the test.
DESIGN = 8
# The thresholds tried in each standard deviation of sureness. More make the steps finer.
STEPS = 50
# The log-odds of being right, by log-odds of confidence, standardised novelty and a constant, before any row is seen.
PRIOR = np.array([0.5, -1.5, 0.0])
# The standard deviation of each of those coefficients. More lets the rows move it further.
PRIOR_SPREAD = np.array([0.4, 1.0, 3.0])


def lower_bound(right: np.ndarray | int, rows: np.ndarray | int) -> np.ndarray:
    """Clopper and Pearson's one-sided bound on a share."""
    from scipy.special import betaincinv

    return np.where(right > 0, betaincinv(np.maximum(right, 1e-9), rows - right + 1, TESTED_AT), 0.0)


def fewest_trials(target: float) -> int:
    """The fewest trials whose bound reaches the target, if every one succeeds."""
    return int(np.ceil(np.log(TESTED_AT) / np.log(target)))


def fewest_rows(target: float) -> int:
    """The fewest rows that could prove an accuracy, if every one were right."""
    return -(-fewest_trials(target) * DESIGN // (DESIGN - 1))


def one_of_each(units: np.ndarray) -> np.ndarray:
    """The place of one row of each group, given the rows' groups. The draw and its order are the same every time."""
    order = sample(len(units), None)
    return order[np.sort(np.unique(units[order], return_index=True)[1])]


@dataclass
class Evidence:
    """Rows that the model has not learnt: how sure it was of each, and whether it was right."""

    confidence: np.ndarray
    novelty: np.ndarray | None
    right: np.ndarray
    units: np.ndarray | None = None  # the number of each row's group; by default each row is its own
    kept: np.ndarray | None = None  # which rows are answered however unsure, since they reach a class's threshold

    def __post_init__(self) -> None:
        rows = len(self.right)
        self._counted = one_of_each(np.arange(rows) if self.units is None else self.units)
        self._design, self._test = np.split(self._counted, [-(-len(self._counted) // DESIGN)])
        self.weight, self._expected = self._weigh()
        self.sureness = sureness(self.confidence, self.novelty, self.weight)
        if self.kept is not None:
            # As sure as the surest row, and so above every threshold that is tried.
            self.sureness[self.kept] = self.sureness.max()

    def _weigh(self) -> tuple[float, np.ndarray]:
        """The weight of novelty, and each design row's chance of being right, by a logistic regression."""
        from scipy.optimize import minimize
        from scipy.special import expit

        rows = self._design
        right = self.right[self._design]
        novelty = np.zeros(len(rows)) if self.novelty is None else self.novelty[rows].astype(np.float64)
        spread = float(novelty.std())
        x = np.stack([log_odds(self.confidence[rows]), (novelty - novelty.mean()) / (spread or 1), np.ones(len(rows))])

        def loss(slopes: np.ndarray) -> tuple[float, np.ndarray]:
            odds = slopes @ x
            away = (slopes - PRIOR) / PRIOR_SPREAD
            value = np.logaddexp(0, odds).sum() - odds[right].sum() + away @ away / 2
            return value, x @ (expit(odds) - right) + away / PRIOR_SPREAD

        slopes = minimize(loss, PRIOR, jac=True, bounds=[(0.05, None), (None, 0), (None, None)]).x
        weight = abs(float(slopes[1] / slopes[0])) / spread if spread else 0.0
        return weight, expit(slopes @ x)

    def _thresholds(self, target: float) -> np.ndarray:
        """From the one likeliest to pass, down to the first that answers every row."""
        order = np.argsort(-self.sureness[self._design], kind="stable")
        ranked = self.sureness[self._design][order]
        rows = np.arange(1, len(order) + 1)
        bounds = lower_bound(np.cumsum(self._expected[order]) * (DESIGN - 1), rows * (DESIGN - 1))
        # Where any bound passes the target, its margin is weighed by the rows that support it.
        merit = (bounds - target) * np.sqrt(rows) if bounds.max() > target else bounds
        merit[:-1][ranked[:-1] == ranked[1:]] = -np.inf  # equally sure rows cannot be parted
        best = int(merit.argmax())
        step = max(float(ranked.std()), 0.1) / STEPS
        start = ranked[best] - step / 2  # off any row, so that rounding cannot decide one
        return start - step * np.arange(max(np.ceil((start - self.sureness.min()) / step), 0) + 1)

    def rule(self, target: float) -> Rule | None:
        """The rule that answers the most while keeping the target, if these rows prove that one does."""
        thresholds = self._thresholds(target)
        answered, right = tally(self.sureness[self._test], self.right[self._test], thresholds)
        bounds = lower_bound(right, answered)
        passed = int(np.logical_and.accumulate(bounds >= target).sum())
        if not passed:
            return None
        chosen = self.sureness >= thresholds[passed - 1]
        return Rule(
            weight=self.weight,
            threshold=thresholds[passed - 1],
            target=target,
            bound=bounds[passed - 1],
            rows=len(chosen),
            groups=len(self._counted),
            share_answered=chosen.mean(),
            accuracy=self.right[chosen].mean(),
        )

    def best_below(self, target: float) -> Rule | None:
        """The rule for the highest whole percentage under the target that these rows do prove."""
        lower = (percent / 100 for percent in range(99, 0, -1) if percent / 100 < target)
        return next(filter(None, map(self.rule, lower)), None)

    def rows_needed(self, target: float) -> int | None:
        """About how many such rows would prove the target. None if even the surest tenth of these falls short of it."""
        counted = self.sureness[self._counted]
        answered, right = tally(counted, self.right[self._counted], np.quantile(counted, np.linspace(0, 0.9, 19)))
        tested = (DESIGN - 1) / DESIGN / len(self.right)
        sizes = np.ceil((len(self.right) + 1) * 1.1 ** np.arange(1, 100))[:, None]
        # Were the sample as good as its best-looking part, it would pass half the time: allow a further mistake.
        enough = (lower_bound(sizes * tested * right - 1, sizes * tested * answered) >= target).any(axis=1)
        return int(sizes[enough.argmax(), 0]) if enough.any() else None


def tally(sureness: np.ndarray, right: np.ndarray, thresholds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each threshold, the rows that reach it, and those of them that are right."""
    order = np.argsort(-sureness, kind="stable")
    answered = np.searchsorted(-sureness[order], -thresholds, "right")
    return answered, np.append(0, np.cumsum(right[order]))[answered]
