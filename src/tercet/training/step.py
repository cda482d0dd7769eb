"""One optimiser step."""

from collections.abc import Callable
from functools import partial
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from tercet.data.batches import within_budget
from tercet.distributed import Ranks
from tercet.errors import TercetError
from tercet.recipe.settings import FitSettings
from tercet.training.objectives import Objective
from tercet.training.optimiser import Optimiser, rate_factor
from tercet.training.passes import Passes, seed_torch
from tercet.training.schedules import Step
from tercet.training.weights import Weights
from tercet.training.whole_batch import BatchObjective, GradCache

Work = list[Callable[[], None]]  # for each objective in a step, the call that adds its gradient


class MovingAverage(Protocol):
    """Something that moves with the weights after each step, such as their average."""

    def update(self, step: int, steps: int) -> None: ...

    def state_dict(self) -> dict[str, Tensor]: ...


class Sum:
    """How a step's gradients, one for each objective in it, become one. `PCGrad` is the other way."""

    def __init__(self, weights: Weights, ranks: Ranks) -> None:
        self.weights, self.ranks = weights, ranks

    def collect(self, work: Work) -> None:
        """This rank's own part. It talks to no other rank, so it can be done again after running out of memory."""
        self.weights.clear_gradient()
        for add_gradient in work:
            add_gradient()
        self.weights.settle_gradient()

    def finish(self, objectives: list[int], seed: list[int]) -> None:
        self.ranks.add_up(self.weights.gradient)

    def conflicts(self, names: list[str]) -> list[tuple[str, str, int, int]]:
        return []

    def state_dict(self) -> dict[str, Tensor]:
        return {}


class Stepper:
    def __init__(
        self,
        objectives: list[Objective],
        optimiser: Optimiser,
        combine: Sum,
        passes: Passes,
        averages: list[MovingAverage],
        settings: FitSettings,
        seed: list[int],
        ranks: Ranks,
    ) -> None:
        assert settings.max_tokens
        self.objectives, self.optimiser, self.combine, self.passes = objectives, optimiser, combine, passes
        self.averages, self.settings, self.seed, self.ranks = averages, settings, seed, ranks
        self.max_tokens = settings.max_tokens
        for objective in objectives:
            objective.loss_scale = optimiser.loss_scale
        self.names = [name for objective in objectives for name in objective.names]
        self._shares_vectors = any(isinstance(objective, BatchObjective) for objective in objectives)
        self._starts = np.cumsum([0, *(len(objective.names) for objective in objectives)])
        self._losses = torch.zeros(len(self.names), device=passes.device)

    def take(self, batches: Step, step: int, steps: int) -> Tensor:
        """Learn from these batches. Gives each task's loss, still on the device, and zero for a task not in them."""
        seed = [*self.seed, step]
        while not self._collect(batches, seed):
            self._use_less_memory(batches)
        self.combine.finish([index for index, _ in batches], seed)
        self.optimiser.set_rate(rate_factor(step, steps, self.settings))
        self.passes.update(self.optimiser)
        for average in self.averages:
            average.update(step + 1, steps)
        self.ranks.add_up(self._losses)
        return self._losses

    def _collect(self, batches: Step, seed: list[int]) -> bool:
        """Compute this rank's gradient, and say whether memory sufficed."""
        budget, caches = (self.max_tokens, self.settings.batch_size), {}
        for index, rows in batches:
            if isinstance(objective := self.objectives[index], BatchObjective):
                caches[index] = GradCache(
                    objective, rows, budget, [*seed, self.ranks.count, index], self.passes, self.ranks
                )
                if not self._fits(caches[index].encode):
                    return False
                caches[index].gather()

        def learn(index: int, rows: np.ndarray) -> None:
            objective, losses = self.objectives[index], self._losses[self._starts[index] : self._starts[index + 1]]
            if index in caches:
                losses += caches[index].learn()
                return
            for part in within_budget(self.ranks.share(rows, objective.lengths), objective.lengths, *budget):
                losses += self.passes.learn(objective, *objective.inputs(part, rows, seed[-1]))

        # Every step seeds its own randomness, so a resumed run has no generator to restore.
        seed_torch([*seed, self.ranks.index], self.passes.device)
        self._losses.zero_()
        return self._fits(lambda: self.combine.collect([partial(learn, *batch) for batch in batches]))

    def _fits(self, work: Callable[[], None]) -> bool:
        """Do work that talks to no other rank, and say whether memory sufficed."""
        failed = False
        try:
            work()
        except (RuntimeError, MemoryError) as error:
            if not out_of_memory(error):
                raise
            failed = True
        # Smaller parts draw other dropout, so the vectors that the other ranks hold are stale: all start over.
        return not (self.ranks.any(failed) if self._shares_vectors else failed)

    def _use_less_memory(self, batches: Step) -> None:
        lengths = [self.objectives[index].lengths[rows] for index, rows in batches]
        if self.max_tokens < 2 * min(int(row.min()) for row in lengths):
            raise TercetError(
                "Out of memory even one row at a time. Lower max_length or batch_size, or choose a smaller model."
            )
        self.max_tokens = min(self.max_tokens, max(int(row.sum()) for row in lengths)) // 2
        self.passes.free()

    def state_dict(self) -> dict[str, Tensor]:
        """Every tensor that the next steps depend on. Writing into them restores it."""
        parts = [self.optimiser.state_dict(), self.combine.state_dict(), *(a.state_dict() for a in self.averages)]
        return {name: tensor for part in parts for name, tensor in part.items()}


def out_of_memory(error: BaseException) -> bool:
    # Only CUDA's failure has a type of its own.
    words = ("can't allocate memory", "not enough memory", "out of memory", "bad_alloc", "ALLOC_FAILED")
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or any(word in str(error) for word in words)
