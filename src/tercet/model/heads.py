"""Heads: from pooled vectors to logits, or to a score in the user's unit."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tercet.data.task_types import Regression
from tercet.runs.manifest import DIFFERENCE_COSINE, Task


class Head(nn.Module):
    """A linear layer on one vector: that of a single text, or of a cross-encoded pair."""

    def __init__(self, task: Task, hidden: int) -> None:
        super().__init__()
        self.task, self.dropout = task, 0.0
        self.out = nn.Linear(self.width(hidden), 1 if task.single_logit else task.kind.size)

    def width(self, hidden: int) -> int:
        return hidden

    def initialise(self) -> None:
        nn.init.normal_(self.out.weight, std=0.02)
        nn.init.zeros_(self.out.bias)

    def features(self, vectors: Tensor) -> Tensor:
        """What the linear layer reads, one row of it for each row of the table."""
        return F.dropout(vectors.reshape(-1, self.out.in_features), self.dropout, self.training)

    def forward(self, vectors: Tensor) -> Tensor:
        return self.finish(self.out(self.features(vectors)))

    def finish(self, raw: Tensor) -> Tensor:
        kind = self.task.kind
        if isinstance(kind, Regression) and self.task.scale_scores:
            return kind.mean + kind.std * raw
        # Logits (0, z) give the same probabilities as the sigmoid of z, so nothing downstream tells them apart.
        return F.pad(raw, (1, 0)) if self.task.single_logit else raw


class JoinedHead(Head):
    """A linear layer on a pair's two vectors, side by side."""

    def width(self, hidden: int) -> int:
        return 2 * hidden


class DifferenceHead(Head):
    """A linear layer on a pair's two unit vectors, their absolute difference and their cosine, after Sentence-BERT."""

    def width(self, hidden: int) -> int:
        return 3 * hidden + 1

    def features(self, vectors: Tensor) -> Tensor:
        a, b = F.normalize(vectors, eps=1e-8).unflatten(0, (-1, 2)).unbind(1)
        wide = F.dropout(torch.cat([a, b, (a - b).abs()], 1), self.dropout, self.training)
        return torch.cat([wide, DIFFERENCE_COSINE * (a * b).sum(1, keepdim=True)], 1)


class CosineHead(Head):
    """A line through the cosine of a pair's two vectors. It has no dropout, which would shrink the cosine."""

    def __init__(self, task: Task, hidden: int) -> None:
        super().__init__(task, hidden)
        self.projection = nn.Linear(hidden, hidden) if task.pair == "projected-cosine" else None

    def width(self, hidden: int) -> int:
        return 1

    def initialise(self) -> None:
        super().initialise()
        if self.projection:
            nn.init.eye_(self.projection.weight)
            nn.init.zeros_(self.projection.bias)

    def project(self, vectors: Tensor) -> Tensor:
        return self.projection(vectors) if self.projection else vectors

    def features(self, vectors: Tensor) -> Tensor:
        vectors = self.project(vectors)
        return F.cosine_similarity(vectors[0::2], vectors[1::2])[:, None]

    def forward(self, vectors: Tensor) -> Tensor:
        kind = self.task.kind
        if isinstance(kind, Regression) and self.task.cosine_scale == "sigmoid":
            return kind.low + (kind.high - kind.low) * torch.sigmoid(self.features(vectors))
        return super().forward(vectors)


HEADS: dict[str, type[Head]] = {
    "cross": Head,
    "joined": JoinedHead,
    "difference": DifferenceHead,
    "cosine": CosineHead,
    "projected-cosine": CosineHead,
}
