"""Texts with no label, for a teacher or for the model itself to guess at."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tercet.data.identity import first_copies
from tercet.data.inputs import Inputs
from tercet.data.task import Source, TaskData
from tercet.errors import TercetError
from tercet.tables import Table
from tercet.wording import counted, listed


def first_seen(inputs: Inputs, known: np.ndarray) -> np.ndarray:
    """The places of the rows that are not blank, not among the `known` fingerprints, and not repeats."""
    first = first_copies(inputs.fingerprints)
    fresh = ~inputs.blank & ~np.isin(inputs.fingerprints, known)
    return first[fresh[first]]


def with_pool(task: TaskData, tables: Sequence[Table], labelled: np.ndarray, seed: int) -> TaskData:
    """The task with the tables' texts as its unlabelled inputs. `labelled` has the fingerprints of all dev rows too."""
    if not task.type.labels:
        raise TercetError(
            f"{task.name!r} predicts a score, and self-training needs classes or labels. Leave out --unlabelled,"
            " or let a larger model score those texts with tercet distill."
        )
    every = task.input_spec.blanks(0)
    for table in tables:
        spec, notes = task.input_spec.find_in(table)
        every += spec.read(table)
        task.notes.extend(notes)
    pool = every.take(first_seen(every, np.concatenate([labelled, task.train.fingerprints])))
    task = replace(task, sources=[*task.sources, *(Source.of("unlabelled", table) for table in tables)])
    names = listed(table.name for table in tables)
    if not len(pool):
        task.warnings.append(f"{names} has no text that is not labelled already, so it adds nothing.")
        return task

    most = task.settings.max_unlabelled_rows
    part = f"a random {most:,} of the " if len(pool) > most else ""
    others = len(every) - len(pool)
    left_out = f", leaving out {others:,} labelled, repeated or blank" if others else ""
    task.notes.append(f"Also learns from {part}{counted(len(pool), 'unlabelled text')} of {names}{left_out}.")
    chosen = np.random.default_rng([seed, 3]).permutation(len(pool))[:most]
    return replace(task, unlabelled=pool.take(np.sort(chosen)))
