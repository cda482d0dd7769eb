"""A retrieval task's ranking: the cosine, plus so much of BM25, plus so much of the reranker's score."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from tercet.data.identity import fingerprints, first_copies
from tercet.data.inputs import Inputs, sample
from tercet.data.rows import Rows
from tercet.data.task import Source, TaskData
from tercet.data.task_types import Retrieval
from tercet.neighbours.corpus import ANSWER, QUERY, Corpus, Embed, unit_vectors
from tercet.neighbours.index import search
from tercet.neighbours.nearest import nearest
from tercet.neighbours.passages import Cut, take_windows, uncut
from tercet.neighbours.shortlist import MOST_QUERIES
from tercet.neighbours.words import WordScores
from tercet.tables.table import is_blank

# The most texts of a split table that are ranked beside its dev rows' answers. More take longer to embed.
MOST_OTHERS = 20_000
Rerank = Callable[[Inputs], np.ndarray]  # pairs of a query and a text, to the head's outputs: [pairs, 1]


@dataclass
class Hits:
    """Each query's best texts, best first: [queries, count]."""

    places: np.ndarray
    scores: np.ndarray
    passages: np.ndarray  # the place of each text's best passage, among all the corpus's

    def first(self, count: int) -> "Hits":
        return Hits(self.places[:, :count], self.scores[:, :count], self.passages[:, :count])

    def plus(self, scores: np.ndarray) -> "Hits":
        """In the order that they have once these are added."""
        scores = self.scores + scores
        order = np.argsort(-scores, axis=1, kind="stable")
        return Hits(*(np.take_along_axis(array, order, axis=1) for array in (self.places, scores, self.passages)))


