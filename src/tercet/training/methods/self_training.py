"""Self-training: a stage that learns the network's own guesses for unlabelled texts, and is undone if it hurt."""

from dataclasses import replace

import numpy as np
import torch

from tercet.data.rows import Rows
from tercet.data.task import TaskData
from tercet.data.task_types import Multilabel
from tercet.metrics.intervals import Difference
from tercet.metrics.scores import lower_is_better
from tercet.model.network import Network
from tercet.neighbours.nearest import centred
from tercet.plan.plan import StagePlan
from tercet.runs.run import Arrays
from tercet.schema.cells import label_key
from tercet.training.context import Context
from tercet.training.head_start import name_vectors
from tercet.training.methods import guesses
from tercet.training.stage import train_stage
from tercet.training.state import TrainState

MOST_LABELLED = 5000  # of them join the graph of neighbours


def self_train(
    context: Context, network: Network, plan: StagePlan, seed: list[int], fresh: set[str], before: Arrays
) -> TrainState:
    """As `train_stage`. `before` has the dev outputs of the network as it comes, if it has been trained and scored."""
    tasks = [_guessed(context, network, task, task.name in fresh) if task.unlabelled else task for task in plan.tasks]
    weights = {name: array.copy() for name, array in network.arrays().items()} if before else {}
    state = train_stage(context, network, replace(plan, tasks=tuple(tasks)), seed, fresh)
    if before and hurt([task for task in plan.tasks if task.name in before], before, state.best_outputs):
        network.adopt_arrays(weights, "the model before self-training")
        state.best_outputs, state.history.undone = before, True
        context.callback.note("  That lowered the dev score, so it is undone.")
    return state


def _guessed(context: Context, network: Network, task: TaskData, untrained: bool) -> TaskData:
    """The task with its guesses as training rows. An `untrained` one has only its names to go by."""
    pool, task_type, labelled = task.unlabelled, task.type, task.labelled.sampled(MOST_LABELLED)
    assert pool
    context.callback.note(f"{task.name}: guessing the labels of {len(pool):,} texts.")
    vectors = context.vectors(network, task.name, context.tokens(labelled.inputs + pool, task.name), context.dtype)
    rows_and_names, unlearnt = vectors[: len(labelled)], ~_learnt(context, task) | untrained
    if (names := name_vectors(context, network, task.name) if unlearnt.any() else None) is not None:
        rows_and_names = np.concatenate([rows_and_names, names.numpy()])
    if len(rows_and_names):
        kept = guesses.on_topic(vectors[len(labelled) :], rows_and_names)
        pool, vectors = pool.filter(kept), vectors[np.concatenate([np.ones(len(labelled), bool), kept])]
        if not kept.all():
            context.callback.note(f"  Leaving out {(~kept).sum():,} that are unlike every class.")
    links, given = guesses.neighbours(centred(vectors)), task_type.soft_targets(task_type.completed(labelled.targets))
    with torch.no_grad():
        pooled = torch.from_numpy(vectors[len(given) :]).to(context.device).view(-1, network.encoder.hidden)
        logits = network.head(task.name).eval()(pooled).cpu().numpy()
    if isinstance(task_type, Multilabel):
        probs = guesses.guess_labels(links, logits, given)
        targets = (probs > 0.5).astype(np.float32)
    else:
        probs = guesses.guess_classes(links, logits, given)
        if names is not None:
            by_name = guesses.guess_from_names(links, vectors, names.numpy(), given)
            probs = by_name if unlearnt.all() else guesses.merged(probs, by_name, ~unlearnt)
        probs = guesses.sharpened(probs)
        targets = probs.argmax(1)
    rows = Rows.of(pool, targets, sources=len(task.sources))  # after every source, so they take no row's place
    # A user's loss function expects plain targets.
    return task.with_rows(rows, None if callable(task.settings.loss) else probs.astype(np.float32))


def _learnt(context: Context, task: TaskData) -> np.ndarray:
    """Which classes have labelled rows, or come from an earlier run."""
    earlier, labels = context.plan.start.earlier.get(task.name), task.type.labels
    known = np.isin(list(map(label_key, labels)), list(map(label_key, earlier.type.labels if earlier else [])))
    return known | np.isin(np.arange(len(labels)), task.labelled.targets)


def hurt(tasks: list[TaskData], before: Arrays, after: Arrays) -> bool:
    """Whether the tasks' mean dev score fell by more than its standard error: on few rows, any less is luck."""
    falls = []
    weights = []
    for task in tasks:
        name = task.settings.metric or ""
        targets = task.dev.targets
        old = before[task.name]
        new = after[task.name]
        old_answers = (task.type.with_thresholds(old, targets, name), old, targets)
        new_answers = (task.type.with_thresholds(new, targets, name), new, targets)
        falls.append(Difference.of(name, old_answers, new_answers, task.dev.units()))
        weights.append(-1 / task.type.unit if lower_is_better(name) else 1)
    return bool(falls) and Difference.total(falls, weights).is_clear
