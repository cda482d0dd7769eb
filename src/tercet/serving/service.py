"""What each route does: a checked body in, plain data out."""

import asyncio
import base64
from collections.abc import Awaitable, Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from tercet import __version__
from tercet.data.task_types import Multilabel, Regression, Retrieval
from tercet.errors import TercetError
from tercet.evaluation.published_rows import with_texts
from tercet.inference.model import Model
from tercet.inference.predictor import Predictions
from tercet.matching.pair_scorer import PairScorer, pair_task
from tercet.neighbours.nearest import unit
from tercet.neighbours.ranker import Ranker
from tercet.runs.manifest import Task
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
    tokens: int = 0
    abstained: int = 0

    async def predict(self, body: shapes.PredictRequest) -> Any:
        task, inputs = self.model.task(body.task), body.inputs
        batch = isinstance(inputs, list) and not (inputs and isinstance(inputs[0], str))
        rows: Any = inputs if batch else [[inputs] if isinstance(inputs, str) else inputs]
        answers = self._answers(task, await self._predict(task, rows, body), body.raw_scores)
        return answers if batch else answers[0]

    async def classify(self, body: shapes.ClassifyRequest) -> Any:
        task, parameters = self.model.task(body.task), body.parameters or shapes.Parameters()
        function, own = parameters.function_to_apply, task.type.activation
        if function not in (None, "none", own):
            raise TercetError(f"For a {task.type.name} task, function_to_apply is {own!r}. Leave it out.")
        items: list[Any] = body.inputs if isinstance(body.inputs, list) else [body.inputs]
        if len(task.text) == len(items) == 2 and all(isinstance(item, str) for item in items):
            items = [items]
        predictions = await self._predict(task, [_as_row(item) for item in items], body)
        return [answer[: parameters.top_k] for answer in self._answers(task, predictions, function == "none")]

    async def embed(self, body: shapes.EmbedRequest) -> Any:
        vectors = await self._vectors(body.inputs, body.task, body)
        return (unit(vectors) if body.normalize else vectors).tolist()

    async def embeddings(self, body: shapes.EmbeddingsRequest) -> Any:
        task = body.model if body.model in self.model.tasks else body.task
        vectors = unit(await self._vectors(body.input, task, body)).astype("<f4")
        packed = body.encoding_format == "base64"
        rows = [base64.b64encode(vector.tobytes()).decode() for vector in vectors] if packed else vectors.tolist()
        return {
            "object": "list",
            "data": [{"object": "embedding", "index": index, "embedding": row} for index, row in enumerate(rows)],
            "model": model_id(self.model),
            "usage": {"prompt_tokens": self.tokens, "total_tokens": self.tokens},
        }

    async def rerank(self, body: shapes.RerankRequest) -> Any:
        task = pair_task(self.model, body.task, '"task"')
        if task is None:
            raise TercetError("Reranking needs a task that reads pairs. Compare the vectors of /embed instead.")
        if isinstance(task.type, Retrieval):
            order, scores = await self._search(task, task.type, body)
        else:
            scorer = PairScorer.of(task, body.same, '"same"')
            outputs = (await self._predict(task, [[body.query, text] for text in body.texts], body)).outputs
            order = np.argsort(-scorer.strengths(outputs), kind="stable")
            scores = scorer.scores(outputs, body.raw_scores)[order]
        return [
            {"index": index, "score": score} | ({"text": body.texts[index]} if body.return_text else {})
            for index, score in zip(order.tolist(), scores.tolist(), strict=True)
        ]

    async def _search(
        self, task: Task, task_type: Retrieval, body: shapes.RerankRequest
    ) -> tuple[np.ndarray, np.ndarray]:
        """The order and the scores that `match` gives, with the request's texts as its corpus."""
        if body.same is not None:
            raise TercetError('A search has no classes. Leave out "same".')
        sides, vectors, truncated, logits = [[body.query], body.texts], [], 0, {}
        for side, texts in enumerate(sides):
            tokenization = replace(task.tokenization, prompts=(task.tokenization.prompt(side),))
            found = await self._compute(Work(task.name, tokenization, 1, True), [[text] for text in texts], body)
            vectors.append(dict(zip(texts, found, strict=True)))
            truncated += self.truncated
        self.truncated = truncated
        if task_type.reranker:
            outputs = (await self._predict(task, [[body.query, text] for text in body.texts], body)).outputs
            logits = dict(zip(body.texts, outputs, strict=True))

        def known(arrays: dict[str, np.ndarray], texts: pa.Array) -> np.ndarray:
            return np.stack([arrays[text] for text in texts.to_pylist()])

        queries, corpus = map(pa.array, sides)
        ranker = Ranker(queries, corpus, lambda texts, side: known(vectors[side], texts), lambda p: known(logits, p[1]))
        hits = await asyncio.to_thread(ranker.best, task_type, len(corpus))
        return hits.places[0], hits.scores[0]

    def _answers(self, task: Task, predictions: Predictions, raw: bool) -> list[list[dict[str, Any]]]:
        """A row on which the rule abstains keeps its labels and scores, which is what existing clients expect."""
        self.batcher.metrics.count(task, predictions)
        self.abstained, answers = int(predictions.abstains.sum()), _predictions(task, predictions.outputs, raw)
        if task.rule:
            for answer, abstains in zip(answers, predictions.abstains.tolist(), strict=True):
                answer[0]["abstain"] = abstains
        return answers

    async def _predict(self, task: Task, rows: list[Row], body: shapes.Body) -> Predictions:
        texts = len(with_texts(task, len(rows[0]) if rows else 0).text)
        array, size = await self._compute(Work(task.name, task.tokenization, texts), rows, body), task.type.size
        return Predictions.of(task, array[:, :size], array[:, size] if array.shape[1] > size else None)

    async def _vectors(self, inputs: str | list[str], name: str | None, body: shapes.VectorRequest) -> np.ndarray:
        task = self.model.vector_task(name)
        tokenization = replace(task.tokenization, prompts=(self.model.prompt(body.prompt_name, name),))
        rows = [[inputs]] if isinstance(inputs, str) else [[text] for text in inputs]
        vectors = await self._compute(Work(task.name, tokenization, 1, vectors=True), rows, body)
        if (body.dimensions or 0) > vectors.shape[1]:
            raise TercetError(f"The vectors have {vectors.shape[1]} dimensions, so ask for no more than that.")
        return vectors[:, : body.dimensions]

    async def _compute(self, work: Work, rows: list[Row], body: shapes.Body) -> np.ndarray:
        task = self.model.tasks[work.task]
        self._check(rows, work.texts)
        if body.truncation_direction in ("left", "Left"):
            work = work._replace(tokenization=replace(work.tokenization, truncate="end"))
        array, self.truncated, self.tokens = await self.batcher.answer(work, rows, self.abandoned)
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
            place = f"Row {number}" if len(rows) > 1 else "The input"
            if len(row) != width:
                wanted = 'one text: "a", or [["a"], ["b"]]' if width == 1 else 'pairs: ["a", "b"], or [["a", "b"], ...]'
                raise TercetError(f"{place} has {len(row)} text(s). This task reads {wanted} for a batch.")
            if max(map(len, row)) > limits.max_characters:
                raise Refusal(413, f"{place} is over the limit of {limits.max_characters:,} characters a text.")
            if not all(map(str.strip, row)):
                raise TercetError(f"{place} has an empty text. Fill it in, or leave it out.")


