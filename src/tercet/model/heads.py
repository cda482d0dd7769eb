"""A head of `recipe/heads.py` as a torch module: from pooled vectors to logits, or to a score in the user's unit."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tercet.runs.manifest import Task


class Head(nn.Module):
    def __init__(self, task: Task, hidden: int) -> None:
        super().__init__()
        self.task, self.dropout = task, 0.0
        self.missing: list[int] = []  # the classes still to be fitted, in a head that came from an earlier model
        self.out = nn.Linear(task.head.width(hidden), 1 if task.single_logit else task.type.size)
        for name, sizes in task.head.layers(hidden).items():
            self.add_module(name, nn.Linear(*sizes))

    def initialise(self) -> None:
        for layer in self.modules():
            if isinstance(layer, nn.Linear):
                nn.init.normal_(layer.weight, std=0.02) if layer is self.out else nn.init.eye_(layer.weight)
                nn.init.zeros_(layer.bias)

    def features(self, vectors: Tensor) -> Tensor:
        """What `out` reads: [sequences, hidden] to [rows, width]."""
        return self.task.head.features(TorchOps(self), vectors)

    def forward(self, vectors: Tensor) -> Tensor:
        return self.task.output(TorchOps(self), self.features(vectors))

    def finish(self, raw: Tensor) -> Tensor:
        """What follows `out`."""
        return self.task.output.finish(TorchOps(self), raw)


class TorchOps:
    def __init__(self, head: Head) -> None:
        self.head = head

    def linear(self, name: str, x: Tensor) -> Tensor:
        return self.head.get_submodule(name)(x)

    def halves(self, x: Tensor) -> tuple[Tensor, Tensor]:
        a, b = x.unflatten(0, (-1, 2)).unbind(1)
        return a, b

    def cosine(self, a: Tensor, b: Tensor) -> Tensor:
        return F.cosine_similarity(a, b)[:, None]

    def sum(self, x: Tensor) -> Tensor:
        return x.sum(1, keepdim=True)

    def normalize(self, x: Tensor) -> Tensor:
        return F.normalize(x, eps=1e-8)

    def concat(self, *parts: Tensor) -> Tensor:
        return torch.cat(parts, 1)

    def sigmoid(self, x: Tensor) -> Tensor:
        return x.sigmoid()

    def dropout(self, x: Tensor) -> Tensor:
        return F.dropout(x, self.head.dropout, self.head.training)

    def prepend_zero(self, x: Tensor) -> Tensor:
        return F.pad(x, (1, 0))
