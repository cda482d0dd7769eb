import numpy as np

from tercet.data.task_types import Multiclass, Multilabel
from tercet.metrics.gate import choose_gate, margins


def test_a_gate_meets_its_target_on_new_rows_and_passes_on_no_more_than_it_must():
    """The student agrees with the chance 1 - exp(-margin) / 2, and the margins are even from 0 to 8."""
    random = np.random.default_rng(0)
    lost = []
    for _ in range(300):
        leads = random.uniform(0, 8, 299)
        gate = choose_gate(leads, None, np.zeros(299), random.random(299) > np.exp(-leads) / 2, target=0.98)
        assert gate.agreement >= 0.98
        lost.append((np.exp(-gate.least_margin) - np.exp(-8)) / 16)
    assert 0.018 < np.mean(lost) < 0.021


def test_strange_rows_are_passed_on_however_sure_the_student_is():
    ordinary = np.linspace(0, 1, 200)
    gate = choose_gate(np.ones(200), ordinary, ordinary, np.ones(200, bool), target=0.99)
    passed = gate.passes_on(np.full(3, 9.0), novelty=np.array([0.5, 1.1, 0.5]), unfamiliar=np.array([0.4, 0.4, 0.6]))
    assert passed.tolist() == [False, True, True]


def test_a_margin_is_the_least_change_that_gives_another_answer():
    outputs = np.random.default_rng(0).normal(size=(30, 3)).astype(np.float32)
    for task_type in (kind(["a", "b", "c"], 2.0, [0.2, 0.3, 0.5]) for kind in (Multiclass, Multilabel)):
        for factor, changes in (0.99, False), (1.01, True):
            steps = factor * margins(task_type, outputs)[:, None]
            moved = [task_type.decode(outputs + steps * way) for way in [*np.eye(3), *-np.eye(3)]]
            differs = (np.array(moved) != task_type.decode(outputs)).reshape(6, 30, -1).any(axis=(0, 2))
            assert (differs == changes).all()
