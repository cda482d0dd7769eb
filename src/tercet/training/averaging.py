"""A moving average of the weights over training, which is what gets scored and kept."""

from collections.abc import Iterator
from contextlib import contextmanager

from torch import Tensor

from tercet.training.weights import Weights

EVERY = 4  # steps; neighbouring ones are so alike that more would only cost time


class Average:
    def __init__(self, weights: Weights, share: float) -> None:
        self.weights, self.share, self.values = weights, share, weights.master.clone()

    def follow(self, step: int, steps: int) -> None:
        """The average reaches back over its share of the steps taken so far."""
        if step % EVERY == 0 or step == steps or step < EVERY:
            self.values.lerp_(self.weights.master, min(1.0, EVERY / (self.share * step)))

    @contextmanager
    def in_place(self) -> Iterator[None]:
        current = self.weights.master.clone()
        self.weights.master.copy_(self.values)
        try:
            yield
        finally:
            self.weights.master.copy_(current)

    def state(self) -> dict[str, Tensor]:
        return {"average": self.values}
