"""Scoring a network in training, on the dev rows and on a sample of the training rows."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from tercet.data.rows import Rows
from tercet.data.shared import SharedRows
from tercet.data.task import TaskData
from tercet.inference.encoders import by_row
from tercet.metrics.calibration import tuned
from tercet.metrics.scores import lower_is_better, metric, outputs_for, score
from tercet.model.network import Network
from tercet.neighbours.passages import cutter
from tercet.neighbours.ranker import ANSWER, Collection
from tercet.runs.manifest import Scores
from tercet.training.context import Context

TRAIN_SAMPLE = 256
# The texts that a search ranks beside its dev rows' answers after each epoch. That is enough to tell epochs apart.
EPOCH_OTHERS = 1000


@dataclass
class EvalResult:
    """How the model does at the end of an epoch."""

    score: float | None  # higher is better; None if there are no dev rows
    dev: dict[str, Scores]  # each task's main metric comes first
    train: dict[str, Scores]
    outputs: dict[str, np.ndarray]  # on the dev rows


class Evaluator:
    def __init__(self, context: Context, network: Network, groups: list[list[TaskData]], frozen: bool) -> None:
        self.context, self.network, self.frozen = context, network, frozen
        groups = [[task for task in group if len(task.dev) and not task.settings.auxiliary] for group in groups]
        groups = [group for group in groups if group]
        self.tasks = [task for group in groups for task in group]
        self.units = {task.name: task.dev.units() for task in self.tasks}
        own = {task.name: task.train for task in context.plan.tasks}  # without the guesses of self-training
        self.samples = {t.name: own[t.name].sampled(min(TRAIN_SAMPLE, max(len(t.dev), 32))) for t in self.tasks}
        self.on_dev = [self._predictor(tasks, [task.dev for task in tasks], torch.float32) for tasks in groups]
        # Only the dev outputs are kept, and so must be exactly the predictor's.
        self.on_train = [self._predictor(each, [self.samples[t.name] for t in each], context.dtype) for each in groups]

    def __call__(self) -> EvalResult:
        dev = {name: outputs for predict in self.on_dev for name, outputs in predict().items()}
        train = {name: outputs for predict in self.on_train for name, outputs in predict().items()}
        self.network.train()
        result, values = EvalResult(None, {}, {}, dev), []
        for task in self.tasks:
            if not np.isfinite(dev[task.name]).all():
                return result
            name = self.context.records[task.name].metric
            outputs = dev[task.name]
            task_type, decided = tuned(task.type, name, outputs, task.dev.targets, self.units[task.name])
            scores = score(task_type, outputs, task.dev.targets, decided)
            result.dev[task.name] = dict(sorted(scores.items(), key=lambda entry: entry[0] != name))
            result.train[task.name] = score(task_type, train[task.name], self.samples[task.name].targets)
            value = metric(task_type, name, outputs_for(name, outputs, decided), task.dev.targets)
            # An error counts in standard deviations, so that its unit does not drown the other tasks' scores.
            values.append(-value / task_type.unit if lower_is_better(name) else value)
        result.score = float(np.mean(values)) if values else None
        return result

    def _predictor(
        self, tasks: list[TaskData], parts: list[Rows], dtype: torch.dtype
    ) -> Callable[[], dict[str, np.ndarray]]:
        """A call that gives each task's outputs on its part."""
        context, network, names = self.context, self.network, [task.name for task in tasks]
        if tasks[0].settings.retrieval:  # by the vectors alone: the words' weight is chosen at the end
            if parts[0] is tasks[0].dev:
                collection = Collection.of_dev(tasks[0], EPOCH_OTHERS)
            else:
                collection = Collection.of(parts[0], parts[0].inputs.texts[ANSWER].combine_chunks())
            embed = context.embedder(network, names[0], dtype)
            cut = cutter(context.tokenise, context.records[names[0]].tokenization, ANSWER)
            return lambda: {names[0]: collection.ranks(collection.ranker(embed, cut=cut).found(0))}
        rows = SharedRows.of(parts)
        tokens = context.tokens(rows.inputs, names[0])
        vectors = torch.from_numpy(context.vectors(network, names[0], tokens.by_window())) if self.frozen else None

        @torch.no_grad()
        def predict() -> dict[str, np.ndarray]:
            if vectors is None:
                outputs = context.outputs(network, names, tokens, dtype)
            else:
                pooled = vectors.to(context.device).view(-1, network.encoder.hidden)
                outputs = [network.head(name).eval()(pooled).cpu().numpy() for name in names]
                outputs = by_row(tokens, outputs, [bool(task.type.labels) for task in tasks])
            return {name: found[places] for name, found, places in zip(names, outputs, rows.places, strict=True)}

        return predict
