"""Which rows make each step."""

import numpy as np
import pytest

from tercet.training.schedules import SCHEDULES, Schedule

SIZES = [95, 30, 8]


def epoch(name, number=0, sizes=SIZES, seed=0):
    return list(Schedule(name, sizes, 10, 5, [seed]).epoch(number))


def rows(steps, objective):
    return [int(row) for step in steps for own, batch in step if own == objective for row in batch]


def test_once_gives_each_row_once_and_spreads_the_smaller_tasks():
    steps = epoch("once")
    assert [sorted(rows(steps, objective)) for objective in range(3)] == [list(range(size)) for size in SIZES]
    assert [[n for n, step in enumerate(steps) if objective in dict(step)] for objective in range(3)] == [
        list(range(10)),
        [0, 3, 6],
        [0],
    ]


def test_cycle_starts_the_smaller_tasks_over_in_a_new_order():
    steps = epoch("cycle")
    assert [list(dict(step)) for step in steps] == [[0, 1, 2]] * 10
    assert sorted(rows(steps, 0)) == list(range(95))
    first, second = rows(steps, 1)[:30], rows(steps, 1)[30:60]
    assert first != second and sorted(first) == sorted(second) == list(range(30))


@pytest.mark.parametrize(
    ("name", "number", "power"),
    [("proportional", 4, 1), ("annealed", 0, 1), ("annealed", 2, 0.6), ("annealed", 4, 0.2)],
)
def test_tasks_are_sampled_by_a_power_of_their_size(name, number, power):
    sizes = np.array([40_000, 8000, 2000])
    objectives = [objective for ((objective, _),) in epoch(name, number, sizes.tolist())]
    assert len(objectives) == 5000
    np.testing.assert_allclose(np.bincount(objectives) / 5000, sizes**power / (sizes**power).sum(), atol=0.025)


@pytest.mark.parametrize("name", SCHEDULES)
def test_the_order_follows_from_the_seed_and_can_be_entered_anywhere(name):
    assert rows(epoch(name), 0) != rows(epoch(name, 1), 0)
    assert rows(epoch(name), 0) != rows(epoch(name, seed=1), 0)
    whole = [step for number in range(5) for step in epoch(name, number)]
    for start in range(len(whole) - 2):
        np.testing.assert_equal(list(Schedule(name, SIZES, 10, 5, [0]).steps(start, start + 3)), whole[start:][:3])
