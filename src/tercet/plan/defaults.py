"""The settings that a user left open, worked out from the encoder, the hardware and the data."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, TypeVar

import numpy as np
import pyarrow.compute as pc

from tercet.checkpoints.architecture import architecture
from tercet.checkpoints.checkpoint import Checkpoint
from tercet.checkpoints.pooling import POOLINGS
from tercet.data.inputs import sample
from tercet.data.task import TaskData
from tercet.data.task_types import Multilabel, Retrieval
from tercet.data.tokens import default_prompts
from tercet.distributed import ALONE
from tercet.errors import TercetError
from tercet.inference.model import Model
from tercet.inference.pretrained import pretrained_run
from tercet.metrics.scores import main_metric
from tercet.model.hardware import choose_device, choose_precision, prefers_int8
from tercet.model.kernels import fills_vectors, suits_int8, tolerates_int8
from tercet.plan.refusals import against_freezing
from tercet.plan.start import Start
from tercet.recipe.heads import head_named
from tercet.recipe.recipe import Recipe
from tercet.recipe.settings import FitSettings, RunSettings, Settings, TaskSettings
from tercet.runs.callbacks import Callback
from tercet.runs.manifest import EncoderRecord

T = TypeVar("T")
S = TypeVar("S", bound=Settings)
Keep = Literal["best", "last"]

EPOCHS = {2000: 4, 20_000: 3, math.inf: 2}  # up to so many rows
BATCHES = {500: 16, 20_000: 32, 50_000: 64, math.inf: 128}
RATES = {512: 1e-4, 768: 3e-5, math.inf: 1.5e-5}  # up to so wide an encoder, for batches of up to RATE_BATCH
RATE_BATCH = 32
HEAD_RATE, FROZEN_EPOCHS, PATIENCE = 1e-3, 20, 2
SMALL = 2000  # rows
# On the smallest tables the dev rows add most, and training twice takes seconds.
REFITS: dict[float, bool | str] = {500: True, SMALL: "continue", math.inf: False}
# A cross-encoder must learn from scratch to compare two texts, which takes thousands of pairs.
# Up to so many, a cosine that agrees with the label so closely does better.
AGREEMENTS = {SMALL: 0.25, 20_000: 0.75}
# Where a pair's texts could change places, as duplicates can, a cosine loses nothing by being symmetric.
SYMMETRIC_AGREEMENTS = {10_000: 0.25, 20_000: 0.75}
LONGER_SHARE = 0.25  # by which one column's texts are more often the longer, where they could not
AGREEMENT_ROWS = 256
PROBE_CLASSES = 1000  # a probe's memory grows with the square of their number
SELF_TRAINING_EPOCHS = 2
RERANKER_NEGATIVES = 3
# A retrieval batch that runs in parts is encoded twice, so on a CPU its passes are as large as about 2 GB allow.
RETRIEVAL_CELLS = 16_384 * 384 * 6  # tokens x width x layers


def for_run(recipe: Recipe, tasks: Sequence[TaskData]) -> RunSettings:
    device = choose_device(recipe.device)
    precision = choose_precision(recipe.precision, device)
    # A bare `cuda` stays so: each rank has its own.
    name = device.type if recipe.device == "auto" else recipe.device
    settings = RunSettings(**recipe.given(RunSettings) | {"device": name, "precision": precision})
    return _filled(settings, refit=_refit(recipe, tasks), data_seed=recipe.seed, large=device.type == "cuda")


def with_precision(run: RunSettings, asked: str, encoder: EncoderRecord) -> RunSettings:
    """int8, where the CPU and the encoder's shape suit it and the user left the choice open."""
    shape = architecture(encoder.config)
    if asked == "int8" and not suits_int8(shape):
        raise TercetError(
            f"int8 needs an encoder that Tercet packs, with widths that are multiples of 64, and {run.model} is not"
            " one. Leave precision at auto."
        )
    worthwhile = shape is not None and suits_int8(shape) and tolerates_int8(shape) and fills_vectors(shape)
    if asked == "auto" and worthwhile and prefers_int8(choose_device(run.device)):
        return run.model_copy(update={"precision": "int8"})
    return run


