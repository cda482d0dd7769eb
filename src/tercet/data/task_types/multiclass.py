"""One class a row. A target is the class's number, int64."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from tercet.data.task_types.categorical import Categorical
from tercet.data.task_types.cuts import Cuts, sigmoid, smoothed
from tercet.schema import labels as label_cells
from tercet.schema.cells import Cells
from tercet.schema.labels import CLASSIFICATION, MAX_CLASSES, REGRESSION, Targets
from tercet.schema.vote_shares import VoteCells
from tercet.tables.column import Column

# Accuracy hides the small classes once the largest has this many times the rows of the smallest quarter's mean.
UNBALANCED = 3.0
# Taken off the logit of a class that misses its promised threshold, which then wins only if no other class can.
PASSED_OVER = 1000.0
# The powers of the classes' shares that are tried as thresholds: 0 takes the likeliest class, and 1 undoes the shares.
POWERS = np.linspace(0, 1.2, 13)


@dataclass
class Multiclass(Categorical):
    name = CLASSIFICATION
    problem_type = "single_label_classification"
    activation = "softmax"
    losses = ("cross-entropy", "bce")  # `bce` gives the head one logit z; cross-entropy on (0, z) is then the same
    noun = "classes"
    trivial = "commonest class"
    band_metric = "accuracy"
    severity_name = "confidence"
    alternative = REGRESSION
    exclusive = True

    # The answer is the class whose probability is highest beside its threshold. With none, it is the likeliest.
    thresholds: list[float] = field(default_factory=list)
    positive: int | None = None  # of two classes, the one that `average_precision` is for; from format 3
    voted: bool = False  # from format 3

    @property
    def answer(self) -> str:
        return f"one of {self.size} classes"

    @property
    def fits_cosine(self) -> bool:
        return self.size <= 2

    @property
    def has_thresholds(self) -> bool:
        return bool(self.thresholds or self.promised)

    @property
    def offsets(self) -> np.ndarray:
        thresholds = np.array(self.thresholds or np.ones(self.size))
        if self.size == 2 and len(self.promised) == 1:  # one class's threshold then says it all
            ((place, threshold),) = self.promised.items()
            thresholds = np.where(np.arange(2) == place, threshold, 1 - threshold)
        return np.log(thresholds.max() / thresholds).astype(np.float32)

    def hub_config(self) -> dict[str, Any]:
        return {"logit_offsets": self.offsets.tolist()} if self.offsets.any() else {}

    @classmethod
    def from_cells(cls, cells: Cells, asked: bool, value_type: type | None, where: str) -> Self:
        if isinstance(cells, VoteCells):
            labels = label_cells.distinct_labels(Counter(cells.spellings()), where)
            return cls(labels, value_type=_type_of_votes(labels), voted=True)
        if len(cells.values) > 10 * MAX_CLASSES:  # too many even to compare their spellings
            raise label_cells.too_many(len(cells.values), where)
        labels = label_cells.distinct_labels(cls.label_rows(cells, asked), where)
        return cls(labels, value_type=value_type.__name__ if value_type else "str")

    @staticmethod
    def label_rows(cells: Cells, asked: bool) -> Counter[str]:
        return label_cells.class_rows(cells, asked)

    def encode(self, cells: Cells) -> Targets:
        if isinstance(cells, VoteCells):
            return cells.targets(self.labels)
        return label_cells.match_classes(self.labels, cells)

    def targets_of(self, labels: np.ndarray) -> np.ndarray:
        return labels

    def strata(self, targets: np.ndarray, bands: int) -> np.ndarray:
        return targets

    def must_train(self, targets: Targets) -> Iterator[np.ndarray]:
        yield np.where(targets.labelled, targets.values, -1)

    @property
    def takes_one_logit(self) -> bool:
        return self.size == 2

    def loss_problem(self, loss: str) -> str | None:
        if loss == "bce" and not self.takes_one_logit:
            return f'the loss "bce" is for two classes, and it has {self.size}. Use "cross-entropy".'
        return super().loss_problem(loss)

    def soft_targets(self, targets: np.ndarray) -> np.ndarray:
        return (targets[:, None] == np.arange(self.size)).astype(np.float32)

    def unbalanced(self, targets: np.ndarray) -> bool:
        counts = self.counts(targets)
        present = np.sort(counts[counts > 0])
        smallest_quarter = present[: max(1, len(present) // 4)]
        return bool(present[-1] >= UNBALANCED * smallest_quarter.mean())

    def positive_class(self, targets: np.ndarray) -> int:
        """Of two classes, the one that is looked for: a rare one, or else the second. Training's rows decide."""
        if self.positive is not None:
            return self.positive
        return int(self.counts(targets)[:2].argmin()) if len(targets) and self.unbalanced(targets) else 1

    def fitted(self, targets: np.ndarray) -> Self:
        positive = self.positive_class(targets) if self.size == 2 else None
        return replace(super().fitted(targets), positive=positive, voted=self.voted)

    def with_thresholds(self, outputs: np.ndarray, targets: np.ndarray, metric: str) -> Self:
        """The likeliest class serves accuracy. For any other metric, a rare class must be given at lower odds."""
        plain = replace(self, thresholds=[])
        if metric == "accuracy" or np.count_nonzero(self.counts(targets)) < 2:
            return plain
        if len(targets) < self.size:  # most classes have one row or none, so the best power is a matter of luck
            return plain
        if metric not in ("macro_f1", "mcc") and not self.unbalanced(targets):
            return plain
        thresholds = self._cut(outputs, targets) if self.size == 2 else self._powered_shares(outputs, targets)
        tuned = replace(self, thresholds=thresholds.clip(min=1e-30).tolist())
        return plain if np.array_equal(tuned.decode(outputs), plain.decode(outputs)) else tuned

    def _cut(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """The thresholds of two classes, which sum to one, for the best macro F1."""
        rarer = int(self.counts(targets).argmin())
        log_odds = self.match_strength(outputs, rarer)[:, None]
        cuts = Cuts.of(log_odds, smoothed(log_odds, (targets == rarer)[:, None]))
        if not cuts.possible.any():
            return np.ones(2)
        place = cuts.places[cuts.best(cuts.f1 + cuts.f1_of_rest)]
        return sigmoid(np.where(np.arange(2) == rarer, place, -place))

    def _powered_shares(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """One power of the classes' mean probabilities (after Menon et al. 2021), for the best macro F1.

        A threshold for each class would take many dev rows of each.
        """
        shares = self.probabilities(outputs).mean(axis=0, dtype=np.float64).clip(min=1e-9)
        actual = self.counts(targets)
        # A class that these rows lack seems very rare, and nothing here shows what favouring it would cost.
        shares[actual == 0] = np.median(shares[actual > 0])
        merits = []
        for power in POWERS:
            decoded = replace(self, thresholds=(shares**power).tolist()).decode(outputs)
            either = self.counts(decoded) + actual
            merits.append((2 * self.hits(decoded, targets)[either > 0] / either[either > 0]).mean())
        # Averaged with its neighbours, so that one lucky power does not win. The lowest of equals does.
        averaged = np.convolve(np.pad(merits, 2, "edge"), [1, 2, 3, 2, 1], "valid")
        thresholds = shares ** POWERS[averaged.round(9).argmax()]
        return thresholds / thresholds.sum()

    def trivial_answer(self, train_targets: np.ndarray) -> np.ndarray:
        commonest = self.counts(train_targets).argmax()
        return np.where(np.arange(self.size) == commonest, 1, -1).astype(np.int8)  # there may be thousands of classes

    def probabilities(self, outputs: np.ndarray) -> np.ndarray:
        odds = np.exp((outputs - outputs.max(axis=1, keepdims=True)) / self.temperature)
        return odds / odds.sum(axis=1, keepdims=True)

    def decode(self, outputs: np.ndarray) -> np.ndarray:
        if not self.has_thresholds:
            return outputs.argmax(axis=1).astype(np.int64)
        merits = outputs / self.temperature + self.offsets
        if not self.promised:
            return merits.argmax(axis=1).astype(np.int64)
        places = np.array(list(self.promised))
        merits = merits - PASSED_OVER * np.isin(np.arange(self.size), places)
        reached = self._reached(outputs)
        return np.where(reached.any(axis=1), places[reached.argmax(axis=1)], merits.argmax(axis=1)).astype(np.int64)

    def ranked(self, outputs: np.ndarray) -> np.ndarray:
        if not self.has_thresholds:
            return super().ranked(outputs)
        is_answer = self.decode(outputs)[:, None] == np.arange(self.size)
        return super().ranked(np.where(is_answer, np.inf, outputs))

    def present(self, decoded: np.ndarray) -> list[Any]:
        values = self.typed_labels
        return [values[index] for index in decoded.tolist()]

    def column(self, decoded: np.ndarray) -> Column:
        return self.label_column.take(decoded)

    def further_columns(self, outputs: np.ndarray, top_k: int, with_confidence: bool) -> dict[str, Column]:
        """A class always comes with its confidence."""
        return super().further_columns(outputs, top_k, with_confidence=True)

    def label_texts(self, targets: np.ndarray) -> list[list[str]]:
        return [[self.labels[index]] for index in targets]

    def confidence(self, outputs: np.ndarray) -> np.ndarray:
        """The probability of the answer, which under a threshold need not be the highest."""
        return self.probabilities(outputs)[np.arange(len(outputs)), self.decode(outputs)]

    def doubt(self, outputs: np.ndarray) -> np.ndarray:
        """Higher where the two classes that are nearest to being the answer are close."""
        shifted = self.probabilities(outputs + self.offsets * self.temperature)
        second, first = np.partition(shifted, -2, axis=1)[:, -2:].T
        return second - first

    def severity(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """How sure the model was of a wrong answer."""
        return self.confidence(outputs) * (self.decode(outputs) != targets)

    def match_strength(self, outputs: np.ndarray, column: int) -> np.ndarray:
        """The class's log-odds against all the others."""
        logits = outputs / self.temperature
        others = np.delete(logits, column, axis=1)
        return logits[:, column] - np.logaddexp.reduce(others, axis=1)

    def has(self, targets: np.ndarray, label: Any) -> np.ndarray:
        return targets == label

    def counts(self, targets: np.ndarray) -> np.ndarray:
        return np.bincount(targets, minlength=self.size)

    def hits(self, decoded: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return self.counts(targets[decoded == targets])

    def confusions(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        cells = targets * self.size + self.decode(outputs)
        return np.bincount(cells, minlength=self.size**2).reshape(self.size, self.size)

    def with_labels(self, labels: list[str], value_type: str = "str") -> Self:
        thresholds = self.thresholds[: len(labels)]
        if thresholds:
            thresholds += [max(thresholds)] * (len(labels) - self.size)
        positive = self.positive if labels[:2] == self.labels[:2] else None
        return replace(super().with_labels(labels, value_type), thresholds=thresholds, positive=positive)

    def out_of_scope(self, targets: np.ndarray) -> np.ndarray:
        return targets >= self.size

    def pooled_beyond(self, targets: np.ndarray) -> np.ndarray:
        return np.minimum(targets, self.size)

    def renumbered(self, targets: np.ndarray, places: list[int]) -> np.ndarray:
        return np.array(places)[targets]

    def same_targets(self, one: np.ndarray, other: np.ndarray) -> bool:
        pairings = len(np.unique(one << 32 | other))
        return pairings == len(np.unique(one)) == len(np.unique(other))


def _type_of_votes(labels: list[str]) -> str:
    """Votes come within lists and maps, so no column's type says that they are whole numbers."""
    return "int" if all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", label) for label in labels) else "str"
