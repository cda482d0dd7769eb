"""From a recipe to its tasks' training and dev rows: everything before tokenising."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow.compute as pc

from tercet.data import split
from tercet.data.classes import Classes, names_need_own_texts, with_names
from tercet.data.groups import near_any, only_named
from tercet.data.labelled import Label, Remarks, Selection, read_tables
from tercet.data.latest import drift_hint, hold_out_latest
from tercet.data.near_copies import FEW_NEAR_COPIES
from tercet.data.other_columns import OtherColumns
from tercet.data.readers import training_reader
from tercet.data.task import Source, TaskData
from tercet.data.task_types import Multiclass
from tercet.data.unlabelled import with_pool
from tercet.data.weights import count_weighted_rows, weighted, with_mean_of_one
from tercet.errors import TercetError
from tercet.recipe.recipe import Recipe, source_key
from tercet.recipe.settings import ExtraFile, Role, TaskSettings
from tercet.schema.columns import has_columns, resolve
from tercet.tables import Table
from tercet.wording import counted, quoted


@dataclass
class Entry:
    """One task as the recipe has it. It may name several labels."""

    number: int
    name: str | None
    settings: TaskSettings
    classes: Classes | None = None  # as the user listed them


def load_tasks(recipe: Recipe, strict: bool = True) -> list[TaskData]:
    """The recipe's tasks. With `strict` off, faults of the dev rows are warnings instead of errors."""
    seed = recipe.seed if recipe.data_seed is None else recipe.data_seed
    tables: dict[str, list[Entry]] = {}
    for number, (name, settings) in enumerate(recipe.task_settings().items()):
        tables.setdefault(_rows_key(number, settings), []).append(Entry(number, name, settings))
    tasks = [task for entries in tables.values() for task in _Loader(entries, seed, Remarks(strict)).tasks()]
    names = [task.name for task in tasks]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise TercetError(f"Two tasks would be called {repeated[0]!r}. Give each label once, or name the tasks apart.")
    return sorted(tasks, key=lambda task: task.table)


def _rows_key(number: int, settings: TaskSettings) -> str:
    """Tasks on one table get one split: else each would train the encoder on the other's dev rows."""
    if not settings.label:
        return repr(number)
    own = settings.keys_for(Role.PER_LABEL)
    shared = {key: value for key, value in settings.pick(Role.DATA).items() if key not in own}
    return repr(shared | {"train": source_key(settings.train), "dev": source_key(settings.dev)})


