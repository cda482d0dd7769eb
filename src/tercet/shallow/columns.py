"""Feature values as vectors: a number by its rank, a category one-hot, and a date as a number and its calendar."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from tercet.data.features import Feature
from tercet.data.inputs import Inputs
from tercet.shallow.ngrams import look_up

# The most knots between which a number's rank is interpolated. More follow its distribution more closely.
KNOTS = 33
# A knot is the mean of so many rows or more, and a category is known if so many hold it. So neither is one row's.
LEAST_ROWS = 3
CODES = {"number": 0, "category": 1, "date": 2}


@dataclass
class Columns:
    """A date gives one column of numbers and three of categories. Any other feature gives one column."""

    holds: np.ndarray  # each feature's entry in CODES
    knots: list[np.ndarray]  # of each column of numbers, sorted
    categories: list[np.ndarray]  # the known values of each column of categories, sorted
    ramps: int  # the pieces of a number's curve, each of which has a slope of its own in a linear model

    @classmethod
    def learnt(cls, features: Sequence[Feature], inputs: Inputs, ramps: int, most_categories: int | None) -> Self:
        """Learn the spread of the `features` in some rows, and the commonest categories of each."""
        holds = np.array([CODES[feature.holds] for feature in features])
        numbers, categories = _parted(holds, inputs.features)
        return cls(holds, list(map(_knots, numbers)), [_commonest(own, most_categories) for own in categories], ramps)

    def vectors(self, inputs: Inputs) -> sparse.csr_array:
        """Float32 [rows, width]. A blank number is a middling one with a flag, and an unknown category is all zeros."""
        numbers, categories = _parted(self.holds, inputs.features)
        blocks = []
        for column, knots in zip(numbers, self.knots, strict=True):
            blank = np.isnan(column)
            ranks = np.where(blank, 0.5, np.interp(column, knots, np.linspace(0, 1, len(knots))))
            ramps = (self.ramps * ranks[:, None] - np.arange(self.ramps)).clip(0, 1) - 0.5
            blocks.append(sparse.csr_array(np.column_stack([ramps * 2 / np.sqrt(self.ramps), blank])))
        for column, known in zip(categories, self.categories, strict=True):
            places, found = look_up(known, column)
            cells = (np.flatnonzero(found).astype(np.int32), places[found].astype(np.int32))
            blocks.append(sparse.csr_array((np.ones(found.sum()), cells), (len(column), len(known))))
        return sparse.hstack(blocks, format="csr", dtype=np.float32)

    def arrays(self) -> dict[str, np.ndarray]:
        """All that `from_arrays` needs."""
        arrays = {"columns.holds": self.holds, "columns.ramps": np.array([self.ramps])}
        arrays |= {f"columns.knots.{place}": own for place, own in enumerate(self.knots)}
        return arrays | {f"columns.categories.{place}": own for place, own in enumerate(self.categories)}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> Self:
        """The columns that gave these `arrays`, among any others."""
        holds = arrays["columns.holds"]
        numbers, categories = _parted(holds, np.empty((0, len(holds))))
        knots = [arrays[f"columns.knots.{place}"] for place in range(len(numbers))]
        known = [arrays[f"columns.categories.{place}"] for place in range(len(categories))]
        return cls(holds, knots, known, int(arrays["columns.ramps"][0]))


def _parted(holds: np.ndarray, values: np.ndarray | None) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """The columns of numbers, and those of categories, in which a blank is the category -1."""
    assert values is not None
    numbers = []
    categories = []
    for code, column in zip(holds, values.T, strict=True):
        if code == CODES["category"]:
            categories.append(column)
        else:
            numbers.append(column)
        if code == CODES["date"]:
            categories += _calendar(column)
    return numbers, [np.nan_to_num(column, nan=-1) for column in categories]


def _calendar(seconds: np.ndarray) -> list[np.ndarray]:
    """The month, the day of the week and the hour."""
    whole = np.nan_to_num(seconds).astype(np.int64)
    months = whole.astype("datetime64[s]").astype("datetime64[M]").astype(np.int64)
    parts = [months % 12, whole // 86_400 % 7, whole // 3600 % 24]
    return [np.where(np.isnan(seconds), np.nan, part) for part in parts]


def _knots(column: np.ndarray) -> np.ndarray:
    ordered = np.sort(column[~np.isnan(column)])
    if len(ordered) < LEAST_ROWS:
        return np.zeros(1)
    bands = np.array_split(ordered, min(KNOTS, len(ordered) // LEAST_ROWS))
    # The mean of equal values must be that very value, or rounding would make several knots of it.
    return np.unique([band[0] + (band - band[0]).mean() for band in bands])


def _commonest(column: np.ndarray, most: int | None) -> np.ndarray:
    values, counts = np.unique(column, return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[:most]
    return np.sort(values[commonest[counts[commonest] >= LEAST_ROWS]])
