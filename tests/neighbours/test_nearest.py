import tracemalloc

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from tercet.neighbours import nearest as search


@pytest.mark.parametrize(
    ("rows", "others", "count"), [(1, 0, 3), (2, 0, 5), (300, 0, 4), (700, 0, 40), (150, 900, 7), (5, 3, 9)]
)
def test_the_search_is_exact(rows, others, count, monkeypatch):
    monkeypatch.setattr(search, "BLOCK_CELLS", 1)
    vectors = np.random.default_rng(rows).normal(size=(rows + others, 6)).astype(np.float32)
    vectors[rows // 2] = vectors[0]  # equal texts match each other, and still not themselves
    queries, corpus = vectors[:rows], vectors[rows:] if others else vectors
    expected = 1 - cdist(queries, corpus, "cosine")
    if not others:
        np.fill_diagonal(expected, -np.inf)
    places, cosines = search.nearest(search.unit(queries), search.unit(corpus) if others else None, count)
    best = -np.sort(-expected, axis=1)[:, : min(count, others or rows - 1)]
    np.testing.assert_allclose(cosines, best, atol=1e-5)
    np.testing.assert_allclose(np.take_along_axis(expected, places, axis=1), best, atol=1e-5)
    assert all(len(set(row)) == len(row) for row in places)


@pytest.mark.parametrize("count", [1, 7, 150, 300])
def test_of_equal_scores_the_earliest_comes_first(count):
    values = np.random.default_rng(0).integers(40, size=(20, 300)).astype(np.float32)
    expected = np.argsort(-values, axis=1, kind="stable")[:, :count]
    np.testing.assert_equal(search.top(values, count), expected)
    np.testing.assert_equal(search.nearest(np.eye(20, dtype=np.float32), values.T, count)[0], expected)


def test_memory_does_not_grow_with_the_square_of_the_rows(monkeypatch):
    monkeypatch.setattr(search, "BLOCK_CELLS", 1)
    peaks = []
    for rows in (2000, 8000):
        vectors = search.unit(np.random.default_rng(0).normal(size=(rows, 4)).astype(np.float32))
        tracemalloc.start()
        search.nearest(vectors, None, 10)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 5 * peaks[0]


def test_pairs_above_a_cosine_are_all_listed_unless_too_many(monkeypatch):
    monkeypatch.setattr("tercet.neighbours.nearest.TILE", 16)
    vectors = search.unit(np.random.default_rng(0).standard_normal((70, 4), np.float32))
    exact = vectors @ vectors.T
    wanted = np.argwhere(np.triu(exact >= 0.6, 1)).tolist()
    left, right, cosines = search.pairs_above(vectors, 0.6, len(wanted))
    assert sorted(np.column_stack([left, right]).tolist()) == wanted
    assert cosines == pytest.approx(exact[left, right], abs=1e-6)
    assert search.pairs_above(vectors, 0.6, len(wanted) - 1) is None
