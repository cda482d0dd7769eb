"""An objective over the whole batch, for tests: each row's first text must find its own second text among all."""

from unittest import mock

import numpy as np
import torch
import torch.nn.functional as F
from harness import CLASSES, SCORES

from tercet.training.stage import make_objective
from tercet.training.whole_batch import BatchObjective

PAIRS = SCORES | {"pair": "joined"}
MIXED = {"tasks": {"score": PAIRS, "sentiment": CLASSES}}
WEIGHT = 0.7


def softmax_loss(vectors, head, groups):
    """It uses a head's weight too, and leaves out the negatives of a row's own group."""
    first, second = F.normalize(vectors * (1 + head.weight.view(2, -1)), dim=-1).unbind(1)
    hidden = (groups[:, None] == groups) & ~torch.eye(len(groups), dtype=torch.bool, device=groups.device)
    return -(20 * first @ second.T).masked_fill(hidden, -1e4).log_softmax(1).diagonal().mean()


class InBatch(BatchObjective):
    def loss_arrays(self, rows):
        return {"groups": np.asarray(rows) % 5}

    def loss(self, vectors, tensors):
        return softmax_loss(vectors, self.network.head("score").out, tensors["groups"])


def in_batch():
    """For a block: the task `score` is trained by this objective."""

    def make(*given):
        made = make_objective(*given)
        return InBatch(made.network, made.tokens, "score", WEIGHT, made.settings) if made.names == ["score"] else made

    return mock.patch("tercet.training.stage.make_objective", make)


def short_of_memory(method):
    """For a block: that pass of a whole-batch objective runs out of memory, after its work, on more than two rows."""
    real = getattr(BatchObjective, method)

    def hungry(*given):
        if len(vectors := real(*given)) > 2:
            raise torch.OutOfMemoryError
        return vectors

    return mock.patch.object(BatchObjective, method, hungry)
