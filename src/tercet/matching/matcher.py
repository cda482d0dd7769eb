"""The most similar pairs within a table or between two: a search over vectors, then the run's pair task."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
from pydantic import BeforeValidator

from tercet.console import note
from tercet.data.identity import fingerprints, first_copies
from tercet.data.inputs import Inputs, sample
from tercet.data.task_types import Retrieval
from tercet.errors import TercetError
from tercet.inference.model import Model
from tercet.inference.ranking import answer_cutter, embedder, reranker
from tercet.inference.texts import open_texts
from tercet.matching.pair_scorer import PairScorer, pair_task
from tercet.matching.pairs import Pairs, Side
from tercet.matching.retriever import retriever
from tercet.matching.word_vectors import WORDS, word_vectors
from tercet.neighbours import index
from tercet.neighbours.corpus import ANSWER, QUERY, Corpus
from tercet.neighbours.nearest import Found, unit
from tercet.neighbours.ranker import Ranker
from tercet.progress import paced
from tercet.recipe.settings import Count, Names, ReadSettings
from tercet.runs.manifest import Task
from tercet.schema.search_columns import OF_A_CORPUS
from tercet.tables import Table
from tercet.tables.write_sheet import check_fits
from tercet.wording import counted, quoted

# The texts of each table that are read to choose the encoder. More take longer.
SAMPLE_TEXTS = 300
# The texts that are paired with themselves to detect a reversed score. More make the test surer and slower.
PROBES = 16
CHEAPER = "--no-rescore skips this; --top-k, --min-cosine and --max-pairs shorten it."

# The most candidate pairs, which take about 2 GB while they are sorted. Any table may still have 100 for each text.
MOST_PAIRS = 20_000_000


class Search(ReadSettings):
    """What to look for, and how to read the tables. `match` takes these as keywords."""

    text: Names = []  # several columns of one table are pooled; with two tables, two are one for each
    task: str | None = None
    top_k: Count = 10
    min_cosine: float | None = None
    min_score: float | None = None  # of the column `score` or, where there is none, of `cosine`
    clusters: bool = False
    max_pairs: Count | None = None
    rescore: bool = True
    same: Annotated[str, BeforeValidator(str)] | None = None  # a class, in any type that `Model.labels` gives
    encoder: Any = None
    keep: Names = []


def refuse_missing(keep: list[str], sides: list[Side]) -> None:
    """Refuse a column to keep that none of the tables has."""
    if missing := [name for name in keep if not any(name in side.kept for side in sides)]:
        raise TercetError(f"There is no column {quoted(missing)}. Give --keep a column's name.")


class PairSearch:
    """Reads the table `source` and any `other`, and refuses what cannot be done before anything is computed."""

    def __init__(self, matcher: "Matcher", source: Any, other: Any) -> None:
        search = matcher.search
        sources = [source] if other is None else [source, other]
        if all(isinstance(source, str) and source == "-" for source in sources) and len(sources) == 2:
            raise TercetError("Only one of the tables can be standard input.")
        if other is not None and search.encoder == WORDS:
            raise TercetError(f"--encoder {WORDS} finds duplicates within one table. Give one, or another encoder.")
        sides = []
        for place, source in enumerate(sources):
            text = [search.text[place]] if len(sources) == len(search.text) == 2 else search.text
            sides.append(matcher.read(source, text, search.keep, None if other is None else place))
        refuse_missing(search.keep, sides)
        matcher.refuse_too_many(len(sides[0].texts), len(sides[-1].texts))
        if len(sides) == 2:
            sides[1] = matcher.searchable(sides[1])
        self.matcher = matcher
        self.sides = sides
        check_fits(matcher.out, self._fewest_pairs())

    def find(self) -> Pairs:
        """The pairs, in the order in which they are written."""
        pairs = self.matcher.within(self.sides[0]) if len(self.sides) == 1 else self.matcher.between(self.sides)
        check_fits(self.matcher.out, len(pairs))
        return pairs

    def _fewest_pairs(self) -> int:
        search = self.matcher.search
        if search.min_cosine is not None or search.min_score is not None:
            return 0
        queries = self.sides[0].texts
        if len(self.sides) == 1:  # two texts may list each other, which is one pair
            count = len(queries) * min(search.top_k, len(queries.unique()) - 1) // 2
        else:
            count = len(queries) * min(search.top_k, len(self.sides[1].texts))
        return min(count, search.max_pairs or count)


class Matcher:
    """How a run compares texts: by their vectors, and then by its pair task or its retrieval task's mix.

    Args:
        model: The run.
        search: What to look for.
        out: The file that must hold the result, if there is one.
    """

    def __init__(self, model: Model, search: Search, out: Path | None = None) -> None:
        mixes = {task.name: task.type for task in model.chosen_tasks(search.task) if isinstance(task.type, Retrieval)}
        searches = bool(mixes)
        task = pair_task(model, search.task, "--task") if search.rescore or searches else None
        self.model = model
        self.search = search
        self.out = out
        self.search_task = task if searches else None
        self.mix = mixes.get(task.name) if task else None  # what a search's ranking adds up
        if self.mix and not search.rescore:
            self.mix = replace(self.mix, reranker=0)
        # A published model that scores by the cosine would only repeat what the vectors gave.
        rescores = task and not searches and not (task.published and task.head.cosine)
        self.scorer = PairScorer.of(task, search.same, "--same") if task and rescores else None
        self.name = task.name if task else search.task
        if self.scorer is None and search.same is not None:
            raise TercetError("--same is for re-scoring with a pair task, and there is none here. Leave it out.")

    def open(
        self, source: Any, text: list[str], side: int | None = None, expect: Sequence[str] = ()
    ) -> tuple[Table, Iterator[Table], list[str]]:
        task = self.name if self.search_task else self.search.task
        return open_texts(self.model, task, source, text, self.search.given(ReadSettings), side, expect)

    def read(self, source: Any, text: list[str], keep: list[str], side: int | None) -> Side:
        """A table's texts. `side` says whether it is the first of two, with the queries, or the second."""
        # Any other model reads a row as its training did.
        searches = self.search_task or all(task.published for task in self.model.chosen_tasks(self.search.task))
        if side is None or not searches:
            return Side.of(*self.open(source, text), keep)
        expect = OF_A_CORPUS if side == ANSWER else ()
        return Side.of(*self.open(source, text, side if self.search_task else None, expect), keep, spread=True)

    def refuse_too_many(self, queries: int, corpus: int) -> None:
        """Refuse a `top_k` whose candidates would not fit in memory, for so many texts on each side."""
        top_k = self.search.top_k
        most = max(100, MOST_PAIRS // queries)
        if min(top_k, corpus) > most:
            raise TercetError(
                f"--top-k {top_k} asks for {queries * min(top_k, corpus):,} pairs, too many to hold."
                f" For {queries:,} texts it can be {most:,} at most."
            )

    def within(self, side: Side) -> Pairs:
        """The pairs of one table, best first. They have no query, so both texts are read alike."""
        coded = side.texts.dictionary_encode()  # equal texts are computed once
        finder, task = self.finder([coded.dictionary])
        vectors = self.vectors(finder, task, coded.dictionary)
        left, right, cosines = _within(vectors, coded.indices.to_numpy().astype(np.int64), self.search.top_k)
        return self._scored(Pairs([side], left, right, {"cosine": cosines.clip(-1, 1)}))

    def searchable(self, side: Side) -> Side:
        """A second table without the copies that would crowd out a search's other answers."""
        return side.take(first_copies(fingerprints([side.texts]))) if self.search_task else side

    def between(self, sides: list[Side]) -> Pairs:
        """Each text of the first table with its best in the second."""
        finder, task = self.finder([side.texts for side in sides])
        task = self.as_search(finder, task)
        corpus = Corpus(sides[1].texts, embedder(finder.predictor, task), answer_cutter(finder.predictor, task))
        if self.mix:
            note(f"The score is {self.mix.ranks_by}.")
        with finder.predictor.counting_truncated():
            pairs = self.candidates(sides, corpus)
        return self.ranked(pairs)

    def as_search(self, finder: Model, task: Task) -> Task:
        """The task of `finder` as it reads two tables. A published one has prompts for a query and a document."""
        if task.published and not self.scorer:
            return task.model_copy(update={"prompts": finder.run.manifest.encoder.search_prompts})
        return task

    def candidates(self, sides: list[Side], corpus: Corpus) -> Pairs:
        """Each text of the first side with its nearest in the second, whose `corpus` this is."""
        queries = sides[0].texts
        rerank = reranker(self.model.predictor, self.search_task) if self.search_task else None
        ranker = Ranker(queries, corpus, rerank)
        hits = ranker.best(self.mix, self.search.top_k) if self.mix else ranker.found(0, self.search.top_k)
        left = np.arange(len(queries)).repeat(hits.places.shape[1])
        passages = hits.passages.ravel()
        measures = {"cosine": ranker.passage_cosines(left, passages)}
        if self.mix:
            measures["score"] = hits.scores.ravel()
        return Pairs(sides, left, hits.places.ravel(), measures, (corpus.passages, passages) if corpus.is_cut else None)

    def ranked(self, candidates: Pairs) -> Pairs:
        """The candidates between two tables, scored and ranked. A search's come query by query."""
        pairs = self._scored(candidates).ranked()
        return pairs.take(np.argsort(pairs.left, kind="stable")) if self.mix else pairs

    def finder(self, columns: list[pa.Array], doing: str = "") -> tuple[Model, Task]:
        """The model and the task whose vectors find the candidates among these texts. The user is told."""
        some = [text for texts in columns for text in texts.take(sample(len(texts), SAMPLE_TEXTS)).to_pylist()]
        if self.scorer and self.search.same is None:
            _refuse_if_reversed(self.model, self.scorer, list(dict.fromkeys(some))[:PROBES])
        by_words = self.search.encoder == WORDS
        finder, task, name = retriever(self.model, self.name, None if by_words else self.search.encoder, some)
        if by_words:
            name += ", by words alone and in any order"
        doing = doing or f"Finding each text's {self.search.top_k} nearest"
        note(f"{doing}, with {name}.")
        return finder, finder.tasks[task]

    def vectors(self, finder: Model, task: Task, texts: pa.Array) -> np.ndarray:
        """A unit vector for each of one table's distinct texts, from the model and task of `finder`."""
        if self.search.encoder == WORDS:
            return word_vectors(finder, task, texts)
        with finder.predictor.counting_truncated():
            return unit(embedder(finder.predictor, task)(texts, QUERY), in_place=True)

    def _scored(self, pairs: Pairs) -> Pairs:
        """The candidates that the limits leave, with their scores, best first."""
        search = self.search
        scorer = self.scorer
        if search.min_cosine is not None:
            pairs = pairs.take(pairs.measures["cosine"] >= search.min_cosine)
        order = np.argsort(-pairs.measures.get("score", pairs.measures["cosine"]), kind="stable")
        pairs = pairs.take(order[: search.max_pairs])
        if search.min_score is None:
            check_fits(self.out, len(pairs))
        if scorer and len(pairs):
            outputs = _rescore(self.model, scorer, pairs)
            pairs.measures["score"] = scorer.scores(outputs)
            pairs = pairs.take(np.argsort(-scorer.strengths(outputs), kind="stable"))
        if search.min_score is None:
            return pairs
        return pairs.take(self.reaches(pairs.measures.get("score", pairs.measures["cosine"])))

    def reaches(self, scores: np.ndarray) -> np.ndarray:
        """Whether each score is as good as `min_score`."""
        assert self.search.min_score is not None
        sign = self.scorer.sign if self.scorer else 1
        return sign * (scores - self.search.min_score) >= 0


def _within(vectors: np.ndarray, codes: np.ndarray, count: int) -> Found:
    """Every text with its nearest. A pair stands once, its earlier text first.

    Copies of a text would crowd out all other neighbours, so its first place stands for them all. Each later copy has
    that place as its nearest.
    """
    places, cosines = index.search(vectors, None, count)
    firsts = np.unique(codes, return_index=True)[1]
    texts = np.arange(len(codes))
    places = np.column_stack([firsts[codes], firsts[places[codes]]])
    cosines = np.column_stack([np.ones(len(codes), np.float32), cosines[codes]])
    wanted = places != texts[:, None]
    wanted &= wanted.cumsum(axis=1) <= count
    left, right = np.sort([wanted.nonzero()[0], places[wanted]], axis=0)
    once = np.unique(left * len(codes) + right, return_index=True)[1]
    return left[once], right[once], cosines[wanted][once]


def _rescore(model: Model, scorer: PairScorer, pairs: Pairs) -> np.ndarray:
    """The pair task's outputs. Equal pairs are computed once."""
    (first, left), (last, right) = (_distinct(texts, places) for texts, places in pairs.compared())
    distinct, places = np.unique(left * len(last) + right, return_inverse=True)
    ends = list(zip((first, last), np.divmod(distinct, len(last)), strict=True))
    note(f"Re-scoring {counted(len(distinct), 'pair')}. The score is {scorer}.")

    def compute(rows: np.ndarray) -> np.ndarray:
        return model.predictor.outputs(scorer.task.name, Inputs.of(*(texts.take(end[rows]) for texts, end in ends)))

    with model.predictor.counting_truncated():
        return paced(compute, len(distinct), "Re-scoring", CHEAPER)[places]


def _distinct(texts: pa.Array, places: np.ndarray) -> tuple[pa.Array, np.ndarray]:
    """The distinct texts at these places, and where each place's text is among them."""
    used, among_used = np.unique(places, return_inverse=True)
    coded = texts.take(used).dictionary_encode()
    return coded.dictionary, coded.indices.to_numpy().astype(np.int64)[among_used]


def _refuse_if_reversed(model: Model, scorer: PairScorer, texts: list[str]) -> None:
    """A score may be a distance, and `1` may mean that two texts differ. Then a text matches itself worst."""
    if len(texts) < PROBES // 2:
        return
    outputs = model.predictor.outputs(scorer.task.name, Inputs.of(texts + texts, texts + texts[1:] + texts[:1]))
    itself, another = scorer.strengths(outputs).reshape(2, -1)
    if (itself < another).mean() > 0.9:
        choices = scorer.task.type.labels or ["high", "low"]
        raise TercetError(
            f"By {scorer}, texts match others better than themselves."
            f" Say what means a match with --same, from: {quoted(choices)}."
        )
