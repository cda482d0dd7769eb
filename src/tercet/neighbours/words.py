"""How well texts match by their words: BM25 over words, their stems, and pairs of neighbouring stems."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

# Scripts without spaces count character by character, and their pairs then stand for words.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
WORD = rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+"
WEIGHTS = (1.0, 1.0, 0.6)  # of a word as written, of its stem, and of a pair of stems
K1 = 0.6  # half the usual: beside vectors, that a word occurs says more than how often
RARE = 100  # a term in so few texts can nominate them all for a search


@dataclass
class WordScores:
    """A score is BM25 over the most that the query could get, so it runs from 0 to 1 for queries of any length."""

    queries: Any  # sparse [queries, terms]
    corpus: Any  # sparse [terms, texts]

    @classmethod
    def of(cls, queries: pa.Array, corpus: pa.Array) -> "WordScores":
        import bm25s
        from scipy import sparse

        terms, owners, weights = _terms(queries.to_pylist() + corpus.to_pylist())
        starts = np.searchsorted(owners, len(queries) + np.arange(len(corpus) + 1))
        asked, shape = slice(starts[0]), (len(weights), len(corpus))
        if starts[0] == len(terms):  # the corpus has no word
            return cls(sparse.csr_array((len(queries), len(weights))), sparse.csr_array(shape))
        ids = [part.tolist() for part in np.split(terms, starts)[1:-1]]
        index = bm25s.BM25(k1=K1, b=0.75, csc_backend="scipy").build_index_from_ids(
            list(range(len(weights))), ids, show_progress=False
        )
        scores = sparse.csr_array((index["data"], index["indices"], index["indptr"]), shape)

        has = sparse.csr_array((weights[terms[asked]], (owners[asked], terms[asked])), (len(queries), len(weights)))
        has.data = weights[has.indices]  # a word that is repeated counts once
        texts = np.diff(scores.indptr)
        most = has @ np.log1p((len(corpus) - texts + 0.5) / (texts + 0.5))  # a term's score is under its IDF
        has.data /= most.repeat(np.diff(has.indptr))
        return cls(has, scores)

    def of_queries(self, rows: np.ndarray, weight: float = 1.0) -> "WordScores":
        return WordScores(self.queries[rows] * weight, self.corpus)

    def block(self, rows: np.ndarray) -> np.ndarray:
        """[rows, texts]"""
        return (self.queries[rows] @ self.corpus).toarray()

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
        asked.data *= self.corpus.indptr[asked.indices + 1] - self.corpus.indptr[asked.indices] <= RARE
        asked.eliminate_zeros()
        found = (asked @ self.corpus).tocoo()
        order = np.lexsort([-found.data, found.row])
        owners = found.row[order]
        ranks = np.arange(len(order)) - np.searchsorted(owners, owners)
        places, kept = np.full((len(rows), count), -1), ranks < count
        places[owners[kept], ranks[kept]] = found.col[order][kept]
        return places


def _terms(texts: list[str]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The number of each term in the texts, the text that it is in, and the weight of each distinct term."""
    import bm25s
    from Stemmer import Stemmer

    split = bm25s.tokenize(texts, token_pattern=WORD, stopwords="en", return_ids=False, show_progress=False)
    lists = pa.array(split, pa.large_list(pa.large_string()))
    coded, owners = lists.flatten().dictionary_encode(), lists.value_parent_indices().to_numpy()
    words = coded.indices.to_numpy().astype(np.int64)
    roots = pa.array(Stemmer("english").stemWords(coded.dictionary.to_pylist()), pa.string()).dictionary_encode()
    stems = roots.indices.to_numpy().astype(np.int64)[words]
    firsts = np.flatnonzero(owners[:-1] == owners[1:])
    distinct, pairs = np.unique(stems[firsts] * len(roots) + stems[firsts + 1], return_inverse=True)
    counts = [len(coded.dictionary), len(roots.dictionary), len(distinct)]
    terms = np.concatenate([words, counts[0] + stems, counts[0] + counts[1] + pairs])
    owners = np.concatenate([owners, owners, owners[firsts]])
    order = np.argsort(owners, kind="stable")
    return terms[order], owners[order], np.repeat(np.array(WEIGHTS, np.float32), counts)
