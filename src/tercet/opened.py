"""The files that a command has opened, so that nothing it reads is also its output.

Whatever opens a user's file calls `record_read`, and whatever will replace one calls `claiming`. Either may come
first. The record belongs to one command in one thread, and ends with it.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from tercet.errors import TercetError

STANDARD_INPUT = Path("/dev/stdin")  # it leads to the file, if one was redirected


@dataclass
class _Record:
    read: set[Path] = field(default_factory=set)
    claimed: list[Path] = field(default_factory=list)


_record: ContextVar[_Record | None] = ContextVar("opened", default=None)


@contextmanager
def one_command() -> Iterator[None]:
    """Keep a record for the block, or the decorated function. Within another command, it adds to that one's."""
    with _keeping(_record.get() or _Record()):
        yield


@contextmanager
def unrecorded() -> Iterator[None]:
    """For a block that looks at a file without using what it holds."""
    with _keeping(None):
        yield


def record_read(path: Path) -> None:
    """Note that the command reads the file at `path`. Raises if that is its output."""
    record = _record.get()
    if record is None:
        return
    for output in record.claimed:
        if same_file(path, output):
            raise _would_be_lost(output)
    record.read.add(path.absolute())


def was_read(path: Path) -> bool:
    """Whether the command has read the file at `path`, under any name."""
    record = _record.get()
    return record is not None and path.exists() and any(same_file(path, read) for read in record.read)


def refuse_if_read(outputs: Iterable[Path]) -> None:
    """Raise if the command has read any of the files that it would replace."""
    for output in outputs:
        if was_read(output):
            raise _would_be_lost(output)


@contextmanager
def claiming(outputs: list[Path]) -> Iterator[None]:
    """Refuse these files as outputs if the command has read any of them, or reads one within the block."""
    refuse_if_read(outputs)
    record = _record.get() or _Record()
    with _keeping(_Record(record.read, record.claimed + outputs)):
        yield


def same_file(one: Path, other: Path) -> bool:
    """Whether both paths lead to one file, through links of either kind or none."""
    try:
        return one.samefile(other)
    except OSError:
        return False


@contextmanager
def _keeping(record: _Record | None) -> Iterator[None]:
    token = _record.set(record)
    try:
        yield
    finally:
        _record.reset(token)


def _would_be_lost(output: Path) -> TercetError:
    return TercetError(f"{output} is the input, or part of it, and would be lost. Give --out another name.")
