"""What each route does: a checked body in, plain data or its JSON out."""

import asyncio
import base64
import json
from collections.abc import Awaitable, Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from tercet import __version__
from tercet.data.input_spec import ONE_TEXT, InputSpec
from tercet.data.inputs import Inputs
from tercet.data.task_types import Retrieval
from tercet.errors import TercetError
from tercet.inference.members import Request
from tercet.inference.model import Model
from tercet.inference.novelty import require_novelty
from tercet.inference.options import ANSWER_ALL, AS_STORED, PredictOptions
from tercet.inference.published_texts import spec_for
from tercet.inference.ranking import answer_cutter
from tercet.matching.pair_scorer import PairScorer, pair_task
from tercet.neighbours.corpus import Corpus
from tercet.neighbours.nearest import unit
from tercet.neighbours.ranker import Ranker
from tercet.runs.manifest import Task
from tercet.serving import shapes
from tercet.serving.access import Limits, Refusal
from tercet.serving.answers import Answer, Decoding, as_list
from tercet.serving.batcher import Batcher, Row, Work
from tercet.serving.corpus_watcher import CorpusWatcher
from tercet.serving.records import has_features, rows_of_records


@dataclass
class Call:
    """One request on its way through."""

    model: Model
    batcher: Batcher
    limits: Limits
    abandoned: Callable[[], Awaitable[bool]]
    corpus: CorpusWatcher | None = None
    truncated: int = 0
    tokens: int = 0
    abstained: int = 0

    async def predict(self, body: shapes.PredictRequest) -> Any:
        task = self.model.task(body.task)
        options = PredictOptions(body.top_k, body.min_confidence, body.answer_all, body.novelty)
        inputs = [body.inputs] if isinstance(body.inputs, str) else body.inputs
        one_row = isinstance(inputs, dict) or (bool(inputs) and isinstance(inputs[0], str))
        rows: Any = [inputs] if one_row else inputs
        answers = await self._answers(rows, body, Decoding(task, options, body.raw_scores, body.top_k))
        return answers[0].json if one_row else as_list(answers)

    async def classify(self, body: shapes.ClassifyRequest) -> Any:
        task = self.model.task(body.task)
        items: list[Any] = body.inputs if isinstance(body.inputs, list) else [body.inputs]
        only_texts = all(isinstance(item, str) for item in items)
        if only_texts and task.head.cosine:  # a sentence encoder
            return await self._embedded(items, body)
        parameters = body.parameters or shapes.Parameters()
        function = parameters.function_to_apply
        if function not in (None, "none", task.type.activation):
            raise TercetError(
                f"For a {task.type.name} task, function_to_apply is {task.type.activation!r}. Leave it out."
            )
        if only_texts and task.is_pair and task.input_spec.fits(items):
            items = [items]
        decoding = Decoding(task, AS_STORED, function == "none", parameters.top_k)
        return as_list(await self._answers([_as_row(item) for item in items], body, decoding))

    async def embed(self, body: shapes.EmbedRequest) -> Any:
        return await self._embedded(body.inputs, body)

    async def _embedded(self, texts: str | list[str], body: shapes.EmbedRequest | shapes.ClassifyRequest) -> Any:
        vectors = await self._vectors(texts, body.task, body)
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
        texts = _texts_to_rank(body)
        if isinstance(task.type, Retrieval):
            order, scores = await self._search(task, task.type, texts, body)
        else:
            scorer = PairScorer.of(task, body.same, '"same"')
            outputs = np.stack(await self._predict(task, [[body.query, text] for text in texts], body))
            order = np.argsort(-scorer.strengths(outputs), kind="stable")
            scores = scorer.scores(outputs, body.raw_scores)[order]
        ranks = []
        for index, score in zip(order[: body.top_n].tolist(), scores.tolist(), strict=False):
            text = {"text": texts[index]} if body.return_text else {}
            if body.documents is None:
                ranks.append({"index": index, "score": score} | text)
            else:
                ranks.append({"index": index, "relevance_score": score} | ({"document": text} if text else {}))
        return ranks if body.documents is None else {"results": ranks}

    async def _search(
        self, task: Task, task_type: Retrieval, corpus: list[str], body: shapes.RerankRequest
    ) -> tuple[np.ndarray, np.ndarray]:
        """The order and the scores that `match` gives, with the request's texts as its corpus."""
        if body.same is not None:
            raise TercetError('A search has no classes. Leave out "same".')
        self.check([[text] for text in corpus], ONE_TEXT)
        vectors: list[dict[str, np.ndarray]] = []
        logits: dict[str, np.ndarray] = {}

        def embed(texts: pa.Array, side: int) -> np.ndarray:
            return np.stack([vectors[side][text] for text in texts.to_pylist()])

        def rerank(pairs: Inputs) -> np.ndarray:
            return np.stack([logits[text] for _, text in pairs.rows()])

        searched = Corpus(pa.array(corpus), embed, answer_cutter(self.model.predictor, task))
        passages = await asyncio.to_thread(lambda: searched.passages.to_pylist())
        if len(passages) > (most := self.limits.max_rows):
            raise Refusal(413, f"The texts make {len(passages):,} passages; the limit is {most:,}. Send fewer.")
        truncated = 0
        for side, texts in enumerate([[body.query], passages]):
            found = await self._encode(task, texts, task.tokenization.prompt(side), body)
            vectors.append(dict(zip(texts, found, strict=True)))
            truncated += self.truncated
        self.truncated = truncated
        if task_type.reranker:
            outputs = await self._predict(task, [[body.query, text] for text in passages], body)
            logits.update(zip(passages, outputs, strict=True))
        hits = await asyncio.to_thread(Ranker(pa.array([body.query]), searched, rerank).best, task_type, len(corpus))
        return hits.places[0], hits.scores[0]

    async def _answers(self, rows: list[Row], body: shapes.Body, decoding: Decoding) -> list[Answer]:
        answers = await self._predict(decoding.task, rows, body, decoding)
        self.abstained = sum(answer.abstains for answer in answers)
        return answers

    async def _predict(
        self, task: Task, rows: list[Any], body: shapes.Body, decoding: Decoding | None = None
    ) -> list[Any]:
        """Each row's outputs or, with a decoding, its answer."""
        options = decoding.options if decoding else ANSWER_ALL
        options.check([task])
        if options.novelty:
            require_novelty(self.model.run, [task.name])
        if rows and (task.features or isinstance(rows[0], dict)):
            rows = rows_of_records(task.input_spec, rows)
        spec = spec_for(task, rows[0] if rows else [])
        if not spec.features:
            rows = list(map(spec.joined, rows))
        return await self._read(Work(self.model.predictor.request([task.name], options), spec, decoding), rows, body)

    async def _vectors(self, inputs: str | list[str], name: str | None, body: shapes.VectorRequest) -> np.ndarray:
        texts = [inputs] if isinstance(inputs, str) else inputs
        prompt = self.model.prompt(body.prompt_name, name)
        vectors = await self._encode(self.model.vector_task(name), texts, prompt, body)
        if (body.dimensions or 0) > vectors.shape[1]:
            raise TercetError(f"The vectors have {vectors.shape[1]} dimensions, so ask for no more than that.")
        return vectors[:, : body.dimensions]

    async def _encode(self, task: Task, texts: list[str], prompt: str, body: shapes.Body) -> np.ndarray:
        request = Request(replace(task.tokenization, prompts=(prompt,)), vectors=(task.name,))
        return np.stack(await self._read(Work(request, ONE_TEXT), [[text] for text in texts], body))

    async def _read(self, work: Work, rows: list[Row], body: shapes.Body) -> list[Any]:
        self.check(rows, work.spec)
        tokenization = work.request.tokenization
        if body.truncation_direction in ("left", "Left") and not tokenization.windowed:
            from_the_end = replace(work.request, tokenization=replace(tokenization, truncate="end"))
            work = work._replace(request=from_the_end)
        results = await self.batcher.answer(work, rows, self.abandoned)
        self.truncated = sum(result.truncated for result in results)
        self.tokens = sum(result.tokens for result in results)
        if self.truncated and body.truncate is False:
            raise Refusal(
                413, f"{self.truncated:,} row(s) are over {tokenization.max_length} tokens, and truncate is false."
            )
        return [result.value for result in results]

    def check(self, rows: list[Row], spec: InputSpec) -> None:
        limits = self.limits
        if not rows:
            raise TercetError("The list is empty. Give at least one text.")
        if len(rows) > limits.max_rows:
            raise Refusal(413, f"The request has {len(rows):,} rows; the limit is {limits.max_rows:,}. Split it.")
        for number, cells in enumerate(rows, 1):
            row = cells[: len(cells) - len(spec.features)]
            place = f"Row {number}" if len(rows) > 1 else "The input"
            if not spec.fits(row):
                raise TercetError(f"{place} has {len(row)} text(s). This task reads {_wanted(spec)} for a batch.")
            if max(map(len, row)) > limits.max_characters:
                raise Refusal(413, f"{place} is over the limit of {limits.max_characters:,} characters a text.")
            if not all(map(str.strip, row)) and not has_features(spec, cells):
                raise TercetError(f"{place} has an empty text. Fill it in, or leave it out.")


