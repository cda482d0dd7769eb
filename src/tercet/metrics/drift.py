"""Whether a model's answers on new texts differ from its answers on the dev rows, or the rows are too few to tell.

Both sides are the model's own answers on texts that it has not learnt, one from each group, so on unchanged data they
are two samples of one distribution.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

MOVED = "moved"
STEADY = "steady"
TOO_FEW = "too few rows to tell"

# The chance of a false alarm in each test. A task has four at most, and its classes share one.
CHANCE = 0.003
# A change must also be large enough to matter, since on enough rows everything is beyond chance.
# That is this gap between two distributions or shares, or this factor in a share. More reports fewer changes.
LEAST_GAP = 0.1
LEAST_RATIO = 1.5
# A measure is steady only if the rows rule out a gap this wide, with 95% confidence. Less takes more rows.
RULED_OUT = 0.2
STANDARD_ERRORS = 1.645
# Novel texts are few to begin with, so for their share a smaller rise must be ruled out.
RISE_RULED_OUT = 0.1
# The share of the dev rows that count as novel. Less counts fewer texts as novel.
NOVEL = 0.05
# For each number that a text has, the directions that count. A refit makes a model surer than its dev rows say.
DIRECTIONS = {"novelty": [1], "confidence": [-1], "score": [-1, 1]}


@dataclass
class Change:
    """One figure on the dev rows and on the new texts, with the verdict on the difference."""

    name: str
    usual: float
    now: float
    verdict: str


@dataclass
class Changes:
    """All that could be compared.

    Attributes:
        novel: The share of the texts that are novel.
        medians: The median novelty, confidence or score. Their verdicts are on the whole distributions.
        classes: The share of the rows that are given each class.
    """

    novel: Change | None = None
    medians: list[Change] = field(default_factory=list)
    classes: list[Change] = field(default_factory=list)

    def judged(self, verdict: str) -> list[str]:
        """The names of the measures that have a verdict, among "classes", "novelty", "confidence" and "score"."""
        parts = {"classes": self.classes} | {median.name: [median] for median in self.medians}
        if self.novel:
            parts["novelty"].append(self.novel)
        return [name for name, changes in parts.items() if changes and _gravest(changes) == verdict]

    @property
    def verdict(self) -> str:
        """`MOVED` if anything has moved, `STEADY` if everything is steady, and otherwise `TOO_FEW`."""
        if self.judged(MOVED):
            return MOVED
        return STEADY if self.judged(STEADY) and not self.judged(TOO_FEW) else TOO_FEW


def compare(usual: Mapping[str, np.ndarray], now: Mapping[str, np.ndarray], labels: Sequence[str]) -> Changes:
    """Compare whatever both sides have.

    Args:
        usual: Of the dev rows: each one's `usual_novelty`, `usual_confidence` or `usual_score`; and `usual_counts`,
            how many of `usual_rows` were given each class. After a refit, `usual_labels` is how many have it.
        now: The same, of the new texts.
        labels: The names of the classes.

    Returns:
        The figures of both sides, with their verdicts.
    """
    shared = {key.removeprefix("usual_"): (usual[key], now[key]) for key in usual.keys() & now.keys()}
    sides = {name: pair for name, pair in shared.items() if all(map(len, pair))}
    changes = Changes(medians=[shift(name, *sides[name]) for name in DIRECTIONS if name in sides])
    if "novelty" in sides:
        changes.novel = _novel_share(*sides["novelty"])
    if "counts" in sides:
        changes.classes = _class_shares(usual, now, labels)
    return changes


def shift(name: str, usual: np.ndarray, now: np.ndarray) -> Change:
    """The medians of two samples of the measure `name`, judged by the Kolmogorov-Smirnov test."""
    from scipy.special import smirnov  # importing scipy.stats would take longer than a small report

    # The gap is the widest difference between the shares of the two samples that lie below a value.
    values = np.concatenate([usual, now])
    usual_below = np.searchsorted(np.sort(usual), values, "right") / len(usual)
    now_below = np.searchsorted(np.sort(now), values, "right") / len(now)
    gap = max((sign * (usual_below - now_below)).max() for sign in DIRECTIONS[name])
    size = len(usual) * len(now) / len(values)
    chance = len(DIRECTIONS[name]) * smirnov(max(1, round(size)), gap)
    widest = gap + STANDARD_ERRORS * 0.5 / np.sqrt(size)  # a share's spread is at most a half
    verdict = _verdict(chance < CHANCE and gap >= LEAST_GAP, widest < RULED_OUT)
    return Change(name, float(np.median(usual)), float(np.median(now)), verdict)


def novel_above(usual_novelty: np.ndarray) -> float:
    """The novelty above which a text is novel, given that of the dev rows."""
    return float(np.sort(usual_novelty)[-_novel_rank(len(usual_novelty))])


def _novel_rank(usual_rows: int) -> int:
    return max(1, round(NOVEL * (usual_rows + 1)))


def _novel_share(usual: np.ndarray, now: np.ndarray) -> Change:
    """A few percent of new topics leave the bulk where it was, so the tail has a test of its own."""
    rank = _novel_rank(len(usual))
    count = int((now > novel_above(usual)).sum())
    expected = rank / (len(usual) + 1)
    share = count / len(now)
    # With both sides in one order, `count` new texts come before the dev row of that rank.
    chance = at_least(count, len(now), len(usual), drawn=count + rank - 1)
    widest = share - expected + _margin(rank, len(usual), count, len(now))
    large = share >= LEAST_RATIO * expected
    verdict = _verdict(chance < CHANCE and large, widest < RISE_RULED_OUT and not large)
    return Change("novel", expected, share, verdict)


def _class_shares(
    usual: Mapping[str, np.ndarray], now: Mapping[str, np.ndarray], labels: Sequence[str]
) -> list[Change]:
    usual_rows = int(usual["usual_rows"][0])
    rows = int(now["usual_rows"][0])
    # A refit takes the model's answers towards the labels, so any count between those two is usual.
    ends = np.sort([usual["usual_counts"], usual.get("usual_labels", usual["usual_counts"])], axis=0)
    nearest = np.round(now["usual_counts"] / rows * usual_rows).clip(*ends).astype(int)
    changes = []
    for place, label in enumerate(labels):
        count = int(now["usual_counts"][place])
        verdict = _share_verdict(int(nearest[place]), usual_rows, count, rows, CHANCE / len(labels))
        changes.append(Change(label, float(usual["usual_counts"][place] / usual_rows), count / rows, verdict))
    return changes


def _share_verdict(usual_count: int, usual_rows: int, count: int, rows: int, level: float) -> str:
    """By Fisher's exact test."""
    usual = usual_count / usual_rows
    now = count / rows
    both = usual_count + count
    chance = 2 * min(at_least(count, rows, usual_rows, both), at_least(usual_count, usual_rows, rows, both))
    large = max(now, usual) >= LEAST_RATIO * min(now, usual) or abs(now - usual) >= LEAST_GAP
    widest = abs(now - usual) + _margin(usual_count, usual_rows, count, rows)
    return _verdict(chance < level and large, widest < RULED_OUT)


