"""Running a pass or an update: plainly, or as a CUDA graph that is recorded once for each shape and then replayed."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from tercet.data.batches import Batch
from tercet.model.packed import Packed, to_device
from tercet.model.replay import Inputs, Replays
from tercet.training.objectives import Objective, Tensors
from tercet.training.optimiser import Optimiser
from tercet.training.weights import Weights

Pass = Callable[[Packed | None, Tensors], Tensor]


class Passes:
    def __init__(self, device: torch.device, dtype: torch.dtype, fused: bool = False) -> None:
        self.device, self.dtype, self.fused = device, dtype, fused

    def learn(self, objective: Objective, batch: Batch | None, arrays: Inputs) -> Tensor:
        return self.run(objective.learn, objective, batch, arrays)

    def run(
        self, call: Pass, objective: Objective, batch: Batch | None, arrays: Inputs, spare_rows: bool = True
    ) -> Tensor:
        """Run one of the objective's passes. With `spare_rows`, empty rows may be added, and zeros to the arrays."""
        packed = None if batch is None else Packed.of(batch, self.device, self.dtype, self.fused)
        return call(packed, {n: a if isinstance(a, Tensor) else to_device(a, self.device) for n, a in arrays.items()})

    def update(self, optimiser: Optimiser) -> None:
        optimiser.step()

    def free(self) -> None:
        """Give back what memory can be spared."""
        if self.device.type == "cuda":
            torch.cuda.empty_cache()


class ReplayedPasses(Passes):
    def __init__(self, replays: Replays, weights: Weights, rows: int) -> None:
        super().__init__(replays.device, replays.dtype, replays.fused)
        self.replays, self.weights, self.rows = replays, weights, rows
        self.replay_update: Callable[[], None] | None = None

    def run(
        self, call: Pass, objective: Objective, batch: Batch | None, arrays: Inputs, spare_rows: bool = True
    ) -> Tensor:
        if batch is None or not objective.replayable:
            return super().run(call, objective, batch, arrays)
        real = batch.rows
        stale = self.weights.stale
        rows = self.rows if spare_rows else real  # a spare row's share of the loss, or its gradient, is zero
        filled = {name: _with_zeros(array, rows - real) for name, array in arrays.items()}

        def recorded(packed: Packed, tensors: Tensors) -> tuple[Tensor, tuple[bool, ...]]:
            self.weights.stale = stale  # recording calls this twice
            return call(packed, tensors), self.weights.stale

        sequences = rows * objective.most_sequences
        result, self.weights.stale = self.replays.run((call, stale), recorded, batch, sequences, filled)
        return result

    def update(self, optimiser: Optimiser) -> None:
        if self.replay_update:
            self.replay_update()
        else:
            _, self.replay_update = self.replays.graphs.record(optimiser.step)

    def free(self) -> None:
        self.replay_update = None
        self.replays.forget()
        super().free()


def _with_zeros(array: np.ndarray | Tensor, rows: int) -> np.ndarray | Tensor:
    if isinstance(array, Tensor):
        return torch.cat([array, array.new_zeros(rows, *array.shape[1:])])
    return np.concatenate([array, np.zeros((rows, *array.shape[1:]), array.dtype)])


def seed_torch(seed: list[int], device: torch.device) -> None:
    number = int(np.random.SeedSequence(seed).generate_state(1)[0])
    torch.default_generator.manual_seed(number)
    if device.type == "cuda":
        torch.cuda.default_generators[device.index].manual_seed(number)
    elif device.type == "mps":
        torch.mps.manual_seed(number)
