"""A trained model, as Python users hold it."""

import tempfile
from collections.abc import Iterable
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tercet.console import warn, without_repeats
from tercet.data.input_spec import ONE_TEXT
from tercet.distributed import Ranks, launched
from tercet.errors import TercetError, suggest
from tercet.inference.answers import answer_columns
from tercet.inference.members import Runtime
from tercet.inference.novelty import require_novelty
from tercet.inference.opening import open_any
from tercet.inference.options import ANSWER_ALL, PredictOptions
from tercet.inference.predictor import Predictions, Predictor
from tercet.inference.published_texts import first_row, spec_for
from tercet.runs.copying import save_copy
from tercet.runs.manifest import Task
from tercet.runs.result import Result, TaskResult
from tercet.runs.run import Run

if TYPE_CHECKING:
    from tercet.matching.search_index import Index


def load(
    run: "Model | str | Path", device: str | None = None, precision: str | None = None, *, threads: int | None = None
) -> "Model":
    """Open a model for prediction.

    Args:
        run: The folder of a run or of its ONNX export, or a published model's folder or hub name.
        device: `cpu`, `cuda`, `cuda:1` or `mps`. By default it is a GPU if there is one.
        precision: `fp32`, the default, or `bf16` or `fp16`, which are faster and less exact.
        threads: The most threads that a prediction may compute on. By default it takes every core.

    Returns:
        The model, with its weights loaded.

    Raises:
        TercetError: If the folder is missing, damaged or not a model.
    """
    model = as_model(run, device, precision, threads)
    model.predictor  # noqa: B018  a damaged run should fail here, and not at its first prediction
    return model


def as_model(
    run: "Model | str | Path", device: str | None = None, precision: str | None = None, threads: int | None = None
) -> "Model":
    """Whatever a user gives as a run, as a model whose weights load on first use. Everything opens runs here."""
    if not isinstance(run, Model):
        return Model(open_any(run), device, precision or "fp32", threads=threads)
    run.run.record_files()
    device = device or run.device
    precision = precision or run.precision
    threads = run.threads if threads is None else threads
    if (device, precision, threads) == (run.device, run.precision, run.threads):
        return run
    return Model(run.run, device, precision, run._ranks, threads)


