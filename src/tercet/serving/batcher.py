"""Concurrent requests, gathered into shared passes of the encoder.

Nothing waits on a timer. An idle encoder takes a request at once, and those that arrive meanwhile form the next batch.
"""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from tercet.data.batches import within_budget
from tercet.data.input_spec import InputSpec
from tercet.inference.members import Request
from tercet.inference.options import AS_STORED
from tercet.inference.predictor import Predictions, Predictor
from tercet.runs.manifest import Task
from tercet.serving.access import Refusal
from tercet.serving.answers import Decoding
from tercet.serving.records import inputs_of, placeholder

# An estimate that sizes a batch before it is tokenised. More puts more rows in a batch.
BYTES_PER_TOKEN = 4
SURE = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)

Row = list[str]  # one text, or a pair; and then the values of any features
T = TypeVar("T")


class Work(NamedTuple):
    """Rows can share a pass if they agree in this."""

    request: Request
    spec: InputSpec
    decoding: Decoding | None = None


class Result(NamedTuple):
    """What came of one row."""

    tokens: int
    truncated: bool
    value: Any  # its answer, if the work has a decoding; else its outputs or its vector


@dataclass
class Piece:
    """A request or, if it is large, the part of it whose turn has come."""

    work: Work
    rows: list[Row]
    tokens: int
    answer: asyncio.Future[list[Result]]


class Metrics:
    """What `/metrics` reports. No label comes from a request, so the series stay few and hold no user text."""

    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter("tercet_requests", "Requests answered.", ["route", "status"], registry=registry)
        self.seconds = Histogram("tercet_request_seconds", "Time to answer.", ["route"], registry=registry)
        self.rows = Counter("tercet_rows", "Texts or pairs computed.", registry=registry)
        self.truncated = Counter("tercet_truncated_rows", "Rows cut at the model's length limit.", registry=registry)
        self.queue = Gauge("tercet_queued_rows", "Rows accepted and not yet answered.", registry=registry)
        sizes = [2**power for power in range(4, 16)]
        self.batch_tokens = Histogram("tercet_batch_tokens", "Tokens in a pass.", buckets=sizes, registry=registry)
        self.classes = Counter("tercet_predictions", "Answers given, by class.", ["task", "label"], registry=registry)
        self.abstentions = Counter("tercet_abstentions", "Rows that the rule left.", ["task"], registry=registry)
        self.confidence = Histogram("tercet_confidence", "Of each row.", ["task"], buckets=SURE, registry=registry)

    def count(self, task: Task, predictions: Predictions) -> None:
        task_type = task.type
        if not task_type.labels:
            return
        counts = task_type.counts(task_type.decode(predictions.outputs[~predictions.abstains]))
        for label in np.flatnonzero(counts):
            self.classes.labels(task.name, task_type.labels[label]).inc(counts[label])
        self.abstentions.labels(task.name).inc(predictions.abstains.sum())
        observe = self.confidence.labels(task.name).observe
        for confidence in task_type.confidence(predictions.outputs).tolist():
            observe(confidence)


