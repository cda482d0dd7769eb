"""`tercet calibrate`: find a rule for what to answer and when, and store it in the run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tercet.console import first_rank, note, show, warn
from tercet.errors import TercetError, suggest
from tercet.evaluation.abstention import dev_evidence, table_evidence
from tercet.evaluation.rules import find_rule, leaves_no_class
from tercet.inference.model import Model, as_model
from tercet.metrics.abstention import RISK
from tercet.metrics.rule import Goal, Promise, Rule
from tercet.recipe.recipe import files_of
from tercet.runs.amending import amend
from tercet.runs.manifest import Task
from tercet.schema.cells import label_key
from tercet.wording import quoted

DEFAULT_GOAL = Goal(accuracy=0.95)


@dataclass
class Calibration:
    """What `tercet.calibrate` found.

    Attributes:
        tasks: Each task's rule, by the task's name.
    """

    tasks: dict[str, Rule]

    def to_json(self) -> dict[str, Any]:
        return {"tasks": {name: rule.summary() for name, rule in self.tasks.items()}}

    def show(self) -> None:
        for name, rule in self.tasks.items():
            for label, promise in rule.classes.items():
                show(*_on_class(name, label, promise))
            if rule.may_abstain:
                show(*_on_abstaining(name, rule))
        if any(rule.classes for rule in self.tasks.values()):
            show("From now on, predict gives such a class exactly when its probability reaches the threshold.")
        if any(rule.may_abstain for rule in self.tasks.values()):
            show("From now on, predict leaves the other rows empty, unless you give --answer-all.")


def _on_class(task: str, label: str, promise: Promise) -> Iterator[str]:
    yield (
        f"{task}: predicts {label!r} when its probability is at least {promise.threshold:.4g}."
        f" That flags {promise.share_given:.1%} of the rows,"
        f" and finds {promise.recall:.1%} of the {promise.rows:,} in that class,"
        f" at a precision of {promise.precision:.1%}."
    )
    bounds = {"recall": promise.recall_bound, "precision": promise.precision_bound}
    promised = " and ".join(f"{name} is at least {_floored(bound)}" for name, bound in bounds.items() if bound)
    yield f"  On new texts like these, {promised}, with {1 - RISK:.0%} confidence."
    if promise.constant:
        yield f"  A constant answer does as well: always answering {label!r} meets this promise too."


def _on_abstaining(task: str, rule: Rule) -> Iterator[str]:
    outside = f", {rule.out_of_scope:,} of them out of scope" if rule.out_of_scope else ""
    yield (
        f"{task}: answers {rule.share_answered:.1%} of {rule.rows:,} rows{outside},"
        f" and is right on {rule.accuracy:.1%} of those."
    )
    if rule.bound is not None:
        yield (
            f"  On new texts like these, at least {_floored(rule.bound)} of its answers are right,"
            f" with {1 - RISK:.0%} confidence. It uses {'confidence and novelty' if rule.weight else 'confidence'}."
        )
    if rule.constant is not None:
        yield (
            f"  A constant answer meets this promise too: always answering {quoted(rule.constant) or 'no labels'}."
            " So it says nothing of the other classes. For those, give --min-recall or --min-precision, with --class."
        )


def _floored(bound: float) -> str:
    return f"{np.floor(bound * 1000) / 1000:.1%}"


def calibrate(
    run: Model | str | Path,
    data: Any = None,
    *,
    accuracy: float | None = None,
    min_recall: float | None = None,
    min_precision: float | None = None,
    classes: Any = None,
    out_of_scope: str | Sequence[str] = (),
    task: str | None = None,
    source: Any = None,
    device: str | None = None,
    precision: str | None = None,
    **reading: Any,
) -> Calibration:
    """Give a run the rule that keeps a promised accuracy, recall or precision, with 90% confidence.

    The rule replaces any earlier one. With no target given, it is the one that the run inherited, or 95% accuracy.

    Args:
        run: A model, or a run's folder.
        data: A labelled table that the model has not learnt. By default, its dev rows are used. A row with a label
            that the run lacks is out of scope.
        accuracy: The share of its answers that must be right. It abstains on as few texts as that allows.
        min_recall: The share of the texts of each of `classes` that must be given that class.
        min_precision: The share of the texts given each of `classes` that must have it.
        classes: A class, or a list of them. In a multi-label task, it is by default every label.
        out_of_scope: Values of the label column, such as `-`, that mark a text as out of scope.
        task: The task's name. By default, every task with classes or labels gets a rule.
        source: The tables of training, if they have moved.
        device: Where to compute, as for `tercet.load`.
        precision: The arithmetic, as for `tercet.load`.
        **reading: How to read `data`: `text`, `label`, `header`, `encoding`, `delimiter`, `sheet` and `no_label`.

    Returns:
        Each task's rule, with how it does on the rows. The run stores it.

    Raises:
        TercetError: If the rows cannot prove the target. Nothing is changed then.
    """
    names = [] if classes is None else [str(name) for name in np.atleast_1d(np.array(classes, object))]
    asked = Goal(accuracy=accuracy, min_recall=min_recall, min_precision=min_precision, classes=names)
    _refuse_bad_goal(asked)
    marks = [out_of_scope] if isinstance(out_of_scope, str) else list(out_of_scope)
    if data is None and (reading or marks):
        option = next(iter(reading), "out_of_scope").replace("_", "-")
        raise TercetError(f"--{option} says how to read FILE. Give one, or leave it out.")
    model = as_model(run, device, precision)
    _refuse_unfit(model, held=isinstance(run, Model))
    tasks = _tasks(model, task, asked)
    goals = {chosen.name: _goal(chosen, asked) for chosen in tasks}
    for chosen in tasks:
        if goals[chosen.name].for_classes and any(chosen.name in tree.tasks for tree in model.run.manifest.trees):
            raise TercetError(
                f"{chosen.name!r} is a level of a tree, and a threshold for one of its classes would contradict the"
                " other levels. Promise an --accuracy, or train with --set tree=false."
            )
        if goals[chosen.name].accuracy and chosen.train_rows and chosen.name not in model.run.novelty_statistics:
            warn(
                f"{chosen.name!r} has no statistics for novelty, so its rule uses confidence alone."
                " Train again to use both."
            )

    if data is None:
        found = [dev_evidence(model.predictor, model.run, chosen, source) for chosen in tasks]
    else:
        reading["out_of_scope"] = marks
        found = table_evidence(model.predictor, model.run, tasks, data, reading)
    files = [str(Path(file).expanduser().resolve()) for file in files_of(data) if isinstance(file, str | Path)]
    origin = {"on_dev": data is None, "files": files, "reading": reading if files else {}}
    rules = {rows.task.name: find_rule(rows, goals[rows.task.name]).model_copy(update=origin) for rows in found}
    for name, rule in rules.items():
        if (rule.target or rule.min_precision) and not rule.out_of_scope:
            note(
                f"{name}: no row is out of scope. If you expect off-topic texts,"
                " add a realistic share of them to the table, under any new label."
            )
        if (earlier := model.tasks[name].rule) and earlier.goal != rule.goal:
            note(f"{name}: this replaces the rule for {earlier.goal}. To keep several promises, ask for them at once.")
    amend(model.run, rules, write=first_rank())
    if isinstance(run, Model):
        run.forget_copy()
    return Calibration(rules)


def _refuse_bad_goal(asked: Goal) -> None:
    for key, share in asked.model_dump(exclude={"classes"}, exclude_none=True).items():
        if not 0 < share < 1:
            raise TercetError(f"--{key.replace('_', '-')} is a share between 0 and 1, such as 0.95, and not {share:g}.")
    if asked.classes and not asked.for_classes:
        raise TercetError("--class names the class of a promise. Give --min-recall or --min-precision too.")


def _tasks(model: Model, name: str | None, asked: Goal) -> list[Task]:
    """The tasks to give a rule. Naming classes leaves out those that have none of them."""
    tasks = [task for task in model.chosen_tasks(name) if task.type.labels]
    if not tasks:
        raise TercetError("A rule is for classes or labels. A score is never right or wrong: try predict --novelty.")
    named = set(map(label_key, asked.classes))
    return [task for task in tasks if named & set(map(label_key, task.type.labels))] or tasks


def _goal(task: Task, asked: Goal) -> Goal:
    """What to promise for a task, with the classes named as it names them."""
    if asked == Goal():
        asked = task.inherited or DEFAULT_GOAL
        if task.inherited:
            note(f"{task.name}: the target is the one that it inherited, {asked}.")
    if asked.for_classes and task.type.exclusive and not asked.classes:
        raise TercetError(
            f"Say which class of {task.name!r} the promise is for, with --class NAME: {quoted(task.type.labels, 12)}."
        )
    classes = list(dict.fromkeys(_label(task, name) for name in asked.classes))
    goal = asked.model_copy(update={"classes": classes})
    if goal.accuracy is not None and leaves_no_class(task.type, goal):
        raise TercetError("With a precision for every class, every answer has a promise already. Leave out --accuracy.")
    return goal


def _label(task: Task, name: str) -> str:
    labels = task.type.labels
    if name in labels:
        return name
    alike = [label for label in labels if label_key(label) == label_key(name)]
    if len(alike) != 1:
        raise TercetError(f"{task.name!r} has no class {name!r}. {suggest(name, labels)}")
    return alike[0]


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
