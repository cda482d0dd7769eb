"""A task's labelled rows, ready to tokenise."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from tercet.data.identity import fingerprints, texts_digest
from tercet.data.task_types import Multiclass, Multilabel, Regression, TaskType
from tercet.recipe.settings import TaskSettings

if TYPE_CHECKING:
    from tercet.tables import Table


@dataclass
class Rows:
    """Usable rows of one task. Texts are Arrow arrays, so that millions of rows stay small."""

    texts: list[pa.ChunkedArray]  # one column, or two for pairs; as typed, before any clean-up
    targets: np.ndarray  # as the task's kind encodes them
    lines: np.ndarray  # int64: where each row starts in its source, counting from 1
    sources: np.ndarray  # int16: each row's index into TaskData.sources
    negatives: list[pa.ChunkedArray] = field(default_factory=list)  # in retrieval, wrong answers; some may be blank

    def __len__(self) -> int:
        return len(self.targets)

    @cached_property
    def fingerprints(self) -> np.ndarray:
        return fingerprints(self.texts)

    def take(self, index: np.ndarray) -> Rows:
        texts, negatives = ([column.take(index) for column in own] for own in (self.texts, self.negatives))
        return Rows(texts, self.targets[index], self.lines[index], self.sources[index], negatives)

    def sampled(self, most: int | None) -> Rows:
        """At most so many of the rows, in their order."""
        return self if most is None or most >= len(self) else self.take(np.sort(sample(len(self), most)))

    def renumbered(self, places: list[int]) -> Rows:
        """With each class moved to its place in another order. Scores have none, and stay."""
        if not places:
            return self
        several = self.targets.ndim > 1
        return replace(self, targets=self.targets[:, np.argsort(places)] if several else np.array(places)[self.targets])

    def digest(self, labels: list[str]) -> str:
        """Of the texts and targets in order, and of the labels that the targets stand for."""
        meaning = [texts_digest(self.texts + self.negatives), labels]
        return hashlib.sha256(repr(meaning).encode() + self.targets.tobytes()).hexdigest()

    def __add__(self, other: Rows) -> Rows:
        count = max(len(self.negatives), len(other.negatives))
        return Rows(
            _stacked(self.texts, other.texts),
            np.concatenate([self.targets, other.targets]),
            np.concatenate([self.lines, other.lines]),
            np.concatenate([self.sources, other.sources]),
            _stacked(self._negatives(count), other._negatives(count)),
        )

    def _negatives(self, count: int) -> list[pa.ChunkedArray]:
        blank = pa.scalar("", pa.large_string())
        return self.negatives + [
            pa.chunked_array([pa.repeat(blank, len(self))]) for _ in range(len(self.negatives), count)
        ]


def _stacked(upper: list[pa.ChunkedArray], lower: list[pa.ChunkedArray]) -> list[pa.ChunkedArray]:
    return [pa.chunked_array(a.chunks + b.chunks, a.type) for a, b in zip(upper, lower, strict=True)]


def row_keys(sources: np.ndarray, lines: np.ndarray) -> np.ndarray:
    """One number for each row's place, which rises with the source and then with the line."""
    return sources.astype(np.int64) << 48 | lines


@dataclass
class Source:
    """Where rows came from, so that they can be read again and a change noticed."""

    role: str  # "train", "dev", "extra", "classes" or "unlabelled"
    path: str | None  # absolute; None for a table held in memory
    sha256: str
    rows: int

    @classmethod
    def of(cls, role: str, table: Table) -> Source:
        return cls(role, str(table.path.resolve()) if table.path else None, table.sha256(), len(table))


