"""The plan of a run. Training executes it, the run stores it, and resuming and studies compare its identity."""

from __future__ import annotations

import copy
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from tercet.data.task import TaskData
from tercet.metrics.baselines import trivial
from tercet.plan.start import Start
from tercet.recipe.heads import head_named
from tercet.recipe.recipe import Recipe, as_json
from tercet.recipe.settings import FitSettings, Role, RunSettings
from tercet.runs.manifest import EncoderRecord, Task

CONTINUED_EPOCHS = 3


@dataclass(frozen=True)
class StagePlan:
    name: str  # "pretrain", "train", "self-train" or "refit"
    tasks: tuple[TaskData, ...]
    settings: FitSettings
    keep: Literal["best", "last"]  # which epoch's weights
    stop_after: int | None = None  # epochs, where a refit repeats a run that stopped early
    guesses: bool = False  # it also learns the network's guesses for its tasks' unlabelled rows


@dataclass(frozen=True)
class MemberPlan:
    seed: int
    stages: tuple[StagePlan, ...]

    @property
    def tasks(self) -> list[TaskData]:
        """Every task that it has a head for in training. Those that the run keeps come first."""
        every = {task.name: task for stage in reversed(self.stages) for task in stage.tasks}
        return sorted(every.values(), key=lambda task: task.name not in self.kept)

    @property
    def kept(self) -> list[str]:
        """The last stage's tasks. Further training leaves an earlier stage's heads out of date."""
        return [task.name for task in self.stages[-1].tasks if not task.settings.auxiliary]

    def refitted(self, epochs: list[int]) -> MemberPlan:
        """The same training with the dev rows added, each stage for as many epochs as were kept without them.

        One that was undone kept none.
        """
        stages = []
        for stage, count in zip(self.stages, epochs, strict=True):
            name = stage.name if stage.name == "pretrain" else "refit"
            tasks = tuple(task.with_dev_rows() for task in stage.tasks)
            if count:
                stages.append(replace(stage, name=name, tasks=tasks, keep="last", stop_after=count))
        return MemberPlan(self.seed, tuple(stages))

    def continued(self) -> MemberPlan:
        """A short stage on the dev rows, to follow the last. As many training rows keep it from forgetting them."""
        last = self.stages[-1]
        settings = last.settings.model_copy(update={"epochs": CONTINUED_EPOCHS, "patience": None})
        kept = [task for task in last.tasks if task.name in self.kept]
        most = max(len(task.dev) for task in kept)  # a task with none must still follow the encoder as it moves
        tasks = tuple(task.sampled(len(task.dev) or most).with_dev_rows() for task in kept)
        return MemberPlan(self.seed, (StagePlan("refit", tasks, settings, "last"),))


@dataclass(frozen=True)
class Plan:
    """Nothing in it is left to work out: `None` in a setting means none, as in no `max_steps`."""

    recipe: Recipe  # as written, and only for the record
    settings: RunSettings
    start: Start
    encoder: EncoderRecord
    tasks: tuple[TaskData, ...]
    members: tuple[MemberPlan, ...]

    def alone(self, kept: list[str]) -> Plan:
        """The part that trains the encoder of these tasks. It depends on no other."""
        members = tuple(member for member in self.members if member.kept == kept)
        names = {task.name for task in members[0].tasks}
        tasks = tuple(task for task in self.tasks if task.name in names)
        return replace(self._with(groups="together"), tasks=tasks, members=members)

    def seeded(self, seed: int) -> Plan:
        """The same rows, trained with another seed."""
        members = tuple(replace(member, seed=member.seed - self.settings.seed + seed) for member in self.members)
        return replace(self._with(seed=seed), members=members, recipe=self.recipe.model_copy(update={"seed": seed}))

    def without_refit(self) -> Plan:
        """It gives the same dev scores, for those who want no model."""
        return self._with(refit=False)

    def _with(self, **keys: Any) -> Plan:
        return replace(self, settings=self.settings.model_copy(update=keys))

    def identity(self, free: Role) -> dict[str, Any]:
        """All that decides the result but the settings that are `free`, as a flat table whose keys a user can read."""
        free |= Role.OUTPUT | Role.DATA
        found = self.settings.omit(free)
        del found["model"]  # a model may move
        found["the model's content"] = self.start.checkpoint.digest
        tables = [task.table for task in self.tasks]
        for task in self.tasks:
            found[f"the train data of {task.name!r}"] = [task.digest(task.train), tables.index(task.table)]
            found[f"the dev data of {task.name!r}"] = task.digest(task.dev)
            found[f"the unlabelled data of {task.name!r}"] = task.unlabelled and task.unlabelled.digest()
            found[f"the teacher of {task.name!r}"] = task.teacher
            found[f"the classes' descriptions of {task.name!r}"] = task.descriptions
            found |= {f"{task.name}: {key}": value for key, value in task.settings.omit(free).items()}
        for number, stage in enumerate((stage for member in self.members for stage in member.stages), 1):
            keys = {"tasks": [task.name for task in stage.tasks], "keep": stage.keep} | stage.settings.omit(free)
            found |= {f"stage {number} ({stage.name}): {key}": value for key, value in keys.items()}
        return as_json(found | {"the tasks to keep": [member.kept for member in self.members]})

    def record(self, task: TaskData) -> Task:
        """What the run will say of a task, but for its scores."""
        settings = as_json(task.settings, everything=True)
        learnt = np.concatenate([self.start.learnt(task.name), task.train.fingerprints])
        old = None if self.start.run else self.start.earlier.get(task.name)
        one_number = task.settings.loss == "bce" or head_named(task.settings.pair).cosine
        return Task(
            **{key: value for key, value in settings.items() if key in Task.model_fields}
            | {"label": settings["label"][0], "text": task.input_spec.texts, "features": settings["features"] or []},
            name=task.name,
            fields=task.input_spec.fields,
            settings=settings,
            type=copy.deepcopy(task.type),  # calibration changes it, and other runs may share the data
            single_logit=one_number and task.type.takes_one_logit,
            inherited=self.start.goal(task),
            sources=task.sources,
            lineage=self.start.lineage(task),
            split=task.split,
            train_rows=len(task.labelled),
            unlabelled_rows=len(task.unlabelled or ()),
            descriptions=task.descriptions,
            dev_rows=len(task.dev),
            unused_rows=task.unused,
            learnt_dev_rows=int(np.isin(task.dev.fingerprints, learnt).sum()),
            rivals={"untuned": old.scores} if old else {},
            baseline=trivial(task.type, task.new_rows.targets, task.dev.targets),
        )
