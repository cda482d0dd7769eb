"""The types of task: one class, several labels, or a score. Each says what the other layers need to know of it.

Targets are int64 [rows], float32 0/1 [rows, size] and float32 [rows] in the user's unit. Outputs are always
float32 [rows, size]: logits, or the score in the user's unit.

A new type is a class here, and an entry in `metrics.scores.METRICS` and in `training.losses.LOSSES`. It must also be
taught to the code that reads its targets (`data/labels.py`, `data/split.py`), and be given a baseline and a report.
"""

from dataclasses import asdict, dataclass, field
from typing import Any, ClassVar, get_args

import numpy as np

from tercet.errors import TercetError


@dataclass
class _Type:
    name: ClassVar[str]
    losses: ClassVar[tuple[str, ...]]  # those that fit it; the first is the default
    activation: ClassVar[str]  # from outputs to `scores`
    problem_type: ClassVar[str]  # transformers' name for it
    noun: ClassVar[str]  # what its answers are called, in the plural
    trivial: ClassVar[str]  # what the trivial baseline always answers
    # Within a band of rows, a correlation or a mean over classes measures the band's own spread more than the model.
    band_metric: ClassVar[str]

    def to_json(self) -> dict[str, Any]:
        return {"name": self.name, **asdict(self)}


@dataclass
class Categorical(_Type):
    """What classes and labels share."""

    unit: ClassVar[float] = 1.0  # in which differences between `scores` are measured
    bounded: ClassVar[bool] = False

    labels: list[str]
    temperature: float = 1.0
    value_type: str = field(default="str", kw_only=True)  # in a typed source, "int", "float" or "bool"

    @property
    def size(self) -> int:
        return len(self.labels)

    @property
    def typed_labels(self) -> list[Any]:
        read: dict[str, Any] = {"bool": lambda label: label.lower() == "true", "int": int, "float": float}
        return list(map(read.get(self.value_type, str), self.labels))

    def probabilities(self, outputs: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def scores(self, outputs: np.ndarray) -> np.ndarray:
        """The outputs as users read them: probabilities here, and for a regression its score."""
        return self.probabilities(outputs)


@dataclass
class Multiclass(Categorical):
    name, problem_type, activation = "classification", "single_label_classification", "softmax"
    losses = ("cross-entropy", "bce")  # `bce` gives the head one logit; on (0, z), cross-entropy is then the same
    noun, trivial, band_metric = "classes", "commonest class", "accuracy"

    @property
    def answer(self) -> str:
        return f"one of {self.size} classes"

    @property
    def fits_cosine(self) -> bool:
        """Whether one number can tell its answers apart."""
        return self.size <= 2

    def counts(self, targets: np.ndarray) -> np.ndarray:
        """The number of rows of each class."""
        return np.bincount(targets, minlength=self.size)

    def has(self, targets: np.ndarray, label: Any) -> np.ndarray:
        """Which rows have that label; or, given a label for each row, which have their own."""
        return targets == label

    def probabilities(self, outputs: np.ndarray) -> np.ndarray:
        odds = np.exp((outputs - outputs.max(axis=1, keepdims=True)) / self.temperature)
        return odds / odds.sum(axis=1, keepdims=True)

    def decode(self, outputs: np.ndarray) -> np.ndarray:
        return outputs.argmax(axis=1).astype(np.int64)

    def present(self, decoded: np.ndarray) -> list[Any]:
        values = self.typed_labels
        return [values[index] for index in decoded.tolist()]

    def confidence(self, outputs: np.ndarray) -> np.ndarray:
        return self.probabilities(outputs).max(axis=1)

    def severity(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """For each row, 0 if it is right, and otherwise how sure the model was."""
        return self.confidence(outputs) * (self.decode(outputs) != targets)


@dataclass
class Multilabel(Categorical):
    name, problem_type, activation = "multilabel", "multi_label_classification", "sigmoid"
    losses, fits_cosine = ("bce",), False
    noun, trivial, band_metric = "labels", "commonest labels", "micro_f1"

    thresholds: list[float] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.thresholds = self.thresholds or [0.5] * self.size

    @property
    def answer(self) -> str:
        return f"any of {self.size} labels"

    def counts(self, targets: np.ndarray) -> np.ndarray:
        return np.count_nonzero(targets, axis=0)

    def has(self, targets: np.ndarray, label: Any) -> np.ndarray:
        return targets[np.arange(len(targets)), label] > 0

    def rarest(self, targets: np.ndarray, none: int) -> np.ndarray:
        """Each row's rarest label, or `none` for a row without any."""
        rarest = np.full(len(targets), none)
        for label in np.argsort(-self.counts(targets), kind="stable"):
            rarest[targets[:, label] > 0] = label
        return rarest

    def probabilities(self, outputs: np.ndarray) -> np.ndarray:
        return np.exp(-np.logaddexp(0, -outputs / self.temperature))

    def decode(self, outputs: np.ndarray) -> np.ndarray:
        return (self.probabilities(outputs) >= np.array(self.thresholds)).astype(np.float32)

    def present(self, decoded: np.ndarray) -> list[Any]:
        values = self.typed_labels
        return [[values[index] for index in np.flatnonzero(row)] for row in decoded]

    def confidence(self, outputs: np.ndarray) -> np.ndarray:
        """A set of labels is as sure as the least sure choice to give or withhold one."""
        probs = self.probabilities(outputs)
        return np.where(self.decode(outputs), probs, 1 - probs).min(axis=1)

    def severity(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """The mean of the surest label wrongly given and the surest one missed: misses alone are nearly all sure."""
        probs, given = self.probabilities(outputs), self.decode(outputs)
        added, missed = (probs * (given > targets)).max(axis=1), ((1 - probs) * (given < targets)).max(axis=1)
        return (added + missed) / 2


@dataclass
class Regression(_Type):
    name, problem_type, activation = "regression", "regression", "none"
    losses, fits_cosine, size = ("mse", "l1"), True, 1
    noun, trivial, band_metric = "scores", "mean score", "mae"
    labels: ClassVar[list[str]] = []
    typed_labels: ClassVar[list[Any]] = []
    temperature, value_type = 1.0, "str"

    mean: float = 0.0
    std: float = 1.0
    low: float = 0.0
    high: float = 1.0
    bounded: bool = False  # answers stay from `low` to `high`. Outputs do not, so that they still rank at the ends

    @classmethod
    def of(cls, targets: np.ndarray) -> "Regression":
        scores = targets.astype(np.float64)
        low, high = (float(str(end)) for end in (targets.min(), targets.max()))  # 4.9, and not 4.900000095
        return cls(float(scores.mean()), float(scores.std()) or 1.0, low, high, bounded=True)

    @property
    def answer(self) -> str:
        return f"a score (from {self.low:g} to {self.high:g} in training)"

    @property
    def unit(self) -> float:
        return self.std

    def probabilities(self, outputs: np.ndarray) -> np.ndarray:
        raise TercetError("This task predicts a score, so it has no probabilities.")

    def scores(self, outputs: np.ndarray) -> np.ndarray:
        return outputs.astype(np.float64).clip(self.low, self.high) if self.bounded else outputs

    def decode(self, outputs: np.ndarray) -> np.ndarray:
        return self.scores(outputs[:, 0]).astype(outputs.dtype)

    def present(self, decoded: np.ndarray) -> list[Any]:
        return self.scores(decoded).tolist()

    def confidence(self, outputs: np.ndarray) -> None:
        return None

    def severity(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return np.abs(self.decode(outputs) - targets)


@dataclass
class Retrieval(Regression):
    """Finding a query's answer among many texts. To `predict` it is a score for a pair: the cosine, or the reranker's.

    A row's target is its query's fingerprint. What is scored is a ranking, whose outputs are [rows, 4]: the answer's
    rank, the place in the corpus of the text that came first, the answer's cosine, and its rank under BM25 alone.
    """

    name, losses = "retrieval", ("cross-entropy",)  # type: ignore[assignment]
    trivial, band_metric = "BM25", "mrr@10"
    DEPTH: ClassVar[int] = 10  # the ranks that are scored, and the fewest that the reranker reads

    # Their weights beside the cosine, as the dev rows chose them.
    words: float = 0.0
    reranker: float = 0.0
    tuned: float = 1.0  # the share of training's change to the encoder that was kept

    @property
    def answer(self) -> str:
        return "a ranking of texts for a query"

    @property
    def ranks_by(self) -> str:
        parts = {"BM25": self.words, "the reranker": self.reranker}
        encoder = {0: "untuned encoder's ", 0.5: "half-tuned encoder's "}.get(self.tuned, "")
        cosine = f"the {encoder}cosine"
        return " + ".join([cosine, *(f"{weight:g} x {name}" for name, weight in parts.items() if weight)])

    def severity(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """0 if the answer came first. Among answers of one rank, the least like their queries are the worst."""
        return (outputs[:, 0] > 1) * (outputs[:, 0] - outputs[:, 2] / 2)


TaskType = Multiclass | Multilabel | Regression
# The types that a label column can be of, which retrieval is not.
TASK_TYPES: dict[str, type[TaskType]] = {task_type.name: task_type for task_type in get_args(TaskType)}


def task_type_from_json(saved: dict[str, Any]) -> TaskType:
    task_type = Retrieval if saved["name"] == Retrieval.name else TASK_TYPES[saved["name"]]
    return task_type(**{key: value for key, value in saved.items() if key != "name"})
