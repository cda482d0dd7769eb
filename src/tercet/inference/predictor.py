"""The one predictor: texts to outputs or vectors, over either backend. It never imports torch."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

import numpy as np
from tokenizers import Tokenizer

from tercet.console import warn
from tercet.data.batches import Batch, pack, within_budget
from tercet.data.tokens import Column, Tokenise, Tokenization, Tokens
from tercet.distributed import ALONE, Ranks
from tercet.metrics.novelty import Statistics
from tercet.neighbours.nearest import unit
from tercet.progress import Progress
from tercet.runs.manifest import Task
from tercet.runs.run import Run

# NumPy arrays, or what `np.asarray` makes into them once the device has done its work.
Results = list[Any]
QUEUED = 64  # batches whose results may wait on the device


class Backend(Protocol):
    budget: int  # the tokens in a batch that suit it

    def outputs(self, tasks: Sequence[str], batch: Batch, with_vectors: Sequence[str] = ()) -> Results:
        """For each task, float32 [rows, size]: the mean over the members that have it. The tasks read alike.

        After those come the vectors of each task in `with_vectors`, from the same pass.
        """

    def vectors(self, task: str, batch: Batch) -> Any:
        """Float32 [sequences, hidden], pooled as for the task, from the first member that has it."""


def over_batches(
    tokens: Tokens, compute: Callable[[Batch], Results], budget: int, ranks: Ranks = ALONE
) -> list[np.ndarray]:
    """`compute`'s arrays for all the rows, in their order."""
    return _queue_batches(tokens, compute, budget, ranks)()


