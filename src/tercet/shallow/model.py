"""The shallow models, which are stored as plain arrays. One is linear in a row's n-grams and features together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np
from scipy import sparse

from tercet.data.features import Feature
from tercet.data.inputs import Inputs
from tercet.data.rows import Rows
from tercet.data.task_types import TaskType
from tercet.shallow.columns import Columns
from tercet.shallow.linear import linear_models, rows_within
from tercet.shallow.ngrams import Ngrams
from tercet.shallow.trees import Trees

# A term is kept only if so many groups of rows hold it. One that a single text held would confirm that text to anyone
# who has the model.
LEAST_GROUPS = 3
# The most bytes of text that it learns from. More make it stronger, and take more memory.
MAX_BYTES = 30_000_000
# The most coefficients for each kind of term, which bounds the size of a model of thousands of classes.
MAX_COEFFICIENTS = 4_000_000
# The length of a feature's vector beside a text's. More penalises its coefficients less.
FEATURE_SCALE = 0.4
RAMPS = 8
# The most rows, and bytes of text, whose vectors are held at a time in prediction.
CHUNK_ROWS = 2048
CHUNK_BYTES = 4_000_000


@dataclass
class RowVectors:
    """Turns a row into one sparse vector: its n-grams, and then its features."""

    ngrams: Ngrams | None
    columns: Columns | None

    @classmethod
    def learnt(
        cls, rows: Rows, features: Sequence[Feature], words: bool = True, least_groups: int = 1, most: int | None = None
    ) -> tuple[Self, sparse.csr_array]:
        """Learn the terms and the categories of some rows.

        Args:
            rows: The rows.
            features: Those whose values they hold, or none to go by the texts alone.
            words: Whether to read the texts.
            least_groups: A term that fewer groups of rows hold is left out.
            most: The most terms of each kind, and the most categories of each column.

        Returns:
            What turns rows into vectors, and the vectors of these.
        """
        ngrams = of_texts = columns = None
        if words:
            ngrams, of_texts = Ngrams.learnt(rows.inputs, rows.units(), least_groups, most)
        if features:
            columns = Columns.learnt(features, rows.inputs, RAMPS, most)
        learnt = cls(ngrams, columns)
        return learnt, learnt._joined(of_texts, rows.inputs)

    def of(self, inputs: Inputs) -> sparse.csr_array:
        """The vector of each of these rows: [rows, width]."""
        return self._joined(self.ngrams.vectors(inputs) if self.ngrams else None, inputs)

    def _joined(self, of_texts: sparse.csr_array | None, inputs: Inputs) -> sparse.csr_array:
        if self.columns is None:
            return of_texts
        of_features = FEATURE_SCALE * self.columns.vectors(inputs)
        return of_features if of_texts is None else sparse.hstack([of_texts, of_features], format="csr")


@dataclass
class Linear:
    vectors: RowVectors
    coefficients: np.ndarray  # float32 [width, size]
    intercept: np.ndarray  # float32 [size]

    @classmethod
    def fitted(cls, task_type: TaskType, rows: Rows, features: Sequence[Feature] = (), words: bool = True) -> Self:
        """Learn from these rows' `features` and, with `words`, their texts.

        Their mean output is zero, so an output is what a row adds to knowing nothing.
        """
        rows = rows.sampled(rows_within(rows, MAX_BYTES))
        vectors, seen = RowVectors.learnt(rows, features, words, LEAST_GROUPS, MAX_COEFFICIENTS // task_type.size)
        coefficients = np.column_stack([own for own, _ in linear_models(task_type, seen, rows)])
        return cls(vectors, coefficients, -np.average(seen @ coefficients, axis=0, weights=rows.weights))

    def outputs(self, inputs: Inputs) -> np.ndarray:
        """Float32 [rows, size]."""
        return self.vectors.of(inputs) @ self.coefficients + self.intercept

    def mapped(self, matrix: Any, offset: np.ndarray) -> Self:
        """The model whose outputs are this one's times a `matrix`, plus an `offset`."""
        intercept = (self.intercept @ matrix + offset).astype(np.float32)
        return replace(self, coefficients=np.ascontiguousarray(self.coefficients @ matrix, "f4"), intercept=intercept)

    def arrays(self) -> dict[str, np.ndarray]:
        """All that `from_arrays` needs."""
        arrays = {"coefficients": self.coefficients, "intercept": self.intercept}
        for part in filter(None, [self.vectors.ngrams, self.vectors.columns]):
            arrays |= part.arrays()
        return arrays

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> Self:
        """The model that gave these `arrays`."""
        ngrams = Ngrams.from_arrays(arrays) if "phrases.terms" in arrays else None
        columns = Columns.from_arrays(arrays) if "columns.holds" in arrays else None
        return cls(RowVectors(ngrams, columns), arrays["coefficients"], arrays["intercept"])


ShallowModel: TypeAlias = Linear | Trees


def from_arrays(arrays: dict[str, np.ndarray]) -> ShallowModel:
    """The model, of either kind, that gave these `arrays`."""
    return Trees.from_arrays(arrays) if "roots" in arrays else Linear.from_arrays(arrays)


def summed_outputs(models: Sequence[ShallowModel], inputs: Inputs) -> np.ndarray:
    """The sum of one or more models' outputs, for one row or more: float32 [rows, size]."""
    step = min(CHUNK_ROWS, max(1, len(inputs) * CHUNK_BYTES // max(1, inputs.nbytes)))
    chunks = (inputs[start : start + step] for start in range(0, len(inputs), step))
    return np.concatenate([np.sum([model.outputs(chunk) for model in models], axis=0) for chunk in chunks])
