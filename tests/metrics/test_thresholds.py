"""The default decision: thresholds that serve the main metric, and dev scores that they do not flatter."""

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, f1_score, roc_auc_score

from tercet.data.task_types import Multiclass, Multilabel
from tercet.errors import TercetError
from tercet.metrics.calibration import tuned
from tercet.metrics.scores import main_metric, score

TWO = Multiclass(["ok", "spam"])


def timid(rows, seed, signal=1.5):
    """A model that ranks a class of 6% well, but never finds it the likelier one."""
    random = np.random.default_rng(seed)
    targets = (random.random(rows) < 0.06).astype(np.int64)
    log_odds = 0.3 * (signal * targets + random.normal(size=rows)) - 3
    return np.column_stack([np.zeros(rows), log_odds]).astype(np.float32), targets


def macro_f1(task_type, outputs, targets):
    return f1_score(targets, task_type.decode(outputs), average="macro")


@pytest.mark.parametrize("metric", ["macro_f1", "mcc", "auc", "average_precision"])
def test_a_model_that_ranks_well_flags_the_rare_class(metric):
    new, truth = timid(5000, seed=99)
    assert not TWO.decode(new).any()
    best = max(f1_score(truth, new[:, 1] > cut, average="macro") for cut in np.linspace(-3, -2, 11))
    found = [macro_f1(TWO.with_thresholds(*timid(100, seed), metric), new, truth) for seed in range(8)]
    assert min(found) > 0.6 and np.mean(found) > best - 0.03


def test_the_likeliest_class_serves_accuracy_and_rows_of_one_class_choose_nothing():
    outputs, targets = timid(500, seed=0)
    assert TWO.with_thresholds(outputs, targets, "accuracy") == TWO
    assert TWO.with_thresholds(outputs, 0 * targets, "macro_f1") == TWO
    assert TWO.with_thresholds(0 * outputs, targets, "macro_f1") == TWO


def test_rare_classes_among_several_are_given_too():
    random = np.random.default_rng(0)
    shares = np.array([0.8, 0.12, 0.05, 0.03])
    targets = random.choice(4, 3000, p=shares)
    outputs = (0.4 * (2 * np.eye(4)[targets] + random.normal(size=(3000, 4))) + np.log(shares)).astype(np.float32)
    plain = Multiclass(list("abcd"))
    chosen = plain.with_thresholds(outputs[:300], targets[:300], "macro_f1")
    assert macro_f1(chosen, outputs[300:], targets[300:]) > macro_f1(plain, outputs[300:], targets[300:]) + 0.25
    answers = chosen.decode(outputs)
    assert np.array_equal(chosen.ranked(outputs)[:, 0], answers)
    assert np.array_equal((outputs + chosen.shifts).argmax(axis=1), answers)


def test_a_class_with_no_dev_rows_is_not_favoured_over_the_usual_one():
    random = np.random.default_rng(0)
    shares = np.array([0.8, 0.15, 0.05])
    targets = random.choice(3, 300, p=shares)
    outputs = 0.4 * (2 * np.eye(3)[targets] + random.normal(size=(300, 3))) + np.log(shares)
    outputs = np.pad(outputs, ((0, 0), (0, 1)), constant_values=-9).astype(np.float32)
    chosen = Multiclass(["a", "b", "c", "kept"]).with_thresholds(outputs, targets, "macro_f1")
    later = np.log([[0.9, 0.07, 0.015, 0.015], [0.2, 0.03, 0.01, 0.76]]).astype(np.float32)
    assert chosen.thresholds and chosen.decode(later).tolist() == [0, 3]


def test_each_labels_threshold_helps_on_fresh_rows():
    random = np.random.default_rng(0)
    targets = (random.random((4000, 4)) < [0.3, 0.1, 0.05, 0.02]).astype(np.float32)
    outputs = (2 * targets + random.normal(size=targets.shape) - [2, 3, 3, 3]).astype(np.float32)
    plain = Multilabel(list("abcd"))
    chosen = plain.with_thresholds(outputs[:2000], targets[:2000], "micro_f1")
    assert macro_f1(chosen, outputs[2000:], targets[2000:]) > macro_f1(plain, outputs[2000:], targets[2000:]) + 0.15
    assert np.array_equal(outputs + chosen.shifts > 0, chosen.decode(outputs))


