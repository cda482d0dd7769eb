"""How a step's gradients, one for each feed in it, become one: by their sum, or by gradient surgery."""

from collections.abc import Callable

from torch import Tensor

from tercet.inference.ranks import Ranks
from tercet.training.weights import Weights

Work = list[tuple[int, Callable[[], None]]]  # each feed, and the call that adds its gradient


class Sum:
    def __init__(self, weights: Weights, ranks: Ranks) -> None:
        self.weights, self.ranks = weights, ranks

    def collect(self, work: Work) -> None:
        """This rank's own part. It talks to no other rank, so it can be done again after running out of memory."""
        self.weights.clear_gradient()
        for _, add_gradient in work:
            add_gradient()
        self.weights.settle_gradient()

    def finish(self, objectives: list[int], seed: list[int]) -> None:
        self.ranks.add_up(self.weights.gradient)

    def conflicts(self, names: list[str]) -> list[tuple[str, str, int, int]]:
        return []

    def state(self) -> dict[str, Tensor]:
        return {}
