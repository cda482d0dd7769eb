"""Vectors that stand in for the rows of an earlier run's classes, when none can be found (pseudo-rehearsal).

Each is a real row's vector, moved from its own class's centre to the absent class's. Without them, nothing shows a
new class where it ends, and it takes the texts of every absent class near it.
"""

from typing import NamedTuple

import numpy as np
import torch

from tercet.data.inputs import sample
from tercet.data.task import TaskData
from tercet.data.task_types import Multiclass
from tercet.metrics.novelty import Statistics, group_centres
from tercet.model.heads import Head
from tercet.plan.rehearsal import rows_a_class
from tercet.plan.start import Start
from tercet.schema.cells import label_key

SPREAD = 1.5  # of the real rows' offsets, which are too small in a class whose few rows set its centre
FIRM = 0.9  # the quantile of the head's leads on the table that is taken for a class's own


class StandIns(NamedTuple):
    vectors: np.ndarray
    targets: np.ndarray
    weight: float  # of them all, against all the real rows

    def after(self, vectors: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.concatenate([vectors, self.vectors]), np.concatenate([targets, self.targets])


def needs_stand_ins(task: TaskData, head: Head) -> bool:
    """Where a pair is encoded apart, its class says nothing of either vector."""
    return bool(task.unrehearsed) and isinstance(task.type, Multiclass) and not head.task.head.apart


def stand_ins(start: Start, task: TaskData, head: Head, vectors: np.ndarray, targets: np.ndarray) -> StandIns:
    """For the task's unrehearsed classes, from the vectors and targets of some of its real rows."""
    classes = targets.argmax(1) if targets.ndim > 1 else targets  # guesses come as probabilities
    groups = np.unique(classes, return_inverse=True)[1]
    offsets = (SPREAD * (vectors - group_centres(vectors, groups)[groups]))[sample(len(vectors), None)]
    labels = np.array([task.type.labels.index(label) for label in task.unrehearsed])
    labels = np.tile(labels, rows_a_class(classes))  # so that any run of them has all the classes
    moved = _centres(start, task, head, vectors)[labels] + offsets[np.arange(len(labels)) % len(offsets)]
    wanted = task.type.soft_targets(labels) if targets.ndim > 1 else labels
    return StandIns(moved.astype(np.float32), wanted, len(labels) / len(targets))


def _centres(start: Start, task: TaskData, head: Head, vectors: np.ndarray) -> np.ndarray:
    """[classes, hidden]: as the earlier run recorded them, or else the nearest points where each clearly leads."""
    assert start.run
    with torch.no_grad():
        basis = torch.eye(vectors.shape[1] + 1, device=head.out.weight.device)[:, 1:]  # zero, and then each axis
        logits = head.eval()(basis).cpu().numpy()
    old = start.earlier[task.name]
    places = {label_key(label): place for place, label in enumerate(task.type.labels)}
    known = {own: places[key] for own, key in enumerate(map(label_key, old.type.labels)) if key in places}
    logits = logits - logits[:, list(known.values())].mean(1, keepdims=True)
    bias, weights = logits[0], (logits[1:] - logits[0]).T
    lead, middle = np.quantile((vectors @ weights.T + bias)[:, list(known.values())].max(1), FIRM), vectors.mean(0)
    steps = (lead - bias - weights @ middle) / np.square(weights).sum(1).clip(min=1e-12)
    centres = middle + steps[:, None] * weights
    if profile := start.run.novelty_statistics.get(old.name):
        recorded, length = Statistics.saved(profile).unit_centres(), np.linalg.norm(vectors, axis=1).mean()
        for own in known.keys() & recorded.keys():
            centres[known[own]] = length * recorded[own]
    return centres
