"""The best texts for each query: exactly or, in a large corpus, by an approximate index whose recall is measured."""

import math
from typing import Any

import numpy as np

from tercet.console import note
from tercet.data.inputs import sample
from tercet.launch import thread_count
from tercet.neighbours.nearest import nearest, top, unit
from tercet.neighbours.words import WordScores
from tercet.progress import Progress

EXACT_ROWS = 200_000  # the largest corpus that is always searched exactly; more is slower, and misses nothing
EXACT_QUERIES = 5_000  # so few queries cost less to compare with every text than an index costs to build
RECALL = 0.95  # the share of the exact results that the index must find; more needs deeper, slower searches
RECALL_QUERIES = 500  # queries on which recall is measured; more measure it better, and each is searched exactly
DEPTHS = [round(16 * 2 ** (third / 3)) for third in range(16)]  # candidates a query: the first to reach RECALL is used
STEP_CELLS = 8_000_000  # numbers of the candidates' vectors that are held at a time; more take more memory
LINKS = 32  # neighbours of a text in the graph. Half as many save little in building, and need over twice the depth
LANDMARKS = 2048  # texts that divide the corpus into regions; more make smaller regions, and take longer to assign


def search(
    queries: np.ndarray, corpus: np.ndarray | None, count: int, words: WordScores | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """What `nearest` gives, in time that grows almost linearly."""
    rows = len(queries if corpus is None else corpus)
    if rows > EXACT_ROWS and len(queries) <= EXACT_QUERIES:
        note("So few queries are quicker without an index: the search is exact, and its recall 100%.")
    if rows <= EXACT_ROWS or len(queries) <= EXACT_QUERIES:
        return nearest(queries, corpus, count, words)

    index = _Index(queries, corpus, min(count, rows - 1), words)
    chosen = sample(len(queries), RECALL_QUERIES)
    least = index.exact(chosen)[:, -1:] - 1e-5  # by score, so that one of two texts that tie is as good as the other
    for depth in DEPTHS:
        _, scores = index.search(chosen, depth)
        recall = (scores >= least).mean()
        if recall >= RECALL:
            break
    note(f"The index is approximate. Its recall of the exact top {count} is {recall:.1%}, on {len(chosen)} queries.")
    return index.search(np.arange(len(queries)), depth)


class _Index:
    """A graph of neighbours (HNSW) nominates texts, as do a query's rare words. Their scores are exact."""

    def __init__(self, queries: np.ndarray, corpus: np.ndarray | None, count: int, words: WordScores | None) -> None:
        from usearch.index import Index

        self.queries = queries
        self.count = count
        self.words = words
        self.within = corpus is None
        self.corpus = queries if corpus is None else corpus
        self.threads = thread_count()
        # Distances order unit vectors as cosines do, from any origin. An encoder's vectors may all point nearly one
        # way, and only around their mean does half precision tell them apart.
        self.origin = self.corpus.mean(axis=0, dtype=np.float64).astype(np.float32)
        self.graph: Any = Index(ndim=queries.shape[1], metric="l2sq", dtype="f16", connectivity=LINKS, expansion_add=64)
        landmarks = sample(len(self.corpus), LANDMARKS)
        self.landmarks = unit(self.corpus[landmarks] - self.origin)
        regions = self._regions(self.corpus)
        self.regions = regions.copy() if self.within else self._regions(queries)
        regions[landmarks] = -1  # they go in first, so that every region is linked to the others
        order = np.argsort(regions, kind="stable")
        for part in Progress("Indexing", len(order)).steps(65_536):
            self.graph.add(order[part], self.corpus[order[part]] - self.origin, threads=self.threads)

    def _regions(self, vectors: np.ndarray) -> np.ndarray:
        """Each vector's nearest landmark. A large graph waits on memory, unless it is visited a region at a time."""
        parts = np.array_split(vectors, math.ceil(len(vectors) * LANDMARKS / STEP_CELLS))
        return np.concatenate([((part - self.origin) @ self.landmarks.T).argmax(axis=1) for part in parts])

    def exact(self, rows: np.ndarray) -> np.ndarray:
        """The best scores. Within one table the very best is a text's own, which is left out."""
        words = self.words and self.words.of_queries(rows)
        skipped = 1 if self.within else 0
        _, scores = nearest(self.queries[rows], self.corpus, self.count + skipped, words)
        return scores[:, skipped:]

    def search(self, rows: np.ndarray, depth: int) -> tuple[np.ndarray, np.ndarray]:
        depth = max(depth, self.count + 1)
        self.graph.expansion_search = depth
        wanted = depth if self.words else self.count + 1
        places = np.empty((len(rows), self.count), np.int64)
        scores = np.empty((len(rows), self.count), np.float32)
        order = np.argsort(self.regions[rows], kind="stable")
        step = max(2, STEP_CELLS // (2 * wanted * self.corpus.shape[1]))
        for part in Progress("Searching", len(rows)).steps(step):
            places[order[part]], scores[order[part]] = self._best(rows[order[part]], wanted)
        return places, scores

    def _best(self, rows: np.ndarray, wanted: int) -> tuple[np.ndarray, np.ndarray]:
        # A single query is asked twice, since usearch gives another type of answer for one.
        asked = self.queries[np.resize(rows, max(2, len(rows)))] - self.origin
        found = self.graph.search(asked, wanted, threads=self.threads)
        places = np.where(np.arange(wanted) < found.counts[:, None], found.keys.astype(np.int64), -1)[: len(rows)]
        if self.words:
            places = np.column_stack([places, self.words.by_rare_terms(rows, wanted)])
        places.sort(axis=1)
        # A candidate is passed over if it is a repeat, a gap (-1), or the query's own text.
        idle = np.diff(places, prepend=-1) == 0
        if self.within:
            idle |= places == rows[:, None]
        places = places.clip(min=0)
        scores = np.matmul(self.corpus[places], self.queries[rows, :, None])[:, :, 0]
        if self.words:
            scores += self.words.at(rows, places)
        scores[idle] = -np.inf
        best = top(scores, self.count)
        return np.take_along_axis(places, best, axis=1), np.take_along_axis(scores, best, axis=1)
