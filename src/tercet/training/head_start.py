"""Which new heads start from a probe, and the rows and class names that it is fitted to."""

from functools import partial

import numpy as np
import pyarrow as pa
import torch

from tercet.data.batches import subset
from tercet.data.classes import phrase
from tercet.data.task import sample, thinned
from tercet.data.task_types import Categorical, Multiclass
from tercet.model.network import Network
from tercet.training.context import Context
from tercet.training.losses import Loss
from tercet.training.methods.probe import fit_probe, level, soften
from tercet.training.objectives import FrozenObjective, Objective

PROBE_ROWS, PROBE_ROWS_A_CLASS = 1000, 20


def start_heads(context: Context, objective: Objective, fresh: set[str]) -> None:
    """Fit the heads that have not been trained yet to the encoder as it stands. A cosine's line is always fitted."""
    network, vectors = objective.network, None
    most = max(PROBE_ROWS, *(PROBE_ROWS_A_CLASS * network.tasks[name].kind.size for name in objective.names))
    rows = sample(len(objective), most)
    sparing = {task.name for task in context.plan.tasks if task.unrehearsed and isinstance(task.kind, Multiclass)}
    for task_loss in objective.task_losses:
        # The probe's directions know no weights, so a row lighter than usual is seen that much less often.
        head, weights = network.head(task_loss.name), task_loss.row_weights[rows]
        labelled = thinned(weights)
        wanted = head.task.cosine_scale == "line" if head.task.head.cosine else head.task.settings["probe"]
        if task_loss.name in fresh and (wanted or head.missing) and labelled.any():
            if vectors is None:
                vectors = context.vectors(network, task_loss.name, subset(objective.tokens, rows), context.dtype)
            chosen = torch.from_numpy(vectors[labelled]).to(context.device).view(-1, network.encoder.hidden)
            targets = task_loss.targets[rows][labelled]
            names = name_vectors(context, network, task_loss.name)
            loss = partial(_weighted, task_loss.loss, torch.from_numpy(weights[labelled].clip(min=1)).to(chosen))
            fit_probe(head, loss, chosen, targets, names)  # type: ignore[arg-type]
            if task_loss.name in sparing:
                level(head, chosen, targets)
            if not isinstance(objective, FrozenObjective):
                soften(head, int(np.count_nonzero(task_loss.row_weights)))


def _weighted(loss: Loss, weights: torch.Tensor, outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    return loss(outputs, targets) * weights


def name_vectors(context: Context, network: Network, name: str) -> torch.Tensor | None:
    """A class called `card_arrival` has said what its texts are about before its first row is read."""
    task = network.tasks[name]
    if not isinstance(task.kind, Categorical) or len(task.text) > 1:
        return None
    phrases = [phrase(label, task.descriptions.get(label, "")) for label in task.kind.labels]
    if not any(map(str.isalpha, "".join(phrases))):
        return None
    return torch.from_numpy(context.vectors(network, name, context.tokens([pa.array(phrases)], name), context.dtype))
