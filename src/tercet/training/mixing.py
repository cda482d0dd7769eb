"""What dev rows decide for a retrieval task once it is trained: how much the words count, and the reranker."""

from dataclasses import replace

import numpy as np

from tercet.data.task import TaskData
from tercet.data.task_types import Retrieval
from tercet.metrics.baselines import bm25
from tercet.metrics.intervals import row_shifts
from tercet.metrics.scores import metric, score
from tercet.ranking.ranker import Collection
from tercet.runs.run import Arrays
from tercet.training.context import Context
from tercet.training.warm_start import load_start

WORDS = (0.0, 0.05, 0.1, 0.2, 0.3, 0.45, 0.7, 1.0, 1.5, 2.5, 5.0)
RERANKER = (0.0, 0.005, 0.01, 0.02, 0.04, 0.08, 0.16, 0.32, 1.0)


def choose_mix(context: Context, task: TaskData, tasks: list[str], weights: Arrays) -> np.ndarray:
    """Fill in the task's mix and its rivals' scores, and give its dev outputs, from a member's tasks and weights."""
    record, targets, collection = context.records[task.name], task.dev.targets, Collection.of(task.dev)
    network, kind = context.network(tasks), Retrieval()
    for part in network.adapters:
        part.initialise()  # type: ignore[operator]
    load_start(network, context.plan.start)
    untuned = collection.ranks(collection.ranker(context.embedder(network.to(context.device), task.name)).found(0))

    network.adopt_arrays(weights, "the trained encoder")
    network.to(context.device)
    ranker = collection.ranker(
        context.embedder(network, task.name),
        lambda pairs: context.outputs(network, [task.name], context.tokenise(pairs, record.tokenization))[0],
    )
    mixes = [ranker.found(weight) for weight in WORDS]
    ranks = [collection.ranks(hits) for hits in mixes]
    best = _best([metric(kind, record.metric, own, targets) for own in ranks])
    kind, hits = replace(kind, words=WORDS[best]), mixes[best]
    record.rivals = {"untuned": score(kind, untuned, targets), "vectors": score(kind, ranks[0], targets)}

    if not record.head.apart:
        scores = ranker.reranked(hits)
        mixes = [hits.plus(weight * scores) for weight in RERANKER]
        ranks = [collection.ranks(hits) for hits in mixes]
        values = [metric(kind, record.metric, own, targets) for own in ranks]
        best = _best(values)
        # It makes every search many times dearer, so its gain must pass a standard error.
        before, after = (row_shifts(kind, record.metric, ranks[place], targets) for place in (0, best))
        if values[best] - values[0] > np.linalg.norm(after - before):
            kind, hits = replace(kind, reranker=RERANKER[best]), mixes[best]
    outputs = collection.outputs(ranker, hits)
    record.kind, record.baseline = kind, bm25(outputs, targets)
    return outputs


def _best(values: list[float]) -> int:
    """The place of the best value once each is averaged with its neighbours, since few rows make a ragged curve.

    It is the first, for no weight at all, unless it beats that.
    """
    best = int(np.convolve(np.pad(values, 1, "edge"), [1, 2, 1], "valid").argmax())
    return best if values[best] > values[0] else 0
