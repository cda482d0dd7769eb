"""Exact nearest neighbours by cosine, a block at a time, so that memory grows with the rows and not their square."""

import math

import numpy as np

from tercet.neighbours.words import WordScores
from tercet.progress import Progress

BLOCK_CELLS = 16_000_000  # cosines held at a time; more take more memory
GROUP = 64  # cosines that share one maximum; more leave fewer maxima to sort, and more cosines in the best groups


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
        places[rows], cosines[rows] = _largest(block, count)
    return places, cosines


def _largest(block: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The places and the values of each row's largest `count`, best first.

    They all lie in the groups with the largest maxima, and maxima cost far less than a sort.
    """
    maxima = block.reshape(len(block), GROUP, -1).max(axis=1)
    groups = maxima.shape[1]
    best = top(maxima, min(count, groups))
    places = (best[:, :, None] + groups * np.arange(GROUP)).reshape(len(block), -1)
    values = np.take_along_axis(block, places, axis=1)
    kept = top(values, count)
    return np.take_along_axis(places, kept, axis=1), np.take_along_axis(values, kept, axis=1)


def top(values: np.ndarray, count: int) -> np.ndarray:
    """The places of each row's largest values, best first."""
    some = np.argpartition(-values, count - 1, axis=1)[:, :count]
    values = np.take_along_axis(values, some, axis=1)
    return np.take_along_axis(some, np.argsort(-values, axis=1), axis=1)
