"""Seeded, stratified choices of rows: the dev split, the row caps, and the copies that balance classes."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from tercet.data.task import Rows
from tercet.data.task_types import Multiclass, Multilabel, Regression, TaskType
from tercet.schema.labels import Targets

MAX_DEV_ROWS = 5_000  # accuracy on so many rows has a standard error under 0.007
DELETION = 0.1  # the share of words that a balancing copy loses (Luo and Lin)


def default_dev_share(rows: int) -> float:
    """A fifth of a small table and a tenth of a large one, up to MAX_DEV_ROWS."""
    return min(0.2, max(0.1, 200 / rows), MAX_DEV_ROWS / rows)


def strata(task_type: TaskType, targets: Targets) -> np.ndarray:
    """A small number for each row, to be spread evenly: its class, rarest label or band of scores; 0 for none."""
    if isinstance(task_type, Regression):
        bands = np.quantile(targets.values[targets.labelled], np.linspace(0, 1, 11)[1:-1])
        levels = np.searchsorted(bands, targets.values)
    elif isinstance(task_type, Multiclass):
        levels = targets.values
    else:
        levels = task_type.rarest(targets.values, none=task_type.size)
    return np.where(targets.labelled, levels + 1, 0).astype(np.int32)


def must_train(task_type: TaskType, targets: Targets) -> Iterator[np.ndarray]:
    """Numberings of the rows. Every number but -1 has to keep a row in training."""
    if isinstance(task_type, Multilabel):
        yield from (np.where(label > 0, 0, -1) for label in targets.values.T)
    else:
        yield np.where(targets.labelled, targets.values if isinstance(task_type, Multiclass) else 0, -1)


def units(inputs: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """Number the rows so that those which share an input or a group, directly or through others, share a number."""
    unit = np.unique(inputs, return_inverse=True)[1]
    if groups is None:
        return unit
    from scipy.sparse import coo_matrix
    from scipy.sparse.csgraph import connected_components

    # A graph of the inputs and then the groups. Its components are numbered in the order of their first inputs.
    first_group, grouped = unit.max() + 1, groups >= 0
    nodes = first_group + groups.max() + 1
    links = coo_matrix((np.ones(grouped.sum(), bool), (unit[grouped], first_group + groups[grouped])), (nodes, nodes))
    return connected_components(links, directed=False)[1][unit].astype(np.int64)


def hold_out(
    unit: np.ndarray, levels: list[np.ndarray], needed: Iterable[np.ndarray], share: float, seed: int
) -> np.ndarray:
    """Which rows go to dev: about `share` of each stratum, in whole units, less what is `needed` in training."""
    sizes = np.bincount(unit)
    luck = np.random.default_rng([seed, 0]).permutation(len(sizes))
    pinned = []
    for classes in needed:
        last = np.full(classes.max() + 1, -1)
        np.maximum.at(last, classes[classes >= 0], luck[unit[classes >= 0]])
        pinned.append(last)
    free = ~np.isin(luck, np.concatenate(pinned))
    goal = max(1.0, share * len(unit))
    smallest = np.flatnonzero(free)[np.lexsort((luck[free], sizes[free]))[:1]]
    free &= sizes <= 1.5 * goal

    example = np.empty(len(sizes), np.int64)  # a unit counts towards the stratum of one of its rows
    example[unit] = np.arange(len(unit))
    order = np.lexsort([luck, ~free, *(level[example] for level in reversed(levels))])
    changes = np.any([np.diff(level[example[order]]) != 0 for level in levels], axis=0)
    dev, owed = np.zeros(len(sizes), bool), 0.0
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
    copies.texts = [
        pa.chunked_array([[_thinned(text, random) for text in column.to_pylist()]], column.type)
        for column in copies.texts
    ]
    copies.lines = np.zeros_like(copies.lines)
    return rows + copies


def _thinned(text: str, random: np.random.Generator) -> str:
    words = text.split()
    kept = [word for word, draw in zip(words, random.random(len(words)), strict=True) if draw >= DELETION]
    return " ".join(kept) or text