@dataclass(frozen=True)
class TaskData:
    name: str
    settings: TaskSettings  # as given, with `text` and `label` (one entry) resolved to column names
    type: TaskType
    train: Rows
    dev: Rows
    sources: list[Source]
    split: bool  # whether the dev rows were held out of the training table
    table: int  # tasks with the same number are label columns of one table, and share its split
    skipped: int = 0  # training rows with no text or no label
    unused: int = 0  # training rows that `max_rows` left out
    class_rows: dict[str, int] = field(default_factory=dict)  # in the whole training table; empty for scores
    notes: list[str] = field(default_factory=list)  # what was worked out, for the user
    warnings: list[str] = field(default_factory=list)
    soft: np.ndarray | None = None  # a teacher's probabilities for the training rows, learnt in place of their targets
    teacher: str | None = None  # what tells the model that gave those from any other
    unlabelled: Rows | None = None  # texts to guess at, none of them a dev row's; their targets mean nothing
    descriptions: dict[str, str] = field(default_factory=dict)  # of those classes that the user described
    row_weights: np.ndarray | None = None  # of the training table's rows by their line, with a mean of one
    unrehearsed: tuple[str, ...] = ()  # an earlier run's classes that it keeps, but of which no row could be found

    def weights_of(self, rows: Rows) -> np.ndarray:
        """What each row's loss counts for. Rows from anywhere else count as usual ones."""
        weights = np.ones(len(rows), np.float32)
        if self.row_weights is not None:
            weights[rows.sources == 0] = self.row_weights[rows.lines[rows.sources == 0] - 1]
        return weights

    @property
    def labelled(self) -> Rows:
        """The training rows, less those that are only a class's name."""
        names = [place for place, source in enumerate(self.sources) if source.role == "classes"]
        return self.train.take(np.flatnonzero(~np.isin(self.train.sources, names))) if names else self.train

    @property
    def train_and_unlabelled(self) -> Rows:
        """Every row whose texts it may learn from."""
        return self.train + self.unlabelled if self.unlabelled else self.train

    @property
    def usable(self) -> int:
        """The rows of the training table that have a text and a label, before any split or cap."""
        return sum(source.rows for source in self.sources if source.role == "train") - self.skipped

    def with_labels(self, labels: list[str], value_type: str) -> TaskData:
        """The task with more classes, which have no rows."""
        assert not isinstance(self.type, Regression)
        typed = value_type if value_type == self.type.value_type else "str"
        task = replace(self, type=type(self.type)(self.type.labels + labels, value_type=typed))
        if not isinstance(self.type, Multilabel):
            return task
        train, dev = (replace(r, targets=np.pad(r.targets, ((0, 0), (0, len(labels))))) for r in (self.train, self.dev))
        return replace(task, train=train, dev=dev)

    def sampled(self, most: int) -> TaskData:
        """The task with at most so many training rows."""
        rows = np.sort(sample(len(self.train), most))
        return replace(self, train=self.train.take(rows), soft=None if self.soft is None else self.soft[rows])

    def with_dev_rows(self) -> TaskData:
        """The task with its dev rows moved into training."""
        return replace(self.with_rows(self.dev), dev=self.dev.take(np.arange(0)))

    def with_rows(self, rows: Rows, soft: np.ndarray | None = None) -> TaskData:
        """The task with more training rows. Where only some have a teacher, the others' own labels stand in."""
        if soft is not None or self.soft is not None:
            parts = (self.train, self.soft), (rows, soft)
            soft = np.concatenate([certain(self.type, own.targets) if given is None else given for own, given in parts])
        return replace(self, train=self.train + rows, soft=soft)

    def digest(self, rows: Rows) -> str:
        return rows.digest(self.type.labels)


def certain(task_type: TaskType, targets: np.ndarray) -> np.ndarray:
    """Targets in the form of a teacher's: a class becomes its probabilities."""
    one_hot = isinstance(task_type, Multiclass)
    return (targets[:, None] == np.arange(task_type.size) if one_hot else targets).astype(np.float32)


def sample(rows: int, most: int | None) -> np.ndarray:
    """The places of at most `most` rows, in a random order that is the same every time."""
    return np.random.default_rng(0).permutation(rows)[:most]


def thinned(weights: np.ndarray) -> np.ndarray:
    """Which rows to keep, each with its weight as its chance. It is the same every time."""
    return np.random.default_rng(0).random(len(weights)) < weights
