"""Which rows of which tasks make each step. An epoch follows from the seed alone, so resuming saves no order."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import numpy as np

Step = list[tuple[int, np.ndarray]]  # (an objective's index, its rows)
Order = Callable[[np.random.Generator], np.ndarray]  # draws an order of an objective's rows


def _once(batches: np.ndarray, progress: float, random: np.random.Generator) -> np.ndarray:
    """The largest task in every step, and the others' batches spread evenly over those steps."""
    steps = batches.max()
    # How many of each task's batches are due by each step, rounded up.
    due = (np.arange(steps + 1)[:, None] * batches + steps - 1) // steps
    return np.diff(due, axis=0) > 0


def _cycle(batches: np.ndarray, progress: float, random: np.random.Generator) -> np.ndarray:
    """Every task in every step. The smaller ones start over."""
    return np.ones((batches.max(), len(batches)), bool)


def _proportional(batches: np.ndarray, progress: float, random: np.random.Generator, power: float = 1) -> np.ndarray:
    """One task a step, drawn with odds that grow with its size."""
    odds = batches.astype(float) ** power
    drawn = random.choice(len(batches), batches.sum(), p=odds / odds.sum())
    return np.eye(len(batches), dtype=bool)[drawn]


def _annealed(batches: np.ndarray, progress: float, random: np.random.Generator) -> np.ndarray:
    """By size to a power that falls from 1 in the first epoch to 0.2 in the last (Stickland and Murray, 2019)."""
    return _proportional(batches, progress, random, 1 - 0.8 * progress)


# Each gives [steps, objectives]: whether the step holds a batch of the objective.
SCHEDULES: dict[str, Callable[[np.ndarray, float, np.random.Generator], np.ndarray]] = {
    "once": _once,
    "cycle": _cycle,
    "proportional": _proportional,
    "annealed": _annealed,
}


class Schedule:
    """The steps of a stage. `sizes` holds each objective's number of rows, and `rows` is the size of a batch.

    Rows come in a wholly random order, unless their objective has an entry in `orders`.
    """

    def __init__(
        self, name: str, sizes: list[int], rows: int, epochs: int, seed: list[int], orders: Sequence[Order | None] = ()
    ) -> None:
        self.orders = orders or [None for _ in sizes]
        self.name = name
        self.sizes = sizes
        self.rows = rows
        self.epochs = epochs
        self.seed = seed
        self.batches = (np.array(sizes) + rows - 1) // rows  # of each objective, rounded up
        self.steps_in_epoch = len(self._turns(0))

    def _turns(self, epoch: int) -> np.ndarray:
        random = np.random.default_rng([*self.seed, epoch, len(self.sizes)])
        return SCHEDULES[self.name](self.batches, epoch / max(self.epochs - 1, 1), random)

    def _batches(self, index: int, epoch: int) -> Iterator[np.ndarray]:
        """Random batches without end: an objective that runs out starts over in a new order."""
        random = np.random.default_rng([*self.seed, epoch, index])
        draw = self.orders[index]
        while True:
            order = draw(random) if draw else random.permutation(self.sizes[index])
            yield from (order[start : start + self.rows] for start in range(0, len(order), self.rows))

    def epoch(self, epoch: int) -> Iterator[Step]:
        streams = [self._batches(index, epoch) for index in range(len(self.sizes))]
        for turn in self._turns(epoch):
            yield [(int(index), next(streams[index])) for index in np.flatnonzero(turn)]

    def steps(self, start: int, stop: int) -> Iterator[Step]:
        """The steps from `start` up to `stop`, counted across the epochs."""
        first, skipped = divmod(start, self.steps_in_epoch)
        steps = (step for epoch in range(first, self.epochs) for step in self.epoch(epoch))
        return islice(steps, skipped, skipped + stop - start)
