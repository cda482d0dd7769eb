"""What the predictor asks of a run's members. A member is whatever maps inputs to outputs."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from tercet.data.inputs import Inputs
from tercet.data.tokens import Tokenization
from tercet.distributed import ALONE, Ranks
from tercet.progress import Progress


@dataclass(frozen=True)
class Runtime:
    """Where and how members compute."""

    device: str | None = None
    precision: str = "fp32"
    ranks: Ranks = ALONE
    threads: int | None = None  # the most to compute on. The predictor holds NumPy to it, and members do the rest


@dataclass(frozen=True)
class Request:
    """What is wanted of some rows, as the names of tasks. Those tasks all read the rows alike."""

    tokenization: Tokenization
    outputs: tuple[str, ...] = ()
    novelty: tuple[str, ...] = ()  # some of those in `outputs`
    vectors: tuple[str, ...] = ()  # likewise; or one task, where no outputs are wanted


@dataclass
class Reading:
    """What members made of some rows. Every array has one entry a row."""

    tokens: np.ndarray  # how many were read
    truncated: np.ndarray  # whether some were left out
    outputs: dict[str, np.ndarray] = field(default_factory=dict)  # float32 [rows, size]
    novelty: dict[str, np.ndarray] = field(default_factory=dict)
    vectors: dict[str, np.ndarray] = field(default_factory=dict)  # of a row's sequences, side by side
    ended: dict[str, np.ndarray] = field(default_factory=dict)  # whether the row's path in a tree ends above the task

    def take(self, rows: np.ndarray | slice) -> "Reading":
        by_task = ({task: array[rows] for task, array in arrays.items()} for arrays in self._by_task())
        return Reading(self.tokens[rows], self.truncated[rows], *by_task)

    @classmethod
    def filled(cls, count: int, parts: Iterator["Reading"]) -> "Reading":
        """Readings for the same request, end to end, with `count` rows in all. It holds one part at a time."""
        whole = cls(np.empty(count, np.int64), np.empty(count, bool))
        start = 0
        for part in parts:
            if len(part.tokens) == count:
                return part
            rows = slice(start, start + len(part.tokens))
            start = rows.stop
            whole.tokens[rows] = part.tokens
            whole.truncated[rows] = part.truncated
            for arrays, own in zip(whole._by_task(), part._by_task(), strict=True):
                for task, array in own.items():
                    if task not in arrays:
                        arrays[task] = np.empty((count, *array.shape[1:]), array.dtype)
                    arrays[task][rows] = array
        return whole

    def is_finite(self) -> bool:
        return all(np.isfinite(array).all() for arrays in self._by_task() for array in arrays.values())

    def _by_task(self) -> list[dict[str, np.ndarray]]:
        return [self.outputs, self.novelty, self.vectors, self.ended]


class Members(Protocol):
    """Those of a run's members that are of one type, loaded and ready."""

    budget: int  # the tokens in a batch that suit them
    arithmetic: str  # what they compute in, for the server to report

    def read(self, inputs: Inputs, request: Request, progress: Progress | None) -> Reading:
        """The mean of the members' outputs, for one row or more. Members that have no vectors leave those out."""
