"""Which new heads start from a probe, what it is fitted to, and which windows the first heads find relevant."""

import hashlib
from functools import partial

import numpy as np
import torch

from tercet.data.batches import spans, subset
from tercet.data.classes import phrase
from tercet.data.inputs import Inputs, sample
from tercet.data.rows import thinned
from tercet.data.windows import mean_of_windows, pooled_outputs
from tercet.model.network import Network
from tercet.training.context import Context
from tercet.training.losses import Loss
from tercet.training.methods.probe import fit_probe, fit_to_windows, soften
from tercet.training.methods.pseudo_rehearsal import needs_pseudo_rows, pseudo_rows
from tercet.training.objectives import FrozenObjective, Objective
from tercet.training.windows import relevance

# A probe is fitted to so many rows, or to so many a class if that is more.
PROBE_ROWS = 1000
PROBE_ROWS_A_CLASS = 20
REMEMBERED_ROWS = 100  # are encoded at a time, so that a table which begins as an earlier one did finds its vectors


def start_heads(context: Context, objective: Objective, fresh: set[str]) -> None:
    """Fit the heads that have not been trained yet to the encoder as it stands. A cosine's line is always fitted."""
    network = objective.network
    frozen = isinstance(objective, FrozenObjective)
    tasks = {task.name: task for task in context.plan.tasks}
    most = max(PROBE_ROWS, *(PROBE_ROWS_A_CLASS * network.tasks[name].type.size for name in objective.names))
    rows = sample(len(objective), most)
    for task_loss in objective.task_losses:
        task = tasks[task_loss.name]
        head = network.head(task.name)
        # The probe's directions know no weights, so a row lighter than usual is seen that much less often.
        labelled = thinned(task_loss.row_weights[rows])
        rehearsing = needs_pseudo_rows(task, head)
        wanted = head.task.cosine_scale == "line" if head.task.head.cosine else head.task.settings["probe"]
        probed = task.name in fresh and (wanted or head.missing)
        if not labelled.any() or not (probed or (rehearsing and frozen)):
            continue
        targets = task_loss.targets[rows][labelled]
        weights = task_loss.row_weights[rows][labelled]
        if objective.sampler:
            windows, offsets = _window_vectors(context, objective, rows)
            if probed and task.type.labels and len(windows) > len(rows) and not (head.missing or rehearsing):
                places, offsets = spans(offsets, np.flatnonzero(labelled))
                loss = partial(_weighted, task_loss.loss, torch.from_numpy(weights.clip(min=1)).to(context.device))
                fit_to_windows(head, loss, torch.from_numpy(windows[places]).to(context.device), offsets, targets)
                continue
            vectors = mean_of_windows(windows, offsets)[labelled]
        else:
            vectors = _vectors(context, objective, rows)[labelled]
        if rehearsing:
            task_loss.pseudo_rows = pseudo_rows(context.plan.start, task, head, vectors, targets)
            vectors, targets = task_loss.pseudo_rows.after(vectors, targets)
            weights = np.pad(weights, (0, len(targets) - len(weights)))
        if probed:
            chosen = torch.from_numpy(vectors).to(context.device).view(-1, network.encoder.hidden)
            loss = partial(_weighted, task_loss.loss, torch.from_numpy(weights.clip(min=1)).to(chosen))
            fit_probe(head, loss, chosen, targets, name_vectors(context, network, task.name))
            if not frozen:
                soften(head, int(np.count_nonzero(task_loss.row_weights)))


@torch.no_grad()
def favour_relevant_windows(context: Context, objective: Objective) -> None:
    """Where a step reads only some of a row's windows, make it likelier to read those that bear on the row's labels."""
    sampler = objective.sampler
    network = objective.network
    with_classes = [own for own in objective.task_losses if network.tasks[own.name].type.labels]
    if not sampler or not len(sampler.capped_rows) or not with_classes:
        return
    for start in range(0, len(sampler.capped_rows), PROBE_ROWS):
        rows = sampler.capped_rows[start : start + PROBE_ROWS]
        places, offsets = spans(sampler.offsets, rows)
        if len(objective) <= PROBE_ROWS:  # a probe has computed these already
            vectors = _window_vectors(context, objective, np.arange(len(objective)))[0][places]
        else:
            vectors = context.vectors(network, objective.names[0], subset(objective.tokens, places), context.dtype)
        amounts = np.zeros(len(places))
        for task_loss in with_classes:
            task_type = network.tasks[task_loss.name].type
            logits = network.head(task_loss.name).eval()(torch.from_numpy(vectors).to(context.device)).cpu().numpy()
            targets = task_loss.targets[rows]
            own = targets.clip(min=0) if targets.ndim > 1 else task_type.soft_targets(targets)
            predicted = task_type.probabilities(pooled_outputs(logits, offsets, logits=True))
            amounts += relevance(logits, offsets, own + predicted)
        sampler.favour(rows, amounts)


def _window_vectors(context: Context, objective: Objective, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The vectors of all the rows' windows, and where each row's start."""
    assert objective.sampler
    places, offsets = spans(objective.sampler.offsets, rows)
    return _vectors(context, objective, places), offsets


def _vectors(context: Context, objective: Objective, rows: np.ndarray) -> np.ndarray:
    """The rows' vectors. A refit, another seed or another label of the table has most of them computed already."""
    if isinstance(objective, FrozenObjective):
        return objective.vectors(rows)
    network = objective.network
    task = objective.names[0]
    # Any training moves the norms and biases, so those tell one state of the encoder from another.
    state = hashlib.sha256(network.tasks[task].pooling.encode())
    for name, parameter in network.named_parameters():
        if parameter.ndim == 1 and not name.startswith("heads."):
            state.update(parameter.detach().cpu().numpy().tobytes())

    order = np.argsort(rows)
    parts = []
    for start in range(0, len(rows), REMEMBERED_ROWS):
        tokens = subset(objective.tokens, rows[order[start : start + REMEMBERED_ROWS]])
        key = state.copy()
        for array in (tokens.ids, tokens.types, tokens.offsets, tokens.row_offsets):
            key.update(array.tobytes())
        if key.digest() not in context.probed:
            context.probed[key.digest()] = context.vectors(network, task, tokens, context.dtype)
        parts.append(context.probed[key.digest()])
    return np.concatenate(parts)[np.argsort(order)]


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
