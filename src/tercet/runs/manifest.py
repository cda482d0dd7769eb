"""`run.json`: everything about a run but its tensors."""

from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer, PlainValidator

from tercet.checkpoints.pooling import Pooler
from tercet.data.input_spec import InputSpec
from tercet.data.inputs import Inputs
from tercet.data.task import Source
from tercet.data.task_types import TaskType, task_type_from_json
from tercet.data.tokens import Tokenization
from tercet.data.trees import Tree
from tercet.errors import TercetError
from tercet.metrics.gate import Gate
from tercet.metrics.rule import Goal, Rule
from tercet.recipe.heads import HeadSpec, Output, head_named
from tercet.wording import quoted

FORMAT = 3
ENCODER = "encoder"  # the type of member that training makes
SHALLOW = "shallow"  # the type of member that reads the words of a whole text, and feature columns
STATIC = "static"  # the type of member that `distill --static` makes: vectors of word pieces, with no transformer
Scores = dict[str, float]
SavedTaskType = Annotated[
    TaskType,
    PlainValidator(lambda value: task_type_from_json(value) if isinstance(value, dict) else value),
    PlainSerializer(lambda task_type: task_type.to_json()),
]


class LearntTable(BaseModel):
    """A table that a task has learnt, with all that it takes to read its rows again."""

    source: Source  # its content's hash, and where it last was
    reading: dict[str, Any]  # the keys that it was read with, as those of an `extra` file
    text: list[str]  # the columns of the task that read it
    features: list[str] = []
    label: str
    group: str | None
    type: SavedTaskType  # of that task
    classes: dict[str, str]  # what each of that type's labels is called today. A retired class is left out


