"""The rows on which a rule may be proven, and what to say when they prove none."""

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
from tercet.metrics.abstention import RISK, Evidence, Rule, fewest_rows
from tercet.metrics.scores import right_rows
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
    right: np.ndarray
    out_of_scope: int = 0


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
            f"The saved model was refitted on its dev rows, so they can promise nothing of it. {NEW_TABLE}"
            " Or train with --set refit=false."
        )
    if run.manifest.dev_chose_epoch(task.name) or task.type.has_thresholds:
        note(f"{task.name}: training also tuned the model on these dev rows, a little. A new table is a stricter test.")
    try:
        rows = reread(run, task.name, "dev", source)
    except SourceMissing as missing:
        # The stored outputs must be this very model's, on rows that it has not learnt.
        if task.learnt_dev_rows or predictor.run.manifest.is_export:
            raise
        warn(f"The rule of {task.name!r} goes by confidence alone. {missing}")
        saved = run.rows(task.name)
        once = np.sort(np.unique(saved["outputs"].round(5), axis=0, return_index=True)[1])
        outputs = saved["outputs"][once]
        return HeldOut(task, outputs, None, right_rows(task.type, outputs, saved["targets"][once]))
    with predictor.counting_truncated():
        predictions = predictor.predict([task.name], rows.inputs, PredictOptions(novelty=True), paced=True)[task.name]
    return _unlearnt(run, Scored(task, rows, predictions, []))


def _unlearnt(run: Run, scored: Scored) -> HeldOut:
    """A learnt row would flatter the model, and a repeated one would count as more evidence than it is.

    A text that it learnt with its own guess for a label is learnt too.
    """
    task = scored.task
    rows = scored.rows
    guessed = np.isin(rows.fingerprints, run.rows(task.name).get("guessed", rows.fingerprints[:0]))
    fresh = np.flatnonzero(~run.has_learnt(rows.fingerprints) & ~guessed)
    if not len(fresh):
        raise TercetError(f"The model has learnt all {len(rows):,} of these rows. {NEW_TABLE}")
    once = fresh[first_copies(rows.inputs.ordered_fingerprints[fresh])]
    for count, why in ((len(rows) - len(fresh), "that the model has learnt"), (len(fresh) - len(once), "seen twice")):
        if count:
            note(f"{task.name}: left out {counted(count, 'row')} {why}.")
    scored = scored.take(once)
    if outside := int(scored.out_of_scope.sum()):
        note(f"{task.name}: out of scope are the {counted(outside, 'row')} with {quoted(scored.unknown, 8)}.")
    return HeldOut(task, scored.predictions.outputs, scored.predictions.novelty, scored.right, outside)


def find_rule(held_out: HeldOut, target: float) -> Rule:
    task_type = held_out.task.type
    rows = len(held_out.right)
    evidence = Evidence(task_type.confidence(held_out.outputs), held_out.novelty, held_out.right)
    if rule := evidence.rule(target):
        return rule.model_copy(update={"out_of_scope": held_out.out_of_scope})
    asked = f"{target * 100:g}% accuracy"
    least = fewest_rows(target)
    if needed := evidence.rows_needed(target):
        why = f"It would take about {max(needed, least):,} rows like them."
    elif rows < least:
        why = f"It would take at least {least:,} rows."
    else:
        why = "That is out of reach: even its surest answers are right less often."
    lower = evidence.best_below(target)
    offer = f" They do prove --accuracy {lower.target:g}, answering {lower.share_answered:.0%}." if lower else ""
    raise TercetError(
        f"{counted(rows, 'row')} cannot prove {asked} for {held_out.task.name!r} with {1 - RISK:.0%} confidence."
        f" {why}{offer} Nothing was changed."
    )
