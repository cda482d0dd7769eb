"""Pseudo-rehearsal: made-up vectors for an earlier run's classes, when none of their rows can be found.

A pseudo-row is a real row's vector, moved from its own class's centre to the absent class's. Without them, nothing
shows a new class where it ends, and it takes the texts of every absent class near it.
"""

from typing import NamedTuple

import numpy as np
import torch

from tercet.data.inputs import sample
from tercet.data.task import TaskData
from tercet.metrics.novelty import group_centres, saved_centres
from tercet.model.heads import Head
from tercet.plan.rehearsal import rows_a_class
from tercet.plan.start import Start
from tercet.schema.cells import label_key

# What the real rows' offsets from their centres are multiplied by. With more, absent classes claim more of the space
# around them. With less, they lose texts to new classes.
OFFSET_SCALE = 1.5


class PseudoRows(NamedTuple):
    """Made-up rows. The absent classes take turns, so any stretch of them is balanced."""

    vectors: np.ndarray  # [rows, hidden]
    targets: np.ndarray  # in the form of the real rows' targets

    def after(self, vectors: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the real rows' `vectors` and `targets`, each followed by these."""
        return np.concatenate([vectors, self.vectors]), np.concatenate([targets, self.targets])


def needs_pseudo_rows(task: TaskData, head: Head) -> bool:
    """Return whether the `task` keeps a class with no rows, and its `head` is one that pseudo-rows can teach."""
    if head.task.head.apart:  # a pair's class then says nothing of either of its vectors
        return False
    return bool(task.unrehearsed) and task.type.exclusive


def pseudo_rows(start: Start, task: TaskData, head: Head, vectors: np.ndarray, targets: np.ndarray) -> PseudoRows:
    """Return pseudo-rows for the `task`'s unrehearsed classes, about as many of each as a real class has.

    `start` holds the earlier run, and `head` has its weights. `vectors` and `targets` are of some real rows.
    """
    soft = targets.ndim > 1  # guesses come as probabilities
    classes = targets.argmax(1) if soft else targets
    absent = [task.type.labels.index(label) for label in task.unrehearsed]
    labels = np.tile(absent, rows_a_class(classes))

    groups = np.unique(classes, return_inverse=True)[1]
    offsets = OFFSET_SCALE * (vectors - group_centres(vectors, groups)[groups])
    donors = np.resize(sample(len(vectors), None), len(labels))  # the real rows, shuffled and repeated as needed

    places = _old_places(start, task)
    centres = _centres_from_head(head, vectors, list(places.values()))
    recorded = _recorded_centres(start, task, vectors)
    for old_place in places.keys() & recorded.keys():
        centres[places[old_place]] = recorded[old_place]

    moved = centres[labels] + offsets[donors]
    return PseudoRows(moved.astype(np.float32), task.type.soft_targets(labels) if soft else labels)


def _old_places(start: Start, task: TaskData) -> dict[int, int]:
    """For each class that the task still has, from its place in the earlier run to its place now."""
    places = {label_key(label): place for place, label in enumerate(task.type.labels)}
    old_keys = [label_key(label) for label in start.earlier[task.name].type.labels]
    return {old_place: places[key] for old_place, key in enumerate(old_keys) if key in places}


def _recorded_centres(start: Start, task: TaskData, vectors: np.ndarray) -> dict[int, np.ndarray]:
    """The centres that the earlier run saved, by each class's place in that run."""
    assert start.run
    saved = start.run.novelty_statistics.get(start.earlier[task.name].name)
    if not saved:
        return {}
    length = np.linalg.norm(vectors, axis=1).mean()  # the saved centres are means of unit vectors
    return {place: length * centre for place, centre in saved_centres(saved).items()}


def _centres_from_head(head: Head, vectors: np.ndarray, old_classes: list[int]) -> np.ndarray:
    """Estimates, [classes, hidden]: for each class, the point nearest the rows' mean where it has a winner's lead.

    A class's lead is its logit less the mean logit of the `old_classes`, whose weights are already trained.
    """
    weights, bias = _as_linear(head, vectors.shape[1])
    weights = weights - weights[old_classes].mean(0)
    bias = bias - bias[old_classes].mean()
    leads = vectors @ weights.T + bias
    usual_lead = np.median(leads[:, old_classes].max(1))
    middle = vectors.mean(0)
    shortfalls = usual_lead - (weights @ middle + bias)
    steps = shortfalls / np.square(weights).sum(1).clip(min=1e-12)
    return middle + steps[:, None] * weights


def _as_linear(head: Head, hidden: int) -> tuple[np.ndarray, np.ndarray]:
    """The weights, [classes, hidden], and bias of the head's logits. `head.out` may hold one logit for two classes."""
    axes = torch.eye(hidden, device=head.out.weight.device)
    head.eval()
    with torch.no_grad():
        at_zero = head(axes.new_zeros(1, hidden))
        slopes = head(axes) - at_zero
    return slopes.T.cpu().numpy(), at_zero[0].cpu().numpy()
