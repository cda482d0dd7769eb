"""Several seeds as one model. Averaging outputs needs nothing here: the predictor does it."""

import numpy as np

from tercet.data.task import TaskData
from tercet.model.network import Network
from tercet.runs.manifest import Member
from tercet.workflows.context import Context
from tercet.workflows.member import Trained


def average_weights(context: Context, members: list[Trained], dev: list[TaskData]) -> list[Trained]:
    """One member for each set of tasks, with the mean of its seeds' weights, and its outputs on the `dev` tasks."""
    merged, count = [], context.recipe.seeds
    for seeds in (members[start : start + count] for start in range(0, len(members), count)):
        first = seeds[0].record
        weights = {name: _mean([seed.weights[name] for seed in seeds]) for name in seeds[0].weights}
        records = [context.records[name] for name in first.tasks]
        network = Network(context.checkpoint.config, records, context.start.pooler, context.recipe.projected_attention)
        network.adopt_arrays(weights, "the average")
        network.to(context.device)
        outputs = {
            task.name: context.outputs(network, [task.name], context.tokens(task.dev.texts, task.name))[0]
            for task in dev
            if task.name in first.tasks
        }
        history = [stage for seed in seeds for stage in seed.record.history]
        merged.append(Trained(Member(tasks=first.tasks, seed=first.seed, history=history), weights, outputs))
    return merged


def _mean(arrays: list[np.ndarray]) -> np.ndarray:
    return np.mean(arrays, axis=0).astype(arrays[0].dtype)
