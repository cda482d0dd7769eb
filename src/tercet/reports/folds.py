"""Cross-validation: a prediction for every row, from a model that was not trained on it."""

import warnings
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from tercet.data.groups import near_copy_rows
from tercet.data.rows import Rows, linked
from tercet.data.task import TaskData
from tercet.errors import TercetError
from tercet.recipe.recipe import Recipe
from tercet.recipe.settings import Role, TaskSettings
from tercet.runs.lineage import earlier_runs, published_model
from tercet.runs.manifest import Manifest, Task
from tercet.runs.progress import TrainingProgress


@dataclass
class CrossValidation:
    """One task alone, trained on each fold as the run's plan had it in its last stage."""

    manifest: Manifest
    task: Task
    rows: Rows
    folds: int

    def __post_init__(self) -> None:
        if self.manifest.students:
            raise TercetError("A static student learnt a teacher's answers. Look for suspects in the teacher's run.")
        self.fold = self._assigned()
        stages = self.manifest.stages_of(self.task.name, ("train",))
        if not stages:
            raise TercetError(f"The run does not record how {self.task.name!r} was trained, to repeat it on folds.")
        self.stage = stages[0]
        # Epochs past the best cost time, and only learn wrong labels by heart. One makes up for a fold's fewer rows.
        self.epochs = min(len(self.stage.epochs), self.stage.best_epoch + 1)

    def _assigned(self) -> np.ndarray:
        """Each row's fold. Classes are spread evenly, and a group's rows stay together."""
        from sklearn.model_selection import StratifiedGroupKFold

        # The rows may come from several tables, whose groups were found apart.
        unit = linked(self.rows.units(), near_copy_rows(self.rows.inputs.texts))
        fold = np.zeros(len(self.rows), np.int64)
        levels = self.task.type.strata(self.rows.targets, bands=1)
        if unit.max() + 1 >= self.folds <= np.bincount(levels).max():
            with warnings.catch_warnings(action="ignore", category=UserWarning):  # a rare class misses some folds
                # Its own `shuffle` spoils the stratification in scikit-learn 1.6, so the units are shuffled here.
                shuffled = np.random.default_rng(0).permutation(unit.max() + 1)[unit]
                parts = StratifiedGroupKFold(self.folds).split(levels, levels, shuffled)
                for number, (_, held) in enumerate(parts):
                    fold[held] = number
        if len(np.unique(fold)) < self.folds:
            raise TercetError(f"{self.task.name!r} has too few distinct rows for {self.folds} folds. Lower --folds.")
        return fold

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
        from tercet.plan.resolve import resolve
        from tercet.training.fit import fit

        alone = {"epochs": self.epochs, "pcgrad": False, "schedule": "once", "refit": False, "projected_attention": 0}
        own = {"model": self._start(), "seed": self.manifest.recipe["seed"], "device": device or "auto"}
        recipe, settings = Recipe(**self.stage.settings | alone | own), self._settings()
        for number in range(self.folds):
            held = np.flatnonzero(self.fold == number)
            train = self.rows.take(np.flatnonzero(self.fold != number))
            task_type = self.task.type.fitted(train.targets)
            data = TaskData(self.task.name, settings, task_type, train, self.rows.take(held), [], False, 0)
            with closing(TrainingProgress(brief=True)) as progress:
                run = fit(resolve(recipe, [data]), progress, novelty=False)
            answers = run.rows(data.name)["outputs"]
            if task_type.labels:
                answers = run.manifest.tasks[data.name].type.probabilities(answers)
                answers[task_type.counts(train.targets)[data.dev.targets] == 0] = np.nan
            yield held, answers

    def _settings(self) -> TaskSettings:
        """The task's own, less those that chose its rows, and the regularisers that are too dear to repeat."""
        keys = {key: value for key, value in self.task.settings.items() if key not in TaskSettings.keys_for(Role.DATA)}
        if str(keys["loss"]).startswith("python:"):
            keys["loss"] = None  # a run records only the function's name
        plain = {"smart": "off", "bregman": 0, "old_classes": {}, "truncate": self.task.truncate}
        return TaskSettings(**keys | plain, text=self.task.text, label=[self.task.label])

    def _start(self) -> str:
        """The run's own start or, past any earlier runs that have learnt these rows' labels, what they started from."""
        encoder = self.manifest.encoder
        for run in earlier_runs(encoder):
            if not run.has_learnt(self.rows.fingerprints).any():
                return str(run.folder)
        if name := published_model(encoder):
            return name
        raise TercetError(
            f"The folds start from the model that this run first came from, and {encoder.origin or encoder.name} no"
            " longer leads to it. Train afresh to check these rows."
        )
