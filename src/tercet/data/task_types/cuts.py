"""Where to cut a class's scores, so that F1 is highest on new rows.

The best cut on the dev rows themselves is mostly luck where a class has few of them. So each row counts with the chance
that a logistic curve gives it (Platt 1999), and its own label takes over only as the class's rows grow many.
"""

from dataclasses import dataclass

import numpy as np

# With so many rows of a class, their own labels count as much as the curve.
LABEL_TRUST = 400
# Before any row is seen: the curve's slope for each standard deviation of the scores, and how far it may be from that.
SLOPE = 1.0
SLOPE_SPREAD = 1.0
# The same for its intercept, around the log-odds of the class's share.
INTERCEPT_SPREAD = 3.0
NEWTON_STEPS = 12


@dataclass
class Cuts:
    """Every place at which the scores of some classes could be cut, from the highest down. A column is a class."""

    places: np.ndarray  # [rows - 1, classes]: midway between two scores
    possible: np.ndarray  # [rows - 1, classes]: equal scores cannot be parted
    hits: np.ndarray  # [rows - 1, classes]: the class's rows above the cut
    given: np.ndarray  # [rows - 1, 1]: all the rows above it
    actual: np.ndarray  # [classes]: all the class's rows

    @classmethod
    def of(cls, scores: np.ndarray, truth: np.ndarray) -> "Cuts":
        """From two rows or more: the scores, and how far each row counts as of the class. Both are [rows, classes]."""
        order = np.argsort(-scores, axis=0)
        falling = np.take_along_axis(scores, order, axis=0).astype(np.float64)
        hits = np.cumsum(np.take_along_axis(truth, order, axis=0), axis=0, dtype=np.float64)
        given = np.arange(1, len(scores))[:, None]
        return cls((falling[:-1] + falling[1:]) / 2, falling[:-1] > falling[1:], hits[:-1], given, hits[-1])

    @property
    def f1(self) -> np.ndarray:
        """The class's F1 at each cut."""
        return 2 * self.hits / (self.given + self.actual)

    @property
    def f1_of_rest(self) -> np.ndarray:
        """At each cut, the F1 of all the other rows as one class."""
        rows = len(self.given) + 1
        return 2 * (rows - self.given - self.actual + self.hits) / (2 * rows - self.given - self.actual)

    def best(self, merits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The index, into `places` or `hits`, of each class's cut with the highest merit."""
        return np.where(self.possible, merits, -np.inf).argmax(axis=0), np.arange(len(self.actual))


def smoothed(scores: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Each row's 0 or 1, drawn towards the chance that its score suggests. Both arguments are [rows, classes]."""
    rows = truth.sum(axis=0)
    trust = rows / (rows + LABEL_TRUST)
    return trust * truth + (1 - trust) * _chances(scores, truth)


def sigmoid(logits: np.ndarray) -> np.ndarray:
    """Probabilities from log-odds, with no overflow."""
    return np.exp(-np.logaddexp(0, -logits))


def _chances(scores: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """A logistic regression for each class on its own scores, all at once, by Newton's method."""
    x = (scores - scores.mean(axis=0)) / (scores.std(axis=0) + 1e-9)
    rows = truth.sum(axis=0)
    usual = np.log((rows + 0.5) / (len(truth) - rows + 0.5))
    slope = np.full_like(usual, SLOPE)
    intercept = usual
    for _ in range(NEWTON_STEPS):
        chances = (1 + np.tanh((slope * x + intercept) / 2)) / 2
        errors = chances - truth
        by_slope = (errors * x).sum(axis=0) + (slope - SLOPE) / SLOPE_SPREAD**2
        by_intercept = errors.sum(axis=0) + (intercept - usual) / INTERCEPT_SPREAD**2
        # The second derivatives.
        variances = chances * (1 - chances)
        of_slope = (variances * x * x).sum(axis=0) + 1 / SLOPE_SPREAD**2
        of_both = (variances * x).sum(axis=0)
        of_intercept = variances.sum(axis=0) + 1 / INTERCEPT_SPREAD**2
        determinant = of_slope * of_intercept - of_both**2
        # Steps are bounded, since a full one can overshoot. A higher score never makes the class less likely.
        slope = slope - ((of_intercept * by_slope - of_both * by_intercept) / determinant).clip(-1, 1)
        slope = slope.clip(min=0.05)
        intercept = intercept - ((of_slope * by_intercept - of_both * by_slope) / determinant).clip(-1, 1)
    return sigmoid(slope * x + intercept)
