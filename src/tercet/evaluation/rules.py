"""Finding the rule that keeps a goal on held-out rows, and what to say when they prove none."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tercet.console import warn
from tercet.data.task_types import TaskType
from tercet.errors import TercetError
from tercet.evaluation.abstention import HeldOut
from tercet.metrics.abstention import RISK, Evidence, fewest_rows, fewest_trials
from tercet.metrics.promises import ClassEvidence
from tercet.metrics.rule import NEVER_SURE, Goal, Promise, Rule
from tercet.metrics.scores import right_rows
from tercet.wording import counted, quoted

USUAL_TARGETS = (0.8, 0.9, 0.95, 0.99)


@dataclass
class Cost:
    """What a promise of accuracy costs in rows left for a person."""

    target: float
    bound: float | None  # on the accuracy of the answers; None if the rows cannot prove the target
    share_answered: float
    left: int  # the rows that are not answered
    rows: int
    accuracy: float | None  # on the rows answered


def costs(held_out: HeldOut, targets: Sequence[float] = USUAL_TARGETS) -> list[Cost]:
    """Find what `calibrate --accuracy` would, for each of several targets.

    Args:
        held_out: The rows, as `HeldOut.of` gives them. There must be at least one.
        targets: The accuracies to promise.

    Returns:
        An entry for each target. One that cannot be proven has no bound, and leaves every row.
    """
    evidence = _evidence(held_out, held_out.task.under(None).type)
    rows = len(held_out)
    found = []
    for target in targets:
        if rule := evidence.rule(target):
            left = rows - round(rule.share_answered * rows)
            found.append(Cost(target, rule.bound, rule.share_answered, left, rows, rule.accuracy))
        else:
            found.append(Cost(target, None, 0.0, rows, rows, None))
    return found


def find_rule(held_out: HeldOut, goal: Goal) -> Rule:
    """Find the thresholds of the goal's classes, and then when to abstain under them.

    Args:
        held_out: Rows that the model has not learnt.
        goal: What to promise.

    Returns:
        The rule.

    Raises:
        TercetError: If the rows cannot prove the goal.
    """
    promises = _promises(held_out, goal) if goal.for_classes else {}
    task_type = held_out.task.type.with_promises({label: promise.threshold for label, promise in promises.items()})
    if goal.accuracy is None:
        rule = _without_accuracy(held_out, task_type, goal)
    else:
        rule = _with_accuracy(held_out, task_type, goal.accuracy)
    rule.classes = promises
    rule.min_recall = goal.min_recall
    rule.min_precision = goal.min_precision
    rule.every_label = goal.for_classes and not goal.classes
    rule.out_of_scope = int(held_out.out_of_scope.sum())
    return rule


def leaves_no_class(task_type: TaskType, goal: Goal) -> bool:
    """Whether a row that reaches no threshold can be given no class, since each has a promised precision."""
    return task_type.exclusive and goal.min_precision is not None and len(goal.classes) == task_type.size


def _right(held_out: HeldOut, task_type: TaskType) -> np.ndarray:
    return right_rows(task_type, held_out.outputs, task_type.resized(held_out.targets)) & ~held_out.out_of_scope


def _evidence(held_out: HeldOut, task_type: TaskType) -> Evidence:
    confidence = task_type.confidence(held_out.outputs)
    kept = task_type.reaches_promised(held_out.outputs)
    return Evidence(confidence, held_out.novelty, _right(held_out, task_type), held_out.units, kept)


def _without_accuracy(held_out: HeldOut, task_type: TaskType, goal: Goal) -> Rule:
    answered = np.ones(len(held_out), bool)
    threshold = None
    if leaves_no_class(task_type, goal):
        answered = task_type.reaches_promised(held_out.outputs)
        threshold = NEVER_SURE
    return Rule(
        threshold=threshold,
        rows=len(held_out),
        groups=held_out.groups,
        share_answered=answered.mean(),
        accuracy=_right(held_out, task_type)[answered].mean(),
    )


def _with_accuracy(held_out: HeldOut, task_type: TaskType, target: float) -> Rule:
    evidence = _evidence(held_out, task_type)
    if rule := evidence.rule(target):
        rule.constant = _constant_answer(held_out, target)
        return rule
    least = fewest_rows(target)
    if needed := evidence.rows_needed(target):
        why = f"It would take about {max(needed, least):,} rows like them."
    elif held_out.groups < least:
        why = f"It would take at least {least:,} {'rows' if held_out.groups == len(held_out) else 'groups'}."
    elif evidence.kept is not None and evidence.kept.any():
        why = "The rows that reach a class's threshold are always answered, and too many answers are then wrong."
    else:
        why = "That is out of reach: even its surest answers are right less often."
    if lower := evidence.best_below(target):
        why += f" These rows can prove --accuracy {lower.target:g}, answering {lower.share_answered:.0%}."
    raise _cannot_prove(held_out, Goal(accuracy=target), why)


def _constant_answer(held_out: HeldOut, target: float) -> list[str] | None:
    """The labels of the commonest answer, if giving it to every row would meet the target."""
    task_type = held_out.task.type
    in_scope = task_type.resized(held_out.targets[~held_out.out_of_scope])
    answers, rows = np.unique(in_scope, axis=0, return_counts=True)
    if rows.max() < target * len(held_out):
        return None
    return task_type.label_texts(answers[[rows.argmax()]])[0]


def _promises(held_out: HeldOut, goal: Goal) -> dict[str, Promise]:
    """Each named class must be proven. Where every label is meant, those that cannot be are named in a warning."""
    task_type = held_out.task.type
    probs = task_type.probabilities(held_out.outputs)
    taken = np.zeros(len(held_out), bool)
    promises = {}
    rows = task_type.counts(held_out.targets)
    # The rarest comes first, or a common class would take the rows that it needs.
    for place in sorted(map(task_type.labels.index, goal.classes or task_type.labels), key=lambda place: rows[place]):
        label = task_type.labels[place]
        own = np.where(taken | ~task_type.judged(held_out.targets, place), 0, probs[:, place])
        evidence = ClassEvidence(own, task_type.has(held_out.targets, place), held_out.units)
        if promise := evidence.promise(goal.min_recall, goal.min_precision):
            promises[label] = promise
            if task_type.exclusive:
                taken |= evidence.probs >= promise.threshold
        elif goal.classes:
            raise _cannot_prove(held_out, goal.model_copy(update={"classes": [label]}), _why_not(evidence, goal))
    if not promises:
        raise _cannot_prove(held_out, goal, "No label has enough rows that the model finds. Ask for less, or add rows.")
    if not goal.classes and (unproven := [label for label in task_type.labels if label not in promises]):
        warn(
            f"{held_out.task.name}: these rows cannot prove {goal.of_each_class} of {counted(len(unproven), 'label')}:"
            f" {quoted(unproven, 30)}. Those keep the default decision, with no promise. For the reason, give --class."
        )
    return promises


def _why_not(evidence: ClassEvidence, goal: Goal) -> str:
    least = fewest_trials(max(goal.min_recall or 0, goal.min_precision or 0))
    if len(evidence.positives) < least:
        return (
            f"It would take at least {least:,} rows of that class,"
            f" and the table has {len(evidence.positives):,} that are usable."
        )
    if goal.min_precision is None:
        return "The rarer classes that are named take too many of its rows."
    if goal.min_recall is not None and (alone := evidence.promise(goal.min_recall, None)):
        return f"At that recall, the precision is {alone.precision:.0%}."
    for percent in range(99, 0, -1):
        if percent / 100 < goal.min_precision and (lower := evidence.promise(None, percent / 100)):
            return f"These rows can prove --min-precision {percent / 100:g}, at a recall of {lower.recall:.0%}."
    return "The model does not tell that class from the others."


def _cannot_prove(held_out: HeldOut, goal: Goal, why: str) -> TercetError:
    rows = counted(len(held_out), "row")
    if held_out.groups < len(held_out):
        rows += f" in {counted(held_out.groups, 'group')}"
    return TercetError(
        f"{rows} cannot prove {goal} for {held_out.task.name!r} with {1 - RISK:.0%} confidence."
        f" {why} Nothing was changed."
    )
