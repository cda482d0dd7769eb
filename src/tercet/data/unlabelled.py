"""Texts with no label, for a teacher or for the model itself to guess at."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from tercet.data.identity import fingerprints
from tercet.data.task import Rows, Source, TaskData
from tercet.errors import TercetError
from tercet.schema.columns import find_texts, text_columns
from tercet.tables import Table
from tercet.tables.table import is_blank
from tercet.wording import counted, listed


def first_seen(texts: list[pa.ChunkedArray], prints: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The places of the rows whose texts are not blank, not among the `known` fingerprints, and not repeats."""
    first = np.unique(prints, return_index=True)[1]
    fresh = ~np.any([is_blank(column) for column in texts], axis=0) & ~np.isin(prints, known)
    return np.sort(first[fresh[first]])


def add_new(rows: Rows, table: Table, specs: list[str], known: np.ndarray, source: int) -> Rows:
    """The rows, and then the table's texts that are neither among them nor `known`, with targets of zero."""
    texts = text_columns(table, specs)
    blank = np.zeros((len(table), *rows.targets.shape[1:]), rows.targets.dtype)
    new = first_seen(texts, fingerprints(texts), np.concatenate([known, rows.fingerprints]))
    return rows + Rows(texts, blank, table.lines, np.full(len(table), source, np.int16)).take(new)


def with_pool(task: TaskData, tables: Sequence[Table], labelled: np.ndarray, seed: int) -> TaskData:
    """The task with the tables' texts as its unlabelled rows. `labelled` has the fingerprints of all dev rows too."""
    if not task.type.labels:
        raise TercetError(
            f"{task.name!r} predicts a score, so nothing tells its sure guesses from the rest. Leave out --unlabelled,"
            " or let a larger model score those texts with tercet distill."
        )
    pool, sources = task.train.take(np.arange(0)), list(task.sources)
    known = np.concatenate([labelled, task.train.fingerprints])
    for table in tables:
        specs, notes = find_texts(table, task.settings.text, [])
        pool = add_new(pool, table, specs, known, len(sources))
        sources.append(Source.of("unlabelled", table))
        task.notes.extend(notes)
    task, names = replace(task, sources=sources), listed(table.name for table in tables)
    if not len(pool):
        task.warnings.append(f"{names} has no text that is not labelled already, so it adds nothing.")
        return task
    most, others = task.settings.max_unlabelled_rows, sum(map(len, tables)) - len(pool)
    task.notes.append(
        f"Also learns from {f'a seeded {most:,} of the ' * (len(pool) > most)}{counted(len(pool), 'unlabelled text')}"
        f" of {names}{f', leaving out {others:,} labelled, repeated or blank' * bool(others)}."
    )
    return replace(task, unlabelled=pool.take(np.sort(np.random.default_rng([seed, 3]).permutation(len(pool))[:most])))
