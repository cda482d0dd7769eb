"""The rows on which a rule may be proven."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tercet.console import note, warn
from tercet.data.identity import first_copies
from tercet.errors import TercetError
from tercet.evaluation.scored import Scored, score_table
from tercet.inference.options import PredictOptions
from tercet.inference.predictor import Predictor
from tercet.runs.manifest import Task
from tercet.runs.run import Run
from tercet.runs.sources import SourceMissing, reread
from tercet.wording import counted, quoted

NEW_TABLE = "Give a labelled table that the model has not seen: tercet calibrate RUN FILE."


@dataclass
class HeldOut:
    """A task's answers on rows that it has not learnt, each text once."""

    task: Task
    outputs: np.ndarray
    novelty: np.ndarray | None
    targets: np.ndarray  # the labels that the task lacks are numbered after its own
    units: np.ndarray  # the number of each row's group

    @classmethod
    def of(cls, run: Run, scored: Scored) -> "HeldOut":
        """Keep those of the scored rows that are fair evidence.

        A learnt row would flatter the model, as would its near-copies and the others of its group. A text that it
        learnt with its own guess for a label is learnt too. A repeated one would count as more evidence than it is.

        Args:
            run: The run, which knows what was learnt.
            scored: Its answers on labelled rows, with their novelty.

        Returns:
            The evidence, which may have no rows.
        """
        rows = scored.rows
        units = rows.units()
        fresh = np.flatnonzero(~_learnt(run, scored, units))
        once = fresh[first_copies(rows.inputs.ordered_fingerprints[fresh])]
        predictions = scored.predictions.take(once)
        return cls(scored.task, predictions.outputs, predictions.novelty, rows.targets[once], units[once])

    def __len__(self) -> int:
        return len(self.units)

    @property
    def groups(self) -> int:
        """How many groups the rows fall in."""
        return len(np.unique(self.units))

    @property
    def out_of_scope(self) -> np.ndarray:
        """Which rows have a label that the task lacks."""
        return self.task.type.out_of_scope(self.targets)


def _learnt(run: Run, scored: Scored, units: np.ndarray) -> np.ndarray:
    fingerprints = scored.rows.fingerprints
    guessed = np.isin(fingerprints, run.rows(scored.task.name).get("guessed", fingerprints[:0]))
    return np.isin(units, units[run.has_learnt_nearly(scored.rows.inputs)]) | guessed


def table_evidence(
    predictor: Predictor, run: Run, tasks: Sequence[Task], table: Any, reading: dict[str, Any]
) -> list[HeldOut]:
    """`run` knows what was learnt. The predictor may be that of its export."""
    return [_unlearnt(run, scored) for scored in score_table(predictor, tasks, table, reading, novelty=True)]


def dev_evidence(predictor: Predictor, run: Run, task: Task, source: Any = None) -> HeldOut:
    if not task.dev_rows:
        raise TercetError(f"{task.name!r} has no dev rows. {NEW_TABLE}")
    if run.manifest.refit:
        raise TercetError(
            f"The saved model was refitted on its dev rows, so they cannot prove a promise. {NEW_TABLE}"
            " Or train with --set refit=false."
        )
    if run.manifest.dev_chose_epoch(task.name) or task.under(None).type.has_thresholds:
        note(f"{task.name}: training also tuned the model on these dev rows, a little. A new table is a stricter test.")
    try:
        rows = reread(run, task.name, "dev", source)
    except SourceMissing as missing:
        # The stored outputs must be this very model's, on rows that it has not learnt.
        if task.learnt_dev_rows or predictor.run.manifest.is_export:
            raise
        warn(f"The rule of {task.name!r} uses confidence alone. {missing}")
        saved = run.rows(task.name)
        once = np.sort(np.unique(saved["outputs"].round(5), axis=0, return_index=True)[1])
        units = saved["groups"][once] if "groups" in saved else once
        return HeldOut(task, saved["outputs"][once], None, saved["targets"][once], units)
    with predictor.counting_truncated():
        predictions = predictor.predict([task.name], rows.inputs, PredictOptions(novelty=True), paced=True)[task.name]
    return _unlearnt(run, Scored(task, rows, predictions, []))


def _unlearnt(run: Run, scored: Scored) -> HeldOut:
    """The fair evidence among the rows, with notes on what was left out."""
    name = scored.task.name
    held_out = HeldOut.of(run, scored)
    if not len(held_out):
        raise TercetError(f"The model has learnt all {len(scored.rows):,} of these rows, or near-copies. {NEW_TABLE}")
    learnt = int(_learnt(run, scored, scored.rows.units()).sum())
    repeated = len(scored.rows) - learnt - len(held_out)
    for count, why in ((learnt, "that the model was trained on, or near-copies of those"), (repeated, "seen twice")):
        if count:
            note(f"{name}: left out {counted(count, 'row')} {why}.")
    if held_out.groups < len(held_out):
        note(f"{name}: the {len(held_out):,} rows fall in {counted(held_out.groups, 'group')}, and each counts once.")
    if outside := int(held_out.out_of_scope.sum()):
        note(f"{name}: counting the {counted(outside, 'row')} with {quoted(scored.unknown, 8)} as out of scope.")
    return held_out
