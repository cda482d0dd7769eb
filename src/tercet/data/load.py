"""From a recipe to its tasks' training and dev rows: everything before tokenising."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

import numpy as np
import pyarrow.compute as pc

from tercet.data import split
from tercet.data.classes import classes_of, with_column, with_label_column, with_names
from tercet.data.identity import fingerprints
from tercet.data.labelled import Labelled, Remarks, read_tables
from tercet.data.learnable import Label, training_label
from tercet.data.other_tables import label_cells, matched
from tercet.data.retrieval import retrieval_task
from tercet.data.task import Rows, Source, TaskData
from tercet.data.task_types import Multiclass, Regression, TaskType
from tercet.data.unlabelled import with_pool
from tercet.errors import TercetError
from tercet.recipe.recipe import Recipe, source_key
from tercet.recipe.settings import ExtraFile, Role, TaskSettings
from tercet.schema.columns import choose_columns, column_names, find_texts
from tercet.schema.labels import Targets
from tercet.schema.names import AT_RANDOM, PICKED, picked_label
from tercet.schema.nested import short_name
from tercet.tables import Table
from tercet.wording import counted, quoted

LEAST_TYPICAL = 10


@dataclass
class Entry:
    """One task as the recipe has it. It may name several labels."""

    number: int
    name: str | None
    settings: TaskSettings


@dataclass
class Selection:
    """Some rows of a table, with every label's targets."""

    table: Labelled
    task_types: list[TaskType]
    targets: list[Targets]
    chosen: np.ndarray

    @classmethod
    def of(cls, table: Labelled, labels: list[Label], targets: list[Targets]) -> "Selection":
        return cls(table, [label.type for label in labels], targets, np.any([own.labelled for own in targets], axis=0))

    def __len__(self) -> int:
        return int(self.chosen.sum())

    @cached_property
    def inputs(self) -> np.ndarray:
        return fingerprints(self.table.chosen_texts(self.chosen))

    def strata(self) -> list[np.ndarray]:
        return [
            split.strata(task_type, own)[self.chosen]
            for task_type, own in zip(self.task_types, self.targets, strict=True)
        ]

    def only(self, kept: np.ndarray) -> "Selection":
        """Narrowed by a mask over the chosen rows."""
        chosen = self.chosen.copy()
        chosen[self.chosen] = kept
        return replace(self, chosen=chosen)

    def capped(self, most: int | None, seed: int) -> "Selection":
        return self if most is None or len(self) <= most else self.only(split.cap(self.strata(), most, seed))

    def rows(self, label: int) -> Rows:
        return self.table.rows(self.targets[label], self.chosen)


def load_tasks(recipe: Recipe, strict: bool = True) -> list[TaskData]:
    """The recipe's tasks. With `strict` off, faults of the dev rows are warnings instead of errors."""
    seed = recipe.seed if recipe.data_seed is None else recipe.data_seed
    tables: dict[str, list[Entry]] = {}
    for number, (name, settings) in enumerate(recipe.task_settings().items()):
        tables.setdefault(_rows_key(number, settings), []).append(Entry(number, name, settings))
    tasks = [task for entries in tables.values() for task in _table_tasks(entries, seed, Remarks(strict))]
    names = [task.name for task in tasks]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise TercetError(f"Two tasks would be called {repeated[0]!r}. Give each label once, or name the tasks apart.")
    return sorted(tasks, key=lambda task: task.table)


def _rows_key(number: int, settings: TaskSettings) -> str:
    """Tasks on one table get one split: else each would train the encoder on the other's dev rows."""
    shared = {
        key: value for key, value in settings.pick(Role.DATA).items() if key not in settings.keys_for(Role.PER_LABEL)
    }
    return repr(
        shared | {"train": source_key(settings.train), "dev": source_key(settings.dev)} if settings.label else number
    )


