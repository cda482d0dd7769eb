"""Every setting, by what it applies to. `None` means that Tercet works the value out."""

import re
from collections.abc import Callable
from enum import Flag, auto
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, StrictBool
from pydantic_core import PydanticKnownError

from tercet.recipe.heads import HEADS

EVERY_FEATURE = "*"  # among the `features`: every column that is usable
FILE_NAME = re.compile(r"(?i)\.(csv|tsv|txt|jsonl?|ndjson|parquet|xlsx?|ods|gz)$")


def _listed(value: Any) -> Any:
    values = value if isinstance(value, list | tuple) else [value]
    return [str(item) for item in values if item is not None]


def _features(value: Any) -> Any:
    if isinstance(value, bool):
        return [EVERY_FEATURE] if value else []
    return value if value is None else _listed(value)


def texts_as_table(value: Any) -> Any:
    """A list of strings holds texts, unless they all end as files' names do."""
    strings = isinstance(value, list | tuple) and all(isinstance(item, str) for item in value)
    return {"text": list(value)} if strings and not (value and all(map(FILE_NAME.search, value))) else value


class Role(Flag):
    """What a setting is for. One with no role shapes what is learnt: it is hashed, and cannot change on resuming."""

    SOURCE = auto()  # names a table or its columns, or says how to read it
    SPLIT = auto()  # parts the rows, or adds to them
    CAP = auto()  # takes a sample of the rows
    PER_LABEL = auto()  # tasks that share a table's rows may differ in it
    INHERITED = auto()  # how texts become outputs: a continued run takes it from the earlier one
    HARDWARE = auto()  # hashed by a study, but free to change on resuming
    OUTPUT = auto()  # where and how the run is written: always free to change
    DATA = SOURCE | SPLIT | CAP  # the rows that these give are hashed in their place


T = TypeVar("T")
Source = Annotated[T, Role.SOURCE]
Split = Annotated[T, Role.SPLIT]
Cap = Annotated[T, Role.CAP]
PerLabel = Annotated[T, Role.PER_LABEL]
Inherited = Annotated[T, Role.INHERITED]
Hardware = Annotated[T, Role.HARDWARE]
Output = Annotated[T, Role.OUTPUT]


def _head_name(name: str) -> str:
    if name not in HEADS:
        raise PydanticKnownError("literal_error", {"expected": " or ".join(map(repr, HEADS))})
    return name


HeadName = Annotated[str, AfterValidator(_head_name)]
Names = Annotated[list[str], BeforeValidator(_listed)]
ClassName = Annotated[str, Field(coerce_numbers_to_str=True)]
Count = Annotated[int, Field(ge=1)]
Positive = Annotated[float, Field(gt=0)]
Amount = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, lt=1)]
LossName = Literal["cross-entropy", "bce", "mse", "l1"]
Loss = LossName | Callable[..., Any] | None


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, arbitrary_types_allowed=True, frozen=True)

    @classmethod
    def keys_for(cls, role: Role) -> set[str]:
        """The keys that have any of these roles."""
        fields = cls.model_fields.items()
        return {key for key, field in fields if any(isinstance(m, Role) and m & role for m in field.metadata)}

    def pick(self, role: Role) -> dict[str, Any]:
        wanted = self.keys_for(role)
        return {key: value for key, value in self if key in wanted}

    def omit(self, role: Role) -> dict[str, Any]:
        unwanted = self.keys_for(role)
        return {key: value for key, value in self if key not in unwanted}

    def given(self, group: type["Settings"] | None = None) -> dict[str, Any]:
        """The keys that were set outright, optionally only those of one group."""
        keys = (group or type(self)).model_fields
        return {key: getattr(self, key) for key in keys if key in self.model_fields_set}


class ReadSettings(Settings):
    """How to read a file, for the tables that need telling."""

    header: Source[bool | None] = Field(None, description="Whether the first row names the columns.")
    encoding: Source[str | None] = Field(None, description="The file's text encoding.")
    delimiter: Source[str | None] = Field(None, description="The character between cells; or `tab`, or `none`.")
    quote: Source[Literal['"', "'", "none"] | None] = Field(None, description="The character around quoted cells.")
    sheet: Source[str | None] = Field(
        None, coerce_numbers_to_str=True, description="A workbook's sheet, or the key of a JSON file's rows."
    )
    decimal: Source[Literal[".", ","] | None] = Field(None, description="The decimal mark, where scores leave it open.")
    no_label: Source[Names] = Field([], description="Values that stand for no label.")


class ExtraFile(ReadSettings):
    """More training rows for a task. They never reach its dev rows."""

    train: Any
    text: Names = []
    label: Names = []
    label_map: dict[str, str | int | float] = {}
    row_weight: Positive | str | None = None  # one number for all its rows, or a column
    min_words: Count | None = None
    max_rows: Count | None = None


