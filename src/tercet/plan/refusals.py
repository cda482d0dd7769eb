"""Combinations of settings that make no sense, refused before training with the reason."""

from collections.abc import Iterator, Sequence

from tercet.checkpoints.architecture import architecture
from tercet.checkpoints.checkpoint import published
from tercet.checkpoints.language import ENGLISH
from tercet.data.task import TaskData
from tercet.data.task_types import Retrieval
from tercet.errors import TercetError, suggest
from tercet.plan.plan import Plan, StagePlan
from tercet.recipe.heads import head_named
from tercet.recipe.settings import FitSettings, RunSettings
from tercet.wording import quoted


def refuse_nonsense(plan: Plan) -> None:
    reasons = [f"Task {task.name!r}: {reason}" for task in plan.tasks for reason in _of_task(task, plan)]
    reasons += [reason for stage in _stages(plan) for reason in _of_stage(stage, plan)]
    reasons += _of_run(plan)
    if reasons:
        raise TercetError(reasons[0])


def _stages(plan: Plan) -> list[StagePlan]:
    """Those that take the user's settings as they are."""
    return [stage for member in plan.members for stage in member.stages if stage.name != "pretrain"]


def _of_task(task: TaskData, plan: Plan) -> Iterator[str]:
    settings = task.settings
    task_type = task.type
    cosine = head_named(settings.pair).cosine
    # Set at the top of a recipe, `pair` is meant for whichever tasks have pairs.
    own = list(plan.recipe.tasks.values())[task.table].pair if plan.recipe.tasks else None
    asked = own or (None if any(other.is_pair for other in plan.tasks) else plan.recipe.pair)
    if asked not in (None, settings.pair):
        yield f"pair = {asked!r} needs two text columns, and it has one."
    if isinstance(task_type, Retrieval):
        yield from _of_retrieval(task, plan)
    elif settings.negatives and not any(other.settings.retrieval for other in plan.tasks):
        yield "negatives are mined for retrieval. Add --retrieval, or drop the key."
    if cosine and not task_type.fits_cosine:
        remedy = 'Use pair = "cross" or "difference".'
        yield f"a cosine is one number, and cannot tell {task_type.size} labels apart. {remedy}"
    if settings.cosine_scale == "sigmoid" and (task_type.labels or not cosine):
        yield 'cosine_scale = "sigmoid" is for scores with pair = "cosine" or "projected-cosine".'
    if isinstance(settings.loss, str) and (problem := task_type.loss_problem(settings.loss)):
        yield problem
    if settings.class_weights and (not task_type.labels or callable(settings.loss)):
        yield "class_weights needs classes and one of Tercet's own losses."
    if isinstance(settings.class_weights, dict):
        for label in settings.class_weights.keys() - set(task_type.labels):
            yield f"class_weights names {label!r}, which is not a class. {suggest(label, task_type.labels)}"
    if settings.truncate in ("ends", "none") and task.is_pair:
        yield f'truncate = "{settings.truncate}" is for single texts, and it has pairs. Set it only for those tasks.'
    if settings.features and not len(task.dev) and not settings.auxiliary:
        yield "dev rows choose how much the features count, and it has none. Label more rows, or drop the features."
    if settings.head_dropout_twice and cosine:
        yield "a cosine head has no dropout to apply twice: it would shrink the cosine."
    if settings.guesser:
        yield from _of_guesser(settings.guesser, task, plan)


def _of_guesser(guesser: str, task: TaskData, plan: Plan) -> Iterator[str]:
    if not any(other.unlabelled for other in plan.tasks):
        yield "a guesser helps to label unlabelled texts, and there are none. Add --unlabelled, or drop the key."
    elif task.unlabelled and task.is_pair:
        yield "a guesser reads single texts, and it has pairs. Set it only for the other tasks."
    elif not published(guesser).sentence_model:
        yield f"a guesser must be a sentence encoder, such as {ENGLISH[True]}, and {guesser} is not one."


