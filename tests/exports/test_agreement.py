import numpy as np
import pytest

from tercet.data.inputs import Inputs
from tercet.data.rows import Rows
from tercet.data.task_types import Multiclass, Regression
from tercet.exports.agreement import compare, mismatch
from tercet.runs.manifest import Task

NUMBERS = np.linspace(-1, 1, 1000)


def scores(texts):
    return np.array([[float(text.split()[0])] for (text,) in texts.rows()], np.float32)


def problem(original, exported, int8, task_type=None, metric="mae", targets=NUMBERS):
    task = Task(name="t", text=["text"], label="t", type=task_type or Regression(), metric=metric, max_length=16)
    rows = Rows.of(Inputs.of(NUMBERS.astype(str).tolist()), targets)
    return mismatch(task, compare(task, rows, original, exported, tuple), int8)


@pytest.mark.parametrize(
    ("change", "exact", "int8"),
    [
        (lambda texts: 1e-5, None, None),
        (lambda texts: 0.005, "by up to 0.005", None),
        (lambda texts: 0.03, "by up to 0.03", "its mae is 0.0300"),
        (lambda texts: 0.2, "by up to 0.2", "0.2 on average"),
        (lambda texts: np.nan, "not numbers", "not numbers"),
        (lambda texts: 0.002 * (len(texts) > 1), "rows beside it", "rows beside it"),
        (lambda texts: 0.1 * (len(texts.rows()[0][0].split()) >= 16), "by up to 0.1", None),
    ],
)
def test_each_kind_of_difference_is_judged(change, exact, int8):
    for quantised, expected in ((False, exact), (True, int8)):
        found = problem(scores, lambda texts: scores(texts) + change(texts), quantised)
        assert found is None if expected is None else expected in found


def test_small_changes_that_cost_accuracy_fail():
    def logits(shift):
        return lambda texts: np.pad(scores(texts) + shift, ((0, 0), (1, 0)))

    keys = {"task_type": Multiclass(["no", "yes"]), "metric": "accuracy", "targets": (NUMBERS > 0).astype(int)}
    assert problem(logits(0), logits(0.01), True, **keys) is None
    assert "its accuracy is 0.9750" in problem(logits(0), logits(0.05), True, **keys)
