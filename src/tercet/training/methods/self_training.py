"""Self-training: a stage that learns the network's own guesses for unlabelled texts, and is undone if it hurt."""

from dataclasses import replace
from typing import NamedTuple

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
from tercet.training.methods.guesser import Guesser, side_by_side
from tercet.training.stage import train_stage
from tercet.training.state import TrainState
from tercet.training.warm_start import load_start

MOST_LABELLED = 5000  # of them join the graph of neighbours


class Named(NamedTuple):
    """What guessing by name goes by."""

    vectors: np.ndarray  # of the labelled rows, and then of the unlabelled texts
    names: np.ndarray  # each class's vector, from the same encoder


def self_train(
    context: Context, network: Network, plan: StagePlan, seed: list[int], fresh: set[str], before: Arrays
) -> TrainState:
    """As `train_stage`. `before` has the dev outputs of the network as it comes, if it has been trained and scored."""
    tasks = [_guessed(context, network, task, task.name in fresh) if task.unlabelled else task for task in plan.tasks]
    weights = {name: array.copy() for name, array in network.arrays().items()} if before else {}
    state = train_stage(context, network, replace(plan, tasks=tuple(tasks)), seed, fresh)
    # Dev rows that lack a class can show only what it costs the others, and nothing of what it gains.
    judged = [task for task in plan.tasks if task.name in before and not _teaches_unseen_class(context, task)]
    if hurt(judged, before, state.best_outputs):
        network.adopt_arrays(weights, "the model before self-training")
        state.best_outputs, state.history.undone = before, True
        context.callback.note("  That lowered the dev score, so the model from before this stage is kept.")
    return state


def _guessed(context: Context, network: Network, task: TaskData, untrained: bool) -> TaskData:
    """The task with its guesses as training rows. An `untrained` one has only its names to go by."""
    pool = task.unlabelled
    assert pool
    context.callback.note(f"{task.name}: guessing the labels of {len(pool):,} texts.")
    labelled = task.labelled.sampled(MOST_LABELLED)
    given = task.type.soft_targets(task.type.completed(labelled.targets))
    tokens = context.tokens(labelled.inputs + pool, task.name)
    vectors = context.vectors(network, task.name, tokens, context.dtype)

    unlearnt = ~_learnt(context, task) | untrained
    named = None
    if unlearnt.any():
        # Training on the other classes' rows has drawn every text towards them, so names go by the first encoder.
        first = network if untrained else _as_it_started(context, network)
        if (names := name_vectors(context, first, task.name)) is not None:
            before = vectors if untrained else context.vectors(first, task.name, tokens, context.dtype)
            named = Named(before, names.numpy())

    guesser = Guesser(context, task, labelled.inputs) if task.settings.guesser else None
    compared = side_by_side(vectors, guesser.vectors) if guesser else vectors
    if guesser and named:
        named = Named(side_by_side(named.vectors, guesser.vectors), side_by_side(named.names, guesser.names))

    kept = _on_topic(compared, len(given), named)
    if not kept.all():
        context.callback.note(f"  Leaving out {(~kept).sum():,} texts that may be off topic.")
    in_graph = np.concatenate([np.ones(len(given), bool), kept])
    vectors = vectors[in_graph]
    links = guesses.neighbours(centred(compared[in_graph]))
    with torch.no_grad():
        pooled = torch.from_numpy(vectors[len(given) :]).to(context.device).view(-1, network.encoder.hidden)
        logits = network.head(task.name).eval()(pooled).cpu().numpy()
    if tokens.windowed:  # the head of a row's mean vector would miss a deciding window
        (logits,) = context.outputs(network, [task.name], context.tokens(pool.filter(kept), task.name), context.dtype)
    if isinstance(task.type, Multilabel):
        probs = guesses.guess_labels(links, logits, given)
        targets = (probs > 0.5).astype(np.float32)
    else:
        if guesser:
            logits = guesses.with_centres(logits, guesser.vectors[in_graph], guesser.names, given)
        probs = guesses.guess_classes(links, logits, given)
        if named:
            before = named.vectors[in_graph]
            links = links if untrained else guesses.neighbours(centred(before))
            by_name = guesses.guess_from_names(links, before, named.names, given)
            probs = by_name if unlearnt.all() else guesses.merged(probs, by_name, ~unlearnt)
        probs = guesses.sharpened(probs)
        targets = probs.argmax(1)
    rows = Rows.of(pool.filter(kept), targets, sources=len(task.sources))  # after every source, so in no row's place
    # A user's loss function expects plain targets.
    return task.with_rows(rows, None if callable(task.settings.loss) else probs.astype(np.float32))


def _as_it_started(context: Context, trained: Network) -> Network:
    """A network like the `trained` one, with the encoder that training started from."""
    with torch.random.fork_rng([]):
        network = context.network(list(trained.tasks))
        for adapter in network.adapters:
            adapter.initialise()  # type: ignore[operator]
    load_start(network, context.plan.start)
    return network.to(context.device)


def _on_topic(vectors: np.ndarray, labelled: int, named: Named | None) -> np.ndarray:
    """Which unlabelled texts are like a row or a name. No name is as near as a row, so each has its own test."""
    if not labelled and not named:
        return np.ones(len(vectors), bool)
    kept = np.zeros(len(vectors) - labelled, bool)
    if labelled:
        kept |= guesses.on_topic(vectors[labelled:], vectors[:labelled])
    if named:
        kept |= guesses.on_topic(named.vectors[labelled:], named.names)
    return kept


def _learnt(context: Context, task: TaskData) -> np.ndarray:
    """Which classes have labelled rows, or come from an earlier run."""
    earlier, labels = context.plan.start.earlier.get(task.name), task.type.labels
    known = np.isin(list(map(label_key, labels)), list(map(label_key, earlier.type.labels if earlier else [])))
    return known | np.isin(np.arange(len(labels)), task.labelled.targets)


def _teaches_unseen_class(context: Context, task: TaskData) -> bool:
    """Whether the guesses are the only rows of some class that the dev rows lack too."""
    if not task.unlabelled or task.type.needs_rows:  # such a task makes no guesses by name
        return False
    return bool((~_learnt(context, task) & (task.type.counts(task.dev.targets) == 0)).any())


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
