"""Seeded, stratified choices of rows: the dev split, the row caps, and the copies that balance classes."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from tercet.data.inputs import Inputs
from tercet.data.rows import Rows
from tercet.data.task_types import TaskType
from tercet.schema.labels import Targets

# The most rows held out. Accuracy on so many has a standard error under 0.007, and more leave fewer to train on.
MAX_DEV_ROWS = 5_000
# Scores are stratified in this many quantiles. More follow the distribution more closely, with fewer rows in each.
SCORE_BANDS = 10
# The share of its words that a balancing copy loses (Luo and Lin). More makes it less like the original.
DELETION = 0.1


def default_dev_share(rows: int) -> float:
    """A fifth of a small table and a tenth of a large one, up to MAX_DEV_ROWS."""
    return min(0.2, max(0.1, 200 / rows), MAX_DEV_ROWS / rows)


def strata(task_type: TaskType, targets: Targets) -> np.ndarray:
    """A small number for each row, to be spread evenly: its class, rarest label or band of scores; 0 for none."""
    levels = task_type.strata(targets.values, SCORE_BANDS)
    return np.where(targets.labelled, levels + 1, 0).astype(np.int32)


@dataclass(frozen=True)
class Units:
    """Sets of rows that a split keeps whole, each made of one part or more.

    The parts draw the lots, and a unit takes that of its first. So joining a few parts moves only a few rows.
    """

    number: np.ndarray  # each row's unit, from 0
    first_part: np.ndarray  # of each unit
    parts: int

    @classmethod
    def of(cls, part: np.ndarray, groups: np.ndarray | None = None) -> "Units":
        """From each row's part, numbered from 0, and any keys that join whole parts."""
        number = part if groups is None else np.unique(groups, return_inverse=True)[1]
        first_part = np.full(number.max() + 1, len(part))
        np.minimum.at(first_part, number, part)
        return cls(number, first_part, int(part.max()) + 1)

    def lots(self, seed: int) -> np.ndarray:
        """A different random number for each unit."""
        return np.random.default_rng([seed, 0]).permutation(self.parts)[self.first_part]


def hold_out(
    units: Units, levels: list[np.ndarray], needed: Iterable[np.ndarray], share: float, seed: int
) -> np.ndarray:
    """Which rows go to dev: about `share` of each stratum, in whole units, less what is `needed` in training."""
    unit = units.number
    sizes = np.bincount(unit)
    priority = units.lots(seed)  # The lowest go to dev first.
    # The last unit of each needed class is reserved for training.
    reserved = []
    for classes in needed:
        last = np.full(classes.max() + 1, -1)
        np.maximum.at(last, classes[classes >= 0], priority[unit[classes >= 0]])
        reserved.append(last)
    free = ~np.isin(priority, np.concatenate(reserved))
    goal = max(1.0, share * len(unit))
    # If no unit fits its stratum's quota, dev gets the smallest one.
    smallest = np.flatnonzero(free)[np.lexsort((priority[free], sizes[free]))[:1]]
    free &= sizes <= 1.5 * goal

    example = np.empty(len(sizes), np.int64)  # a unit counts towards the stratum of one of its rows
    example[unit] = np.arange(len(unit))
    order = np.lexsort([priority, ~free, *(level[example] for level in reversed(levels))])
    changes = np.any([np.diff(level[example[order]]) != 0 for level in levels], axis=0)
    dev = np.zeros(len(sizes), bool)
    owed = 0.0
    for stratum in np.split(order, np.flatnonzero(changes) + 1):
        rows = sizes[stratum]
        owed += share * rows.sum()  # what one stratum cannot give, or gives too much of, passes to the next
        quota = min(owed, (share + 0.5) * rows.sum())
        taken = stratum[free[stratum] & (np.cumsum(rows) - rows / 2 <= quota)]
        dev[taken] = True
        owed -= sizes[taken].sum()
    if not dev.any():
        dev[smallest] = True
    return dev[unit]


def cap(levels: list[np.ndarray], most: int, seed: int) -> np.ndarray:
    """Which rows to keep: `most` of them, with each stratum in proportion."""
    rows = len(levels[0])
    order = np.lexsort([np.random.default_rng([seed, 1]).permutation(rows), *reversed(levels)])
    kept = np.zeros(rows, bool)
    kept[order[((np.arange(most) + 0.5) * rows / most).astype(np.int64)]] = True
    return kept


def balanced(rows: Rows, seed: int) -> Rows:
    """The rows, and copies that fill every class up to the largest. Copies have line 0."""
    random = np.random.default_rng([seed, 2])
    counts = np.bincount(rows.targets)
    originals = [
        np.resize(random.permutation(np.flatnonzero(rows.targets == label)), counts.max() - counts[label])
        for label in np.flatnonzero(counts)
    ]
    copies = rows.take(np.concatenate(originals))
    columns = [[_thinned(text, random) for text in column.to_pylist()] for column in copies.inputs.texts]
    inputs = Inputs.of(*columns).with_features(copies.inputs.features)
    return rows + replace(copies, inputs=inputs, lines=np.zeros_like(copies.lines))


def _thinned(text: str, random: np.random.Generator) -> str:
    words = text.split()
    kept = [word for word, draw in zip(words, random.random(len(words)), strict=True) if draw >= DELETION]
    return " ".join(kept) or text
