"""The rows of one or more tables, read as inputs and label cells."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from itertools import chain, compress
from operator import add
from typing import Any

import numpy as np
import pyarrow as pa

from tercet.console import note, warn
from tercet.data import split
from tercet.data.groups import joining, merged, near_copy_rows, only_named, record_lines
from tercet.data.identity import group_keys
from tercet.data.input_spec import InputSpec
from tercet.data.inputs import Inputs, blank_column
from tercet.data.rows import Rows, linked, row_places
from tercet.data.task_types import TASK_TYPES, TaskType
from tercet.errors import TercetError
from tercet.recipe.recipe import files_of
from tercet.recipe.settings import ReadSettings
from tercet.schema.cells import Cells, label_key, matches
from tercet.schema.columns import resolve, text_columns, with_column
from tercet.schema.label_column import label_column
from tercet.schema.labels import Targets, suggested_type
from tercet.schema.tools import item_ids
from tercet.schema.vote_shares import Tally, VoteCells, added, read_tallies
from tercet.schema.votes import Voting, verdicts
from tercet.tables import Table, read_table
from tercet.tables.table import TEXT, is_blank
from tercet.wording import counted, listed, on_lines, quoted


@dataclass
class Remarks:
    """What the user is told. With `strict` off, a fault that `check` can work around is only a warning."""

    strict: bool = True
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def refuse(self, message: str) -> None:
        if self.strict:
            raise TercetError(message)
        self.warnings.append(f"{message} Training will not start until then.")

    def say(self) -> None:
        """Print each remark once, on standard error."""
        for message in dict.fromkeys(self.notes):
            note(message)
        for message in dict.fromkeys(self.warnings):
            warn(message)


def read_tables(source: Any, options: ReadSettings, specs: Sequence[str], remarks: Remarks) -> list[Table]:
    """The tables of a source, which may be read already. `specs`, the columns to expect, help to find the header."""
    already_read = isinstance(source, list) and source and isinstance(source[0], Table)
    expect = [name for spec in specs for name in {spec, *re.split(r"[+|]", spec), spec.rpartition(":")[0]} if name]
    tables = [
        item if isinstance(item, Table) else read_table(item, options, expect=sorted(expect))
        for item in (source if already_read else files_of(source))
    ]
    for table in tables:
        if not len(table):
            raise TercetError(f"{table.name} has no rows.")
        remarks.notes += table.notes
        remarks.warnings += table.warnings
    return tables


class Labelled:
    """Tables end to end, less the rows that have no text."""

    def __init__(self, tables: list[Table], specs: list[InputSpec], first: int = 0, group: str | None = None) -> None:
        """`first` is the first table's index among the task's sources, and `group` the user's column of groups."""
        self.tables = tables
        self.specs = specs
        self.first = first
        self.group = group
        self.name = listed(table.name for table in tables)
        every, origins = self._read()
        self._lines = np.concatenate([table.lines for table in tables])[origins]
        self._sources = np.repeat(np.arange(len(tables), dtype=np.int16), [len(table) for table in tables])[origins]
        self._has_text = ~every.blank
        self._kept = np.flatnonzero(self._has_text)
        self.inputs = every.filter(self._has_text)
        if not len(self):
            raise TercetError(
                f"No row of {self.name} has text in {quoted(specs[0].texts)}. Name the text with --text COL."
            )

    def _read(self) -> tuple[Inputs, np.ndarray]:
        """Every row's inputs, blank ones too, and its place among the rows of all the tables."""
        every = reduce(add, (spec.read(table) for spec, table in zip(self.specs, self.tables, strict=True)))
        return every, np.arange(len(every))

    def __len__(self) -> int:
        return len(self._kept)

    @property
    def total(self) -> int:
        """The number of rows, with those that have no text. Several judgements of one text are one row."""
        return len(self._has_text) - self.further_votes

    @property
    def further_pairs(self) -> int:
        """How many more rows there are than the tables have, once a search's lists are spread."""
        return len(self._has_text) - sum(map(len, self.tables))

    @property
    def further_votes(self) -> int:
        """The number of rows that judge an earlier row's text again."""
        return int(self._further_votes.sum())

    @cached_property
    def _items(self) -> np.ndarray:
        """For each row, the first that judges the same text. That is itself, unless a tool wrote a row a judgement."""
        own = np.arange(len(self))
        ids = [item_ids(table) for table in self.tables]
        if all(column is None for column in ids):
            return own
        columns = [blank_column(len(t)) if one is None else one for t, one in zip(self.tables, ids, strict=True)]
        column = self.column(columns)
        keys = np.stack([Cells.of(column).index.astype(np.uint64), self.inputs.ordered_fingerprints], axis=1)
        _, first, index = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        return np.where(is_blank(column), own, first[index.ravel()])

    @cached_property
    def _further_votes(self) -> np.ndarray:
        return self._items != np.arange(len(self))

    @property
    def keys(self) -> np.ndarray:
        """A hash for each row. Once a row has been learnt, no row with its key is a fair test."""
        return self.inputs.fingerprints

    @property
    def key_texts(self) -> list[pa.ChunkedArray]:
        """The texts that the keys are hashes of."""
        return self.inputs.texts

    @cached_property
    def near_copies(self) -> np.ndarray:
        """A number for each row, which its near-copies share."""
        numbers = near_copy_rows(self.key_texts)
        return np.where(only_named(self.inputs), numbers.max() + 1 + np.arange(len(numbers)), numbers)

    @cached_property
    def records(self) -> np.ndarray:
        """A number for each row, which the rows that were spread from one record share."""
        lines = np.concatenate([record_lines(table) for table in self.tables])
        return row_places(self._sources, lines)[self._kept]

    @cached_property
    def groups(self) -> np.ndarray:
        """Each row's group: its copies and near-copies, the rows of its record, and those of its named group."""
        return merged(self.named_groups, self.keys, self.near_copies, self.records)

    @cached_property
    def named_groups(self) -> np.ndarray:
        """A hash of each row's cell in the user's column or, where there is none, its own key."""
        if not self.group:
            return self.keys
        tables = [with_column(table, self.group) for table in self.tables]
        cells = Cells.of(self.column([text_columns(table, [resolve(table, self.group)])[0] for table in tables]))
        names = [label_key(value) for value in cells.values.to_pylist()]
        has_group = np.array([bool(name) for name in names])[cells.index]
        return np.where(has_group, group_keys(names)[cells.index], self.keys)

    def cells(self, specs: list[str], voting: Voting | None = None, notes: list[str] | None = None) -> Cells:
        """One label column, given its spec in each table, with any votes tallied. The rest is as for `label_column`."""
        parts = [label_column(table, spec, voting, notes) for table, spec in zip(self.tables, specs, strict=True)]
        column = self.column(parts)
        if self._further_votes.any():
            voting = voting or TASK_TYPES[suggested_type(Cells.of(column))[0]].voting
            column = verdicts(column, self._items, voting)
            if notes is not None:
                texts = counted(int((~self._further_votes).sum()), "text")
                notes.append(f"The {len(self):,} rows of {self.name} are votes on {texts}, which the majority labels.")
        return Cells.of(column, self.tables[0].options.decimal)

    def votes(self, specs: list[str], classes: Sequence[str], notes: list[str]) -> VoteCells:
        """A column of votes, given its spec in each table. The rest is as for `read_tallies`."""
        parts = [read_tallies(table, spec, classes, notes) for table, spec in zip(self.tables, specs, strict=True)]
        by_item: list[list[Tally]] = [[] for _ in range(len(self))]
        for item, tally in zip(self._items.tolist(), compress(chain(*parts), self._has_text), strict=True):
            by_item[item].append(tally)
        return VoteCells.of_tallies(list(map(added, by_item)))

    def column(self, parts: list[pa.ChunkedArray]) -> pa.ChunkedArray:
        """One column of each table, end to end, for the rows that have text."""
        column = pa.chunked_array([chunk for part in parts for chunk in part.chunks], TEXT)
        return column if self._has_text.all() else column.filter(self._has_text)

    def rows(self, targets: Targets, chosen: np.ndarray | bool = True, weights: np.ndarray | None = None) -> Rows:
        """The chosen rows that have a label. Any `weights` are those of all the rows."""
        sources = self._sources[self._kept] + self.first
        every = Rows.of(self.inputs, targets.values, self._lines[self._kept], sources, self.groups)
        every = replace(every, votes=targets.votes, weights=every.weights if weights is None else weights)
        return every.filter(targets.labelled & chosen)

    def unlabelled_rows(self) -> Rows:
        """Every row that has text, with its line and its group. The targets are empty."""
        return Rows.of(self.inputs, np.empty((len(self), 0)), self._lines[self._kept], groups=self.groups)

    def where(self, chosen: np.ndarray) -> str:
        """`FILE, lines 3 and 9`, for the chosen rows."""
        return self._place(self._kept[chosen])

    def _place(self, rows: np.ndarray) -> str:
        sources = self._sources[rows]
        lines = self._lines[rows]
        return "; ".join(
            f"{self.tables[own].name}, {on_lines(np.unique(lines[sources == own]))}" for own in np.unique(sources)
        )

    def warn_of_textless(self, remarks: Remarks, lacking: str = "no text") -> None:
        if len(textless := np.flatnonzero(~self._has_text)):
            remarks.warnings.append(f"Skipped {counted(len(textless), 'row')} with {lacking}: {self._place(textless)}.")

    def targets(self, task_type: TaskType, cells: Cells, label: str, remarks: Remarks, remedy: str = "") -> Targets:
        """The targets in a label column. Rows that are skipped are named, and unknown labels are refused."""
        targets = task_type.encode(cells)
        if number := task_type.ambiguous_number(cells):
            remarks.refuse(
                f"{self.where(matches(cells.values, ',')[cells.index])}: {label!r} holds numbers such as {number!r},"
                " whose comma could mark thousands or decimals. Give the decimal mark: --decimal . or --decimal ,"
            )
        if targets.unknown.any():
            remarks.refuse(
                f"{self.where(targets.unknown)}: {label!r} holds {_values(cells, targets.unknown)}, which the"
                f" training rows never do. They have {quoted(task_type.labels, 12)}. Correct or remove those rows,"
                f" or {remedy or 'add training rows with that label'}."
            )
        wanted = task_type.target_noun
        if not targets.labelled.any():
            raise TercetError(
                f"No row of {self.name} has {wanted} in {label!r}. Name the label with --label COL[:KIND]."
            )
        self.warn_of_textless(remarks)
        blank = matches(cells.values, r"^(\[\s*\])?$")[cells.index] & ~targets.labelled
        if (bare := blank & ~self._further_votes).any():
            remarks.warnings.append(f"Skipped {counted(bare.sum(), 'row')} with no {label!r}: {self.where(bare)}.")
        if np.any(targets.tied):
            ties = counted(np.sum(targets.tied), "row")
            remarks.notes.append(f"The votes tie in {ties} of {self.name}. Such rows can be learnt, but not scored.")
        odd = ~targets.for_training().labelled & ~targets.unknown & ~blank
        if odd.any():
            remarks.warnings.append(
                f"Skipped {counted(odd.sum(), 'row')} whose {label!r} is not {wanted} ({_values(cells, odd)}):"
                f" {self.where(odd)}."
            )
        return targets


