"""Prediction with Tercet's own encoder."""

import threading
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tercet.checkpoints.architecture import architecture
from tercet.data.batches import Batch, round_up
from tercet.inference.encoders import Results
from tercet.model import kernels
from tercet.model.encoder import Layer
from tercet.model.hardware import choose_device, choose_dtype
from tercet.model.kernels.cuda.fusing import cuda_kernels, prepare
from tercet.model.kernels.few_tokens import FewTokensLayer, suits_few_tokens
from tercet.model.network import Network
from tercet.model.packed import Packed, padded_sizes
from tercet.model.process import at_most_threads, own_generators, survive_fork
from tercet.model.replay import Graphs, Replays
from tercet.runs.run import Run

# Bytes of text, times layers, times the width squared. For MiniLM it is some 2,000 short pairs, or a few seconds.
FUSED_WORK = 2e11
# In fp32, a batch is filled up to a multiple of so many tokens. With more, one row wastes more of its products. With
# fewer, oneDNN builds kernels for more shapes.
FP32_TOKENS = 2
PLAIN_TURNS = 2  # a shape is recorded once it has come so often: recording costs several passes


def member_network(run: Run, member: int) -> Network:
    manifest, encoder = run.manifest, run.manifest.encoder
    tasks = [manifest.tasks[name] for name in manifest.members[member].tasks]
    with own_generators():  # building heads draws numbers, which must not disturb the caller's stream
        network = Network(encoder.config, tasks, encoder.pooler, encoder.projected_attention)
    network.adopt_arrays(run.weights(member), f"the run {run.folder}")
    return network.eval()


def _mean(outputs: list[Tensor]) -> Tensor:
    return outputs[0] if len(outputs) == 1 else torch.stack(outputs).mean(0)


@dataclass
class _OnDevice:
    """A result that the device may still be working on."""

    tensor: Tensor

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(self.tensor.cpu().numpy(), dtype)


class TorchBackend:
    """Computes in fp32 unless told otherwise: in half precision, probabilities move by more than 1e-3."""

    def __init__(self, networks: list[Network], device: torch.device, dtype: torch.dtype = torch.float32) -> None:
        self.networks, self.device, self.dtype = networks, device, dtype
        self.arithmetic = str(dtype).removeprefix("torch.")
        self.budget = 1024 if device.type == "cpu" else 16_384
        self.threads: int | None = None  # the most to compute on
        self._lock = threading.Lock()
        self._seen = Counter[Hashable]()
        fused = cuda_kernels(networks[0].config, device, dtype)
        self.replays = Replays(device, dtype, True, Graphs(device)) if fused else None
        for network in networks:
            kernels.for_prediction(network, fused=fused)  # with no copies, since a network in training goes on changing

    @classmethod
    def of(
        cls, run: Run, device_name: str | None = None, precision: str = "fp32", threads: int | None = None
    ) -> "TorchBackend":
        device = choose_device(device_name)
        dtype = choose_dtype(precision, device)
        prepare(architecture(run.manifest.encoder.config), device, dtype)
        networks = [member_network(run, member).to(device) for member in run.manifest.encoders]
        backend = cls(networks, device, dtype)
        backend.threads = threads
        for network in networks:
            kernels.for_prediction(network, dtype)
            if device.type == "cpu" and dtype == torch.float32 and suits_few_tokens(network.config):
                kernels.for_prediction(network, fused={Layer: FewTokensLayer})
            if backend.replays and dtype == torch.float32:
                from tercet.model.kernels.cuda.linear import keep_parts

                keep_parts(network)
        return backend

    def expect(self, text_bytes: int) -> None:
        """On a CPU, take the fused kernels for a job that is long enough to repay loading them."""
        shape = self.networks[0].config
        if self.device.type != "cpu" or shape is None:
            return
        if text_bytes * shape.layers * shape.hidden**2 * len(self.networks) >= FUSED_WORK:
            with suppress(ImportError, OSError):  # plain torch gives the same answers
                for network in self.networks:
                    kernels.for_prediction(network, fused=kernels.cpu_kernels(shape))

    def outputs(self, tasks: Sequence[str], batch: Batch, with_vectors: Sequence[str] = ()) -> Results:
        def compute(packed: Packed) -> list[Tensor]:
            found: dict[str, list[Tensor]] = {task: [] for task in tasks}
            pooled: dict[str, Tensor] = {}
            for network in self.networks:
                vectors = {}
                for task in filter(network.tasks.__contains__, tasks):
                    route = network.tasks[task].pooling, task if network.adapters else None
                    if route not in vectors:
                        vectors[route] = network.pooled(packed, task)
                    found[task].append(network.head(task)(vectors[route]))
                    pooled.setdefault(task, vectors[route])
            return [_mean(found[task]) for task in tasks] + [pooled[task] for task in with_vectors]

        return self._run((tuple(tasks), tuple(with_vectors)), compute, batch)

    def vectors(self, task: str, batch: Batch) -> Any:
        network = next(network for network in self.networks if task in network.tasks)
        return self._run(task, lambda packed: [network.pooled(packed, task)], batch)[0]

    @torch.no_grad()
    def _run(self, name: Hashable, compute: Callable[[Packed], list[Tensor]], batch: Batch) -> Results:
        survive_fork()
        if self.replays is None:
            least = FP32_TOKENS if self.dtype == torch.float32 else 16
            with at_most_threads(self.threads):
                results = compute(Packed.of(batch, self.device, self.dtype, least=least))
            return [result.cpu().numpy() for result in results]
        real = len(batch.lengths)
        sequences = round_up(real, 8, 1)
        with self._lock:  # a graph has one set of tensors
            self._seen[shape := (name, sequences, padded_sizes(batch, self.device))] += 1
            if self._seen[shape] <= PLAIN_TURNS:
                return [_OnDevice(result) for result in compute(Packed.of(batch, self.device, self.dtype, fused=True))]
            results = self.replays.run(name, lambda packed, _: compute(packed), batch, sequences, {})
            return [_OnDevice(result[: len(result) * real // sequences].clone()) for result in results]
