import numpy as np

from tercet.data.task_types import Multiclass, Multilabel
from tercet.metrics.class_falls import class_cells, class_falls


def falls(task_type, *given, groups=None):
    cells = [class_cells(task_type, own, np.arange(task_type.size)) for own in given]
    masks = class_falls(*cells, np.arange(len(given[0])) if groups is None else groups)
    return [np.flatnonzero(mask).tolist() for mask in masks]


def test_a_model_that_flags_nothing_has_lost_the_rare_class_and_not_the_reverse():
    truth = (np.arange(300) < 18) * 1
    working = np.isin(np.arange(300), [*range(4), *range(100, 130)]) * 1
    task_type = Multiclass(["no", "yes"])
    assert falls(task_type, truth, 0 * truth, working) == [[1], []]
    assert falls(task_type, truth, working, 0 * truth) == [[], []]


def test_one_class_of_many_that_halves_is_clearly_worse_unless_its_rows_are_two_groups():
    truth = np.arange(40 * 30) // 30
    mine = np.where(np.arange(len(truth)) < 16, 1 + np.arange(len(truth)), truth)
    task_type = Multiclass(list(map(str, range(40))))
    assert falls(task_type, truth, mine, truth) == [[], [0]]
    assert falls(task_type, truth, mine, truth, groups=np.arange(len(truth)) // 8) == [[], []]


def test_a_label_falls_as_a_class_does_but_a_slight_fall_passes():
    truth = (np.random.default_rng(0).random((5000, 3)) < 0.2).astype(np.float32)
    mine = truth.copy()
    mine[:2500, 0] = 0
    mine[:200, 1] = 0
    assert falls(Multilabel(["a", "b", "c"]), truth, mine, truth) == [[], [0]]
