import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import binomtest

from tercet.metrics.abstention import RISK, TESTED_AT, Evidence, fewest_rows, lower_bound


def population(random, rows=20_000, trap=False):
    """Confidence, novelty and each row's true chance of being right. A fifth is confident, novel and wrong."""
    odds, outside = random.normal(3, 2, rows), random.random(rows) < 0.2
    chance = np.where(outside, 0, expit(odds))
    if trap:  # the surest rows are the worst, so accuracy does not fall steadily with the threshold
        chance = np.where(odds > 5.5, 0.75 * chance, chance)
    return expit(odds), random.normal(3.0 * outside, 1), chance


def drawn(random, confidence, novelty, chance, rows):
    chosen = random.integers(len(chance), size=rows)
    return Evidence(confidence[chosen], novelty[chosen], random.random(rows) < chance[chosen])


def test_the_bound_is_clopper_and_pearsons():
    for right, rows in [(0, 5), (9, 10), (100, 100), (950, 1000)]:
        exact = binomtest(right, rows, alternative="greater").proportion_ci(1 - TESTED_AT).low
        assert lower_bound(np.array(right), np.array(rows)) == pytest.approx(exact)
    assert lower_bound(np.array(0), np.array(0)) == 0


@pytest.mark.parametrize(("trap", "target"), [(False, 0.9), (True, 0.85)])
def test_the_promise_is_kept_and_not_by_much(trap, target):
    random = np.random.default_rng(0)
    confidence, novelty, chance = population(random, trap=trap)
    rules = [drawn(random, confidence, novelty, chance, 1500).rule(target) for _ in range(100)]
    true = np.array([chance[~rule.abstains(confidence, novelty)].mean() for rule in rules if rule])
    assert len(true) > 50 and (true < target).sum() <= RISK * len(rules)
    assert np.median(true) < target + 0.03


def test_a_target_just_out_of_reach_is_rarely_promised():
    random = np.random.default_rng(0)
    confidence, novelty, _ = population(random)
    found = [drawn(random, confidence, novelty, np.full(len(novelty), 0.899), 400).rule(0.9) for _ in range(150)]
    assert sum(rule is not None for rule in found) <= RISK * len(found)


def test_novelty_lets_it_answer_where_confidence_cannot():
    random = np.random.default_rng(0)
    both = drawn(random, *population(random), 2000)
    assert both.rule(0.9).share_answered > 0.5 and both.rule(0.9).weight > 0
    alone = Evidence(both.confidence, None, both.right)
    assert alone.rule(0.9) is None and alone.rows_needed(0.9) is None
    offered = alone.best_below(0.9)
    assert 0.6 < offered.target < 0.8 and alone.rule(offered.target) == offered


@pytest.mark.parametrize("target", [0.8, 0.95, 0.99])
def test_the_fewest_rows_are_exactly_enough(target):
    def perfect(rows):
        return Evidence(np.full(rows, 0.99), None, np.ones(rows, bool))

    assert perfect(fewest_rows(target)).rule(target).share_answered == 1
    assert perfect(fewest_rows(target) - 1).rule(target) is None
    assert perfect(perfect(10).rows_needed(target)).rule(target)
    assert perfect(1).rule(target) is None