def _refit(recipe: Recipe, tasks: Sequence[TaskData]) -> bool | str:
    """A small table cannot spare the rows of an automatic split. A user's own dev rows are never learnt unasked,
    and a user who set the length of training gets no more than that."""
    tables: list[FitSettings] = [recipe, *recipe.tasks.values(), *recipe.stages]
    length_set = any(table.epochs or table.max_steps or table.patience for table in tables)
    if length_set or not all(task.split and not task.settings.max_rows for task in tasks):
        return False
    how = _up_to(REFITS, max(len(task.train) for task in tasks))
    return bool(how) if any(task.settings.retrieval or task.unlabelled for task in tasks) else how


def epoch_to_keep(recipe: Recipe, run: RunSettings) -> Keep:
    """Under a default refit, so few dev rows cannot rank the epochs, and the last ones, at a low rate, matter.
    Both models take them all, so that the first one's scores and calibration suit the second."""
    return "last" if run.refit and recipe.refit is None else "best"


def for_stage(settings: FitSettings, run: RunSettings, encoder: EncoderRecord, rows: int, keep: Keep) -> FitSettings:
    """`rows` is the size of the largest task."""
    hidden, packed = encoder.config.get("hidden_size") or encoder.config.get("dim") or 768, architecture(encoder.config)
    batch_size = _up_to(BATCHES, rows)
    rate = _up_to(RATES, hidden) * math.sqrt(max(min(settings.batch_size or batch_size, batch_size) / RATE_BATCH, 1))
    # A small table teaches a sentence encoder's lowest layers nothing. A rate that the user set holds for everything.
    spare = rows <= SMALL and encoder.sentence_model and not (settings.learning_rate or settings.freeze)
    settings = _filled(
        settings,
        batch_size=batch_size,
        frozen_layers=packed.layers // 3 if spare and packed and packed.distinct_layers == packed.layers else 0,
        epochs=FROZEN_EPOCHS if settings.freeze else _up_to(EPOCHS, rows),
        patience=None if settings.epochs or keep == "last" else PATIENCE,
        learning_rate=HEAD_RATE if settings.freeze else float(f"{rate:.2g}"),
        head_learning_rate=settings.learning_rate or HEAD_RATE,
        max_tokens=2048 if run.device == "cpu" else 16_384,
        attention_dropout=settings.dropout,
    )
    # Outside the packed families, each of a model's layers may have a rate of its own.
    return _filled(settings, dropout=packed.dropout, attention_dropout=packed.attention_dropout) if packed else settings


def for_continuing(settings: FitSettings, run: RunSettings, start: Start, tasks: Sequence[TaskData]) -> FitSettings:
    """A class with no rows cannot follow the encoder as it moves, so the encoder stays where that class learnt it.
    That gives way to a user who says how it is to learn, and to a task that it has yet to be trained for."""
    asked = "freeze" in settings.given() or settings.learning_rate or settings.frozen_layers or run.pretrain_epochs
    needed = any(task.name not in start.earlier or task.settings.retrieval for task in tasks)
    if asked or needed or not any(task.unrehearsed for task in tasks) or any(against_freezing(settings, tasks, run)):
        return settings
    return settings.model_copy(update={"freeze": True})


