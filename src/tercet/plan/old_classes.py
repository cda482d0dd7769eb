"""What became of the classes that an earlier run knows and the new table lacks: renamed, merged, retired or kept."""

import json
import shlex
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tercet.data.task import TaskData
from tercet.data.task_types import Multiclass
from tercet.distributed import ALONE
from tercet.errors import TercetError, suggest
from tercet.inference.model import Model
from tercet.metrics.novelty import Statistics
from tercet.plan.plan import Plan
from tercet.plan.rehearsal import rehearsed
from tercet.plan.start import Start
from tercet.runs.callbacks import Callback
from tercet.runs.manifest import Task
from tercet.schema.cells import label_key
from tercet.wording import quoted

Fates = dict[str, bool | str]  # for an old class: the class that it became, False if retired, True if kept

ROWS_A_CLASS = 40  # that the earlier run reads
SURE = 0.85  # of the lead that its right answers usually have
# The share of a class's rows that it must surely take for lacking classes. An old class has rows of its own, too.
SHARE_OF_NEW, SHARE_OF_OLD, SHARE_EACH = 0.5, 0.25, 0.1
# From the old class's centre. Among Banking77's intents, a class's own new rows lay within 0.14 in 39 trials of 40,
# and those of the neighbours that the run mostly took for it lay beyond 0.25.
GAP = 0.2
GAP_IF_FEW = 0.1  # where it firmly takes only some of a neighbour's rows, those were as near as 0.14


class Heir(NamedTuple):
    """A class whose rows the earlier run takes for a lacking one."""

    label: str
    most: bool  # whether it takes most of them so
    near: bool | None  # whether they lie where the lacking class lay, if the run has a record of that

    @property
    def likely(self) -> bool:
        return self.most if self.near is None else self.near


def with_old_classes(tasks: Sequence[TaskData], start: Start, device: str, callback: Callback) -> list[TaskData]:
    """The tasks with a fate in `old_classes` for each such class, and with the kept ones among their labels."""
    lacking = {task.name: _lacking(task, start) for task in tasks}
    every = [label for labels in lacking.values() for label in labels]
    for label in (label for task in tasks for label in task.settings.old_classes):
        if label_key(label) not in map(label_key, every):
            raise TercetError(
                f"old_classes names {label!r}, but is for classes that the run given as --model has and the table"
                f" lacks. {suggest(label, every) if every else 'There are none: drop the key.'}"
            )
    return [_settled(task, lacking[task.name], start, device, callback) for task in tasks]


def _lacking(task: TaskData, start: Start) -> list[str]:
    old, present = start.earlier.get(task.name), set(map(label_key, task.type.labels))
    if not old or not start.run or task.teacher:  # a student has its teacher's classes, and no others
        return []
    return [label for label in old.type.labels if label_key(label) not in present]


def _settled(task: TaskData, lacking: list[str], start: Start, device: str, callback: Callback) -> TaskData:
    if not lacking:
        return replace(task, settings=task.settings.model_copy(update={"old_classes": {}}))
    fates, heirs, old = _given(task, lacking), {}, start.earlier[task.name]
    if undecided := [label for label in lacking if label not in fates]:
        heirs = _heirs(task, old, undecided, start, device)
        sure = _beyond_doubt(heirs, len(undecided), old.type.size)
        _say(task.name, sure, heirs, callback)
        fates |= {label: sure.get(label, True) for label in undecided}
    task = replace(task, settings=task.settings.model_copy(update={"old_classes": fates}))
    kept = [label for label in lacking if fates[label] is True]
    task = task.with_labels(kept, old.type.value_type) if kept else task
    # Where a class was likely renamed after all, its old rows would contradict the new.
    return _kept(task, [label for label in kept if label not in heirs or not heirs[label].likely], start, callback)


def _beyond_doubt(heirs: dict[str, Heir], lacking: int, classes: int) -> dict[str, str]:
    """A new class can look just like an old neighbour, which is the likelier story where the table is a mere part.
    With no record of where the old class lay, one other class that is merely lacking is enough for doubt."""
    clear = {label: heir for label, heir in heirs.items() if heir.most and heir.likely}
    absent = lacking - len(clear)
    return {label: heir.label for label, heir in clear.items() if (2 * absent < classes if heir.near else not absent)}


def _kept(task: TaskData, labels: list[str], start: Start, callback: Callback) -> TaskData:
    if not labels:
        return task
    assert start.run
    task_type, rows = task.type, len(task.train)
    if isinstance(task_type, Multiclass):  # several labels may come together, and the old rows know nothing of new ones
        task = rehearsed(task, labels, start.run, start.earlier[task.name].name)
    again = f", and rehearses on {len(task.train) - rows:,} rows that it learnt before" * (len(task.train) > rows)
    callback.note(
        f"{task.name}: the table lacks {quoted(labels, 6)}, which the model keeps{again}."
        f" To retire a class, --set {_key(labels[0], False)}"
    )
    counts = dict(zip(task_type.labels, task_type.counts(task.train.targets), strict=True))
    return replace(task, unrehearsed=tuple(label for label in labels if not counts[label]))


