"""Tasks' rows as feeds for the training loop."""

import re
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import torch

from tercet.data.batches import subset
from tercet.data.kinds import Score
from tercet.data.sampling import sample
from tercet.data.shared import SharedRows
from tercet.data.task import TaskData
from tercet.model.heads import CosineHead
from tercet.model.network import Network
from tercet.recipe.settings import FitSettings
from tercet.training.feed import Feed, Objective
from tercet.training.frozen import FrozenFeed
from tercet.training.losses import LOSSES
from tercet.training.probe import fit_probe
from tercet.training.smart import smart
from tercet.workflows.context import Context

PROBE_ROWS, PROBE_ROWS_A_CLASS = 1000, 20


def make_feed(context: Context, network: Network, tasks: list[TaskData], largest: int, stage: FitSettings) -> Feed:
    """The feed of tasks that share their texts. `largest` is the size of the stage's largest task."""
    rows, settings = SharedRows.of([task.train for task in tasks]), tasks[0].settings
    objectives = [
        Objective(
            task.name,
            LOSSES[task.kind.name](task.kind, settings, task.train.targets, context.device),
            largest / len(task.train) if settings.weight == "balanced" else settings.weight,
            rows.spread(number, task.train.targets if task.soft is None else task.soft),
            rows.spread(number, np.ones(len(task.train), bool)),
        )
        for number, task in enumerate(tasks)
    ]
    for task in tasks:
        # Two rounds of dropout keep a value with the product of their chances.
        network.head(task.name).dropout = 1 - (1 - settings.head_dropout) ** (2 if settings.head_dropout_twice else 1)
    feed = (FrozenFeed if stage.freeze else Feed)(
        network, context.tokens(rows.texts, tasks[0].name), objectives, settings
    )
    if isinstance(feed, FrozenFeed):
        feed.vectors = _frozen_vectors(context, feed, stage)
    if settings.smart != "off" and settings.smart_weight:
        feed.regularisers.append(smart)
    return feed


def _frozen_vectors(context: Context, feed: Feed, stage: FitSettings) -> Callable[[np.ndarray], np.ndarray]:
    """The whole table encoded once or, where the steps will not get through it, each batch as it comes."""
    network, task = feed.network, feed.names[0]
    if stage.max_steps and stage.batch_size and stage.max_steps * stage.batch_size * stage.accumulate < len(feed):
        return lambda rows: context.vectors(network, task, subset(feed.tokens, rows), alone=True)
    return context.vectors(network, task, feed.tokens).__getitem__


def start_heads(context: Context, feed: Feed, fresh: set[str]) -> None:
    """Fit the heads that have not been trained yet to the encoder as it stands. A cosine's line is always fitted."""
    network, vectors = feed.network, None
    most = max(PROBE_ROWS, *(PROBE_ROWS_A_CLASS * network.tasks[name].kind.size for name in feed.names))
    rows = sample(len(feed), most)
    for objective in feed.objectives:
        head, labelled = network.head(objective.name), objective.labelled[rows]
        wanted = head.task.cosine_scale == "line" if isinstance(head, CosineHead) else feed.settings.probe
        if objective.name in fresh and wanted and labelled.any():
            if vectors is None:
                vectors = context.vectors(network, objective.name, subset(feed.tokens, rows), context.dtype)
            chosen = torch.from_numpy(vectors[labelled]).to(context.device).view(-1, network.encoder.hidden)
            names = _name_vectors(context, network, objective.name)
            fit_probe(head, objective.loss, chosen, objective.targets[rows][labelled], names)


def _name_vectors(context: Context, network: Network, name: str) -> torch.Tensor | None:
    """A class called `card_arrival` has said what its texts are about before its first row is read."""
    task = network.tasks[name]
    if isinstance(task.kind, Score) or len(task.text) > 1:
        return None
    phrases = [" ".join(re.split(r"[_\s]+|(?<=[a-z])(?=[A-Z])", label)) for label in task.kind.labels]
    if not any(map(str.isalpha, "".join(phrases))):
        return None
    return torch.from_numpy(context.vectors(network, name, context.tokens([pa.array(phrases)], name), context.dtype))
