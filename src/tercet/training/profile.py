"""Gathering a trained model's statistics for novelty and drift."""

from tercet.data.task import TaskData
from tercet.inference.profile import Embed, statistics_of, usual_answers, usual_novelty
from tercet.runs.run import Arrays
from tercet.training.context import Context


def profile(context: Context, task: TaskData, tasks: list[str], scored: Arrays, saved: Arrays, rows: Arrays) -> Arrays:
    """`scored` and `saved` are the weights of a member with these `tasks`. They differ after a refit."""
    record, embed = context.records[task.name], _embed(context, task, tasks, scored)
    statistics = statistics_of(record, task.train, embed)
    usual = usual_answers(record, task.train, rows["outputs"]) | usual_novelty(statistics, task.dev, embed)
    if saved is not scored:
        statistics = statistics_of(record, task.train + task.dev, _embed(context, task, tasks, saved))
    return vars(statistics) | usual if statistics else {}


def _embed(context: Context, task: TaskData, tasks: list[str], weights: Arrays) -> Embed:
    network, tokenization = context.network(tasks), context.records[task.name].tokenization
    network.adopt_arrays(weights, "the trained model")
    network.to(context.device)
    return lambda texts: context.vectors(network, task.name, context.tokenise(texts, tokenization), context.dtype)
