"""Gradient surgery (Yu et al., 2020): where two tasks' gradients conflict, project each off the other."""

from itertools import combinations, combinations_with_replacement

import numpy as np
import torch
from torch import Tensor

from tercet.distributed import Ranks
from tercet.training.step import Sum, Work
from tercet.training.weights import Weights


def surgery(products: Tensor, random: np.random.Generator) -> Tensor:
    """How much of each gradient the result holds, from their dot products.

    A projected gradient is always a mix of the original ones, so the projections are done on the few numbers of
    that mix, and not on millions of weights.
    """
    mixes = torch.eye(len(products), device=products.device)
    for task, mix in enumerate(mixes):
        for other in random.permutation(len(products)).tolist():
            if other != task:
                mix[other] -= mix.dot(products[other]).clamp(max=0) / products[other, other].clamp(min=1e-30)
    return mixes.sum(0)


class PCGrad(Sum):
    """Acts on the weights that the tasks share. A head or an adapter gets its own task's gradient as it is."""

    def __init__(self, weights: Weights, ranks: Ranks, objectives: int) -> None:
        super().__init__(weights, ranks)
        self.earlier = weights.gradient.new_empty(objectives - 1, len(weights.gradient))  # the last stays where it is
        self.counts = weights.gradient.new_zeros(2, objectives, objectives, dtype=torch.int64)  # conflicting, together

    def collect(self, work: Work) -> None:
        for place, add_gradient in enumerate(work):
            if place:
                self.earlier[place - 1] = self.weights.gradient
            super().collect([add_gradient])

    def finish(self, objectives: list[int], seed: list[int]) -> None:
        gradients = [*self.earlier[: len(objectives) - 1], self.weights.gradient]
        shared = self.weights.shared
        for gradient in gradients:
            self.ranks.add_up(gradient)
        if len(objectives) == 1:
            return
        products = gradients[0].new_empty(len(objectives), len(objectives))
        for a, b in combinations_with_replacement(range(len(objectives)), 2):
            products[a, b] = gradients[a][:shared].dot(gradients[b][:shared])
            products[b, a] = products[a, b]
            self.counts[0, objectives[a], objectives[b]] += products[a, b] < 0
            self.counts[1, objectives[a], objectives[b]] += 1
        amounts = surgery(products, np.random.default_rng(seed))
        total = gradients.pop()
        total[:shared] *= amounts[-1]
        for gradient, amount in zip(gradients, amounts, strict=False):
            total[:shared].addcmul_(gradient[:shared], amount)
            total[shared:] += gradient[shared:]

    def conflicts(self, names: list[str]) -> list[tuple[str, str, int, int]]:
        clashes, steps = self.counts.tolist()
        return [(names[a], names[b], clashes[a][b], steps[a][b]) for a, b in combinations(range(len(names)), 2)]

    def state_dict(self) -> dict[str, Tensor]:
        return {"conflicts": self.counts}
