"""This process's place among those that a launcher such as `torchrun` started. Nothing else reads those variables."""

import os
from typing import NamedTuple


class Launch(NamedTuple):
    rank: int = 0
    world_size: int = 1
    local_rank: int = 0  # on this machine, which is also the number of its GPU


def launch() -> Launch:
    """This process's place. A cluster's shell may leave a stray `RANK`, so a launch also needs `WORLD_SIZE` above 1."""
    if "RANK" not in os.environ or int(os.environ.get("WORLD_SIZE") or 1) <= 1:
        return Launch()
    return Launch(*(int(os.environ.get(name) or 0) for name in ("RANK", "WORLD_SIZE", "LOCAL_RANK")))


def thread_count() -> int:
    """The threads that OMP_NUM_THREADS asks for, or else the cores that this process may use."""
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()  # it may list nested levels
    if outermost.isdecimal() and int(outermost):
        return int(outermost)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
