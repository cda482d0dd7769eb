"""Reading tables that have a label column: the training table, and then dev, extra and test tables."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from tercet.data import audit, split
from tercet.data.classes import Classes, classes_of, with_label_column
from tercet.data.feature_choice import choose_features
from tercet.data.input_spec import InputSpec
from tercet.data.labelled import Label, Labelled, Remarks, Selection
from tercet.data.learnable import training_label
from tercet.data.rows import Rows
from tercet.data.task import TaskData
from tercet.data.task_types import TaskType, type_of_column
from tercet.errors import TercetError
from tercet.recipe.settings import EVERY_FEATURE, TaskSettings
from tercet.schema.cells import Cells
from tercet.schema.column_statistics import column_statistics
from tercet.schema.columns import (
    all_names,
    choose_columns,
    has_columns,
    in_header,
    label_and_type,
    unused_columns,
    with_column,
)
from tercet.schema.infer import NoLabel
from tercet.schema.label_column import has_label
from tercet.schema.labels import VOTES, Targets
from tercet.schema.names import AT_RANDOM, PICKED, is_own, picked_label
from tercet.tables import Table
from tercet.wording import counted, listed, quoted

LEAST_TYPICAL = 10  # rows picked at random, below which they are too few to be the dev rows by themselves
LEAST_OF_SHARE = 0.2  # groups that were found unasked may not shrink the dev rows to less of their share than this


class LabelReader:
    """Its methods are the steps in which `data/load.py` leaves room for another way of reading."""

    usual: tuple[str, ...] = ()  # the columns to expect in a training table, where the user names none

    def classes(self, settings: TaskSettings, tables: list[Table], remarks: Remarks) -> Classes | None:
        """The classes that the user listed for a task, if any."""
        return classes_of(settings, tables, remarks)

    def training_table(
        self, tables: list[Table], settings: TaskSettings, listed: Sequence[Classes | None], remarks: Remarks
    ) -> tuple[Labelled, list[Label]]:
        """The training table, and each label to learn from it. `listed` has the user's classes for each label."""
        names = [classes.names if classes else [] for classes in listed]
        if len(listed) == 1 and names[0]:
            tables, settings = with_label_column(tables, settings, names[0])
        text, asked, notes = choose_columns(tables[0], settings)
        used = [
            *text,
            *(column for column, _ in asked),
            *filter(None, [settings.group, settings.time, settings.row_weight]),
        ]
        spec = InputSpec.of(text)
        if settings.features:
            features, more = choose_features(tables[0], settings.features, used)
            spec = replace(spec, features=tuple(features))
            notes = notes + more
        if EVERY_FEATURE not in (settings.features or ()):
            remarks.notes += unused_columns(tables[0], used + spec.feature_columns)
        remarks.notes += notes
        table = Labelled(tables, [spec, *(spec.find_in(other)[0] for other in tables[1:])], group=settings.group)
        labels = [
            training_label(table, column, type_name, remarks.strict, classes)
            for (column, type_name), classes in zip(asked, names, strict=True)
        ]
        return table, labels

    def other_table(
        self,
        tables: list[Table],
        trained: InputSpec,
        given: list[str],
        remarks: Remarks,
        first: int = 0,
        group: str | None = None,
    ) -> Labelled:
        """Tables for a task that reads the `trained` columns, whatever their own are called.

        `given` are the columns that the user named. `first` and `group` are as for `Labelled`.
        """
        specs = []
        for table in tables:
            spec, notes = trained.find_in(table, given)
            specs.append(spec)
            remarks.notes += notes
        return Labelled(tables, specs, first, group)

    def targets(
        self,
        table: Labelled,
        task_type: TaskType,
        trained: str,
        given: str | None,
        remarks: Remarks,
        label_map: dict[str, Any] | None = None,
        unknown: list[str] | None = None,
    ) -> Targets:
        """The targets in another table's label column: the one `given`, or else the one that stands for `trained`.

        A label that the type lacks is refused, unless there is a list `unknown` to add it to. It is then numbered
        after the type's own.
        """
        cells = label_cells(table, trained, given, task_type, remarks).mapped(label_map or {})
        if unknown is not None and task_type.labels:
            unknown += _unknown_labels(task_type, cells, f"The label of {table.name}")
            task_type = task_type.with_labels(task_type.labels + unknown)
        remedy = "" if label_map is None else "rename the labels with label_map"
        return table.targets(task_type, cells, given or trained, remarks, remedy)

    def rows_again(
        self, table: Labelled, task_type: TaskType, trained: str, given: str | None, label_map: dict[str, Any]
    ) -> Rows:
        """The rows of a table that a run has learnt from. Training has said all that there is to say of it."""
        cells = label_cells(table, trained, given, task_type, Remarks(strict=False))
        return table.rows(task_type.encode(cells.mapped(label_map)))

    def texts_again(self, table: Labelled, task_type: TaskType, trained: str) -> Rows:
        """The rows of such a table, among which are a run's dev rows. The run keeps their targets."""
        return table.unlabelled_rows()

    def hold_out(self, rows: Selection, share: float, seed: int, remarks: Remarks) -> np.ndarray:
        """Which of a training table's rows become its dev rows."""
        dev = self._held_out(rows, rows.units(), share, seed, remarks)
        if dev.sum() >= LEAST_OF_SHARE * share * len(rows):
            return dev
        parted = self._held_out(rows, split.Units.of(rows.named_units()), share, seed, remarks)
        if dev.sum() >= LEAST_OF_SHARE * parted.sum():
            return dev
        remarks.warnings.append(
            "Most classes hold only near-copies of one text, so those had to be split to have any dev rows."
            " The dev score says little about other texts: add rows that are worded otherwise."
        )
        return parted

    def _held_out(self, rows: Selection, units: split.Units, share: float, seed: int, remarks: Remarks) -> np.ndarray:
        unit = units.number
        needed = rows.needed()
        # The rows that `suggest` chose are not typical ones, so a score on them would say little about the rest.
        chosen = np.isin(unit, unit[_chosen_by_suggest(rows.table)[rows.chosen]])
        if chosen.any():
            typical = (~chosen).sum()
            if typical < LEAST_TYPICAL:
                remarks.warnings.append(
                    f"Only {typical} of the labelled rows were picked at random, so the dev rows include chosen ones."
                    " Those are not typical, so the dev score may mislead: label more rows that say 'at random'."
                )
            elif typical <= 2 * share * len(rows):
                remarks.notes.append(
                    "The dev rows are those that were picked at random: the chosen ones are not typical."
                )
                return ~chosen
            else:
                needed = chain(needed, [np.where(chosen, unit, -1)])
        return split.hold_out(units, rows.strata(), needed, share, seed)

    def refuse_too_few(self, task: TaskData, remarks: Remarks) -> None:
        """Refuse a task whose rows are too few to train on, or to score."""
        settings = task.settings
        if not len(task.train):
            raise TercetError(f"No training row is left for {task.name!r}. Raise max_rows.")
        few_labels = settings.classes is not None or settings.unlabelled is not None  # one row a class is then a start
        if not len(task.dev) and not settings.auxiliary and not few_labels:
            tied = f"rows of one {settings.group!r} and " if settings.group else ""
            remarks.refuse(
                f"No dev row can be held out for {task.name!r}, since {tied}repeated texts stay on one side and every"
                " class stays in training. Add rows, or give a dev table with --dev."
            )

    def reads(self, task: TaskData) -> str:
        """The task's columns, in words."""
        what = "pair" if task.is_pair else "text"
        kinds = [f"{feature.column!r} ({feature.holds})" for feature in task.input_spec.features]
        features = f", and the features {listed(kinds, 30)}" if kinds else ""
        return f"the {what} {quoted(task.input_spec.texts)}{features}; learns {quoted(task.settings.label)}"

    def spread(self, task: TaskData, rows: Rows) -> dict[str, Any]:
        """What `check` says of how the rows' targets are spread."""
        if task.type.labels:
            return {"classes": task.class_rows, "rare": audit.rare_classes(task)}
        return task.type.describe_targets(rows.targets)

    def lacks_labels(self, table: Table, task_type: TaskType, spec: InputSpec, label: str, given: list[str]) -> bool:
        """Whether a table has no labels for the task, and so can be measured only for drift."""
        try:
            texts = spec.find_in(table, given)[0]
        except TercetError:
            return True  # the table is for another task
        try:
            found = find_label(table, label, task_type, texts, Remarks())
        except NoLabel:
            return True
        return not has_label(table, found, task_type.voted).any()


