"""Exact nearest neighbours by cosine, a block at a time, so that memory grows with the rows and not their square."""

import math
from itertools import combinations_with_replacement

import numpy as np

from tercet.neighbours.words import WordScores
from tercet.progress import Progress

BLOCK_CELLS = 16_000_000  # cosines held at a time; more take more memory
TILE = 1024  # the side of a square of cosines in `pairs_above`
GROUP = 64  # cosines that share one maximum; more leave fewer maxima to sort, and more cosines in the best groups

Found = tuple[np.ndarray, np.ndarray, np.ndarray]  # the two places of each pair, and its cosine


def unit(vectors: np.ndarray, in_place: bool = False) -> np.ndarray:
    """The vectors at length one. Zeros stay zeros."""
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[:, None]  # `norm` would hold a copy of them all
    return np.divide(vectors, np.maximum(lengths, 1e-12), out=vectors if in_place else None)


def centred(vectors: np.ndarray) -> np.ndarray:
    """Unit vectors, less what they all have in common."""
    vectors = unit(vectors)
    return unit(vectors - vectors.mean(0))


def nearest(
    queries: np.ndarray, corpus: np.ndarray | None, count: int, words: WordScores | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """For each unit vector, the places and cosines of its `count` nearest in the corpus, best first.

    With no corpus, they are its nearest among the other queries. `words` are added to the cosines.
    """
    within = corpus is None
    corpus = queries if corpus is None else corpus
    available = len(corpus) - 1 if within else len(corpus)
    count = max(0, min(count, available))
    places = np.empty((len(queries), count), np.int64)
    cosines = np.empty((len(queries), count), np.float32)
    groups = math.ceil(len(corpus) / GROUP)
    step = max(128, BLOCK_CELLS // max(len(corpus), 1))  # a thinner product would wait on memory
    scratch = np.full((min(step, len(queries)), groups * GROUP), -np.inf, np.float32)
    for rows in Progress("Searching", len(queries) if count else 0).steps(step):
        block = scratch[: len(rows)]
        np.matmul(queries[rows], corpus.T, out=block[:, : len(corpus)])
        if words:
            block[:, : len(corpus)] += words.block(rows)
        if within:
            block[rows - rows[0], rows] = -np.inf
        places[rows], cosines[rows] = largest(block, count, GROUP)
    return places, cosines


def pairs_above(vectors: np.ndarray, least: float, most: int) -> Found | None:
    """Every pair of the unit vectors whose cosine reaches `least`, or None if there are over `most`.

    Each is computed once, in tiles that stay in the cache, and nothing is sorted. So it is much quicker than `nearest`.
    """
    starts = range(0, len(vectors), TILE)
    progress = Progress("Searching", math.comb(len(starts) + 1, 2))
    found = []
    for first_row, first_column in combinations_with_replacement(starts, 2):
        cosines = vectors[first_row : first_row + TILE] @ vectors[first_column : first_column + TILE].T
        reached = cosines >= least
        if first_row == first_column:
            reached = np.triu(reached, 1)
        rows, columns = np.divmod(np.flatnonzero(reached), reached.shape[1])
        most -= len(rows)
        if most < 0:
            return None
        found.append((first_row + rows, first_column + columns, cosines[rows, columns]))
        progress.advance(1)
    return joined(found)


def joined(parts: list[Found]) -> Found:
    """Several lists of pairs as one."""
    left, right, cosines = map(np.concatenate, zip(*parts, strict=True))
    return left, right, cosines


def largest(block: np.ndarray, count: int, group: int) -> tuple[np.ndarray, np.ndarray]:
    """The places and the values of each row's largest `count`, best first.

    They all lie in the groups with the largest maxima, and maxima cost far less than a sort. A row must divide into
    groups of `group` values.
    """
    maxima = block.reshape(len(block), group, -1).max(axis=1)
    groups = maxima.shape[1]
    best = _top(maxima, min(count + 1, groups))
    places = (best[:, :, None] + groups * np.arange(group)).reshape(len(block), -1)
    kept = _top(np.take_along_axis(block, places, axis=1), min(count + 1, places.shape[1]))
    places = _untied(block, np.take_along_axis(places, kept, axis=1), count)
    return places, np.take_along_axis(block, places, axis=1)


def top(values: np.ndarray, count: int) -> np.ndarray:
    """The places of each row's largest values, best first. Of equal values, the earlier comes first."""
    return _untied(values, _top(values, min(count + 1, values.shape[1])), count)


def _untied(values: np.ndarray, places: np.ndarray, count: int) -> np.ndarray:
    """The first `count` of each row's best `places`, with equal values in the order of the row.

    Copies of a text score alike, and which is listed must not depend on how they were found. `places` holds one more
    than is wanted, if there is one, so that a tie for the last place shows too.
    """
    best = np.take_along_axis(values, places, axis=1)
    places = places[:, :count]
    for row in np.flatnonzero((best[:, 1:] == best[:, :-1]).any(axis=1)):
        as_good = np.flatnonzero(~(values[row] < best[row, count - 1]))
        places[row] = as_good[np.argsort(-values[row, as_good], kind="stable")[:count]]
    return places


def _top(values: np.ndarray, count: int) -> np.ndarray:
    some = np.argpartition(-values, count - 1, axis=1)[:, :count]
    values = np.take_along_axis(values, some, axis=1)
    return np.take_along_axis(some, np.argsort(-values, axis=1), axis=1)