class TaskSettings(ReadSettings):
    """What one task reads and how it is learnt. Set at the top of a recipe, a key applies to every task."""

    train: Source[Any] = Field(None, description="The labelled table, or a list of files with the same columns.")
    dev: Source[Any] = Field(None, description="The dev table. Without one, a random split is held out.")
    text: Source[Names] = Field([], description="One text column, or two for pairs. `a+b` joins columns.")
    label: PerLabel[Source[Names]] = Field(
        [], description="`COL` or `COL:KIND`. Several are tasks that share one pass of the encoder."
    )
    features: Source[Annotated[list[str] | None, BeforeValidator(_features)]] = Field(
        None, description="Other columns to learn from, each `COL` or `COL:KIND`; or true, for all that are usable."
    )
    retrieval: Source[bool] = Field(False, description="Learn to search: rows are a query, its answer, and negatives.")
    group: Source[str | None] = Field(None, description="Rows that agree in this column stay on one side of a split.")
    time: Source[str | None] = Field(None, description="The latest rows by this column are held out as dev rows.")
    row_weight: Source[str | None] = Field(None, description="A column of numbers that multiply the rows' losses.")
    dev_fraction: Split[Annotated[float, Field(gt=0, lt=1)] | None] = Field(None, description="The share to hold out.")
    max_rows: Cap[Count | None] = Field(None, description="Train on a random subset of this many rows.")
    max_dev_rows: Cap[Count | None] = Field(None, description="Score a random subset of this many dev rows.")
    max_length: Inherited[Annotated[int, Field(ge=8)] | None] = Field(
        None, description="Cut texts at this many tokens."
    )
    extra: PerLabel[Source[list[ExtraFile]]] = Field(
        [], description="More training files, each with an optional `label_map`."
    )
    classes: PerLabel[Source[Any]] = Field(
        None, description="A file or list of the classes' names, or their descriptions by name. Rows may lack labels."
    )
    unlabelled: PerLabel[Source[Annotated[Any, BeforeValidator(texts_as_table)]]] = Field(
        None, description="A table or list of texts with no label, to learn from as well."
    )
    max_unlabelled_rows: PerLabel[Cap[Count]] = Field(10_000, description="Use a random subset of this many of them.")
    guesser: str | None = Field(None, description="A larger sentence encoder that helps to guess their labels.")
    cleanup: Inherited[Literal["none", "treebank"]] = Field(
        "none", description="Text clean-up, also applied in prediction."
    )
    prompts: Inherited[Annotated[Names, Field(max_length=2)] | None] = Field(
        None, description="Put before each text, or before a pair's first and second. Default: the model's own."
    )
    balance: PerLabel[Split[bool]] = Field(
        False, description="Fill each class up to the largest with copies that lack some words."
    )
    auxiliary: PerLabel[Source[bool]] = Field(
        False, description="Train on this task, but leave it out of the scores and the run."
    )
    metric: str | None = Field(None, description="The dev metric that picks the best epoch.")

    pooling: Inherited[Literal["mean", "cls", "first", "last", "max", "mean-pooler"] | None] = Field(
        None, description="How tokens become one vector."
    )
    pair: Inherited[HeadName | None] = Field(None, description="How a pair is read.")
    cosine_scale: Inherited[Literal["line", "sigmoid"]] = Field("line", description="How a cosine becomes a score.")
    truncate: Inherited[Literal["start", "end", "ends", "none"] | None] = Field(
        None, description="What is kept of a long text: its start, its end or both its ends. `none` reads it whole."
    )
    window: Inherited[Annotated[int, Field(ge=8)]] = Field(
        64, description="The tokens in each window of a text that is read whole."
    )
    max_windows: Count = Field(12, description="The most windows of a text that one step of training reads.")
    words: Inherited[bool | None] = Field(
        None,
        description="Blend in a linear model of the whole text's words. Default: if many are cut, or with features.",
    )
    tree: bool = Field(True, description="Where one label column determines another, hold the answers to that tree.")
    token_types: Inherited[bool] = Field(True, description="Tell the encoder which text of a pair each token is from.")
    head_dropout: Share = Field(0.1, description="Dropout on the pooled vector.")
    head_dropout_twice: bool = Field(False, description="Apply the head's dropout twice.")
    probe: bool | None = Field(None, description="Start the head from a linear model of the untrained vectors.")
    old_classes: dict[ClassName, StrictBool | ClassName] = Field(
        {},
        description="For an earlier run's classes that the table lacks: a new name, false to retire, true to keep.",
    )

    loss: Loss = Field(None, description="A loss's name, or a function from (outputs, targets) to per-row losses.")
    negatives: Annotated[int, Field(ge=0, le=64)] | None = Field(
        None, description="In retrieval, the hard negatives to mine for each row."
    )
    reduction: Literal["mean", "sum"] = Field("mean", description="How a batch's row losses are combined.")
    scale_scores: Inherited[bool] = Field(True, description="Learn scores in standard deviations, whatever their unit.")
    weight: Positive | Literal["balanced"] = Field(1.0, description="The loss weight; `balanced` is largest / size.")
    class_weights: dict[str, Positive] | Literal["balanced"] | None = Field(None, description="Loss weights by class.")
    smart: Literal["off", "noise", "adversarial"] = Field("off", description="SMART regularisation.")
    smart_weight: Amount = Field(1.0, description="The weight of SMART's divergence.")
    smart_radius: Positive = Field(0.05, description="The largest change to a component under `adversarial` SMART.")
    bregman: Amount = Field(0.0, description="The weight of the divergence from a moving average of the model.")


