"""Gathering a trained model's statistics for novelty and drift."""

import numpy as np
import torch

from tercet.data.rows import Rows
from tercet.data.task import TaskData
from tercet.inference.novelty import Embed, Extend, head_axes, statistics_of, usual_novelty
from tercet.model.network import Network
from tercet.runs.run import Arrays
from tercet.training.context import Context
from tercet.training.methods.pseudo_rehearsal import needs_pseudo_rows, pseudo_rows

GUESSED_ROWS = 1000


def novelty_statistics(context: Context, task: TaskData, tasks: list[str], scored: Arrays, saved: Arrays) -> Arrays:
    """`scored` and `saved` are the weights of a member with these `tasks`. They differ after a refit."""
    record = context.records[task.name]
    network = context.loaded(tasks, scored)
    train = task.labelled
    usual: Arrays = {}
    if not len(train) and task.unlabelled:  # the texts that it learnt from, as it labels them
        guessed = task.unlabelled.sampled(GUESSED_ROWS)
        (outputs,) = context.outputs(network, [task.name], context.tokens(guessed, task.name))
        train = Rows.of(guessed, task.type.decode(outputs))
        # They stand in for dev rows, but not in confidence, which self-training raises on its own texts.
        usual = {"usual_rows": np.array([len(train)]), "usual_counts": task.type.counts(train.targets)}
    embed = _embed(context, task, network, context.dtype)
    place = tasks.index(task.name)
    statistics = statistics_of(record, train, embed, head_axes(record, scored, place), _extend(context, task, network))
    # New texts will be read in fp32, so the dev rows that they are compared with must be too.
    usual |= usual_novelty(statistics, task.dev, _embed(context, task, network, torch.float32))
    if saved is not scored:
        network = context.loaded(tasks, saved)
        embed = _embed(context, task, network, context.dtype)
        extend = _extend(context, task, network)
        statistics = statistics_of(record, train + task.dev, embed, head_axes(record, saved, place), extend)
    return statistics | usual if statistics else {}


def _extend(context: Context, task: TaskData, network: Network) -> Extend | None:
    """A class with no rows still needs its centre: its texts are not novel, and a later run may go on from this one."""
    if not needs_pseudo_rows(task, head := network.head(task.name)):
        return None
    start = context.plan.start
    return lambda vectors, targets: pseudo_rows(start, task, head, vectors, targets).after(vectors, targets)


def _embed(context: Context, task: TaskData, network: Network, dtype: torch.dtype) -> Embed:
    tokenization = context.records[task.name].tokenization
    return lambda inputs: context.vectors(network, task.name, context.tokenise(inputs, tokenization), dtype)
