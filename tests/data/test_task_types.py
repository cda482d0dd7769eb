import json

import numpy as np
import pytest
from scipy.special import expit, softmax

from tercet.data.task_types import Multiclass, Multilabel, Regression, task_type_from_json

OUTPUTS = np.array([[2, -1, 0.5], [-900, 900, 0]], np.float32)


@pytest.mark.parametrize(
    "task_type",
    [Multiclass(["1", "2"], 1.5, value_type="int"), Multilabel(["a", "b"], 2, [0.1, 0.7]), Regression(1, 2, 0, 5)],
)
def test_a_kind_survives_json(task_type):
    assert task_type_from_json(json.loads(json.dumps(task_type.to_json()))) == task_type


def test_probabilities_use_the_temperature():
    assert Multiclass(list("abc"), 2.0).probabilities(OUTPUTS) == pytest.approx(softmax(OUTPUTS / 2, axis=1))
    assert Multilabel(list("abc"), 2.0).probabilities(OUTPUTS) == pytest.approx(expit(OUTPUTS / 2))


def test_each_label_has_its_own_threshold():
    task_type = Multilabel(list("abc"), thresholds=[0.9, 0.2, 0.6])
    assert task_type.present(task_type.decode(OUTPUTS)) == [["b", "c"], ["b"]]
