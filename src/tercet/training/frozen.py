"""A frozen encoder: each row is encoded once, and only the heads learn."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from tercet.data.batches import subset
from tercet.data.tokens import Tokens
from tercet.model.packed import Packed
from tercet.training.feed import Arrays, Feed, Tensors


class FrozenFeed(Feed):
    def prepare(self, encode: Callable[[Tokens], np.ndarray]) -> None:
        self.encode, self.known = encode, np.zeros(len(self), bool)
        self.vectors = np.empty((len(self), self.tokens.per_row * self.network.encoder.hidden), np.float32)

    def inputs(self, rows: np.ndarray, whole: np.ndarray, step: int) -> tuple[None, Arrays]:
        # Rows are encoded when first drawn, so a run of a few steps does not pay for the whole table.
        if len(new := rows[~self.known[rows]]):
            self.vectors[new], self.known[new] = self.encode(subset(self.tokens, new)), True
        return None, self.row_arrays(rows, whole) | {"vectors": self.vectors[rows]}

    def row_losses(self, batch: Packed | None, tensors: Tensors) -> list[Tensor]:
        vectors = torch.reshape(tensors["vectors"], (-1, self.network.encoder.hidden))
        return self.compare([self.network.head(name)(vectors) for name in self.names], tensors)
