"""What torch shares across a process, and so what threads and forks can spoil: its generators and its thread pool."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch

CPU = torch.device("cpu")
_first_process = os.getpid()
_generators = threading.RLock()


def _new_lock() -> None:
    """The thread that held the lock may not exist in a forked child."""
    global _generators
    _generators = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_new_lock)


@contextmanager
def own_generators(device: torch.device = CPU) -> Iterator[None]:
    """For a block that draws from torch's generators, and leaves them to the caller as it found them.

    Such blocks take turns, since a draw in one thread would change the numbers that another gets.
    """
    devices = [] if device.type == "cpu" else [device]
    with _generators, torch.random.fork_rng(devices, device_type=device.type):
        yield


@contextmanager
def at_most_threads(most: int | None) -> Iterator[None]:
    """For a block in which torch computes on no more than so many threads. The caller's count is then put back."""
    before = torch.get_num_threads()
    if most is None or before <= most:
        yield
        return
    torch.set_num_threads(most)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def survive_fork() -> None:
    """In a forked child, compute on one thread. OpenMP's threads do not survive a fork, and waiting for them hangs."""
    if os.getpid() != _first_process and torch.get_num_threads() > 1:
        torch.set_num_threads(1)