class _Loader:
    """One training table, its split, and a task for each of its labels."""

    def __init__(self, entries: list[Entry], seed: int, remarks: Remarks) -> None:
        self.entries = entries
        self.seed = seed
        self.remarks = remarks
        every_label = [spec for entry in entries for spec in entry.settings.label]
        self.settings = settings = entries[0].settings.model_copy(update={"label": every_label})
        self.reader = training_reader(settings)

        self.tables = read_tables(
            settings.train, settings, [*(settings.text or self.reader.usual), *every_label], remarks
        )
        self.sources = _sources("train", self.tables)
        for entry in entries:
            entry.classes = self.reader.classes(entry.settings, self.tables, remarks)
        self.owners = [entry for entry in entries for _ in range(len(entry.settings.label) or 1)]  # of each label
        listed = [owner.classes for owner in self.owners]
        self.table, self.labels = self.reader.training_table(self.tables, settings, listed, remarks)
        self.spec = self.table.specs[0]

        labelled = Selection.of(self.table, self.labels, [label.targets for label in self.labels])
        labelled = weighted(labelled, settings.row_weight, remarks)
        count_weighted_rows(labelled, self.labels)
        scored_at_all = not all(entry.settings.auxiliary for entry in entries)
        self.held_out = settings.dev is None and len(labelled) > 0 and scored_at_all
        self.train, self.dev = self._split(labelled)
        self.trained = self._capped(self.train, settings.max_rows, "training")
        self.scored = self._capped(self.dev, settings.max_dev_rows, "dev")
        self._warn_of_overlap()
        if self.held_out:
            remarks.notes += labelled.what_is_grouped(self.dev)

    def _split(self, labelled: Selection) -> tuple[Selection, Selection]:
        """The training rows and the dev rows, before any cap."""
        settings = self.settings
        if settings.dev is not None:
            if settings.time:
                raise TercetError("--time holds out the latest rows, and --dev gives other dev rows. Leave one out.")
            expected = [*self.spec.columns, *(label.spec for label in self.labels)]
            tables = read_tables(settings.dev, settings, expected, self.remarks)
            if settings.group and not any(has_columns(table, [settings.group]) for table in tables):
                self._require_group()
            dev = self._other_rows(tables, self.labels, None, len(self.sources))
            self.sources += _sources("dev", tables)
            return labelled, dev
        in_dev = np.zeros(len(labelled), bool)
        if self.held_out:
            self._require_group()
            share = settings.dev_fraction or split.default_dev_share(len(labelled))
            if settings.time:
                in_dev = hold_out_latest(labelled, settings.time, share, self.remarks)
            else:
                in_dev = self.reader.hold_out(labelled, share, self.seed, self.remarks)
                if hint := drift_hint(labelled):
                    self.remarks.notes.append(hint)
            if not labelled.decided.all():  # a group in which all votes tie would be neither learnt nor scored
                in_dev &= np.isin(labelled.groups, labelled.groups[labelled.decided])
        return labelled.only(~in_dev), labelled.only(in_dev)

    def _require_group(self) -> None:
        """Refuse a column of groups that the training tables lack. Other tables may lack it."""
        if group := self.settings.group:
            for table in self.tables:
                resolve(table, group)

    def _other_rows(self, tables: list[Table], labels: list[Label], extra: ExtraFile | None, first: int) -> Selection:
        """The labelled rows of dev tables, or of an extra file's."""
        given_text = extra.text if extra else []
        table = self.reader.other_table(tables, self.spec, given_text, self.remarks, first, self.settings.group)
        label_map = extra.label_map if extra else None
        targets = []
        for place, label in enumerate(labels):
            given = extra.label[place] if extra and extra.label else None
            targets.append(self.reader.targets(table, label.type, label.spec, given, label.remarks, label_map))
        return Selection.of(table, labels, targets)

    def _capped(self, rows: Selection, most: int | None, role: str) -> Selection:
        part = rows.capped(most, self.seed)
        if part is not rows:
            self.remarks.notes.append(f"Using a random {len(part):,} of the {len(rows):,} {role} rows.")
        return part

    def _warn_of_overlap(self) -> None:
        if self.settings.dev is None:
            return
        same = np.isin(self.scored.fingerprints, self.trained.fingerprints)
        seen = self.scored.only(same)
        if len(seen):
            self.remarks.warnings.append(
                f"Training also has {len(seen):,} of the {counted(len(self.scored), 'dev row')},"
                f" which inflates the dev score: {seen.table.where(seen.chosen)}."
            )
        alike = near_any(self.scored.inputs.texts, self.trained.inputs.texts) & ~only_named(self.scored.inputs)
        near = self.scored.only(alike & ~same)
        if len(near):
            said = self.remarks.warnings if len(near) > FEW_NEAR_COPIES * len(self.scored) else self.remarks.notes
            said.append(
                f"Training has near-copies of {len(near):,} of the {counted(len(self.scored), 'dev row')},"
                f" which may inflate the dev score: {near.table.where(near.chosen)}."
            )

    def tasks(self) -> list[TaskData]:
        return [task for entry in self.entries for task in self._entry_tasks(entry)]

    def _entry_tasks(self, entry: Entry) -> list[TaskData]:
        indices = [index for index, owner in enumerate(self.owners) if owner is entry]
        labels = [self.labels[index] for index in indices]
        sources = list(self.sources)
        extras = [self._extra(extra, labels, sources) for extra in entry.settings.extra]
        resolved = {"text": self.spec.columns, "features": list(map(str, self.spec.features)) or None}
        tasks = []
        for place, (index, label) in enumerate(zip(indices, labels, strict=True)):
            train = sum((extra.rows(place) for extra in extras), self.trained.rows(index))
            dev = self.scored.scored_rows(index)
            if any(rows.weights is not None for rows in (self.trained, *extras)):
                train, dev = with_mean_of_one(train, dev)
            task = TaskData(
                name=entry.name if entry.name and len(labels) == 1 else label.name,
                settings=entry.settings.model_copy(update=resolved | {"label": [label.spec]}),
                type=label.type,
                train=train,
                dev=dev,
                sources=sources,
                split=self.held_out and len(self.dev) > 0,
                table=entry.number,
                skipped=self.table.total - int(label.targets.for_training().labelled.sum()) - label.negatives,
                further_pairs=self.table.further_pairs - label.negatives,
                further_votes=self.table.further_votes,
                unused=int((label.targets.labelled & self.train.chosen & ~self.trained.chosen).sum()),
                class_rows=label.class_rows,
                other_columns=self._other_columns(index),
                notes=list(dict.fromkeys(self.remarks.notes + label.remarks.notes)),
                warnings=list(dict.fromkeys(self.remarks.warnings + label.remarks.warnings)),
            )
            if entry.classes:
                task = with_names(task, entry.classes)
            tasks.append(self._finished(self._with_unlabelled(task)))
        return tasks

    def _other_columns(self, label: int) -> OtherColumns | None:
        if self.settings.retrieval or not len(self.trained):
            return None
        taken = [*self.spec.columns, *self.spec.feature_columns, *(own.spec for own in self.labels)]
        taken += filter(None, [self.settings.group, self.settings.time, self.settings.row_weight])
        return OtherColumns.of(self.tables[0], self.trained.rows(label), taken)

    def _extra(self, extra: ExtraFile, labels: list[Label], sources: list[Source]) -> Selection:
        """The rows of an extra file that are not in dev. The file joins the sources."""
        if extra.label and len(extra.label) != len(labels):
            raise TercetError(f"An extra file needs one label for each of {quoted(label.spec for label in labels)}.")
        tables = read_tables(extra.train, extra, [*(extra.text or self.spec.columns), *extra.label], self.remarks)
        rows = weighted(self._other_rows(tables, labels, extra, len(sources)), extra.row_weight, self.remarks)
        sources += _sources("extra", tables)
        if extra.min_words:
            words = [pc.count_substring_regex(column, r"\S+").to_numpy() for column in rows.inputs.texts]
            rows = rows.only(np.sum(words, axis=0) >= extra.min_words)
        in_dev = np.isin(rows.keys, self.dev.keys) | (
            near_any(rows.key_texts, self.dev.key_texts) & ~only_named(rows.inputs)
        )
        added = rows.only(~in_dev).capped(extra.max_rows, self.seed)
        left_out = f", and left out {in_dev.sum():,} that dev has" if in_dev.any() else ""
        for label in labels:
            label.remarks.notes.append(f"Added {counted(len(added), 'training row')} from {rows.table.name}{left_out}.")
        return added

    def _with_unlabelled(self, task: TaskData) -> TaskData:
        pools = list(self.tables) if not len(self.train) or names_need_own_texts(task) else []
        if task.settings.unlabelled is not None:
            pools += read_tables(task.settings.unlabelled, task.settings, self.spec.columns, Remarks())
        if not pools:
            return task
        return with_pool(task, pools, np.concatenate([self.train.fingerprints, self.dev.fingerprints]), self.seed)

    def _finished(self, task: TaskData) -> TaskData:
        self.reader.refuse_too_few(task, Remarks(self.remarks.strict, warnings=task.warnings))
        task = replace(task, type=task.type.fitted(task.train.targets))
        if not task.settings.balance:
            return task
        if not isinstance(task.type, Multiclass):
            raise TercetError(f"The key 'balance' fills up classes, but {task.name!r} is a {task.type.name} task.")
        balanced = split.balanced(task.train, self.seed)
        task.notes.append(f"Balanced the classes with {len(balanced) - len(task.train):,} copies that lack some words.")
        return replace(task, train=balanced)


def _sources(role: str, tables: list[Table]) -> list[Source]:
    return [Source.of(role, table) for table in tables]
