"""A variant as trials: one for each encoder and seed, named by a hash of all that decides its result."""

import hashlib
import json
from dataclasses import dataclass
from typing import Any

from tercet import __version__
from tercet.checkpoints.checkpoint import Checkpoint
from tercet.data.task import TaskData
from tercet.metrics.intervals import row_shifts
from tercet.metrics.scores import metric
from tercet.recipe.recipe import Recipe
from tercet.recipe.settings import ReadSettings, RunSettings
from tercet.reporting.result import Result, TaskResult
from tercet.runs.run import Run
from tercet.runs.study_folder import Trial, TrialTask
from tercet.runs.watcher import Watcher
from tercet.workflows.context import TokenCache
from tercet.workflows.fit import Fit
from tercet.workflows.plan import MemberPlan
from tercet.workflows.study_data import StudyData
from tercet.workflows.train import INCIDENTAL

# Keys whose effect is hashed in their place: the rows that they choose, the weights, or the plan of the encoders.
BY_EFFECT = {"text", "label", "group", "dev_fraction", "max_rows", "max_dev_rows", "extra", "balance"}
BY_EFFECT |= {*ReadSettings.model_fields, "pooling", "metric", "max_length"}
BY_EFFECT |= {"model", "seed", "data_seed", "groups", "refit", "precision"}


@dataclass
class Job:
    """A trial that is yet to be looked up or trained."""

    key: str
    variant: str
    seed: int
    recipe: Recipe
    tasks: list[str]
    reusable: bool  # nothing can tell whether a Python loss has changed
    rows: int  # a measure of the work


class Trials:
    def __init__(self, data: StudyData) -> None:
        self.data = data
        self.tokens: TokenCache = {}
        self.checkpoints: dict[str, str] = {}

    def plan(self, variant: str, recipe: Recipe, seeds: list[int], watcher: Watcher) -> list[Job]:
        """The variant's jobs. A recipe that makes no sense is refused here."""
        fit = Fit(recipe, self.data.tasks(recipe), watcher, cache=self.tokens)
        jobs = []
        for member in {tuple(member.kept): member for member in fit.members}.values():
            reusable = not any(callable(task.settings.loss) for task in member.tasks)
            identity = self._identity(fit, member) | ({} if reusable else {"variant": variant})
            rows = sum(
                (stage.settings.epochs or 1) * len(task.train) for stage in member.stages for task in stage.tasks
            )
            for seed in seeds:
                # An ensemble takes several seeds in a row, and no two of its runs may share one.
                first = (recipe.seed + seed * recipe.seeds) % 2**31
                key = _hash(identity | {"seed": first})[:20]
                jobs.append(
                    Job(key, variant, seed, recipe.model_copy(update={"seed": first}), member.kept, reusable, rows)
                )
        return jobs

    def train(self, job: Job, watcher: Watcher) -> tuple[Trial, Run]:
        fit = Fit(job.recipe, self.data.tasks(job.recipe), watcher, cache=self.tokens)
        # An encoder's training depends on its own tasks alone, so the recipe's others can be left out.
        fit.members = [member for member in fit.members if member.kept == job.tasks]
        fit.tasks = [task for task in fit.tasks if any(task is own for own in fit.members[0].tasks)]
        run = fit.run()
        facts = run.manifest.model_dump(include={"device", "precision", "seconds", "versions", "members"})
        tasks = {task.name: self._scored(task, run) for task in fit.tasks if task.name in job.tasks}
        return Trial(seed=job.recipe.seed, model=run.manifest.encoder.name, tasks=tasks, **facts), run

    def _scored(self, task: TaskData, run: Run) -> TrialTask:
        record, rows = run.manifest.tasks[task.name], run.rows(task.name)
        scoring = record.kind, record.metric, rows["outputs"], rows["targets"]
        result = TaskResult.of(record, rows["outputs"], rows["targets"], record.baseline)
        return TrialTask(
            metric=record.metric,
            labels=getattr(record.kind, "labels", []),
            rows=len(task.dev),
            dev_hash=self.data.hash(task, task.dev),
            scores=record.scores | {record.metric: metric(*scoring)},
            train_scores=record.train_scores,
            trivial=record.baseline,
            shifts=row_shifts(*scoring).tolist(),
            warnings=Result({task.name: result}).warnings(),
        )

    def _identity(self, fit: Fit, member: MemberPlan) -> dict[str, Any]:
        context, tables = fit.context, [task.table for task in member.tasks]
        return {
            "version": __version__,
            "checkpoint": self._checkpoint(context.checkpoint),
            "arithmetic": [context.device.type, str(context.dtype)],
            "refit": fit.refit,
            "run": _deciding({key: getattr(context.recipe, key) for key in RunSettings.model_fields}),
            "tasks": [self._task(fit, task) | {"table": tables.index(task.table)} for task in member.tasks],
            "stages": [
                [stage.name, [task.name for task in stage.tasks], _deciding(dict(stage.settings))]
                for stage in member.stages
            ],
        }

    def _task(self, fit: Fit, task: TaskData) -> dict[str, Any]:
        keys = _deciding(dict(task.settings))
        idle = ["pair", "cosine_scale", "token_types"] if len(task.train.texts) == 1 else []
        idle += ["smart_weight", "smart_radius"] if task.settings.smart == "off" else []
        resolved = fit.context.records[task.name].model_dump(include={"name", "pooling", "metric", "max_length"})
        rows = {"train": self.data.hash(task, task.train), "dev": self.data.hash(task, task.dev)}
        return {key: value for key, value in keys.items() if key not in idle} | resolved | rows

    def _checkpoint(self, checkpoint: Checkpoint) -> str:
        if checkpoint.name not in self.checkpoints:
            self.checkpoints[checkpoint.name] = _hash([checkpoint.digest(), checkpoint.tokenizer_json])
        return self.checkpoints[checkpoint.name]


def _deciding(keys: dict[str, Any]) -> dict[str, Any]:
    kept = {key: value for key, value in keys.items() if key not in INCIDENTAL | BY_EFFECT and value is not None}
    return {key: "python" if callable(value) else value for key, value in kept.items()}


def _hash(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
