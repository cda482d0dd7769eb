"""Drift's tests of chance, against scipy.stats, and its verdicts."""

import numpy as np
import pytest
from scipy.stats import betabinom, fisher_exact, ks_2samp

from tercet.metrics.drift import MOVED, STEADY, TOO_FEW, compare, novel_above, shift


@pytest.mark.parametrize(("name", "side"), [("confidence", "less"), ("novelty", "greater"), ("score", "two-sided")])
def test_a_shift_is_judged_as_by_scipys_test(name, side):
    draw = np.random.default_rng(0)
    verdicts = set()
    for _ in range(60):
        usual = draw.normal(size=draw.integers(20, 400)).round(1)
        now = draw.normal(draw.uniform(-1, 1), size=draw.integers(20, 400)).round(1)
        test = ks_2samp(usual, now, side, method="asymp")
        if not 0.002 < test.pvalue < 0.0045:  # the two approximations may fall on either side of the limit
            verdicts.add(verdict := shift(name, usual, now).verdict)
            assert (verdict == MOVED) == (test.pvalue < 0.003 and test.statistic >= 0.1)
    assert verdicts == {MOVED, STEADY, TOO_FEW}


def counted(count, rows):
    return {"usual_counts": np.array([count]), "usual_rows": np.array([rows])}


def test_a_class_is_judged_by_fishers_test():
    for count in range(10, 120, 3):
        chance = 2 * fisher_exact([[count, 300 - count], [5, 145]], "greater").pvalue
        assert (compare(counted(5, 150), counted(count, 300), ["rare"]).verdict == MOVED) == (chance < 0.003)


def test_the_novel_share_is_judged_by_the_chance_of_passing_a_dev_row_of_that_rank():
    usual = np.arange(99.0)
    assert (usual > novel_above(usual)).sum() == 4
    for count in range(10, 60):
        now = np.append(np.zeros(200 - count), np.full(count, 100))
        novel = compare({"usual_novelty": usual}, {"usual_novelty": now}, []).novel
        assert (novel.usual, novel.now) == (0.05, count / 200)
        assert (novel.verdict == MOVED) == (betabinom.sf(count - 1, 200, 5, 95) < 0.003)
        assert novel.verdict != STEADY or count <= 15


def test_few_dev_rows_give_no_all_clear_however_many_the_new_texts():
    draw = np.random.default_rng(0)

    def verdicts(dev_rows):
        tables = [[{"usual_novelty": draw.normal(size=rows)} for rows in (dev_rows, 2000)] for _ in range(50)]
        return [compare(usual, now, []).verdict for usual, now in tables]

    assert verdicts(15).count(STEADY) == 0
    assert verdicts(400).count(STEADY) >= 40
    assert compare({}, {}, []).verdict == TOO_FEW


def test_a_small_change_on_very_many_rows_is_steady():
    assert compare(counted(3000, 10_000), counted(3400, 10_000), ["a"]).verdict == STEADY
    assert compare(counted(9000, 10_000), counted(7000, 10_000), ["a"]).verdict == MOVED


def test_after_a_refit_a_class_may_move_as_far_as_its_labels():
    refitted = counted(8, 400) | {"usual_labels": np.array([60])}
    verdicts = [compare(refitted, counted(count, 2000), ["hard"]).verdict for count in (0, 40, 300, 700)]
    assert verdicts == [MOVED, STEADY, STEADY, MOVED]
