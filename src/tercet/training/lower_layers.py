"""Frozen lower layers give the same states in every epoch, so on a CPU they are run once."""

import numpy as np
import torch
from torch import Tensor

from tercet.data.batches import Batch, pack, spans, within_budget
from tercet.model.encoder import Encoder
from tercet.model.packed import Packed
from tercet.runs.run import Arrays
from tercet.training.objectives import Objective, Tensors

MOST_BYTES = 1 << 30  # of states to keep. A table with more runs the layers in every step
BATCH_TOKENS = 1024


class UpperLayersObjective(Objective):
    """Trains the layers above the frozen ones, on the states that those gave beforehand."""

    def run_lower_layers(self, layers: int, dtype: torch.dtype) -> None:
        """Call this once, before the first step."""
        encoder = self.network.encoder.eval()
        assert isinstance(encoder, Encoder)
        self.layers = layers
        self.dropout = encoder.dropout
        self.row_starts = self.tokens.offsets[self.tokens.row_offsets]
        self.states = torch.empty(len(self.tokens.ids), encoder.hidden, dtype=dtype)
        with torch.no_grad():
            for rows in within_budget(np.arange(len(self.tokens)), self.tokens.row_lengths(), BATCH_TOKENS):
                batch = Packed.of(pack(self.tokens, rows), self.states.device, dtype)
                own = self.states[self.row_starts[rows[0]] : self.row_starts[rows[-1] + 1]]
                own.copy_(encoder.lower(batch, layers)[: len(own)])

    def inputs(self, rows: np.ndarray, whole: np.ndarray, step: int) -> tuple[Batch | None, Arrays]:
        drawn, arrays = self.drawn(rows, whole, step)
        return pack(self.tokens, drawn), arrays | {"places": spans(self.row_starts, drawn)[0]}

    def row_losses(self, batch: Packed | None, tensors: Tensors) -> list[Tensor]:
        assert batch is not None
        places = tensors["places"]
        filler = places[:1].expand(len(batch.ids) - len(places))
        batch.layers_done = self.layers
        states = self.states[torch.cat([places, filler])]
        # The frozen layers ran without dropout. Dropping some of what they gave makes up for that.
        states = self.dropout(states)
        return self.target_losses(self.outputs(batch, states), tensors)


def fits_in_memory(tokens: int, hidden: int, dtype: torch.dtype) -> bool:
    return tokens * hidden * dtype.itemsize <= MOST_BYTES