class FitSettings(Settings):
    """How one encoder is trained. A stage may set these, and so may the tasks on an encoder if they agree."""

    epochs: Annotated[Count, Field(le=100_000)] | None = Field(None, description="Passes over the data.")
    max_steps: Count | None = Field(None, description="Optimiser steps at most, for each member and stage.")
    patience: Count | None = Field(None, description="Stop after this many epochs with no better dev score.")
    batch_size: Count | None = Field(None, description="Rows in a batch, over all ranks.")
    accumulate: Annotated[Count, Field(le=100_000)] = Field(1, description="Batches in one optimiser step.")
    max_tokens: Hardware[Count | None] = Field(
        None, description="A larger batch runs in parts, with the same gradient."
    )
    optimizer: Literal["adamw", "adam"] = Field("adamw", description="`adam` adds weight decay to the gradient.")
    learning_rate: Positive | None = Field(None, description="The peak rate.")
    head_learning_rate: Positive | None = Field(None, description="The peak rate of the heads.")
    layer_decay: Annotated[float, Field(gt=0, le=1)] = Field(1.0, description="Each layer's rate over the next one's.")
    warmup: Share = Field(0.1, description="The share of the steps over which the rate rises.")
    decay: Literal["linear", "none"] = Field("linear", description="How the rate falls after the warm-up.")
    weight_decay: Amount = Field(0.01, description="Weight decay, on the layers' and heads' matrices.")
    clip: Amount = Field(1.0, description="The largest gradient norm; 0 turns clipping off.")
    dropout: Share | None = Field(None, description="The encoder's dropout. Default: the checkpoint's.")
    attention_dropout: Share | None = Field(None, description="Dropout on attention weights. Default: as `dropout`.")
    freeze: bool = Field(False, description="Train only the heads, on vectors computed once.")
    frozen_layers: Annotated[int, Field(ge=0)] | None = Field(
        None, description="Leave the embeddings and so many of the lowest layers as they are."
    )
    schedule: Literal["once", "cycle", "proportional", "annealed"] = Field("once", description="How tasks take turns.")
    pcgrad: bool = Field(False, description="Project conflicting task gradients off each other.")


class RunSettings(Settings):
    """What holds for the whole run."""

    model: str | None = Field(None, description="A hub name, a folder, or an earlier run.")
    large: Hardware[bool | None] = Field(
        None, description="With no `model`, take the larger default encoder. Default: on CUDA."
    )
    data: Source[str | None] = Field(None, description="The folder in which relative paths start.")
    seed: Annotated[int, Field(ge=0, lt=2**31)] = Field(0, description="Seeds the heads, the order and dropout.")
    data_seed: Split[Annotated[int, Field(ge=0, lt=2**31)] | None] = Field(
        None, description="Seeds the dev split and the row caps. Default: `seed`."
    )
    seeds: Annotated[Count, Field(le=100)] = Field(1, description="Train this many seeds as one ensemble.")
    ensemble: Literal["outputs", "weights"] = Field("outputs", description="What an ensemble averages.")
    groups: Literal["together", "apart"] | list[list[str]] = Field("together", description="Who shares an encoder.")
    projected_attention: Annotated[int, Field(ge=0, le=2048)] = Field(
        0, description="The width of per-task attention layers."
    )
    pretrain_epochs: Annotated[int, Field(ge=0, le=100_000)] = Field(
        0, description="Epochs of masked-word training beforehand."
    )
    refit: bool | Literal["continue"] | None = Field(
        None, description="Learn the dev rows too, once they are scored: from the start, or by going on briefly."
    )
    precision: Hardware[Literal["auto", "fp32", "bf16", "fp16", "int8"]] = Field(
        "auto", description="The arithmetic of training."
    )
    device: Hardware[str] = Field("auto", description="`cpu`, `cuda`, `cuda:1`, `mps` or `auto`.")
    graphs: Hardware[bool] = Field(True, description="Replay steps as CUDA graphs where possible.")
    out: Output[str | None] = Field(None, description="The run folder. Default: a new one under `runs/`.")
    overwrite: Output[bool] = Field(False, description="Replace the run in `out` once the new one is complete.")
    resume: Output[bool] = Field(False, description="Go on from the last checkpoint in `out`.")
    checkpoint_minutes: Output[Amount | None] = Field(None, description="The time between checkpoints.")
    tensorboard: Output[bool] = Field(False, description="Also log to TensorBoard, in the run folder.")
