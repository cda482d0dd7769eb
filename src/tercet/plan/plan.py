"""A recipe and its data as a plan: which encoders to train, on which tasks, in which stages."""

import copy
from dataclasses import dataclass

from tercet.checkpoints.checkpoint import Checkpoint
from tercet.data.task import TaskData
from tercet.errors import TercetError, suggest
from tercet.metrics.baselines import trivial
from tercet.metrics.scores import main_metric
from tercet.plan.defaults import complete
from tercet.recipe.recipe import Recipe, Stage
from tercet.recipe.settings import FitSettings
from tercet.runs.manifest import Task


@dataclass
class StagePlan:
    name: str
    tasks: list[TaskData]
    settings: FitSettings
    stop_after: int | None = None  # epochs, where a refit repeats a run that stopped early
    keep_last: bool = False  # rather than the best epoch


@dataclass
class MemberPlan:
    seed: int
    stages: list[StagePlan]

    @property
    def tasks(self) -> list[TaskData]:
        """Every task that it has a head for in training. Those that the run keeps come first."""
        every = {task.name: task for stage in reversed(self.stages) for task in stage.tasks}
        return sorted(every.values(), key=lambda task: task.name not in self.kept)

    @property
    def kept(self) -> list[str]:
        """The last stage's tasks. Further training leaves an earlier stage's heads out of date."""
        return [task.name for task in self.stages[-1].tasks if not task.settings.auxiliary]


def plan_members(recipe: Recipe, tasks: list[TaskData], checkpoint: Checkpoint, cpu: bool) -> list[MemberPlan]:
    for stage in recipe.stages:
        _named(recipe, tasks, stage.tasks, "A stage")
    members = []
    for group in _groups(recipe, tasks):
        stages = []
        for stage in recipe.stages or [Stage()]:
            wanted = {task.name for task in _named(recipe, tasks, stage.tasks, "A stage") or tasks}
            if chosen := [task for task in group if task.name in wanted]:
                settings = FitSettings(**_agreed(recipe, chosen) | stage.given(FitSettings))
                rows = max(len(task.train) for task in chosen)
                stages.append(StagePlan("train", chosen, complete(settings, checkpoint.config, rows, cpu)))
        if idle := {task.name for task in group} - {task.name for stage in stages for task in stage.tasks}:
            raise TercetError(f"The task {min(idle)!r} is in no stage. Add it to one, or remove it.")
        if recipe.pretrain_epochs:
            # The first stage's settings, less those that are about labels or about holding the encoder still.
            own = {"epochs": recipe.pretrain_epochs, "schedule": "proportional", "pcgrad": False, "freeze": False}
            if stages[0].settings.freeze:
                own |= {"learning_rate": None, "head_learning_rate": None}
            settings = stages[0].settings.model_copy(update=own | {"patience": None})
            stages.insert(0, StagePlan("pretrain", group, complete(settings, checkpoint.config, 0, cpu)))
        if not MemberPlan(0, stages).kept:
            raise TercetError("An encoder's last stage has only auxiliary tasks, so it would predict nothing.")
        members += [MemberPlan(recipe.seed + number, stages) for number in range(recipe.seeds)]
    return members


def _table(recipe: Recipe, task: TaskData) -> str | None:
    """The name of the `[tasks.NAME]` table that a task came from."""
    return list(recipe.tasks)[task.table] if recipe.tasks else None


def _named(recipe: Recipe, tasks: list[TaskData], names: list[str], who: str) -> list[TaskData]:
    known = [task.name for task in tasks]
    for name in names:
        if name not in known and name not in recipe.tasks:
            raise TercetError(f"{who} names the task {name!r}, which the recipe lacks. {suggest(name, known)}")
    return [task for task in tasks if task.name in names or _table(recipe, task) in names]


def _groups(recipe: Recipe, tasks: list[TaskData]) -> list[list[TaskData]]:
    if isinstance(recipe.groups, str):
        return [tasks] if recipe.groups == "together" else [[task] for task in tasks]
    groups = [_named(recipe, tasks, names, "`groups`") for names in recipe.groups if names]
    placed = [task.name for group in groups for task in group]
    for task in tasks:
        if placed.count(task.name) != 1:
            raise TercetError(
                f"`groups` must name every task once, and has {task.name!r} {placed.count(task.name)} times."
            )
    return groups


def _agreed(recipe: Recipe, tasks: list[TaskData]) -> dict[str, object]:
    """The encoder's settings: the recipe's, and over them what its tasks ask for."""
    asked: dict[str, tuple[str, object]] = {}
    for task in tasks:
        table = _table(recipe, task)
        for key, value in (recipe.tasks[table].given(FitSettings) if table else {}).items():
            other, earlier = asked.setdefault(key, (task.name, value))
            if earlier != value:
                raise TercetError(
                    f"{other!r} and {task.name!r} share an encoder, but set {key} to {earlier!r} and {value!r}."
                    ' Make them agree, or set groups = "apart".'
                )
    return recipe.given(FitSettings) | {key: value for key, (_, value) in asked.items()}


def describe_task(task: TaskData, checkpoint: Checkpoint, pooling: str) -> Task:
    """What the run will record of a task, but for its scores."""
    settings = task.settings
    pair = settings.pair if settings.pair and len(task.train.texts) == 2 else "cross"
    return Task(
        name=task.name,
        text=settings.text,
        label=settings.label[0],
        kind=copy.deepcopy(task.kind),  # calibration changes it, and other runs may share the data
        metric=main_metric(task.kind, task.train.targets, settings.metric),
        max_length=checkpoint.limit(settings.max_length),
        cleanup=settings.cleanup,
        pooling=pooling,
        pair=pair,
        cosine_scale=settings.cosine_scale,
        token_types=settings.token_types,
        single_logit=task.kind.name == "classification" and (settings.loss == "bce" or "cosine" in pair),
        scale_scores=settings.scale_scores,
        sources=task.sources,
        split=task.split,
        train_rows=len(task.train),
        dev_rows=len(task.dev),
        baseline=trivial(task.kind, task.train.targets, task.dev.targets),
    )
