"""Texts as TF-IDF vectors of word and character n-grams. A term is known by its hash, so a vocabulary is one array."""

from dataclasses import dataclass
from hashlib import blake2b
from typing import Self

import numpy as np
import pyarrow as pa
from scipy import sparse

from tercet.data.identity import paired
from tercet.data.inputs import Inputs
from tercet.words import Words, folded, words_and_signs

# The lengths of the character n-grams, which catch a word's other forms, its misspellings and the marks around it.
LETTERS = (2, 3, 4)
TERMS = ("phrases", "letters")  # the kinds, each of which has a vocabulary


@dataclass
class Counts:
    """How often some texts hold each term."""

    terms: np.ndarray  # uint64, sorted
    matrix: sparse.csr_array  # [texts, terms]

    @classmethod
    def of(cls, terms: np.ndarray, owners: np.ndarray, texts: int) -> Self:
        """Count the occurrences of `terms`, each in the text that `owners` gives, of so many `texts`."""
        distinct, columns = np.unique(terms, return_inverse=True)
        places = (owners.astype(np.int32), columns.astype(np.int32))
        return cls(distinct, sparse.csr_array((np.ones(len(terms), np.float32), places), (texts, len(distinct))))


@dataclass
class Vocabulary:
    """The terms of one kind that a model knows."""

    terms: np.ndarray  # uint64, sorted
    idf: np.ndarray  # float32

    @classmethod
    def of(cls, counts: Counts, groups: np.ndarray, least_groups: int, most_terms: int | None) -> Self:
        """Keep the terms that are in `least_groups` of the texts' `groups`, and of those the commonest `most_terms`."""
        texts = len(groups)
        by_group = sparse.csr_array((np.ones(texts, np.float32), (groups, np.arange(texts))))
        in_groups = np.bincount((by_group @ counts.matrix).indices, minlength=len(counts.terms))
        commonest = np.argsort(-in_groups, kind="stable")[:most_terms]
        kept = np.sort(commonest[in_groups[commonest] >= least_groups])
        in_texts = np.bincount(counts.matrix.indices, minlength=len(counts.terms))[kept]
        return cls(counts.terms[kept], (1 + np.log((1 + texts) / (1 + in_texts))).astype(np.float32))

    def vectors(self, counts: Counts) -> sparse.csr_array:
        """Each text's sublinear TF-IDF of the known terms, scaled to length one: [texts, terms]."""
        places, known = look_up(self.terms, counts.terms)
        found = counts.matrix[:, np.flatnonzero(known)]
        columns = places[known].astype(np.int32)[found.indices]
        values = (1 + np.log(found.data)) * self.idf[columns]
        owners = np.arange(found.shape[0]).repeat(np.diff(found.indptr))
        values /= np.sqrt(np.bincount(owners, np.square(values)))[owners]
        return sparse.csr_array((values, columns, found.indptr), (found.shape[0], len(self.terms)))


@dataclass
class Ngrams:
    """Turns rows' texts into one sparse vector a row."""

    vocabularies: list[Vocabulary]  # for each of TERMS

    @classmethod
    def learnt(
        cls, inputs: Inputs, groups: np.ndarray, least_groups: int = 1, most_terms: int | None = None
    ) -> tuple[Self, sparse.csr_array]:
        """Learn the vocabularies of some rows.

        Args:
            inputs: The rows.
            groups: The number of each row's group.
            least_groups: A term that fewer groups hold is left out.
            most_terms: The most terms of each kind.

        Returns:
            The vocabularies, and the vectors of these rows.
        """
        counted = _counted(inputs)
        of_texts = np.tile(groups, len(inputs.texts))
        ngrams = cls([Vocabulary.of(counts, of_texts, least_groups, most_terms) for counts in counted])
        return ngrams, ngrams._joined(counted, inputs)

    def vectors(self, inputs: Inputs) -> sparse.csr_array:
        """The vector of each of these rows: [rows, width]."""
        return self._joined(_counted(inputs), inputs)

    def arrays(self) -> dict[str, np.ndarray]:
        """All that `from_arrays` needs."""
        arrays: dict[str, np.ndarray] = {}
        for name, vocabulary in zip(TERMS, self.vocabularies, strict=True):
            arrays |= {f"{name}.terms": vocabulary.terms, f"{name}.idf": vocabulary.idf}
        return arrays

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> Self:
        """The vocabularies that gave these `arrays`, among any others."""
        return cls([Vocabulary(arrays[f"{name}.terms"], arrays[f"{name}.idf"]) for name in TERMS])

    def _joined(self, counted: list[Counts], inputs: Inputs) -> sparse.csr_array:
        blocks = []
        for vocabulary, counts in zip(self.vocabularies, counted, strict=True):
            vectors = vocabulary.vectors(counts)
            blocks += _compared(vectors[: len(inputs)], vectors[len(inputs) :]) if inputs.is_pair else [vectors]
        return sparse.hstack(blocks, format="csr")


def hashed(strings: list[str]) -> np.ndarray:
    """A uint64 for each string. Runs save these, so the recipe for them must never change."""
    digests = b"".join([blake2b(string.encode(), digest_size=8).digest() for string in strings])
    return np.frombuffer(digests, "<u8").astype(np.uint64)


def look_up(known: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each `wanted` value is among the sorted `known` ones, and whether it is there at all."""
    places = np.searchsorted(known, wanted)
    return places, np.searchsorted(known, wanted, side="right") > places


def _counted(inputs: Inputs) -> list[Counts]:
    """A pair's second texts come after all the first ones."""
    texts = pa.concat_arrays([column.combine_chunks() for column in inputs.texts])
    runs = Words.between_spaces(texts)
    phrases = runs.replaced([words_and_signs(run) for run in runs.vocabulary])
    letters = runs.replaced([folded(run).split() for run in runs.vocabulary])
    return [_phrases(phrases, len(texts)), _letters(letters, len(texts))]


def _phrases(found: Words, texts: int) -> Counts:
    """Words, and pairs of neighbouring words."""
    words = hashed(found.vocabulary)[found.codes]
    firsts = np.flatnonzero(found.owners[:-1] == found.owners[1:])
    pairs = paired(words[firsts], words[firsts + 1])
    return Counts.of(np.concatenate([words, pairs]), np.concatenate([found.owners, found.owners[firsts]]), texts)


def _letters(found: Words, texts: int) -> Counts:
    """Runs of characters between spaces. They are counted once for each distinct word, and not at each occurrence."""
    padded = [f" {word} " for word in found.vocabulary]
    characters = np.frombuffer("".join(padded).encode("utf-32-le"), "<u4").astype(np.uint64)
    word_of = np.arange(len(padded)).repeat(np.fromiter(map(len, padded), np.int64))
    terms = []
    words = []
    runs = characters
    for length in LETTERS:
        runs = paired(runs[:-1], characters[length - 1 :])
        within_a_word = np.flatnonzero(word_of[: len(runs)] == word_of[length - 1 :])
        terms.append(runs[within_a_word])
        words.append(word_of[within_a_word])
    by_word = Counts.of(np.concatenate(terms), np.concatenate(words), len(padded))
    return Counts(by_word.terms, Counts.of(found.codes, found.owners, texts).matrix @ by_word.matrix)


def _compared(first: sparse.csr_array, second: sparse.csr_array) -> list[sparse.csr_array]:
    """A pair as what the texts share, what each has alone, and their cosine."""
    both = first.minimum(second)
    cosine = sparse.csr_array(first.multiply(second).sum(axis=1).reshape(-1, 1))
    return [both / 2, (first - both) / 2, (second - both) / 2, cosine]
