"""The one predictor: texts to outputs or vectors, over either backend. It never imports torch."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

import numpy as np
from tokenizers import Tokenizer

from tercet.console import warn
from tercet.data.batches import Batch, pack, within_budget
from tercet.data.tokens import Column, Tokenise, Tokenization, Tokens
from tercet.inference.ranks import ALONE, Ranks
from tercet.ranking.nearest import unit
from tercet.runs.run import Run

# NumPy arrays, or what `np.asarray` makes into them once the device has done its work.
Results = list[Any]
QUEUED = 64  # batches whose results may wait on the device


class Backend(Protocol):
    budget: int  # the tokens in a batch that suit it

    def outputs(self, tasks: Sequence[str], batch: Batch) -> Results:
        """For each task, float32 [rows, size]: the mean over the members that have it. The tasks read alike."""

    def vectors(self, task: str, batch: Batch) -> Any:
        """Float32 [sequences, hidden], pooled as for the task, from the first member that has it."""


def over_batches(
    tokens: Tokens, compute: Callable[[Batch], Results], budget: int, ranks: Ranks = ALONE
) -> list[np.ndarray]:
    """`compute`'s arrays for all the rows, in their order."""
    return _queue_batches(tokens, compute, budget, ranks)()


def _queue_batches(
    tokens: Tokens, compute: Callable[[Batch], Results], budget: int, ranks: Ranks
) -> Callable[[], list[np.ndarray]]:
    """Set the device to work, and give a call that waits for it. Rows of like length go together, for attention."""
    lengths = tokens.row_lengths()
    parts = list(within_budget(np.argsort(-lengths, kind="stable"), lengths, budget))
    mine: list[tuple[np.ndarray, Results]] = []

    def fetch() -> None:
        for _, arrays in mine[-QUEUED:]:
            arrays[:] = map(np.asarray, arrays)

    def finish() -> list[np.ndarray]:
        fetch()
        done = [part for theirs in ranks.gather(mine) for part in theirs]
        results = [np.empty((len(tokens), array.size // len(done[0][0])), np.float32) for array in done[0][1]]
        for rows, arrays in done:
            for result, array in zip(results, arrays, strict=True):
                result[rows] = array.reshape(len(rows), -1)
        return results

    for rows in parts[ranks.index :: ranks.count]:
        mine.append((rows, list(compute(pack(tokens, rows)))))
        if len(mine) % QUEUED == 0:
            fetch()
    return finish


class Predictor:
    def __init__(self, run: Run, backend: Backend, ranks: Ranks = ALONE) -> None:
        self.tasks, self.backend, self.ranks = run.manifest.tasks, backend, ranks
        self.tokenise = Tokenise(Tokenizer.from_str(run.tokenizer_json))
        # The inputs read so far, and those of them that were cut, by length limit.
        self._read: Counter[int] = Counter()
        self._truncated: Counter[int] = Counter()

    @contextmanager
    def counting_truncated(self) -> Iterator[None]:
        """Say how many of the texts or pairs read in the block were cut."""
        read, truncated = self._read.copy(), self._truncated.copy()
        yield
        for limit, cut in (self._truncated - truncated).items():
            warn(f"{cut:,} of {self._read[limit] - read[limit]:,} inputs were cut at {limit} tokens.")

    def outputs(self, task: str, texts: Sequence[Column]) -> np.ndarray:
        """Logits, or the score, for one column of texts or two: float32 [rows, size]."""
        return self.shared_outputs([task], texts)[task]

    def shared_outputs(self, tasks: Sequence[str], texts: Sequence[Column]) -> dict[str, np.ndarray]:
        """Several tasks' outputs for the same texts. Those that read alike share a pass of the encoder."""
        results: dict[str, np.ndarray] = {}
        # Not a set, whose order differs between processes: every rank must take the passes in one order.
        for tokenization in dict.fromkeys(self.tasks[task].tokenization for task in tasks):
            alike = [task for task in tasks if self.tasks[task].tokenization == tokenization]
            arrays = self._run(texts, tokenization, partial(self.backend.outputs, alike))
            empty = [np.empty((0, self.tasks[task].kind.size), np.float32) for task in alike]
            results |= dict(zip(alike, arrays or empty, strict=True))
        return results

    def vectors(self, task: str, texts: Column, prompt: str | None = None) -> np.ndarray:
        """One vector for each text, pooled as for the task. The prompt is by default that of the task's first text."""
        own = self.tasks[task].tokenization
        tokenization = own if prompt is None else replace(own, prompts=(prompt,))
        arrays = self._run([texts], tokenization, lambda batch: [self.backend.vectors(task, batch)])
        if not arrays:
            return self.vectors(task, ["."])[:0]
        return unit(arrays[0]) if self.tasks[task].normalize else arrays[0]

    def _run(
        self, texts: Sequence[Column], tokenization: Tokenization, compute: Callable[[Batch], Results]
    ) -> list[np.ndarray]:
        chunks: list[list[np.ndarray]] = []
        waiting: list[Callable[[], list[np.ndarray]]] = []  # the device works on a chunk while the next is tokenised
        for tokens in self.tokenise.chunks(texts, tokenization):
            self._read[tokenization.max_length] += len(tokens)
            self._truncated[tokenization.max_length] += int(tokens.truncated.sum())
            chunks += [finish() for finish in waiting]
            waiting = [_queue_batches(tokens, compute, self.backend.budget, self.ranks)]
        chunks += [finish() for finish in waiting]
        return [np.concatenate(arrays) for arrays in zip(*chunks, strict=True)]
