"""Writes that either happen whole or not at all."""

import hashlib
import os
import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from tercet.errors import TercetError
from tercet.signals import unwinding


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a scratch path beside `path`, and rename it into place once the block has made it a file or a folder.

    It takes over the mode and the owner of what it replaces.
    """
    scratch = path.with_name(f".{path.name[:50]}.{secrets.token_hex(4)}.partial")
    old = path.with_name(f".{path.name[:50]}.{secrets.token_hex(4)}.old")
    with unwinding(), making(path.parent):
        try:
            if path.is_file():
                scratch.touch(0o600)  # what replaces a private file is private while it is written, too
            yield scratch
            if scratch.is_file():
                with scratch.open("rb+") as written:
                    os.fsync(written.fileno())
            keep_access(path, scratch)
            if scratch.is_dir() and path.exists():
                for inside in scratch.rglob("*"):
                    keep_access(path / inside.relative_to(scratch), inside)
                path.rename(old)
            scratch.replace(path)
        finally:
            if old.exists() and not path.exists():
                old.rename(path)
            remove(scratch)
            remove(old)


def keep_access(old: Path, new: Path) -> None:
    """Give `new` the mode of `old`, if that exists, and its group and owner as far as the user may."""
    if not old.exists() or old.is_dir() != new.is_dir():
        return
    if sys.platform != "win32":
        status = old.stat()
        with suppress(OSError):
            os.chown(new, -1, status.st_gid)
            os.chown(new, status.st_uid, -1)
    shutil.copymode(old, new)


@contextmanager
def making(folder: Path) -> Iterator[None]:
    """Make the folder and its parents. Those that are still empty after the block are removed again."""
    created = [path for path in (folder, *folder.parents) if not path.exists()]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield
    finally:
        with suppress(OSError):
            for path in created:
                path.rmdir()


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, "utf-8")


LOCK = ".lock"


@contextmanager
def holding(folder: Path, doing: str, remedy: str = "Give another --out.") -> Iterator[None]:
    """Make the folder and lock it. The system drops the lock with the process, so a kill leaves none behind.

    If it is locked already, the error says what the other process is `doing`, and gives the `remedy`.
    """
    with unwinding(), making(folder):
        lock = FileLock(folder / LOCK)
        try:
            lock.acquire(timeout=0)
        except Timeout:
            raise TercetError(f"Another process is {doing} in {folder}. {remedy}") from None
        try:
            yield
        finally:
            with suppress(OSError):
                (folder / LOCK).unlink()
            lock.release()