def find_label(table: Table, trained: str, task_type: TaskType, texts: InputSpec, remarks: Remarks) -> str:
    """A new table's label column: the one of training, or else the only one whose values fit the type."""
    known = has_columns(table, [trained])
    if known and in_header(table, [trained]):
        return trained
    taken = all_names(table, texts.columns)
    fitting = []
    for column in column_statistics(table):
        if column.name not in taken and column.holds in ("numbers", "lists", "words"):
            known_rows = task_type.encode(column.cells).labelled.sum()
            if known_rows > 0.5 * column.filled.sum() and not column.named_as_id and column.named:
                fitting.append(column.name)
    if known and table.headers is None and (trained in fitting or len(fitting) != 1):
        return trained
    if len(fitting) == 1:
        remarks.notes.append(f"{table.name}: reading {fitting[0]!r} in place of {trained!r}.")
        return fitting[0]

    lacks = f"{table.name} lacks the label column that the model was trained on, {trained!r}, and"
    remedy = f"Name it with --label COL; the columns are {quoted(table.columns)}."
    if fitting:
        raise TercetError(f"{lacks} several columns could be it: {quoted(fitting)}. {remedy}")
    own = " Tercet's own predictions are not labels." if any(map(is_own, table.columns)) else ""
    raise NoLabel(f"No label column: {lacks} no other column fits it.{own} {remedy}")


