"""A task's data, ready to tokenise."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tercet.data.input_spec import InputSpec
from tercet.data.inputs import Inputs, sample
from tercet.data.other_columns import OtherColumns
from tercet.data.rows import Rows
from tercet.data.task_types import TaskType
from tercet.recipe.settings import TaskSettings
from tercet.tables import Table


@dataclass
class Source:
    """Where rows came from, so that they can be read again and a change noticed."""

    role: str  # "train", "dev", "extra", "classes", "unlabelled" or "earlier"
    path: str | None  # absolute; None for a table held in memory
    sha256: str
    rows: int

    @classmethod
    def of(cls, role: str, table: Table) -> Source:
        path = str(table.path.resolve()) if table.path else None
        return cls(role, path, table.sha256(), len(table))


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
    further_votes: int = 0  # training rows that only judge an earlier row's text again
    further_pairs: int = 0  # in a search: those that lists add to the rows, less those judged not to match
    unused: int = 0  # training rows that `max_rows` left out
    class_rows: dict[str, int] = field(default_factory=dict)  # in the whole training table; empty for scores
    notes: list[str] = field(default_factory=list)  # what was worked out, for the user
    warnings: list[str] = field(default_factory=list)
    soft: np.ndarray | None = None  # a teacher's probabilities for the training rows, learnt in place of their targets
    teacher: str | None = None  # what tells the model that gave those from any other
    teachers_goal: dict[str, Any] | None = None  # the target of that model's rule, as `run.json` has it
    unlabelled: Inputs | None = None  # texts to guess at, none of them a dev row's
    descriptions: dict[str, str] = field(default_factory=dict)  # of those classes that the user described
    unrehearsed: tuple[str, ...] = ()  # an earlier run's classes that it keeps, but of which no row could be found
    other_columns: OtherColumns | None = None  # of a table with labels

    @property
    def input_spec(self) -> InputSpec:
        return InputSpec.of(self.settings.text, self.settings.features)

    @property
    def is_pair(self) -> bool:
        return self.train.inputs.is_pair

    @property
    def labelled(self) -> Rows:
        """The training rows, less those that are only a class's name."""
        return self._train_without("classes")

    @property
    def new_rows(self) -> Rows:
        """The training rows, less those that are rehearsed from an earlier table. No dev row is like those."""
        return self._train_without("earlier")

    def _train_without(self, role: str) -> Rows:
        places = [place for place, source in enumerate(self.sources) if source.role == role]
        return self.train.filter(~np.isin(self.train.sources, places)) if places else self.train

    @property
    def only_taught(self) -> np.ndarray:
        """The places of the training rows that have a teacher's answer, and no label."""
        tables = [place for place, source in enumerate(self.sources) if source.role == "unlabelled"]
        return np.flatnonzero(np.isin(self.train.sources, tables))

    @property
    def learnt_targets(self) -> np.ndarray:
        """What the training rows' loss is against: a teacher's answers, or else their votes, or else their labels."""
        if self.soft is not None:
            return self.soft
        return self.train.targets if self.train.votes is None else self.train.votes

    @property
    def all_inputs(self) -> Inputs:
        """Every text that it may learn from: the training rows', and the unlabelled ones."""
        return self.train.inputs + self.unlabelled if self.unlabelled else self.train.inputs

    @property
    def usable(self) -> int:
        """The rows of the training table that have a text and a label, before any split or cap."""
        rows = sum(source.rows for source in self.sources if source.role == "train")
        return rows + self.further_pairs - self.further_votes - self.skipped

    def with_labels(self, labels: list[str], value_type: str) -> TaskData:
        """The task with more classes, which have no rows."""
        shared_type = value_type if value_type == self.type.value_type else "str"
        wider = self.type.with_labels(self.type.labels + labels, shared_type)
        train, dev = (_resized(rows, wider) for rows in (self.train, self.dev))
        return replace(self, type=wider.fitted(train.targets), train=train, dev=dev)

    def sampled(self, most: int) -> TaskData:
        """The task with at most so many training rows."""
        rows = np.sort(sample(len(self.train), most))
        return replace(self, train=self.train.take(rows), soft=None if self.soft is None else self.soft[rows])

    def with_dev_rows(self) -> TaskData:
        """The task with its dev rows moved into training."""
        return replace(self.with_rows(self.dev), dev=self.dev.take(np.arange(0)))

    def with_rows(self, rows: Rows, soft: np.ndarray | None = None) -> TaskData:
        """The task with more training rows. Where only some have a teacher, the others keep their own labels."""
        if soft is not None or self.soft is not None:
            before = self.train.soft_targets(self.type) if self.soft is None else self.soft
            added = rows.soft_targets(self.type) if soft is None else soft
            soft = np.concatenate([before, added])
        return replace(self, train=self.train + rows, soft=soft)

    def digest(self, rows: Rows) -> str:
        return rows.digest(self.type.labels)


def _resized(rows: Rows, wider: TaskType) -> Rows:
    votes = None if rows.votes is None else rows.shares(wider.size)
    return replace(rows, targets=wider.resized(rows.targets), votes=votes)
