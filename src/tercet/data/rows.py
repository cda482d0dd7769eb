"""Labelled rows: inputs with their targets, their groups and weights, and where each came from."""

import hashlib
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from tercet.data.inputs import Inputs, sample

if TYPE_CHECKING:
    from tercet.data.task_types import TaskType


@dataclass(frozen=True, eq=False)
class Rows:
    """Every field has one entry a row."""

    inputs: Inputs
    targets: np.ndarray  # as the task's type encodes them
    lines: np.ndarray  # int64: where the row starts in its source, counting from 1
    sources: np.ndarray  # int16: the row's index into the task's sources
    groups: np.ndarray  # uint64: a hash that the row shares with its near-copies, its record and its named group
    weights: np.ndarray  # float32: what the row's loss counts for
    votes: np.ndarray | None = None  # float32 [rows, classes]: each class's share, learnt in place of the target

    @classmethod
    def of(
        cls,
        inputs: Inputs,
        targets: np.ndarray,
        lines: np.ndarray | None = None,
        sources: np.ndarray | int = 0,
        groups: np.ndarray | None = None,
    ) -> "Rows":
        """Rows of equal weight. By default they are numbered in order, and a row's group holds only its copies."""
        count = len(inputs)
        return cls(
            inputs,
            targets,
            np.arange(1, count + 1) if lines is None else lines,
            np.broadcast_to(sources, count).astype(np.int16),
            inputs.fingerprints if groups is None else groups,
            np.ones(count, np.float32),
        )

    def __len__(self) -> int:
        return len(self.inputs)

    @property
    def fingerprints(self) -> np.ndarray:
        return self.inputs.fingerprints

    @property
    def places(self) -> np.ndarray:
        return row_places(self.sources, self.lines)

    def units(self) -> np.ndarray:
        """A number for each row. Splits, folds and intervals never part rows that share one."""
        return linked(self.fingerprints, self.groups)

    def take(self, index: np.ndarray) -> "Rows":
        """The rows at these places."""
        return Rows(self.inputs.take(index), *(array[index] for array in self._arrays()))

    def filter(self, chosen: np.ndarray) -> "Rows":
        """The rows where a mask is true."""
        return Rows(self.inputs.filter(chosen), *(array[chosen] for array in self._arrays()))

    def sampled(self, most: int | None) -> "Rows":
        """At most so many of the rows, in their order."""
        if most is None or most >= len(self):
            return self
        return self.take(np.sort(sample(len(self), most)))

    def with_targets(self, targets: np.ndarray) -> "Rows":
        """The rows with other targets, and so without their votes."""
        return replace(self, targets=targets, votes=None)

    def shares(self, classes: int) -> np.ndarray:
        """Each of so many classes' share of a row's votes. A row that has only a label has one vote, for that."""
        if self.votes is None:
            return (self.targets[:, None] == np.arange(classes)).astype(np.float32)
        return np.pad(self.votes, [(0, 0), (0, classes - self.votes.shape[1])])

    def soft_targets(self, task_type: "TaskType") -> np.ndarray:
        """What the rows teach, in the form of a teacher's answers: their votes, or else their labels."""
        return task_type.soft_targets(self.targets) if self.votes is None else self.votes

    def with_source(self, index: int) -> "Rows":
        """The rows, as those of the source at this place among a task's."""
        return replace(self, sources=np.full_like(self.sources, index))

    def digest(self, labels: list[str]) -> str:
        """One hash of the texts, targets, votes and weights in order, and of the labels that the targets stand for."""
        meaning = [self.inputs.digest(), labels]
        digest = hashlib.sha256(repr(meaning).encode() + self.targets.tobytes())
        if self.votes is not None:
            digest.update(self.votes.tobytes())
        if (self.weights != 1).any():
            digest.update(self.weights.tobytes())
        return digest.hexdigest()

    def __add__(self, other: "Rows") -> "Rows":
        parts = [self, other]
        if classes := max(0 if part.votes is None else part.votes.shape[1] for part in parts):
            parts = [replace(part, votes=part.shares(classes)) for part in parts]
        pairs = zip(*(part._arrays() for part in parts), strict=True)
        return Rows(self.inputs + other.inputs, *map(np.concatenate, pairs))

    def _arrays(self) -> list[np.ndarray]:
        arrays = [self.targets, self.lines, self.sources, self.groups, self.weights]
        return arrays if self.votes is None else [*arrays, self.votes]


def row_places(sources: np.ndarray, lines: np.ndarray) -> np.ndarray:
    """One number for each row's place, which rises with the source and then with the line."""
    return sources.astype(np.int64) << 48 | lines


def linked(keys: np.ndarray, other_keys: np.ndarray) -> np.ndarray:
    """Number the rows so that those which share either key, directly or through other rows, share a number.

    The numbers run from 0, in the order of each set's least entry in `keys`.
    """
    first = np.unique(keys, return_inverse=True)[1]
    if np.array_equal(keys, other_keys):
        return first
    # Each row is joined to the first row that has its other key.
    _, leaders, second = np.unique(other_keys, return_index=True, return_inverse=True)
    least = components(first.max() + 1, first, first[leaders][second])
    return (np.cumsum(least == np.arange(len(least))) - 1)[least][first]


def components(nodes: int, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Find a graph's connected components. SciPy's function would add a third of a second to every command's start.

    Args:
        nodes: The number of nodes.
        left: One end of each edge.
        right: Its other end.

    Returns:
        For each node, the least node of its component.
    """
    least = np.arange(nodes)
    while (apart := least[left] != least[right]).any():
        left = least[left[apart]]
        right = least[right[apart]]
        np.minimum.at(least, np.maximum(left, right), np.minimum(left, right))
        while not np.array_equal(further := least[least], least):
            least = further
    return least


def thinned(weights: np.ndarray) -> np.ndarray:
    """Which rows to keep, each with its weight as its chance. It is the same every time."""
    return np.random.default_rng(0).random(len(weights)) < weights