def label_cells(labelled: Labelled, trained: str, given: str | None, task_type: TaskType, remarks: Remarks) -> Cells:
    """The cells of another table's label column: the one `given`, or else the one that stands for `trained`."""
    columns = [
        label_and_type(table, given)[0] if given else find_label(table, trained, task_type, texts, remarks)
        for table, texts in zip(labelled.tables, labelled.specs, strict=True)
    ]
    asked = label_and_type(labelled.tables[0], given)[1] if given else None
    if asked == VOTES and not task_type.exclusive:
        raise TercetError(f"Votes are for one class a row, and this task is {task_type.name}. Leave out :{VOTES}.")
    if asked == VOTES or task_type.voted:
        return labelled.votes(columns, task_type.labels, remarks.notes)
    return labelled.cells(columns, task_type.voting)


def _unknown_labels(task_type: TaskType, cells: Cells, where: str) -> list[str]:
    """None if no row has a known label: that is more likely the wrong column, or other names for the same classes."""
    targets = task_type.encode(cells)
    if not targets.unknown.any() or not targets.labelled.any():
        return []
    labels = type_of_column(cells, task_type.name, None, where).labels
    lacking = task_type.encode(Cells.of(pa.chunked_array([labels], cells.values.type))).unknown
    return [label for label, lacks in zip(labels, lacking, strict=True) if lacks]


def typical_rows(table: Labelled, targets: Targets, remarks: Remarks) -> Rows:
    """Take the labelled rows that a score may count. Those that `suggest` chose are harder than the rest of their pool.

    Args:
        table: Any labelled table.
        targets: Its targets.
        remarks: Where to say what was left out.

    Returns:
        The rows, less those that `suggest` did not pick at random.
    """
    chosen = _chosen_by_suggest(table) & targets.labelled
    if chosen.any():
        typical = (targets.labelled & ~chosen).sum()
        if not typical:
            raise TercetError(
                f"Every labelled row of {table.name} was chosen by suggest, so none is typical of new texts."
                f" Label the rows that say {AT_RANDOM!r}, or give another table."
            )
        remarks.notes.append(
            f"{table.name}: counting only the {counted(typical, 'row')} picked at random."
            f" The {chosen.sum():,} that suggest chose are not typical."
        )
    return table.rows(targets, ~chosen)


def _chosen_by_suggest(labelled: Labelled) -> np.ndarray:
    label = next(filter(None, (picked_label(table.columns) for table in labelled.tables)), None)
    if not label:
        return np.zeros(len(labelled), bool)
    tables = [with_column(table, label + PICKED) for table in labelled.tables]
    reasons = Labelled(tables, labelled.specs).cells([label + PICKED for _ in tables])
    return ~np.isin(reasons.values.to_pylist(), ["", AT_RANDOM])[reasons.index]
