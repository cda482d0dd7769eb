"""A trained model, as Python users hold it."""

import tempfile
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from tercet.console import note, warn, without_repeats
from tercet.data.inputs import as_columns
from tercet.data.task_types import Retrieval
from tercet.distributed import Ranks, launched
from tercet.errors import TercetError, suggest
from tercet.evaluation.against import compared, counterpart, described
from tercet.evaluation.labelled import leak_warning
from tercet.evaluation.published_rows import as_search, texts_in_a_row, with_texts
from tercet.evaluation.scored import Scored, score_table
from tercet.inference.answers import answer_columns
from tercet.inference.novelty import require_novelty
from tercet.inference.opening import open_any
from tercet.inference.predictor import Backend, Predictions, Predictor
from tercet.runs.copying import save_copy
from tercet.runs.manifest import Task
from tercet.runs.result import Result, TaskResult
from tercet.runs.run import Run


def load(run: "Model | str | Path", device: str | None = None, precision: str | None = None) -> "Model":
    """Open a run, its ONNX export or a published model. A `precision` of bf16 or fp16 is faster and less exact."""
    model = as_model(run, device, precision)
    model.predictor  # noqa: B018  a damaged run should fail here, and not at its first prediction
    return model


def as_model(run: "Model | str | Path", device: str | None = None, precision: str | None = None) -> "Model":
    """Whatever a user gives as a run, as a model whose weights load on first use. Everything opens runs here."""
    if not isinstance(run, Model):
        return Model(open_any(run), device, precision or "fp32")
    wanted = device or run.device, precision or run.precision
    return run if wanted == (run.device, run.precision) else Model(run.run, *wanted, run._ranks)


def check_answer_options(tasks: Sequence[Task], top_k: int | None, min_confidence: float | None) -> None:
    if top_k is not None and top_k < 1:
        raise TercetError(f"top_k must be at least 1, not {top_k}.")
    if min_confidence is not None and not 0 <= min_confidence <= 1:
        raise TercetError(f"min_confidence is a probability, so it must be from 0 to 1, not {min_confidence}.")
    if (top_k or min_confidence is not None) and not any(task.type.labels for task in tasks):
        raise TercetError("A score has no classes and no confidence. Leave out --top-k and --min-confidence.")


