"""Making the thresholds that the dev rows chose for one model fit the model that is refitted after it.

Where a model is unsure, its logits lie close together, and a second training moves them by more than their spread.
A threshold that flagged a tenth of the rows would then flag most of them, or none.
"""

import numpy as np

from tercet.data.task import TaskData
from tercet.runs.run import Arrays
from tercet.training.context import Context

# The training rows on which the two models are compared. Each model reads them once.
COMPARED_ROWS = 256


def aligned(context: Context, task: TaskData, tasks: list[str], scored: Arrays, refitted: Arrays) -> Arrays:
    """Give a refitted head's logits the means and the spread of the scored model's, on rows that both have learnt.

    Args:
        context: The run's, whose records have their thresholds.
        task: The task whose head it is.
        tasks: All the member's tasks.
        scored: The member's weights, as the dev rows scored them.
        refitted: Its weights after the refit.

    Returns:
        The weights to save. They change only for a task that has thresholds.
    """
    record = context.records[task.name]
    weight, bias = (f"heads.{tasks.index(task.name)}.out.{part}" for part in ("weight", "bias"))
    if not (record.type.has_thresholds and len(task.labelled)):
        return refitted
    tokens = context.tokens(task.labelled.inputs.sampled(COMPARED_ROWS), task.name)
    before, after = (context.outputs(context.loaded(tasks, own), [task.name], tokens)[0] for own in (scored, refitted))
    scale = _spread(before, record.type.exclusive) / _spread(after, record.type.exclusive)
    shift = before.mean(axis=0) - scale * after.mean(axis=0)
    own_shift = shift[-len(refitted[bias]) :]  # a head with one logit gives that of the second class
    return refitted | {weight: scale * refitted[weight], bias: scale * refitted[bias] + own_shift}


def _spread(logits: np.ndarray, exclusive: bool) -> float:
    """How far the rows differ."""
    if exclusive:  # what a row adds to all its classes then changes no probability
        logits = logits - logits.mean(axis=1, keepdims=True)
    return float(np.sqrt(logits.var(axis=0).mean())) + 1e-9
