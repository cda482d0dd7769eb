"""`tercet calibrate`: find a rule for when to answer, and store it in the run."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tercet.console import first_rank, note, show, warn
from tercet.errors import TercetError
from tercet.evaluation.abstention import dev_evidence, table_evidence
from tercet.evaluation.rules import find_rule
from tercet.inference.model import Model, as_model
from tercet.metrics.abstention import RISK
from tercet.metrics.rule import Goal, Rule
from tercet.recipe.recipe import files_of
from tercet.runs.amending import amend


@dataclass
class Calibration:
    """What `tercet.calibrate` found.

    Attributes:
        tasks: Each task's rule for when to answer, by the task's name.
    """

    tasks: dict[str, Rule]

    def to_json(self) -> dict[str, Any]:
        return {"tasks": {name: rule.summary() for name, rule in self.tasks.items()}}

    def show(self) -> None:
        for name, rule in self.tasks.items():
            assert rule.bound is not None
            outside = f", {rule.out_of_scope:,} of them out of scope" if rule.out_of_scope else ""
            evidence = "confidence and novelty" if rule.weight else "confidence"
            show(
                f"{name}: answers {rule.share_answered:.1%} of {rule.rows:,} rows{outside},"
                f" and is right on {rule.accuracy:.1%} of those.",
                f"  On new texts like these, at least {np.floor(rule.bound * 1000) / 1000:.1%} of its answers are"
                f" right, with {1 - RISK:.0%} confidence. It goes by {evidence}.",
            )
        show("From now on, predict leaves the other rows empty, unless you give --answer-all.")


def calibrate(
    run: Model | str | Path,
    data: Any = None,
    *,
    accuracy: float = 0.95,
    task: str | None = None,
    source: Any = None,
    device: str | None = None,
    precision: str | None = None,
    **reading: Any,
) -> Calibration:
    """Give a run the rule that answers the most texts while keeping a promised accuracy, with 90% confidence.

    Args:
        run: A model, or a run's folder.
        data: A labelled table that the model has not learnt. By default, its dev rows are used. A row with a label
            that the run lacks is out of scope.
        accuracy: The share of its answers that must be right.
        task: The task's name. By default, every task with classes or labels gets a rule.
        source: The tables of training, if they have moved.
        device: Where to compute, as for `tercet.load`.
        precision: The arithmetic, as for `tercet.load`.
        **reading: How to read `data`: `text`, `label`, `header`, `encoding`, `delimiter` and `sheet`.

    Returns:
        Each task's rule, with the share of the rows that it answers. The run stores it.

    Raises:
        TercetError: If the rows cannot prove the target. Nothing is changed then.
    """
    if not 0 < accuracy < 1:
        raise TercetError(f"--accuracy is a share between 0 and 1, such as 0.95, and not {accuracy:g}.")
    if reading and data is None:
        raise TercetError(f"--{next(iter(reading))} says how to read FILE. Give one, or leave it out.")
    model = as_model(run, device, precision)
    _refuse_unfit(model, held=isinstance(run, Model))
    tasks = [chosen for chosen in model.chosen_tasks(task) if chosen.type.labels]
    if not tasks:
        raise TercetError("A rule is for classes or labels. A score is never right or wrong: try predict --novelty.")
    for chosen in tasks:
        if chosen.train_rows and chosen.name not in model.run.novelty_statistics:
            warn(
                f"{chosen.name!r} has no statistics for novelty, so it goes by confidence alone. Train again for both."
            )

    if data is None:
        found = [dev_evidence(model.predictor, model.run, chosen, source) for chosen in tasks]
    else:
        found = table_evidence(model.predictor, model.run, tasks, data, reading)
    files = [str(Path(file).expanduser().resolve()) for file in files_of(data) if isinstance(file, str | Path)]
    origin = {"on_dev": data is None, "files": files, "reading": reading if files else {}}
    rules = {rows.task.name: find_rule(rows, Goal(accuracy=accuracy)).model_copy(update=origin) for rows in found}
    for name, rule in rules.items():
        if not rule.out_of_scope:
            note(f"{name}: no row is out of scope. If such texts will come, add their share, under any new label.")
    amend(model.run, rules, write=first_rank())
    if isinstance(run, Model):
        run.forget_copy()
    return Calibration(rules)


def _refuse_unfit(model: Model, held: bool) -> None:
    if model.run.folder is None and not held:
        raise TercetError(
            "A published model has no run to store a rule in. In Python: model = tercet.load(NAME),"
            " tercet.calibrate(model, FILE), model.save(FOLDER)."
        )
    if model.run.manifest.is_export and not model.run.has_rows:
        raise TercetError(
            f"{model.run.folder} is an export, which does not know what rows its model has learnt."
            " Calibrate the run that it came from, and export that again: the rule goes with it."
        )