class Batcher:
    def __init__(self, predictor: Predictor, max_queue: int, metrics: Metrics) -> None:
        self.predictor = predictor
        self.max_queue = max_queue
        self.metrics = metrics
        self.queued = 0
        self._waiting: deque[Piece] = deque()
        self._working: asyncio.Task[None] | None = None
        self._thread = ThreadPoolExecutor(1, "encoder")
        metrics.queue.set_function(lambda: self.queued)

    async def warm_up(self) -> None:
        """A backend's first pass is slow, and no client should pay for it."""
        for name, task in self.predictor.tasks.items():
            work = Work(self.predictor.request([name], AS_STORED), task.input_spec)
            await self._queue(work, [placeholder(task.input_spec)], 0)

    def close(self) -> None:
        self._thread.shutdown()

    async def answer(self, work: Work, rows: list[Row], abandoned: Callable[[], Awaitable[bool]]) -> list[Result]:
        with self._admitted(len(rows)):
            return await self._in_turns(work, rows, abandoned)

    async def alone(self, job: Callable[[], T]) -> T:
        """Do a job that shares no pass, between two batches. It counts as one row in the queue."""
        with self._admitted(1):
            return await asyncio.wrap_future(self.submit(job))

    def submit(self, job: Callable[[], T]) -> Future[T]:
        """Hand a job to the encoder's thread, from any other."""
        return self._thread.submit(job)

    @contextmanager
    def _admitted(self, rows: int) -> Iterator[None]:
        if self.queued and self.queued + rows > self.max_queue:
            raise Refusal(429, f"The queue is full: its limit is {self.max_queue:,} rows. Try again shortly.")
        self.queued += rows
        try:
            yield
        finally:
            self.queued -= rows

    async def _in_turns(self, work: Work, rows: list[Row], abandoned: Callable[[], Awaitable[bool]]) -> list[Result]:
        """A large request queues again after each batch, so that it cannot hold up the small ones."""
        budget = self.predictor.budget
        tokenization = work.request.tokenization
        longest = budget if tokenization.windowed else tokenization.max_length
        sizes = [min(longest, 2 + sum(len(text.encode()) for text in row) // BYTES_PER_TOKEN) for row in rows]
        if sum(sizes) <= budget:
            return await self._queue(work, rows, sum(sizes))
        lengths = np.array(sizes)
        results = []
        order = np.argsort(lengths, kind="stable")
        for part in within_budget(order, lengths, budget):
            if await abandoned():
                raise Refusal(499, "The client has gone.")
            results += await self._queue(work, [rows[index] for index in part], lengths[part].sum())
        return [results[place] for place in np.argsort(order)]

    def _queue(self, work: Work, rows: list[Row], tokens: int) -> asyncio.Future[list[Result]]:
        piece = Piece(work, rows, tokens, asyncio.get_running_loop().create_future())
        self._waiting.append(piece)
        if self._working is None or self._working.done():
            self._working = asyncio.create_task(self._work())
        return piece.answer

    async def _work(self) -> None:
        while await self._gather():
            await self._settle(self._next_batch())

    async def _gather(self) -> int:
        """Let the event loop send the last answers and read the requests that have come. Gives how many pieces wait.

        If it did so during the pass, it would take a core from the encoder, and the batches would be half as large.
        """
        seen = -1
        while seen != (seen := len(self._waiting)):
            for _ in range(3):  # the turns of the loop from bytes on a socket to a piece in the queue
                await asyncio.sleep(0)
            if sum(piece.tokens for piece in self._waiting) >= self.predictor.budget:
                break
        return len(self._waiting)

    def _next_batch(self) -> list[Piece]:
        """The oldest piece, and those like it until the budget is spent."""
        work = self._waiting[0].work
        room = self.predictor.budget
        taken = []
        passed = []
        while self._waiting and room > 0:
            piece = self._waiting.popleft()
            if piece.work == work:
                taken.append(piece)
                room -= piece.tokens
            else:
                passed.append(piece)
        self._waiting.extendleft(reversed(passed))
        return taken

    async def _settle(self, pieces: list[Piece]) -> None:
        rows = [row for piece in pieces for row in piece.rows]
        try:
            loop = asyncio.get_running_loop()
            results = await loop.run_in_executor(self._thread, self._compute, pieces[0].work, rows)
        except Exception as error:
            if len(pieces) > 1:  # only the request that is at fault should fail
                for piece in pieces:
                    await self._settle([piece])
            elif not pieces[0].answer.done():
                pieces[0].answer.set_exception(error)
            return
        start = 0
        for piece in pieces:
            own = slice(start, start + len(piece.rows))
            start = own.stop
            if not piece.answer.done():
                piece.answer.set_result(results[own])

    def _compute(self, work: Work, rows: list[Row]) -> list[Result]:
        reading = self.predictor.read(inputs_of(work.spec, rows), work.request)
        self.metrics.batch_tokens.observe(int(reading.tokens.sum()))
        self.metrics.rows.inc(len(rows))
        self.metrics.truncated.inc(int(reading.truncated.sum()))
        if not reading.is_finite():
            raise FloatingPointError
        values: Any
        if work.decoding:
            predictions = work.decoding.predictions(reading)
            self.metrics.count(work.decoding.task, predictions)
            values = work.decoding.answers(predictions)
        else:
            (values,) = (reading.outputs or reading.vectors).values()
        return list(map(Result, reading.tokens.tolist(), reading.truncated.tolist(), values))
