"""How well texts match by their words: BM25 over words, their stems, and pairs of neighbouring stems."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from tercet.neighbours.stems import Language
from tercet.words import Words

WEIGHTS = (1.0, 1.0, 0.6)  # how much a match counts: of a word as written, of its stem, and of a pair of stems
# BM25's saturation: with more, a repeated word counts for more. This is half the usual value, because beside the
# vectors, that a word occurs says more than how often.
K1 = 0.6
B = 0.75  # BM25's usual allowance for length: with more, a word counts for less in a long text
RARE = 100  # a term in at most so many texts nominates them all for a search; more finds more, and is slower
# A term is one integer: a word's number, a stem's number plus STEM, or a pair's two numbers in its two halves.
STEM = 1 << 31
PAIR = 1 << 32


@dataclass
class WordScores:
    """A score is BM25 over the most that the query could get, so it runs from 0 to 1 for queries of any length."""

    queries: Any  # sparse [queries, terms]
    corpus: Any  # sparse [terms, texts]

    @classmethod
    def of(cls, queries: pa.Array, corpus: pa.Array) -> "WordScores":
        """Index the corpus, and weigh each query's terms."""
        return WordIndex(corpus).scores(queries)

    def of_queries(self, rows: np.ndarray, weight: float = 1.0) -> "WordScores":
        """The scores of these queries alone, times `weight`."""
        return WordScores(self.queries[rows] * weight, self.corpus)

    def block(self, rows: np.ndarray) -> np.ndarray:
        """The scores of every text for each of these queries: [rows, texts]."""
        return (self.queries[rows] @ self.corpus).toarray()

    def row(self, query: int) -> np.ndarray:
        """The scores of every text for one query. It is several times as quick as a `block` of one."""
        own = slice(*self.queries.indptr[query : query + 2])
        return self.queries.data[own] @ self.corpus[self.queries.indices[own]]

    def at(self, rows: np.ndarray, places: np.ndarray) -> np.ndarray:
        """The scores of some texts for each of these queries: [rows, count]."""
        asked = self.queries[rows].tocoo()
        scores = np.zeros(places.shape, np.float32)
        if asked.nnz:
            found = self.corpus[asked.col.repeat(places.shape[1]), places[asked.row].ravel()]
            np.add.at(scores, asked.row, asked.data[:, None] * found.reshape(asked.nnz, -1))
        return scores

    def by_rare_terms(self, rows: np.ndarray, count: int) -> np.ndarray:
        """Each query's best texts by its rare terms alone, which costs the same in a corpus of any size.

        [rows, count], with -1 where there are fewer.
        """
        asked = self.queries[rows]
        texts_with_term = self.corpus.indptr[asked.indices + 1] - self.corpus.indptr[asked.indices]
        asked.data[texts_with_term > RARE] = 0
        asked.eliminate_zeros()
        found = (asked @ self.corpus).tocoo()
        order = np.lexsort([-found.data, found.row])
        owners = found.row[order]
        ranks = np.arange(len(order)) - np.searchsorted(owners, owners)
        places = np.full((len(rows), count), -1)
        kept = ranks < count
        places[owners[kept], ranks[kept]] = found.col[order][kept]
        return places


class WordIndex:
    """A corpus's BM25 scores for each of its terms, computed once for any number of queries.

    Args:
        corpus: The texts.
    """

    def __init__(self, corpus: pa.Array) -> None:
        from scipy import sparse

        words = Words.of(corpus)
        self.language = Language.of(words)
        self._numbers: dict[str, int] = {}
        terms, owners = self._terms(words, self._numbers)
        self._known, rows = np.unique(terms, return_inverse=True)
        shape = (len(self._known), len(corpus))
        # Narrow indices halve the memory that a search reads.
        entries = np.ones(len(rows), np.float32), (rows.astype(np.int32), owners.astype(np.int32))
        self._scores = sparse.csr_array(entries, shape)
        self._texts_with_term = np.diff(self._scores.indptr)

        lengths = np.bincount(owners, minlength=len(corpus))
        saturation = K1 * (1 - B + B * lengths * len(corpus) / max(1, len(owners)))
        counts = self._scores.data
        counts /= counts + saturation[self._scores.indices]
        counts *= self._idf(self._texts_with_term).repeat(self._texts_with_term)

    def scores(self, queries: pa.Array) -> WordScores:
        """Weigh each query's terms. A query's scores do not depend on the others."""
        from scipy import sparse

        terms, owners = self._terms(Words.of(queries), {})
        order = np.lexsort([terms, owners])
        is_first = (np.diff(terms[order], prepend=-1) != 0) | (np.diff(owners[order], prepend=-1) != 0)
        terms = terms[order[is_first]]  # a word that is repeated counts once
        owners = owners[order[is_first]]

        rows = np.searchsorted(self._known, terms)
        known = np.searchsorted(self._known, terms, side="right") > rows
        texts_with_term = np.zeros(len(terms), np.int64)
        texts_with_term[known] = self._texts_with_term[rows[known]]
        weights = np.take(WEIGHTS, np.searchsorted([STEM, PAIR], terms, side="right"))
        # A term scores less than its IDF, so the IDFs of a query's terms add up to the most that it could get.
        most = np.bincount(owners, weights * self._idf(texts_with_term))
        weights = (weights / most[owners]).astype(np.float32)
        starts = np.searchsorted(owners[known], np.arange(len(queries) + 1))
        entries = weights[known], rows[known].astype(np.int32), starts.astype(np.int32)
        return WordScores(sparse.csr_array(entries, (len(queries), len(self._known))), self._scores)

    def _idf(self, texts_with_term: np.ndarray) -> np.ndarray:
        texts = self._scores.shape[1]
        return np.log1p((texts - texts_with_term + 0.5) / (texts_with_term + 0.5))

    def _terms(self, words: Words, new: dict[str, int]) -> tuple[np.ndarray, np.ndarray]:
        """Each term of some texts, and the text that it is in. Words that have no number yet get one in `new`."""
        first_free = len(self._numbers)

        def numbered(words: Words) -> np.ndarray:
            numbers = [
                self._numbers[word] if word in self._numbers else new.setdefault(word, first_free + len(new))
                for word in words.vocabulary
            ]
            return np.array(numbers, np.int64)[words.codes]

        words = self.language.without_stop_words(words)
        stems = self.language.stems(words)
        stem_numbers = numbered(stems)
        firsts = np.flatnonzero(stems.owners[:-1] == stems.owners[1:])  # those that another follows in the same text
        pairs = PAIR * (1 + stem_numbers[firsts]) + stem_numbers[firsts + 1]
        terms = np.concatenate([numbered(words), STEM + stem_numbers, pairs])
        return terms, np.concatenate([words.owners, stems.owners, stems.owners[firsts]])