def say_unrehearsed(plan: Plan, callback: Callback) -> None:
    """What becomes of the classes with no rows, once the plan has decided whether their encoder learns."""
    for task in (task for task in plan.tasks if task.unrehearsed):
        stages = [stage for member in plan.members if task.name in member.kept for stage in member.stages]
        lacking = f"{task.name}: with no rows to go by for {quoted(list(task.unrehearsed), 6)},"
        if all(stage.settings.freeze for stage in stages):
            callback.note(
                f"{lacking} the encoder is held still and only the head learns. Add rows of each to train both."
                " --set freeze=false does so without them, and forgets some of what it knew."
            )
        else:
            callback.warn(
                f"{lacking} the model may forget much of them, since this recipe trains the encoder."
                " Add rows of each, or --set freeze=true."
            )


def _given(task: TaskData, lacking: list[str]) -> Fates:
    """The user's own word, spelt as the earlier run and the table spell their classes."""
    old, new = ({label_key(label): label for label in labels} for labels in (lacking, task.type.labels))
    fates: Fates = {}
    for label, fate in task.settings.old_classes.items():
        if label_key(label) not in old:  # it is another task's
            continue
        if isinstance(fate, str) and label_key(fate) not in new:
            raise TercetError(
                f"old_classes turns {label!r} into {fate!r}, which {task.name!r} lacks. {suggest(fate, new.values())}"
            )
        fates[old[label_key(label)]] = new[label_key(fate)] if isinstance(fate, str) else fate
    return fates


def _heirs(task: TaskData, old: Task, lacking: list[str], start: Start, device: str) -> dict[str, Heir]:
    task_type, known = task.type, set(map(label_key, old.type.labels))
    assert start.run
    has = np.stack([task_type.has(task.train.targets, label) for label in range(task_type.size)], 1)  # [rows, classes]
    rows = np.flatnonzero((has & (has.cumsum(0) <= ROWS_A_CLASS)).any(1))
    predictor = Model(start.run, device, ranks=ALONE).predictor
    outputs, vectors = predictor.outputs_and_vectors(old.name, task.train.inputs.take(rows))
    # Only there are a run's centres those of its classes.
    profile = isinstance(task_type, Multiclass) and not old.head.apart and start.run.novelty_statistics.get(old.name)
    places = [old.type.labels.index(label) for label in lacking]
    has, sure = has[rows].astype(float), _sure_answers(old, start.run.rows(old.name), outputs)[:, places]
    counts = has.T @ sure  # [classes, lacking]
    shares, heirs = counts / has.sum(0).clip(min=1)[:, None], {}
    for place, label in enumerate(lacking):
        heir = counts[:, place].argmax()
        new = label_key(task_type.labels[heir]) not in known
        if counts[heir, place] >= 2 and shares[heir, place] >= SHARE_EACH:
            # Labels come together, so an old one that shares its rows with a lacking one has not replaced it.
            enough = SHARE_OF_NEW if new else SHARE_OF_OLD if isinstance(task_type, Multiclass) else np.inf
            most = bool(shares[heir].sum() >= enough and 2 * counts[heir, place] >= sure[:, place].sum())
            taken = (has[:, heir] > 0) & (outputs.argmax(1) == places[place])
            gap = Statistics.saved(profile).gap(vectors[taken], places[place]) if profile else None
            near = None if gap is None else gap <= (GAP if most else GAP_IF_FEW)
            if most or gap is None or gap <= GAP:
                heirs[label] = Heir(task_type.labels[heir], most, near)
    return heirs


def _sure_answers(old: Task, dev: dict[str, np.ndarray], outputs: np.ndarray) -> np.ndarray:
    """[rows, classes]: the answers given about as firmly as the right ones on the earlier run's own dev rows."""
    if not isinstance(old.type, Multiclass):
        return old.type.decode(outputs) > 0
    usual, leads = (logits.max(1) - logits.mean(1) for logits in (dev["outputs"], outputs))
    right = usual[old.type.decode(dev["outputs"]) == dev["targets"]]
    firm = leads >= SURE * (np.median(right) if len(right) else np.inf)
    return (old.type.decode(outputs)[:, None] == np.arange(old.type.size)) & firm[:, None]


def _say(task: str, sure: dict[str, str], heirs: dict[str, Heir], callback: Callback) -> None:
    for heir in dict.fromkeys(sure.values()):
        labels = [label for label in sure if sure[label] == heir]
        callback.warn(
            f"{task}: {quoted(labels)} became {heir!r}, whose rows the earlier run takes for"
            f" {'them' if labels[1:] else 'it'}. To keep an old class instead, --set {_key(labels[0], True)}"
        )
    for label in (label for label in heirs if label not in sure):
        callback.warn(
            f"{task}: no row has {label!r}, and rows of {heirs[label].label!r} look like it."
            f" It is kept{', but may lose out' * heirs[label].likely}."
            f" If it is a class of its own, --set {_key(label, True)};"
            f" if it was renamed or merged, --set {_key(label, heirs[label].label)}"
        )


def _key(label: str, fate: bool | str) -> str:
    """The assignment, ready to paste."""
    return shlex.quote("old_classes=" + json.dumps({label: fate}, ensure_ascii=False, separators=(",", "=")))
