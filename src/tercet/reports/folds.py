"""Cross-validation: a prediction for every row, from a model that was not trained on it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from tercet.data import split
from tercet.data.identity import fingerprints
from tercet.data.task import Rows, TaskData
from tercet.data.task_types import Multiclass, Regression
from tercet.errors import TercetError
from tercet.recipe.recipe import Recipe
from tercet.recipe.settings import TaskSettings
from tercet.runs.manifest import History, Manifest, Task
from tercet.runs.progress import Progress
from tercet.runs.sources import task_keys

# The keys of a task that shape what it learns. The rest chose its rows, or are regularisers too dear to repeat.
LEARNING = ["max_length", "cleanup", "metric", "pooling", "pair", "cosine_scale", "token_types", "scale_scores"]
LEARNING += ["head_dropout", "probe", "loss", "class_weights"]


class _Quiet(Progress):
    """The fold's bar and warnings, without a line for every epoch."""

    def note(self, message: str) -> None:
        pass


@dataclass
class CrossValidation:
    """One task alone, trained on each fold with the settings of the run's last stage."""

    manifest: Manifest
    task: Task
    rows: Rows
    folds: int

    def __post_init__(self) -> None:
        self.fold = self._assigned()
        if len(np.unique(self.fold)) < self.folds:
            raise TercetError(f"{self.task.name!r} has too few distinct rows for {self.folds} folds. Lower --folds.")
        stages = self.manifest.stages_of(self.task.name)
        if not stages:
            raise TercetError(f"The run does not record how {self.task.name!r} was trained, to repeat it on folds.")
        self.stage: History = stages[0]
        # Epochs past the best cost time, and only learn wrong labels by heart. One makes up for a fold's fewer rows.
        self.epochs = min(len(self.stage.epochs), self.stage.best_epoch + 1)

    def _assigned(self) -> np.ndarray:
        """Each row's fold. Classes are spread evenly, and the copies of a text stay together."""
        unit = split.units(fingerprints(self.rows.texts), None)
        first = np.unique(unit, return_index=True)[1]
        levels = np.zeros(len(first)) if isinstance(self.task.kind, Regression) else self.rows.targets[first]
        order = np.lexsort([np.random.default_rng(0).permutation(len(first)), levels])
        return (np.argsort(order) % self.folds)[unit]

    def seconds(self) -> float:
        """The time to expect on the run's own hardware."""
        settings, epochs = self.stage.settings, self.epochs
        learnt = epochs * len(self.rows) * (self.folds - 1)
        if settings["max_steps"]:
            learnt = min(learnt, self.folds * settings["max_steps"] * settings["batch_size"] * settings["accumulate"])
        scored = epochs * len(self.rows) / 2  # a row is scored in about half the time that it is learnt in
        return (learnt + scored) * self.stage.seconds / max(1, self.stage.rows)

    def answers(self, device: str | None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each fold, its rows and their probabilities or scores: NaN where training had none of the row's class."""
        from tercet.training.fit import Fit

        recipe, settings = self._recipe(device), self._settings()
        for number in range(self.folds):
            held = np.flatnonzero(self.fold == number)
            train = self.rows.take(np.flatnonzero(self.fold != number))
            kind = (
                Regression.of(train.targets)
                if isinstance(self.task.kind, Regression)
                else Multiclass(self.task.kind.labels)
            )
            data = TaskData(self.task.name, settings, kind, train, self.rows.take(held), [], True, 0)
            callback = _Quiet()
            try:
                run = Fit(recipe, [data], callback).run()
            finally:
                callback.close()
            answers, fitted = run.rows(data.name)["outputs"], run.manifest.tasks[data.name].kind
            if isinstance(kind, Multiclass):
                answers = fitted.probabilities(answers)
                answers[kind.counts(train.targets)[data.dev.targets] == 0] = np.nan
            yield held, answers

    def _recipe(self, device: str | None) -> Recipe:
        keys = self.stage.settings | {"epochs": self.epochs, "pcgrad": False, "schedule": "once"}
        saved = self.manifest.recipe
        return Recipe(**keys, model=saved["model"], seed=saved["seed"], refit=False, device=device or "auto")

    def _settings(self) -> TaskSettings:
        known: dict[str, Any] = task_keys(self.manifest.recipe, self.task) | dict(self.task)
        keys = {key: known[key] for key in LEARNING}
        if str(keys["loss"]).startswith("python:"):
            keys["loss"] = None  # a run records only the function's name
        return TaskSettings(**keys, text=self.task.text, label=[self.task.label])
