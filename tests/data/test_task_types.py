import json

import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn.metrics import f1_score

from tercet.data.task_types import Multiclass, Multilabel, Regression, kind_from_json

OUTPUTS = np.array([[2, -1, 0.5], [-900, 900, 0]], np.float32)


@pytest.mark.parametrize(
    "kind",
    [Multiclass(["1", "2"], 1.5, value_type="int"), Multilabel(["a", "b"], 2, [0.1, 0.7]), Regression(1, 2, 0, 5)],
)
def test_a_kind_survives_json(kind):
    assert kind_from_json(json.loads(json.dumps(kind.to_json()))) == kind


def test_probabilities_use_the_temperature():
    assert Multiclass(list("abc"), 2.0).probabilities(OUTPUTS) == pytest.approx(softmax(OUTPUTS / 2, axis=1))
    assert Multilabel(list("abc"), 2.0).probabilities(OUTPUTS) == pytest.approx(expit(OUTPUTS / 2))


def test_each_label_has_its_own_threshold():
    kind = Multilabel(list("abc"), thresholds=[0.9, 0.2, 0.6])
    assert kind.present(kind.decode(OUTPUTS)) == [["b", "c"], ["b"]]


def test_fitted_thresholds_help_on_fresh_rows():
    random = np.random.default_rng(0)
    targets = (random.random((4000, 4)) < [0.3, 0.1, 0.05, 0.02]).astype(np.float32)
    outputs = (2 * targets + random.normal(size=targets.shape) - [2, 3, 3, 3]).astype(np.float32)
    kind = Multilabel(list("abcd"))
    before = f1_score(targets[2000:], kind.decode(outputs[2000:]), average="macro")
    kind.fit_thresholds(outputs[:2000], targets[:2000])
    assert f1_score(targets[2000:], kind.decode(outputs[2000:]), average="macro") > before + 0.15


def test_one_odd_dev_row_hardly_moves_a_rare_labels_threshold():
    targets = np.zeros((400, 2), np.float32)
    targets[:200, 0] = targets[0, 1] = 1
    outputs = 8 * targets - 4
    outputs[:, 1] = np.where(targets[:, 1], -5, -6)
    kind = Multilabel(["common", "rare"])
    kind.fit_thresholds(outputs, targets)
    assert kind.thresholds == pytest.approx([0.5, 0.5], abs=0.02)
