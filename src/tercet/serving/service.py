"""What each route does: a checked body in, plain data out."""

from collections.abc import Awaitable, Callable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from tercet import __version__
from tercet.data.task_types import Multilabel
from tercet.errors import TercetError
from tercet.inference.model import Model
from tercet.ranking.nearest import unit
from tercet.runs.manifest import Task
from tercet.search.pair_scorer import PairScorer, pair_task
from tercet.serving import shapes
from tercet.serving.access import Limits, Refusal
from tercet.serving.batcher import Batcher, Row, Work


@dataclass
class Call:
    """One request on its way through."""

    model: Model
    batcher: Batcher
    limits: Limits
    abandoned: Callable[[], Awaitable[bool]]
    truncated: int = 0

    async def predict(self, body: shapes.PredictRequest) -> Any:
        task, inputs = self.model.task(body.task), body.inputs
        batch = isinstance(inputs, list) and not (inputs and isinstance(inputs[0], str))
        rows: Any = inputs if batch else [[inputs] if isinstance(inputs, str) else inputs]
        answers = _predictions(task, await self._compute(Work(task.name), rows, body), body.raw_scores)
        return answers if batch else answers[0]

    async def classify(self, body: shapes.ClassifyRequest) -> Any:
        task, parameters = self.model.task(body.task), body.parameters or shapes.Parameters()
        function, own = parameters.function_to_apply, task.kind.activation
        if function not in (None, "none", own):
            raise TercetError(f"For a {task.kind.name} task, function_to_apply is {own!r}. Leave it out.")
        items: list[Any] = body.inputs if isinstance(body.inputs, list) else [body.inputs]
        if len(task.text) == len(items) == 2 and all(isinstance(item, str) for item in items):
            items = [items]
        outputs = await self._compute(Work(task.name), [_as_row(item) for item in items], body)
        return [answer[: parameters.top_k] for answer in _predictions(task, outputs, function == "none")]

    async def embed(self, body: shapes.EmbedRequest) -> Any:
        texts = [body.inputs] if isinstance(body.inputs, str) else body.inputs
        work = Work(self.model.vector_task(body.task).name, vectors=True)
        vectors = await self._compute(work, [[text] for text in texts], body)
        return (unit(vectors) if body.normalize else vectors).tolist()

    async def rerank(self, body: shapes.RerankRequest) -> Any:
        task = pair_task(self.model, body.task, '"task"')
        if task is None:
            raise TercetError("Reranking needs a task that reads pairs. Compare the vectors of /embed instead.")
        scorer = PairScorer.of(task, body.same, '"same"')
        outputs = await self._compute(Work(task.name), [[body.query, text] for text in body.texts], body)
        scores = scorer.scores(outputs, body.raw_scores).tolist()
        return [
            {"index": index, "score": scores[index]} | ({"text": body.texts[index]} if body.return_text else {})
            for index in np.argsort(-scorer.strengths(outputs), kind="stable").tolist()
        ]

    async def _compute(self, work: Work, rows: list[Row], body: shapes.Body) -> np.ndarray:
        task = self.model.tasks[work.task]
        self._check(rows, 1 if work.vectors else len(task.text))
        array, self.truncated = await self.batcher.answer(work, rows, self.abandoned)
        if self.truncated and body.truncate is False:
            raise Refusal(413, f"{self.truncated:,} row(s) are over {task.max_length} tokens, and truncate is false.")
        if not np.isfinite(array).all():
            raise FloatingPointError
        return array

    def _check(self, rows: list[Row], width: int) -> None:
        limits = self.limits
        if not rows:
            raise TercetError("The list is empty. Give at least one text.")
        if len(rows) > limits.max_rows:
            raise Refusal(413, f"The request has {len(rows):,} rows; the limit is {limits.max_rows:,}. Split it.")
        for number, row in enumerate(rows, 1):
            if len(row) != width:
                wanted = 'one text: "a", or [["a"], ["b"]]' if width == 1 else 'pairs: ["a", "b"], or [["a", "b"], ...]'
                raise TercetError(f"Row {number} has {len(row)} text(s). This task reads {wanted} for a batch.")
            if max(map(len, row)) > limits.max_characters:
                raise Refusal(413, f"Row {number} is over the limit of {limits.max_characters:,} characters a text.")
            if not all(map(str.strip, row)):
                raise TercetError(f"Row {number} has an empty text. Leave it out.")


def _as_row(item: str | shapes.Pair | Row) -> Row:
    if isinstance(item, shapes.Pair):
        return [item.text] if item.text_pair is None else [item.text, item.text_pair]
    return [item] if isinstance(item, str) else item


def _predictions(task: Task, outputs: np.ndarray, raw: bool) -> list[list[dict[str, Any]]]:
    """For each row, its labels with their scores, best first."""
    kind = task.kind
    labels = task.kind.labels or [task.name]
    scores = outputs if raw else kind.scores(outputs)
    rows = [[{"label": a, "score": b} for a, b in zip(labels, row, strict=True)] for row in scores.tolist()]
    if isinstance(kind, Multilabel):
        for row, choices in zip(rows, kind.decode(outputs).astype(bool).tolist(), strict=True):
            for entry, chosen in zip(row, choices, strict=True):
                entry["chosen"] = chosen
    orders = np.argsort(-outputs, axis=1, kind="stable").tolist()
    return [[row[index] for index in order] for row, order in zip(rows, orders, strict=True)]


def describe(model: Model, limits: Limits, default: str | None) -> dict[str, Any]:
    """`/info`: the fields that text-embeddings-inference requires, then the tasks and the limits."""
    manifest, folder = model.run.manifest, model.run.folder
    task = model.task(default or next(iter(model.tasks)))
    labels = task.kind.labels or [task.name]
    classes = {"id2label": dict(enumerate(labels)), "label2id": {label: index for index, label in enumerate(labels)}}
    return {
        "model_id": folder.resolve().name if folder else "run",
        "model_dtype": str(getattr(model.predictor.backend, "dtype", manifest.backend)).removeprefix("torch."),
        "model_type": {"reranker" if len(task.text) == 2 and len(labels) == 1 else "classifier": classes},
        "max_concurrent_requests": limits.max_queue,
        "max_input_length": task.max_length,
        "max_batch_tokens": model.predictor.backend.budget,
        "max_client_batch_size": limits.max_rows,
        "auto_truncate": True,
        "tokenization_workers": 1,
        "version": __version__,
        "default_task": task.name if default or len(model.tasks) == 1 else None,
        "tasks": {
            name: {"kind": t.kind.name, "text": t.text, "labels": t.kind.labels, "max_length": t.max_length}
            for name, t in model.tasks.items()
        },
        "limits": asdict(limits),
    }
