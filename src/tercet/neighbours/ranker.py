"""A retrieval task's ranking: the cosine, plus so much of BM25, plus so much of the reranker's score."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from tercet.data.identity import fingerprints, first_copies
from tercet.data.inputs import Inputs, sample
from tercet.data.rows import Rows
from tercet.data.task import Source, TaskData
from tercet.data.task_types import Retrieval
from tercet.neighbours.index import search
from tercet.neighbours.nearest import nearest, unit
from tercet.neighbours.words import WordScores
from tercet.tables.table import is_blank

# A text's side of a search, which decides its prompt.
QUERY = 0
ANSWER = 1
# The most texts of a split table that are ranked beside its dev rows' answers. More take longer to embed.
MOST_OTHERS = 20_000
Embed = Callable[[pa.Array, int], np.ndarray]  # texts, and their side, to new vectors
Rerank = Callable[[Inputs], np.ndarray]  # pairs of a query and a text, to the head's outputs: [pairs, 1]


@dataclass
class Hits:
    """Each query's best texts, best first: [queries, count]."""

    places: np.ndarray
    scores: np.ndarray

    def first(self, count: int) -> "Hits":
        return Hits(self.places[:, :count], self.scores[:, :count])

    def plus(self, scores: np.ndarray) -> "Hits":
        """In the order that they have once these are added."""
        scores = self.scores + scores
        order = np.argsort(-scores, axis=1, kind="stable")
        return Hits(np.take_along_axis(self.places, order, axis=1), np.take_along_axis(scores, order, axis=1))


class Ranker:
    """Some queries against a corpus. Vectors and word scores are computed once, and only if they are needed."""

    def __init__(self, queries: pa.Array, corpus: pa.Array, embed: Embed, rerank: Rerank | None = None) -> None:
        self.queries = queries
        self.corpus = corpus
        self.embed = embed
        self.rerank = rerank

    @cached_property
    def vectors(self) -> tuple[np.ndarray, np.ndarray]:
        return self._embedded(self.queries, QUERY), self._embedded(self.corpus, ANSWER)

    @cached_property
    def words(self) -> WordScores:
        return WordScores.of(self.queries, self.corpus)

    def best(self, task_type: Retrieval, count: int) -> Hits:
        """The ranking that the task's dev rows chose. Up to DEPTH, its order does not depend on the count."""
        hits = self.found(task_type.words, max(count, task_type.DEPTH))
        return (hits.plus(task_type.reranker * self.reranked(hits)) if task_type.reranker else hits).first(count)

    def found(self, weight: float, count: int = Retrieval.DEPTH) -> Hits:
        """By the cosine, plus the word score times the weight."""
        words = self.words.of_queries(np.arange(len(self.queries)), weight) if weight else None
        return Hits(*search(*self.vectors, count, words))

    def reranked(self, hits: Hits) -> np.ndarray:
        """The reranker's score for each hit."""
        assert self.rerank
        queries = self.queries.take(np.arange(len(self.queries)).repeat(hits.places.shape[1]))
        return self.rerank(Inputs.of(queries, self.corpus.take(hits.places.ravel()))).reshape(hits.places.shape)

    def cosines(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        queries, corpus = self.vectors
        cosines = np.empty(len(left), np.float32)
        for part in (slice(start, start + 4096) for start in range(0, len(left), 4096)):
            cosines[part] = np.einsum("ij,ij->i", queries[left[part]], corpus[right[part]])
        return cosines.clip(-1, 1)

    def _embedded(self, texts: pa.Array, side: int) -> np.ndarray:
        coded = texts.dictionary_encode()
        vectors = unit(self.embed(coded.dictionary, side), in_place=True)
        return vectors if len(vectors) == len(texts) else vectors[coded.indices.to_numpy()]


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

    def ranker(self, embed: Embed, rerank: Rerank | None = None) -> Ranker:
        return Ranker(self.queries, self.corpus, embed, rerank)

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
        columns = [self.ranks(hits)[:, 0], hits.places[self.asked, 0], cosines, self.by_words(ranker.words)]
        return np.column_stack(columns).astype(np.float32)

    def by_words(self, words: WordScores | None = None) -> np.ndarray:
        """The ranks under BM25 alone, which finds no text that shares no word with the query."""
        nothing = [np.zeros((len(texts), 1), np.float32) for texts in (self.queries, self.corpus)]
        words = words or WordScores.of(self.queries, self.corpus)
        hits = Hits(*nearest(nothing[0], nothing[1], Retrieval.DEPTH, words))
        return self.ranks(replace(hits, scores=np.where(hits.scores > 0, hits.scores, -np.inf)))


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
