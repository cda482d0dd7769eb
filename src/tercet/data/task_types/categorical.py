"""What one class a row and several labels a row have in common."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from tercet.data.task_types.base import TaskType
from tercet.errors import TercetError
from tercet.schema.cells import Cells
from tercet.schema.labels import doubtful_marks, spelling_groups
from tercet.tables.column import Column
from tercet.tables.table import TEXT
from tercet.wording import listed, quoted, shortened

MERGED_SHOWN = 8  # groups of spellings that a warning lists


@dataclass
class Categorical(TaskType):
    target_noun = "a label"

    labels: list[str]
    temperature: float = 1.0
    value_type: str = field(default="str", kw_only=True)
    # The thresholds of the run's rule, by their labels' places. The rule stores them, and the type does not.
    promised: dict[int, float] = field(default_factory=dict, kw_only=True)

    @property
    def size(self) -> int:
        return len(self.labels)

    @property
    def summary(self) -> str:
        names = listed((shortened(label, 24) for label in self.labels), 6)
        return f"{self.name}, {self.size:,} {self.noun} ({names})"

    @property
    def typed_labels(self) -> list[Any]:
        readers: dict[str, Any] = {"bool": lambda label: label.lower() == "true", "int": int, "float": float}
        return list(map(readers.get(self.value_type, str), self.labels))

    @property
    def label_column(self) -> Column:
        """The labels, one a row."""
        return Column(pa.array(self.labels, TEXT), pa.array(self.typed_labels))

    def to_json(self) -> dict[str, Any]:
        return {key: value for key, value in super().to_json().items() if key != "promised"}

    @staticmethod
    def label_rows(cells: Cells, asked: bool) -> Counter[str]:
        """The rows of each label, as it is spelt. Unless the type was `asked` for, marks for no label are left out."""
        raise NotImplementedError

    def label_warnings(self, spec: str, cells: Cells) -> list[str]:
        rows = self.label_rows(cells, asked=True)
        warnings = []
        if merged := [group for group in spelling_groups(rows) if len(group) > 1]:
            named = "; ".join(quoted(group, 4) for group in merged[:MERGED_SHOWN])
            if len(merged) > MERGED_SHOWN:
                named += "; and more"
            warnings.append(f"In {spec!r}, these are read as one label: {named}. If they differ, rename one.")
        for mark in doubtful_marks(rows):
            if mark in self.labels:
                warnings.append(learnt_mark(mark, spec))
            else:
                warnings.append(f"{mark!r} in {spec!r} stands for no label. To learn it: --label '{spec}:{self.name}'")
        return warnings

    def refuse_unlearnable(self, targets: np.ndarray, where: str) -> None:
        if self.size < 2:
            raise TercetError(
                f"{where} has one class only, {quoted(self.labels) or 'the empty list'}. Training needs at least two:"
                " add rows of another class, or name another column with --label COL."
            )

    def fitted(self, targets: np.ndarray) -> Self:
        return type(self)(self.labels, value_type=self.value_type)

    def targets_of(self, labels: np.ndarray) -> np.ndarray:
        """The targets of rows that each have just one label, given by its number."""
        raise NotImplementedError

    def teacher_answers(self, outputs: np.ndarray) -> np.ndarray:
        return self.probabilities(outputs)

    def scores(self, outputs: np.ndarray) -> np.ndarray:
        return self.probabilities(outputs)

    def chosen(self, outputs: np.ndarray) -> np.ndarray | None:
        return self.soft_targets(self.decode(outputs)).astype(bool) if self.has_thresholds else None

    def further_columns(self, outputs: np.ndarray, top_k: int, with_confidence: bool) -> dict[str, Column]:
        columns = {"confidence": Column.of_numbers(self.confidence(outputs))} if with_confidence else {}
        if not top_k:
            return columns
        probs = self.probabilities(outputs)
        ranked = self.ranked(outputs)[:, :top_k]
        for rank, labels in enumerate(ranked.T, 1):
            columns[f"top{rank}"] = self.label_column.take(labels)
            columns[f"top{rank}_confidence"] = Column.of_numbers(probs[np.arange(len(labels)), labels])
        return columns

    def usual_answers(self, outputs: np.ndarray) -> dict[str, np.ndarray]:
        return {
            "usual_rows": np.array([len(outputs)]),
            "usual_counts": self.counts(self.decode(outputs)),
            "usual_confidence": np.sort(self.confidence(outputs)),
        }

    def with_labels(self, labels: list[str], value_type: str = "str") -> Self:
        promised = {place: threshold for place, threshold in self.promised.items() if place < len(labels)}
        return replace(self, labels=labels, value_type=value_type, promised=promised)

    def with_promises(self, thresholds: dict[str, float]) -> Self:
        return replace(self, promised={self.labels.index(label): threshold for label, threshold in thresholds.items()})

    def reaches_promised(self, outputs: np.ndarray) -> np.ndarray:
        if not self.promised:
            return np.zeros(len(outputs), bool)
        return np.any(self._reached(outputs), axis=1)

    def _reached(self, outputs: np.ndarray) -> np.ndarray:
        """For each row and each promised label, whether its probability reaches the threshold."""
        return self.probabilities(outputs)[:, list(self.promised)] >= np.array(list(self.promised.values()))

    def with_temperature(self, temperature: float) -> Self:
        return replace(self, temperature=temperature)


def learnt_mark(mark: str, spec: str) -> str:
    return f"{mark!r} in {spec!r} is learnt, but may stand for no label. To skip it: --no-label={mark}"
