"""A score for each row. A target is that score in the user's unit, float32."""

from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np

from tercet.data.histogram import histogram
from tercet.data.task_types.base import Scalar
from tercet.data.task_types.categorical import learnt_mark
from tercet.errors import TercetError
from tercet.recipe.heads import Output
from tercet.schema.cells import Cells, label_key
from tercet.schema.labels import CLASSIFICATION, REGRESSION, Targets
from tercet.schema.votes import Voting

CONFLICT = 1.0  # scores of one text conflict when they are this many standard deviations apart


@dataclass
class Regression(Scalar):
    name = REGRESSION
    losses = ("mse", "l1")
    trivial = "mean score"
    band_metric = "mae"
    alternative = CLASSIFICATION
    voting = Voting.MEAN

    # Of the training rows' scores.
    mean: float = 0.0
    std: float = 1.0
    low: float = 0.0
    high: float = 1.0
    bounded: bool = False  # answers stay from `low` to `high`. Outputs do not, so that they still rank at the ends

    @property
    def answer(self) -> str:
        return f"a score (from {self.low:g} to {self.high:g} in training)"

    @property
    def summary(self) -> str:
        return f"{self.name}, scores from {self.low:g} to {self.high:g}"

    @property
    def unit(self) -> float:
        return self.std

    @property
    def bounds(self) -> tuple[float, float] | None:
        return (self.low, self.high) if self.bounded else None

    @property
    def score_range(self) -> tuple[float, float]:
        return self.low, self.high

    def hub_config(self) -> dict[str, Any]:
        return {"score_range": [self.low, self.high]} if self.bounded else {}

    @classmethod
    def from_cells(cls, cells: Cells, asked: bool, value_type: type | None, where: str) -> Self:
        """Its figures are `fitted` once the training rows are known."""
        return cls()

    def encode(self, cells: Cells) -> Targets:
        scores = cells.numbers.astype(np.float32)[cells.index]
        return Targets(scores, labelled=~np.isnan(scores), unknown=np.zeros(len(scores), bool))

    def ambiguous_number(self, cells: Cells) -> str | None:
        return cells.ambiguous_number()

    def label_warnings(self, spec: str, cells: Cells) -> list[str]:
        """Where -1 is the only negative score, it is often a mark for no label."""
        negative = cells.values.filter(cells.numbers < 0).to_pylist()
        only_minus_one = list(map(label_key, negative)) == ["-1"]
        return [learnt_mark(negative[0], spec)] if only_minus_one else []

    def refuse_unlearnable(self, targets: np.ndarray, where: str) -> None:
        if targets.min() == targets.max():
            raise TercetError(f"{where} is {targets[0]:g} in every row. Training needs scores that differ.")

    def fitted(self, targets: np.ndarray) -> Self:
        scores = targets.astype(np.float64)
        # By way of its digits, so that the end is 4.9 and not 4.900000095.
        low = float(str(targets.min()))
        high = float(str(targets.max()))
        return type(self)(float(scores.mean()), float(scores.std()) or 1.0, low, high, bounded=True)

    def continuing(self, earlier: Self) -> Self:
        """The model has learnt both ranges."""
        if not earlier.bounded:
            return self
        return replace(self, low=min(self.low, earlier.low), high=max(self.high, earlier.high))

    def describe_targets(self, targets: np.ndarray) -> dict[str, Any]:
        chart = histogram(targets, whole=bool((targets % 1 == 0).all()))
        return {"scores": {**asdict(self.fitted(targets)), "histogram": chart}}

    def strata(self, targets: np.ndarray, bands: int) -> np.ndarray:
        edges = np.nanquantile(targets, np.linspace(0, 1, bands + 1)[1:-1])
        return np.searchsorted(edges, targets)

    def conflicts(self, spread: np.ndarray) -> np.ndarray:
        return spread > CONFLICT * self.std

    def head_output(self, single_logit: bool, scaled: bool, sigmoid: bool) -> Output:
        if sigmoid:
            return Output(self.low, self.high - self.low, sigmoid=True)
        return Output(self.mean, self.std) if scaled else Output()

    def teacher_answers(self, outputs: np.ndarray) -> np.ndarray:
        return self.decode(outputs)

    def trivial_answer(self, train_targets: np.ndarray) -> np.ndarray:
        return np.array([train_targets.mean(dtype=np.float64)], np.float32)

    def rounded(self, decoded: np.ndarray) -> np.ndarray:
        return decoded.round(2 - int(np.floor(np.log10(self.std))))

    def severity(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return np.abs(self.decode(outputs) - targets)

    def usual_answers(self, outputs: np.ndarray) -> dict[str, np.ndarray]:
        return {"usual_rows": np.array([len(outputs)]), "usual_score": np.sort(outputs[:, 0])}
