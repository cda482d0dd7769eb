"""Which classes one model has lost, or is clearly worse at than another on the same rows."""

import numpy as np
from scipy import sparse

from tercet.data.task_types import TaskType

# The chance that equal models have any class called clearly worse. The main metric's verdict adds 2.5%.
RISK = 0.03
# A smaller fall in a class's F1 is what another seed may give, however many rows show it.
LEAST_FALL = 0.05
# The random swaps of the two models that a fall is held against. More make the test steadier, and take longer.
SWAPS = 2_000
# The most cells of a dense array that are held at a time.
CELLS = 2_000_000


def class_cells(task_type: TaskType, targets: np.ndarray, classes: np.ndarray) -> sparse.csr_array:
    """Mark the classes that each row has.

    Args:
        task_type: A type with classes or labels.
        targets: Its targets, or its decoded outputs.
        classes: The numbers of the classes to mark.

    Returns:
        0 or 1 for each, as [rows, classes].
    """
    step = max(1, CELLS // task_type.size)
    parts = (task_type.soft_targets(targets[at : at + step])[:, classes] for at in range(0, len(targets), step))
    return sparse.vstack([sparse.csr_array(part > 0.5, dtype=np.float32) for part in parts], "csr")


def summed(cells: sparse.csr_array, groups: np.ndarray) -> sparse.csr_array:
    """Add up the rows of each group.

    Args:
        cells: [rows, classes].
        groups: Each row's group, numbered from 0.

    Returns:
        [groups, classes].
    """
    return sparse.csr_array((np.ones(len(groups), np.float32), (groups, np.arange(len(groups))))) @ cells


def class_falls(
    truth: sparse.csr_array, mine: sparse.csr_array, theirs: sparse.csr_array, groups: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Test every class at once, so that equal models seldom have any class fail.

    A class with most of the rows can only be lost: its F1 falls a little whenever a model finds more of a rare class,
    and the main metric speaks for it.

    Args:
        truth: The rows' labels, as `class_cells` marks them.
        mine: One model's answers, with the same classes.
        theirs: The other model's.
        groups: Each row's group, numbered from 0.

    Returns:
        Two masks over the classes: those that the first model has lost, and those at which it is clearly worse.
    """
    rows = len(groups)
    actual = truth.sum(axis=0)
    hits = [summed(side * truth, groups) for side in (mine, theirs)]
    given = [summed(side, groups) for side in (mine, theirs)]

    # Between equal models, each group that only one gives a class to is a toss of a coin.
    tosses = (given[1] > 0).sum(axis=0)
    never_given = (given[0].sum(axis=0) == 0) & (hits[1].sum(axis=0) > 0)
    minor = actual <= rows / 2
    lost = never_given & (0.5**tosses <= RISK / max(1, int(np.count_nonzero(actual[minor]))))

    falls = _swapped_falls(hits, given, actual)
    spread = falls[1:].std(axis=0)
    standard = np.where(minor & (actual > 0), falls / np.maximum(spread, 1e-9), 0)
    # Each fall is held against the largest of any class under each swap (Westfall and Young).
    by_chance = np.quantile(standard.max(axis=1), 1 - RISK, method="higher")
    return lost, ~lost & (standard[0] > by_chance + 1e-4) & (falls[0] >= LEAST_FALL)


def _swapped_falls(hits: list[sparse.csr_array], given: list[sparse.csr_array], actual: np.ndarray) -> np.ndarray:
    """Each class's fall in F1, as it is and then with the models' answers swapped in random groups.

    `hits` and `given` have each model's counts, as [groups, classes]. The result is [1 + SWAPS, classes].
    """
    gaps = sparse.hstack([hits[1] - hits[0], given[1] - given[0]], "csr")
    gaps = gaps[np.flatnonzero(abs(gaps).sum(axis=1))]
    random = np.random.default_rng(0)
    swapped = np.zeros((1 + SWAPS, gaps.shape[1]))
    step = CELLS // SWAPS
    for at in range(0, gaps.shape[0], step):
        part = gaps[at : at + step]
        swapped[1:] += random.integers(2, size=(SWAPS, part.shape[0]), dtype=np.int8) @ part
    more_hits, more_given = np.split(swapped, 2, axis=1)

    def f1(side: int, sign: int) -> np.ndarray:
        right = hits[side].sum(axis=0) + sign * more_hits
        return 2 * right / np.maximum(1, given[side].sum(axis=0) + sign * more_given + actual)

    return f1(1, -1) - f1(0, 1)
