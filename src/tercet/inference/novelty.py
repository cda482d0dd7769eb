"""What a run remembers of its training texts: statistics for novelty, and what was usual, to measure drift against."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from tercet.console import note
from tercet.data.task import Rows, sample
from tercet.data.task_types import Categorical, Retrieval
from tercet.errors import TercetError
from tercet.inference.predictor import Predictor
from tercet.metrics.novelty import FEWEST, Statistics, enough_rows, groups_of
from tercet.runs.manifest import Task
from tercet.runs.run import NOVELTY, Arrays
from tercet.runs.sources import SourceMissing, reread

# One column of texts or two, to [rows, hidden]; or to [rows, 2 * hidden], for pairs that are encoded apart.
Embed = Callable[[list[pa.ChunkedArray]], np.ndarray]
Extend = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]  # vectors and their classes, to more
USUAL_ROWS = 500
UNTRAINED = "They come from the training texts: use a run that this version trained, on at least three."


def statistics_of(task: Task, rows: Rows, embed: Embed, extend: Extend | None = None) -> Statistics | None:
    """None if the rows are too few to hide among each other."""
    if not len(rows):
        return None
    apart = task.head.apart and len(rows.texts) > 1  # a pair's label then says nothing of either text
    alike = apart or isinstance(task.type, Retrieval)
    groups = np.zeros(len(rows), int) if alike else groups_of(task.type, rows.targets)
    chosen = enough_rows(groups, rows.fingerprints)
    if len(chosen) < FEWEST:
        return None
    each = 2 if apart else 1
    points = embed(rows.take(chosen).texts[:2]).reshape(len(chosen) * each, -1), np.repeat(groups[chosen], each)
    return Statistics.of(*(extend(*points) if extend else points))


def usual_novelty(statistics: Statistics | None, unlearnt: Rows, embed: Embed) -> Arrays:
    """Rows that a model has learnt look less novel than any new text, so they cannot say what is usual."""
    if statistics is None or not len(unlearnt):
        return {}
    return {"usual_novelty": np.sort(statistics.novelty(embed(unlearnt.sampled(USUAL_ROWS).texts[:2])))}


def usual_answers(task: Task, train: Rows, dev_outputs: np.ndarray) -> Arrays:
    """The classes' shares in training, and the confidence, or else the score, on the dev rows."""
    task_type, outputs = task.type, dev_outputs[sample(len(dev_outputs), USUAL_ROWS)]
    if isinstance(task_type, Retrieval):
        return {}
    if not isinstance(task_type, Categorical):
        return {"usual_score": np.sort(outputs[:, 0])}
    shares = task_type.counts(train.targets) / max(len(train), 1)
    return {"usual_confidence": np.sort(task_type.confidence(outputs)), "usual_shares": shares}


def gain_profiles(predictor: Predictor, source: Any = None) -> dict[str, SourceMissing]:
    """Give a run that was saved without them its tasks' profiles, in memory. Gives why each of the rest has none."""
    run = predictor.run
    lacking: dict[str, SourceMissing] = {}
    if NOVELTY in run.manifest.files or not run.has_rows:
        return lacking
    for name, task in run.manifest.tasks.items():
        if name in run.novelty_statistics:
            continue
        try:
            train, dev = (reread(run, name, role, source) for role in ("train", "dev"))
        except SourceMissing as missing:
            lacking[name] = missing
            continue
        note(f"{name}: the run was saved without novelty, which is now gathered from its training table.")
        embed = partial(predictor.row_vectors, name)
        if statistics := statistics_of(task, train + dev if run.manifest.refit else train, embed):
            unlearnt = dev.take(np.flatnonzero(~run.has_learnt(dev.fingerprints)))
            usual = usual_answers(task, train, run.rows(name)["outputs"]) | usual_novelty(statistics, unlearnt, embed)
            run.novelty_statistics[name] = vars(statistics) | usual
    return lacking


def require_novelty(predictor: Predictor, tasks: Iterable[str]) -> None:
    if absent := [name for name in tasks if name not in predictor.run.novelty_statistics]:
        lacking = gain_profiles(predictor)
        for name in (name for name in absent if name not in predictor.run.novelty_statistics):
            why = f"{lacking[name].problem} Put it back, or train again." if name in lacking else UNTRAINED
            raise TercetError(f"{name!r} has no statistics for novelty. {why}")
