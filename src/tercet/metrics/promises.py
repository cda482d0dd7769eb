"""A threshold for one class, and the proof that it keeps a promised recall or precision.

Both proofs test thresholds in a fixed sequence with exact binomial bounds, as `abstention.py` does. Rows of one group
are no independent evidence, so one of them, drawn at random, stands for the group.
"""

from dataclasses import dataclass

import numpy as np

from tercet.metrics.abstention import fewest_trials, lower_bound, one_of_each
from tercet.metrics.rule import Promise

# The numbers of rows, evenly spread in their logarithm, among which a start for the tests is chosen.
STARTS = 100


@dataclass
class ClassEvidence:
    """Rows that the model has not learnt, as they bear on one class."""

    probs: np.ndarray  # of the class; 0 for a row that it cannot be given, since another class has taken it
    truth: np.ndarray  # whether each row has the class
    units: np.ndarray  # the number of each row's group

    def __post_init__(self) -> None:
        self.probs = self.probs.astype(np.float64)
        positives = np.flatnonzero(self.truth)
        self.positives = positives[one_of_each(self.units[positives])]
        self._counted = one_of_each(self.units)

    def promise(self, min_recall: float | None, min_precision: float | None) -> Promise | None:
        """Find the threshold that keeps what is asked, and does best by the other measure.

        Args:
            min_recall: The share of the class's rows that must be given it.
            min_precision: The share of the rows given the class that must have it.

        Returns:
            The threshold with its bounds, or None if these rows prove that of no threshold.
        """
        precision_bound = None
        if min_precision is not None:
            least, precision_bound = self._least_for_precision(min_precision)
        else:
            assert min_recall is not None
            least = self._least_for_recall(min_recall)
        if least <= 0:
            return None
        given = self.probs >= least
        recall_bound = None
        if min_recall is not None:
            recall_bound = float(lower_bound(given[self.positives].sum(), len(self.positives)))
            if recall_bound < min_recall:
                return None
        # Midway to the next row, so that rounding cannot decide one.
        threshold = (least + self.probs[~given].max(initial=0)) / 2
        return Promise(
            threshold=threshold,
            recall_bound=recall_bound,
            precision_bound=precision_bound,
            rows=int(self.truth.sum()),
            recall=given[self.truth].mean(),
            precision=self.truth[given].mean(),
            share_given=given.mean(),
            constant=self._constant_does_as_well(given, min_precision),
        )

    def _least_for_recall(self, target: float) -> float:
        """The probability of the last positive row that has to be found, or 0 if finding them all proves too little."""
        falling = np.sort(self.probs[self.positives])[::-1]
        proven = lower_bound(np.arange(1, len(falling) + 1), len(falling)) >= target
        return float(falling[proven.argmax()]) if proven.any() else 0.0

    def _least_for_precision(self, target: float) -> tuple[float, float]:
        """The lowest probability down to which the precision is proven, or else 0; and the bound there."""
        order = self._counted[np.argsort(-self.probs[self._counted], kind="stable")]
        order = order[self.probs[order] > 0]
        falling = self.probs[order]
        cuts = np.flatnonzero(np.diff(falling, append=0) < 0)  # equal probabilities cannot be parted
        given = cuts + 1
        if not len(cuts):
            return 0.0, 0.0
        hits = np.cumsum(self.truth[order])[cuts]
        bounds = np.zeros(len(cuts))
        may_pass = hits >= target * given  # bounds are slow to compute
        bounds[may_pass] = lower_bound(hits[may_pass], given[may_pass])
        # A sequence must start where it is likely to pass, but may not look at the labels to find that place. Two
        # starts are within the risk: where the model's own probabilities point, and, in case those are too modest or
        # too bold, at twice the fewest rows that could prove the target.
        fewest = fewest_trials(target)
        starts = np.searchsorted(given, [max(_most_hopeful(falling, target), fewest), 2 * fewest])
        last = -1
        for start in starts:
            if passed := int(np.logical_and.accumulate(bounds[start:] >= target).sum()):
                last = max(last, start + passed - 1)
        return (float(falling[cuts[last]]), float(bounds[last])) if last >= 0 else (0.0, 0.0)

    def _constant_does_as_well(self, given: np.ndarray, min_precision: float | None) -> bool:
        """Giving the class to every row has full recall, at a precision that is the class's share of the rows."""
        share = self.truth[self._counted].mean()
        if min_precision is not None:
            return bool(share >= min_precision)
        passed_over = self._counted[~given[self._counted]]
        return bool(lower_bound((~self.truth[passed_over]).sum(), len(passed_over)) <= 1 - share)


def _most_hopeful(falling: np.ndarray, target: float) -> int:
    """How many of the first rows are likeliest to prove a precision, if these falling probabilities are true."""
    given = np.geomspace(1, len(falling), STARTS).round().astype(np.int64)
    bounds = lower_bound(np.cumsum(falling)[given - 1], given)
    # Where any bound passes the target, its margin is weighed by the rows that support it.
    merits = (bounds - target) * np.sqrt(given) if bounds.max() > target else bounds
    return int(given[merits.argmax()])