class Task(BaseModel):
    """What prediction needs to know of a task, and how it did."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    name: str
    text: list[str]
    features: list[str] = []  # the other columns that it reads, each as `COL:KIND`; from format 3
    label: str
    type: SavedTaskType = Field(alias="kind")
    metric: str
    max_length: int
    truncate: str = "start"
    window: int = 64  # the tokens in a window, where `truncate` is "none"; from format 3
    fields: int = 1  # of a single text, which share `max_length` fairly; from format 3
    cleanup: str = "none"
    prompts: list[str] = []  # put before the first text of a row, and before the others
    pooling: str = "mean"
    pair: str = "cross"  # "cross" for single texts too: one sequence a row
    cosine_scale: str = "line"
    token_types: bool = True
    single_logit: bool = False
    scale_scores: bool = True
    published: bool = False  # taken from a published model as it is, so its columns' names are Tercet's
    squash: bool = False  # its score goes through a sigmoid
    normalize: bool = False  # its vectors are scaled to length one
    similarity: str = "cosine"  # how its publisher compares two vectors
    blend: dict[str, float] = {}  # if it has shallow members: the weights of the `encoder` and of their parts
    contributions: Scores = {}  # with features: how much worse the dev score gets when each column is shuffled
    below_leaves: bool = False  # it is a level of a tree in which some branches end above it; from format 3
    rule: Rule | None = None  # for what to answer and when, once `calibrate` has found one. Set it with `under`
    inherited: Goal | None = None  # of the rule of its teacher or of the run that it went on from, until it has one

    settings: dict[str, Any] = {}  # every key of the task, as the plan resolved it
    sources: list[Source] = []
    lineage: list[LearntTable] | None = None  # what the runs before it learnt, the latest first; from format 3
    split: bool = False  # the dev rows were held out of the training table
    train_rows: int = 0
    dev_rows: int = 0
    corpus_size: int | None = None  # the texts that a search ranked for each dev row; from format 3
    unused_rows: int = 0  # training rows that `max_rows` left out
    learnt_dev_rows: int = 0  # dev rows that the scored model had been trained on
    unlabelled_rows: int = 0  # texts that it guessed at in self-training
    unlabelled_hurt: bool = False  # that lowered the dev score, and was undone
    descriptions: dict[str, str] = {}  # of the classes, as the user gave them
    scores: Scores = {}  # on the dev rows; after a refit, those of the model before it
    train_scores: Scores = {}  # on a sample of the training rows
    rivals: dict[str, Scores] = {}  # on the dev rows: of the `untuned` or `plain` model, or a search's `vectors` alone
    baseline: Scores = {}  # of the majority class or the mean, on the dev rows

    def model_post_init(self, context: Any, /) -> None:
        if self.rule:
            self.type = self.type.with_promises(self.rule.thresholds)

    def under(self, rule: Rule | None) -> "Task":
        """The task with this rule in place of its own. Its type then decodes by the rule's thresholds."""
        task_type = self.type.with_promises(rule.thresholds if rule else {})
        return self.model_copy(update={"rule": rule, "type": task_type, "inherited": None if rule else self.inherited})

    @property
    def goal(self) -> Goal | None:
        """The target of its rule, or else the one that it inherited."""
        return self.rule.goal if self.rule else self.inherited

    @property
    def abstention_rule(self) -> Rule | None:
        """Its rule, if that leaves some rows for a person."""
        return self.rule if self.rule and self.rule.may_abstain else None

    @property
    def accuracy_rule(self) -> Rule | None:
        """Its rule, if that promises an accuracy."""
        return self.rule if self.rule and self.rule.target is not None else None

    @property
    def unproven(self) -> str | None:
        """What to tell whoever uses its answers, if they may be counting on a promise that it does not make."""
        if self.inherited:
            return (
                f"{self.name!r} inherits a target of {self.inherited}, which is unproven for this model: it answers"
                " every row, with no rule. To prove the target again: tercet calibrate RUN FILE."
            )
        if self.rule and not self.rule.proven:
            return f"The target of {self.name!r}, {self.rule.goal}, is unproven in int8."
        return None

    @property
    def head(self) -> HeadSpec:
        return head_named(self.pair)

    @property
    def input_spec(self) -> InputSpec:
        spec = InputSpec.of(self.text, self.features)
        # Runs of formats 1 and 2 learnt their fields with the line breaks in them.
        return replace(spec, on_lines=False) if self.fields < spec.fields else spec

    @property
    def is_pair(self) -> bool:
        return self.input_spec.is_pair

    @property
    def output(self) -> Output:
        if self.published:  # its head gives what it gave in its own library
            return Output(single_logit=self.single_logit, squash=self.squash)
        sigmoid = self.head.cosine and self.cosine_scale == "sigmoid"
        return self.type.head_output(self.single_logit, self.scale_scores, sigmoid)

    @property
    def tokenization(self) -> Tokenization:
        cross = not self.head.apart
        limit = min(self.window, self.max_length) if self.truncate == "none" else self.max_length
        prompts = tuple(self.prompts)
        return Tokenization(limit, self.cleanup, cross, self.token_types, prompts, self.truncate, self.fields)

    def require_features(self, inputs: Inputs) -> None:
        """Refuse texts that come without the task's features, as the pairs that `match` or a reranking makes do."""
        if self.features and inputs.features is None:
            raise TercetError(
                f"{self.name!r} reads {quoted(self.input_spec.feature_columns)} beside its texts, so it cannot score"
                " texts alone. Use predict, or train a run without features."
            )

    def require_cosine(self) -> None:
        """Refuse to compare the vectors of a published model that was trained for another measure."""
        if self.similarity != "cosine":
            raise TercetError(
                f"This model compares vectors by {self.similarity!r} (its similarity_fn_name), and Tercet by their"
                " cosine. Take its vectors with embed, or fine-tune it with train --model."
            )

    def caveats(self) -> list[str]:
        """What every view of its dev scores must say."""
        said = []
        texts = f"{self.unlabelled_rows:,} unlabelled texts"
        if self.unlabelled_hurt:
            said.append(f"The {texts} lowered the dev score of {self.name!r}, so the model is saved without them.")
        elif self.unlabelled_rows:
            start = f"{self.train_rows:,} labelled rows" if self.train_rows else "its classes' names, with no labels,"
            said.append(f"{self.name!r} learnt from {start} and from its own guesses, given {texts}.")
        if self.blend:
            whole = "row" if self.features else "text"
            said.append(
                f"{self.name!r} blends the encoder with a shallow model of the whole {whole}."
                " Each dev row was scored under weights that the other dev rows chose."
            )
        if not self.dev_rows and not self.published:
            said.append(
                f"{self.name!r} has no dev score, and its confidence is not calibrated: both need labelled rows."
            )
        if self.unused_rows:
            every = self.train_rows + self.unused_rows
            said.append(f"{self.name!r} was trained on {self.train_rows:,} of {every:,} training rows, under max_rows.")
        if self.learnt_dev_rows:
            said.append(
                f"{self.name!r} was trained on {self.learnt_dev_rows:,} of its {self.dev_rows:,} dev rows,"
                " so its scores are too high."
            )
        if self.unproven:
            said.append(self.unproven)
        return said


class Epoch(BaseModel):
    epoch: int
    step: int
    seconds: float
    loss: Scores  # by task
    dev: dict[str, Scores]
    train: dict[str, Scores]


class History(BaseModel):
    """One stage of one member's training."""

    name: str  # "pretrain", "train", "self-train" or "refit"
    number: int = 0  # its place among all the stages of the run
    tasks: list[str]
    settings: dict[str, Any]
    steps: int = 0
    rows: int = 0
    seconds: float = 0.0  # in training steps alone
    keep: Literal["best", "last"] = "best"  # whether the dev rows chose the epoch
    best_epoch: int = 0  # the one that was kept
    diverged: bool = False
    undone: bool = False  # it lowered the dev score, so the weights from before it were kept
    epochs: list[Epoch] = []
    losses: list[tuple[int, Scores]] = []  # (step, each task's mean loss since the entry before)
    conflicts: list[tuple[str, str, int, int]] = []  # (task, task, steps with conflicting gradients, steps together)