def _table_tasks(entries: list[Entry], seed: int, remarks: Remarks) -> list[TaskData]:
    """One task for each label of a table."""
    if searches := [entry for entry in entries if entry.settings.retrieval]:
        return [retrieval_task(e.number, e.name, e.settings, seed, remarks) for e in searches]
    owners = [entry for entry in entries for _ in range(len(entry.settings.label) or 1)]
    settings = entries[0].settings.model_copy(update={"label": [s for entry in entries for s in entry.settings.label]})
    tables = read = read_tables(settings.train, settings, [*settings.text, *settings.label], remarks)
    sources, listed = _sources("train", tables), {e.number: classes_of(e.settings, tables, remarks) for e in entries}
    if (classes := listed[entries[0].number]) and len(owners) == 1:
        tables, settings = with_label_column(tables, settings, classes.names)
    text, asked, notes = choose_columns(tables[0], settings)
    remarks.notes += notes
    table = Labelled(tables, [text, *(find_texts(other, text, [])[0] for other in tables[1:])])
    names = [classes.names if (classes := listed[owner.number]) else [] for owner in owners]
    labels = [training_label(table, *label, remarks.strict, own) for label, own in zip(asked, names, strict=True)]

    train = Selection.of(table, labels, [label.targets for label in labels])
    held_out = settings.dev is None and len(train) > 0 and not all(entry.settings.auxiliary for entry in entries)
    if settings.dev is not None:
        specs = [*text, *(label.spec for label in labels)]
        other = matched(read_tables(settings.dev, settings, specs, remarks), text, [], len(sources), remarks)
        dev = Selection.of(other, labels, [_targets(other, label) for label in labels])
        sources += _sources("dev", other.tables)
    else:
        in_dev = _hold_out(train, settings, seed, remarks) if held_out else np.zeros(len(train), bool)
        train, dev = train.only(~in_dev), train.only(in_dev)
    trained, scored = train.capped(settings.max_rows, seed), dev.capped(settings.max_dev_rows, seed)
    for part, whole, what in ((trained, train, "training"), (scored, dev, "dev")):
        if part is not whole:
            remarks.notes.append(f"Using a seeded {len(part):,} of the {len(whole):,} {what} rows.")
    if settings.dev is not None and len(seen := scored.only(np.isin(scored.inputs, trained.inputs))):
        remarks.warnings.append(
            f"Training also has {len(seen):,} of the {counted(len(scored), 'dev row')}, which flatters the dev score:"
            f" {seen.table.where(seen.chosen)}."
        )

    tasks = []
    for entry in entries:
        indices = [index for index, owner in enumerate(owners) if owner is entry]
        own, own_sources = [labels[index] for index in indices], list(sources)
        extras = [_extra(extra, text, own, own_sources, dev, seed, remarks) for extra in entry.settings.extra]
        for place, (index, label) in enumerate(zip(indices, own, strict=True)):
            task = TaskData(
                name=entry.name if entry.name and len(own) == 1 else _task_name(tables[0], label.spec),
                settings=entry.settings.model_copy(update={"text": text, "label": [label.spec]}),
                type=label.type,
                train=sum((extra.rows(place) for extra in extras), trained.rows(index)),
                dev=scored.rows(index),
                sources=own_sources,
                split=held_out and len(dev) > 0,
                table=entry.number,
                skipped=label.skipped,
                unused=int((label.targets.labelled & train.chosen & ~trained.chosen).sum()),
                class_rows=label.class_rows,
                notes=list(dict.fromkeys(remarks.notes + label.remarks.notes)),
                warnings=list(dict.fromkeys(remarks.warnings + label.remarks.warnings)),
            )
            if classes := listed[entry.number]:
                task = with_names(task, classes)
            pools = [] if len(train) else read  # with no labels, the table is there for its texts
            if entry.settings.unlabelled is not None:
                pools = [*pools, *read_tables(entry.settings.unlabelled, entry.settings, text, Remarks())]
            if pools:
                task = with_pool(task, pools, np.concatenate([train.inputs, dev.inputs]), seed)
            tasks.append(_finished(task, seed, remarks.strict))
    return tasks


def _sources(role: str, tables: list[Table]) -> list[Source]:
    return [Source.of(role, table) for table in tables]


def _task_name(table: Table, spec: str) -> str:
    if len(column_names(table, spec)) > 1:
        return "labels"
    return spec if spec in table.columns else short_name(spec)


def _targets(table: Labelled, label: Label, given: str | None = None, extra: ExtraFile | None = None) -> Targets:
    """A label's targets in a dev or extra table."""
    cells = label_cells(table, label.spec, given, label.type, label.remarks)
    cells, remedy = (cells.mapped(extra.label_map), "rename the labels with label_map") if extra else (cells, "")
    return table.targets(label.type, cells, given or label.spec, label.remarks, remedy)[0]


