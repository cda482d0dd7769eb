"""Reading a run's texts again. A run keeps only where they came from, and a hash of each table."""

from collections.abc import Iterator
from contextlib import suppress
from functools import reduce
from itertools import groupby
from operator import add
from pathlib import Path
from typing import Any, Literal

import numpy as np

from tercet.data.identity import paired
from tercet.data.input_spec import InputSpec
from tercet.data.labelled import Labelled, Remarks, read_tables
from tercet.data.readers import reader_for
from tercet.data.rows import Rows, row_places
from tercet.errors import TercetError
from tercet.recipe.recipe import is_file_list
from tercet.recipe.settings import ExtraFile, ReadSettings
from tercet.runs.manifest import LearntTable, Task
from tercet.runs.run import Run
from tercet.schema.columns import with_column
from tercet.tables import Table


class SourceMissing(TercetError):
    """A table that the run learnt from has moved or changed, or was never a file."""

    def __init__(self, problem: str, option: str, changed: bool = False) -> None:
        remedy = "Train again on the table as it is now, or give" if changed else "Give"
        super().__init__(f"{problem} {remedy} the table as it was in training, with {option} FILE.")
        self.problem = problem


def reread(
    run: Run, task_name: str, role: Literal["train", "dev"], replacement: Any = None, option: str = "--source"
) -> Rows:
    """The dev rows, in the order of `run.rows`, or the training rows without any balancing copies.

    `replacement` is a table, or a list of files, that stands for whichever sources have the same hash.
    `option` is what the error tells the user to pass it with.
    """
    task, saved = run.manifest.tasks[task_name], run.rows(task_name)
    if not run.has_rows:
        raise SourceMissing(f"This model keeps no record of the rows of {task_name!r}.", option)
    if not (task.dev_rows if role == "dev" else task.train_rows):
        return Rows.of(task.input_spec.blanks(0), saved["targets"][:0])
    if role == "dev":
        needed = np.unique(saved["sources"]).tolist()
    else:
        needed = [index for index, source in enumerate(task.sources) if source.role in ("train", "extra")]
    if not needed:
        raise SourceMissing(f"The run does not say where the {role} rows of {task_name!r} came from.", option)
    tables = _labelled_tables(task)
    found = {index: _table(tables[index], replacement, option) for index in needed}
    dev_keys = _keys(row_places(saved["sources"], saved["lines"]), saved.get("held_out"))

    def keys(rows: Rows) -> np.ndarray:
        return _keys(rows.places, rows.fingerprints if "held_out" in saved else None)

    if role == "train":
        parts = [list(indices) for _, indices in groupby(needed, key=lambda index: _how_read(tables[index]))]
        rows = reduce(add, (_rows(tables[part[0]], [found[index] for index in part], part[0]) for part in parts))
        if not len(rows):
            raise SourceMissing(f"The training labels of {task_name!r} are now read as other classes.", option, True)
        return rows.filter(np.isin(rows.fingerprints, saved["trained"]) & ~np.isin(keys(rows), dev_keys))

    # The run keeps the dev rows' targets, which hold even if their cells would now be read another way.
    rows = reduce(add, (_texts(tables[index], found[index], index) for index in needed))
    order = np.argsort(keys(rows), kind="stable")
    dev = rows.take(order[np.searchsorted(keys(rows)[order], dev_keys).clip(max=len(rows) - 1)])
    if not np.array_equal(keys(dev), dev_keys):
        raise SourceMissing(f"The dev rows of {task_name!r} are no longer on the lines that they were on.", option)
    return dev.with_targets(saved["targets"])


def _keys(places: np.ndarray, prints: np.ndarray | None) -> np.ndarray:
    """What tells rows apart. One line may hold several of a search's pairs, and format 1 kept no fingerprints."""
    return places if prints is None else paired(places.view(np.uint64), prints)


def own_tables(task: Task) -> list[LearntTable]:
    """List the tables that a task was trained on in its own run.

    Args:
        task: The run's record of the task.

    Returns:
        The training tables, and then the extra ones.
    """
    if not task.train_rows:
        return []
    return [table for table in _labelled_tables(task) if table.source.role in ("train", "extra")]


