"""The most similar pairs within a table or between two: a search over vectors, then the run's pair task."""

from collections.abc import Callable
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
from pydantic import BeforeValidator

from tercet.console import note
from tercet.data.task import sample
from tercet.errors import TercetError
from tercet.inference.model import Model
from tercet.inference.texts import Pace, open_texts
from tercet.ranking.nearest import nearest, unit
from tercet.recipe.settings import Count, Names, ReadSettings
from tercet.search.pair_scorer import PairScorer, pair_task
from tercet.search.pairs import Pairs, Side
from tercet.search.retriever import retriever
from tercet.wording import counted, quoted

STEP = 1024  # rows computed between two looks at the clock
SAMPLE = 300
PROBES = 16
CHEAPER = "--no-rescore skips this; --top-k, --min-cosine and --max-pairs shorten it."

Found = tuple[np.ndarray, np.ndarray, np.ndarray]  # the two places of each pair, and its cosine


class Search(ReadSettings):
    """What to look for, and how to read the tables. `match` takes these as keywords."""

    text: Names = []  # several columns of one table are pooled; with two tables, two are one for each
    task: str | None = None
    top_k: Count = 10
    min_cosine: float | None = None
    max_pairs: Count | None = None
    rescore: bool = True
    same: Annotated[str, BeforeValidator(str)] | None = None  # a class, in any type that `Model.labels` gives
    encoder: Any = None
    keep: Names = []


def find_pairs(model: Model, source: Any, other: Any, search: Search) -> Pairs:
    task = pair_task(model, search.task, "--task") if search.rescore else None
    if task is None and search.same is not None:
        raise TercetError("--same is for re-scoring with a pair task, and there is none here. Leave it out.")
    scorer = PairScorer.of(task, search.same, "--same") if task else None
    sides = _sides(model, [source] if other is None else [source, other], search)
    # Equal texts, and equal pairs of them, are computed once.
    coded = pa.concat_arrays([side.texts for side in sides]).dictionary_encode()
    texts, codes = coded.dictionary, np.split(coded.indices.to_numpy().astype(np.int64), [len(sides[0].texts)])
    first, last = codes[0], codes[len(sides) - 1]
    some = texts.take(sample(len(texts), SAMPLE)).to_pylist()
    if scorer and search.same is None:
        _refuse_if_reversed(model, scorer, some[:PROBES])

    finder, reader, name = retriever(model, task.name if task else search.task, search.encoder, some)
    note(f"Finding each text's {search.top_k} nearest, with {name}.")
    with finder.predictor.counting_truncated():
        vectors = _paced(lambda rows: unit(finder.predictor.vectors(reader, texts.take(rows))), len(texts), "Embedding")
    found = _within(vectors, first, search.top_k) if other is None else _between(vectors, first, last, search.top_k)
    pairs = _best(Pairs(sides, found[0], found[1], {"cosine": found[2].clip(-1, 1)}), search)
    if scorer is None or not len(pairs):
        return pairs

    distinct, index = np.unique(first[pairs.left] * len(texts) + last[pairs.right], return_inverse=True)
    note(f"Re-scoring {counted(len(distinct), 'pair')}. The score is {scorer}.")
    outputs = _rescore(model, scorer, texts, np.divmod(distinct, len(texts)))[index]
    pairs.measures["score"] = scorer.scores(outputs)
    return pairs.take(np.argsort(-scorer.strengths(outputs), kind="stable"))


def _sides(model: Model, sources: list[Any], search: Search) -> list[Side]:
    if all(isinstance(source, str) and source == "-" for source in sources) and len(sources) == 2:
        raise TercetError("Only one of the tables can be standard input.")
    each = len(sources) == len(search.text) == 2
    sides, reading = [], search.given(ReadSettings)
    for place, source in enumerate(sources):
        text = [search.text[place]] if each else search.text
        sides.append(Side.of(*open_texts(model, search.task, source, text, reading), search.keep))
    if missing := [name for name in search.keep if not any(name in side.kept for side in sides)]:
        raise TercetError(f"There is no column {quoted(missing)}. Give --keep a column's name.")
    return sides


def _within(vectors: np.ndarray, codes: np.ndarray, count: int) -> Found:
    """Every text with its nearest. A pair stands once, its earlier text first.

    Copies of a text would crowd out all other neighbours, so its first place stands for them all. Each later copy has
    that place as its nearest.
    """
    places, cosines = nearest(vectors, None, count)
    firsts, texts = np.unique(codes, return_index=True)[1], np.arange(len(codes))
    places = np.column_stack([firsts[codes], firsts[places[codes]]])
    cosines = np.column_stack([np.ones(len(codes), np.float32), cosines[codes]])
    wanted = places != texts[:, None]
    wanted &= wanted.cumsum(axis=1) <= count
    left, right = np.sort([wanted.nonzero()[0], places[wanted]], axis=0)
    once = np.unique(left * len(codes) + right, return_index=True)[1]
    return left[once], right[once], cosines[wanted][once]


def _between(vectors: np.ndarray, first: np.ndarray, last: np.ndarray, count: int) -> Found:
    places, cosines = nearest(vectors[first], vectors[last], count)
    return np.arange(len(first)).repeat(places.shape[1]), places.ravel(), cosines.ravel()


def _best(pairs: Pairs, search: Search) -> Pairs:
    """The candidates that the limits leave, nearest first."""
    if search.min_cosine is not None:
        pairs = pairs.take(pairs.measures["cosine"] >= search.min_cosine)
    return pairs.take(np.argsort(-pairs.measures["cosine"], kind="stable")[: search.max_pairs])


def _rescore(model: Model, scorer: PairScorer, texts: pa.Array, ends: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    def compute(rows: np.ndarray) -> np.ndarray:
        return model.predictor.outputs(scorer.task.name, [texts.take(end[rows]) for end in ends])

    with model.predictor.counting_truncated():
        return _paced(compute, len(ends[0]), "Re-scoring", CHEAPER)


def _paced(compute: Callable[[np.ndarray], np.ndarray], count: int, doing: str, hint: str = "") -> np.ndarray:
    """`compute` of all the rows. They go in a random order, so that the first steps foretell the cost of the rest."""
    order, pace = np.random.default_rng(0).permutation(count), Pace(doing, count, hint)
    result = np.empty(0)
    for start in range(0, count, STEP):
        rows = order[start : start + STEP]
        part = compute(rows)
        result = result if start else np.empty((count, part.shape[1]), part.dtype)
        result[rows] = part
        pace.advance(len(rows))
    return result


def _refuse_if_reversed(model: Model, scorer: PairScorer, texts: list[str]) -> None:
    """A score may be a distance, and `1` may mean that two texts differ. Then a text matches itself worst."""
    if len(texts) < PROBES // 2:
        return
    outputs = model.predictor.outputs(scorer.task.name, [texts * 2, texts + texts[1:] + texts[:1]])
    itself, another = scorer.strengths(outputs).reshape(2, -1)
    if (itself < another).mean() > 0.9:
        choices = getattr(scorer.task.kind, "labels", ["high", "low"])
        raise TercetError(
            f"By {scorer}, texts match others better than themselves."
            f" Say what means a match with --same, from: {quoted(choices)}."
        )
