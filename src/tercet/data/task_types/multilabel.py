"""Any number of labels a row. A target is a float32 vector of 0 and 1, one entry a label.

An entry is `UNJUDGED`, which is below 0, where the table says neither yes nor no.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tercet.data.task_types.categorical import Categorical
from tercet.data.task_types.cuts import Cuts, sigmoid, smoothed
from tercet.errors import TercetError
from tercet.schema import labels as label_cells
from tercet.schema.cells import Cells
from tercet.schema.label_paths import ancestors
from tercet.schema.labels import CLASSIFICATION, MULTILABEL, UNJUDGED, Targets
from tercet.schema.votes import Voting
from tercet.tables.column import Column
from tercet.tables.table import TEXT

MAX_LABEL_CELLS = 500_000_000  # rows times labels: two gigabytes of targets
THRESHOLD_TRUST = 3  # with so many dev rows, a label's own best threshold counts as much as the shared one
# What macro F1 counts for beside micro F1, unless it is the main metric. Cut for micro F1 alone, a rare label is never
# given. This much gains it a share of the answers, and costs micro F1 next to nothing.
MACRO_SHARE = 2 / 3


@dataclass
class Multilabel(Categorical):
    name = MULTILABEL
    problem_type = "multi_label_classification"
    activation = "sigmoid"
    losses = ("bce",)
    noun = "labels"
    trivial = "commonest labels"
    band_metric = "micro_f1"
    severity_name = "severity"
    alternative = CLASSIFICATION
    voting = Voting.SEVERAL_WIN
    needs_rows = "cannot say how many labels a text takes"

    thresholds: list[float] = field(default_factory=list)  # of each label's probability
    # The places of a label such as `A > B` and of one such as `A` that its training rows all have too; from format 3.
    implied: list[tuple[int, int]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.thresholds = self.thresholds or [0.5] * self.size

    @property
    def answer(self) -> str:
        return f"any of {self.size} labels"

    @property
    def fits_cosine(self) -> bool:
        return False

    @property
    def has_thresholds(self) -> bool:
        return True

    @property
    def thresholds_in_force(self) -> list[float]:
        """Each label's threshold: the rule's where it has one, and otherwise the default."""
        return [self.promised.get(place, threshold) for place, threshold in enumerate(self.thresholds)]

    @property
    def shifts(self) -> np.ndarray:
        thresholds = np.clip(self.thresholds_in_force, 1e-15, 1 - 1e-15)
        return np.log((1 - thresholds) / thresholds) * self.temperature

    def hub_config(self) -> dict[str, Any]:
        return {"thresholds": self.thresholds_in_force}

    @classmethod
    def from_cells(cls, cells: Cells, asked: bool, value_type: type | None, where: str) -> Self:
        labels = label_cells.distinct_labels(cls.label_rows(cells, asked), where)
        if len(labels) * len(cells.index) > MAX_LABEL_CELLS:
            raise TercetError(
                f"{where} has {len(labels):,} labels on {len(cells.index):,} rows. Rows times labels may be"
                f" {MAX_LABEL_CELLS:,} at most: leave out some rows, or the rarest labels."
            )
        numbered = all(cell.startswith("[") and not cell.strip("[]0123456789, ") for cell in cells.spellings())
        return cls(labels, value_type="int" if numbered else "str")

    @staticmethod
    def label_rows(cells: Cells, asked: bool) -> Counter[str]:
        return label_cells.listed_label_rows(cells, asked)

    def encode(self, cells: Cells) -> Targets:
        return label_cells.match_label_lists(self.labels, cells)

    def targets_of(self, labels: np.ndarray) -> np.ndarray:
        return np.eye(self.size, dtype=np.float32)[labels]

    def strata(self, targets: np.ndarray, bands: int) -> np.ndarray:
        """Each row's rarest label. Rows with no label come after those."""
        rarest = np.full(len(targets), self.size)
        for label in np.argsort(-self.counts(targets), kind="stable"):
            rarest[targets[:, label] > 0] = label
        return rarest

    def must_train(self, targets: Targets) -> Iterator[np.ndarray]:
        for has_label in targets.values.T:
            yield np.where(has_label > 0, 0, -1)

    def fitted(self, targets: np.ndarray) -> Self:
        pairs = ancestors(self.labels)
        implied = [(child, parent) for child, parent in pairs if (targets[targets[:, child] > 0, parent] != 0).all()]
        return replace(super().fitted(targets), implied=implied)

    def with_thresholds(self, outputs: np.ndarray, targets: np.ndarray, metric: str) -> Self:
        """Chosen for F1. That of a label with very few rows is drawn towards one that all share."""
        if metric == "exact_match" or len(targets) < 2 or not self.counts(targets).any():
            return self
        logits = outputs / self.temperature
        judged = targets != UNJUDGED
        pooled = Cuts.of(logits[judged][:, None], targets[judged][:, None])
        shared = pooled.places[pooled.best(pooled.f1)]
        if judged.all():
            own = _own_cuts(logits, targets, 1 if metric == "macro_f1" else MACRO_SHARE)
        else:  # each label has rows of its own, so it is cut alone
            own = shared.repeat(self.size)
            for label in np.flatnonzero(judged.sum(axis=0) > 1):
                cells = np.ix_(judged[:, label], [label])
                own[label] = _own_cuts(logits[cells], targets[cells], macro_share=1)[0]
        rows = self.counts(targets)
        return replace(self, thresholds=sigmoid(shared + (own - shared) * rows / (rows + THRESHOLD_TRUST)).tolist())

    def trivial_answer(self, train_targets: np.ndarray) -> np.ndarray:
        """As many of the commonest labels as give the best F1 on the training rows."""
        counts = self.counts(train_targets)
        order = np.argsort(-counts, kind="stable")
        given = len(train_targets) * np.arange(1, self.size + 1)
        f1 = np.cumsum(counts[order]) / (given + counts.sum())
        chosen = order[: int(f1.argmax()) + 1]
        return np.where(np.isin(np.arange(self.size), chosen), 1, -1).astype(np.float32)

    def probabilities(self, outputs: np.ndarray) -> np.ndarray:
        return sigmoid(outputs / self.temperature)

    def decode(self, outputs: np.ndarray) -> np.ndarray:
        """A label brings those that it implies. A rule's threshold alone decides its label, so the other gives way."""
        given = self.probabilities(outputs) >= np.array(self.thresholds_in_force)
        for child, parent in self.implied:
            if parent in self.promised and child not in self.promised:
                given[:, child] &= given[:, parent]
        for child, parent in self.implied:
            if parent not in self.promised:
                given[:, parent] |= given[:, child]
        return given.astype(np.float32)

    def present(self, decoded: np.ndarray) -> list[Any]:
        return _lists(self.typed_labels, decoded > 0)

    def column(self, decoded: np.ndarray) -> Column:
        offsets, places = _given(decoded > 0)
        lists = pa.LargeListArray.from_arrays(offsets, pa.array(self.labels, TEXT).take(places))
        joined = pc.binary_join(lists, pa.scalar("|", TEXT))
        return Column(joined, joined.cast(pa.string()))

    def label_texts(self, targets: np.ndarray) -> list[list[str]]:
        return _lists(self.labels, targets > 0)

    def confidence(self, outputs: np.ndarray) -> np.ndarray:
        """A set of labels is as sure as the least sure choice to give or withhold one."""
        probs = self.probabilities(outputs)
        return np.where(self.decode(outputs), probs, 1 - probs).min(axis=1)

    def doubt(self, outputs: np.ndarray) -> np.ndarray:
        """Higher where some label is near its threshold."""
        return -np.abs(self.probabilities(outputs) - self.thresholds_in_force).min(axis=1)

    def severity(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """The mean of the surest label wrongly given and the surest one missed: misses alone are nearly all sure."""
        probs = self.probabilities(outputs)
        given, targets = self.compared(outputs, targets)
        added = (probs * (given > targets)).max(axis=1)
        missed = ((1 - probs) * (given < targets)).max(axis=1)
        return (added + missed) / 2

    def has(self, targets: np.ndarray, label: Any) -> np.ndarray:
        return targets[np.arange(len(targets)), label] > 0

    def counts(self, targets: np.ndarray) -> np.ndarray:
        return np.count_nonzero(targets > 0, axis=0)

    def judged(self, targets: np.ndarray, label: int) -> np.ndarray:
        return targets[:, label] != UNJUDGED

    def completed(self, targets: np.ndarray, guesses: np.ndarray | float | None = None) -> np.ndarray:
        unjudged = targets == UNJUDGED
        if not unjudged.any():
            return targets
        if guesses is None:
            guesses = targets.sum(axis=0, where=~unjudged) / (~unjudged).sum(axis=0).clip(min=1)
        return np.where(unjudged, guesses, targets).astype(np.float32)

    def compared(self, outputs: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.decode(outputs) * (targets != UNJUDGED), self.completed(targets, 0)

    def hits(self, decoded: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return self.counts(decoded * targets)

    def confusions(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        given, targets = self.compared(outputs, targets)
        missed = (given < targets).astype(np.float32)
        added = (given > targets).astype(np.float32)
        return (missed.T @ added).astype(np.int64)

    def with_labels(self, labels: list[str], value_type: str = "str") -> Self:
        thresholds = self.thresholds[: len(labels)] + [0.5] * (len(labels) - self.size)
        implied = [pair for pair in self.implied if max(pair) < len(labels)]
        return replace(super().with_labels(labels, value_type), thresholds=thresholds, implied=implied)

    def resized(self, targets: np.ndarray) -> np.ndarray:
        kept = targets[:, : self.size]
        return np.pad(kept, ((0, 0), (0, self.size - kept.shape[1])))

    def out_of_scope(self, targets: np.ndarray) -> np.ndarray:
        return np.any(targets[:, self.size :] > 0, axis=1)

    def pooled_beyond(self, targets: np.ndarray) -> np.ndarray:
        return np.column_stack([targets[:, : self.size], targets[:, self.size :].max(axis=1)])

    def renumbered(self, targets: np.ndarray, places: list[int]) -> np.ndarray:
        return targets[:, np.argsort(places)]


def _given(has: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each row's labels start among all that the rows have, and the numbers of all those labels."""
    cells = np.flatnonzero(has)
    return np.searchsorted(cells, np.arange(len(has) + 1) * has.shape[1]), cells % has.shape[1]


def _lists(values: list[Any], has: np.ndarray) -> list[list[Any]]:
    """For each row, the values of the labels that it has."""
    offsets, places = _given(has)
    flat = [values[place] for place in places.tolist()]
    return [flat[start:end] for start, end in pairwise(offsets.tolist())]


def _own_cuts(logits: np.ndarray, targets: np.ndarray, macro_share: float) -> np.ndarray:
    """For each label, the cut that adds most to a weighted mean of macro and micro F1."""
    cuts = Cuts.of(logits, smoothed(logits, targets))
    # Micro F1 is no sum over labels. Near the cuts that are best for each label alone, it is close to one.
    alone = cuts.best(cuts.f1)
    total = (cuts.given[alone[0], 0] + cuts.actual).sum()
    micro_f1 = 2 * cuts.hits[alone].sum() / total
    to_micro = (2 * cuts.hits - micro_f1 * cuts.given) / total
    to_macro = cuts.f1 / logits.shape[1]
    return cuts.places[cuts.best(macro_share * to_macro + (1 - macro_share) * to_micro)]