class Ranker:
    """Some queries against a corpus, whose texts each score as their best passage does.

    Vectors and word scores are computed once, and only if they are needed.

    Args:
        queries: The queries.
        corpus: What they are looked up in. It also gives their vectors.
        rerank: Scores pairs, for a ranking that has a reranker.
    """

    def __init__(self, queries: pa.Array, corpus: Corpus, rerank: Rerank | None = None) -> None:
        self.queries = queries
        self.corpus = corpus
        self.rerank = rerank

    @cached_property
    def query_vectors(self) -> np.ndarray:
        return unit_vectors(self.queries, self.corpus.embed, QUERY)

    @cached_property
    def words(self) -> WordScores:
        """Of each query with each passage."""
        return self.corpus.words.scores(self.queries)

    def best(self, task_type: Retrieval, count: int) -> Hits:
        """The ranking that the task's dev rows chose. Up to DEPTH, its order does not depend on the count."""
        hits = self.found(task_type.words, max(count, task_type.DEPTH))
        return (hits.plus(task_type.reranker * self.reranked(hits)) if task_type.reranker else hits).first(count)

    def found(self, weight: float, count: int = Retrieval.DEPTH) -> Hits:
        """By the cosine, plus the word score times the weight."""
        corpus = self.corpus
        count = min(count, len(corpus.texts))
        rows = np.arange(len(self.queries))
        if not corpus.is_cut:
            places, scores = self._best_passages(rows, weight, count)
            return Hits(places, scores, places)
        passages = np.empty((len(rows), count), np.int64)
        scores = np.empty((len(rows), count), np.float32)
        # A text's passages often rank together. A query whose best passages are of too few texts asks for more.
        depth = math.ceil(2 * count * len(corpus.windows) / len(corpus.texts))
        while len(rows):
            found, found_scores = self._best_passages(rows, weight, min(depth, len(corpus.windows)))
            is_first = _first_in_row(corpus.owners[found])
            enough = (is_first.sum(axis=1) >= count) | (depth >= len(corpus.windows))
            kept = np.argsort(~is_first[enough], axis=1, kind="stable")[:, :count]
            passages[rows[enough]] = np.take_along_axis(found[enough], kept, axis=1)
            scores[rows[enough]] = np.take_along_axis(found_scores[enough], kept, axis=1)
            rows = rows[~enough]
            depth *= 4
        return Hits(corpus.owners[passages], scores, passages)

    def _best_passages(self, rows: np.ndarray, weight: float, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The places and the scores of these queries' best passages."""
        vectors = self.query_vectors if len(rows) == len(self.queries) else self.query_vectors[rows]
        shortlist = self.corpus.shortlist
        if shortlist is None or len(rows) > MOST_QUERIES:
            return search(vectors, self.corpus.vectors, count, self.words.of_queries(rows, weight) if weight else None)
        found = [
            shortlist.nearest(vector, count, weight * self.words.row(row) if weight else None)
            for row, vector in zip(rows, vectors, strict=True)
        ]
        places, scores = map(np.stack, zip(*found, strict=True))
        return places, scores

    def reranked(self, hits: Hits) -> np.ndarray:
        """The reranker's score for each hit's best passage."""
        assert self.rerank
        queries = self.queries.take(np.arange(len(self.queries)).repeat(hits.places.shape[1]))
        passages = self.corpus.passages.take(hits.passages.ravel())
        return self.rerank(Inputs.of(queries, passages)).reshape(hits.places.shape)

    def cosines(self, queries: np.ndarray, texts: np.ndarray) -> np.ndarray:
        """For each pair of places, the query's cosine with the nearest of the text's passages."""
        windows, passages = take_windows(self.corpus.windows, texts)
        return np.maximum.reduceat(self.passage_cosines(queries[windows.owners], passages), windows.offsets[:-1])

    def passage_cosines(self, queries: np.ndarray, passages: np.ndarray) -> np.ndarray:
        """For each pair of places, the cosine of the query and the passage."""
        cosines = np.empty(len(queries), np.float32)
        for start in range(0, len(queries), 4096):
            part = slice(start, start + 4096)
            pairs = self.query_vectors[queries[part]], self.corpus.vectors[passages[part]]
            cosines[part] = np.einsum("ij,ij->i", *pairs)
        return cosines.clip(-1, 1)


def _first_in_row(values: np.ndarray) -> np.ndarray:
    """Which values have no equal before them in their row."""
    order = np.argsort(values, axis=1, kind="stable")
    is_first = np.empty(values.shape, bool)
    np.put_along_axis(is_first, order, np.diff(np.take_along_axis(values, order, axis=1), prepend=-1) != 0, axis=1)
    return is_first


@dataclass
class Collection:
    """Rows of a query and its answer, as distinct queries to be looked up in a corpus. Copies count as one text."""

    queries: pa.Array
    corpus: pa.Array
    asked: np.ndarray  # each row's place among the queries
    answers: np.ndarray  # the fingerprint of each row's answer
    texts: np.ndarray  # that of each text of the corpus
    grades: np.ndarray  # of each row's answer

    @classmethod
    def of(cls, rows: Rows, corpus: pa.Array | None = None) -> "Collection":
        """The corpus is by default the rows' answers and negatives."""
        queries, answers = rows.inputs.texts
        _, firsts, asked = np.unique(rows.targets, return_index=True, return_inverse=True)
        if corpus is None:
            corpus = candidates(rows.inputs)
        texts = fingerprints([corpus])
        once = first_copies(texts)
        distinct = queries.take(firsts).combine_chunks()
        return cls(distinct, corpus.take(once), asked, fingerprints([answers]), texts[once], rows.weights)

    @classmethod
    def of_dev(cls, task: TaskData, most: int = MOST_OTHERS) -> "Collection":
        """A task's dev rows. If they were held out of its table, the corpus also has `most` of its other texts."""
        if not task.split or not len(task.dev):
            return cls.of(task.dev)
        return cls.of(task.dev, all_answers(task.dev, task.train, task.sources, most))

    def ranker(self, embed: Embed, rerank: Rerank | None = None, cut: Cut = uncut) -> Ranker:
        return Ranker(self.queries, Corpus(self.corpus, embed, cut), rerank)

    def answer_places(self) -> np.ndarray:
        """Each row's answer in the corpus, if it is there."""
        order = np.argsort(self.texts)
        return order[np.searchsorted(self.texts, self.answers, sorter=order).clip(max=len(order) - 1)]

    def ranks(self, hits: Hits) -> np.ndarray:
        """Where each row's answer stands for its query, from 1; one past DEPTH if it was not found.

        Its grade follows, for the metrics: [rows, 2].
        """
        right = (self.texts[hits.places[self.asked]] == self.answers[:, None]) & np.isfinite(hits.scores[self.asked])
        ranks = np.where(right.any(axis=1), right.argmax(axis=1) + 1, Retrieval.DEPTH + 1)
        return np.column_stack([ranks, self.grades]).astype(np.float32)

    def outputs(self, ranker: Ranker, hits: Hits) -> np.ndarray:
        """What is kept of a ranking: [rows, 5], as `Retrieval` describes."""
        cosines = ranker.cosines(self.asked, self.answer_places())
        by_words = self.by_words(None if ranker.corpus.is_cut else ranker.words)  # the baseline reads texts whole
        columns = [self.ranks(hits)[:, 0], hits.places[self.asked, 0], cosines, by_words]
        return np.column_stack(columns).astype(np.float32)

    def by_words(self, words: WordScores | None = None) -> np.ndarray:
        """The ranks under BM25 alone, which finds no text that shares no word with the query."""
        nothing = [np.zeros((len(texts), 1), np.float32) for texts in (self.queries, self.corpus)]
        words = words or WordScores.of(self.queries, self.corpus)
        places, scores = nearest(nothing[0], nothing[1], Retrieval.DEPTH, words)
        return self.ranks(Hits(places, np.where(scores > 0, scores, -np.inf), places))


def candidates(inputs: Inputs) -> pa.Array:
    """The rows' answers, and then their negatives. A negative that is one of the queries would only find itself."""
    answers = inputs.texts[ANSWER]
    if not inputs.negatives:
        return answers.combine_chunks()
    negatives = pa.chunked_array([chunk for column in inputs.negatives for chunk in column.chunks]).unique()
    asked = np.isin(fingerprints([negatives]), fingerprints([inputs.text]))
    return pa.concat_arrays([*answers.chunks, negatives.filter(~is_blank(negatives) & ~asked)])


def all_answers(dev: Rows, train: Rows, sources: list[Source], most: int = MOST_OTHERS) -> pa.Array:
    """Gather the answers of a table that was split. Among the dev rows' few alone, any search would look good.

    Args:
        dev: The rows that were held out.
        train: The training rows, of which those from other tables are passed over.
        sources: The task's sources.
        most: The most texts to add to the dev rows' answers. They are drawn at random, the same every time.

    Returns:
        The dev rows' answers, and then the other answers and the negatives.
    """
    in_table = np.isin(train.sources, [place for place, source in enumerate(sources) if source.role == "train"])
    texts = candidates(dev.inputs + train.inputs.filter(in_table))
    distinct = first_copies(fingerprints([texts]))
    others = distinct[distinct >= len(dev)]
    return texts.take(np.concatenate([np.arange(len(dev)), others[np.sort(sample(len(others), most))]]))
