import numpy as np
import pytest
from scipy.spatial.distance import cdist

from tercet.data.task_types import Multilabel, Regression
from tercet.metrics.novelty import BACKGROUND, BANDS, FEWEST, SHRINKAGE, Statistics, enough_rows
from tercet.neighbours.nearest import unit


def test_it_is_the_relative_mahalanobis_distance():
    random = np.random.default_rng(0)
    groups, new = np.repeat(np.arange(4), 30), unit(random.normal(size=(600, 8)))
    points = unit(3 * random.normal(size=(4, 8))[groups] + random.normal(size=(120, 8)) * np.arange(1, 9) / 4)
    centres = np.array([points[groups == group].mean(axis=0) for group in range(4)])
    within = np.mean([np.cov(points[groups == group].T) for group in range(4)], axis=0)
    within += SHRINKAGE * np.trace(within) / 8 * np.eye(8)
    nearest = cdist(new, centres, "mahalanobis", VI=np.linalg.inv(within)).min(axis=1)
    whole = cdist(new, [points.mean(axis=0)], "mahalanobis", VI=np.linalg.inv(within + np.cov(centres.T, bias=True)))
    expected = (nearest**2 - BACKGROUND * whole[:, 0] ** 2) * (1 + SHRINKAGE) / 8
    statistics = Statistics.of(5 * points, groups)
    np.testing.assert_allclose(statistics.novelty(new.astype(np.float32)), expected, rtol=1e-3, atol=1e-3)
    pairs = statistics.novelty(new.reshape(300, 16))
    np.testing.assert_allclose(pairs, expected.reshape(300, 2).mean(axis=1), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("sizes", [[1] * 40, [1, 2, 20, 1], [1, 2], [2] * 7])
def test_no_centre_stands_for_fewer_than_three_rows(sizes):
    """Each row has an axis of its own, so a centre shows exactly which rows made it."""
    groups = np.repeat(np.arange(len(sizes)), sizes)
    points = np.eye(len(groups)) + 1e-3 * np.random.default_rng(0).random((len(groups),) * 2)
    statistics = Statistics.of(points, groups)
    centres = statistics.centres @ np.linalg.inv(statistics.basis) + statistics.mean
    members = centres > 0.01
    assert members.sum(axis=1).min() >= FEWEST and (members.sum(axis=0) == 1).all()


def test_few_distinct_rows_are_gathered_and_no_class_is_missed():
    groups = np.concatenate([np.arange(100_000) % 100, [100] * 50])
    prints = np.concatenate([np.arange(100_000), [200_000] * 50])  # the last class is one text, fifty times
    assert np.bincount(groups[enough_rows(groups, prints)]).tolist() == [50] * 100 + [1]
    many = np.arange(100_000) % 5000
    assert set(np.bincount(many[enough_rows(many, np.arange(100_000))])) == {FEWEST}


def test_labels_and_scores_fall_into_groups():
    labels = np.array([[1, 0], [1, 1], [1, 0], [0, 0]], np.float32)
    assert Multilabel(["common", "rare"]).strata(labels, BANDS).tolist() == [0, 1, 0, 2]
    assert Regression().strata(np.arange(8.0), BANDS).tolist() == [0, 0, 1, 1, 2, 2, 3, 3]