def test_a_label_with_one_odd_dev_row_or_none_keeps_near_the_shared_threshold():
    targets = np.zeros((400, 3), np.float32)
    targets[:200, 0] = targets[0, 1] = 1
    outputs = 8 * targets - 4
    outputs[:, 1] = np.where(targets[:, 1], -5, -6)
    common, odd, absent = Multilabel(list("abc")).with_thresholds(outputs, targets, "micro_f1").thresholds
    assert [common, absent] == pytest.approx([0.5, 0.5]) and 0.1 < odd < 0.5


def test_dev_scores_are_not_flattered_by_thresholds_that_the_same_rows_chose():
    def rows(count, seed):
        random = np.random.default_rng(seed)
        targets = (random.random((count, 10)) < 0.1).astype(np.float32)
        return (targets + random.normal(size=targets.shape) - 2).astype(np.float32), targets

    new = rows(3000, seed=99)
    gaps = []
    for seed in range(30):
        outputs, targets = rows(150, seed)
        chosen, decided = tuned(Multilabel(list("abcdefghij")), "macro_f1", outputs, targets, np.arange(150))
        fair = score(chosen, outputs, targets, decided)
        own = score(chosen, outputs, targets)
        assert fair["auc"] == own["auc"] and fair["average_precision"] == own["average_precision"]
        gaps.append(np.array([fair["macro_f1"], own["macro_f1"]]) - score(chosen, *new)["macro_f1"])
    fair_gap, own_gap = np.mean(gaps, axis=0)
    assert fair_gap < 0.005 and fair_gap < own_gap


def test_a_rows_decision_owes_nothing_to_the_labels_of_its_group():
    outputs, targets = timid(200, seed=1)
    units = np.arange(200) // 10
    changed = np.where(units == 0, 1, targets)
    one, other = (tuned(TWO, "macro_f1", outputs, truth, units) for truth in (targets, changed))
    margins = [np.diff(decided + chosen.shifts)[:, 0] for chosen, decided in (one, other)]
    np.testing.assert_allclose(margins[0][:10], margins[1][:10], atol=1e-5)
    assert not np.allclose(*margins, atol=1e-3)


def test_average_precision_is_scikit_learns_and_is_for_the_rare_class():
    outputs, targets = timid(500, seed=2)
    outputs = outputs.round(1)  # with ties
    wanted = average_precision_score(targets, outputs[:, 1])
    assert score(TWO.fitted(targets), outputs, targets)["average_precision"] == pytest.approx(wanted)
    swapped = score(TWO.fitted(1 - targets), outputs[:, ::-1], 1 - targets)
    assert swapped["average_precision"] == pytest.approx(wanted)
    assert swapped["auc"] == pytest.approx(roc_auc_score(targets, outputs[:, 1]))

    random = np.random.default_rng(0)
    labels = (random.random((200, 3)) < 0.2).astype(np.float32)
    logits = labels + random.normal(size=labels.shape)
    found = score(Multilabel(list("abc")), logits, labels)["average_precision"]
    assert found == pytest.approx(average_precision_score(labels, logits))

    three = Multiclass(list("abc"))
    assert "average_precision" not in score(three, logits, labels.argmax(axis=1))
    with pytest.raises(TercetError, match="is for two classes or several labels"):
        main_metric(three, labels.argmax(axis=1), "average_precision")


def test_fewer_dev_rows_than_classes_choose_no_thresholds():
    """Favouring the rare classes would put all these rows right, but three rows are no evidence for four classes."""
    task_type = Multiclass(["a", "b", "c", "d"])
    outputs = np.log([[0.9, 0.04, 0.04, 0.02], [0.5, 0.44, 0.04, 0.02], [0.5, 0.04, 0.44, 0.02]])
    targets = np.arange(3)
    assert not task_type.with_thresholds(outputs, targets, "macro_f1").thresholds
    assert task_type.with_thresholds(np.tile(outputs, (2, 1)), np.tile(targets, 2), "macro_f1").thresholds
