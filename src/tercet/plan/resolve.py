"""From a recipe, its rows and a checkpoint to a plan: which encoders to train, on which tasks, in which stages."""

from collections.abc import Sequence
from pathlib import Path

from tercet.checkpoints.architecture import architecture
from tercet.data.task import TaskData
from tercet.errors import TercetError, suggest
from tercet.inference.pretrained import encoder_record
from tercet.model.published import read_published
from tercet.plan import defaults
from tercet.plan.long_texts import with_reading
from tercet.plan.old_classes import say_unrehearsed, with_old_classes
from tercet.plan.plan import MemberPlan, Plan, StagePlan
from tercet.plan.published_head import with_published_head
from tercet.plan.refusals import refuse_nonsense
from tercet.plan.start import Start, starting_point
from tercet.recipe.recipe import Recipe, Stage
from tercet.recipe.settings import FitSettings, RunSettings
from tercet.runs.callbacks import Callback
from tercet.runs.manifest import Ancestor, EncoderRecord


def resolve(recipe: Recipe, tasks: Sequence[TaskData], callback: Callback | None = None) -> Plan:
    """Decide all that the recipe leaves open, and refuse what makes no sense. The callback hears of the choices."""
    callback = callback or Callback()
    settings = defaults.for_run(recipe, tasks)
    start = starting_point(recipe.model, tasks, callback, large=bool(settings.large))
    start = with_published_head(start, tasks, settings.device, callback)
    settings = settings.model_copy(update={"model": start.checkpoint.name})
    encoder = _encoder(start, settings)
    settings = defaults.with_precision(settings, recipe.precision, encoder)
    tasks = [with_reading(task, start, callback) for task in tasks]
    tasks = with_old_classes(tasks, start, settings.device, callback)
    tasks = [defaults.for_task(task, start, encoder, settings, callback) for task in tasks]
    members = [
        MemberPlan(settings.seed + number, stages)
        for stages in (_stages(recipe, settings, group, tasks, start, encoder) for group in _groups(recipe, tasks))
        for number in range(settings.seeds)
    ]
    plan = Plan(recipe, settings, start, encoder, tuple(tasks), tuple(members))
    refuse_nonsense(plan)
    say_unrehearsed(plan, callback)
    return plan


def _encoder(start: Start, settings: RunSettings) -> EncoderRecord:
    checkpoint = start.checkpoint
    own = {"projected_attention": settings.projected_attention}
    folder = Path(checkpoint.name).expanduser().resolve()
    if start.run:
        earlier = start.run.manifest.encoder
        parent = Ancestor(folder=str(folder), weights=checkpoint.run_weights)
        descent = {"origin": earlier.origin or earlier.name, "ancestors": [parent, *earlier.ancestors]}
        return earlier.model_copy(update=own | descent | {"name": checkpoint.name})
    tensors = read_published(checkpoint.weight_files()) if architecture(checkpoint.config) else {}
    pooler = checkpoint.own_pooler or any(name.startswith("pooler.") for name in tensors)
    record = encoder_record(checkpoint, **own, pooler=pooler)
    return record.model_copy(update={"origin_folder": str(folder) if folder.is_dir() else None})


def _stages(
    recipe: Recipe,
    run: RunSettings,
    group: list[TaskData],
    tasks: Sequence[TaskData],
    start: Start,
    encoder: EncoderRecord,
) -> tuple[StagePlan, ...]:
    stages = []
    keep = defaults.epoch_to_keep(recipe, run)
    for stage in recipe.stages or [Stage()]:
        wanted = {task.name for task in _named(recipe, tasks, stage.tasks, "A stage") or tasks}
        if chosen := tuple(task for task in group if task.name in wanted):
            asked = FitSettings(**_agreed(recipe, chosen) | stage.given(FitSettings))
            asked = defaults.for_continuing(asked, run, start, group)
            if any(task.settings.retrieval for task in chosen):
                asked = defaults.for_retrieval(asked, run, encoder)
            rows = max(len(task.train) for task in chosen)
            stages.append(StagePlan("train", chosen, defaults.for_stage(asked, run, encoder, rows, keep), keep))
    if idle := {task.name for task in group} - {task.name for stage in stages for task in stage.tasks}:
        raise TercetError(f"The task {min(idle)!r} is in no stage. Add it to one, or remove it.")
    last = stages[-1].tasks
    if early := {task.name for task in group if task.unlabelled} - {task.name for task in last}:
        raise TercetError(f"Unlabelled texts follow the last stage, which lacks {min(early)!r}. Set them by task.")
    if any(task.unlabelled for task in last):
        settings = defaults.for_self_training(asked, run, encoder, last)
        stages = [stage for stage in stages if any(len(task.labelled) for task in stage.tasks)]
        stages.append(StagePlan("self-train", last, settings, "last", guesses=True))
    if run.pretrain_epochs:
        settings = defaults.for_pretraining(stages[0].settings, run, encoder)
        stages.insert(0, StagePlan("pretrain", tuple(group), settings, "last"))
    return tuple(stages)


def _table(recipe: Recipe, task: TaskData) -> str | None:
    """The name of the `[tasks.NAME]` table that a task came from."""
    return list(recipe.tasks)[task.table] if recipe.tasks else None


def _named(recipe: Recipe, tasks: Sequence[TaskData], names: list[str], who: str) -> list[TaskData]:
    known = [task.name for task in tasks]
    for name in names:
        if name not in known and name not in recipe.tasks:
            raise TercetError(f"{who} names the task {name!r}, which the recipe lacks. {suggest(name, known)}")
    return [task for task in tasks if task.name in names or _table(recipe, task) in names]


def _groups(recipe: Recipe, tasks: Sequence[TaskData]) -> list[list[TaskData]]:
    if isinstance(recipe.groups, str):
        return [list(tasks)] if recipe.groups == "together" else [[task] for task in tasks]
    groups = [_named(recipe, tasks, names, "`groups`") for names in recipe.groups if names]
    placed = [task.name for group in groups for task in group]
    for task in tasks:
        if (count := placed.count(task.name)) != 1:
            raise TercetError(f"`groups` must name every task once, and has {task.name!r} {count} times.")
    return groups


def _agreed(recipe: Recipe, tasks: Sequence[TaskData]) -> dict[str, object]:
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
