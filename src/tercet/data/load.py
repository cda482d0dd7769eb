"""From a recipe to its tasks' training and dev rows: everything before tokenising."""

from dataclasses import dataclass

import numpy as np

from tercet.data import split
from tercet.data.balance import balanced
from tercet.data.cells import label_key
from tercet.data.columns import column_names, label_and_kind, resolve
from tercet.data.identity import fingerprints
from tercet.data.infer import choose_label, choose_texts
from tercet.data.kinds import Classes, Kind, Labels, Score
from tercet.data.labelled import Labelled, Remarks, label_cells, labelled_rows, mapped, matched, read_tables
from tercet.data.labels import Targets, build_kind, kind_of
from tercet.data.profile import profile
from tercet.data.tables import Table
from tercet.data.task import Rows, Source, TaskData
from tercet.data.wording import counted, quoted
from tercet.errors import TercetError
from tercet.recipe.recipe import Recipe
from tercet.recipe.settings import ExtraFile, TaskSettings

__all__ = ["fingerprints", "labelled_rows", "load_tasks"]


@dataclass
class Label:
    """One label of a table, on every row that has text."""

    spec: str
    kind: Kind
    targets: Targets
    skipped: int
    remarks: Remarks


def load_tasks(recipe: Recipe, strict: bool = True) -> list[TaskData]:
    """The recipe's tasks. With `strict` off, dev labels that training lacks are a warning instead of an error."""
    seed = recipe.seed if recipe.data_seed is None else recipe.data_seed
    tasks: list[TaskData] = []
    for number, (name, settings) in enumerate(recipe.task_settings().items()):
        tasks += _table_tasks(name, settings, number, seed, Remarks(strict))
    names = [task.name for task in tasks]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise TercetError(f"Two tasks would be called {repeated[0]!r}. Give each label once, or name the tasks apart.")
    return tasks


def _table_tasks(name: str | None, settings: TaskSettings, number: int, seed: int, remarks: Remarks) -> list[TaskData]:
    """One task for each label of a table, on one split."""
    tables = read_tables(settings.train, settings, [*settings.text, *settings.label], remarks)
    text, asked = _columns(tables[0], settings, remarks)
    train = matched(tables, text, text if settings.text else [], 0, remarks)
    labels = [_label(train, spec, kind, remarks.strict) for spec, kind in asked]
    sources = _sources("train", tables)

    in_train = np.any([label.targets.labelled for label in labels], axis=0)
    levels = [split.strata(label.kind, label.targets) for label in labels]
    held_out = settings.dev is None and not settings.auxiliary
    dev, dev_targets, dev_levels = train, [label.targets for label in labels], levels
    in_dev = _hold_out(train, labels, in_train, levels, settings, seed) if held_out else np.zeros(len(train), bool)
    in_train &= ~in_dev
    if settings.dev is not None:
        specs = [*text, *(label.spec for label in labels)]
        dev = matched(read_tables(settings.dev, settings, specs, remarks), text, [], len(sources), remarks)
        sources += _sources("dev", dev.tables)
        dev_targets = [_targets(dev, label, None, {}) for label in labels]
        dev_levels = [split.strata(label.kind, targets) for label, targets in zip(labels, dev_targets, strict=True)]
        in_dev = np.any([targets.labelled for targets in dev_targets], axis=0)
    usable, all_dev = in_train, in_dev
    in_train = split.cap(in_train, levels, settings.max_rows, seed)
    in_dev = split.cap(in_dev, dev_levels, settings.max_dev_rows, seed)
    for chosen, whole, what in ((in_train, usable, "training"), (in_dev, all_dev, "dev")):
        if chosen is not whole:
            remarks.notes.append(f"Using a seeded {chosen.sum():,} of the {whole.sum():,} {what} rows.")

    rows = [train.rows(label.targets, in_train) for label in labels]
    if settings.dev is not None or settings.extra:
        dev_inputs = fingerprints(dev.chosen_texts(all_dev))
    if settings.dev is not None:
        seen = np.zeros(len(dev), bool)
        seen[all_dev] = np.isin(dev_inputs, fingerprints(train.chosen_texts(in_train)))
        if (seen := seen & in_dev).any():
            remarks.warnings.append(
                f"{counted(seen.sum(), 'dev row')} of {in_dev.sum():,} also in training, which flatters the dev score:"
                f" {dev.where(seen)}."
            )
    for extra in settings.extra:
        added = _extra_rows(extra, text, labels, sources, dev_inputs, seed, remarks)
        rows = [own + more for own, more in zip(rows, added, strict=True)]

    tasks = []
    for label, own, targets in zip(labels, rows, dev_targets, strict=True):
        task = TaskData(
            name=name if name and len(labels) == 1 else _task_name(tables[0], label.spec),
            settings=settings.model_copy(update={"text": text, "label": [label.spec]}),
            kind=Score.of(own.targets) if isinstance(label.kind, Score) and len(own) else label.kind,
            train=own,
            dev=dev.rows(targets, in_dev),
            sources=sources,
            split=held_out,
            table=number,
            skipped=label.skipped,
            notes=list(dict.fromkeys(remarks.notes + label.remarks.notes)),
            warnings=list(dict.fromkeys(remarks.warnings + label.remarks.warnings)),
        )
        tasks.append(_finished(task, seed, remarks.strict))
    return tasks