def reread_tables(tables: list[LearntTable]) -> Iterator[tuple[LearntTable, Rows]]:
    """Read tables again as runs read them, passing over those that have moved or changed.

    Args:
        tables: The runs' records of the tables.

    Yields:
        Each table that is still as it was, and all its labelled rows, with the targets of its `type`.
    """
    for _, files in groupby(tables, key=_how_read):
        found = []
        for learnt in files:
            with suppress(SourceMissing):
                found.append((learnt, _table(learnt)))
        if not found:
            continue
        try:
            rows = _rows(found[0][0], [table for _, table in found], first=0)
        except TercetError:
            continue
        for place, (learnt, _) in enumerate(found):
            yield learnt, rows.filter(rows.sources == place)


def _how_read(learnt: LearntTable) -> tuple[Any, ...]:
    """What files share if they were read as one table. They must be so again: a text's votes may lie in several."""
    return learnt.source.role, learnt.reading, learnt.text, learnt.features, learnt.label, learnt.type


def _rows(learnt: LearntTable, tables: list[Table], first: int) -> Rows:
    """The labelled rows of files that were all read as `learnt` was. `first` is the first's place among the sources."""
    reading = _reading(learnt)
    given = reading.label[0] if len(reading.label) == 1 else None
    labelled = _as_one(learnt, tables, first)
    return reader_for(learnt.type).rows_again(labelled, learnt.type, learnt.label, given, reading.label_map)


def _texts(learnt: LearntTable, table: Table, index: int) -> Rows:
    """Every row of a file that may be a dev row."""
    labelled = _as_one(learnt, [table], index)
    return reader_for(learnt.type).texts_again(labelled, learnt.type, learnt.label).with_source(index)


def _as_one(learnt: LearntTable, tables: list[Table], first: int) -> Labelled:
    if learnt.source.role == "train":  # of several files, some may have no labels yet
        tables = [with_column(table, learnt.label) for table in tables]
    remarks = Remarks(strict=False)  # training has said it all already
    spec = InputSpec.of(learnt.text, learnt.features)
    return reader_for(learnt.type).other_table(tables, spec, _reading(learnt).text, remarks, first, learnt.group)


def _reading(learnt: LearntTable) -> ExtraFile:
    return ExtraFile(train=None, **learnt.reading)


def _labelled_tables(task: Task) -> list[LearntTable]:
    """The task's labelled sources, which come before its others, each with how it was read."""
    keys = task.settings
    own = {key: keys[key] for key in ReadSettings.model_fields if key in keys}
    readings = [own for source in task.sources if source.role in ("train", "dev")]
    for extra in keys.get("extra", []):
        files = len(extra["train"]) if is_file_list(extra["train"]) else 1
        readings += [{key: value for key, value in extra.items() if key != "train"}] * files
    return [
        LearntTable(
            source=source,
            reading=reading,
            text=task.text,
            features=task.features,
            label=task.label,
            group=keys.get("group"),
            type=task.type,
            classes={label: label for label in task.type.labels},
        )
        for source, reading in zip(task.sources, readings, strict=False)
    ]


def _table(learnt: LearntTable, replacement: Any = None, option: str = "--source") -> Table:
    reader = _reading(learnt)
    source = learnt.source
    specs = [*(reader.text or learnt.text), *(reader.label or [learnt.label])]
    offered = [] if replacement is None else read_tables(replacement, reader, specs, Remarks())
    for table in offered:
        if table.sha256() == source.sha256:
            return table
    if source.path is None:
        problem = f"The {source.role} table of {learnt.label!r} was held in memory, not in a file."
    elif not Path(source.path).exists():
        problem = f"{source.path} is no longer there."
    else:
        problem = f"{source.path} has changed since training."
        try:
            (table,) = read_tables(source.path, reader, specs, Remarks())
            if table.sha256() == source.sha256:
                return table
        except (TercetError, OSError) as error:
            problem = f"{source.path} cannot be read as it was in training ({error})."
    differs = f" The cells of {', '.join(table.name for table in offered)} differ from its." if offered else ""
    raise SourceMissing(problem + differs, option, changed=bool(source.path and Path(source.path).exists()))
