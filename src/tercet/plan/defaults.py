"""The settings of training that a user left open, worked out from the encoder and the size of the data."""

import math
from dataclasses import replace
from typing import TypeVar

import numpy as np

from tercet.checkpoints.architecture import Config, architecture
from tercet.checkpoints.checkpoint import Checkpoint
from tercet.data.sampling import sample
from tercet.data.task import TaskData
from tercet.data.task_types import Multilabel, Regression
from tercet.inference.model import Model
from tercet.inference.pretrained import pretrained_run
from tercet.inference.ranks import ALONE
from tercet.recipe.recipe import Recipe
from tercet.recipe.settings import FitSettings
from tercet.runs.callbacks import Callback

T = TypeVar("T")
EPOCHS = {2000: 4, 20_000: 3, math.inf: 2}  # up to so many rows
RATES = {512: 1e-4, 768: 3e-5, math.inf: 1.5e-5}  # up to so wide an encoder
HEAD_RATE, FROZEN_EPOCHS, PATIENCE = 1e-3, 20, 2
REFIT_ROWS = 2000


def complete(settings: FitSettings, config: Config, rows: int, cpu: bool) -> FitSettings:
    """`rows` is the size of the largest task."""
    hidden = config.get("hidden_size") or config.get("dim") or 768
    derived = {
        "batch_size": 16 if rows < 3000 else 32,
        "epochs": FROZEN_EPOCHS if settings.freeze else _up_to(EPOCHS, rows),
        "patience": None if settings.epochs else PATIENCE,
        "learning_rate": HEAD_RATE if settings.freeze else _up_to(RATES, hidden),
        "head_learning_rate": settings.learning_rate or HEAD_RATE,  # a rate that the user set holds for everything
        "max_tokens": 2048 if cpu else 16_384,
        "attention_dropout": settings.dropout,
    }
    return settings.model_copy(update={key: value for key, value in derived.items() if getattr(settings, key) is None})


def wants_refit(recipe: Recipe, tasks: list[TaskData]) -> bool:
    """A small table cannot spare the rows of an automatic split. A user's own dev rows are never learnt unasked,
    and a user who set the length of training gets no more than that."""
    if recipe.refit is not None:
        return recipe.refit
    tables: list[FitSettings] = [recipe, *recipe.tasks.values(), *recipe.stages]
    length_set = any(table.epochs or table.max_steps or table.patience for table in tables)
    small = all(task.split and len(task.train) <= REFIT_ROWS and not task.settings.max_rows for task in tasks)
    return small and not length_set


def _up_to(table: dict[float, T], size: int) -> T:
    return next(value for most, value in table.items() if size <= most)


# A cross-encoder must learn from scratch to compare two texts, which takes thousands of pairs.
# Up to so many, a cosine that agrees with the label so closely does better.
AGREEMENTS = {500: 0.25, 2000: 0.5}
SAMPLE = 256
PROBE_CLASSES = 1000  # a probe's memory grows with the square of their number


def complete_head(task: TaskData, checkpoint: Checkpoint, device: str, callback: Callback) -> TaskData:
    settings, pair = task.settings, task.settings.pair or "cross"
    if settings.pair is None and _could_use_cosine(task, checkpoint):
        agreement = _cosine_agreement(task, checkpoint, device)
        close = any(len(task.train) <= rows and agreement >= least for rows, least in AGREEMENTS.items())
        # Three standard errors, and what each further class adds by chance.
        if close and agreement**2 * len(task.train) > 9 + max(task.kind.size - 2, 0):
            pair = "cosine" if task.kind.size <= 2 else "difference"
            callback.note(
                f"{task.name}: with few pairs, and an untrained cosine that already follows the label"
                f" (r = {agreement:.2f}), texts are encoded apart, with pair={pair}."
                " To cross-encode them, --set pair=cross."
            )
    suits_probe = (len(task.train.texts) == 1 or pair == "difference") and task.kind.size <= PROBE_CLASSES
    probe = suits_probe if settings.probe is None else settings.probe
    return replace(task, settings=settings.model_copy(update={"pair": pair, "probe": probe}))


def _could_use_cosine(task: TaskData, checkpoint: Checkpoint) -> bool:
    few_pairs = len(task.train.texts) == 2 and len(task.train) <= max(AGREEMENTS)
    published = checkpoint.sentence_model and not checkpoint.run and architecture(checkpoint.config) is not None
    meant_for_cross = not task.settings.token_types or task.settings.head_dropout_twice
    return not isinstance(task.kind, Multilabel) and few_pairs and published and not meant_for_cross


def _cosine_agreement(task: TaskData, checkpoint: Checkpoint, device: str) -> float:
    """How closely the published encoder's cosine follows the target, in either direction."""
    rows = task.train.take(sample(len(task.train), SAMPLE))
    model = Model(pretrained_run(checkpoint), device, ranks=ALONE)
    a, b = (model.predictor.vectors(model.task().name, column) for column in rows.texts)
    cosines = (a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)
    values = rows.targets
    if not isinstance(task.kind, Regression):  # classes have no order, so each stands at its mean cosine
        values = np.bincount(values, cosines)[values] / np.bincount(values)[values]
    return abs(float(np.corrcoef(cosines, values)[0, 1])) if cosines.std() and values.std() else 0.0
