"""Drift's tests of chance, against scipy.stats."""

import numpy as np
import pytest
from scipy.stats import ks_2samp

from tercet.reports.drift import Shift


@pytest.mark.parametrize(("name", "side"), [("confidence", "less"), ("novelty", "greater"), ("length", "two-sided")])
def test_a_shift_is_judged_as_by_scipys_test(name, side):
    draw, verdicts = np.random.default_rng(0), set()
    for _ in range(60):
        usual = draw.normal(size=draw.integers(20, 400)).round(1)
        now = draw.normal(draw.uniform(-1, 1), size=draw.integers(20, 400)).round(1)
        test = ks_2samp(usual, now, side, method="asymp")
        if not 0.007 < test.pvalue < 0.013:  # the two approximations may fall on either side of the limit
            verdicts.add(moved := Shift(name, usual, now).moved)
            assert moved == (test.pvalue < 0.01 and test.statistic >= 0.1)
    assert verdicts == {True, False}
