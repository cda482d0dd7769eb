"""Telling the user how long a job that goes row by row will take."""

import time
from collections.abc import Callable, Iterator

import numpy as np

from tercet.console import err, note

FIRST_SECONDS = 3  # before the first line of progress; with more, longer jobs stay silent
TERMINAL_SECONDS = 10  # between later lines, in a terminal
LOG_SECONDS = 30  # between later lines, in a log
STEP = 1024  # rows computed between two looks at the clock


def clock(seconds: float) -> str:
    """A duration as `M:SS`, or as `H:MM:SS` from an hour up."""
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours > 0:
        return f"{hours}:{minutes:02}:{seconds:02}"
    return f"{minutes}:{seconds:02}"


class Progress:
    """Says what a long job will cost as soon as that is known, and now and then how much is left."""

    def __init__(self, doing: str, total: int, hint: str = "") -> None:
        self.doing = doing
        self.total = total
        self.hint = hint
        self.began = time.monotonic()
        self.done = 0.0
        self.due = self.began + FIRST_SECONDS

    def advance(self, rows: float) -> None:
        now = time.monotonic()
        self.done += rows
        if now < self.due:
            return
        left = (now - self.began) * (self.total - self.done) / self.done
        if left > FIRST_SECONDS:
            note(f"  {self.doing}: {self.done / self.total:.0%}, about {clock(left)} left. {self.hint}".rstrip())
            self.due = now + (TERMINAL_SECONDS if err.is_terminal else LOG_SECONDS)
            self.hint = ""  # it is given only once

    def scaled(self, factor: float) -> "Progress":
        """The same job, for a part of the work in which each row stands for `factor` rows."""
        return _Scaled(self, factor)

    def steps(self, size: int) -> Iterator[np.ndarray]:
        """The numbers of all the rows, so many at a time."""
        for start in range(0, self.total, size):
            rows = np.arange(start, min(start + size, self.total))
            yield rows
            self.advance(len(rows))


class _Scaled(Progress):
    def __init__(self, whole: Progress, factor: float) -> None:
        self.whole = whole
        self.factor = factor

    def advance(self, rows: float) -> None:
        self.whole.advance(rows * self.factor)


def paced(compute: Callable[[np.ndarray], np.ndarray], count: int, doing: str, hint: str = "") -> np.ndarray:
    """Call `compute` on the numbers of `count` rows, a step at a time, and show the progress.

    The rows go in a random order, so that the first steps foretell the cost of the rest. The result is in row order.
    """
    order = np.random.default_rng(0).permutation(count)
    result = np.empty(0)
    for step in Progress(doing, count, hint).steps(STEP):
        part = compute(order[step])
        if step[0] == 0:  # the first part shows the result's width and type
            result = np.empty((count, part.shape[1]), part.dtype)
        result[order[step]] = part
    return result
