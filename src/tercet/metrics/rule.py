"""The decision rule that `calibrate` stores in a run: thresholds for some classes, and when to abstain.

A row is given a class that has a threshold exactly when its probability reaches it. Such a row is always answered, so
that abstaining cannot break the promise for the class. Any other row is answered if its sureness is high enough.
"""

from typing import Any

import numpy as np
from pydantic import BaseModel

from tercet.wording import quoted

# A sureness that no row has. With it, a rule answers only the rows that reach a class's threshold.
NEVER_SURE = 1e9


class Goal(BaseModel):
    """What a user asks a rule to promise."""

    accuracy: float | None = None
    min_recall: float | None = None
    min_precision: float | None = None
    classes: list[str] = []  # those of `min_recall` and `min_precision`; none means every label

    @property
    def for_classes(self) -> bool:
        """Whether it asks for thresholds."""
        return self.min_recall is not None or self.min_precision is not None

    @property
    def of_each_class(self) -> str:
        """What it asks of each class, in words."""
        asked = {"recall": self.min_recall, "precision": self.min_precision}
        return " and ".join(f"{share * 100:g}% {name}" for name, share in asked.items() if share is not None)

    def __str__(self) -> str:
        parts = []
        if self.for_classes:
            parts.append(f"{self.of_each_class} of {quoted(self.classes, 5) or 'each label'}")
        if self.accuracy is not None:
            parts.append(f"{self.accuracy * 100:g}% accuracy")
        return ", and ".join(parts)


class Promise(BaseModel):
    """A class's threshold, with what it is proven to keep and how it did on the rows that proved it."""

    threshold: float  # of the class's probability
    recall_bound: float | None = None  # None where it was not asked for, or could not be proven again in int8
    precision_bound: float | None = None
    rows: int  # that have the class
    recall: float
    precision: float
    share_given: float  # of all the rows
    constant: bool = False  # giving the class to every row would do as well


class Rule(BaseModel):
    """Thresholds for `classes`, and one for `sureness`. The other fields say what they promise, on what evidence."""

    classes: dict[str, Promise] = {}  # where a row has one class, the first whose threshold it reaches is given
    min_recall: float | None = None
    min_precision: float | None = None
    every_label: bool = False  # no class was named, so `classes` has all that could be proven

    weight: float = 0.0  # of novelty; 0 for a rule on confidence alone
    threshold: float | None = None  # None for a rule that answers every row
    target: float | None = None  # the accuracy of the answers, if that is promised
    bound: float | None = None  # on that accuracy; None too in an int8 export on which it could not be proven
    constant: list[str] | None = None  # the labels of an answer that meets the target if every row is given it

    rows: int
    groups: int | None = None  # among the rows, each of which counted once; from format 3
    out_of_scope: int = 0
    share_answered: float
    accuracy: float  # on the rows answered
    # Where those rows are and how they were read, so that an int8 export can be tested on them.
    on_dev: bool = False
    files: list[str] = []
    reading: dict[str, Any] = {}

    @property
    def goal(self) -> Goal:
        """What was asked of it."""
        classes = [] if self.every_label else sorted(self.classes)
        return Goal(accuracy=self.target, min_recall=self.min_recall, min_precision=self.min_precision, classes=classes)

    @property
    def thresholds(self) -> dict[str, float]:
        """The threshold of each class that has a promise."""
        return {label: promise.threshold for label, promise in self.classes.items()}

    @property
    def may_abstain(self) -> bool:
        """Whether it leaves some rows for a person."""
        return self.threshold is not None

    @property
    def proven(self) -> bool:
        """Whether its promises were proven on the very model that holds it."""
        bounds = [promise.recall_bound or promise.precision_bound for promise in self.classes.values()]
        return any([self.bound, *bounds])

    def without_proof(self) -> "Rule":
        """The same decisions, for a model on which they promise nothing."""
        unbounded = {"recall_bound": None, "precision_bound": None}
        classes = {label: promise.model_copy(update=unbounded) for label, promise in self.classes.items()}
        return self.model_copy(update={"bound": None, "classes": classes})

    def summary(self) -> dict[str, Any]:
        """All of it that may be shared."""
        return self.model_dump(exclude={"on_dev", "files", "reading"})

    def sureness(self, confidence: np.ndarray, novelty: np.ndarray | None) -> np.ndarray:
        """For each row, what `threshold` is compared with."""
        return sureness(confidence, novelty, self.weight)

    def abstains(self, confidence: np.ndarray, novelty: np.ndarray | None) -> np.ndarray:
        """Which rows are not sure enough. The caller still answers those that reach a class's threshold."""
        if self.threshold is None:
            return np.zeros(len(confidence), bool)
        return ~(self.sureness(confidence, novelty) >= self.threshold)


def log_odds(probs: np.ndarray) -> np.ndarray:
    """The log-odds of float32 probabilities."""
    inside = probs.astype(np.float64).clip(1e-6, 1 - 1e-6)  # beyond that, float32 holds only rounding
    return np.log(inside / (1 - inside))


def sureness(confidence: np.ndarray, novelty: np.ndarray | None, weight: float) -> np.ndarray:
    """The log-odds of each row's confidence, less its novelty times the weight."""
    if not weight:
        return log_odds(confidence)
    assert novelty is not None
    return log_odds(confidence) - weight * novelty
