"""Label columns that form a tree: finding that one determines another, and keeping their answers to it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import TypeAlias

import numpy as np

from tercet.data.rows import components
from tercet.data.shared import SharedRows
from tercet.data.task import TaskData
from tercet.data.task_types import TaskType

Path: TypeAlias = list[str | None]  # a class of each of a tree's tasks. None leaves that task's answer free

# A column determines another if knowing it removes this share of the errors of always guessing the other's commonest
# class (Goodman and Kruskal's lambda). Less takes looser relations for trees.
DETERMINED = 0.9
LEAST_ERRORS = 10  # of that guess. With fewer, removing them may be chance
# A class's rows under another parent are slips if they are at most this share of those under its usual one, or are a
# single row against so many. More of the first, or fewer of the second, drops more true but rare paths.
SLIPS = 0.02
AGAINST_ONE = 6
LEAD = 0.01  # in logits, by which a class that the tree demands is put ahead
FREE = -1
MOST_CELLS = 4_000_000  # rows times paths that are held at a time


@dataclass
class Tree:
    """Tasks whose answers for a row must together be one of some paths."""

    tasks: list[str]  # the coarsest first
    paths: list[Path]

    def ends_above(self, task: str) -> np.ndarray:
        """For each path, whether it ends before that task's level, so that none of the task's classes lies on it."""
        level = self.tasks.index(task)
        return np.array([all(label is None for label in path[level:]) for path in self.paths])

    def reconciled(
        self, types: Mapping[str, TaskType], outputs: Mapping[str, np.ndarray]
    ) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """Make the tasks' answers the likeliest path.

        Args:
            types: Each task's type, with its temperature and thresholds.
            outputs: Each task's outputs, on the same rows.

        Returns:
            The outputs of the tree's tasks, and the place of each row's path among `paths`. Where a row's answers were
            no path, the class that the path demands is raised to just above the task's own answer, so that it has a
            low confidence. All else is unchanged.
        """
        merits = [outputs[task] / types[task].temperature + types[task].offsets for task in self.tasks]
        # How far each class lies behind the task's own answer. The last column is for a path that leaves it free.
        behind = [np.pad(own.max(axis=1, keepdims=True) - own, [(0, 0), (0, 1)]) for own in merits]
        paths = _numbered(self.paths, [types[task].labels for task in self.tasks])
        best = np.zeros(len(merits[0]), np.int64)
        step = max(1, MOST_CELLS // len(paths))
        for start in range(0, len(best), step):
            rows = slice(start, start + step)
            costs = np.sum([own[rows, classes] for own, classes in zip(behind, paths.T, strict=True)], axis=0)
            best[rows] = costs.argmin(axis=1)

        result = {}
        for task, own, classes in zip(self.tasks, behind, paths[best].T, strict=True):
            moved = np.flatnonzero((classes != FREE) & (classes != types[task].decode(outputs[task])))
            result[task] = outputs[task].copy()
            result[task][moved, classes[moved]] += (own[moved, classes[moved]] + LEAD) * types[task].temperature
        return result, best


def find_trees(tasks: Sequence[TaskData], earlier: Sequence[Tree] = ()) -> list[Tree]:
    """Find the trees among the label columns of one table.

    Args:
        tasks: Tasks of one class a row, which read the same texts in the same way.
        earlier: The trees of the run that training goes on from. Their paths hold for classes that have no rows now.

    Returns:
        A tree for each set of tasks that determine each other.
    """
    tasks = sorted(tasks, key=lambda task: task.type.size)
    parts = [task.train.filter(task.train.lines > 0) for task in tasks]  # balancing copies have no line
    rows = SharedRows.of(parts)
    table = np.column_stack([rows.spread(place, part.targets + 1) - 1 for place, part in enumerate(parts)])
    links = [pair for pair in permutations(range(len(tasks)), 2) if _determines(*table[:, pair].T)]
    table = table[np.logical_and.reduce([np.ones(len(table), bool), *(~_slips(*table[:, pair].T) for pair in links)])]

    names = [task.name for task in tasks]
    for tree in earlier:
        places = [names.index(name) for name in tree.tasks if name in names]
        links += permutations(places, 2)
        by_task = [dict(zip(tree.tasks, path, strict=True)) for path in tree.paths]
        old = _numbered([list(map(path.get, names)) for path in by_task], [task.type.labels for task in tasks])
        rowless = [(old[:, place] != FREE) & ~np.isin(old[:, place], table[:, place]) for place in places]
        table = np.concatenate([table, old[np.logical_or.reduce([np.zeros(len(old), bool), *rowless])]])
    if not links:
        return []

    roots = components(len(tasks), *np.array(links).T)
    sets = [np.flatnonzero(roots == root) for root, count in Counter(roots.tolist()).items() if count > 1]
    trees = [_tree([tasks[place] for place in places], table[:, places]) for places in sets]
    return [tree for tree in trees if tree]


def _determines(child: np.ndarray, parent: np.ndarray) -> bool:
    """Whether a row's class in one column tells its class in the other. A class's first row is no evidence."""
    both = (child != FREE) & (parent != FREE)
    pairs = Counter(zip(child[both].tolist(), parent[both].tolist(), strict=True))
    usual = {own: (above, count) for (own, above), count in reversed(pairs.most_common())}
    errors = both.sum() - sum(count for _, count in usual.values())
    further_rows = Counter(parent[both].tolist()) - Counter(above for above, _ in usual.values())
    blind_errors = further_rows.total() - max(further_rows.values(), default=0)
    return bool(blind_errors >= LEAST_ERRORS and errors <= (1 - DETERMINED) * blind_errors)


def _slips(child: np.ndarray, parent: np.ndarray) -> np.ndarray:
    """Which rows put a class under a parent that it seldom has."""
    both = (child != FREE) & (parent != FREE)
    pairs, index, counts = np.unique(
        np.stack([child, parent])[:, both], axis=1, return_inverse=True, return_counts=True
    )
    most = np.zeros(child.max() + 1, np.int64)
    np.maximum.at(most, pairs[0], counts)
    slips = np.zeros(len(child), bool)
    usual = most[pairs[0]]
    slips[both] = ((counts <= SLIPS * usual) | ((counts == 1) & (usual >= AGAINST_ONE)))[index.ravel()]
    return slips


def _tree(tasks: list[TaskData], table: np.ndarray) -> Tree | None:
    """The tree with these rows' paths. None if they rule nothing out."""
    # A class that no row has is free to go with any others.
    for place, task in enumerate(tasks):
        alone = np.full((task.type.size, len(tasks)), FREE)
        alone[:, place] = np.arange(task.type.size)
        table = np.concatenate([table, alone])
    paths = np.unique(table[(table != FREE).any(axis=1)], axis=0)
    # A path with blanks stands only where no fuller one begins as it does.
    kept = [path for path in paths if FREE not in path or ((paths == path) | (path == FREE)).all(axis=1).sum() == 1]
    if len(kept) == np.prod([task.type.size for task in tasks], dtype=float):
        return None
    named = [
        [None if own == FREE else task.type.labels[own] for task, own in zip(tasks, path, strict=True)] for path in kept
    ]
    return Tree([task.name for task in tasks], named)


def _numbered(paths: list[Path], labels: list[list[str]]) -> np.ndarray:
    """[paths, tasks]: the place of each class among its task's labels."""
    places: list[dict[str | None, int]] = [{label: place for place, label in enumerate(own)} for own in labels]
    return np.array([[own.get(label, FREE) for own, label in zip(places, path, strict=True)] for path in paths])
