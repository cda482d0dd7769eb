"""Batches of rows whose answers are alike, so that the other rows are hard negatives at no further cost.

Among random rows a sentence encoder already finds the answer, and learns little (Hofstätter et al., 2021).
"""

import numpy as np

from tercet.data.task import TaskData
from tercet.model.network import Network
from tercet.neighbours.nearest import unit
from tercet.neighbours.ranker import ANSWER
from tercet.training.context import Context

# The rows with alike answers that go into a batch together. More leave fewer unrelated answers in it.
TOGETHER = 8
# The most of those that have one answer. More would leave a FAQ's batches with few answers to choose among.
ROWS_AN_ANSWER = 2
# The random rows among which alike answers are looked for. More take longer, and find more answers that are also right.
POOL = 2048


class AlikeOrder:
    """An order of a task's rows for each epoch. `answers` holds each row's place among the `vectors`."""

    def __init__(self, answers: np.ndarray, vectors: np.ndarray) -> None:
        self.answers = answers
        self.vectors = vectors

    @classmethod
    def of(cls, context: Context, network: Network, task: TaskData, prints: np.ndarray) -> "AlikeOrder":
        """Embed a task's answers, whose fingerprints are `prints`, with the network as it stands."""
        _, firsts, answers = np.unique(prints, return_index=True, return_inverse=True)
        texts = task.train.inputs.texts[ANSWER].take(firsts).combine_chunks()
        vectors = context.embedder(network, task.name, context.dtype)(texts, ANSWER)
        return cls(answers, unit(vectors, in_place=True).astype(np.float16))

    def __call__(self, random: np.random.Generator) -> np.ndarray:
        """Every row once, in runs of rows with alike answers."""
        rows = random.permutation(len(self.answers))
        runs = [run for pool in np.array_split(rows, -(-len(rows) // POOL)) for run in self._runs(pool)]
        shuffled = [runs[place] for place in random.permutation(len(runs))]
        # The short runs go last, or the others would straddle two batches.
        return np.concatenate(sorted(shuffled, key=lambda run: len(run) < TOGETHER))

    def _runs(self, rows: np.ndarray) -> list[list[int]]:
        """Each row that is still free, in turn, gathers the free rows with the nearest answers."""
        distinct, answers = np.unique(self.answers[rows], return_inverse=True)
        vectors = self.vectors[distinct].astype(np.float32)
        waiting: list[list[int]] = [[] for _ in distinct]
        for row, answer in zip(rows.tolist(), answers.tolist(), strict=True):
            waiting[answer].append(row)
        free = np.bincount(answers)

        runs = []
        for leader in answers:
            if not free[leader]:
                continue
            others = np.flatnonzero(free)
            cosines = (vectors @ vectors[leader])[others]
            cosines[others == leader] = np.inf  # even if another answer has the very same vector
            run: list[int] = []
            for answer in others[np.argsort(-cosines, kind="stable")[:TOGETHER]]:
                count = min(ROWS_AN_ANSWER, free[answer], TOGETHER - len(run))
                run += [waiting[answer].pop() for _ in range(count)]
                free[answer] -= count
            runs.append(run)
        return runs
