import numpy as np
import pytest
from scipy import stats

from tercet.data.task_types import Multiclass, Regression, Retrieval
from tercet.metrics.intervals import BLOCKS, Difference, Groups, Sample, holm, interval, score_interval

ROWS, TRIES = 500, 600


def sample(right):
    """Runs from [seeds, rows] of right answers. Row `i` is in block `i % BLOCKS`."""
    blocks = right.reshape(len(right), -1, BLOCKS).mean(axis=1)
    shifts = (blocks.mean(axis=1, keepdims=True) - blocks) / np.sqrt(BLOCKS * (BLOCKS - 1))
    return Sample(right.mean(axis=1), shifts, right.shape[1])


def world(random, seeds, seed_noise, own_rows=0.0, gain=0.0):
    """Two recipes on fresh dev rows. Rows are hard for both; `own_rows` lets each have its own easy and hard ones."""
    hard = random.normal(size=ROWS)

    def recipe(skill):
        own = own_rows * random.normal(size=ROWS)
        luck = seed_noise * random.normal(size=(seeds, 1)) + 0.4 * random.normal(size=(seeds, ROWS))
        return sample(skill + luck + own > hard)

    return interval(recipe(gain), recipe(0.0))


@pytest.mark.parametrize("seeds", [2, 3, 5])
@pytest.mark.parametrize(("seed_noise", "own_rows"), [(0, 0), (0.05, 0), (0.3, 0), (0, 0.6), (0.05, 0.6)])
def test_equal_recipes_are_called_different_one_time_in_twenty_at_most(seeds, seed_noise, own_rows):
    random = np.random.default_rng(0)
    found = [world(random, seeds, seed_noise, own_rows) for _ in range(TRIES)]
    assert np.mean([one.p < 0.05 for one in found]) <= 0.05 + 2 * np.sqrt(0.05 * 0.95 / TRIES)
    assert all((one.p < 0.05) == (one.low > 0 or one.high < 0) for one in found)


def test_a_real_gain_is_found_and_covered():
    random = np.random.default_rng(1)
    found = [world(random, 3, 0.03, gain=0.25) for _ in range(TRIES)]
    truth = stats.norm.cdf(0.25 / np.sqrt(1 + 0.4**2 + 0.03**2)) - 0.5
    assert np.mean([one.low > 0 for one in found]) > 0.9
    assert np.mean([one.low < truth < one.high for one in found]) > 0.93


def test_many_equal_recipes_give_a_false_verdict_one_time_in_twenty_at_most():
    random = np.random.default_rng(2)
    probs = [[world(random, 3, 0.1).p for _ in range(12)] for _ in range(200)]
    assert np.mean([min(study) < 0.05 for study in probs]) > 0.2
    assert np.mean([min(holm(study)) < 0.05 for study in probs]) <= 0.08


def test_with_no_noise_from_rows_it_is_welchs_test():
    one, other = np.array([0.50, 0.53, 0.55]), np.array([0.41, 0.42, 0.44, 0.45])
    found = interval(*(Sample(scores, np.zeros((len(scores), BLOCKS)), 1000) for scores in (one, other)))
    welch = stats.ttest_ind(one, other, equal_var=False)
    assert (found.low, found.high, found.p) == pytest.approx((*welch.confidence_interval(), welch.pvalue))


def test_with_no_noise_from_seeds_it_is_the_paired_test_over_rows():
    random, task_type, targets = np.random.default_rng(3), Multiclass(["a", "b"]), np.zeros(80, np.int64)
    outputs = [random.normal(size=(80, 2)) + [lead, 0] for lead in (1.0, 0.2)]
    right = [(own.argmax(axis=1) == 0).astype(float) for own in outputs]
    shifts = [np.tile(Groups.of(task_type, targets, None).shifts("accuracy", own), (3, 1)) for own in outputs]
    found = interval(*(Sample(np.full(3, r.mean()), s, 80) for r, s in zip(right, shifts, strict=True)))
    assert (found.low, found.high) == pytest.approx(tuple(stats.ttest_rel(*right).confidence_interval()))


def test_the_shifts_of_a_correlation_give_its_known_error():
    random = np.random.default_rng(4)
    targets = random.normal(size=5000)
    outputs = (0.8 * targets + 0.6 * random.normal(size=5000))[:, None]
    error = np.linalg.norm(Groups.of(Regression(), targets, None).shifts("pearson", outputs))
    assert error == pytest.approx((1 - 0.8**2) / np.sqrt(5000), rel=0.2)


def test_one_seed_gives_no_interval():
    assert world(np.random.default_rng(5), 1, 0.0, gain=2.0) is None


def test_holm_on_a_worked_example():
    assert holm([0.04, 0.005, 0.03, 0.01, 0.9]) == pytest.approx([0.09, 0.025, 0.09, 0.04, 0.9])
    assert holm([]) == []


@pytest.mark.parametrize("name", ["accuracy", "macro_f1", "mcc", "auc"])
def test_copies_of_the_rows_make_an_interval_no_narrower(name):
    random = np.random.default_rng(6)
    targets = random.integers(2, size=80)
    outputs = np.eye(2)[targets] + random.normal(size=(80, 2))
    once = score_interval(Multiclass(["a", "b"]), name, outputs, targets)
    copies = np.repeat(np.arange(80), 5)
    assert score_interval(Multiclass(["a", "b"]), name, outputs[copies], targets[copies], copies) == pytest.approx(
        once, abs=0.01
    )


def test_a_search_is_compared_by_whole_queries_even_if_no_groups_are_given():
    ranks = np.random.default_rng(7).integers(1, 8, size=(2, 60, 1))
    queries = np.repeat(np.arange(60), 3)
    sides = [(Retrieval(), own[queries] + np.tile([0, 1, 2], 60)[:, None], queries) for own in ranks]
    found = Difference.of("mrr@10", *sides)
    expected = stats.ttest_rel(*(1 / ranks[:, :, 0])).confidence_interval()
    assert (found.value - found.reach, found.value + found.reach) == pytest.approx(tuple(expected))


def test_macro_f1_has_no_interval_on_three_positives_or_on_many_thin_classes():
    targets = (np.arange(60) < 3) * 1
    assert score_interval(Multiclass(["a", "b"]), "macro_f1", np.eye(2)[0 * targets], targets) is None
    many = np.arange(200) % 77
    assert score_interval(Multiclass(list(map(str, range(77)))), "macro_f1", np.eye(77)[many], many) is None


def test_a_rare_class_with_no_hit_leaves_room_for_one():
    targets = (np.arange(120) < 6) * 1
    _, high = score_interval(Multiclass(["a", "b"]), "macro_f1", np.eye(2)[0 * targets], targets)
    assert high > (0.97 + 2 / 7) / 2 - 0.03