class Member(BaseModel):
    """Whatever maps inputs to outputs. A task's outputs are the weighted mean over the members that have it."""

    type: str = ENCODER
    weight: float = 1.0  # beside members of other types. Those of one type count alike
    tasks: list[str]
    seed: int
    history: list[History] = []
    gate: Gate | None = None  # in a cascade: it answers first and alone, and the others read the rows that it passes on


class Ancestor(BaseModel):
    """A run that training went on from."""

    folder: str  # absolute: where it was then
    weights: list[str]  # the hashes of its members' files, which tell it from whatever lies there now


class EncoderRecord(BaseModel):
    name: str
    origin: str | None = None  # the published model, where `name` is an earlier run
    origin_folder: str | None = None  # where the published model was, unless it came from the hub
    ancestors: list[Ancestor] = []  # the latest first; from format 3
    commit: str | None = None  # of the published model, if it came from the hub
    config: dict[str, Any]
    tokenizer_config: dict[str, Any]
    max_length: int  # that it can read
    default_length: int | None = None  # at which its publisher cuts texts, if that is less
    prompts: dict[str, str] = {}  # its publisher's, by name
    default_prompt: str = ""
    pooling: str
    sentence_model: bool = False
    pooler: Annotated[Pooler | None, BeforeValidator(lambda value: Pooler() if value is True else value or None)]
    projected_attention: int = 0

    @property
    def search_prompts(self) -> list[str]:
        """Those of a query and of a document, chosen by name as sentence-transformers does; or none."""
        named = [["query"], ["document", "passage", "corpus"]]
        found = [next(filter(None, map(self.prompts.get, names)), "") for names in named]
        if any(found):
            return found
        return [self.default_prompt] if self.default_prompt else []


class Manifest(BaseModel):
    format: int = FORMAT
    backend: str = "torch"  # "onnx" in an export
    versions: dict[str, str]
    recipe: dict[str, Any]  # every key, as written or at its default
    settings: dict[str, Any] = {}  # the run's keys as the plan resolved them; tasks and stages hold their own
    encoder: EncoderRecord
    tasks: dict[str, Task]
    members: list[Member]
    trees: list[Tree] = []  # of tasks whose answers must agree; from format 3
    refit: bool = False  # trained on the dev rows too, so the saved model has no honest dev score
    seconds: float = 0.0
    device: str = "cpu"
    precision: str = "fp32"
    ranks: int = 1
    resumed_from_step: int = 0
    identity: dict[str, Any] = {}  # the settings and data hashes that --resume must find unchanged
    files: dict[str, str] = {}  # each file's SHA-256

    @property
    def is_export(self) -> bool:
        """An export has graphs in place of its encoders' weights, and no record of its rows."""
        return self.backend == "onnx"

    @property
    def encoders(self) -> dict[int, Member]:
        """The members that are encoders with their heads, by their places among all the members."""
        return {place: member for place, member in enumerate(self.members) if member.type == ENCODER}

    @property
    def students(self) -> dict[int, Member]:
        """The members that are static students, by their places among all the members. Each has one task."""
        return {place: member for place, member in enumerate(self.members) if member.type == STATIC}

    @property
    def gates(self) -> dict[str, Gate]:
        """Each task's gate, if the run is a cascade."""
        return {member.tasks[0]: member.gate for member in self.members if member.gate}

    def answered_with(self, task: str) -> list[str]:
        """The tasks of this one's tree, or else this one alone."""
        return next((list(tree.tasks) for tree in self.trees if task in tree.tasks), [task])

    @property
    def weight_hashes(self) -> list[str]:
        """The hashes of the members' files. Calibrating a run, or moving it, changes none of them."""
        return [digest for name, digest in sorted(self.files.items()) if name.startswith("member-")]

    def shares(self, member_type: str) -> dict[str, float]:
        """For each task that members of this type have, their part in its outputs."""
        shares = {}
        for task in self.tasks:
            having = [member for member in self.members if task in member.tasks and not member.gate]
            if own := sum(member.weight for member in having if member.type == member_type):
                shares[task] = own / sum(member.weight for member in having)
                if (blend := self.tasks[task].blend) and member_type in (ENCODER, SHALLOW):
                    shares[task] = blend.get(member_type, 1.0)  # a shallow member's arrays hold its own weights
        return shares

    def dev_chose_epoch(self, task: str) -> bool:
        """Whether the task's dev rows chose which epoch to keep, which flatters their score."""
        return any(stage.keep == "best" and len(stage.epochs) > 1 for stage in self.stages_of(task, ("train",)))

    def stages_of(self, task: str, names: tuple[str, ...] = ("train", "self-train")) -> list[History]:
        """In each member that has the task, the last stage of these names that trained it and was not undone."""
        found = []
        for member in self.members:
            kept = [stage for stage in member.history if stage.name in names and not stage.undone]
            own = [stage for stage in kept if task in stage.tasks]
            if own and task in member.tasks:
                found.append(own[-1])
        return found
