"""What `predict`, `embed` and `match` share: opening a table of texts, showing the pace, and saving the result."""

import itertools
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from tercet.console import first_rank, note, printable, warn
from tercet.data.columns import find_texts, has_columns, in_header, resolve
from tercet.data.infer import text_candidates
from tercet.data.profile import profile
from tercet.errors import TercetError
from tercet.inference.model import Model
from tercet.recipe.settings import ReadSettings
from tercet.runs.output import output_file
from tercet.runs.progress import LOG_SECONDS, clock
from tercet.tables import Table, stream_table
from tercet.tables.table import TEXT
from tercet.wording import counted, quoted

STANDARD_OUTPUT = Path("-")


def open_table(source: Any, reading: dict[str, Any], expect: Sequence[str]) -> tuple[Table, Iterator[Table]]:
    """A table's first chunk, and all its chunks. The user is told how it was read."""
    chunks = stream_table(source, ReadSettings(**reading), expect=expect)
    first = next(chunks)
    for line in first.notes:
        note(line)
    for line in first.warnings:
        warn(line)
    return first, itertools.chain([first], chunks)


def open_texts(
    model: Model, task: str | None, source: Any, given: Sequence[str], reading: dict[str, Any]
) -> tuple[Table, Iterator[Table], list[str]]:
    """A table's first chunk, all its chunks, and its text columns: those given, those of training, or its own."""
    if isinstance(source, list | tuple) and source and all(isinstance(text, str | None) for text in source):
        source, given = {"text": list(source)}, ["text"]
    trained = [known.text for known in model.chosen_tasks(task)]
    first, chunks = open_table(source, reading, [*given, *itertools.chain(*trained)])
    return first, chunks, [resolve(first, spec) for spec in given] or _text_columns(first, trained)


def _text_columns(table: Table, trained: list[list[str]]) -> list[str]:
    for specs in trained:
        if has_columns(table, specs) and in_header(table, specs):
            return find_texts(table, specs, [])[0]
    names = table.columns if len(table.columns) == 1 else [column.name for column in text_candidates(profile(table))]
    if len(names) != 1:
        raise TercetError(f"Name the text column of {table.name} with --text. It has {quoted(table.columns)}.")
    return names


class Pace:
    """Says what a long job will cost as soon as that is known, and now and then how much is left."""

    def __init__(self, doing: str, total: int | None = None, hint: str = "") -> None:
        self.doing, self.total, self.hint = doing, total, hint
        self.began, self.done = time.monotonic(), 0
        self.due = self.began + (1 if total else LOG_SECONDS)

    def advance(self, rows: int) -> None:
        now = time.monotonic()
        self.done += rows
        if now < self.due:
            return
        self.due = now + LOG_SECONDS
        if self.total is None:
            note(f"  {self.doing}: {self.done:,} rows so far.")
        elif (left := (now - self.began) * (self.total - self.done) / self.done) > 5:
            note(f"  {self.doing}: about {clock(left)} left. {self.hint}".rstrip())
            self.hint = ""


@contextmanager
def writing(write: Callable[[IO[bytes], Any], None], out: Path, **rule: Any) -> Iterator[Callable[..., Any]]:
    """Gives what writes chunks to standard output, or to the file `out`. The keywords are those of `output_file`."""
    if not first_rank():
        yield partial(deque, maxlen=0)  # every rank computes its share
        return
    if out == STANDARD_OUTPUT:
        yield partial(_print, write)
        return
    with output_file(out, **rule) as scratch, scratch.open("wb") as file:
        yield partial(write, file)


def note_written(count: int, noun: str, out: Path) -> None:
    note(f"Wrote {counted(count, noun)}{'' if out == STANDARD_OUTPUT else f' to {out}'}.")


def _print(write: Callable[[IO[bytes], Any], None], chunks: Iterator[Table]) -> None:
    write(sys.stdout.buffer, map(_for_terminal, chunks) if sys.stdout.isatty() else chunks)
    sys.stdout.buffer.flush()


def _for_terminal(chunk: Table) -> Table:
    cells = [pa.chunked_array([[printable(cell) for cell in column.to_pylist()]], TEXT) for column in chunk.cells]
    return replace(chunk, headers=[printable(name) for name in chunk.header_row()], cells=cells)