def _sources(role: str, tables: list[Table]) -> list[Source]:
    return [Source(role, table.path and str(table.path.resolve()), table.sha256(), len(table)) for table in tables]


def _task_name(table: Table, spec: str) -> str:
    return spec if len(column_names(table, spec)) == 1 else "labels"


def _columns(table: Table, settings: TaskSettings, remarks: Remarks) -> tuple[list[str], list[tuple[str, str | None]]]:
    """The text columns, and each label with the kind asked for: as given, or else worked out."""
    if len(settings.text) > 2:
        raise TercetError("A task reads one text or a pair, so give --text once or twice. --text A+B joins columns.")
    text = [resolve(table, spec) for spec in settings.text]
    labels = [label_and_kind(table, spec) for spec in settings.label]
    group = column_names(table, settings.group) if settings.group else []

    def names(specs: list[str]) -> set[str]:
        return {name for spec in specs for name in column_names(table, spec)}

    label_names = names([spec for spec, _ in labels])
    if both := names(text) & label_names:
        raise TercetError(f"{quoted(sorted(both))} of {table.name} cannot be both the text and the label.")
    columns = [] if text and labels else profile(table)
    if not text:
        free = [column for column in columns if column.name not in label_names]
        text, notes = choose_texts(free, table.name, labelled=not labels)
        remarks.notes += notes
    if not labels:
        texts = [column for column in columns if column.name in names(text)]
        others = [column for column in columns if column not in texts and column.name not in group]
        label, notes = choose_label(others, texts, table.name)
        labels = [(label, None)]
        remarks.notes += notes
    return text, labels


def _label(train: Labelled, spec: str, asked: str | None, strict: bool) -> Label:
    remarks, where = Remarks(strict), f"{spec!r} of {train.name}"
    cells = label_cells(train, spec, spec if train.tables[0].headers is None else None, None, remarks)
    types = {table.types.get(spec) for table in train.tables}
    kind = build_kind(cells, asked, types.pop() if len(types) == 1 else None, where)
    targets, skipped = train.targets(kind, cells, spec, remarks)
    if not asked and "whole" in (reason := kind_of(cells)[1]) and kind.size != 2:
        read, other = ("scores", Classes.name) if isinstance(kind, Score) else ("classes", Score.name)
        remarks.notes.append(f"{spec!r} holds {reason}, read as {read}. If not, give --label '{spec}:{other}'.")
    if isinstance(kind, Score):
        if np.ptp(scores := targets.values[targets.labelled]) == 0:
            raise TercetError(f"{where} is {scores[0]:g} in every row. Training needs scores that differ.")
    elif kind.size < (2 if isinstance(kind, Classes) else 1):
        raise TercetError(
            f"{where} has one class only, {quoted(kind.labels) or 'the empty one'}. Training needs at least two:"
            " add rows of another class, or name another column with --label COL."
        )
    elif len(lone := np.flatnonzero(kind.counts(targets.values[targets.labelled]) == 1)):
        rows = np.isin(targets.values, lone) if isinstance(kind, Classes) else targets.values[:, lone].any(axis=1)
        remarks.warnings.append(
            f"One row is too few to learn {quoted((kind.labels[index] for index in lone), 8)} from:"
            f" {train.where(rows & targets.labelled)}."
        )
    return Label(spec, kind, targets, skipped, remarks)


