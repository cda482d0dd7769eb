"""What a run remembers of its training texts: statistics for novelty, and what was usual, to measure drift against."""

from collections.abc import Callable, Iterable

import numpy as np

from tercet.data.identity import first_copies
from tercet.data.inputs import Inputs, sample
from tercet.data.rows import Rows
from tercet.errors import TercetError
from tercet.metrics.noise import secret_random
from tercet.metrics.novelty import BANDS, FEWEST, Statistics, class_centres, enough_rows, novelty, saved_statistics
from tercet.runs.manifest import Task
from tercet.runs.run import Arrays, Run

# Inputs to [rows, hidden]; or to [rows, 2 * hidden], for pairs that are encoded apart.
Embed = Callable[[Inputs], np.ndarray]
Extend = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]  # vectors and their classes, to more
# The most dev rows whose novelty, and whose answers, drift is measured against. More show smaller changes.
USUAL_ROWS = 500
USUAL_ANSWERS = 10_000


def head_axes(task: Task, weights: Arrays, place: int) -> np.ndarray:
    """The directions in which a task's outputs grow.

    Args:
        task: The task.
        weights: Those of an encoder that has it.
        place: The task's place among that encoder's.

    Returns:
        [outputs, hidden]. There are none for a head that reads two vectors.
    """
    axes = weights[f"heads.{place}.out.weight"]
    return axes[:0] if task.head.apart else axes


def statistics_of(task: Task, rows: Rows, embed: Embed, axes: np.ndarray, extend: Extend | None = None) -> Arrays:
    """Gather what gives a task's novelty, and its classes' centres.

    Args:
        task: The task.
        rows: Those that it learnt.
        embed: Gives their vectors.
        axes: From `head_axes`.
        extend: Adds made-up vectors for the classes that have no rows.

    Returns:
        The arrays to save. There are none if the rows are too few to hide among each other.
    """
    if not len(rows):
        return {}
    apart = task.head.apart and rows.inputs.is_pair  # a pair's label then says nothing of either text
    groups = np.zeros(len(rows), int) if apart else task.type.strata(rows.targets, BANDS)
    chosen = enough_rows(groups, rows.fingerprints)
    if len(chosen) < FEWEST:
        return {}
    vectors_a_row = 2 if apart else 1
    vectors = embed(rows.inputs.take(chosen)).reshape(len(chosen) * vectors_a_row, -1)
    groups = np.repeat(groups[chosen], vectors_a_row)
    if extend:
        vectors, groups = extend(vectors, groups)
    statistics = Statistics.of(vectors, groups, axes, secret_random(np.sort(rows.fingerprints)))
    return vars(statistics) | class_centres(vectors, groups)


def usual_novelty(statistics: Arrays, dev: Rows, embed: Embed) -> Arrays:
    """The sorted novelty of some dev rows, one of each group. Learnt rows look less novel than any new text."""
    if not statistics or not len(dev):
        return {}
    inputs = dev.inputs.take(first_copies(dev.groups)).sampled(USUAL_ROWS)
    return {"usual_novelty": np.sort(novelty(saved_statistics(statistics), embed(inputs)))}


def usual_of(run: Run, task: Task) -> Arrays:
    """A task's statistics for novelty, with its answers on the dev rows, one of each group.

    Those answers are decided now, as new texts will be. An export keeps no rows, so it stores them.
    """
    stored = run.novelty_statistics.get(task.name, {})
    dev = run.rows(task.name)
    once = first_copies(dev["groups"]) if "groups" in dev else np.arange(len(dev["outputs"]))
    if not len(once):
        return stored
    chosen = once[sample(len(once), USUAL_ANSWERS)]
    usual = stored | task.type.usual_answers(dev["outputs"][chosen])
    if run.manifest.refit and task.type.labels:
        usual["usual_labels"] = task.type.counts(dev["targets"][chosen])
    return usual


def require_novelty(run: Run, tasks: Iterable[str]) -> None:
    """Refuse to go on if any of the tasks cannot give novelty."""
    if absent := [name for name in tasks if name not in run.novelty_statistics]:
        raise TercetError(
            f"{absent[0]!r} has no statistics for novelty. They are gathered in training, from three texts or more:"
            " train it again."
        )
