"""Scoring the rows that a report is about, as the terminal does: the dev rows, or another table's."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tercet.data.rows import Rows
from tercet.errors import TercetError
from tercet.evaluation.abstention import HeldOut
from tercet.evaluation.evaluate import scored_tasks
from tercet.evaluation.labelled import leak_warning
from tercet.evaluation.scored import Scored, score_search
from tercet.inference.model import Model
from tercet.inference.options import PredictOptions
from tercet.inference.predictor import Predictions
from tercet.metrics.scores import right_rows
from tercet.reports.findings import Findings
from tercet.runs.manifest import Task
from tercet.schema.infer import NoLabel
from tercet.wording import counted

# The most dev rows that are read again for their novelty, unless a rule needs that of all. More take longer.
REREAD_ROWS = 10_000


def on_dev(model: Model, task: Task, rows: Rows | None) -> Findings:
    """A task's findings on its dev `rows`, which are None if their table can no longer be read."""
    saved = model.run.rows(task.name)
    count = len(saved["targets"])
    texts_known = rows is not None
    if rows is None:
        blanks = task.input_spec.blanks(count)
        rows = Rows.of(blanks, saved["targets"], saved["lines"], saved["sources"], saved.get("groups"))
    predictions = Predictions(saved["outputs"], None, np.zeros(count, bool))
    found = Findings(task, None, Scored(task, rows, predictions, []), model.result.tasks[task.name], texts_known)
    if not task.type.labels:
        return found
    if task.rule and (task.rule.classes or "decided" in saved):
        _decide_by_rule(found)
    elif "decided" in saved:
        _cross_fit(found, saved["decided"])
    if not texts_known or model.run.manifest.refit:  # the saved answers are then all the evidence that there is
        found.held_out = HeldOut(task, saved["outputs"], None, saved["targets"], saved.get("groups", np.arange(count)))
        return found

    read = rows if task.abstention_rule else rows.sampled(REREAD_ROWS)
    fresh = model.predictor.predict([task.name], read.inputs, PredictOptions(novelty=True), paced=True)[task.name]
    found.held_out = HeldOut.of(model.run, Scored(task, read, fresh, []))
    if task.abstention_rule:
        found.scored.predictions = Predictions(saved["outputs"], fresh.novelty, fresh.abstains)
        found.follows_rule = True
    return found


def _decide_by_rule(found: Findings) -> None:
    """Count the rows as the saved model decides them, so that the score agrees with the rule's wrong answers."""
    metric = found.task.metric
    trained = found.result.metrics.get(metric)
    found.result = replace(found.scored.result(), baseline=found.task.baseline)
    if trained is not None and trained != found.result.metrics[metric]:
        found.notes.append(
            "These rows are scored under the rule, as by `tercet evaluate`."
            f" Without the rule, the dev score was {trained:.3f}."
        )


def _cross_fit(found: Findings, decided: np.ndarray) -> None:
    """Count the rows as the dev score does: each by thresholds that other rows chose."""
    own = found.scored.predictions.outputs
    differs = ~right_rows(found.task.type, decided, found.task.type.decode(own))
    found.undecided = own
    found.scored.predictions.outputs = np.where(differs[:, None], decided, own)
    if differs.any():
        found.notes.append(
            "To be fair, each dev row is decided by thresholds that the other rows chose."
            f" So `tercet predict` answers {counted(differs.sum(), 'borderline row')} differently."
        )


def on_dev_in_corpus(model: Model, task: Task, rows: Rows, corpus: Any) -> Findings:
    """A search's findings on its dev `rows`, whose answers are sought in a `corpus`."""
    if model.run.manifest.refit:
        raise TercetError(
            "The saved model was refitted on its dev rows, so it cannot be scored on them in another corpus."
            " Give a table of queries and answers with --data."
        )
    scored = score_search(model.predictor, task, rows, corpus)
    return Findings(task, None, scored, scored.result())


def on_table(model: Model, name: str | None, data: Any, reading: dict[str, Any]) -> list[Findings]:
    """The findings on a labelled table, of the task named or else of every task whose columns it has."""
    try:
        every = scored_tasks(model, data, name, reading, novelty=True)
    except NoLabel as lacking:
        if not any(task.published for task in model.tasks.values()):
            raise
        raise TercetError(
            f"{lacking} Without labels a report shows drift, and a published model has no dev rows to drift from."
        ) from None
    table = Path(data).name if isinstance(data, str | Path) else "the table given"
    return [_on_rows(model, scored, table) for scored in every]


def _on_rows(model: Model, scored: Scored, table: str) -> Findings:
    task = scored.task
    rows = scored.rows
    saved = model.run.rows(task.name)
    found = Findings(task, table, scored, scored.result())
    found.fitted = np.array_equal(rows.lines, saved["lines"]) and np.array_equal(rows.targets, saved["targets"])
    found.follows_rule = task.abstention_rule is not None
    if task.type.labels and not task.published:
        found.held_out = HeldOut.of(model.run, scored)
    found.notes += filter(None, [leak_warning(model.run, task, rows), scored.on_unknown_labels()])
    return found
