import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from tercet.reports.charts import Axis, histogram, thinned

SANE = st.floats(-1e9, 1e9).filter(lambda value: value == 0 or abs(value) > 1e-9)


@settings(derandomize=True, deadline=None)
@given(st.lists(SANE, min_size=1, max_size=4))
def test_an_axis_holds_its_values_under_a_few_distinct_labels(values):
    axis = Axis.over("", np.array(values))
    assert all(0 <= axis.place(value) <= 100 for value in values)
    assert 2 <= len(axis.ticks) == len({label for _, label in axis.labels()}) <= 8


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 200), min_size=1, max_size=3), st.sampled_from([-1, 1, 100]))
def test_an_axis_of_shares_stays_within_their_limit(shares, limit):
    axis = Axis.over("", np.array(shares) / 200 * limit)
    assert max(abs(axis.low), abs(axis.high)) <= abs(limit) + 1e-9


def test_a_histogram_counts_every_row_without_stretching_to_the_longest():
    plot = histogram("words", np.array([*range(1, 201), 90_000]), whole=True)
    assert plot.series[0].y.sum() == 201 and plot.x.high < 250


def test_a_long_curve_is_thinned_to_means():
    steps, values = thinned([(step, step % 2) for step in range(1000)], 10)
    assert values.tolist() == [0.5] * 10 and steps[0] == 49.5
