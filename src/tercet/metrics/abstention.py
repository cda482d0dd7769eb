"""A rule for when to answer, and the proof that it keeps a promised accuracy.

This is Learn-then-Test with a split fixed sequence (Angelopoulos et al. 2021). An eighth of the rows design the rule:
the weight of novelty, and a falling sequence of thresholds. The others test each threshold in turn with an exact
binomial bound, up to the first failure. For rows drawn independently, the chance that any threshold which passes is
below the target is then at most `TESTED_AT`, however many were tried and whatever the model.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import BaseModel

from tercet.data.inputs import sample

# The chance that a rule misses its promised accuracy.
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


class Rule(BaseModel):
    """Answer where `sureness` reaches the threshold. The other fields say what that promises, and on what evidence."""

    weight: float  # of novelty; 0 for a rule on confidence alone
    threshold: float
    target: float
    bound: float | None  # on the accuracy of the answers; None in an int8 export on which it could not be proven
    rows: int
    out_of_scope: int = 0
    share_answered: float
    accuracy: float  # on the rows answered
    # Where those rows are and how they were read, so that an int8 export can be tested on them.
    on_dev: bool = False
    files: list[str] = []
    reading: dict[str, Any] = {}

    def summary(self) -> dict[str, Any]:
        """All of it that may be shared."""
        return self.model_dump(exclude={"on_dev", "files", "reading"})

    def sureness(self, confidence: np.ndarray, novelty: np.ndarray | None) -> np.ndarray:
        return _sureness(confidence, novelty, self.weight)

    def abstains(self, confidence: np.ndarray, novelty: np.ndarray | None) -> np.ndarray:
        return ~(self.sureness(confidence, novelty) >= self.threshold)


def _log_odds(confidence: np.ndarray) -> np.ndarray:
    inside = confidence.astype(np.float64).clip(1e-6, 1 - 1e-6)  # beyond that, float32 holds only rounding
    return np.log(inside / (1 - inside))


def _sureness(confidence: np.ndarray, novelty: np.ndarray | None, weight: float) -> np.ndarray:
    return _log_odds(confidence) - (weight * novelty if weight else 0)  # type: ignore[operator]


def lower_bound(right: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Clopper and Pearson's one-sided bound on a share."""
    from scipy.special import betaincinv

    return np.where(right > 0, betaincinv(np.maximum(right, 1e-9), rows - right + 1, TESTED_AT), 0.0)


def fewest_rows(target: float) -> int:
    """The fewest rows that could prove the target, if every one were right."""
    return -(-int(np.ceil(np.log(TESTED_AT) / np.log(target))) * DESIGN // (DESIGN - 1))


@dataclass
class Evidence:
    """Rows that the model has not learnt: how sure it was of each, and whether it was right."""

    confidence: np.ndarray
    novelty: np.ndarray | None
    right: np.ndarray

    def __post_init__(self) -> None:
        order = sample(len(self.right), None)
        self._design, self._test = np.split(order, [-(-len(order) // DESIGN)])
        self.weight, self._expected = self._weigh()
        self.sureness = _sureness(self.confidence, self.novelty, self.weight)

    def _weigh(self) -> tuple[float, np.ndarray]:
        """The weight of novelty, and each design row's chance of being right, by a logistic regression."""
        from scipy.optimize import minimize
        from scipy.special import expit

        rows = self._design
        right = self.right[self._design]
        novelty = np.zeros(len(rows)) if self.novelty is None else self.novelty[rows].astype(np.float64)
        spread = float(novelty.std())
        x = np.stack([_log_odds(self.confidence[rows]), (novelty - novelty.mean()) / (spread or 1), np.ones(len(rows))])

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
            share_answered=chosen.mean(),
            accuracy=self.right[chosen].mean(),
        )

    def best_below(self, target: float) -> Rule | None:
        """The rule for the highest whole percentage under the target that these rows do prove."""
        lower = (percent / 100 for percent in range(99, 0, -1) if percent / 100 < target)
        return next(filter(None, map(self.rule, lower)), None)

    def rows_needed(self, target: float) -> int | None:
        """About how many such rows would prove the target. None if even the surest tenth of these falls short of it."""
        answered, right = tally(self.sureness, self.right, np.quantile(self.sureness, np.linspace(0, 0.9, 19)))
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
