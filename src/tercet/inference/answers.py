"""A task's predictions as the columns that `predict` adds to a table."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tercet.data.input_spec import InputSpec
from tercet.inference.options import PredictOptions
from tercet.inference.predictor import Predictions, Predictor
from tercet.runs.manifest import Task
from tercet.tables.column import Column
from tercet.tables.table import TEXT, Table


@dataclass
class TaskAnswers:
    """One task's answers for every row of a table."""

    task: str
    columns: dict[str, Column]  # by the ends of their names; null in a row with no text
    blank: int  # rows with no text
    abstained: int


def table_answers(
    predictor: Predictor, specs: dict[str, InputSpec], table: Table, options: PredictOptions
) -> Iterator[TaskAnswers]:
    """Predict the tasks of `specs`, each from its columns in the table. Tasks on one text share a pass."""
    for spec in dict.fromkeys(specs.values()):
        tasks = [task for task, own in specs.items() if own == spec]
        inputs = spec.read(table)
        blank = inputs.blank
        places = np.cumsum(~blank) - 1
        predictions = predictor.predict(tasks, inputs.filter(~blank), options)
        for task in tasks:
            columns = answer_columns(predictor.tasks[task], predictions[task], options)
            spread = {end: column.take(places, blank) for end, column in columns.items()}
            yield TaskAnswers(task, spread, int(blank.sum()), int(predictions[task].abstains.sum()))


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
