"""A task's outputs as the columns that `predict` adds to a table."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from tercet.data.task_types import Multiclass, Multilabel, TaskType
from tercet.inference.predictor import Predictions
from tercet.tables import Table
from tercet.tables.table import TEXT


@dataclass
class Column:
    cells: pa.Array  # as text; null where there is no answer
    values: pa.Array  # as numbers or labels, for the formats that have types

    def take(self, index: np.ndarray, blank: np.ndarray | None = None) -> "Column":
        rows = pa.array(index, mask=blank)
        return Column(self.cells.take(rows), self.values.take(rows))


def with_columns(table: Table, added: dict[str, Column]) -> Table:
    """The table with more columns after its own. Their names must be new."""
    return replace(
        table,
        columns=[*table.columns, *added],
        headers=[*table.header_row(), *added],
        cells=[*table.cells, *(pa.chunked_array([column.cells.fill_null("")]) for column in added.values())],
        values=[*(table.values or table.cells), *(column.values for column in added.values())],
    )


def answer_columns(
    task_type: TaskType, predictions: Predictions, top_k: int, min_confidence: float | None, novelty: bool = False
) -> dict[str, Column]:
    """The columns by the ends of their names, with a row for each output."""
    outputs = predictions.outputs
    prediction, confidence = _prediction(task_type, task_type.decode(outputs)), task_type.confidence(outputs)
    columns = {"prediction": prediction}
    last = {"novelty": _numbers(predictions.novelty)} if novelty and predictions.novelty is not None else {}
    if confidence is None:
        return columns | last
    if (unsure := predictions.abstains | (confidence < (min_confidence or 0))).any():
        columns["prediction"] = prediction.take(np.arange(len(outputs)), unsure)
    if min_confidence is not None or isinstance(task_type, Multiclass):
        columns["confidence"] = _numbers(confidence)
    if top_k:
        probs, labels = task_type.probabilities(outputs), _labels(task_type)
        ranked = np.argsort(-outputs, axis=1, kind="stable")[:, :top_k]
        for rank, index in enumerate(ranked.T, 1):
            columns[f"top{rank}"] = labels.take(index)
            columns[f"top{rank}_confidence"] = _numbers(probs[np.arange(len(index)), index])
    return columns | last


def _numbers(numbers: np.ndarray) -> Column:
    texts = [f"{number:#.7g}".rstrip(".") for number in numbers.tolist()]
    cells = pa.array(texts, TEXT)
    return Column(cells, cells.cast(pa.float64()))


def _labels(task_type: Any) -> Column:
    return Column(pa.array(task_type.labels, TEXT), pa.array(task_type.typed_labels))


def _prediction(task_type: TaskType, decoded: np.ndarray) -> Column:
    if isinstance(task_type, Multilabel):
        joined = ["|".join(task_type.labels[index] for index in np.flatnonzero(row)) for row in decoded]
        return Column(pa.array(joined, TEXT), pa.array(joined, pa.string()))
    return _labels(task_type).take(decoded) if isinstance(task_type, Multiclass) else _numbers(decoded)
