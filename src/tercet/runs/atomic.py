"""Writes that either happen whole or not at all."""

import hashlib
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from tercet.errors import TercetError
from tercet.signals import unwinding


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a scratch path beside `path`, and rename it into place once the block has made it a file or a folder."""
    scratch = path.with_name(f".{path.name[:50]}.{secrets.token_hex(4)}.partial")
    old = path.with_name(f".{path.name[:50]}.{secrets.token_hex(4)}.old")
    with unwinding(), making(path.parent):
        try:
            yield scratch
            if scratch.is_file():
                with scratch.open("rb+") as written:
                    os.fsync(written.fileno())
            elif path.exists():
                path.rename(old)
            scratch.replace(path)
        finally:
            if old.exists() and not path.exists():
                old.rename(path)
            remove(scratch)
            remove(old)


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
def holding(folder: Path, doing: str) -> Iterator[None]:
    """Make the folder and lock it. The system drops the lock with the process, so a kill leaves none behind."""
    with unwinding(), making(folder):
        lock = FileLock(folder / LOCK)
        try:
            lock.acquire(timeout=0)
        except Timeout:
            raise TercetError(f"Another process is {doing} in {folder}. Give another --out.") from None
        try:
            yield
        finally:
            with suppress(OSError):
                (folder / LOCK).unlink()
            lock.release()
