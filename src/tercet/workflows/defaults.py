"""The settings of training that a user left open, worked out from the encoder and the size of the data."""

import math
from typing import TypeVar

from tercet.checkpoints.architecture import Config
from tercet.data.task import TaskData
from tercet.recipe.recipe import Recipe
from tercet.recipe.settings import FitSettings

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