def for_retrieval(settings: FitSettings, run: RunSettings, encoder: EncoderRecord) -> FitSettings:
    """What a stage with a retrieval task takes in place of `for_stage`'s choices. The other rows are the negatives."""
    shape = architecture(encoder.config)
    roomy = max(2048, RETRIEVAL_CELLS // (shape.hidden * shape.layers)) if shape and run.device == "cpu" else None
    return _filled(settings, batch_size=32, frozen_layers=0, max_tokens=roomy and min(roomy, 16_384))


def for_self_training(
    asked: FitSettings, run: RunSettings, encoder: EncoderRecord, tasks: Sequence[TaskData]
) -> FitSettings:
    """`asked` is what the user set for the last stage. Guesses hold mistakes, which more epochs would learn too."""
    rows = max(len(task.train) + len(task.unlabelled or ()) for task in tasks)
    epochs = None if asked.freeze else SELF_TRAINING_EPOCHS
    return for_stage(_filled(asked, epochs=epochs).model_copy(update={"patience": None}), run, encoder, rows, "last")


def for_pretraining(first: FitSettings, run: RunSettings, encoder: EncoderRecord) -> FitSettings:
    """The first stage's settings, less those that are about labels or about holding the encoder still."""
    own = {"epochs": run.pretrain_epochs, "schedule": "proportional", "pcgrad": False, "patience": None}
    own |= {"frozen_layers": 0}
    if first.freeze:
        own |= {"freeze": False, "learning_rate": None, "head_learning_rate": None}
    return for_stage(first.model_copy(update=own), run, encoder, 0, "last")


def for_task(task: TaskData, start: Start, encoder: EncoderRecord, run: RunSettings, callback: Callback) -> TaskData:
    settings, task_type, pairs = task.settings, task.type, task.is_pair
    if isinstance(task_type, Retrieval):
        negatives = RERANKER_NEGATIVES * (settings.pair == "cross")
        settings = _filled(settings, pair="cosine", negatives=negatives, prompts=encoder.search_prompts, probe=False)
    pair = (settings.pair or _pair(task, start, run, callback)) if pairs else "cross"
    pooling = settings.pooling or encoder.pooling
    taken, through_pooler = POOLINGS[pooling]
    if through_pooler and not encoder.pooler:
        callback.note(f"{encoder.name} has no pooler, so `{pooling}` is the {taken} token vector as it is.")
        pooling = taken
    # A key with nothing to act on goes back to its default, so that it makes no difference between two plans.
    idle = ["cosine_scale", "token_types"] * (not pairs) + ["smart_weight", "smart_radius"] * (settings.smart == "off")
    decided = {"pair": pair, "pooling": pooling, "metric": main_metric(task_type, task.train.targets, settings.metric)}
    settings = settings.model_copy(update=decided | {key: TaskSettings.model_fields[key].default for key in idle})
    probe = (not pairs or head_named(pair).probe) and task_type.size <= PROBE_CLASSES
    prompts = default_prompts(encoder.default_prompt, cross=pairs and not head_named(pair).apart)
    words = True if settings.features else None
    settings = _filled(settings, probe=probe, loss=task_type.losses[0], prompts=prompts, words=words, negatives=0)
    return replace(task, settings=settings)


def _pair(task: TaskData, start: Start, run: RunSettings, callback: Callback) -> str:
    checkpoint, rows = start.checkpoint, len(task.train)
    pretrained = checkpoint.sentence_model and not start.run and architecture(checkpoint.config)
    meant_for_cross = not task.settings.token_types or task.settings.head_dropout_twice
    if isinstance(task.type, Multilabel) or rows > max(AGREEMENTS) or not pretrained or meant_for_cross:
        return "cross"
    agreement = _cosine_agreement(task, checkpoint, run.device)
    first, second = (np.asarray(pc.utf8_length(column)) for column in task.train.inputs.texts)
    symmetric = task.type.fits_cosine and abs(np.sign(first - second).mean()) < LONGER_SHARE
    least = _up_to(SYMMETRIC_AGREEMENTS if symmetric else AGREEMENTS, rows)
    # Beyond chance: three standard errors, and what each further class adds.
    if agreement < least or agreement**2 * rows <= 9 + max(task.type.size - 2, 0):
        return "cross"
    pair = "cosine" if task.type.fits_cosine else "difference"
    callback.note(
        f"{task.name}: with few pairs, and an untrained cosine that already follows the label (r = {agreement:.2f}),"
        f" texts are encoded apart, with pair={pair}. To cross-encode them, --set pair=cross."
    )
    return pair


def _cosine_agreement(task: TaskData, checkpoint: Checkpoint, device: str) -> float:
    """How closely the pretrained encoder's cosine follows the target, in either direction."""
    rows = task.train.take(sample(len(task.train), AGREEMENT_ROWS))
    model = Model(pretrained_run(checkpoint), device, ranks=ALONE)
    a, b = (model.predictor.vectors(model.task().name, column) for column in rows.inputs.texts)
    cosines = (a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)
    values = rows.targets
    if task.type.labels:  # classes have no order, so each stands at its mean cosine
        values = np.bincount(values, cosines)[values] / np.bincount(values)[values]
    return abs(float(np.corrcoef(cosines, values)[0, 1])) if cosines.std() and values.std() else 0.0


def _filled(settings: S, **values: Any) -> S:
    return settings.model_copy(update={key: value for key, value in values.items() if getattr(settings, key) is None})


def _up_to(table: dict[Any, T], size: int) -> T:
    return next(value for most, value in table.items() if size <= most)
