"""What a run descends from. A path is only where to look: whatever lies there counts if its content is the same."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tercet.errors import TercetError
from tercet.runs.manifest import EncoderRecord, LearntTable, Task
from tercet.runs.run import Run, is_run, open_run
from tercet.runs.sources import own_tables
from tercet.schema.cells import label_key


def learnt_tables(run: Run, name: str) -> list[LearntTable]:
    """List the tables that a task has learnt, in this run and in those that it continued.

    Args:
        run: The run.
        name: The task's name in it.

    Returns:
        Each table once, the latest first, with its labels mapped to the task's classes.
    """
    task = run.manifest.tasks[name]
    inherited = _unrecorded_tables(run, task) if task.lineage is None else task.lineage
    distinct: dict[tuple[str, ...], LearntTable] = {}
    for table in [*own_tables(task), *inherited]:
        distinct.setdefault((table.source.sha256, table.label, *table.text), table)
    return list(distinct.values())


def relabelled(tables: list[LearntTable], labels: list[str], old_classes: dict[str, Any]) -> list[LearntTable]:
    """Carry an earlier task's tables over to the task that continues it.

    Args:
        tables: The earlier task's tables.
        labels: The classes of the task that continues it.
        old_classes: That task's key of this name, as the plan resolved it.

    Returns:
        The tables, with renamed classes under their new names, and without the retired ones.
    """
    today = {label_key(label): label for label in labels}
    today |= {label_key(old): new for old, new in old_classes.items() if isinstance(new, str)}
    carried = []
    for table in tables:
        classes = {own: today[label_key(then)] for own, then in table.classes.items() if label_key(then) in today}
        carried.append(table.model_copy(update={"classes": classes}))
    return carried


def earlier_runs(encoder: EncoderRecord) -> Iterator[Run]:
    """Open the runs that an encoder was continued from, and that are still where and as they were.

    Args:
        encoder: A run's record of its encoder.

    Yields:
        The runs, the latest first.
    """
    for ancestor in encoder.ancestors:
        run = _opened(ancestor.folder)
        if run and run.manifest.weight_hashes == ancestor.weights:
            yield run


def published_model(encoder: EncoderRecord) -> str | None:
    """Find the published model that an encoder first came from.

    Args:
        encoder: A run's record of its encoder.

    Returns:
        Its hub name or its folder. None if the folder is gone, or holds a run.
    """
    name = encoder.origin_folder or encoder.origin or encoder.name
    folder = Path(name).expanduser()
    gone = encoder.origin_folder is not None and not folder.is_dir()
    return None if gone or is_run(folder) else name


def _unrecorded_tables(run: Run, task: Task) -> list[LearntTable]:
    """Formats 1 and 2 name only the parent's folder, as it was typed.

    A run keeps the fingerprints of all that its parent learnt, so the folder counts only if it has learnt no other
    row. It must also have learnt fewer, which ends the search where a run was continued in place.
    """
    parent = _opened(run.manifest.encoder.name)
    earlier = parent.manifest.tasks.get(task.name) if parent else None
    if not parent or not earlier or earlier.type.name != task.type.name or earlier.is_pair != task.is_pair:
        return []
    before = parent.rows(task.name)["trained"]
    since = run.rows(task.name)["trained"]
    if len(before) >= len(since) or not np.isin(before, since).all():
        return []
    return relabelled(learnt_tables(parent, task.name), task.type.labels, task.settings.get("old_classes", {}))


def _opened(folder: str) -> Run | None:
    try:
        return open_run(folder)
    except TercetError:
        return None