def _queue_batches(
    tokens: Tokens, compute: Callable[[Batch], Results], budget: int, ranks: Ranks, progress: Progress | None = None
) -> Callable[[], list[np.ndarray]]:
    """Set the device to work, and give a call that waits for it. Rows of like length go together, for attention."""
    lengths = tokens.row_lengths()
    parts = list(within_budget(np.argsort(-lengths, kind="stable"), lengths, budget))
    total = lengths.sum()
    mine: list[tuple[np.ndarray, Results]] = []

    def fetch() -> None:
        for _, arrays in mine[-QUEUED:]:
            arrays[:] = map(np.asarray, arrays)

    def finish() -> list[np.ndarray]:
        fetch()
        done = [part for theirs in ranks.gather(mine) for part in theirs]
        mine.clear()
        results = [np.empty((len(tokens), array.size // len(done[0][0])), np.float32) for array in done[0][1]]
        for rows, arrays in done:
            for result, array in zip(results, arrays, strict=True):
                result[rows] = array.reshape(len(rows), -1)
        return results

    for rows in parts[ranks.index :: ranks.count]:
        mine.append((rows, list(compute(pack(tokens, rows)))))
        if len(mine) % QUEUED == 0:
            fetch()
        if progress:  # by their share of the tokens, since the longest rows come first
            progress.advance(ranks.count * len(tokens) * lengths[rows].sum() / total)
    return finish


@dataclass
class Predictions:
    """A task's outputs, with what its rule makes of them."""

    outputs: np.ndarray
    novelty: np.ndarray | None  # where it was asked for, or the rule needs it
    abstains: np.ndarray

    @classmethod
    def of(
        cls, task: Task, outputs: np.ndarray, novelty: np.ndarray | None = None, ruled: bool = True
    ) -> "Predictions":
        if ruled and task.rule and (confidence := task.type.confidence(outputs)) is not None:
            return cls(outputs, novelty, task.rule.abstains(confidence, novelty))
        return cls(outputs, novelty, np.zeros(len(outputs), bool))

    def take(self, index: np.ndarray) -> "Predictions":
        return Predictions(
            self.outputs[index], None if self.novelty is None else self.novelty[index], self.abstains[index]
        )


class Predictor:
    def __init__(self, run: Run, backend: Backend, ranks: Ranks = ALONE) -> None:
        self.run, self.tasks, self.backend, self.ranks = run, run.manifest.tasks, backend, ranks
        self.tokenise = Tokenise(Tokenizer.from_str(run.tokenizer_json))
        # The inputs read so far, and those of them that were cut, by length limit.
        self._read: Counter[int] = Counter()
        self._truncated: Counter[int] = Counter()
        self._progress: Progress | None = None

    @contextmanager
    def pacing(self, doing: str, rows: int) -> Iterator[None]:
        """If it takes long to read so many rows in the block, say how long."""
        self._progress = Progress(doing, rows)
        try:
            yield
        finally:
            self._progress = None

    @contextmanager
    def counting_truncated(self) -> Iterator[None]:
        """Say how many of the texts or pairs read in the block were cut."""
        read, truncated = self._read.copy(), self._truncated.copy()
        yield
        for limit, cut in (self._truncated - truncated).items():
            warn(f"{cut:,} of {self._read[limit] - read[limit]:,} inputs were cut at {limit} tokens.")

    def outputs(self, task: str, texts: Sequence[Column]) -> np.ndarray:
        """Logits, or the score, for one column of texts or two: float32 [rows, size]."""
        return self.predict([task], texts, ruled=False)[task].outputs

    def predict(
        self,
        tasks: Sequence[str],
        texts: Sequence[Column],
        novelty: bool = False,
        ruled: bool = True,
        paced: bool = False,
    ) -> dict[str, Predictions]:
        """Several tasks' answers for the same texts. Those that read alike share a pass of the encoder.

        With `novelty`, every task that can gives it. Unless `ruled`, none abstains. If `paced`, a long job says so.
        """
        results: dict[str, Predictions] = {}
        # Not a set, whose order differs between processes: every rank must take the passes in one order.
        for tokenization in dict.fromkeys(self.tasks[task].tokenization for task in tasks):
            alike = [task for task in tasks if self.tasks[task].tokenization == tokenization]
            novel = [
                t
                for t in alike
                if (novelty and t in self.run.novelty_statistics) or (ruled and self.ruled_by_novelty(t))
            ]
            compute = partial(self.backend.outputs, alike, with_vectors=novel)
            progress = Progress("Predicting", len(texts[0])) if paced else None
            arrays = self._run(texts, tokenization, compute, partial(self.with_novelty, novel), progress)
            if not arrays:
                arrays = [np.empty((0, self.tasks[task].type.size), np.float32) for task in alike]
                arrays += [np.empty(0, np.float32)] * len(novel)
            novelties = dict(zip(novel, arrays[len(alike) :], strict=True))
            for task, outputs in zip(alike, arrays, strict=False):
                results[task] = Predictions.of(self.tasks[task], outputs, novelties.get(task), ruled)
        return results

    def ruled_by_novelty(self, task: str) -> bool:
        return bool((rule := self.tasks[task].rule) and rule.weight)

    def with_novelty(self, tasks: Sequence[str], arrays: list[np.ndarray]) -> list[np.ndarray]:
        """The arrays, which end in these tasks' vectors, with novelty in place of those."""
        first = len(arrays) - len(tasks)
        statistics = (Statistics.saved(self.run.novelty_statistics[task]) for task in tasks)
        return arrays[:first] + [own.novelty(vectors) for own, vectors in zip(statistics, arrays[first:], strict=True)]

    def row_vectors(self, task: str, texts: Sequence[Column]) -> np.ndarray:
        """What novelty is measured on: [rows, hidden], or [rows, 2 * hidden] for pairs that are encoded apart."""
        return self._run(texts, self.tasks[task].tokenization, lambda batch: [self.backend.vectors(task, batch)])[0]

    def outputs_and_vectors(self, task: str, texts: Sequence[Column]) -> list[np.ndarray]:
        """`outputs` and `row_vectors`, from one pass."""
        return self._run(
            texts, self.tasks[task].tokenization, partial(self.backend.outputs, [task], with_vectors=[task])
        )

    def vectors(self, task: str, texts: Column, prompt: str | None = None) -> np.ndarray:
        """One vector for each text, pooled as for the task. The prompt is by default that of the task's first text."""
        own = self.tasks[task].tokenization
        tokenization = own if prompt is None else replace(own, prompts=(prompt,))
        arrays = self._run([texts], tokenization, lambda batch: [self.backend.vectors(task, batch)])
        if not arrays:
            return self.vectors(task, ["."])[:0]
        return unit(arrays[0]) if self.tasks[task].normalize else arrays[0]

    def _run(
        self,
        texts: Sequence[Column],
        tokenization: Tokenization,
        compute: Callable[[Batch], Results],
        reduce: Callable[[list[np.ndarray]], list[np.ndarray]] = list,
        progress: Progress | None = None,
    ) -> list[np.ndarray]:
        """`reduce` makes each chunk's arrays into what is kept of them."""
        whole: list[np.ndarray] = []  # filled in place: with thousands of classes, a second copy is most of the memory
        filled = 0

        def keep(arrays: list[np.ndarray]) -> None:
            nonlocal filled
            whole[:] = whole or [np.empty((len(texts[0]), *array.shape[1:]), array.dtype) for array in arrays]
            for kept, array in zip(whole, arrays, strict=True):
                kept[filled : filled + len(array)] = array
            filled += len(arrays[0])

        waiting: list[Callable[[], list[np.ndarray]]] = []  # the device works on a chunk while the next is tokenised
        for tokens in self.tokenise.chunks(texts, tokenization):
            self._read[tokenization.max_length] += len(tokens)
            self._truncated[tokenization.max_length] += int(tokens.truncated.sum())
            done = [finish() for finish in waiting]
            waiting = [_queue_batches(tokens, compute, self.backend.budget, self.ranks, progress or self._progress)]
            while done:
                keep(reduce(done.pop()))
        for finish in waiting:
            keep(reduce(finish()))
        return whole
