"""What every stage of one run shares."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
import torch

from tercet.checkpoints.checkpoint import Checkpoint
from tercet.data.tokens import Column, Tokenise, Tokenization, Tokens
from tercet.inference.predictor import over_batches
from tercet.inference.ranks import ALONE, Ranks
from tercet.inference.torch_backend import TorchBackend
from tercet.model.network import Network
from tercet.plan.start import Pretrained
from tercet.recipe.recipe import Recipe
from tercet.runs.callbacks import Callback
from tercet.runs.manifest import Task
from tercet.runs.workspace import Workspace

TokenCache = dict[tuple[str, Tokenization], Tokens]


@dataclass
class Context:
    recipe: Recipe
    checkpoint: Checkpoint
    start: Pretrained
    records: dict[str, Task]
    device: torch.device
    dtype: torch.dtype
    ranks: Ranks
    callback: Callback
    workspace: Workspace | None
    cache: TokenCache
    stages: int  # in the whole run
    stages_begun: int = 0
    tokenise: Tokenise = field(init=False)

    def __post_init__(self) -> None:
        self.tokenise = Tokenise(self.checkpoint.tokenizer())

    def tokens(self, texts: list[Column], task: str) -> Tokens:
        """Each set of texts is tokenised once, however many members, stages and runs read it."""
        digest = hashlib.sha256(self.checkpoint.tokenizer_json.encode())
        for column in texts:
            for start in range(0, len(column), 1 << 16):
                digest.update(repr(column[start : start + (1 << 16)].to_pylist()).encode())  # type: ignore[union-attr]
        key = f"{len(texts)} {digest.hexdigest()}", self.records[task].tokenization
        if key not in self.cache:
            self.cache[key] = self.tokenise(texts, key[1])
        return self.cache[key]

    def outputs(self, network: Network, tasks: list[str], tokens: Tokens) -> list[np.ndarray]:
        """What the predictor would give with the network as it stands."""
        with self._predicting(network, torch.float32) as backend:
            return over_batches(tokens, lambda batch: backend.outputs(tasks, batch), backend.budget, self.ranks)

    def vectors(
        self, network: Network, task: str, tokens: Tokens, dtype: torch.dtype = torch.float32, alone: bool = False
    ) -> np.ndarray:
        """Pooled vectors. The ranks share the work, unless this one asks `alone`."""
        ranks = ALONE if alone else self.ranks
        with self._predicting(network, dtype) as backend:
            return over_batches(tokens, lambda batch: [backend.vectors(task, batch)], backend.budget, ranks)[0]

    @contextmanager
    def _predicting(self, network: Network, dtype: torch.dtype) -> Iterator[TorchBackend]:
        training = network.training
        try:
            yield TorchBackend([network.eval()], self.device, dtype)
        finally:
            network.train(training)
