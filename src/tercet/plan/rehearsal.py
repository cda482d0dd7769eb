"""Rows of the classes that a continued run keeps, read again from the tables that earlier runs learnt."""

from dataclasses import replace

import numpy as np

from tercet.data.features import still_read
from tercet.data.task import Source, TaskData
from tercet.runs.manifest import LearntTable
from tercet.runs.sources import reread_tables

LEAST_ROWS = 20  # a class


def rehearsed(task: TaskData, labels: list[str], tables: list[LearntTable], learnt: np.ndarray) -> TaskData:
    """Add rows of classes that the table lacks. Without them, nothing shows a new class where it ends.

    Args:
        task: The task, with those classes among its labels.
        labels: The classes to find rows of.
        tables: Those that were learnt before, the latest first, with their labels as the task names them.
        learnt: The fingerprints of the rows that were learnt.

    Returns:
        The task with about as many rows of each class as its others have, from the latest tables that are still as
        they were.
    """
    if not task.type.exclusive:  # several labels may come together, and old rows know no new ones
        return task
    most = rows_a_class(task.train.targets)
    wanted = {label: most for label in task.type.labels if label in labels}  # the rows still to find
    # A row that a later table has too may have been given another label there.
    superseded = np.concatenate([task.train.fingerprints, task.dev.fingerprints])
    for table, rows in reread_tables(tables if wanted else []):
        rows = rows.with_source(len(task.sources))
        usable = np.isin(rows.fingerprints, learnt) & ~np.isin(rows.fingerprints, superseded)
        superseded = np.concatenate([superseded, rows.fingerprints])
        if not still_read(table.features, task.settings.features):  # they count as blanks
            rows = replace(rows, inputs=rows.inputs.with_features(None))
        before = len(task.train)
        for label in [label for label, count in wanted.items() if count]:
            places = [place for place, own in enumerate(table.type.labels) if table.classes.get(own) == label]
            found = rows.filter(usable & np.isin(rows.targets, places)).sampled(wanted[label])
            if len(found):
                task = task.with_rows(found.with_targets(np.full_like(found.targets, task.type.labels.index(label))))
                wanted[label] -= len(found)
        if added := len(task.train) - before:
            task = replace(task, sources=[*task.sources, Source("earlier", None, table.source.sha256, added)])
        if not any(wanted.values()):
            break
    return task


def without_rows(task: TaskData) -> list[str]:
    """The task's classes that no training row has. A class's name is no row."""
    if not task.type.labels:
        return []
    counts = task.type.counts(task.labelled.targets)
    return [label for label, count in zip(task.type.labels, counts, strict=True) if not count]


def rows_a_class(targets: np.ndarray) -> int:
    """How many rows to rehearse of each class, beside rows with these targets."""
    return max(LEAST_ROWS, int(np.median(np.unique(targets, return_counts=True)[1])))
