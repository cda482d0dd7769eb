"""One process at a time in a folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from tercet.errors import TercetError

LOCK = ".lock"


@contextmanager
def holding(folder: Path, doing: str) -> Iterator[None]:
    """Make the folder and lock it. The system drops the lock with the process, so a kill leaves none behind."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / LOCK)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise TercetError(f"Another process is {doing} in {folder}. Give another --out.") from None
    try:
        yield
    finally:
        lock.release()