def _wanted(spec: InputSpec) -> str:
    if spec.is_pair:
        return 'pairs: ["a", "b"], or [["a", "b"], ...]'
    if spec.fields > 1:
        return f"one text, or its fields: {json.dumps(spec.field_names)}, or a list of such lists"
    return 'one text: "a", or [["a"], ["b"]]'


def _texts_to_rank(body: shapes.RerankRequest) -> list[str]:
    if body.texts is not None and body.documents is None:
        return body.texts
    if body.documents is not None and body.texts is None:
        return [document if isinstance(document, str) else document.text for document in body.documents]
    raise TercetError('Give the texts to rank as either "texts" or "documents".')


def _as_row(item: str | shapes.Pair | Row) -> Row:
    if isinstance(item, shapes.Pair):
        return [item.text] if item.text_pair is None else [item.text, item.text_pair]
    return [item] if isinstance(item, str) else item


def model_id(model: Model) -> str:
    """Never a path."""
    run = model.run
    name = model.run.manifest.encoder.name
    if run.folder is None and any(task.published for task in model.tasks.values()):
        return name if run.manifest.encoder.commit else Path(name).resolve().name
    return run.folder.resolve().name if run.folder else "run"


def _task_info(model: Model, task: Task) -> dict[str, Any]:
    task_type = task.type
    bounded = not task.published or task.squash or task.head.cosine
    return {
        "kind": task_type.name,
        "text": task.text,
        "features": {feature.column: feature.holds for feature in task.input_spec.features},
        "labels": task_type.labels,
        "max_length": task.max_length,
        "range": task_type.score_range if bounded else None,
        "prompts": model.prompts(task.name),
        "rule": task.rule and task.rule.summary(),
        "unproven": task.unproven,
        "calibrated": bool(task_type.labels and task.dev_rows),
    }


def describe(model: Model, limits: Limits, default: str | None) -> dict[str, Any]:
    """`/info`: the fields that text-embeddings-inference requires, then the tasks and the limits."""
    manifest = model.run.manifest
    task = model.task(default or next(iter(model.tasks)))
    labels = task.type.labels or [task.name]
    classes = {"id2label": dict(enumerate(labels)), "label2id": {label: index for index, label in enumerate(labels)}}
    use = "reranker" if task.is_pair and len(labels) == 1 else "classifier"
    return {
        "model_id": model_id(model),
        "model_sha": manifest.encoder.commit if task.published else None,
        "model_dtype": model.predictor.arithmetic,
        "model_type": {"embedding": {"pooling": task.pooling}}
        if task.published and task.head.cosine
        else {use: classes},
        "max_concurrent_requests": limits.max_queue,
        "max_input_length": task.max_length,
        "max_batch_tokens": model.predictor.budget,
        "max_client_batch_size": limits.max_rows,
        "auto_truncate": True,
        "tokenization_workers": 1,
        "version": __version__,
        "default_task": task.name if default or len(model.tasks) == 1 else None,
        "tasks": {name: _task_info(model, known) for name, known in model.tasks.items()},
        "limits": asdict(limits),
    }