def _hold_out(part: Selection, settings: TaskSettings, seed: int, remarks: Remarks) -> np.ndarray:
    groups = None
    if settings.group:
        groups = part.table.groups(settings.group)[part.chosen]
    needed: Iterable[np.ndarray] = (
        classes[part.chosen]
        for task_type, targets in zip(part.task_types, part.targets, strict=True)
        for classes in split.must_train(task_type, targets)
    )
    share = settings.dev_fraction or split.default_dev_share(len(part))
    unit = split.units(part.inputs, groups)
    # The rows that `suggest` chose are not typical ones, so a score on them would say little about the rest.
    if (chosen := np.isin(unit, unit[_chosen_by_suggest(part)])).any():
        if (typical := (~chosen).sum()) < LEAST_TYPICAL:
            remarks.warnings.append(
                f"Only {typical} of the labelled rows were picked at random, so the dev rows include chosen ones."
                " Those are not typical, so the dev score may mislead: label more rows that say 'at random'."
            )
        elif typical <= 2 * share * len(part):
            remarks.notes.append("The dev rows are those that were picked at random: the chosen ones are not typical.")
            return ~chosen
        else:
            needed = chain(needed, [np.where(chosen, unit, -1)])
    return split.hold_out(unit, part.strata(), needed, share, seed)


def _chosen_by_suggest(part: Selection) -> np.ndarray:
    if not (label := next(filter(None, (picked_label(table.columns) for table in part.table.tables)), None)):
        return np.zeros(len(part), bool)
    tables = [with_column(table, label + PICKED) for table in part.table.tables]
    reasons = Labelled(tables, part.table.specs).cells([label + PICKED] * len(tables))
    return ~np.isin(reasons.values.to_pylist(), ["", AT_RANDOM])[reasons.index[part.chosen]]


def _extra(
    extra: ExtraFile,
    text: list[str],
    labels: list[Label],
    sources: list[Source],
    dev: Selection,
    seed: int,
    remarks: Remarks,
) -> Selection:
    """The rows of an extra file that are not in dev. The file joins the sources."""
    if extra.label and len(extra.label) != len(labels):
        raise TercetError(f"An extra file needs one label for each of {quoted(label.spec for label in labels)}.")
    tables = read_tables(extra.train, extra, [*(extra.text or text), *extra.label], remarks)
    table = matched(tables, text, extra.text, len(sources), remarks)
    sources += _sources("extra", tables)
    given: list[str | None] = [*extra.label] or [None] * len(labels)
    targets = [_targets(table, label, spec, extra) for label, spec in zip(labels, given, strict=True)]
    whole = Selection.of(table, labels, targets)
    if extra.min_words:
        words = [pc.count_substring_regex(column, r"\S+").to_numpy() for column in table.chosen_texts(whole.chosen)]
        whole = whole.only(np.sum(words, axis=0) >= extra.min_words)
    in_dev = np.isin(whole.inputs, dev.inputs)
    part = whole.only(~in_dev).capped(extra.max_rows, seed)
    left_out = f", and left out {in_dev.sum():,} that dev has" if in_dev.any() else ""
    for label in labels:
        label.remarks.notes.append(f"Added {counted(len(part), 'training row')} from {table.name}{left_out}.")
    return part


def _finished(task: TaskData, seed: int, strict: bool) -> TaskData:
    settings = task.settings
    if not len(task.train):
        raise TercetError(f"No training row is left for {task.name!r}. Raise max_rows.")
    few = settings.classes is not None or settings.unlabelled is not None  # then one row a class is a fair start
    if not len(task.dev) and not settings.auxiliary and not few:
        tied = f"rows of one {settings.group!r} and " if settings.group else ""
        Remarks(strict, warnings=task.warnings).refuse(
            f"No dev row can be held out for {task.name!r}, since {tied}repeated texts stay on one side and every"
            " class stays in training. Add rows, or give a dev table with --dev."
        )
    if isinstance(task.type, Regression):
        task = replace(task, type=Regression.of(task.train.targets))
    if settings.balance:
        if not isinstance(task.type, Multiclass):
            raise TercetError(f"The key 'balance' fills up classes, but {task.name!r} is a {task.type.name} task.")
        before, task = len(task.train), replace(task, train=split.balanced(task.train, seed))
        task.notes.append(f"Balanced the classes with {len(task.train) - before:,} copies that lack some words.")
    return task
