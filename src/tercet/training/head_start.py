"""Which new heads start from a probe, and the rows and class names that it is fitted to."""

from functools import cache, partial

import numpy as np
import torch

from tercet.data.batches import subset
from tercet.data.classes import phrase
from tercet.data.inputs import Inputs, sample
from tercet.data.rows import thinned
from tercet.model.network import Network
from tercet.training.context import Context
from tercet.training.losses import Loss
from tercet.training.methods.probe import fit_probe, soften
from tercet.training.methods.pseudo_rehearsal import needs_pseudo_rows, pseudo_rows
from tercet.training.objectives import FrozenObjective, Objective

PROBE_ROWS, PROBE_ROWS_A_CLASS = 1000, 20


def start_heads(context: Context, objective: Objective, fresh: set[str]) -> None:
    """Fit the heads that have not been trained yet to the encoder as it stands. A cosine's line is always fitted."""
    network, frozen = objective.network, isinstance(objective, FrozenObjective)
    most = max(PROBE_ROWS, *(PROBE_ROWS_A_CLASS * network.tasks[name].type.size for name in objective.names))
    rows, tasks = sample(len(objective), most), {task.name: task for task in context.plan.tasks}
    encoded = cache(lambda: context.vectors(network, objective.names[0], subset(objective.tokens, rows), context.dtype))
    for task_loss in objective.task_losses:
        # The probe's directions know no weights, so a row lighter than usual is seen that much less often.
        task, head, weights = tasks[task_loss.name], network.head(task_loss.name), task_loss.row_weights[rows]
        labelled, rehearsing = thinned(weights), needs_pseudo_rows(task, head)
        wanted = head.task.cosine_scale == "line" if head.task.head.cosine else head.task.settings["probe"]
        probed = task.name in fresh and (wanted or head.missing)
        if not labelled.any() or not (probed or (rehearsing and frozen)):
            continue
        vectors, targets, weights = encoded()[labelled], task_loss.targets[rows][labelled], weights[labelled]
        if rehearsing:
            task_loss.pseudo_rows = pseudo_rows(context.plan.start, task, head, vectors, targets)
            vectors, targets = task_loss.pseudo_rows.after(vectors, targets)
            weights = np.pad(weights, (0, len(targets) - len(weights)))
        if probed:
            chosen = torch.from_numpy(vectors).to(context.device).view(-1, network.encoder.hidden)
            loss = partial(_weighted, task_loss.loss, torch.from_numpy(weights.clip(min=1)).to(chosen))
            fit_probe(head, loss, chosen, targets, name_vectors(context, network, task.name))  # type: ignore[arg-type]
            if not frozen:
                soften(head, int(np.count_nonzero(task_loss.row_weights)))


def _weighted(loss: Loss, weights: torch.Tensor, outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    return loss(outputs, targets) * weights


def name_vectors(context: Context, network: Network, name: str) -> torch.Tensor | None:
    """A class called `card_arrival` has said what its texts are about before its first row is read."""
    task = network.tasks[name]
    if not task.type.labels or task.is_pair:
        return None
    phrases = [phrase(label, task.descriptions.get(label, "")) for label in task.type.labels]
    if not any(map(str.isalpha, "".join(phrases))):
        return None
    return torch.from_numpy(context.vectors(network, name, context.tokens(Inputs.of(phrases), name), context.dtype))
