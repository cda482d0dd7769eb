"""The inputs of a batch of rows: everything that a model reads, and nothing that it is to learn."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha256
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from tercet.data import identity
from tercet.tables.table import TEXT, is_blank

Texts: TypeAlias = Sequence[str] | pa.Array | pa.ChunkedArray


@dataclass(frozen=True, eq=False)
class Inputs:
    """Texts are as the user typed them, before any clean-up. They are Arrow arrays, so millions of rows stay small."""

    text: pa.ChunkedArray
    text_pair: pa.ChunkedArray | None = None  # the second text of a pair
    negatives: tuple[pa.ChunkedArray, ...] = ()  # in retrieval, wrong answers; some may be blank
    features: np.ndarray | None = None  # float64 [rows, features], as `Feature.read` gives them

    @classmethod
    def of(cls, *columns: Texts) -> "Inputs":
        """From a column of texts, or two for pairs. Any further columns are negatives."""
        text, *others = map(_as_column, columns)
        return cls(text, others[0], tuple(others[1:])) if others else cls(text)

    @classmethod
    def of_rows(cls, rows: Sequence[Sequence[str]]) -> "Inputs":
        """The inverse of `rows`. There must be at least one."""
        return cls.of(*zip(*rows, strict=True))

    def with_features(self, features: np.ndarray | None) -> "Inputs":
        """The same texts, with these values of features, or with none."""
        return self if features is self.features else replace(self, features=features)

    def __len__(self) -> int:
        return len(self.text)

    @property
    def is_pair(self) -> bool:
        return self.text_pair is not None

    @property
    def texts(self) -> list[pa.ChunkedArray]:
        """The text, or both texts of a pair."""
        return [self.text] if self.text_pair is None else [self.text, self.text_pair]

    @property
    def all_texts(self) -> pa.ChunkedArray:
        """Every row's text, and after them the second texts of pairs."""
        return pa.chunked_array([chunk for column in self.texts for chunk in column.chunks], TEXT)

    def rows(self) -> list[list[str]]:
        """Each row's text, or its two."""
        return [list(row) for row in zip(*(column.to_pylist() for column in self.texts), strict=True)]

    @property
    def nbytes(self) -> int:
        return sum(column.nbytes for column in self.texts)

    @property
    def blank(self) -> np.ndarray:
        """Which rows lack a text, and have no feature to go by either. They can be neither learnt nor predicted."""
        textless = np.logical_or.reduce([is_blank(column) for column in self.texts])
        return textless if self.features is None else textless & np.isnan(self.features).all(axis=1)

    @cached_property
    def fingerprints(self) -> np.ndarray:
        """A uint64 for each row, which is the same for its copies and for a swapped pair."""
        return identity.fingerprints(self.texts, self.features)

    @property
    def ordered_fingerprints(self) -> np.ndarray:
        """As `fingerprints`, but a swapped pair is another row."""
        return identity.fingerprints(self.texts, self.features, ordered=True) if self.is_pair else self.fingerprints

    def digest(self) -> str:
        """One hash of these very texts and features in this order."""
        texts = identity.texts_digest([*self.texts, *self.negatives])
        return texts if self.features is None else f"{texts} {sha256(self.fingerprints.tobytes()).hexdigest()}"

    def take(self, index: np.ndarray) -> "Inputs":
        """The rows at these places."""
        return self._select(lambda column: column.take(index), index)

    def filter(self, chosen: np.ndarray) -> "Inputs":
        """The rows where a mask is true."""
        return self if chosen.all() else self._select(lambda column: column.filter(chosen), chosen)

    def __getitem__(self, rows: slice) -> "Inputs":
        return self._select(lambda column: column[rows], rows)

    def sampled(self, most: int | None) -> "Inputs":
        """At most so many of the rows, in their order."""
        if most is None or most >= len(self):
            return self
        return self.take(np.sort(sample(len(self), most)))

    def __add__(self, other: "Inputs") -> "Inputs":
        count = max(len(self.negatives), len(other.negatives))
        pairs = zip(self._columns(count), other._columns(count), strict=True)
        both = Inputs.of(*(pa.chunked_array(upper.chunks + lower.chunks, TEXT) for upper, lower in pairs))
        if widths := [own.features.shape[1] for own in (self, other) if own.features is not None]:
            return both.with_features(np.concatenate([self._features(widths[0]), other._features(widths[0])]))
        if "fingerprints" in vars(self) and "fingerprints" in vars(other):
            vars(both)["fingerprints"] = np.concatenate([self.fingerprints, other.fingerprints])
        return both

    def _columns(self, negatives: int) -> list[pa.ChunkedArray]:
        """Every column, with blank ones added until there are so many negatives."""
        blanks = [blank_column(len(self)) for _ in range(len(self.negatives), negatives)]
        return [*self.texts, *self.negatives, *blanks]

    def _features(self, width: int) -> np.ndarray:
        """Its features, or so many blank ones."""
        return np.full((len(self), width), np.nan) if self.features is None else self.features

    def _select(self, select: Callable[[pa.ChunkedArray], pa.ChunkedArray], rows: np.ndarray | slice) -> "Inputs":
        chosen = Inputs.of(*map(select, [*self.texts, *self.negatives]))
        if self.features is not None:
            chosen = chosen.with_features(self.features[rows])
        if "fingerprints" in vars(self):  # hashing a million rows again would take seconds
            vars(chosen)["fingerprints"] = self.fingerprints[rows]
        return chosen


def blank_column(rows: int) -> pa.ChunkedArray:
    return pa.chunked_array([pa.repeat(pa.scalar("", TEXT), rows)])


def sample(rows: int, most: int | None) -> np.ndarray:
    """The places of at most `most` rows, in a random order that is the same every time."""
    return np.random.default_rng(0).permutation(rows)[:most]


def _as_column(texts: Texts) -> pa.ChunkedArray:
    if not isinstance(texts, pa.ChunkedArray):
        texts = pa.chunked_array([texts if isinstance(texts, pa.Array) else pa.array(texts, TEXT)])
    return texts if texts.type == TEXT else texts.cast(TEXT)
