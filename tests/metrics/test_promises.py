"""Promises of recall and precision, on scores whose true recall and precision are known."""

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import binomtest, norm

from tercet.metrics.abstention import RISK, TESTED_AT, Evidence
from tercet.metrics.promises import ClassEvidence

SHARE = 0.2
GAP = 2.5


def evidence(groups, seed, copies=1, slope=1.0):
    """Scores are normal, and `GAP` higher in the class. At a slope of 1 the probabilities are true ones."""
    random = np.random.default_rng(seed)
    truth = random.random(groups) < SHARE
    scores = GAP * truth + random.normal(size=groups)
    units = np.repeat(np.arange(groups), copies)
    return ClassEvidence(probability(scores, slope)[units], truth[units], units)


def probability(scores, slope=1.0):
    return expit(slope * (GAP * (scores - GAP / 2) + np.log(SHARE / (1 - SHARE))))


def true_recall_and_precision(threshold, slope=1.0):
    grid = np.linspace(-4, 8, 5000)
    cut = np.interp(threshold, probability(grid, slope), grid)
    recall = norm.sf(cut - GAP)
    return recall, SHARE * recall / (SHARE * recall + (1 - SHARE) * norm.sf(cut))


@pytest.mark.parametrize(("copies", "slope"), [(1, 1.0), (8, 1.0), (1, 0.3), (1, 2.0)])
def test_promises_are_kept_and_not_by_far_too_much(copies, slope):
    recalls = []
    precisions = []
    for seed in range(60):
        rows = evidence(600, seed, copies, slope)
        recalls.append(true_recall_and_precision(rows.promise(0.9, None).threshold, slope)[0])
        if promise := rows.promise(None, 0.8):
            precisions.append(true_recall_and_precision(promise.threshold, slope)[1])
    assert np.mean(np.array(recalls) < 0.9) <= RISK and np.mean(recalls) < 0.96
    assert np.mean(np.array(precisions) < 0.8) <= RISK and np.mean(precisions) < 0.9 and len(precisions) > 50


def test_the_threshold_for_recall_is_the_highest_that_the_exact_bound_allows():
    rows = evidence(600, seed=0)
    promise = rows.promise(0.9, None)
    found = round(promise.recall * promise.rows)
    bound, one_fewer = (
        binomtest(hits, promise.rows, alternative="greater").proportion_ci(1 - TESTED_AT).low
        for hits in (found, found - 1)
    )
    assert promise.recall_bound == pytest.approx(bound) and one_fewer < 0.9 <= bound
    assert rows.truth[rows.probs >= promise.threshold][rows.probs[rows.probs >= promise.threshold].argmin()]


def test_both_at_once_are_kept_or_refused():
    rows = evidence(2000, seed=0)
    promise = rows.promise(0.7, 0.7)
    assert min(true_recall_and_precision(promise.threshold)) > 0.7
    assert rows.promise(0.95, 0.95) is None


def test_copies_are_no_further_evidence():
    assert evidence(60, seed=0, copies=50).promise(0.9, None) is None
    sure = np.full(1000, 0.99)
    right = np.ones(1000, bool)
    assert Evidence(sure, None, right).rule(0.9)
    assert Evidence(sure, None, right, units=np.arange(1000) // 50).rule(0.9) is None


def test_a_promise_that_a_constant_answer_meets_is_marked():
    useful = evidence(600, seed=0)
    assert not useful.promise(0.9, None).constant and not useful.promise(None, 0.8).constant
    assert useful.promise(None, 0.1).constant
    blind = ClassEvidence(np.random.default_rng(1).random(600), useful.truth, useful.units)
    assert blind.promise(0.9, None).constant
