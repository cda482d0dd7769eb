"""What is wrong with a task's rows, short of stopping it from training."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from tercet.data.inputs import Inputs
from tercet.data.rows import Rows
from tercet.data.task import TaskData
from tercet.wording import on_lines, shortened

# The number of examples that a finding lists. More make it longer to read.
EXAMPLES = 5
# A class with fewer rows than this is hard to learn and cannot be scored. More reports more classes as rare.
RARE = 10


@dataclass
class Repeats:
    """Inputs that occur more than once."""

    inputs: int
    rows: int
    examples: list[dict[str, object]]


def table_rows(task: TaskData) -> Rows:
    """The training table's own rows: the held-out ones too, and no extra rows or copies."""
    rows = task.train + task.dev if task.split else task.train
    own = np.array([source.role == "train" for source in task.sources])[rows.sources] & (rows.lines > 0)
    return rows.filter(own)


def places(task: TaskData, rows: Rows, index: np.ndarray, most: int = 8) -> str:
    """`lines 3 and 9`, with the files' names if the task has several."""
    found = []
    for source in np.unique(rows.sources[index]):
        lines = np.sort(rows.lines[index[rows.sources[index] == source]])
        name = f"{Path(task.sources[source].path or task.sources[source].role).name}, " if len(task.sources) > 1 else ""
        found.append(name + on_lines(lines, most))
    return "; ".join(found)


def repeats(task: TaskData, rows: Rows) -> tuple[Repeats, Repeats]:
    """The inputs that recur, and those of them whose labels disagree. A swapped pair is another input."""
    inputs = rows.inputs.ordered_fingerprints
    order = np.lexsort([rows.lines, inputs])
    starts = np.flatnonzero(np.append(True, np.diff(inputs[order]) != 0))
    sizes = np.diff(starts, append=len(order))
    targets = rows.targets[order].reshape(len(order), -1)
    spread = (np.maximum.reduceat(targets, starts) - np.minimum.reduceat(targets, starts)).max(axis=1)
    conflict = task.type.conflicts(spread)

    def found(chosen: np.ndarray) -> Repeats:
        largest = np.flatnonzero(chosen)[np.lexsort([rows.lines[order[starts[chosen]]], -sizes[chosen]])[:EXAMPLES]]
        examples = [_example(task, rows, order[starts[group] :][: sizes[group]]) for group in largest]
        return Repeats(int(chosen.sum()), int(sizes[chosen].sum()), examples)

    return found(sizes > 1), found(conflict)


def _example(task: TaskData, rows: Rows, index: np.ndarray) -> dict[str, object]:
    text = " / ".join(" ".join(column[index[0]].as_py().split()) for column in rows.inputs.texts)
    labels = task.type.present(np.unique(rows.targets[index], axis=0)[:8])
    return {"text": shortened(text), "where": places(task, rows, index), "labels": labels}


def rare_classes(task: TaskData) -> dict[str, int]:
    return {label: rows for label, rows in task.class_rows.items() if rows < RARE}


def overlap(task: TaskData) -> int:
    """The number of dev rows whose input is also a training row's."""
    return 0 if task.split else int(np.isin(task.dev.fingerprints, task.train.fingerprints).sum())


def byte_lengths(inputs: Inputs) -> np.ndarray:
    return np.sum([np.asarray(pc.binary_length(column)) for column in inputs.texts], axis=0)
