"""A task's shallow model: linear in the n-grams of a row's whole text. It is stored as plain arrays."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tercet.data.inputs import Inputs
from tercet.data.rows import Rows
from tercet.data.task_types import TaskType
from tercet.shallow.linear import linear_models, rows_within
from tercet.shallow.ngrams import Ngrams, Vocabulary

# A term is kept only if so many groups of rows hold it. One that a single text held would confirm that text to anyone
# who has the model.
LEAST_GROUPS = 3
# The most bytes of text that it learns from. More make it stronger, and take more memory.
MAX_BYTES = 30_000_000
# The most coefficients for each kind of term, which bounds the size of a model of thousands of classes.
MAX_COEFFICIENTS = 4_000_000
# The most bytes of text whose vectors are held at a time in prediction.
CHUNK_BYTES = 4_000_000


@dataclass
class ShallowModel:
    ngrams: Ngrams
    coefficients: np.ndarray  # float32 [width, size]
    intercept: np.ndarray  # float32 [size]

    @classmethod
    def fitted(cls, task_type: TaskType, rows: Rows) -> Self:
        """Learn from these rows. Their mean output is zero, so an output is what a row adds to knowing nothing."""
        rows = rows.sampled(rows_within(rows, MAX_BYTES))
        ngrams, vectors = Ngrams.learnt(rows.inputs, rows.units(), LEAST_GROUPS, MAX_COEFFICIENTS // task_type.size)
        coefficients = np.column_stack([own for own, _ in linear_models(task_type, vectors, rows)])
        mean = np.average(vectors @ coefficients, axis=0, weights=rows.weights)
        return cls(ngrams, coefficients, -mean)

    def outputs(self, inputs: Inputs) -> np.ndarray:
        """Float32 [rows, size], for one row or more."""
        step = max(1, len(inputs) * CHUNK_BYTES // max(1, inputs.nbytes))
        chunks = (inputs[start : start + step] for start in range(0, len(inputs), step))
        return np.concatenate([self.ngrams.vectors(chunk) @ self.coefficients + self.intercept for chunk in chunks])

    def weighted(self, weight: float, offset: np.ndarray) -> Self:
        """The model whose outputs are this one's times `weight`, plus `offset`."""
        intercept = (weight * self.intercept + offset).astype(np.float32)
        return replace(self, coefficients=np.float32(weight) * self.coefficients, intercept=intercept)

    def arrays(self) -> dict[str, np.ndarray]:
        """All that `from_arrays` needs."""
        arrays = {"coefficients": self.coefficients, "intercept": self.intercept}
        for name, vocabulary in zip(("phrases", "letters"), self.ngrams.vocabularies, strict=True):
            arrays |= {f"{name}.terms": vocabulary.terms, f"{name}.idf": vocabulary.idf}
        return arrays

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> Self:
        """The model that gave these `arrays`."""
        vocabularies = [Vocabulary(arrays[f"{name}.terms"], arrays[f"{name}.idf"]) for name in ("phrases", "letters")]
        return cls(Ngrams(vocabularies), arrays["coefficients"], arrays["intercept"])
