"""Running one forward and backward pass, or one update, the plain way."""

import torch
from torch import Tensor

from tercet.data.batches import Batch
from tercet.model.packed import Packed, to_device
from tercet.training.objectives import Arrays, Objective
from tercet.training.optimiser import Optimiser


class Passes:
    def __init__(self, device: torch.device, dtype: torch.dtype) -> None:
        self.device, self.dtype = device, dtype

    def learn(self, objective: Objective, batch: Batch | None, arrays: Arrays) -> Tensor:
        packed = None if batch is None else Packed.of(batch, self.device, self.dtype)
        return objective.learn(packed, {name: to_device(array, self.device) for name, array in arrays.items()})

    def update(self, optimiser: Optimiser) -> None:
        optimiser.step()

    def free(self) -> None:
        """Give back what memory can be spared."""
        if self.device.type == "cuda":
            torch.cuda.empty_cache()
