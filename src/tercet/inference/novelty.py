"""What a run remembers of its training texts: statistics for novelty, and what was usual, to measure drift against."""

from collections.abc import Callable, Iterable

import numpy as np

from tercet.data.inputs import Inputs, sample
from tercet.data.rows import Rows
from tercet.errors import TercetError
from tercet.metrics.novelty import BANDS, FEWEST, Statistics, enough_rows
from tercet.runs.manifest import Task
from tercet.runs.run import Arrays, Run

# Inputs to [rows, hidden]; or to [rows, 2 * hidden], for pairs that are encoded apart.
Embed = Callable[[Inputs], np.ndarray]
Extend = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]  # vectors and their classes, to more
USUAL_ROWS = 500


def statistics_of(task: Task, rows: Rows, embed: Embed, extend: Extend | None = None) -> Statistics | None:
    """None if the rows are too few to hide among each other."""
    if not len(rows):
        return None
    apart = task.head.apart and rows.inputs.is_pair  # a pair's label then says nothing of either text
    groups = np.zeros(len(rows), int) if apart else task.type.strata(rows.targets, BANDS)
    chosen = enough_rows(groups, rows.fingerprints)
    if len(chosen) < FEWEST:
        return None
    vectors_a_row = 2 if apart else 1
    vectors = embed(rows.inputs.take(chosen)).reshape(len(chosen) * vectors_a_row, -1)
    groups = np.repeat(groups[chosen], vectors_a_row)
    if extend:
        vectors, groups = extend(vectors, groups)
    return Statistics.of(vectors, groups)


def usual_novelty(statistics: Statistics | None, unlearnt: Inputs, embed: Embed) -> Arrays:
    """Rows that a model has learnt look less novel than any new text, so they cannot say what is usual."""
    if statistics is None or not len(unlearnt):
        return {}
    return {"usual_novelty": np.sort(statistics.novelty(embed(unlearnt.sampled(USUAL_ROWS))))}


def usual_answers(task: Task, train: Rows, dev_outputs: np.ndarray) -> Arrays:
    """The classes' shares in training, and the confidence, or else the score, on the dev rows."""
    return task.type.usual_answers(train.targets, dev_outputs[sample(len(dev_outputs), USUAL_ROWS)])


def require_novelty(run: Run, tasks: Iterable[str]) -> None:
    """Refuse to go on if any of the tasks cannot give novelty."""
    if absent := [name for name in tasks if name not in run.novelty_statistics]:
        raise TercetError(
            f"{absent[0]!r} has no statistics for novelty. They are gathered in training, from three texts or more:"
            " train it again."
        )
