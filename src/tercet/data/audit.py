"""What is wrong with a task's rows, short of stopping it from training."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tercet.data.identity import fingerprints
from tercet.data.task import Rows, TaskData
from tercet.data.task_types import Regression
from tercet.wording import on_lines, shortened

EXAMPLES = 5
RARE = 10  # a class with fewer rows is hard to learn and cannot be scored
SCORE_CONFLICT = 1.0  # scores of one input conflict when they are this many standard deviations apart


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
    return rows if own.all() else rows.take(np.flatnonzero(own))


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
    inputs = fingerprints(rows.texts, ordered=True)
    order = np.lexsort([rows.lines, inputs])
    starts = np.flatnonzero(np.append(True, np.diff(inputs[order]) != 0))
    sizes = np.diff(starts, append=len(order))
    targets = rows.targets[order].reshape(len(order), -1)
    spread = (np.maximum.reduceat(targets, starts) - np.minimum.reduceat(targets, starts)).max(axis=1)
    conflict = spread > (SCORE_CONFLICT * task.type.std if isinstance(task.type, Regression) else 0)

    def found(chosen: np.ndarray) -> Repeats:
        largest = np.flatnonzero(chosen)[np.lexsort([rows.lines[order[starts[chosen]]], -sizes[chosen]])[:EXAMPLES]]
        examples = [_example(task, rows, order[starts[group] :][: sizes[group]]) for group in largest]
        return Repeats(int(chosen.sum()), int(sizes[chosen].sum()), examples)

    return found(sizes > 1), found(conflict)


def _example(task: TaskData, rows: Rows, index: np.ndarray) -> dict[str, object]:
    text = " / ".join(" ".join(column[index[0]].as_py().split()) for column in rows.texts)
    labels = task.type.present(np.unique(rows.targets[index], axis=0)[:8])
    return {"text": shortened(text), "where": places(task, rows, index), "labels": labels}


def rare_classes(task: TaskData) -> dict[str, int]:
    return {label: rows for label, rows in task.class_rows.items() if rows < RARE}


def overlap(task: TaskData) -> int:
    """The number of dev rows whose input is also a training row's."""
    return 0 if task.split else int(np.isin(fingerprints(task.dev.texts), fingerprints(task.train.texts)).sum())


def byte_lengths(texts: list[pa.ChunkedArray]) -> np.ndarray:
    return np.sum([np.asarray(pc.binary_length(column)) for column in texts], axis=0)


def histogram(values: np.ndarray, whole: bool, bins: int = 10) -> dict[str, int]:
    """Counts in at most `bins` ranges of a round width, by the range's name."""
    low, high = float(values.min()), float(values.max())
    raw = max((high - low) / bins, 1.0 if whole else 1e-6)
    width = min(step for step in np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10(raw)) if step >= raw * 0.999)
    place = np.floor(values.astype(np.float64) / width + 1e-4).astype(np.int64)
    if not whole and place.max() > place.min():  # the top score closes the last range instead of opening one
        place = np.minimum(place, int(np.ceil(high / width - 1e-4)) - 1)
    counts = np.bincount(place - place.min())
    starts = (place.min() + np.arange(len(counts))) * width
    names = (f"{start:.7g} to {start + width - whole:.7g}" if width != whole else f"{start:.7g}" for start in starts)
    return dict(zip(names, counts.tolist(), strict=True))
