"""The rows of a table that are most worth labelling, and the sheet in which to label them."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from tercet.console import note
from tercet.data.inputs import Inputs, sample
from tercet.inference.answers import answer_columns
from tercet.inference.model import Model
from tercet.inference.options import ANSWER_ALL
from tercet.inference.predictor import Predictions
from tercet.neighbours.coverage import cover
from tercet.neighbours.nearest import centred
from tercet.progress import paced
from tercet.runs.manifest import Task
from tercet.schema.names import AT_RANDOM, PICKED
from tercet.tables import Table
from tercet.tables.column import Column
from tercet.tables.table import TEXT

# A random part of a large table holds as good a choice as the whole, which would take minutes to read.
# This many rows are read, or this many for each row asked for if that is more. More take longer.
LEAST_READ = 20_000
READ_A_ROW = 20
# The most labelled rows that are read, so that suggestions keep away from them. More take longer.
MOST_LABELLED = 5000
# A row weighs its rank in doubt, from 0 to 1, to this power. A model that has seen no label knows less what it lacks.
DOUBT_POWER = {True: 3, False: 1}


def choose(
    model: Model,
    task: Task | None,
    inputs: Inputs,
    free: np.ndarray,
    labelled: np.ndarray,
    count: int,
    random_share: float,
    seed: int,
) -> tuple[np.ndarray, dict[str, Column]]:
    """Up to `count` of the `free` rows, and the columns to add by the ends of their names. Without a task, the model
    gives only vectors. The best rows come first and the random ones at even steps, so any top part is a good sheet."""
    read = np.random.default_rng([seed, 0]).permutation(free)[: max(LEAST_READ, READ_A_ROW * count)]
    if len(read) < len(free):
        note(f"Choosing among a random {len(read):,} of the {len(free):,} texts.")
    rows = np.concatenate([read, labelled[sample(len(labelled), MOST_LABELLED)]])
    outputs, vectors = _encode(model, task, inputs.take(rows))
    # Each time the running count of random rows passes a whole number, that place on the sheet gets one.
    random_so_far = np.floor(np.arange(min(count, len(read)) + 1) * random_share + 0.5)
    at_random = np.diff(random_so_far) > 0
    first = int(at_random.sum())
    weights = np.ones(len(read))
    reason = "typical"
    if task and task.type.labels:
        ranks = task.type.doubt(outputs[: len(read)]).argsort(kind="stable").argsort() + 1
        weights = (ranks / len(ranks)) ** DOUBT_POWER[task.train_rows > 0]
        reason = "unsure"
    covered = np.concatenate([vectors[:first], vectors[len(read) :]])
    chosen = np.empty(len(at_random), np.int64)
    chosen[at_random] = np.arange(first)
    chosen[~at_random] = first + cover(vectors[first : len(read)], weights[first:], covered, len(chosen) - first, seed)

    answers = {}
    if task:
        answers = answer_columns(task, Predictions.of(task, outputs[chosen], options=ANSWER_ALL), ANSWER_ALL)
    names = {"prediction": "_guess", "confidence": "_guess_confidence"}
    reasons = pa.array(np.where(at_random, AT_RANDOM, reason).tolist(), TEXT)
    return read[chosen], {names[key]: column for key, column in answers.items()} | {PICKED: Column(reasons, reasons)}


def _encode(model: Model, task: Task | None, inputs: Inputs) -> tuple[np.ndarray, np.ndarray]:
    """The task's outputs, [rows, size], and a centred unit vector for each row, from one pass of the encoder."""
    predictor = model.predictor
    name = (task or next(iter(model.tasks.values()))).name
    whole = Inputs.of(*(column.combine_chunks() for column in inputs.texts))  # which is quicker to take rows from

    whole = whole.with_features(inputs.features)

    def compute(rows: np.ndarray) -> np.ndarray:
        part = whole.take(rows)
        if task:
            return np.hstack(predictor.outputs_and_vectors(name, part))
        return np.hstack([predictor.vectors(name, column) for column in part.texts])

    with predictor.counting_truncated():
        outputs, vectors = np.hsplit(paced(compute, len(whole), "Reading"), [task.type.size if task else 0])
    return outputs, centred(vectors)


def sheet(table: Table, rows: np.ndarray, label: str, added: dict[str, Column]) -> Table:
    """These rows with all their columns, then the added ones. The label is empty, and a column of an earlier sheet
    gives way to the new one of its name."""
    empty = pa.repeat(pa.scalar("", TEXT), len(rows))
    new = {label: Column(empty, empty)} | {label + ending: column for ending, column in added.items()}
    kept = [place for place, name in enumerate(table.columns) if name not in new]
    cells = [table.cells[place].take(rows) for place in kept]
    return replace(
        table,
        columns=[*(table.columns[place] for place in kept), *new],
        headers=[*(table.header_row()[place] for place in kept), *new],
        cells=[*cells, *(pa.chunked_array([column.cells]) for column in new.values())],
        values=[
            *(_values(table, place, own) for place, own in zip(kept, cells, strict=True)),
            *(column.values for column in new.values()),
        ],
        lines=table.lines[rows],
        types={name: value_type for name, value_type in table.types.items() if name not in new},
    )


def _values(table: Table, place: int, cells: pa.ChunkedArray) -> list[object]:
    """Numbers stay numbers."""
    value_type = table.types.get(table.columns[place])
    if value_type in (int, float):
        return [value_type(cell) if cell else None for cell in cells.to_pylist()]
    return cells.to_pylist()
