"""How well texts match by their words: BM25 over words, their stems, and pairs of neighbouring stems."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

# Scripts without spaces count character by character, and their pairs then stand for words.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
WORD = rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+"
WEIGHTS = (1.0, 1.0, 0.6)  # how much a match counts: of a word as written, of its stem, and of a pair of stems
# BM25's saturation: with more, a repeated word counts for more. This is half the usual value, because beside the
# vectors, that a word occurs says more than how often.
K1 = 0.6
RARE = 100  # a term in at most so many texts nominates them all for a search; more finds more, and is slower


@dataclass
class WordScores:
    """A score is BM25 over the most that the query could get, so it runs from 0 to 1 for queries of any length."""

    queries: Any  # sparse [queries, terms]
    corpus: Any  # sparse [terms, texts]

    @classmethod
    def of(cls, queries: pa.Array, corpus: pa.Array) -> "WordScores":
        """Index the corpus, and weigh each query's terms."""
        import bm25s
        from scipy import sparse

        terms, owners, weights = _terms(queries.to_pylist() + corpus.to_pylist())
        starts = np.searchsorted(owners, len(queries) + np.arange(len(corpus) + 1))
        asked = slice(starts[0])
        shape = (len(weights), len(corpus))
        if starts[0] == len(terms):  # the corpus has no word
            return cls(sparse.csr_array((len(queries), len(weights))), sparse.csr_array(shape))
        ids = [part.tolist() for part in np.split(terms, starts)[1:-1]]
        index = bm25s.BM25(k1=K1, b=0.75, csc_backend="scipy").build_index_from_ids(
            list(range(len(weights))), ids, show_progress=False
        )
        scores = sparse.csr_array((index["data"], index["indices"], index["indptr"]), shape)

        entries = weights[terms[asked]], (owners[asked], terms[asked])
        query_terms = sparse.csr_array(entries, (len(queries), len(weights)))
        query_terms.data = weights[query_terms.indices]  # a word that is repeated counts once
        # A term scores less than its IDF, so the IDFs of a query's terms add up to the most that it could get.
        texts_with_term = np.diff(scores.indptr)
        idf = np.log1p((len(corpus) - texts_with_term + 0.5) / (texts_with_term + 0.5))
        most = query_terms @ idf
        query_terms.data /= most.repeat(np.diff(query_terms.indptr))
        return cls(query_terms, scores)

    def of_queries(self, rows: np.ndarray, weight: float = 1.0) -> "WordScores":
        """The scores of these queries alone, times `weight`."""
        return WordScores(self.queries[rows] * weight, self.corpus)

    def block(self, rows: np.ndarray) -> np.ndarray:
        """The scores of every text for each of these queries: [rows, texts]."""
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


def _terms(texts: list[str]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The number of each term in the texts, the text that it is in, and the weight of each distinct term."""
    import bm25s
    from Stemmer import Stemmer

    split = bm25s.tokenize(texts, token_pattern=WORD, stopwords="en", return_ids=False, show_progress=False)
    lists = pa.array(split, pa.large_list(pa.large_string()))
    coded = lists.flatten().dictionary_encode()
    owners = lists.value_parent_indices().to_numpy()
    words = coded.indices.to_numpy().astype(np.int64)
    roots = pa.array(Stemmer("english").stemWords(coded.dictionary.to_pylist()), pa.string()).dictionary_encode()
    stems = roots.indices.to_numpy().astype(np.int64)[words]
    firsts = np.flatnonzero(owners[:-1] == owners[1:])  # the words that another follows in the same text
    distinct, pairs = np.unique(stems[firsts] * len(roots) + stems[firsts + 1], return_inverse=True)
    # Words, stems and pairs are numbered one after the other.
    counts = [len(coded.dictionary), len(roots.dictionary), len(distinct)]
    terms = np.concatenate([words, counts[0] + stems, counts[0] + counts[1] + pairs])
    owners = np.concatenate([owners, owners, owners[firsts]])
    order = np.argsort(owners, kind="stable")
    return terms[order], owners[order], np.repeat(np.array(WEIGHTS, np.float32), counts)
