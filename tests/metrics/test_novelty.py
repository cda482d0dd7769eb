"""Novelty finds strange vectors, and its shared statistics do not tell which vectors they were made of."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import ks_2samp
from sklearn.metrics import roc_auc_score

from tercet.data.task_types import Multilabel, Regression
from tercet.metrics.mahalanobis import SHRINKAGE, Mahalanobis
from tercet.metrics.noise import jittered, secret_random
from tercet.metrics.novelty import BANDS, FEWEST, Statistics, class_centres, enough_rows, novelty
from tercet.neighbours.nearest import unit

HIDDEN = 128
TABLES = {"tiny": [3, 3], "small": [40, 40, 20], "tiny classes": [1, 2, 3, 3, 60], "large": [100] * 6}


class World:
    """Classes of vectors around true centres, which a head has learnt and a prober is taken to know."""

    def __init__(self, classes, seed=0, narrow=1.0):
        self.random = np.random.default_rng(seed)
        self.narrow = narrow  # with less, all vectors are alike, as those of e5 are
        self.common = unit(self.random.normal(size=(1, HIDDEN)))
        self.axes = unit(self.random.normal(size=(classes, HIDDEN)))
        self.axes -= self.axes.mean(axis=0)

    def draw(self, groups):
        own = self.random.normal(size=(len(groups), HIDDEN)) / HIDDEN**0.5
        return unit(self.common + self.narrow * (self.axes[groups] + own))

    def strange(self, count):
        return unit(self.common + self.narrow * 1.5 * unit(self.random.normal(size=(count, HIDDEN))))


def of_format_2(points, groups):
    """What commit 8e1829b saved, but for its merging of tiny classes."""
    mean = points.mean(axis=0)
    centres = np.array([points[groups == group].mean(axis=0) for group in np.unique(groups)])
    offsets = points - centres[groups]
    spread, axes = np.linalg.eigh(offsets.T @ offsets / (len(points) - len(centres)))
    whiten = axes / np.sqrt(spread + SHRINKAGE * spread.mean())
    centres = (centres - mean) @ whiten
    between, turn = np.linalg.eigh(centres.T @ centres / len(centres))
    scale = np.sqrt((1 + SHRINKAGE) / len(mean))
    arrays = mean, whiten @ turn * scale, centres @ turn * scale, 1 - 0.5 / (1 + between)
    return Mahalanobis(*(array.astype(np.float32) for array in arrays))


def probes(statistics, points, groups, world):
    """For each way of probing, a number for each point that is higher if it seems to have been trained on."""
    old = isinstance(statistics, Mahalanobis)
    centres = statistics.group_centres() if old else unit(statistics.prototypes)
    matrix = statistics.basis if old else statistics.prototypes.T
    directions, sizes, _ = np.linalg.svd(matrix.astype(np.float64), full_matrices=False)
    if old:  # the axes along which no row varied all have the largest size
        directions = directions[:, sizes < sizes[0] * (1 - 1e-5)]
    span = np.linalg.qr(np.column_stack([directions, centres.T, statistics.mean]))[0]
    # What sets a point apart from its class is what it would have added to any sum.
    expected = np.array([world.draw(np.full(200, group)).mean(axis=0) for group in range(len(world.axes))])
    own = points - expected[groups]
    known = np.linalg.qr(np.concatenate([world.common, world.axes[1:]]).T)[0]
    own -= own @ known @ known.T
    return {
        "span": -np.linalg.norm(points - points @ span @ span.T, axis=1),
        "nearest centre": -cdist(points, centres).min(axis=1),
        "own centre": np.einsum("ij,ij->i", own, centres[groups]),
        "mean": own @ statistics.mean,
        "whitened norm": -np.linalg.norm((points - statistics.mean) @ matrix, axis=1),
        "novelty": -novelty(statistics, points),
    }


def probed(make, sizes, narrow=1.0, untrained=0):
    """Each probe's AUC between training rows and as many others of the same classes, over many tables."""
    groups = np.repeat(np.arange(len(sizes)), sizes)
    smallest = np.isin(groups, np.flatnonzero(np.array(sizes) <= max(FEWEST, min(sizes))))
    trained = np.repeat([True, False], smallest.sum())
    found = []
    for seed in range(max(2, 200 // smallest.sum())):
        world = World(len(sizes), seed, narrow)
        points = world.draw(groups)
        head = world.axes + untrained * unit(world.random.normal(size=world.axes.shape))
        asked = np.concatenate([points[smallest], world.draw(groups[smallest])])
        scores = probes(make(points, groups, head), asked, np.tile(groups[smallest], 2), world)
        found.append([np.mean(own[trained, None] > own[~trained]) for own in scores.values()])
    return dict(zip(scores, np.mean(found, axis=0), strict=True))


def gathered(points, groups, axes):
    return Statistics.of(points, groups, axes, secret_random(points))


def converted(points, groups, axes):
    return Statistics.in_place_of(of_format_2(points, groups), axes)


@pytest.mark.parametrize(("narrow", "untrained"), [(1.0, 0), (0.1, 0), (1.0, 3)])
@pytest.mark.parametrize("make", [gathered, converted])
@pytest.mark.parametrize("table", TABLES)
def test_no_probe_tells_the_training_rows(table, make, narrow, untrained):
    """With this much noise, the best possible test of one row has an AUC of 0.69."""
    found = probed(make, TABLES[table], narrow, untrained)
    assert max(abs(auc - 0.5) for auc in found.values()) < 0.22, found


def test_the_probes_do_tell_them_from_the_statistics_of_format_2():
    small, tiny = (probed(lambda *given: of_format_2(*given[:2]), TABLES[name]) for name in ("small", "tiny"))
    assert small["span"] == 1
    assert min(tiny[name] for name in ("nearest centre", "own centre", "mean", "whitened norm", "novelty")) > 0.95


@pytest.mark.parametrize("narrow", [1.0, 0.1])
@pytest.mark.parametrize("make", [gathered, converted])
@pytest.mark.parametrize("sizes", [[60, 60], [5] * 20, [1, 1, 50, 50]])
def test_strange_vectors_are_more_novel_than_new_ones_of_any_class(sizes, make, narrow):
    world = World(len(sizes), narrow=narrow)
    groups = np.repeat(np.arange(len(sizes)), sizes)
    statistics = make(world.draw(groups), groups, world.axes)
    asked = np.concatenate([world.draw(np.arange(600) % len(sizes)), world.strange(200)])
    found = novelty(statistics, asked)
    assert roc_auc_score(np.arange(800) >= 600, found) > 0.95
    np.testing.assert_allclose(novelty(statistics, asked.reshape(400, -1)), found.reshape(400, 2).mean(axis=1))


def test_training_rows_have_a_novelty_of_about_one_and_a_class_with_no_rows_is_not_novel():
    world = World(6)
    groups = np.arange(500) % 5
    points = world.draw(groups)
    statistics = gathered(3 * points, groups, world.axes)
    assert novelty(statistics, points).mean() == pytest.approx(1, abs=0.05)
    assert np.median(novelty(statistics, world.draw(np.full(50, 5)))) < novelty(statistics, world.strange(50)).min()


def test_format_2_gives_the_relative_mahalanobis_distance():
    world = World(4)
    groups = np.arange(60) % 4
    points, new = world.draw(groups), world.strange(600)
    centres = np.array([points[groups == group].mean(axis=0) for group in range(4)])
    within = np.mean([np.cov(points[groups == group].T) for group in range(4)], axis=0)
    within += SHRINKAGE * np.trace(within) / HIDDEN * np.eye(HIDDEN)
    nearest = cdist(new[:20], centres, "mahalanobis", VI=np.linalg.inv(within)).min(axis=1)
    overall = np.linalg.inv(within + np.cov(centres.T, bias=True))
    whole = cdist(new[:20], [points.mean(axis=0)], "mahalanobis", VI=overall)[:, 0]
    statistics = of_format_2(points, groups)
    expected = (nearest**2 - 0.5 * whole**2) * (1 + SHRINKAGE) / HIDDEN
    np.testing.assert_allclose(novelty(statistics, new)[:20], expected, rtol=1e-3)
    np.testing.assert_allclose(statistics.group_centres(), centres, atol=1e-5)
    assert statistics.least_rows() == 60


@pytest.mark.parametrize("rows", [5, 28, 500])
def test_a_jittered_sample_is_like_the_real_one_and_holds_none_of_its_values(rows):
    random = np.random.default_rng(0)
    aucs, gaps, beyond = [], [], []
    for _ in range(4000 // rows):
        real, others = random.exponential(size=(2, rows))
        shared = jittered(real)
        own, theirs = (np.abs(values[:, None] - shared).min(axis=1) for values in (real, others))
        assert own.min() > 0
        aucs.append(np.mean(own[:, None] < theirs))
        gaps.append(np.abs(np.searchsorted(real[real.argsort()], shared) - np.arange(rows)).max())
        beyond.append(np.mean(others > shared.max()))
    assert np.mean(aucs) < 0.7 and max(gaps) <= 3
    assert np.mean(beyond) < 1.5 / (rows + 1)  # drift counts the texts beyond the extremes


def test_jitter_keeps_a_value_that_many_share_and_drops_a_lone_one():
    values = np.concatenate([np.random.default_rng(0).random(50), np.ones(50)])
    assert ks_2samp(values, jittered(values)).statistic <= 0.03
    assert not len(jittered(np.array([0.7])))


def test_a_run_keeps_no_centre_of_fewer_than_three_rows():
    kept = class_centres(np.eye(6), np.array([4, 7, 7, 9, 9, 9]))
    assert kept["classes"].tolist() == [9]
    np.testing.assert_allclose(kept["class_centres"], [[0, 0, 0, 1 / 3, 1 / 3, 1 / 3]])


def test_few_distinct_rows_are_gathered_and_no_class_is_missed():
    groups = np.concatenate([np.arange(100_000) % 50, [50] * 50])
    prints = np.concatenate([np.arange(100_000), [200_000] * 50])  # the last class is one text, fifty times
    assert np.bincount(groups[enough_rows(groups, prints)]).tolist() == [100] * 50 + [1]
    many = np.arange(100_000) % 5000
    assert set(np.bincount(many[enough_rows(many, np.arange(100_000))])) == {FEWEST}


def test_labels_and_scores_fall_into_groups():
    labels = np.array([[1, 0], [1, 1], [1, 0], [0, 0]], np.float32)
    assert Multilabel(["common", "rare"]).strata(labels, BANDS).tolist() == [0, 1, 0, 2]
    assert Regression().strata(np.arange(8.0), BANDS).tolist() == [0, 0, 1, 1, 2, 2, 3, 3]
