"""Running a pass or an update: plainly, or as a CUDA graph that is recorded once for each shape and then replayed."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tercet.data.batches import Batch
from tercet.model.packed import Packed, fill, padded_sizes, to_device
from tercet.training.objectives import Objective, Tensors
from tercet.training.optimiser import Optimiser

Pass = Callable[[Packed | None, Tensors], Tensor]
Inputs = Mapping[str, np.ndarray | Tensor]


class Passes:
    def __init__(self, device: torch.device, dtype: torch.dtype) -> None:
        self.device, self.dtype = device, dtype

    def learn(self, objective: Objective, batch: Batch | None, arrays: Inputs) -> Tensor:
        return self.run(objective.learn, objective, batch, arrays)

    def run(
        self, call: Pass, objective: Objective, batch: Batch | None, arrays: Inputs, spare_rows: bool = True
    ) -> Tensor:
        """Run one of the objective's passes. With `spare_rows`, empty rows may be added, and zeros to the arrays."""
        packed = None if batch is None else Packed.of(batch, self.device, self.dtype)
        return call(packed, {name: self._tensor(array) for name, array in arrays.items()})

    def _tensor(self, array: np.ndarray | Tensor, spare: int = 0) -> Tensor:
        if isinstance(array, Tensor):
            return torch.cat([array, array.new_zeros(spare, *array.shape[1:])])
        return to_device(np.concatenate([array, np.zeros((spare, *array.shape[1:]), array.dtype)]), self.device)

    def update(self, optimiser: Optimiser) -> None:
        optimiser.step()

    def free(self) -> None:
        """Give back what memory can be spared."""
        if self.device.type == "cuda":
            torch.cuda.empty_cache()


class Graphs:
    """Runs a call on fixed tensors: plainly the first time, which also warms it up, and from then on as a graph."""

    def __init__(self, device: torch.device) -> None:
        self.device, self.stream, self.pool = device, torch.cuda.Stream(device), torch.cuda.graph_pool_handle()

    def record(self, call: Callable[[], Any]) -> tuple[Any, Callable[[], Any]]:
        """The call's result now, and a function that does it again. Use each result before replaying any graph."""
        with torch.cuda.device(self.device):
            self.stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.stream):
                first = call()
            torch.cuda.current_stream().wait_stream(self.stream)
            graph = torch.cuda.CUDAGraph()
            # Recording runs nothing, so the gradient is added once. Other threads (NCCL's watchdog) may use CUDA.
            with torch.cuda.graph(graph, self.pool, self.stream, capture_error_mode="thread_local"):
                result = call()

        def replay() -> Any:
            graph.replay()
            return result

        return first, replay

    def renew(self) -> None:
        """A pool's memory comes back once all of its graphs are gone, and it cannot be used after that."""
        self.pool = torch.cuda.graph_pool_handle()


class ReplayedPasses(Passes):
    def __init__(self, device: torch.device, dtype: torch.dtype, rows: int, graphs: Graphs) -> None:
        super().__init__(device, dtype)
        self.rows, self.graphs = rows, graphs
        self.recorded: dict[tuple[Pass, int, int, int], tuple[Tensors, Callable[[], Tensor]]] = {}
        self.replay_update: Callable[[], None] | None = None

    def run(
        self, call: Pass, objective: Objective, batch: Batch | None, arrays: Inputs, spare_rows: bool = True
    ) -> Tensor:
        if batch is None or not objective.replayable:
            return super().run(call, objective, batch, arrays)
        tokens, longest = padded_sizes(batch, self.device)
        real = len(batch.lengths) // objective.tokens.per_row
        rows = self.rows if spare_rows else real  # a spare row's share of the loss, or its gradient, is zero
        layout = fill(batch, tokens, rows * objective.tokens.per_row)
        tensors = {name: to_device(array, self.device) for name, array in layout.items()}
        tensors |= {name: self._tensor(array, rows - real) for name, array in arrays.items()}

        key = call, rows, tokens, longest
        if key in self.recorded:
            fixed, replay = self.recorded[key]
            for name, tensor in tensors.items():
                fixed[name].copy_(tensor)
            return replay()

        def on_fixed() -> Tensor:
            # A new Packed each time: what it caches must be computed inside the graph.
            own = {name: tensors[name] for name in layout}
            packed = Packed(**own, longest=longest, host_offsets=None, dtype=self.dtype, cache={})
            return call(packed, tensors)

        result, replay = self.graphs.record(on_fixed)
        self.recorded[key] = tensors, replay
        return result

    def update(self, optimiser: Optimiser) -> None:
        if self.replay_update:
            self.replay_update()
        else:
            _, self.replay_update = self.graphs.record(optimiser.step)

    def free(self) -> None:
        self.recorded.clear()
        self.replay_update = None
        self.graphs.renew()
        super().free()


def seed_torch(seed: list[int], device: torch.device) -> None:
    number = int(np.random.SeedSequence(seed).generate_state(1)[0])
    torch.default_generator.manual_seed(number)
    if device.type == "cuda":
        torch.cuda.default_generators[device.index].manual_seed(number)
    elif device.type == "mps":
        torch.mps.manual_seed(number)
