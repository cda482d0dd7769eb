"""Keeping freed memory at hand during CPU training.

glibc hands large blocks back to the system as they are freed, and the next step faults every page in again. It trims
only the top of its heap, so one block held above a freed stretch keeps that stretch. Unlike `mallopt`, this changes
no setting of the host process, and it ends with the training.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

BLOCK = 30 << 20  # bytes: just under the largest size that glibc will take from its heap
BLOCKS = 24  # how many blocks' worth of heap is kept; more takes only address space, until its pages are used


@contextmanager
def kept_heap() -> Iterator[None]:
    """Within the block, memory that is freed stays with the process."""
    try:
        np.empty(BLOCK, np.uint8)  # once a block of this size has been freed, the next come from the heap
        held = [np.empty(BLOCK - 4096, np.uint8) for _ in range(BLOCKS)][-1]
    except MemoryError:  # under a cap on address space, slower is better than failing
        held = None
    yield
    del held
