"""Prediction with Tercet's own encoder."""

import os
from collections.abc import Sequence

import numpy as np
import torch

from tercet.data.batches import Batch
from tercet.model import kernels
from tercet.model.hardware import choose_device, choose_dtype
from tercet.model.network import Network
from tercet.model.packed import Packed
from tercet.runs.run import Run


def member_network(run: Run, member: int) -> Network:
    manifest, encoder = run.manifest, run.manifest.encoder
    tasks = [manifest.tasks[name] for name in manifest.members[member].tasks]
    with torch.random.fork_rng([]):  # building heads draws numbers, which must not disturb the caller's stream
        network = Network(encoder.config, tasks, encoder.pooler, encoder.projected_attention)
    network.adopt_arrays(run.weights(member), f"the run {run.folder}")
    return network.eval()


class TorchBackend:
    """Computes in fp32 unless told otherwise: in bf16, a row's score moves with its neighbours by more than 1e-3."""

    def __init__(self, networks: list[Network], device: torch.device, dtype: torch.dtype = torch.float32) -> None:
        self.networks, self.device, self.dtype = networks, device, dtype
        self.budget = 1024 if device.type == "cpu" else 16_384
        self._process = os.getpid()
        for network in networks:
            kernels.for_prediction(network)  # with no bf16 copy, since a network in training goes on changing

    @classmethod
    def of(cls, run: Run, device_name: str | None = None, precision: str = "fp32") -> "TorchBackend":
        device = choose_device(device_name)
        dtype = choose_dtype(precision, device)
        networks = [member_network(run, member).to(device) for member in range(len(run.manifest.members))]
        for network in networks:
            kernels.for_prediction(network, dtype)
        return cls(networks, device, dtype)

    @torch.no_grad()
    def outputs(self, tasks: Sequence[str], batch: Batch, with_vectors: Sequence[str] = ()) -> list[np.ndarray]:
        packed = self._packed(batch)
        found: dict[str, list[torch.Tensor]] = {task: [] for task in tasks}
        pooled: dict[str, torch.Tensor] = {}
        for network in self.networks:
            vectors = {}
            for task in filter(network.tasks.__contains__, tasks):
                route = network.tasks[task].pooling, task if network.adapters else None
                if route not in vectors:
                    vectors[route] = network.pooled(packed, task)
                found[task].append(network.head(task)(vectors[route]))
                pooled.setdefault(task, vectors[route])
        results = [torch.stack(found[task]).mean(0) for task in tasks] + [pooled[task] for task in with_vectors]
        return [result.cpu().numpy() for result in results]

    @torch.no_grad()
    def vectors(self, task: str, batch: Batch) -> np.ndarray:
        network = next(network for network in self.networks if task in network.tasks)
        return network.pooled(self._packed(batch), task).cpu().numpy()

    def _packed(self, batch: Batch) -> Packed:
        if os.getpid() != self._process:
            # OpenMP's threads do not survive a fork, and waiting for them would hang.
            torch.set_num_threads(1)
            self._process = os.getpid()
        return Packed.of(batch, self.device, self.dtype)