class Model:
    def __init__(
        self, run: Run, device: str | None = None, precision: str = "fp32", ranks: Ranks | None = None
    ) -> None:
        if precision not in ("fp32", "bf16", "fp16"):
            raise TercetError(f"The precision of prediction is fp32, bf16 or fp16, not {precision!r}.")
        self.run, self.tasks = run, run.manifest.tasks
        self.device, self.precision, self._ranks = device, precision, ranks

    def __repr__(self) -> str:
        tasks = ", ".join(f"{name} ({task.type.name})" for name, task in self.tasks.items())
        return f"<tercet.Model {self.run.folder or 'in memory'}: {tasks}>"

    def _repr_html_(self) -> str:
        return self.result._repr_html_()

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self.run, self.device, self.precision, self._ranks)

    def __fspath__(self) -> str:
        """A model stands wherever a run's folder does, as in the recipe key `model`."""
        encoder = self.run.manifest.encoder
        if self.run.folder is None and any(task.published and not task.rule for task in self.tasks.values()):
            return f"{encoder.name.partition('@')[0]}@{encoder.commit}" if encoder.commit else encoder.name
        return str(self.run.folder or Path(self._temporary.name, "model"))

    @cached_property
    def _temporary(self) -> tempfile.TemporaryDirectory[str]:
        """Holds a copy of a model that is only in memory, for as long as the model lives."""
        folder = tempfile.TemporaryDirectory(prefix="tercet-")
        self.save(Path(folder.name, "model"))
        return folder

    def forget_copy(self) -> None:
        """The run has changed, so that copy is out of date."""
        vars(self).pop("_temporary", None)

    def save(self, folder: str | Path, overwrite: bool = False) -> None:
        """Write a whole run, with its card. `overwrite` lets it replace an earlier run, and nothing else."""
        save_copy(self.run, Path(folder).expanduser(), overwrite)

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(self.run, self._backend(), self._ranks or launched())

    def _backend(self) -> Backend:
        if self.run.manifest.backend == "onnx":
            from tercet.inference.backends.onnx_backend import OnnxBackend

            return OnnxBackend.of(self.run, self.device)
        from tercet.inference.backends.torch_backend import TorchBackend

        return TorchBackend.of(self.run, self.device, self.precision)

    @cached_property
    def result(self) -> Result:
        """How the model did on its dev rows."""
        result = Result({}, self.run.manifest.refit)
        for name, task in self.tasks.items():
            rows = self.run.rows(name)
            result.tasks[name] = TaskResult.of(task, rows["outputs"], rows["targets"], task.baseline)
            result.tasks[name].train, result.tasks[name].caveats = task.train_scores, task.caveats()
            result.tasks[name].rivals = task.rivals
        return result

    def task(self, name: str | None = None) -> Task:
        """The task of that name, or the only one."""
        if name is None and len(self.tasks) > 1:
            raise TercetError(f"This model has several tasks, so name one: {', '.join(self.tasks)}.")
        if name is not None and name not in self.tasks:
            raise TercetError(f"This model has no task {name!r}. {suggest(name, self.tasks)}")
        return self.tasks[name] if name is not None else next(iter(self.tasks.values()))

    def chosen_tasks(self, name: str | None = None) -> list[Task]:
        """The task of that name, or all of them."""
        return list(self.tasks.values()) if name is None else [self.task(name)]

    def vector_task(self, name: str | None = None) -> Task:
        """The task whose pooling gives the vectors. With no name, any will do if they all give the same."""
        manifest = self.run.manifest
        alike = len(manifest.members) == 1 and len({task.pooling for task in self.tasks.values()}) == 1
        plain = alike and not manifest.encoder.projected_attention
        return self.task(next(iter(self.tasks)) if name is None and plain else name)

    def labels(self, task: str | None = None) -> list[Any]:
        """The classes as `predict` gives them, in the order of `predict_proba`'s columns."""
        return list(self.task(task).type.typed_labels)

    def predict(
        self,
        texts: Any,
        task: str | None = None,
        *,
        top_k: int | None = None,
        min_confidence: float | None = None,
        answer_all: bool = False,
    ) -> list[Any]:
        """For each text or pair: its label as written in training, its list of labels, or its score.

        With `top_k`, it is a list of the likeliest `(label, probability)`, best first. A text that is blank, or whose
        prediction is less sure than `min_confidence`, gets None. So does one on which the rule of `calibrate` abstains,
        unless `answer_all`.
        """
        chosen = self.task(task)
        check_answer_options([chosen], top_k, min_confidence)
        predictions, filled = self._predict(texts, chosen, ruled=not answer_all)
        answers = chosen.type.present(chosen.type.decode(predictions.outputs))
        for row in np.flatnonzero(predictions.abstains):
            answers[row] = None
        if top_k or min_confidence is not None:
            columns = answer_columns(chosen.type, predictions, top_k or 0, min_confidence)
            values = {name: column.values.to_pylist() for name, column in columns.items()}
            if ranks := range(1, min(top_k or 0, chosen.type.size) + 1):
                ranked = [zip(values[f"top{rank}"], values[f"top{rank}_confidence"], strict=True) for rank in ranks]
                answers = list(map(list, zip(*ranked, strict=True)))
            answers = [None if sure is None else a for a, sure in zip(answers, values["prediction"], strict=True)]
        remaining = iter(answers)
        return [next(remaining) if has_text else None for has_text in filled]

    def predict_proba(self, texts: Any, task: str | None = None) -> np.ndarray:
        """Calibrated probabilities, one column for each of `labels()`. A blank text gets a row of NaN."""
        chosen = self.task(task)
        predictions, filled = self._predict(texts, chosen)
        return _spread(chosen.type.probabilities(predictions.outputs), filled, np.nan)

    def novelty(self, texts: Any, task: str | None = None) -> np.ndarray:
        """For each text or pair, a number that is higher the less it is like those of training. Blank texts get NaN."""
        chosen = self.task(task)
        require_novelty(self.predictor, [chosen.name])
        predictions, filled = self._predict(texts, chosen, novelty=True)
        assert predictions.novelty is not None
        return _spread(predictions.novelty, filled, np.nan)

    def prompts(self, task: str | None = None) -> dict[str, str]:
        """By name: the publisher's prompts or, once the model has been trained, those that it was trained with."""
        chosen = self.vector_task(task)
        own = chosen.tokenization
        if chosen.published or not any(own.prompts):
            return self.run.manifest.encoder.prompts if chosen.published else {}
        return {"query": own.prompt(0)} | dict.fromkeys(["document", "passage"], own.prompt(1))

    def prompt(self, name: str | None, task: str | None = None) -> str:
        """The prompt of that name or, with none, the default one."""
        prompts = self.prompts(task)
        if name is not None and name not in prompts:
            remedy = suggest(name, prompts) if prompts else "It has none, so name none."
            raise TercetError(f"This model has no prompt {name!r}. {remedy}")
        return self.vector_task(task).tokenization.prompt(0) if name is None else prompts[name]

    def embed(self, texts: Any, task: str | None = None, *, prompt_name: str | None = None) -> np.ndarray:
        """One vector a text, pooled as in training. Only a published model normalises. Blank texts get zeros."""
        chosen, prompt = self.vector_task(task), self.prompt(prompt_name, task)
        (column,), filled = as_columns(texts, 1, [])
        with self.predictor.counting_truncated(), self.predictor.pacing("Embedding", len(column)):
            return _spread(self.predictor.vectors(chosen.name, column, prompt), filled, 0)

    @without_repeats()
    def evaluate(
        self, table: Any, task: str | None = None, *, against: "Model | str | Path | None" = None, **options: Any
    ) -> Result:
        """Score a labelled table. `options` are `text`, `label`, `header`, `encoding`, `delimiter` and `sheet`.

        A retrieval task looks for each query's answer in `corpus`: a table or a list of texts, by default the answers.
        So does a published sentence encoder, given that or `retrieval=True`.
        `against` is another model, to compare this one with on the same rows.
        """
        other = None if against is None else as_model(against)
        if other and not isinstance(against, Model) and other.run.manifest.backend == self.run.manifest.backend:
            other = as_model(other, self.device, self.precision)
        found, result = self.score_table(table, task, options), Result({})
        for scored in found:
            name = scored.task.name
            own = result.tasks[name] = scored.result()
            if other:
                alike = options | {"retrieval": isinstance(scored.type, Retrieval)}
                (theirs,) = other.score_table(
                    table, counterpart(name, other.tasks, len(found) == 1), alike, "The other model"
                )
                own.against = compared(scored, theirs)
                own.remarks += described(name, own.against)
        return result

    def score_table(
        self, table: Any, task: str | None, options: dict[str, Any], who: str = "The model"
    ) -> list[Scored]:
        """A labelled table's rows and answers, for the task named or else for every task whose columns it has."""
        tasks = self.chosen_tasks(task)
        if options.get("retrieval") or options.get("corpus") is not None:
            tasks = [as_search(chosen, self.run.manifest.encoder) for chosen in tasks]
        if options.get("retrieval") and not (tasks := [own for own in tasks if isinstance(own.type, Retrieval)]):
            raise TercetError(f"{who} is neither a sentence encoder nor a search that was trained with --retrieval.")
        found = score_table(self.predictor, tasks, table, options)
        for warning in filter(None, dict.fromkeys(leak_warning(self.run, s.task, s.rows, who) for s in found)):
            warn(warning)
        if not self.run.has_rows and any(scored.task.train_rows for scored in found):
            note("An export has no record of its training rows. To look for them in this table, evaluate its run.")
        return found

    def _predict(
        self, texts: Any, task: Task, novelty: bool = False, ruled: bool = False
    ) -> tuple[Predictions, np.ndarray]:
        task = with_texts(task, texts_in_a_row(texts))
        columns, filled = as_columns(texts, len(task.text), task.text)
        with self.predictor.counting_truncated():
            return self.predictor.predict([task.name], columns, novelty, ruled, paced=True)[task.name], filled


def _spread(values: np.ndarray, filled: np.ndarray, blank: float) -> np.ndarray:
    if filled.all():
        return values
    result = np.full((len(filled), *values.shape[1:]), blank, values.dtype)
    result[filled] = values
    return result
