"""The classes that an earlier run knows and the new table lacks. They are kept, unless the user says otherwise."""

import json
import shlex
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tercet.data.task import TaskData
from tercet.data.task_types import TaskType
from tercet.distributed import ALONE
from tercet.errors import TercetError, suggest
from tercet.inference.model import Model
from tercet.plan.plan import Plan
from tercet.plan.rehearsal import rehearsed, without_rows
from tercet.plan.start import Start
from tercet.runs.callbacks import Callback
from tercet.schema.cells import label_key
from tercet.wording import counted, quoted

OldClasses = dict[str, bool | str]  # for each: its new name, False to retire it, or True to keep it

SAMPLE = 40  # rows of each new class that the earlier run reads
FIRM = 0.1  # an answer is firm unless it is less sure than this quantile of the run's right answers on its dev rows


def with_old_classes(tasks: Sequence[TaskData], start: Start, device: str, callback: Callback) -> list[TaskData]:
    """Settle what becomes of each class that the earlier run has and the table lacks.

    Args:
        tasks: The tasks, as their tables gave them.
        start: Where training starts.
        device: Where the earlier run reads the rows of new classes.
        callback: It hears which classes are kept.

    Returns:
        The tasks, with every such class in `old_classes`, and the kept ones among their labels.

    Raises:
        TercetError: If `old_classes` names another class, or is silent on one that may have been renamed.
    """
    absent = {task.name: _absent(task, start) for task in tasks}
    every = [label for labels in absent.values() for label in labels]
    for task in tasks:
        for label in task.settings.old_classes:
            if label_key(label) not in map(label_key, every):
                remedy = suggest(label, every) if every else "There are none: drop the key."
                raise TercetError(
                    f"old_classes names {label!r}, but is for classes that the run given as --model has and the table"
                    f" lacks. {remedy}"
                )
    return [_settled(task, absent[task.name], start, device, callback) for task in tasks]


def say_unrehearsed(plan: Plan, callback: Callback) -> None:
    """What becomes of the classes with no rows, once the plan has decided whether their encoder learns."""
    for task in (task for task in plan.tasks if task.unrehearsed):
        stages = [stage for member in plan.members if task.name in member.kept for stage in member.stages]
        lacking = f"{task.name}: no training rows of {quoted(list(task.unrehearsed), 6)} could be found, so"
        if all(stage.settings.freeze for stage in stages):
            callback.note(
                f"{lacking} the encoder is frozen and only the head learns. To train the encoder too,"
                " add rows of each class."
                " Or --set freeze=false, and the model will forget some of what it knew."
            )
        else:
            callback.warn(
                f"{lacking} the model may forget those classes, since this recipe trains the encoder."
                " Add rows of each, or --set freeze=true."
            )


def _absent(task: TaskData, start: Start) -> list[str]:
    old = start.earlier.get(task.name)
    if not old or not start.run or task.teacher:  # a student has its teacher's classes, and no others
        return []
    present = set(map(label_key, task.type.labels))
    return [label for label in old.type.labels if label_key(label) not in present]


def _settled(task: TaskData, absent: list[str], start: Start, device: str, callback: Callback) -> TaskData:
    given = _given(task, absent)
    undecided = [label for label in absent if label not in given]
    if undecided and (renames := _possible_renames(task, undecided, start, device)):
        raise TercetError(_question(task, renames))
    old_classes = given | dict.fromkeys(undecided, True)
    task = replace(task, settings=task.settings.model_copy(update={"old_classes": old_classes}))
    kept = [label for label in absent if old_classes[label] is True]
    _say_added(task, start, callback)
    task = _rehearsing_listed(task, start, callback)
    return _keeping(task, kept, start, callback) if kept else task


def _say_added(task: TaskData, start: Start, callback: Callback) -> None:
    """A misspelt label would otherwise become a class unnoticed."""
    old = start.earlier.get(task.name)
    if not old or not start.run or task.teacher:
        return
    renamed = [name for name in task.settings.old_classes.values() if isinstance(name, str)]
    known = set(map(label_key, [*old.type.labels, *renamed]))
    if added := [label for label in task.type.labels if label_key(label) not in known]:
        callback.note(f"{task.name}: the table adds {quoted(added, 6)}, which the earlier run does not have.")


def _rehearsing_listed(task: TaskData, start: Start, callback: Callback) -> TaskData:
    """A list of classes may name one that the table has no row of. Its name alone would not keep what was learnt."""
    if task.teacher or not len(task.labelled) or not (labels := without_rows(task)):
        return task
    more = rehearsed(task, labels, start.lineage(task), start.learnt(task.name))
    left = without_rows(more)
    found = [label for label in labels if label not in left]
    if found:
        callback.note(
            f"{task.name}: the table has no row of {quoted(found, 6)}, so the model rehearses on"
            f" {counted(len(more.train) - len(task.train), 'row')} that it learnt before."
        )
    return more


