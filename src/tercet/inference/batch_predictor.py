"""Prediction for an engine that hands its workers batches of rows, as Ray Data and Spark do."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from tercet.data.input_spec import InputSpec
from tercet.errors import TercetError
from tercet.inference.answers import table_answers
from tercet.inference.model import Model, as_model
from tercet.inference.novelty import require_novelty
from tercet.inference.options import PredictOptions
from tercet.inference.published_texts import spec_for
from tercet.runs.manifest import Task
from tercet.schema.columns import column_names
from tercet.schema.nested import root_of
from tercet.tables import stream_table
from tercet.wording import quoted


class BatchPredictor:
    """Gives each row of a batch the columns of `tercet predict`, in types that do not depend on the batch.

    A batch is an Arrow table or record batch, a data frame, or a dict of columns. Its columns are found by their names
    and never guessed, since another batch could look different. A row with no text gets nulls.

    Args:
        model: A model, which travels with the predictor when that is pickled, or a folder that every worker can read.
        task: The task to predict. By default, every task is predicted.
        text: The column of the text, or the two of a pair, if they are not named as in training.
        top_k: Also give so many of the likeliest labels.
        min_confidence: Abstain where the model is less sure than this.
        answer_all: Answer even where the rule that `tercet.calibrate` stored abstains.
        novelty: Also give each row's novelty.
    """

    def __init__(
        self,
        model: Model | str | Path,
        task: str | None = None,
        *,
        text: str | Sequence[str] = (),
        top_k: int | None = None,
        min_confidence: float | None = None,
        answer_all: bool = False,
        novelty: bool = False,
    ) -> None:
        self.model = as_model(model)
        tasks = self.model.chosen_tasks(task)
        given = [text] if isinstance(text, str) else list(text)
        self._specs = {task.name: _spec(task, given) for task in tasks}
        self._options = PredictOptions(top_k, min_confidence, answer_all, novelty)
        self._options.check(tasks)
        if novelty:
            require_novelty(self.model.run, self._specs)
        self.model.warn_if_unproven(self._specs)

    @property
    def columns(self) -> list[str]:
        """The names of the columns that a batch must have."""
        specs = [column for spec in self._specs.values() for column in [*spec.texts, *spec.feature_columns]]
        return list(dict.fromkeys(name for spec in specs for name in spec.split("+")))

    @property
    def schema(self) -> pa.Schema:
        """The names and types of the columns that it adds."""
        return self.answers({name: [] for name in self.columns}).schema

    def __call__(self, batch: Any) -> pa.Table | pa.RecordBatch:
        """Predict a batch.

        Args:
            batch: Rows with the `columns`, and any others.

        Returns:
            The batch with the answers after its own columns. A record batch stays one, and any other becomes a table.
        """
        answers = self.answers(batch)
        if hasattr(batch, "iloc"):
            batch = pa.Table.from_pandas(batch, preserve_index=False)
        elif not isinstance(batch, pa.RecordBatch):
            batch = pa.table(batch)
        if taken := [name for name in answers.column_names if name in batch.column_names]:
            raise TercetError(f"The batch already has {quoted(taken)}. Drop or rename the earlier predictions.")
        for field, column in zip(answers.schema, answers.columns, strict=True):
            batch = batch.append_column(field, column.combine_chunks())
        return batch

    def answers(self, batch: Any) -> pa.Table:
        """Predict a batch, and leave its own columns out.

        Args:
            batch: Rows with the `columns`, and any others.

        Returns:
            A table of the `schema`, with a row for each of the batch's, in their order.
        """
        parts = []
        with self.model.predictor.counting_truncated():
            for chunk in stream_table(self._needed(batch)):
                found = table_answers(self.model.predictor, self._specs, chunk, self._options)
                named = {f"{own.task}_{end}": column.values for own in found for end, column in own.columns.items()}
                parts.append(pa.table(named))
        return pa.concat_tables(parts)

    def _needed(self, batch: Any) -> dict[str, Any]:
        """The batch's columns that the tasks read. Turning the others into text would be wasted work."""
        names = _names(batch)
        header = next(stream_table({name: [] for name in names}))
        header.name = "The batch"
        own_name = dict(zip(header.columns, names, strict=True))
        needed = {}
        for spec in self._specs.values():
            for text in [*spec.texts, *spec.feature_columns]:
                try:
                    paths = column_names(header, text, any_path=True)
                except TercetError as missing:
                    remedy = "If the text is in another column, name it with text=."
                    if text not in spec.texts:
                        remedy = "The task learnt from that feature, so add it, with nulls where it is not known."
                    raise TercetError(f"{missing} {remedy}") from None
                for path in paths:
                    column = root_of(header, path) or path
                    needed[column] = batch[own_name[column]]
        return needed


def _names(batch: Any) -> list[Any]:
    if isinstance(batch, pa.Table | pa.RecordBatch):
        return batch.column_names
    if not hasattr(batch, "keys") and not hasattr(batch, "columns"):
        raise TercetError(f"A batch is a table with named columns, not a {type(batch).__name__}. Use Model.predict.")
    return list(batch.keys() if hasattr(batch, "keys") else batch.columns)


def _spec(task: Task, given: list[str]) -> InputSpec:
    """What the task reads, with the `given` columns in place of those of training."""
    if not given:
        return replace(task.input_spec, negatives=())
    if not spec_for(task, given).fits(given):
        wanted = "a pair, so give text= two columns" if task.is_pair else "one text, so give text= one column"
        raise TercetError(f"{task.name!r} reads {wanted}, or choose another task with task=.")
    return replace(InputSpec.of(given, task.features), on_lines=task.input_spec.on_lines)
