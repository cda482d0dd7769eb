"""What `predict`, `embed` and `match` share: opening a table of texts, showing the pace, and saving the result."""

import itertools
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from tercet.console import first_rank, note, printable, warn
from tercet.errors import TercetError
from tercet.inference.model import Model
from tercet.recipe.recipe import checked
from tercet.recipe.settings import ReadSettings
from tercet.runs.output import output_file
from tercet.schema.columns import has_columns, in_header, likely_texts, resolve
from tercet.schema.search_columns import side_columns
from tercet.tables import Table, stream_table
from tercet.tables.table import TEXT
from tercet.wording import counted, quoted

STANDARD_OUTPUT = Path("-")


def open_table(source: Any, reading: dict[str, Any], expect: Sequence[str]) -> tuple[Table, Iterator[Table]]:
    """A table's first chunk, and all its chunks. The user is told how it was read."""
    chunks = stream_table(source, checked(ReadSettings, reading), expect=expect)
    first = next(chunks)
    tell(first)
    return first, itertools.chain([first], chunks)


def tell(table: Table) -> None:
    for line in table.notes:
        note(line)
    for line in table.warnings:
        warn(line)


def open_texts(
    model: Model,
    task: str | None,
    source: Any,
    given: Sequence[str],
    reading: dict[str, Any],
    side: int | None = None,
    expect: Sequence[str] = (),
) -> tuple[Table, Iterator[Table], list[str]]:
    """A table's first chunk, all its chunks, and its text columns: those given, those of training, or its own.

    With `side`, it holds the queries or the answers of a retrieval task. `expect` names other columns to look for.
    """
    if isinstance(source, list | tuple) and source and all(isinstance(text, str | None) for text in source):
        source = {"text": list(source)}
        given = ["text"]
    trained = [known.text for known in model.chosen_tasks(task)]
    first, chunks = open_table(source, reading, [*given, *expect, *itertools.chain(*trained)])
    if side is not None and not given:
        given = side_columns(first, trained[0], side)
    return first, chunks, [resolve(first, spec) for spec in given] or _text_columns(first, trained)


def _text_columns(table: Table, trained: list[list[str]]) -> list[str]:
    for specs in trained:
        if has_columns(table, specs) and in_header(table, specs):
            return [resolve(table, spec) for spec in specs]
    names = likely_texts(table)
    if len(names) != 1:
        raise TercetError(f"Name the text column of {table.name} with --text. It has {quoted(table.columns)}.")
    return names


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
