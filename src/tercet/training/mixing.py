"""What dev rows decide for a retrieval task once it is trained: how much counts of training, words and reranker."""

import numpy as np

from tercet.data.task import TaskData
from tercet.data.task_types import Retrieval
from tercet.metrics.baselines import bm25
from tercet.metrics.intervals import Difference
from tercet.metrics.scores import metric, score
from tercet.neighbours.passages import cutter
from tercet.neighbours.ranker import ANSWER, Collection, Ranker
from tercet.runs.run import Arrays
from tercet.training.context import Context
from tercet.training.warm_start import load_start

WORDS = (0.0, 0.05, 0.1, 0.2, 0.3, 0.45, 0.7, 1.0, 1.5, 2.5, 5.0)
RERANKER = (0.0, 0.005, 0.01, 0.02, 0.04, 0.08, 0.16, 0.32, 1.0)
LEAST_GAIN = 0.005  # less is a query or two falling the other way, and the plainer choice stands


def choose_mix(context: Context, task: TaskData, tasks: list[str], weights: Arrays) -> np.ndarray:
    """Fill in the task's mix and its rivals' scores, and give its dev outputs, from a member's tasks and weights.

    They are those of the weights once `drawn_back`.
    """
    record = context.records[task.name]
    targets = task.dev.targets
    collection = Collection.of_dev(task)
    assert isinstance(task.type, Retrieval)
    task_type = Retrieval(has_judgements=task.type.has_judgements)
    start = _first_weights(context, tasks)
    if not len(targets):
        return np.empty((0, 5), np.float32)

    def searching(share: float) -> tuple[Ranker, np.ndarray]:
        network = context.loaded(tasks, _between(start, weights, share))
        ranker = collection.ranker(
            context.embedder(network, task.name),
            lambda pairs: context.outputs(network, [task.name], context.tokenise(pairs, record.tokenization))[0],
            cutter(context.tokenise, record.tokenization, ANSWER),
        )
        return ranker, collection.ranks(ranker.found(0))

    def value(ranks: np.ndarray) -> float:
        return metric(task_type, record.metric, ranks, targets)

    def gain(before: np.ndarray, after: np.ndarray) -> Difference:
        return Difference.of(record.metric, (task_type, after, targets), (task_type, before, targets), task.dev.units())

    published, untuned = searching(0)
    ranker, alone = searching(1)
    by_training = gain(untuned, alone)
    moved = by_training.value != 0 or by_training.error > 0  # where no score moved, the rows say nothing against it
    # An encoder that already knows the task has more to lose than to gain. Halfway, it keeps most of both
    # (Wortsman et al., 2022). Any other head on the encoder would be spoilt by the move.
    if len(tasks) == 1 and record.head.apart and moved and not by_training.is_clear:
        task_type.tuned = 0.5
        ranker, alone = searching(0.5)
        if value(alone) < value(untuned) + LEAST_GAIN:
            task_type.tuned = 0.0
            ranker = published
            alone = untuned
        kept = (
            "the trained weights are averaged with the original ones"
            if task_type.tuned
            else "the encoder is kept as it was"
        )
        context.callback.note(f"{task.name}: training gave no clear gain on the dev rows, so {kept}.")
    record.rivals = {"untuned": score(task_type, untuned, targets), "vectors": score(task_type, alone, targets)}

    mixes = [ranker.found(weight) for weight in WORDS]
    best = _best([value(collection.ranks(mix)) for mix in mixes])
    task_type.words = WORDS[best]
    hits = mixes[best]
    if not record.head.apart:
        scores = ranker.reranked(hits)
        mixes = [hits.plus(weight * scores) for weight in RERANKER]
        best = _best([value(collection.ranks(mix)) for mix in mixes])
        if gain(collection.ranks(hits), collection.ranks(mixes[best])).is_clear:  # it makes a search far dearer
            task_type.reranker = RERANKER[best]
            hits = mixes[best]
        else:
            context.callback.note(f"{task.name}: the reranker gave no clear gain on the dev rows, so it is not used.")
    outputs = collection.outputs(ranker, hits)
    record.type = task_type
    record.corpus_size = len(collection.corpus)
    record.baseline = bm25(outputs, targets)
    return outputs


def drawn_back(context: Context, tasks: list[str], weights: Arrays) -> Arrays:
    """The weights with only as much of training, or of a refit, as the dev rows chose to keep."""
    task_type = context.records[tasks[0]].type
    if isinstance(task_type, Retrieval) and task_type.tuned < 1:
        return _between(_first_weights(context, tasks), weights, task_type.tuned)
    return weights


def _first_weights(context: Context, tasks: list[str]) -> Arrays:
    """The weights that training set out from, less the heads and whatever was drawn at random.

    A new adapter starts with no effect because its way back up is zero, so that is all that there is to draw back.
    """
    network = context.network(tasks)
    for parameter in network.adapters.parameters():
        parameter.data.zero_()
    load_start(network, context.plan.start)
    first = {}
    for name, array in network.arrays().items():
        drawn = name.startswith("adapters.") and ".up." not in name and not array.any()
        if not drawn and not name.startswith("heads."):
            first[name] = array
    return first


def _between(start: Arrays, end: Arrays, share: float) -> Arrays:
    if share in (0, 1):
        return end if share else end | start
    return end | {name: (array + share * (end[name] - array)).astype(array.dtype) for name, array in start.items()}


def _best(values: list[float]) -> int:
    """The place of the best value once each is averaged with its neighbours, since few rows make a ragged curve.

    It is the first, for no weight at all, unless it beats that.
    """
    best = int(np.convolve(np.pad(values, 1, "edge"), [1, 2, 1], "valid").argmax())
    return best if values[best] >= values[0] + LEAST_GAIN else 0
