"""Retrieval's objective: each query must pick its own answer out of all the batch's texts (Henderson et al., 2017)."""

from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from tercet.data.batches import Batch, side_by_side
from tercet.data.identity import fingerprints
from tercet.data.inputs import Inputs
from tercet.data.task import TaskData
from tercet.model.network import Network
from tercet.neighbours.ranker import ANSWER, QUERY
from tercet.runs.run import Arrays
from tercet.tables.table import is_blank
from tercet.training.context import Context
from tercet.training.methods.alike_batches import AlikeOrder
from tercet.training.methods.negatives import Known, mine
from tercet.training.objectives import Tensors
from tercet.training.whole_batch import BatchObjective

# The factor from a cosine to a logit. More puts more of the loss on the hardest negatives.
SCALE = 20.0
# The negatives that a row is trained against, of a list or of its query's judgements. Each costs as much as its answer.
LISTED_NEGATIVES = 4


class Contrastive(BatchObjective):
    """A row's sequences are its query, its answer and its negatives.

    With a reranker, the query follows again, cross-encoded with each of those texts.
    """

    def __init__(self, context: Context, network: Network, task: TaskData, weight: float) -> None:
        record = network.tasks[task.name]
        rows = task.train
        queries, answers = rows.inputs.texts
        self.known = Known(rows)
        self.grades = rows.weights / rows.weights.mean()
        self.reranks = not record.head.apart
        given = rows.inputs.negatives[: max(LISTED_NEGATIVES, len(task.input_spec.negatives))]
        texts = [answers, *given, *mine(context, network, task, self.known)]
        self.texts = np.stack([fingerprints([column]) for column in texts], axis=1)  # [rows, texts a row]
        self.filled = np.stack([~is_blank(column) for column in texts], axis=1)

        own = record.tokenization
        as_query, as_answer = (replace(own, prompts=(own.prompt(side),)) for side in (QUERY, ANSWER))
        parts = [context.tokens(Inputs.of(queries), task.name, as_query)]
        parts += [context.tokens(Inputs.of(column), task.name, as_answer) for column in texts]
        if self.reranks:
            parts += [context.tokens(Inputs.of(queries, column), task.name) for column in texts]
        else:  # the output is the cosine itself
            out = network.head(task.name).requires_grad_(False).out
            out.weight.fill_(1)
            out.bias.zero_()
        super().__init__(network, side_by_side(parts), task.name, weight, task.settings)
        self.order = AlikeOrder.of(context, network, task, self.texts[:, 0])

    def first_copies(self, rows: np.ndarray) -> np.ndarray:
        """For each of a batch's texts, row by row, the place of the first that is the same."""
        _, firsts, copies = np.unique(self.texts[rows].ravel(), return_index=True, return_inverse=True)
        return firsts[copies]

    def packed(self, rows: np.ndarray, part: np.ndarray) -> Batch:
        """A text is encoded once a batch. Its further copies shrink to one token, so that the rows keep their shape."""
        batch = super().packed(rows, part)
        firsts = self.first_copies(rows)
        repeated = np.zeros((len(rows), self.most_sequences), bool)
        repeated[:, 1 : 1 + self.texts.shape[1]] = (firsts != np.arange(len(firsts))).reshape(len(rows), -1)
        shrunk = repeated[part].ravel()
        kept = ~shrunk.repeat(batch.lengths) | (batch.positions == 0)
        offsets = np.concatenate([[0], np.where(shrunk, 1, batch.lengths).cumsum()])
        return replace(
            batch, ids=batch.ids[kept], types=batch.types[kept], positions=batch.positions[kept], offsets=offsets
        )

    def loss_arrays(self, rows: np.ndarray) -> Arrays:
        """Which texts each query chooses among: its own answer, and those that are wrong for it.

        `competing` has each of the batch's once, [rows, rows, texts a row]. `reranked` has those of its own row.
        """
        texts = self.texts[rows]
        own = np.arange(len(rows))
        firsts = self.first_copies(rows)
        wrong = self.filled[rows] & ~self.known.matches(rows[:, None, None], texts[None])
        competing = wrong & (firsts == np.arange(len(firsts))).reshape(texts.shape)
        competing[own, own, 0] = True
        reranked = wrong[own, own]
        reranked[:, 0] = True
        return {"competing": competing, "reranked": reranked, "firsts": firsts, "grades": self.grades[rows]}

    def loss(self, vectors: Tensor, tensors: Tensors) -> Tensor:
        count = self.texts.shape[1]
        queries = F.normalize(vectors[:, 0], dim=-1)
        texts = F.normalize(vectors[:, 1 : 1 + count].flatten(0, 1), dim=-1)
        # Each copy takes the first one's vector. A GPU would add up the gradients of an index in any order.
        is_first = tensors["firsts"][:, None] == torch.arange(len(texts), device=texts.device)
        texts = is_first.to(texts.dtype) @ texts
        logits = SCALE * (queries @ texts.T).unflatten(1, (-1, count))  # [queries, rows, texts a row]
        right = logits[:, :, 0].diagonal()
        losses = logits.masked_fill(~tensors["competing"], -torch.inf).flatten(1).logsumexp(1) - right
        if self.reranks:
            scores = self.network.head(self.names[0])(vectors[:, 1 + count :].flatten(0, 1)).view(-1, count)
            losses = losses - scores.masked_fill(~tensors["reranked"], -torch.inf).log_softmax(1)[:, 0]
        losses = losses * tensors["grades"]
        return losses.mean() if self.settings.reduction == "mean" else losses.sum()
