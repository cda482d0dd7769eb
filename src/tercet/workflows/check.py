"""How a table is understood, and what is wrong with it. Loads a tokenizer at most, and never torch."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import numpy as np

from tercet.data import audit
from tercet.data.load import load_tasks
from tercet.data.task import Rows, TaskData
from tercet.data.task_types import Regression
from tercet.data.tokens import Tokenise, Tokenization
from tercet.errors import TercetError
from tercet.metrics.baselines import tfidf, tfidf_rows, trivial
from tercet.metrics.scores import main_metric
from tercet.plan.encoder import choose_checkpoint
from tercet.recipe.recipe import Recipe
from tercet.runs.callbacks import Callback

LENGTH_SAMPLE = 2_000
MARKERS = 8  # more than the special tokens that any encoder adds to a row


class _Remarks(Callback):
    """Adds what is said about the encoder to a task's own remarks."""

    def __init__(self, task: TaskData) -> None:
        super().__init__()
        self.task = task

    def note(self, message: str) -> None:
        self.task.notes.append(message)

    def warn(self, message: str) -> None:
        self.task.warnings.append(message)


def check(recipe: Recipe) -> Iterator[tuple[TaskData, dict[str, Any]]]:
    """Each task with its findings, as plain data. The baselines take longer, so they are asked for apart."""
    tasks = load_tasks(recipe, strict=False)
    try:
        checkpoint = choose_checkpoint(recipe, tasks, _Remarks(tasks[0]))
    except TercetError as error:
        checkpoint = None
        tasks[0].warnings.append(f"Rows that would be cut are not counted, for lack of a tokenizer. {error}")
    tokenise = checkpoint and Tokenise(checkpoint.tokenizer())
    for task in tasks:
        rows = audit.table_rows(task)
        sample = rows.sampled(LENGTH_SAMPLE)
        if checkpoint and tokenise:
            settings = task.settings
            limit = checkpoint.limit(settings.max_length)
            tokenization = Tokenization(limit, settings.cleanup, settings.pair in ("cross", None))
            lengths = _lengths(tokenise(sample.texts, tokenization).row_lengths(), "tokens")
            cut = {"model": checkpoint.name, "max_length": limit, **_cut(task, tokenise, tokenization)}
        else:
            words = np.sum([[len(text.split()) for text in column.to_pylist()] for column in sample.texts], axis=0)
            lengths, cut = _lengths(words, "words"), None
        yield task, {**_findings(task, rows), "lengths": lengths, "cut": cut}


def _findings(task: TaskData, rows: Rows) -> dict[str, Any]:
    repeated, conflicting = audit.repeats(task, rows)
    spread: dict[str, Any] = {"classes": task.class_rows, "rare": audit.rare_classes(task)}
    if isinstance(task.kind, Regression):
        chart = audit.histogram(rows.targets, whole=bool((rows.targets % 1 == 0).all()))
        spread = {"scores": {**asdict(Regression.of(rows.targets)), "histogram": chart}}
    return {
        "kind": task.kind.name,
        "text": task.settings.text,
        "label": task.settings.label[0],
        "rows": task.usable,
        "skipped": task.skipped,
        **spread,
        "train_rows": len(task.train),
        "dev_rows": len(task.dev),
        "metric": main_metric(task.kind, task.train.targets, task.settings.metric),
        "repeated": asdict(repeated),
        "conflicting": asdict(conflicting),
        "overlap": audit.overlap(task),
        "notes": task.notes,
        "warnings": task.warnings,
    }


def _lengths(lengths: np.ndarray, unit: str) -> dict[str, Any]:
    chart = audit.histogram(lengths, whole=True)
    return {"unit": unit, "rows": len(lengths), "median": float(np.median(lengths)), "histogram": chart}


def _cut(task: TaskData, tokenise: Tokenise, tokenization: Tokenization) -> dict[str, Any]:
    rows = task.train + task.dev
    # A token takes at least a byte, so shorter rows need no tokenising.
    long = np.flatnonzero((audit.byte_lengths(rows.texts) + MARKERS > tokenization.max_length) & (rows.lines > 0))
    cut = long[tokenise(rows.take(long).texts, tokenization).truncated] if len(long) else long
    return {"rows": len(cut), "where": audit.places(task, rows, cut, 20)}


def baselines(task: TaskData) -> dict[str, Any]:
    """The dev scores to beat."""
    return {
        "trivial": trivial(task.kind, task.train.targets, task.dev.targets),
        "tfidf": tfidf(task),
        "tfidf_rows": tfidf_rows(task.train),
    }