class Model:
    """A trained model. `tercet.train` and `tercet.load` give one.

    Wherever a method takes `texts`, that is a list or array of texts, or of pairs of them, or a data frame with the
    columns of training. Wherever it takes `task`, that is a task's name, which a model with one task does not need.

    Attributes:
        tasks: The model's tasks, by name.
    """

    def __init__(
        self,
        run: Run,
        device: str | None = None,
        precision: str = "fp32",
        ranks: Ranks | None = None,
        threads: int | None = None,
    ) -> None:
        if precision not in ("fp32", "bf16", "fp16"):
            raise TercetError(f"The precision of prediction is fp32, bf16 or fp16, not {precision!r}.")
        if threads is not None and (not isinstance(threads, Integral) or threads < 1):
            raise TercetError(f"threads must be a whole number from 1 up, or None for every core, not {threads!r}.")
        self.run = run
        self.tasks = run.manifest.tasks
        self.device = device
        self.precision = precision
        self.threads = threads and int(threads)
        self._ranks = ranks
        self._warned: set[str] = set()

    def __repr__(self) -> str:
        tasks = ", ".join(f"{name} ({task.type.name})" for name, task in self.tasks.items())
        return f"<tercet.Model {self.run.folder or 'in memory'}: {tasks}>"

    def _repr_html_(self) -> str:
        return self.result._repr_html_()

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self.run.self_contained(), self.device, self.precision, self._ranks, self.threads)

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
        """Write the model as a whole run, with its card.

        Args:
            folder: Where to write it.
            overwrite: Whether it may replace an earlier run. It never replaces anything else.
        """
        save_copy(self.run, Path(folder).expanduser(), overwrite)

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(self.run, Runtime(self.device, self.precision, self._ranks or launched(), self.threads))

    @cached_property
    def result(self) -> Result:
        """How the model did on its dev rows, by its default decision."""
        result = Result({}, self.run.manifest.refit)
        for name, task in self.tasks.items():
            own = TaskResult.on_dev(task, self.run.rows(name))
            own.train = task.train_scores
            own.caveats = task.caveats()
            own.rivals = task.rivals
            result.tasks[name] = own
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
        one_pooling = len({task.pooling for task in self.tasks.values()}) == 1
        same_vectors = len(manifest.encoders) == 1 and one_pooling and not manifest.encoder.projected_attention
        same_vectors = same_vectors and not manifest.students
        return self.task(next(iter(self.tasks)) if name is None and same_vectors else name)

    def warn_if_unproven(self, tasks: Iterable[str]) -> None:
        """Say, once, which of these tasks have a target that this model is not proven to meet."""
        for name in tasks:
            if (unproven := self.tasks[name].unproven) and unproven not in self._warned:
                self._warned.add(unproven)
                warn(unproven)

    def labels(self, task: str | None = None) -> list[Any]:
        """List a task's classes.

        Args:
            task: The task's name.

        Returns:
            The classes as `predict` gives them, in the order of `predict_proba`'s columns. A score has none.
        """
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
        """Predict each text's label, labels or score.

        Args:
            texts: The texts, or the pairs.
            task: The task's name.
            top_k: Give a list of so many `(label, probability)`, the best first, in place of the label.
            min_confidence: Abstain where the model is less sure than this.
            answer_all: Answer even where the rule that `tercet.calibrate` stored abstains.

        Returns:
            For each row, its label as it was written in training, its list of labels, or its score. A blank text
            gets None, and so does one on which the model abstains.
        """
        chosen = self.task(task)
        options = PredictOptions(top_k, min_confidence, answer_all)
        predictions, filled = self.predictions(texts, chosen, options)
        if top_k:
            answers = _likeliest(chosen, predictions, options)
        else:
            answers = chosen.type.present(chosen.type.decode(predictions.outputs))
        for row in np.flatnonzero(predictions.abstains):
            answers[row] = None
        if filled.all():
            return answers
        remaining = iter(answers)
        return [next(remaining) if has_text else None for has_text in filled]

    def predict_proba(self, texts: Any, task: str | None = None) -> np.ndarray:
        """Give each class's calibrated probability.

        Args:
            texts: The texts, or the pairs.
            task: The task's name.

        Returns:
            An array with a row for each text, and a column for each of `labels()`. A blank text gets a row of NaN.
        """
        chosen = self.task(task)
        predictions, filled = self.predictions(texts, chosen, ANSWER_ALL)
        return _spread(chosen.type.probabilities(predictions.outputs), filled, np.nan)

    def novelty(self, texts: Any, task: str | None = None) -> np.ndarray:
        """Measure how unlike the training texts each text is.

        Args:
            texts: The texts, or the pairs.
            task: The task's name.

        Returns:
            A number for each row, which is higher for a stranger text. A blank text gets NaN.
        """
        predictions, filled = self.predictions(texts, self.task(task), PredictOptions(answer_all=True, novelty=True))
        assert predictions.novelty is not None
        return _spread(predictions.novelty, filled, np.nan)

    def predictions(self, texts: Any, task: Task, options: PredictOptions) -> tuple[Predictions, np.ndarray]:
        """What the methods above present: the predictions for the rows that have text, and which rows those are."""
        options.check([task])
        if options.novelty:
            require_novelty(self.run, [task.name])
        if not options.answer_all:
            self.warn_if_unproven([task.name])
        inputs = spec_for(task, first_row(texts)).parse(texts)
        filled = ~inputs.blank
        with self.predictor.counting_truncated():
            return self.predictor.predict([task.name], inputs.filter(filled), options, paced=True)[task.name], filled

    def prompts(self, task: str | None = None) -> dict[str, str]:
        """List the prompts that `embed` can put before a text.

        Args:
            task: The task's name.

        Returns:
            By name, the publisher's prompts or, once the model has been trained, those that it was trained with.
        """
        chosen = self.vector_task(task)
        if chosen.published:
            return self.run.manifest.encoder.prompts
        own = chosen.tokenization
        if not any(own.prompts):
            return {}
        return {"query": own.prompt(0), "document": own.prompt(1), "passage": own.prompt(1)}

    def prompt(self, name: str | None, task: str | None = None) -> str:
        """The prompt of that name or, with none, the default one."""
        prompts = self.prompts(task)
        if name is not None and name not in prompts:
            remedy = suggest(name, prompts) if prompts else "It has none, so name none."
            raise TercetError(f"This model has no prompt {name!r}. {remedy}")
        return self.vector_task(task).tokenization.prompt(0) if name is None else prompts[name]

    def embed(self, texts: Any, task: str | None = None, *, prompt_name: str | None = None) -> np.ndarray:
        """Give each text's vector, pooled as in training.

        Args:
            texts: Single texts.
            task: The task's name, where the tasks' vectors differ.
            prompt_name: One of `prompts()`, to put before each text.

        Returns:
            A float32 array with a row for each text. Only a published model normalises them. A blank text gets zeros.
        """
        chosen = self.vector_task(task)
        prompt = self.prompt(prompt_name, task)
        inputs = ONE_TEXT.parse(texts)
        filled = ~inputs.blank
        with self.predictor.counting_truncated(), self.predictor.pacing("Embedding", int(filled.sum())):
            return _spread(self.predictor.vectors(chosen.name, inputs.filter(filled).text, prompt), filled, 0)

    def index(
        self, corpus: Any, task: str | None = None, *, cache: bool | str | Path = True, **options: Any
    ) -> "Index":
        """Encode a corpus once, to search it for any number of queries. It ranks as `tercet.match` does.

        Args:
            corpus: A file, a data frame, a list of dicts or a list of texts.
            task: The task's name, where several read pairs.
            cache: A folder in which to keep the vectors, so that the next index encodes only the rows that changed.
                By default a file's are kept in the user's cache. With False, none are kept.
            **options: `text`, `keep`, `encoder`, `rescore`, `same` and how to read the table, as for `tercet.match`.

        Returns:
            The index. Its `search(queries, top_k)` gives each query's best texts.
        """
        from tercet.matching.search_index import Index

        return Index(self, corpus, cache, options | {"task": task})

    @without_repeats()
    def evaluate(
        self, table: Any, task: str | None = None, *, against: "Model | str | Path | None" = None, **options: Any
    ) -> Result:
        """Score the model on a labelled table.

        Args:
            table: A file, a list of files, a data frame or a list of dicts.
            task: The task's name. By default, every task whose columns the table has is scored.
            against: Another model, to compare this one with on the same rows.
            **options: How to read the table: `text`, `label`, `header`, `encoding`, `delimiter` and `sheet`. A search
                looks for each query's answer in `corpus`, a table or a list of texts, which is by default the table's
                answers. So does a published sentence encoder, given that or `retrieval=True`.

        Returns:
            Each task's scores, beside its baseline's.
        """
        from tercet.evaluation.evaluate import evaluate

        return evaluate(self, table, task, against, options)


def _likeliest(task: Task, predictions: Predictions, options: PredictOptions) -> list[Any]:
    """For each row, its likeliest labels with their probabilities, to the digits that a table would hold."""
    columns = answer_columns(task, predictions, options)
    ranks = range(1, min(options.top_k or 0, task.type.size) + 1)
    by_rank = [
        zip(columns[f"top{rank}"].values.to_pylist(), columns[f"top{rank}_confidence"].values.to_pylist(), strict=True)
        for rank in ranks
    ]
    return [list(row) for row in zip(*by_rank, strict=True)]


def _spread(values: np.ndarray, filled: np.ndarray, blank: float) -> np.ndarray:
    """The values of the rows that have text, with `blank` in the other rows' places."""
    if filled.all():
        return values
    result = np.full((len(filled), *values.shape[1:]), blank, values.dtype)
    result[filled] = values
    return result
