"""One member of a run: an encoder with its tasks' heads."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tercet.checkpoints.architecture import Config, architecture
from tercet.checkpoints.pooling import POOLINGS, Pooler
from tercet.errors import TercetError
from tercet.model.encoder import Encoder, ProjectedAttention
from tercet.model.fallback import PaddedEncoder
from tercet.model.heads import Head
from tercet.model.layers import ACTIVATIONS
from tercet.model.packed import Packed
from tercet.runs.manifest import Task


class PoolerLayer(nn.Linear):
    def __init__(self, hidden: int, pooler: Pooler) -> None:
        super().__init__(hidden, hidden)
        self.activation = pooler.activation
        self.norm = nn.LayerNorm(hidden, pooler.norm_eps) if pooler.norm_eps else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        activate: Any = (ACTIVATIONS | {"tanh": torch.tanh, "identity": torch.clone})[self.activation]
        return self.norm(activate(super().forward(x)))


class Network(nn.Module):
    """Its weights are named `encoder.*`, `pooler.*`, and `heads.N.*` and `adapters.N.*` for its Nth task."""

    def __init__(self, config: Config, tasks: list[Task], pooler: Pooler | None, projected_attention: int = 0) -> None:
        super().__init__()
        self.config = packed = architecture(config)  # None on the padded fallback
        self.tasks = {task.name: task for task in tasks}
        self.encoder = Encoder(packed) if packed else PaddedEncoder(config)
        hidden = self.encoder.hidden
        self.pooler = PoolerLayer(hidden, pooler) if pooler else None
        self.heads = nn.ModuleList(Head(task, hidden) for task in tasks)
        self.adapters = nn.ModuleList(
            ProjectedAttention(packed, projected_attention) for _ in tasks if packed and projected_attention
        )

    def head(self, task: str) -> Head:
        return self.heads[list(self.tasks).index(task)]  # type: ignore[return-value]

    def pooled(self, batch: Packed, task: str, embedded: Tensor | None = None) -> Tensor:
        """[sequences, hidden], in fp32. `embedded` stands in for the embedding layer's output."""
        embedded = self.encoder.embed(batch) if embedded is None else embedded
        adapter: Any = self.adapters[list(self.tasks).index(task)] if self.adapters else None
        taken, through_pooler = POOLINGS[self.tasks[task].pooling]
        if taken in ("first", "last"):
            only = batch.firsts if taken == "first" else (batch.offsets[1:-1] - 1).clamp(min=0)
            vectors = self.encoder.encode(embedded, batch, adapter, only=only)
        else:
            tokens = self.encoder.encode(embedded, batch, adapter)
            zeros = tokens.new_zeros(len(batch.offsets) - 1, tokens.shape[1])  # the last row is the filler's
            if taken == "mean" and batch.has_few_tokens and not torch.is_grad_enabled():
                # `index_add` sorts its index first, which takes as long as a layer does here.
                owned = (batch.owners == torch.arange(len(zeros) - 1)[:, None]).float()  # [sequences, tokens]
                vectors = owned @ tokens / owned.sum(1, keepdim=True).clamp(min=1)
            elif taken == "mean":
                vectors = (zeros.index_add(0, batch.owners, tokens) / batch.offsets.diff().clamp(min=1)[:, None])[:-1]
            else:
                owners = batch.owners[:, None].expand_as(tokens)
                vectors = zeros.scatter_reduce(0, owners, tokens, "amax", include_self=False)[:-1]
        return self.pooler(vectors) if through_pooler and self.pooler else vectors

    def adopt(self, weights: Mapping[str, Tensor], source: str, only: tuple[str, ...] = ("",)) -> None:
        """Take these tensors as the weights whose names start with one of `only`. Every one must be there."""
        wanted = {name: tensor for name, tensor in self.state_dict().items() if name.startswith(only)}
        for name, tensor in wanted.items():
            if name not in weights:
                raise TercetError(f"{source} lacks the tensor {name}. It is damaged or incomplete: get a new copy.")
            if weights[name].shape != tensor.shape:
                shapes = f"{list(weights[name].shape)}, where its configuration asks for {list(tensor.shape)}"
                raise TercetError(f"In {source}, the tensor {name} has the shape {shapes}.")
        self.load_state_dict({n: weights[n].to(t.dtype) for n, t in wanted.items()}, strict=False, assign=True)

    def adopt_arrays(self, arrays: Mapping[str, np.ndarray], source: str, only: tuple[str, ...] = ("",)) -> None:
        self.adopt({name: torch.from_numpy(array) for name, array in arrays.items()}, source, only)

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: tensor.cpu().numpy() for name, tensor in self.state_dict().items()}
