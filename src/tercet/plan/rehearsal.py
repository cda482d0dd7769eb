"""Rows of the classes that a continued run keeps, read again from the tables that earlier runs learnt."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from tercet.data.rows import Rows
from tercet.data.task import Source, TaskData
from tercet.errors import TercetError
from tercet.runs.run import Run, is_run, open_run
from tercet.runs.sources import reread
from tercet.schema.cells import label_key

LEAST_ROWS = 20  # a class


def rehearsed(task: TaskData, labels: list[str], run: Run, name: str) -> TaskData:
    """The task with about as many rows of each of these classes as its others have, where they can still be found.
    Without them, nothing shows a new class where it ends. `name` is the run's name for the task."""
    most, places = rows_a_class(task.train.targets), task.type.labels.index
    wanted = {label_key(label): places(label) for label in labels}
    for earlier, rows in _learnt(run, name) if labels else []:
        targets = np.array([wanted.get(label_key(label), -1) for label in earlier.manifest.tasks[name].type.labels])
        rows = replace(rows, targets=targets[rows.targets], sources=np.full(len(rows), len(task.sources), np.int16))
        relabelled = np.isin(rows.fingerprints, (task.train + task.dev).fingerprints)
        for place in set(targets) - {-1}:
            if len(own := rows.take(np.flatnonzero((rows.targets == place) & ~relabelled)).sampled(most)):
                task = task.with_rows(own)
                del wanted[label_key(task.type.labels[place])]
        if count := int((task.train.sources == len(task.sources)).sum()):
            task = replace(task, sources=[*task.sources, Source("earlier", None, task.digest(rows), count)])
        if not wanted:
            break
    return task


def rows_a_class(targets: np.ndarray) -> int:
    """How many rows to rehearse of each class, beside rows with these targets."""
    return max(LEAST_ROWS, int(np.median(np.unique(targets, return_counts=True)[1])))


def _learnt(run: Run, name: str) -> Iterator[tuple[Run, Rows]]:
    """The training rows of a run, and of those that it continued, if their tables are still as they were."""
    passed, last = set(), run.manifest.tasks[name]
    while task := run.manifest.tasks.get(name):
        if task.type.name != last.type.name or task.is_pair != last.is_pair:  # another job, of the same name
            return
        with suppress(TercetError):
            yield run, reread(run, name, "train")
        if (before := run.manifest.encoder.name) in passed or not is_run(Path(before)):
            return
        passed.add(before)
        run = open_run(before)
