"""A study's variants as trials: one for each encoder and seed, named by a hash of its plan."""

import hashlib
import json
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

from tercet import __version__
from tercet.data.load import load_tasks
from tercet.data.task import TaskData
from tercet.errors import TercetError, suggest
from tercet.metrics.intervals import Groups
from tercet.metrics.scores import metric, outputs_for
from tercet.plan.plan import Plan
from tercet.plan.start import with_earlier_features
from tercet.recipe.recipe import TABLE_KEYS, Recipe, source_key
from tercet.recipe.settings import Role, TaskSettings
from tercet.runs.progress import TrainingProgress
from tercet.runs.result import Result, TaskResult
from tercet.runs.run import Run
from tercet.study.folder import Trial, TrialTask
from tercet.study.results import OVERALL
from tercet.study.spec import Design, blaming


@dataclass
class Job:
    """A trial that is yet to be looked up or trained."""

    variant: str
    seed: int
    plan: Plan
    key: str

    @property
    def tasks(self) -> list[str]:
        return self.plan.members[0].kept

    @property
    def rows(self) -> int:
        """A measure of the work."""
        return sum((s.settings.epochs or 1) * len(task.train) for s in self.plan.members[0].stages for task in s.tasks)


def reusable(plan: Plan) -> bool:
    """Nothing can tell whether a Python loss has changed."""
    return not any(callable(task.settings.loss) for task in plan.tasks)


class Trials:
    """Rows are loaded and tokenised once, however many variants learn from them."""

    def __init__(self) -> None:
        self.progress = TrainingProgress()
        self.loaded: dict[str, list[TaskData]] = {}
        self.tokens: dict[Any, Any] = {}

    def plan(self, design: Design) -> list[Job]:
        """Check every variant, its data first: bad input should not wait for torch to load."""
        tasks = {}
        for name, variant in design.variants.items():
            with blaming(name):
                tasks[name] = self._tasks(variant.recipe)
                for task in tasks[name]:
                    if not len(task.dev) and not task.settings.auxiliary:
                        raise TercetError(f'{task.name!r} has no dev rows to be compared on. Add: dev = "FILE"')
                known = {OVERALL, *design.task_names, *(task.name for task in tasks[name])}
                unknown = [task_name for task_name in variant.published if task_name not in known]
                if unknown:
                    raise TercetError(
                        f"`published` names {unknown[0]!r}, which is no task. {suggest(unknown[0], known)}"
                    )
            for warning in (warning for task in tasks[name] for warning in task.warnings):
                self.progress.warn(warning)

        from tercet.plan.resolve import resolve

        jobs = []
        for name, variant in design.variants.items():
            with blaming(name):
                whole = resolve(variant.recipe, tasks[name], self.progress)
            for kept in dict.fromkeys(tuple(member.kept) for member in whole.members):
                plan = whole.alone(list(kept))
                identity = [__version__, plan.identity(free=Role.OUTPUT), reusable(plan) or name]
                for seed in design.seeds:
                    # An ensemble takes several seeds in a row, and no two of its runs may share one.
                    first = (plan.settings.seed + seed * plan.settings.seeds) % 2**31
                    key = hashlib.sha256(json.dumps([identity, first], sort_keys=True).encode()).hexdigest()[:20]
                    jobs.append(Job(name, seed, plan.seeded(first), key))
        return jobs

    def train(self, job: Job, weights: bool) -> tuple[Trial, Run]:
        from tercet.training.fit import fit

        with closing(self.progress):
            plan = job.plan if weights else job.plan.without_refit()
            run = fit(plan, self.progress, cache=self.tokens, novelty=weights)
        facts = run.manifest.model_dump(include=set(Trial.model_fields) - {"tasks"})
        tasks = {task.name: _scored(task, run) for task in job.plan.tasks if task.name in job.tasks}
        return Trial(seed=job.plan.settings.seed, model=run.manifest.encoder.name, tasks=tasks, **facts), run

    def _tasks(self, recipe: Recipe) -> list[TaskData]:
        """What `load_tasks` would give."""
        recipe = with_earlier_features(recipe)
        settings = recipe.task_settings()
        data_keys = TaskSettings.keys_for(Role.DATA)
        tables: dict[str, list[Any]] = {}  # tasks on one table share a split, so they are loaded together
        for name, own in settings.items():
            tables.setdefault(repr(source_key(own.train)), []).append(name)
        tasks = []
        for names in tables.values():
            key = repr([recipe.data_seed, *((name, _row_keys(settings[name].pick(Role.DATA))) for name in names)])
            if key not in self.loaded:
                own_tasks = {name: task for name, task in recipe.tasks.items() if name in names}
                self.loaded[key] = load_tasks(recipe.model_copy(update={"tasks": own_tasks}))
            for task in self.loaded[key]:
                name = names[task.table]
                own = settings[name].model_copy(update={key: getattr(task.settings, key) for key in data_keys})
                tasks.append(replace(task, settings=own, table=list(settings).index(name)))
        if len({task.name for task in tasks}) < len(tasks):
            raise TercetError("Two tasks would have the same name. Give each label once, or name the tasks apart.")
        return sorted(tasks, key=lambda task: task.table)


def _row_keys(keys: dict[str, Any]) -> dict[str, Any]:
    sources = {key: source_key(keys.get(key)) for key in TABLE_KEYS}
    return keys | sources | {"extra": [_row_keys(dict(extra)) for extra in keys.get("extra", [])]}


def _dev_hash(task: TaskData) -> str:
    """The same in whatever order a variant lists its classes."""
    places = {label: place for place, label in enumerate(sorted(task.type.labels))}
    rows = task.dev.with_targets(task.type.renumbered(task.dev.targets, [places[label] for label in task.type.labels]))
    return rows.digest(list(places))


def _scored(task: TaskData, run: Run) -> TrialTask:
    record = run.manifest.tasks[task.name]
    rows = run.rows(task.name)
    outputs = outputs_for(record.metric, rows["outputs"], rows.get("decided"))
    scoring = record.type, record.metric, outputs, rows["targets"]
    result = TaskResult.on_dev(record, rows)
    groups = Groups.of(record.type, rows["targets"], rows["groups"])
    return TrialTask(
        metric=record.metric,
        labels=record.type.labels,
        rows=len(task.dev),
        dev_hash=_dev_hash(task),
        scores=record.scores | {record.metric: metric(*scoring)},
        train_scores=record.train_scores,
        trivial=record.baseline,
        shifts=groups.shifts(record.metric, outputs).tolist(),
        effective_rows=groups.effective,
        flip=groups.flip(record.metric),
        warnings=Result({task.name: result}).warnings(),
    )
