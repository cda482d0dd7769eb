"""A task's predictions as the columns that `predict` adds to a table."""

import numpy as np

from tercet.data.task_types import TaskType
from tercet.inference.options import PredictOptions
from tercet.inference.predictor import Predictions
from tercet.tables.column import Column


def answer_columns(task_type: TaskType, predictions: Predictions, options: PredictOptions) -> dict[str, Column]:
    """The columns by the ends of their names, with a row for each output."""
    outputs = predictions.outputs
    prediction = task_type.column(task_type.decode(outputs))
    if predictions.abstains.any():
        prediction = prediction.take(np.arange(len(outputs)), blank=predictions.abstains)
    columns = {"prediction": prediction}
    columns |= task_type.further_columns(outputs, options.top_k or 0, options.min_confidence is not None)
    if options.novelty and predictions.novelty is not None:
        columns["novelty"] = Column.of_numbers(predictions.novelty)
    return columns
