"""What every stage of one run shares."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import torch

from tercet.checkpoints.architecture import architecture
from tercet.data.identity import texts_digest
from tercet.data.inputs import Inputs
from tercet.data.tokens import Tokenise, Tokenization, Tokens
from tercet.distributed import ALONE, Ranks
from tercet.inference.backends.torch_backend import TorchBackend
from tercet.inference.encoders import by_row, over_batches
from tercet.model import kernels
from tercet.model.hardware import choose_device, choose_dtype
from tercet.model.kernels.cuda.fusing import prepare
from tercet.model.network import Network
from tercet.neighbours.ranker import ANSWER, QUERY, Embed
from tercet.plan.plan import Plan
from tercet.progress import Progress
from tercet.runs.callbacks import Callback
from tercet.runs.run import Arrays
from tercet.runs.workspace import Workspace

TokenCache = dict[tuple[str, str, Tokenization], Tokens]


@dataclass
class Context:
    plan: Plan
    callback: Callback
    workspace: Workspace | None
    ranks: Ranks
    cache: TokenCache
    stages_begun: int = 0

    def __post_init__(self) -> None:
        plan = self.plan
        self.device = choose_device(plan.settings.device)
        self.precision: str = plan.settings.precision
        self.dtype = choose_dtype(self.precision, self.device)
        self.int8 = self.precision == "int8"
        self.shape = architecture(plan.encoder.config)
        prepare(self.shape, self.device, self.dtype, learning=True)
        prepare(self.shape, self.device, torch.float32, learning=False)
        self.records = {task.name: plan.record(task) for task in plan.tasks}
        self.tokenise = Tokenise(plan.start.checkpoint.tokenizer())
        self.cpu_kernels = self._cpu_kernels()
        self.probed: dict[bytes, np.ndarray] = {}  # vectors that a probe has had, by what they depend on

    def _cpu_kernels(self) -> kernels.Kernels:
        """The fused kernels, if the device is a CPU and they can be had."""
        if self.device.type != "cpu":
            return {}
        try:
            return kernels.cpu_kernels(self.shape, self.int8)
        except (ImportError, OSError) as error:  # Numba is missing or switched off
            self.callback.warn(f"Training runs without the fused CPU kernels, and so more slowly: {error}")
            if self.int8:  # plain torch has no int8 products, and may have no fast bf16 ones
                self.precision = "fp32"
                self.dtype = torch.float32
            return {}

    def network(self, tasks: list[str]) -> Network:
        encoder, records = self.plan.encoder, [self.records[name] for name in tasks]
        return Network(encoder.config, records, encoder.pooler, encoder.projected_attention)

    def loaded(self, tasks: list[str], weights: Arrays) -> Network:
        """A network with a member's weights, to predict with. On a CPU it shares their memory."""
        network = self.network(tasks)
        network.adopt_arrays(weights, "the trained model")
        return network.to(self.device)

    def tokens(self, inputs: Inputs, task: str, tokenization: Tokenization | None = None) -> Tokens:
        """Each set of texts is tokenised once, however many members, stages and runs read it."""
        tokenization = tokenization or self.records[task].tokenization
        key = self.plan.start.checkpoint.tokenizer_json, texts_digest(inputs.texts), tokenization
        if key not in self.cache:
            self.cache[key] = self.tokenise(inputs, tokenization)
        return self.cache[key]

    def outputs(
        self, network: Network, tasks: list[str], tokens: Tokens, dtype: torch.dtype = torch.float32
    ) -> list[np.ndarray]:
        """What the predictor would give with the network as it stands."""
        with self._predicting(network, dtype) as backend:
            outputs = over_batches(tokens, lambda batch: backend.outputs(tasks, batch), backend.budget, self.ranks)
        return by_row(tokens, outputs, [bool(self.records[task].type.labels) for task in tasks])

    def vectors(
        self,
        network: Network,
        task: str,
        tokens: Tokens,
        dtype: torch.dtype = torch.float32,
        alone: bool = False,
        progress: Progress | None = None,
    ) -> np.ndarray:
        """Pooled vectors. The ranks share the work, unless this one asks `alone`."""
        ranks = ALONE if alone else self.ranks
        with self._predicting(network, dtype) as backend:
            vectors = over_batches(
                tokens, lambda batch: [backend.vectors(task, batch)], backend.budget, ranks, progress
            )
        return by_row(tokens, vectors)[0]

    def embedder(self, network: Network, task: str, dtype: torch.dtype = torch.float32) -> Embed:
        """What gives a search its vectors, with the network as it stands at each call."""
        own = self.records[task].tokenization
        sides = [replace(own, prompts=(own.prompt(side),)) for side in (QUERY, ANSWER)]
        return lambda texts, side: self.vectors(network, task, self.tokens(Inputs.of(texts), task, sides[side]), dtype)

    @contextmanager
    def _predicting(self, network: Network, dtype: torch.dtype) -> Iterator[TorchBackend]:
        training = network.training
        kernels.for_prediction(network, fused=self.cpu_kernels)
        try:
            yield TorchBackend([network.eval()], self.device, dtype)
        finally:
            kernels.weights_changed(network)  # they were rounded to suit these rows, and the next pass has others
            network.train(training)
