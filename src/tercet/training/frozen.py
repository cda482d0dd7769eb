"""A frozen encoder: each row is encoded once, and only the heads learn."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from tercet.model.packed import Packed
from tercet.training.feed import Arrays, Feed, Tensors


class FrozenFeed(Feed):
    vectors: Callable[[np.ndarray], np.ndarray]  # rows to [rows, sequences a row x hidden]

    def inputs(self, rows: np.ndarray, whole: np.ndarray, step: int) -> tuple[None, Arrays]:
        return None, self.row_arrays(rows, whole) | {"vectors": self.vectors(rows)}

    def row_losses(self, batch: Packed | None, tensors: Tensors) -> list[Tensor]:
        vectors = torch.reshape(tensors["vectors"], (-1, self.network.encoder.hidden))
        return self.compare([self.network.head(name)(vectors) for name in self.names], tensors)
