"""The processes that `torchrun` started. Outside `torchrun` there is one, and every method is a no-op."""

import atexit
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from tercet.errors import TercetError
from tercet.launch import launch

T = TypeVar("T")


@dataclass(frozen=True)
class Ranks:
    index: int = 0
    count: int = 1

    @property
    def first(self) -> bool:
        return self.index == 0

    def share(self, rows: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """This rank's rows. Longest first, each goes to the rank with the fewest tokens so far."""
        if self.count == 1:
            return rows
        tokens = [0] * self.count
        mine = np.zeros(len(rows), bool)
        for place in np.argsort(-lengths[rows], kind="stable"):
            rank = tokens.index(min(tokens))
            tokens[rank] += lengths[rows[place]]
            mine[place] = rank == self.index
        return rows[mine]

    def add_up(self, tensor: Any) -> None:
        """Replace a tensor by its sum over the ranks."""
        if self.count > 1:
            import torch.distributed

            torch.distributed.all_reduce(tensor)

    def gather(self, value: T) -> list[T]:
        """Every rank's value, on every rank."""
        values = [value] * self.count
        if self.count > 1:
            import torch.distributed

            torch.distributed.all_gather_object(values, value)
        return values

    def on_first(self, action: Callable[[], T]) -> T:
        """Rank 0 alone acts, as on a folder. The others wait for it, and share its result or its failure."""
        outcome: Any = None
        if self.first:
            try:
                outcome = action()
            except (TercetError, OSError) as error:
                outcome = error
        outcome = self.gather(outcome)[0]
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def any(self, flag: bool) -> bool:
        """Whether the flag is set on any rank."""
        if self.count == 1:
            return flag
        import torch

        votes = torch.tensor([int(flag)])  # on the CPU, so that a GPU is not waited for
        self.add_up(votes)
        return bool(votes)

    def wait(self) -> None:
        """Return once every rank has come this far."""
        self.any(False)


ALONE = Ranks()


@functools.cache
def launched() -> Ranks:
    """The ranks of this launch, joined on first use."""
    if launch().world_size == 1:
        return ALONE
    from datetime import timedelta

    import torch
    import torch.distributed as distributed

    if not distributed.is_initialized():
        local = launch().local_rank
        if local < torch.cuda.device_count():
            torch.cuda.set_device(local)
        # In a study, a rank may wait for another's whole run.
        backend = "cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo"
        distributed.init_process_group(backend, timeout=timedelta(days=1))
        atexit.register(distributed.destroy_process_group)
    return Ranks(distributed.get_rank(), distributed.get_world_size())
