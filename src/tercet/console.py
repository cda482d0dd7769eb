"""Where words go: results to standard output, everything else to standard error."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from rich.console import Console

from tercet.keywords import for_caller
from tercet.launch import launch


def first_rank() -> bool:
    """Whether this is the one process that prints and writes files."""
    return launch().rank == 0


# Markup is off, because labels, column names and paths are the user's text.
out = Console(markup=False, emoji=False, highlight=False, soft_wrap=True, quiet=not first_rank())
err = Console(markup=False, emoji=False, highlight=False, soft_wrap=True, quiet=not first_rank(), stderr=True)
_asked = ContextVar("verbose", default=False)
_said: ContextVar[set[str] | None] = ContextVar("said", default=None)
_silent = ContextVar("silent", default=False)


def verbose() -> bool:
    """Whether to print what a default run leaves out. Warnings are never left out."""
    return _asked.get() or os.environ.get("TERCET_VERBOSE", "0") not in ("", "0")


@contextmanager
def verbosely(asked: bool) -> Iterator[None]:
    token = _asked.set(asked)
    try:
        yield
    finally:
        _asked.reset(token)


def printable(text: object) -> str:
    """Text that cannot steer a terminal: control characters are shown as escapes."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], str(text))


def shown(text: str) -> str:
    """Printable text that standard output's encoding can hold, as a pipe on Windows may not."""
    return printable(text).encode(out.encoding, "backslashreplace").decode(out.encoding)


def show(*lines: str) -> None:
    """Print results on standard output."""
    for line in lines:
        out.print(shown(line))


@contextmanager
def without_repeats() -> Iterator[None]:
    """Say each note and warning once, in a block that may read one table twice."""
    token = _said.set(set())
    try:
        yield
    finally:
        _said.reset(token)


@contextmanager
def silently() -> Iterator[None]:
    """Print no note or warning in a block that answers one of many small requests."""
    token = _silent.set(True)
    try:
        yield
    finally:
        _silent.reset(token)


def note(message: str, style: str | None = None) -> None:
    """Print a remark on standard error."""
    if _silent.get():
        return
    said = _said.get()
    if said is not None:
        if message in said:
            return
        said.add(message)
    err.print(printable(for_caller(message)), style=style)


def warn(message: str) -> None:
    note(f"Warning: {message}", "yellow")
