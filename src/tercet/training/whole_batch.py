"""Objectives whose loss compares a batch's rows with each other, as in-batch negatives do, and how they are split."""

import numpy as np
import torch
from torch import Tensor

from tercet.data.batches import Batch, pack, within_budget
from tercet.data.tokens import Tokens
from tercet.distributed import Ranks
from tercet.model.network import Network
from tercet.model.packed import Packed, to_device
from tercet.recipe.settings import TaskSettings
from tercet.runs.run import Arrays
from tercet.training.objectives import Objective, Tensors
from tercet.training.passes import Passes, seed_torch


class BatchObjective(Objective):
    """One task with a loss over the whole batch. A subclass gives `loss` and, if that needs any, `loss_arrays`.

    Its rows all have as many sequences, and it takes no regularisers.
    On a GPU, a loss that reads a tensor's value needs `replayable = False`.
    """

    def __init__(self, network: Network, tokens: Tokens, name: str, weight: float, settings: TaskSettings) -> None:
        super().__init__(network, tokens, [], settings)
        self.names = [name]
        self.weight = weight

    def packed(self, rows: np.ndarray, part: np.ndarray) -> Batch:
        """The tokens of the rows at these places in a batch."""
        return pack(self.tokens, rows[part])

    def loss_arrays(self, rows: np.ndarray) -> Arrays:
        """What the loss needs to know of a batch's rows. Their shapes must follow from the number of rows."""
        return {}

    def loss(self, vectors: Tensor, tensors: Tensors) -> Tensor:
        """One number, from the vectors of all the batch's rows in order, and no others: [rows, sequences, hidden]."""
        raise NotImplementedError

    def learn(self, batch: Packed | None, tensors: Tensors) -> Tensor:
        """The whole batch in one pass."""
        loss = self.loss(self._vectors(batch), tensors)
        self.backward(self.weight * loss)
        return loss.detach()[None]

    def encode(self, batch: Packed | None, tensors: Tensors) -> Tensor:
        # The graph is dropped, rather than never built: under `no_grad`, other kernels would draw other dropout.
        return self._vectors(batch).detach()

    def backpropagate(self, batch: Packed | None, tensors: Tensors) -> Tensor:
        vectors = self._vectors(batch)
        if vectors.requires_grad:  # unless the encoder is frozen
            vectors.backward(tensors["gradient"])
        return vectors.detach()

    def _vectors(self, batch: Packed | None) -> Tensor:
        assert batch is not None and not self.regularisers
        return self.network.pooled(batch, self.names[0]).unflatten(0, (-1, self.most_sequences))


class GradCache:
    """One batch of such an objective, in parts and over ranks, with the unsplit batch's gradient (Gao et al., 2021).

    Call `encode`, `gather` and `learn` in turn. Only `gather` talks to other ranks, and it takes no memory.
    """

    def __init__(
        self,
        objective: BatchObjective,
        rows: np.ndarray,
        budget: tuple[int, int | None],
        seed: list[int],
        passes: Passes,
        ranks: Ranks,
    ) -> None:
        self.objective = objective
        self.rows = rows
        self.seed = seed
        self.passes = passes
        self.ranks = ranks
        lengths = objective.lengths[rows]
        self.parts = list(within_budget(ranks.share(np.arange(len(rows)), lengths), lengths, *budget))  # places in rows
        self.one_pass = ranks.count == 1 and len(self.parts) == 1

    def encode(self) -> None:
        if self.one_pass:
            return
        objective = self.objective
        device = self.passes.device
        shape = len(self.rows), objective.most_sequences, objective.network.encoder.hidden
        self.vectors = torch.zeros(shape, device=device)
        for number, part in enumerate(self.parts):
            vectors = self.passes.run(objective.encode, objective, self._begin(number), {})
            self.vectors[to_device(part, device)] = vectors[: len(part)]  # a replayed pass has spare rows

    def gather(self) -> None:
        if not self.one_pass:
            self.ranks.add_up(self.vectors)  # each row is zero on every rank but one

    def learn(self) -> Tensor:
        """Add this rank's part of the gradient to the weights'. Gives its part of the loss."""
        objective = self.objective
        device = self.passes.device
        arrays = self.objective.loss_arrays(self.rows)
        if self.one_pass:
            return self.passes.run(objective.learn, objective, self._begin(0), arrays, spare_rows=False)

        # Every rank takes the same loss, and the ranks' gradients are summed. So each adds only its fraction to the
        # weights that the loss itself uses, and the full gradient for its own rows to the encoder's.
        seed_torch(self.seed, device)
        vectors = self.vectors.requires_grad_()
        loss = objective.loss(vectors, {name: to_device(a, device) for name, a in arrays.items()}) / self.ranks.count
        objective.backward(objective.weight * loss)
        assert vectors.grad is not None
        for number, part in enumerate(self.parts):
            gradient = vectors.grad[to_device(part, device)] * self.ranks.count
            self.passes.run(objective.backpropagate, objective, self._begin(number), {"gradient": gradient})
        return loss.detach()[None]

    def _begin(self, number: int) -> Batch:
        """A part's tokens. Both passes over it start from one seed, so they drop the same values."""
        seed_torch([*self.seed, self.ranks.index, number], self.passes.device)
        return self.objective.packed(self.rows, self.parts[number])
