"""The three kinds of target: one class, several labels, or a score.

Targets are int64 [rows], float32 0/1 [rows, size] and float32 [rows] in the user's unit. Outputs are always
float32 [rows, size]: logits, or the score in the user's unit.
"""

from dataclasses import asdict, dataclass, field
from typing import Any, ClassVar

import numpy as np

from tercet.errors import TercetError

# A label's own best threshold counts as much as the shared one once it has this many dev rows.
THRESHOLD_TRUST = 50


@dataclass
class Multiclass:
    name: ClassVar[str] = "classification"

    labels: list[str]
    temperature: float = 1.0
    value_type: str = "str"  # what the labels were in a typed source: "int", "float" or "bool"

    @property
    def size(self) -> int:
        return len(self.labels)

    def counts(self, targets: np.ndarray) -> np.ndarray:
        """The number of rows of each class."""
        return np.bincount(targets, minlength=self.size)

    def probabilities(self, outputs: np.ndarray) -> np.ndarray:
        odds = np.exp((outputs - outputs.max(axis=1, keepdims=True)) / self.temperature)
        return odds / odds.sum(axis=1, keepdims=True)

    def decode(self, outputs: np.ndarray) -> np.ndarray:
        return outputs.argmax(axis=1).astype(np.int64)

    def present(self, decoded: np.ndarray) -> list[Any]:
        values = [_typed(label, self.value_type) for label in self.labels]
        return [values[index] for index in decoded.tolist()]

    def to_json(self) -> dict[str, Any]:
        return {"name": self.name, **asdict(self)}


@dataclass
class Multilabel:
    name: ClassVar[str] = "multilabel"

    labels: list[str]
    temperature: float = 1.0
    thresholds: list[float] = field(default_factory=list)
    value_type: str = "str"

    def __post_init__(self) -> None:
        self.thresholds = self.thresholds or [0.5] * self.size

    @property
    def size(self) -> int:
        return len(self.labels)

    def counts(self, targets: np.ndarray) -> np.ndarray:
        """The number of rows that bear each label."""
        return np.count_nonzero(targets, axis=0)

    def probabilities(self, outputs: np.ndarray) -> np.ndarray:
        return np.exp(-np.logaddexp(0, -outputs / self.temperature))

    def decode(self, outputs: np.ndarray) -> np.ndarray:
        return (self.probabilities(outputs) >= np.array(self.thresholds)).astype(np.float32)

    def present(self, decoded: np.ndarray) -> list[Any]:
        values = [_typed(label, self.value_type) for label in self.labels]
        return [[values[index] for index in np.flatnonzero(row)] for row in decoded]

    def fit_thresholds(self, outputs: np.ndarray, targets: np.ndarray) -> None:
        """Choose thresholds for F1 on dev rows. They apply to probabilities, so set the temperature first.

        The best threshold of a label with few rows is mostly luck, so it is drawn towards the one that all share.
        """
        if not targets.any():
            return
        probs = self.probabilities(outputs).astype(np.float64)
        shared = _best_threshold(probs.ravel(), targets.ravel())
        own = np.array([_best_threshold(*label) for label in zip(probs.T, targets.T, strict=True)])
        rows = self.counts(targets)
        self.thresholds = (shared + (own - shared) * rows / (rows + THRESHOLD_TRUST)).tolist()

    def to_json(self) -> dict[str, Any]:
        return {"name": self.name, **asdict(self)}


@dataclass
class Regression:
    name: ClassVar[str] = "regression"
    size: ClassVar[int] = 1

    mean: float = 0.0
    std: float = 1.0
    low: float = 0.0
    high: float = 1.0

    @classmethod
    def of(cls, targets: np.ndarray) -> "Regression":
        scores = targets.astype(np.float64)
        return cls(float(scores.mean()), float(scores.std()) or 1.0, float(scores.min()), float(scores.max()))

    def probabilities(self, outputs: np.ndarray) -> np.ndarray:
        raise TercetError("This task predicts a score, so it has no probabilities.")

    def decode(self, outputs: np.ndarray) -> np.ndarray:
        return outputs[:, 0]

    def present(self, decoded: np.ndarray) -> list[Any]:
        return decoded.tolist()

    def to_json(self) -> dict[str, Any]:
        return {"name": self.name, **asdict(self)}


TaskType = Multiclass | Multilabel | Regression
TASK_TYPES: dict[str, type[TaskType]] = {
    Multiclass.name: Multiclass,
    Multilabel.name: Multilabel,
    Regression.name: Regression,
}


def kind_from_json(saved: dict[str, Any]) -> TaskType:
    return TASK_TYPES[saved["name"]](**{key: value for key, value in saved.items() if key != "name"})


def _typed(label: str, value_type: str) -> Any:
    if value_type == "bool":
        return label.lower() == "true"
    if value_type == "int":
        return int(label)
    return float(label) if value_type == "float" else label


def _best_threshold(probs: np.ndarray, truth: np.ndarray) -> float:
    """The cut with the best F1, midway between the last chance that it takes and the first that it leaves."""
    order = np.argsort(-probs, kind="stable")
    ranked = np.append(probs[order], 0.0)
    hits = np.cumsum(truth[order], dtype=np.float64)
    f1 = 2 * hits / (np.arange(1, len(hits) + 1) + hits[-1])
    last = int(np.where(ranked[:-1] > ranked[1:], f1, -1).argmax())  # equal chances cannot be parted
    return float(ranked[last] + ranked[last + 1]) / 2
