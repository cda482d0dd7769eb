"""CUDA graphs: a pass over a batch is recorded once for each shape, and then replayed with no Python in between."""

import functools
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tercet.data.batches import Batch
from tercet.model.packed import Packed, fill, padded_sizes, to_device

Inputs = Mapping[str, np.ndarray | Tensor]


@functools.cache
def _side(device: torch.device) -> tuple[torch.cuda.Stream, list[Tensor]]:
    """A second stream, and the tensors that it is reading."""
    return torch.cuda.Stream(device), []


def _rejoin(device: torch.device, main: torch.cuda.Stream) -> None:
    side, held = _side(device)
    if held:
        main.wait_stream(side)
        held.clear()


@contextmanager
def aside(*inputs: Tensor) -> Iterator[None]:
    """Within a backward pass, run the block on a second stream, since one small product leaves a GPU half idle.

    The pass must not need the block's results before its end. `inputs` are kept alive until the block has read them.
    """
    if not inputs[0].is_cuda:
        yield
        return
    device = inputs[0].device
    main = torch.cuda.current_stream()
    side, held = _side(device)
    _rejoin(device, main)
    held.extend(inputs)
    side.wait_stream(main)
    torch.autograd.Variable._execution_engine.queue_callback(lambda: _rejoin(device, main))  # at the pass's end
    with torch.cuda.stream(side):
        yield


class Graphs:
    """Runs a call on fixed tensors: plainly the first time, which also warms it up, and from then on as a graph."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.stream = torch.cuda.Stream(device)
        self.pool = torch.cuda.graph_pool_handle()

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
                try:
                    result = call()
                finally:  # after running out of memory, the recording could not be closed otherwise
                    _rejoin(self.device, self.stream)

        def replay() -> Any:
            graph.replay()
            return result

        return first, replay

    def renew(self) -> None:
        """A pool's memory comes back once all of its graphs are gone, and it cannot be used after that."""
        self.pool = torch.cuda.graph_pool_handle()


class Replays:
    """The recorded passes of one network."""

    def __init__(self, device: torch.device, dtype: torch.dtype, fused: bool, graphs: Graphs) -> None:
        self.device = device
        self.dtype = dtype
        self.fused = fused
        self.graphs = graphs
        self.recorded: dict[Hashable, tuple[dict[str, Tensor], Callable[[], Any]]] = {}

    def run(
        self, name: Hashable, call: Callable[[Packed, dict[str, Tensor]], Any], batch: Batch, sequences: int,
        arrays: Inputs,
    ) -> Any:  # fmt: skip
        """Run the call on the batch, filled to so many sequences. Calls of one name must do the same work."""
        sizes = padded_sizes(batch, self.device)
        tokens, longest, long_rows = sizes
        layout = fill(batch, tokens, sequences)
        key = (name, sequences, sizes)
        given = {**layout, **arrays}
        if key in self.recorded:
            fixed, replay = self.recorded[key]
            for part, values in given.items():
                if isinstance(values, Tensor):
                    fixed[part].copy_(values)
                else:
                    to_device(values, self.device, fixed[part])
            return replay()

        tensors = {part: v.clone() if isinstance(v, Tensor) else to_device(v, self.device) for part, v in given.items()}

        def on_fixed() -> Any:
            # A new Packed each time: what it caches must be computed inside the graph.
            own: dict[str, Any] = {part: tensors[part] for part in layout} | {"longest": longest, "host_offsets": None}
            return call(Packed(**own, dtype=self.dtype, long_rows=long_rows, fused=self.fused), tensors)

        result, replay = self.graphs.record(on_fixed)
        self.recorded[key] = tensors, replay
        return result

    def forget(self) -> None:
        self.recorded.clear()
        self.graphs.renew()
