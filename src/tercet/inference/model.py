"""A trained model, as Python users hold it."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from tercet.console import note
from tercet.data.inputs import as_columns
from tercet.errors import TercetError, suggest
from tercet.inference.predictor import Backend, Predictor
from tercet.inference.ranks import Ranks, launched
from tercet.runs.manifest import Task
from tercet.runs.result import Result, TaskResult
from tercet.runs.run import Run, open_run


def load(run: str | Path, device: str | None = None, precision: str = "fp32") -> "Model":
    """Open a run, or its ONNX export. `precision="bf16"` is faster where the hardware has it, and less exact."""
    model = Model(open_run(run), device, precision)
    model.predictor  # noqa: B018  a damaged run should fail here, and not at its first prediction
    return model


class Model:
    def __init__(
        self, run: Run, device: str | None = None, precision: str = "fp32", ranks: Ranks | None = None
    ) -> None:
        if precision not in ("fp32", "bf16"):
            raise TercetError(f"The precision of prediction is fp32 or bf16, not {precision!r}.")
        self.run, self.tasks = run, run.manifest.tasks
        self.device, self.precision, self._ranks = device, precision, ranks

    def __repr__(self) -> str:
        tasks = ", ".join(f"{name} ({task.kind.name})" for name, task in self.tasks.items())
        return f"<tercet.Model {self.run.folder or 'in memory'}: {tasks}>"

    def _repr_html_(self) -> str:
        return self.result._repr_html_()

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self.run, self.device, self.precision, self._ranks)

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(self.run, self._backend(), self._ranks or launched())

    def _backend(self) -> Backend:
        if self.run.manifest.backend == "onnx":
            from tercet.inference.onnx_backend import OnnxBackend

            return OnnxBackend.of(self.run, self.device)
        from tercet.inference.torch_backend import TorchBackend

        return TorchBackend.of(self.run, self.device, self.precision)

    @cached_property
    def result(self) -> Result:
        """How the model did on its dev rows."""
        result = Result({}, self.run.manifest.refit)
        for name, task in self.tasks.items():
            rows = self.run.rows(name)
            result.tasks[name] = TaskResult.of(task, rows["outputs"], rows["targets"], task.baseline)
            result.tasks[name].train = task.train_scores
        return result

    def task(self, name: str | None = None) -> Task:
        """The task of that name, or the only one."""
        if name is None and len(self.tasks) > 1:
            raise TercetError(f"This model has several tasks, so name one: {', '.join(self.tasks)}.")
        if name is not None and name not in self.tasks:
            raise TercetError(f"This model has no task {name!r}. {suggest(name, self.tasks)}")
        return self.tasks[name] if name is not None else next(iter(self.tasks.values()))

    def vector_task(self, name: str | None = None) -> Task:
        """The task whose pooling gives the vectors. With no name, any will do if they all give the same."""
        manifest = self.run.manifest
        alike = len(manifest.members) == 1 and len({task.pooling for task in self.tasks.values()}) == 1
        plain = alike and not manifest.encoder.projected_attention
        return self.task(next(iter(self.tasks)) if name is None and plain else name)

    def labels(self, task: str | None = None) -> list[str]:
        """The classes, in the order of `predict_proba`'s columns."""
        return list(getattr(self.task(task).kind, "labels", []))

    def predict(self, texts: Any, task: str | None = None) -> list[Any]:
        """For each text or pair: its label as written in training, its list of labels, or its score. None if blank."""
        chosen = self.task(task)
        outputs, filled = self._outputs(texts, chosen)
        answers = iter(chosen.kind.present(chosen.kind.decode(outputs)))
        return [next(answers) if has_text else None for has_text in filled]

    def predict_proba(self, texts: Any, task: str | None = None) -> np.ndarray:
        """Calibrated probabilities, one column for each of `labels()`. A blank text gets a row of NaN."""
        chosen = self.task(task)
        outputs, filled = self._outputs(texts, chosen)
        return _spread(chosen.kind.probabilities(outputs), filled, np.nan)

    def embed(self, texts: Any, task: str | None = None) -> np.ndarray:
        """One vector for each text, pooled as in training and not normalised. A blank text gets zeros."""
        chosen = self.vector_task(task)
        (column,), filled = as_columns(texts, 1, [])
        with self.counting_truncated(chosen, len(column)):
            return _spread(self.predictor.vectors(chosen.name, column), filled, 0)

    def evaluate(self, table: Any, task: str | None = None, **options: Any) -> Result:
        """Score a labelled table. `options` are `text`, `label`, `header`, `encoding`, `delimiter` and `sheet`."""
        from tercet.workflows.evaluate import evaluate

        return evaluate(self, table, task, options)

    def _outputs(self, texts: Any, task: Task) -> tuple[np.ndarray, np.ndarray]:
        columns, filled = as_columns(texts, len(task.text), task.text)
        with self.counting_truncated(task, len(columns[0])):
            return self.predictor.outputs(task.name, columns), filled

    @contextmanager
    def counting_truncated(self, task: Task, rows: int) -> Iterator[None]:
        """Say how many of the rows predicted in the block were cut."""
        before = self.predictor.truncated
        yield
        if cut := self.predictor.truncated - before:
            note(f"{cut:,} of {rows:,} rows were cut at {task.max_length} tokens.")


def _spread(values: np.ndarray, filled: np.ndarray, blank: float) -> np.ndarray:
    if filled.all():
        return values
    result = np.full((len(filled), values.shape[1]), blank, values.dtype)
    result[filled] = values
    return result
