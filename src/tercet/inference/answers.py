"""A task's outputs as the columns that `predict` adds to a table."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from tercet.data.task_types import Multiclass, Multilabel, Regression, TaskType
from tercet.tables.table import TEXT


@dataclass
class Column:
    cells: pa.Array  # as text; null where there is no answer
    values: pa.Array  # as numbers or labels, for the formats that have types

    def take(self, index: np.ndarray, blank: np.ndarray | None = None) -> "Column":
        rows = pa.array(index, mask=blank)
        return Column(self.cells.take(rows), self.values.take(rows))


def answer_columns(kind: TaskType, outputs: np.ndarray, top_k: int, min_confidence: float | None) -> dict[str, Column]:
    """The columns by the ends of their names, with a row for each output."""
    prediction, confidence = _ANSWERS[kind.name](kind, outputs)
    columns = {"prediction": prediction}
    if confidence is None:
        return columns
    if min_confidence is not None:
        columns["prediction"] = prediction.take(np.arange(len(outputs)), confidence < min_confidence)
    if min_confidence is not None or kind.name == Multiclass.name:
        columns["confidence"] = _numbers(confidence)
    if top_k:
        probs, labels = kind.probabilities(outputs), _labels(kind)
        ranked = np.argsort(-outputs, axis=1, kind="stable")[:, :top_k]
        for rank, index in enumerate(ranked.T, 1):
            columns[f"top{rank}"] = labels.take(index)
            columns[f"top{rank}_confidence"] = _numbers(probs[np.arange(len(index)), index])
    return columns


def _numbers(numbers: np.ndarray) -> Column:
    texts = [f"{number:#.7g}".rstrip(".") for number in numbers.tolist()]
    cells = pa.array(texts, TEXT)
    return Column(cells, cells.cast(pa.float64()))


def _labels(kind: Any) -> Column:
    typed = Multiclass(kind.labels, value_type=kind.value_type).present(np.arange(kind.size))
    return Column(pa.array(kind.labels, TEXT), pa.array(typed))


def _class(kind: Multiclass, outputs: np.ndarray) -> tuple[Column, np.ndarray]:
    return _labels(kind).take(kind.decode(outputs)), kind.probabilities(outputs).max(axis=1)


def _several(kind: Multilabel, outputs: np.ndarray) -> tuple[Column, np.ndarray]:
    """A set of labels is as sure as the least sure choice to give or withhold one."""
    chosen, probs = kind.decode(outputs).astype(bool), kind.probabilities(outputs)
    joined = ["|".join(kind.labels[index] for index in np.flatnonzero(row)) for row in chosen]
    column = Column(pa.array(joined, TEXT), pa.array(joined, pa.string()))
    return column, np.where(chosen, probs, 1 - probs).min(axis=1)


def _score(kind: Regression, outputs: np.ndarray) -> tuple[Column, None]:
    return _numbers(kind.decode(outputs)), None


_ANSWERS: dict[str, Callable[[Any, np.ndarray], tuple[Column, np.ndarray | None]]] = {
    Multiclass.name: _class,
    Multilabel.name: _several,
    Regression.name: _score,
}
