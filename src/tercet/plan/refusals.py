"""Combinations of settings that make no sense, refused before training with the reason."""

from collections.abc import Iterator

from tercet.checkpoints.architecture import architecture
from tercet.checkpoints.checkpoint import Checkpoint
from tercet.data.task import TaskData
from tercet.data.task_types import Multiclass, Multilabel, Regression
from tercet.errors import TercetError, suggest
from tercet.plan.plan import MemberPlan, StagePlan
from tercet.recipe.recipe import Recipe
from tercet.runs.run import open_run
from tercet.training.losses import LOSSES


def refuse_nonsense(recipe: Recipe, tasks: list[TaskData], members: list[MemberPlan], checkpoint: Checkpoint) -> None:
    stages = [stage for member in members for stage in member.stages if stage.name == "train"]
    reasons = [f"Task {task.name!r}: {reason}" for task in tasks for reason in _of_task(task, recipe, tasks)]
    reasons += [reason for stage in stages for reason in _of_stage(stage, recipe)]
    reasons += _of_run(recipe, stages, checkpoint)
    if reasons:
        raise TercetError(reasons[0])


def _of_task(task: TaskData, recipe: Recipe, tasks: list[TaskData]) -> Iterator[str]:
    settings, kind, pairs = task.settings, task.kind, len(task.train.texts) == 2
    cosine = pairs and settings.pair in ("cosine", "projected-cosine")
    # Set at the top of a recipe, `pair` is meant for whichever tasks have pairs.
    for_others = settings.pair == recipe.pair and any(len(other.train.texts) == 2 for other in tasks)
    if settings.pair != "cross" and not pairs and not for_others:
        yield f"pair = {settings.pair!r} needs two text columns, and it has one."
    if cosine and (isinstance(kind, Multilabel) or kind.size > 2):
        yield f'a cosine is one number, and cannot tell {kind.size} labels apart. Use pair = "cross" or "difference".'
    if pairs and settings.cosine_scale == "sigmoid" and not (isinstance(kind, Regression) and cosine):
        yield 'cosine_scale = "sigmoid" is for scores with pair = "cosine" or "projected-cosine".'
    names = LOSSES[kind.name].names
    if isinstance(settings.loss, str) and settings.loss not in names:
        yield f"the loss {settings.loss!r} does not fit {kind.name}. Choose from: {', '.join(names)}."
    if settings.loss == "bce" and isinstance(kind, Multiclass) and kind.size != 2:
        yield f'the loss "bce" is for two classes, and it has {kind.size}. Use "cross-entropy".'
    if settings.class_weights and (isinstance(kind, Regression) or callable(settings.loss)):
        yield "class_weights needs classes and one of Tercet's own losses."
    if isinstance(settings.class_weights, dict) and not isinstance(kind, Regression):
        for label in settings.class_weights.keys() - set(kind.labels):
            yield f"class_weights names {label!r}, which is not a class. {suggest(label, kind.labels)}"
    if settings.head_dropout_twice and cosine:
        yield "a cosine head has no dropout to apply twice: it would shrink the cosine."


def _of_stage(stage: StagePlan, recipe: Recipe) -> Iterator[str]:
    settings = stage.settings
    if settings.pcgrad and len(stage.tasks) > 1 and settings.schedule in ("proportional", "annealed"):
        yield f'pcgrad needs several tasks in a step, and the schedule {settings.schedule!r} gives one. Use "cycle".'
    if not settings.freeze:
        return
    needs_encoder = {
        "smart": any(task.settings.smart != "off" for task in stage.tasks),
        "bregman": any(task.settings.bregman for task in stage.tasks),
        "pcgrad": settings.pcgrad,
        "layer_decay": settings.layer_decay != 1,
        "projected_attention": recipe.projected_attention,
    }
    for key in filter(needs_encoder.__getitem__, needs_encoder):
        yield f"{key} acts on the encoder as it learns, and with freeze it does not. Drop one of the two."
    for task in stage.tasks:
        if task.settings.pair == "cosine" and task.settings.cosine_scale == "sigmoid":
            yield f"Task {task.name!r} would have nothing to learn: a sigmoid of the cosine has no weights to train."


def _of_run(recipe: Recipe, stages: list[StagePlan], checkpoint: Checkpoint) -> Iterator[str]:
    shape = architecture(checkpoint.config)
    surgical = [stage for stage in stages if stage.settings.pcgrad]
    if surgical and all(len(stage.tasks) == 1 for stage in surgical):
        yield "pcgrad settles conflicts between tasks on one encoder, and no encoder here has several."
    if shape is None and (recipe.projected_attention or recipe.pretrain_epochs):
        yield f"projected_attention and pretrain_epochs need Tercet's own encoder, which cannot run {checkpoint.name}."
    width = open_run(checkpoint.run).manifest.encoder.projected_attention if checkpoint.run else 0
    if width and "projected_attention" not in recipe.given():
        yield f"{checkpoint.name} has per-task layers. Set projected_attention to {width} to keep them, or to 0."
    if shape and recipe.projected_attention % shape.heads:
        yield f"projected_attention must be a multiple of the encoder's {shape.heads} attention heads."
