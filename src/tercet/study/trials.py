"""A study's rows: loaded and hashed once, however many variants learn from them."""

import hashlib
import json
from dataclasses import dataclass, replace
from typing import Any

from tercet import __version__
from tercet.checkpoints.checkpoint import Checkpoint
from tercet.data.load import load_tasks
from tercet.data.task import Rows, TaskData
from tercet.data.task_types import Regression
from tercet.errors import TercetError
from tercet.metrics.intervals import row_shifts
from tercet.metrics.scores import metric
from tercet.plan.plan import MemberPlan
from tercet.recipe.recipe import Recipe, is_file_list
from tercet.recipe.settings import ReadSettings, RunSettings, Settings
from tercet.runs.callbacks import Callback
from tercet.runs.result import Result, TaskResult
from tercet.runs.run import Run
from tercet.study.folder import Trial, TrialTask
from tercet.training.context import TokenCache
from tercet.training.fit import Fit
from tercet.workflows.train import INCIDENTAL

# Keys known to leave a task's rows as they are. Any other key gets its own loading, which is safe.
LEARNING = {
    *("max_length", "cleanup", "metric", "pooling", "pair", "cosine_scale", "token_types", "head_dropout"),
    *("head_dropout_twice", "probe", "loss", "reduction", "scale_scores", "weight", "class_weights", "smart"),
    *("smart_weight", "smart_radius", "bregman"),
}


class StudyData:
    def __init__(self) -> None:
        self.loaded: dict[str, list[TaskData]] = {}
        self.hashes: dict[int, tuple[Rows, str]] = {}  # holding the rows keeps their id from being used again

    def tasks(self, recipe: Recipe) -> list[TaskData]:
        """What `load_tasks` would give."""
        settings = recipe.task_settings()
        tables: dict[str, list[Any]] = {}  # tasks on one table share a split, so they are loaded together
        for name, own in settings.items():
            tables.setdefault(repr(_source(own.train)), []).append(name)
        tasks = []
        for names in tables.values():
            key = repr([recipe.data_seed, *((name, _row_keys(settings[name])) for name in names)])
            if key not in self.loaded:
                own_tasks = {name: task for name, task in recipe.tasks.items() if name in names}
                self.loaded[key] = load_tasks(recipe.model_copy(update={"tasks": own_tasks}))
            for task in self.loaded[key]:
                name = names[task.table]
                learning = {key: value for key, value in settings[name].given().items() if key in LEARNING}
                columns = {key: value for key, value in task.settings.given().items() if key not in LEARNING}
                own = type(task.settings)(**columns | learning)
                tasks.append(replace(task, settings=own, table=list(settings).index(name)))
        if len({task.name for task in tasks}) < len(tasks):
            raise TercetError("Two tasks would have the same name. Give each label once, or name the tasks apart.")
        return sorted(tasks, key=lambda task: task.table)

    def hash(self, task: TaskData, rows: Rows) -> str:
        """Of the texts and targets in order, and of what the targets stand for."""
        if id(rows) not in self.hashes:
            digest = hashlib.sha256(rows.targets.tobytes())
            digest.update(json.dumps([] if isinstance(task.kind, Regression) else task.kind.labels).encode())
            for column in rows.texts:
                for start in range(0, len(column), 1 << 16):
                    digest.update(json.dumps(column[start : start + (1 << 16)].to_pylist()).encode())
            self.hashes[id(rows)] = rows, digest.hexdigest()
        return self.hashes[id(rows)][1]


def _source(source: Any) -> Any:
    return source if isinstance(source, str | None) or is_file_list(source) else id(source)


def _row_keys(settings: Settings) -> dict[str, Any]:
    keys = {key: value for key, value in settings if key not in LEARNING}
    keys |= {key: _source(keys[key]) for key in ("train", "dev") if key in keys}
    return keys | {"extra": [_row_keys(extra) for extra in keys.get("extra", [])]}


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

    def plan(self, variant: str, recipe: Recipe, seeds: list[int], callback: Callback) -> list[Job]:
        """The variant's jobs. A recipe that makes no sense is refused here."""
        fit = Fit(recipe, self.data.tasks(recipe), callback, cache=self.tokens)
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

    def train(self, job: Job, callback: Callback) -> tuple[Trial, Run]:
        fit = Fit(job.recipe, self.data.tasks(job.recipe), callback, cache=self.tokens)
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