def _targets(labelled: Labelled, label: Label, given: str | None, label_map: dict) -> Targets:
    """A label's targets in a dev or extra table."""
    cells = mapped(label_cells(labelled, label.spec, given, label.kind, label.remarks), label_map)
    return labelled.targets(label.kind, cells, given or label.spec, label.remarks)[0]


def _hold_out(
    train: Labelled,
    labels: list[Label],
    usable: np.ndarray,
    levels: list[np.ndarray],
    settings: TaskSettings,
    seed: int,
) -> np.ndarray:
    groups = None
    if settings.group:
        cells = train.cells([resolve(table, settings.group) for table in train.tables])
        keys = np.array([label_key(value) for value in cells.values.to_pylist()], object)
        groups = np.where(keys == "", -1, np.unique(keys, return_inverse=True)[1])[cells.index][usable]
    unit = split.units(fingerprints(train.chosen_texts(usable)), groups)
    needed = []
    for label in labels:
        values, labelled = label.targets.values[usable], label.targets.labelled[usable]
        if isinstance(label.kind, Labels):
            needed += [np.where(column > 0, 0, -1) for column in values.T if column.any()]
        else:
            needed.append(np.where(labelled, values if isinstance(label.kind, Classes) else 0, -1))
    share = settings.dev_fraction or split.default_dev_share(len(unit))
    in_dev = np.zeros(len(train), bool)
    in_dev[usable] = split.hold_out(unit, [level[usable] for level in levels], needed, share, seed)
    return in_dev


def _extra_rows(
    extra: ExtraFile,
    text: list[str],
    labels: list[Label],
    sources: list[Source],
    dev_inputs: np.ndarray,
    seed: int,
    remarks: Remarks,
) -> list[Rows]:
    """Each label's rows from an extra file, which joins the sources."""
    if extra.label and len(extra.label) != len(labels):
        raise TercetError(f"An extra file needs one label for each of {quoted(label.spec for label in labels)}.")
    tables = read_tables(extra.train, extra, [*(extra.text or text), *extra.label], remarks)
    labelled = matched(tables, text, extra.text, len(sources), remarks)
    sources += _sources("extra", tables)
    given: list[str | None] = [*extra.label] or [None] * len(labels)
    targets = [_targets(labelled, label, spec, extra.label_map) for label, spec in zip(labels, given, strict=True)]
    in_dev = np.isin(fingerprints(labelled.texts), dev_inputs)
    chosen = np.any([own.labelled for own in targets], axis=0) & ~in_dev
    levels = [split.strata(label.kind, own) for label, own in zip(labels, targets, strict=True)]
    chosen = split.cap(chosen, levels, extra.max_rows, seed)
    left_out = f", and left out {in_dev.sum():,} that are in dev" if in_dev.any() else ""
    remarks.notes.append(f"Added {counted(chosen.sum(), 'training row')} from {labelled.name}{left_out}.")
    return [labelled.rows(own, chosen) for own in targets]


def _finished(task: TaskData, seed: int, strict: bool) -> TaskData:
    settings, remarks = task.settings, Remarks(strict, task.notes, task.warnings)
    if not len(task.train):
        raise TercetError(f"No training row is left for {task.name!r}. Raise max_rows.")
    if not len(task.dev) and not settings.auxiliary:
        tied = f"rows of one {settings.group!r} and " if settings.group else ""
        remarks.refuse(
            f"No dev row can be held out for {task.name!r}, since {tied}repeated texts stay on one side and every"
            " class stays in training. Add rows, or give a dev table with --dev."
        )
    if settings.balance:
        if not isinstance(task.kind, Classes):
            raise TercetError(f"`balance` fills up classes, but {task.name!r} is a {task.kind.name} task.")
        before, task.train = len(task.train), balanced(task.train, seed)
        task.notes.append(f"Balanced the classes with {len(task.train) - before:,} copies that lack some words.")
    return task