def _given(task: TaskData, absent: list[str]) -> OldClasses:
    """The user's own word, spelt as the earlier run and the table spell their classes."""
    old = {label_key(label): label for label in absent}
    new = {label_key(label): label for label in task.type.labels}
    given: OldClasses = {}
    for label, choice in task.settings.old_classes.items():
        if label_key(label) not in old:  # it is another task's
            continue
        if isinstance(choice, str) and label_key(choice) not in new:
            remedy = suggest(choice, new.values())
            raise TercetError(f"old_classes turns {label!r} into {choice!r}, which {task.name!r} lacks. {remedy}")
        given[old[label_key(label)]] = new[label_key(choice)] if isinstance(choice, str) else choice
    return given


def _keeping(task: TaskData, labels: list[str], start: Start, callback: Callback) -> TaskData:
    """The task with these classes among its labels, and with whatever rows of them can still be found."""
    own_rows = len(task.train)
    task = task.with_labels(labels, start.earlier[task.name].type.value_type)
    task = rehearsed(task, labels, start.lineage(task), start.learnt(task.name))
    said = f"{task.name}: the table lacks {quoted(labels, 6)}, which the model keeps"
    if len(task.train) > own_rows:
        said += f", and rehearses on {counted(len(task.train) - own_rows, 'row')} that it learnt before"
    callback.note(f"{said}. To retire a class, {_option({labels[0]: False})}; if it was merged, give its new name.")
    counts = dict(zip(task.type.labels, task.type.counts(task.train.targets), strict=True))
    return replace(task, unrehearsed=tuple(label for label in labels if not counts[label]))


def _possible_renames(task: TaskData, absent: list[str], start: Start, device: str) -> dict[str, str]:
    """From absent classes to new ones, where the earlier run firmly takes most of the new one's rows for them."""
    assert start.run
    old = start.earlier[task.name].under(None)  # calibrating a run must not change what is trained from it
    known = set(map(label_key, old.type.labels))
    new_classes = [place for place, label in enumerate(task.type.labels) if label_key(label) not in known]
    if not new_classes:
        return {}
    predictor = Model(start.run, device, ranks=ALONE).predictor
    least = _least_firm(old.type, start.run.rows(old.name))
    columns = [old.type.labels.index(label) for label in absent]
    renames: dict[str, str] = {}
    for place in new_classes:
        rows = task.train.filter(task.type.has(task.train.targets, place)).sampled(SAMPLE)
        if not len(rows):
            continue
        outputs = predictor.outputs(old.name, rows.inputs)
        firm = _by_class(old.type, old.type.decode(outputs)) & (old.type.probabilities(outputs) >= least)
        taken = firm[:, columns]  # [rows, absent classes]
        if taken.any(axis=1).mean() > 0.5:
            counts = taken.sum(axis=0)
            for column in np.flatnonzero(2 * counts >= counts.max()):  # several, if they were merged
                renames.setdefault(absent[column], task.type.labels[place])
    return renames


def _least_firm(task_type: TaskType, dev: dict[str, np.ndarray]) -> float:
    """The probability from which an answer is firm. With no dev rows to go by, every answer is."""
    if not len(dev["targets"]):
        return 0.0
    right = _by_class(task_type, task_type.decode(dev["outputs"])) & _by_class(task_type, dev["targets"])
    return float(np.quantile(task_type.probabilities(dev["outputs"])[right], FIRM)) if right.any() else 0.0


def _by_class(task_type: TaskType, targets: np.ndarray) -> np.ndarray:
    """[rows, classes]: whether each row has each class."""
    return np.stack([task_type.has(targets, place) for place in range(task_type.size)], axis=1)


def _question(task: TaskData, renames: dict[str, str]) -> str:
    given = task.settings.old_classes  # repeated, since --set replaces a recipe's table
    new_names = list(dict.fromkeys(renames.values()))
    return (
        f"{task.name}: the table lacks {quoted(list(renames), 6)}, which is what the earlier run takes the rows of"
        f" {quoted(new_names, 6)} for. Say which is meant.\n"
        f"  Renamed or merged: {_option(given | renames)}\n"
        f"  Keep both: {_option(given | dict.fromkeys(renames, True))}"
    )


def _option(old_classes: OldClasses) -> str:
    """The option that sets these, ready to paste into a shell."""
    table = json.dumps(old_classes, ensure_ascii=False, separators=(",", "="))
    return "--set " + shlex.quote(f"old_classes={table}")