def at_least(count: int, own: int, others: int, drawn: int) -> float:
    """The chance that `count` or more of `own` rows are among those `drawn` from them and the `others` together."""
    from scipy.special import gammaln

    def log_ways(total: int, chosen: np.ndarray | int) -> np.ndarray:
        return gammaln(total + 1) - gammaln(chosen + 1) - gammaln(total - chosen + 1)

    counts = np.arange(max(count, drawn - others), min(own, drawn) + 1)
    log_chances = log_ways(own, counts) + log_ways(others, drawn - counts) - log_ways(own + others, drawn)
    return float(np.exp(log_chances).sum())


def _margin(usual_count: int, usual_rows: int, count: int, rows: int) -> float:
    """How much wider the gap between two shares may truly be (Agresti and Caffo)."""
    sizes = np.array([usual_rows, rows]) + 2
    shares = (np.array([usual_count, count]) + 1) / sizes
    return STANDARD_ERRORS * float(np.sqrt((shares * (1 - shares) / sizes).sum()))


def _verdict(moved: bool, ruled_out: bool) -> str:
    if moved:
        return MOVED
    return STEADY if ruled_out else TOO_FEW


def _gravest(changes: list[Change]) -> str:
    return min((change.verdict for change in changes), key=[MOVED, TOO_FEW, STEADY].index)