@dataclass
class Label:
    """What a task is to learn from a training table."""

    name: str  # the task's, unless the recipe gives it one
    spec: str  # its column
    type: TaskType
    targets: Targets  # of every row that has text
    remarks: Remarks
    class_rows: dict[str, int] = field(default_factory=dict)
    negatives: int = 0  # in a search, the pairs that were judged not to match


@dataclass
class Selection:
    """Some rows of a table, with the targets of each of its labels."""

    table: Labelled
    task_types: list[TaskType]
    targets: list[Targets]
    chosen: np.ndarray
    weights: np.ndarray | None = None  # of all the table's rows, if the user gave any

    @classmethod
    def of(cls, table: Labelled, labels: list[Label], targets: list[Targets]) -> "Selection":
        """The rows that have any of the labels, or votes that tie."""
        targets = [own.for_training() for own in targets]
        labelled = np.logical_or.reduce([own.labelled for own in targets])
        return cls(table, [label.type for label in labels], targets, labelled)

    def __len__(self) -> int:
        return int(self.chosen.sum())

    @property
    def inputs(self) -> Inputs:
        return self.table.inputs.filter(self.chosen)

    @property
    def fingerprints(self) -> np.ndarray:
        return self.table.inputs.fingerprints[self.chosen]

    @property
    def keys(self) -> np.ndarray:
        return self.table.keys[self.chosen]

    @property
    def groups(self) -> np.ndarray:
        return self.table.groups[self.chosen]

    @property
    def key_texts(self) -> list[pa.ChunkedArray]:
        return [column.filter(self.chosen) for column in self.table.key_texts]

    def units(self) -> split.Units:
        """The rows' groups, as a split takes them."""
        return split.Units.of(self.named_units(), self.groups)

    def named_units(self) -> np.ndarray:
        """A number for each row, which its exact copies and the rows of its named group share."""
        return linked(self.keys, self.table.named_groups[self.chosen])

    def what_is_grouped(self, dev: "Selection") -> list[str]:
        """A sentence on each kind of group that was found among the rows, and that `dev` keeps whole."""
        kinds = {
            "are near-copies, such as replies or one template": self.table.near_copies,
            "share a record, such as a tree, with others": self.table.records,
        }
        said = []
        for what, every in kinds.items():
            numbers = every[self.chosen]
            found = joining(numbers, self.keys)
            parted = np.isin(every[dev.chosen], every[self.chosen & ~dev.chosen]).any()
            if len(found) and not parted:
                example = self.only(numbers == found[0])
                said.append(
                    f"{np.isin(numbers, found).sum():,} rows {what}. They stay together, in"
                    f" {counted(len(found), 'group')}; the largest is {self.table.where(example.chosen)}."
                )
        return said

    def needed(self) -> Iterator[np.ndarray]:
        """Numberings of the rows, in each of which every number but -1 must keep a row in training."""
        for task_type, targets in zip(self.task_types, self.targets, strict=True):
            for numbering in task_type.must_train(targets):
                yield numbering[self.chosen]

    def strata(self) -> list[np.ndarray]:
        """For each label, what a split spreads evenly."""
        labels = zip(self.task_types, self.targets, strict=True)
        return [split.strata(task_type, targets)[self.chosen] for task_type, targets in labels]

    def only(self, kept: np.ndarray) -> "Selection":
        """Narrowed by a mask over the chosen rows."""
        chosen = self.chosen.copy()
        chosen[self.chosen] = kept
        return replace(self, chosen=chosen)

    def capped(self, most: int | None, seed: int) -> "Selection":
        if most is None or len(self) <= most:
            return self
        return self.only(split.cap(self.strata(), most, seed))

    @property
    def decided(self) -> np.ndarray:
        """Which of the rows have a label to be scored against, and not only votes that tie."""
        return np.logical_or.reduce([own.labelled & np.logical_not(own.tied) for own in self.targets])[self.chosen]

    def rows(self, label: int) -> Rows:
        return self.table.rows(self.targets[label], self.chosen, self.weights)

    def scored_rows(self, label: int) -> Rows:
        """As `rows`, less those whose votes tie."""
        targets = self.targets[label]
        return self.table.rows(targets, self.chosen & np.logical_not(targets.tied), self.weights)


def _values(cells: Cells, rows: np.ndarray) -> str:
    return quoted(cells.values.take(np.unique(cells.index[rows])[:1000]).to_pylist(), 5)
