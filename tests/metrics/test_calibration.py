import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.special import softmax
from sklearn.metrics import log_loss

from tercet.data.task_types import Multiclass, Multilabel, Regression
from tercet.metrics import calibration
from tercet.metrics.calibration import Reliability, cross_fitted, fit_temperature

CLASSES = Multiclass(list("abcd"))


def honest(rows, seed=0):
    """Logits, and classes drawn from their softmax."""
    random = np.random.default_rng(seed)
    logits = random.normal(size=(rows, 4)).astype(np.float32) * 2
    return logits, (logits + random.gumbel(size=logits.shape)).argmax(axis=1)


@pytest.mark.parametrize("scale", [0.5, 1, 3])
def test_the_temperature_is_the_one_with_the_least_log_loss(scale):
    logits, targets = honest(4000)
    best = minimize_scalar(lambda t: log_loss(targets, softmax(logits * scale / np.float64(t), 1)), bounds=(0.1, 9)).x
    assert fit_temperature(CLASSES, logits * scale, targets) == pytest.approx(best, rel=0.02)


def test_several_labels_share_a_temperature():
    logits, _ = honest(4000)
    targets = (logits + np.random.default_rng(1).logistic(size=logits.shape) > 0).astype(np.float32)
    assert fit_temperature(Multilabel(CLASSES.labels), logits * 2, targets) == pytest.approx(2, rel=0.06)


@pytest.mark.parametrize("rows", [1, 5, 40, 2000])
def test_rows_that_are_all_right_do_not_prove_certainty(rows):
    targets = np.arange(rows) % 4
    logits = np.eye(4, dtype=np.float32)[targets] * 4
    temperature = fit_temperature(CLASSES, logits, targets)
    assert 0.4 < temperature < 1.6
    assert softmax(logits / temperature, 1).max() < max(softmax(logits, 1).max(), 1 - 1 / (rows + 2))


def test_scores_and_no_rows_have_no_temperature():
    assert fit_temperature(Regression(), np.ones((3, 1)), np.arange(3)) == 1
    assert fit_temperature(CLASSES, np.empty((0, 4)), np.empty(0, int)) == 1


def test_cross_fitting_lowers_the_error_of_an_overconfident_model():
    logits, targets = honest(3000)
    before = Reliability.of(CLASSES, softmax(logits * 3, 1), targets).error
    assert Reliability.of(CLASSES, cross_fitted(CLASSES, logits * 3, targets), targets).error < 0.03 < 0.15 < before


def test_a_rows_own_label_never_sets_its_probabilities():
    logits, targets = honest(calibration.FOLDS * 4)
    changed = targets.copy()
    changed[0] = logits[0].argmin()
    one, other = cross_fitted(CLASSES, logits, targets), cross_fitted(CLASSES, logits, changed)
    assert np.array_equal(one[0], other[0]) and not np.allclose(one, other)


def test_the_error_is_the_mean_gap():
    probs = np.array([[0.6, 0.4]] * 20 + [[0.9, 0.1]] * 20)
    targets = np.array([0, 0, 0, 0, 1] * 4 + [0, 1] * 10)
    assert Reliability.of(Multiclass(["a", "b"]), probs, targets).error == pytest.approx((0.2 + 0.4) / 2)