def _of_retrieval(task: TaskData, plan: Plan) -> Iterator[str]:
    settings = task.settings
    given = bool(task.train.inputs.negatives or task.settings.negatives)
    if settings.pair not in ("cosine", "cross"):
        yield 'a search compares vectors by their cosine, so pair is "cosine" or, to add a reranker, "cross".'
    if settings.pair == "cross" and not given:
        yield "a reranker learns from negatives, and there are none. Raise negatives, or add a column of them."
    own = {"smart": settings.smart != "off", "bregman": settings.bregman, "loss": callable(settings.loss)}
    for key in filter(own.__getitem__, own):
        yield f"{key} acts on each row's own output, and retrieval's loss compares all the rows of a batch. Drop it."
    if settings.words:
        yield "a search already mixes in its own match of words. Drop words, or set it only for the other tasks."
    if settings.row_weight or any(extra.row_weight for extra in settings.extra):
        yield "row_weight multiplies each row's own loss, and retrieval's loss compares a batch's rows. Drop --weight."
    if settings.cosine_scale != "line":
        yield "its score is the cosine itself. Drop cosine_scale."
    if plan.settings.seeds > 1 and plan.settings.ensemble == "outputs":
        yield 'the vectors of several encoders cannot be averaged. Set ensemble = "weights", or train one seed.'
    for stage in _stages(plan):
        if any(other.name == task.name for other in stage.tasks):
            if stage.settings.freeze:
                yield "retrieval trains the encoder's vectors, and with freeze they cannot change. Drop freeze."
            if stage.settings.batch_size == stage.settings.accumulate == 1 and not given:
                yield "a batch of one row has no negatives. Raise batch_size."


def _of_stage(stage: StagePlan, plan: Plan) -> Iterator[str]:
    settings = stage.settings
    if settings.pcgrad and len(stage.tasks) > 1 and settings.schedule in ("proportional", "annealed"):
        yield f'pcgrad needs several tasks in a step, and the schedule {settings.schedule!r} gives one. Use "cycle".'
    shape = architecture(plan.encoder.config)
    if settings.frozen_layers and (shape is None or shape.distinct_layers < shape.layers):
        yield f"frozen_layers needs layers that Tercet can hold apart, and {plan.settings.model} has none. Drop it."
    elif shape and settings.frozen_layers and settings.frozen_layers >= shape.layers:
        yield f"frozen_layers must be under the encoder's {shape.layers} layers. To train only the heads, set freeze."
    if not settings.freeze:
        return
    yield from against_freezing(settings, stage.tasks, plan.settings)


def against_freezing(settings: FitSettings, tasks: Sequence[TaskData], run: RunSettings) -> Iterator[str]:
    needs_encoder = {
        "smart": any(task.settings.smart != "off" for task in tasks),
        "bregman": any(task.settings.bregman for task in tasks),
        "pcgrad": settings.pcgrad,
        "layer_decay": settings.layer_decay != 1,
        "projected_attention": run.projected_attention,
    }
    for key in filter(needs_encoder.__getitem__, needs_encoder):
        yield f"{key} acts on the encoder as it learns, and with freeze it does not. Drop one of the two."
    for task in tasks:
        if task.settings.cosine_scale == "sigmoid" and not head_named(task.settings.pair).layers(1):
            yield f"Task {task.name!r} would have nothing to learn: a sigmoid of the cosine has no weights to train."


def _of_run(plan: Plan) -> Iterator[str]:
    settings = plan.settings
    earlier = plan.start.run
    shape = architecture(plan.encoder.config)
    if not all(member.kept for member in plan.members):
        yield "An encoder's last stage has only auxiliary tasks, so it would predict nothing."
    for member in plan.members if settings.refit else []:
        if not any(len(task.dev) for task in member.tasks if task.name in member.kept):
            yield f"refit learns the dev rows too, and {quoted(member.kept)} has none. Drop it."
    if plan.recipe.large and plan.recipe.model:
        yield f"--large chooses a default encoder, and the model is set to {plan.recipe.model}. Drop one of the two."
    surgical = [stage for stage in _stages(plan) if stage.settings.pcgrad]
    if surgical and all(len(stage.tasks) == 1 for stage in surgical):
        yield "pcgrad settles conflicts between tasks on one encoder, and no encoder here has several."
    if shape is None and (settings.projected_attention or settings.pretrain_epochs):
        yield f"projected_attention and pretrain_epochs need Tercet's own encoder, which cannot run {settings.model}."
    width = earlier.manifest.encoder.projected_attention if earlier else 0
    if width and "projected_attention" not in plan.recipe.given():
        yield f"{settings.model} has per-task layers. Set projected_attention to {width} to keep them, or to 0."
    if shape and settings.projected_attention % shape.heads:
        yield f"projected_attention must be a multiple of the encoder's {shape.heads} attention heads."
