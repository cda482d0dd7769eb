"""A task's predictions as the columns that `predict` adds to a table."""

import numpy as np
import pyarrow as pa

from tercet.inference.options import PredictOptions
from tercet.inference.predictor import Predictions
from tercet.runs.manifest import Task
from tercet.tables.column import Column
from tercet.tables.table import TEXT


def answer_columns(task: Task, predictions: Predictions, options: PredictOptions) -> dict[str, Column]:
    """The columns by the ends of their names, with a row for each output."""
    task_type = task.type
    outputs = predictions.outputs
    prediction = task_type.column(task_type.decode(outputs))
    if predictions.abstains.any():
        prediction = prediction.take(np.arange(len(outputs)), blank=predictions.abstains)
    columns = {"prediction": prediction}
    columns |= task_type.further_columns(outputs, options.top_k or 0, options.min_confidence is not None)
    if options.may_abstain(task):  # an empty prediction alone could also mean no labels, or no text
        abstained = pa.array(predictions.abstains)
        columns["abstained"] = Column(abstained.cast(TEXT), abstained)
    if options.novelty and predictions.novelty is not None:
        columns["novelty"] = Column.of_numbers(predictions.novelty)
    return columns
