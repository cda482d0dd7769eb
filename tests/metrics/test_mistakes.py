import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import confusion_matrix

from tercet.data.task_types import Multiclass, Multilabel, Regression
from tercet.metrics import intervals, mistakes
from tercet.metrics.mistakes import lengths, overlaps

THREE = Multiclass(list("abc"))


def noisy(rows, seed=0):
    random = np.random.default_rng(seed)
    targets = random.integers(3, size=rows)
    return (np.eye(3)[targets] + random.normal(size=(rows, 3))).astype(np.float32), targets


def test_confusions_agree_with_scikit_learn():
    outputs, targets = noisy(200)
    assert np.array_equal(THREE.confusions(outputs, targets), confusion_matrix(targets, outputs.argmax(1)))


def test_with_several_labels_a_confusion_is_one_missed_and_another_given():
    outputs, targets = np.array([[-2.0, 2, 2], [-2, -2, 2]]), np.array([[1.0, 0, 1], [1, 0, 1]])
    assert Multilabel(list("abc")).confusions(outputs, targets).tolist() == [[0, 1, 0], [0] * 3, [0] * 3]


def test_the_worst_are_wrong_in_order_and_cover_every_class():
    outputs, targets = noisy(600)
    outputs[targets == 2] *= 0.01
    badness = THREE.severity(outputs, targets)
    chosen = mistakes.worst(THREE, outputs, targets, 12)
    assert len(chosen) == 12 and chosen[0] == badness.argmax() and (np.diff(badness[chosen]) <= 0).all()
    assert (outputs[chosen].argmax(1) != targets[chosen]).all() and set(targets[chosen]) == {0, 1, 2}


def test_a_pair_counts_both_ways():
    task_type, swaps = Multiclass(list("abcd")), [(0, 1)] * 3 + [(3, 2)] * 2 + [(2, 3)] * 2 + [(0, 0)] * 9
    targets, given = np.array(swaps).T
    assert mistakes.confused_pairs(task_type, np.eye(4)[given], targets) == [[2, 3, 2, 2], [0, 1, 3, 0]]


def test_bands_hold_every_row_once():
    outputs, targets = noisy(300)
    values = np.random.default_rng(1).integers(1, 4, size=300)
    bands = mistakes.by_band(THREE, "accuracy", outputs, targets, values)
    assert [(band.low, band.high) for band in bands] == [(1, 1), (2, 2), (3, 3)]
    assert bands[1].score == pytest.approx((outputs.argmax(1) == targets)[values == 2].mean())
    assert sum(band.rows for band in bands) == 300


def test_lengths_and_overlaps_count_words_in_any_script():
    assert lengths([["a b c", "猫が好き"], ["d", "খুব ভালো"]]).tolist() == [4, 6]
    assert overlaps(["The cat, sat.", "猫好", "?"], ["the CAT ran", "狗好", "!"]).tolist() == [0.5, 1 / 3, 0]


@pytest.mark.parametrize("rows", [40, 500])
def test_accuracy_has_wilsons_interval(rows):
    outputs, targets = noisy(rows)
    expected = stats.binomtest(int((outputs.argmax(1) == targets).sum()), rows).proportion_ci(method="wilson")
    assert intervals.score_interval(THREE, "accuracy", outputs, targets) == pytest.approx(tuple(expected), abs=1e-4)


@pytest.mark.parametrize("rows", [400, 30_000])
def test_a_correlations_interval_is_as_wide_as_theory_says(rows):
    true, noise = np.random.default_rng(0).normal(size=(2, rows))
    low, high = intervals.score_interval(Regression(), "pearson", (true + noise)[:, None], true)
    expected = stats.pearsonr(true + noise, true).confidence_interval()
    assert high - low == pytest.approx(expected.high - expected.low, rel=0.2)


def test_a_perfect_f1_on_few_rows_is_not_certain():
    targets = np.arange(15) % 3
    low, high = intervals.score_interval(THREE, "macro_f1", np.eye(3)[targets], targets)
    assert low < 0.8 and high == pytest.approx(1)
