"""Whether an export answers as its run does, and what the check found, as a record and as a table."""

import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from rich import box
from rich.table import Table

from tercet import console
from tercet.data.inputs import Inputs
from tercet.data.rows import Rows
from tercet.data.task_types import Retrieval
from tercet.metrics.scores import lower_is_better, metric
from tercet.neighbours.ranker import Collection, Embed
from tercet.recipe.load import BUNDLED
from tercet.runs.manifest import Task
from tercet.tables import read_table

Outputs = Callable[[Inputs], np.ndarray]
Embedders = Callable[[], tuple[Embed, Embed]]  # loads what gives the run's vectors, and what gives the export's

# Differences are in probability, or in standard deviations of a score.
EXACT = 1e-3
# The largest mean difference that an int8 export may have. More accepts coarser exports.
INT8_MEAN = 0.05
# The most that an int8 export may lose of the main metric. It is widened on fewer than 1,000 rows.
INT8_LOSS = 0.01
# The rows that are also run one at a time, to show that batching changes nothing. More take longer.
ALONE_ROWS = 8


@dataclass
class Agreement:
    rows: int
    same: float | None  # the share of rows with the same label or labels; None for scores
    mean_difference: float
    largest_difference: float
    batch_difference: float  # the largest, between a row's answers alone and among the others
    metric: str
    run_score: float | None  # None on rows that have no labels
    export_score: float | None
    run_rows_per_second: float
    export_rows_per_second: float


def compare(task: Task, rows: Rows, original: Outputs, exported: Outputs, embedders: Embedders) -> Agreement:
    """How the export's outputs on these rows differ from the run's. A search's rankings also take `embedders`."""
    task_type = task.type
    inputs = rows.inputs
    # A row that must be cut shows whether the limit survived the export, which the dev rows may not.
    long = Inputs.of(*([_joined(column.to_pylist(), task.max_length)] for column in inputs.texts))
    long = long.with_features(inputs[:1].features)
    cut = original(long), exported(long)  # this also warms both up
    before, run_speed = _timed(original, inputs)
    after, export_speed = _timed(exported, inputs)
    alone = np.concatenate([exported(inputs[row : row + 1]) for row in range(min(ALONE_ROWS, len(inputs)))])
    # A published model's score has no known spread, so these rows' stands in.
    unit = max(1.0, float(before.std())) if task.published and not task_type.labels else task_type.unit
    differences, moves, at_limit = (
        np.abs(task_type.scores(a) - task_type.scores(b)).max(axis=1) / unit
        for a, b in [(before, after), (alone, after[:ALONE_ROWS]), cut]
    )
    labelled = len(rows.targets) > 0
    same = (task_type.decode(before) == task_type.decode(after)).reshape(len(before), -1).all(axis=1)
    if isinstance(task_type, Retrieval):
        before, after = map(partial(_ranks, task_type, Collection.of(rows)), embedders(), (original, exported))
    return Agreement(
        rows=len(differences),
        same=float(same.mean()) if task_type.labels else None,
        mean_difference=float(differences.mean()),
        largest_difference=float(np.concatenate([differences, at_limit]).max()),
        batch_difference=float(moves.max()),
        metric=task.metric,
        run_score=metric(task_type, task.metric, before, rows.targets) if labelled else None,
        export_score=metric(task_type, task.metric, after, rows.targets) if labelled else None,
        run_rows_per_second=run_speed,
        export_rows_per_second=export_speed,
    )


def mismatch(task: Task, found: Agreement, int8: bool) -> str | None:
    """What is wrong with the export, if anything."""
    if not np.isfinite(found.largest_difference + found.batch_difference):
        return "some of its answers are not numbers"
    if found.batch_difference > EXACT:
        return f"a row's answer moves by {found.batch_difference:.2g} with the rows beside it"
    if not int8:
        inexact = found.largest_difference > EXACT
        return f"its answers differ from the run's by up to {found.largest_difference:.2g}" if inexact else None
    if found.mean_difference > INT8_MEAN:
        return f"its answers differ from the run's by {found.mean_difference:.2g} on average"
    if found.run_score is None or found.export_score is None:
        return None
    loss = found.run_score - found.export_score
    if lower_is_better(task.metric):
        loss = -loss / task.type.unit
    # On few rows, two or three near ties that fall the other way are chance.
    if loss > INT8_LOSS * max(1, (1000 / found.rows) ** 0.5):
        return f"its {task.metric} is {found.export_score:.4f}, and the run's is {found.run_score:.4f}"
    return None


def example_rows(task: Task) -> Rows:
    """The bundled example's texts, with no targets, for a model that has no dev rows."""
    tables = [read_table(BUNDLED / "example" / name) for name in ("questions.csv", "sentences.csv")]
    first, second = (Inputs.of(*table.cells[: len(task.text)]) for table in tables)
    return Rows.of(first + second, np.empty(0, np.int64))


def _joined(texts: list[str], count: int) -> str:
    """One text that holds at least so many of these, which are repeated if need be."""
    return " ".join(texts[:count] * (count // len(texts) + 1))


def _ranks(task_type: Retrieval, collection: Collection, embed: Embed, outputs: Outputs) -> np.ndarray:
    return collection.ranks(collection.ranker(embed, outputs).best(task_type, task_type.DEPTH))


def _timed(outputs: Outputs, inputs: Inputs) -> tuple[np.ndarray, float]:
    """The outputs, and the rows a second."""
    start = time.perf_counter()
    return outputs(inputs), len(inputs) / (time.perf_counter() - start)


@dataclass
class Export:
    """What `tercet.export` wrote, and how well it agrees with the run.

    Attributes:
        folder: The folder of the export.
        to: The name of its format.
        int8: Whether its weights are quantised to 8 bits.
        tasks: For each task, how closely the export's outputs agree with the run's.
        notes: Sentences for the user about this export.
    """

    folder: Path
    to: str
    int8: bool
    tasks: dict[str, Agreement]
    notes: list[str]

    def record(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if key != "folder"}

    def show(self) -> None:
        table = Table("", box=box.SIMPLE_HEAD, pad_edge=False)
        for name in self.tasks:
            table.add_column(console.printable(name), justify="right")
        for row in check_rows(self):
            table.add_row(*row)
        console.out.print(table)
        megabytes = sum(path.stat().st_size for path in self.folder.rglob("*")) / 1e6
        for line in [f"Wrote {self.folder} ({megabytes:,.0f} MB).", *self.notes]:
            console.out.print(console.printable(line))


def check_rows(export: Export) -> list[list[str]]:
    """What the check found, as the rows of a table: a heading, and then a cell for each task."""
    columns = [_cells(found) for found in export.tasks.values()]
    rows = [[heading, *(column[heading] for column in columns)] for heading in columns[0]]
    return [row for row in rows if any(row[1:])]


def _cells(found: Agreement) -> dict[str, str]:
    scores = dict.fromkeys(["metric", "run", "export", "change"], "")
    before = found.run_score
    after = found.export_score
    if before is not None and after is not None:
        change = f"{round(after - before, 4) + 0.0:+.4f}"
        scores = {"metric": found.metric, "run": f"{before:.4f}", "export": f"{after:.4f}", "change": change}
    return {
        "rows compared": f"{found.rows:,}",
        "same answer": "" if found.same is None else f"{found.same:.1%}",
        "mean difference": f"{found.mean_difference:.2g}",
        "largest difference": f"{found.largest_difference:.2g}",
        **scores,
        "run, rows a second": f"{found.run_rows_per_second:,.0f}",
        "export, rows a second": f"{found.export_rows_per_second:,.0f}",
    }