def _as_row(item: str | shapes.Pair | Row) -> Row:
    if isinstance(item, shapes.Pair):
        return [item.text] if item.text_pair is None else [item.text, item.text_pair]
    return [item] if isinstance(item, str) else item


def _predictions(task: Task, outputs: np.ndarray, raw: bool) -> list[list[dict[str, Any]]]:
    """For each row, its labels with their scores, best first."""
    task_type = task.type
    labels = task.type.labels or [task.name]
    scores = outputs if raw else task_type.scores(outputs)
    rows = [[{"label": a, "score": b} for a, b in zip(labels, row, strict=True)] for row in scores.tolist()]
    if isinstance(task_type, Multilabel):
        for row, choices in zip(rows, task_type.decode(outputs).astype(bool).tolist(), strict=True):
            for entry, chosen in zip(row, choices, strict=True):
                entry["chosen"] = chosen
    orders = np.argsort(-outputs, axis=1, kind="stable").tolist()
    return [[row[index] for index in order] for row, order in zip(rows, orders, strict=True)]


def model_id(model: Model) -> str:
    """Never a path."""
    run, name = model.run, model.run.manifest.encoder.name
    if run.folder is None and any(task.published for task in model.tasks.values()):
        return name if run.manifest.encoder.commit else Path(name).resolve().name
    return run.folder.resolve().name if run.folder else "run"


def _task_info(model: Model, task: Task) -> dict[str, Any]:
    task_type = task.type
    bounded = not task.published or task.squash or task.head.cosine
    return {
        "kind": task_type.name,
        "text": task.text,
        "labels": task_type.labels,
        "max_length": task.max_length,
        "range": [task_type.low, task_type.high] if bounded and type(task_type) is Regression else None,
        "prompts": model.prompts(task.name),
        "rule": task.rule and task.rule.summary(),
        "calibrated": bool(task_type.labels and task.dev_rows),
    }


def describe(model: Model, limits: Limits, default: str | None) -> dict[str, Any]:
    """`/info`: the fields that text-embeddings-inference requires, then the tasks and the limits."""
    manifest = model.run.manifest
    task = model.task(default or next(iter(model.tasks)))
    labels = task.type.labels or [task.name]
    classes = {"id2label": dict(enumerate(labels)), "label2id": {label: index for index, label in enumerate(labels)}}
    use = "reranker" if len(task.text) == 2 and len(labels) == 1 else "classifier"
    return {
        "model_id": model_id(model),
        "model_sha": manifest.encoder.commit if task.published else None,
        "model_dtype": str(getattr(model.predictor.backend, "dtype", manifest.backend)).removeprefix("torch."),
        "model_type": {"embedding": {"pooling": task.pooling}}
        if task.published and task.head.cosine
        else {use: classes},
        "max_concurrent_requests": limits.max_queue,
        "max_input_length": task.max_length,
        "max_batch_tokens": model.predictor.backend.budget,
        "max_client_batch_size": limits.max_rows,
        "auto_truncate": True,
        "tokenization_workers": 1,
        "version": __version__,
        "default_task": task.name if default or len(model.tasks) == 1 else None,
        "tasks": {name: _task_info(model, known) for name, known in model.tasks.items()},
        "limits": asdict(limits),
    }
