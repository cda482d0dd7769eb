"""Telling the user how long a job that goes row by row will take."""

import time
from collections.abc import Callable, Iterator

import numpy as np

from tercet.console import err, note

FIRST_SECONDS, TERMINAL_SECONDS, LOG_SECONDS = 3, 10, 30  # until the first line, and between the later ones
STEP = 1024  # rows computed between two looks at the clock


def clock(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}" if minutes >= 60 else f"{minutes}:{seconds:02}"


class Progress:
    """Says what a long job will cost as soon as that is known, and now and then how much is left."""

    def __init__(self, doing: str, total: int, hint: str = "") -> None:
        self.doing, self.total, self.hint = doing, total, hint
        self.began, self.done = time.monotonic(), 0.0
        self.due = self.began + FIRST_SECONDS

    def advance(self, rows: float) -> None:
        now = time.monotonic()
        self.done += rows
        if now >= self.due and (left := (now - self.began) * (self.total - self.done) / self.done) > FIRST_SECONDS:
            note(f"  {self.doing}: {self.done / self.total:.0%}, about {clock(left)} left. {self.hint}".rstrip())
            self.due, self.hint = now + (TERMINAL_SECONDS if err.is_terminal else LOG_SECONDS), ""

    def steps(self, size: int) -> Iterator[np.ndarray]:
        """The numbers of all the rows, so many at a time."""
        for start in range(0, self.total, size):
            yield (rows := np.arange(start, min(start + size, self.total)))
            self.advance(len(rows))


def paced(compute: Callable[[np.ndarray], np.ndarray], count: int, doing: str, hint: str = "") -> np.ndarray:
    """`compute` of all the rows. They go in a random order, so that the first steps foretell the cost of the rest."""
    order, result = np.random.default_rng(0).permutation(count), np.empty(0)
    for step in Progress(doing, count, hint).steps(STEP):
        part = compute(order[step])
        result = result if step[0] else np.empty((count, part.shape[1]), part.dtype)
        result[order[step]] = part
    return result
