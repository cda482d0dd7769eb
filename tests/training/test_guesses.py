"""Guesses on clouds of vectors whose classes are known."""

import numpy as np
import pytest

from tercet.neighbours.nearest import centred, unit
from tercet.training.methods import guesses


def clouds(sizes, strays=0, seed=0):
    """Vectors around a centre for each class, and strays around centres of their own. Three a class come first."""
    random = np.random.default_rng(seed)
    classes = np.concatenate([np.tile(np.arange(len(sizes)), 3), np.repeat(np.arange(len(sizes)), sizes)])
    classes = np.concatenate([classes, len(sizes) + np.arange(strays) % 5])
    centres = random.normal(size=(classes.max() + 1, 32))
    return unit(centres[classes] + 1.3 * random.normal(size=(len(classes), 32))).astype(np.float32), classes


def guessed(vectors, classes, size):
    """The guesses, and the logits of a model of the labelled rows alone."""
    given = np.eye(size, dtype=np.float32)[classes[: 3 * size]]
    logits = vectors[len(given) :] @ unit(given.T @ vectors[: len(given)]).T
    return guesses.guess_classes(guesses.neighbours(centred(vectors)), logits, given), logits, classes[len(given) :]


def test_spreading_approaches_the_solution_of_its_equations():
    vectors, _ = clouds([20, 20])
    random, links = np.random.default_rng(0), guesses.neighbours(vectors)
    own, given, dense = random.random((40, 2)), random.random((6, 2)), links.toarray()
    np.testing.assert_allclose(dense.sum(1), 1, rtol=1e-5)
    exact = np.linalg.solve(np.eye(40) - 0.5 * dense[6:, 6:], 0.5 * dense[6:, :6] @ given + 0.5 * own)
    np.testing.assert_allclose(guesses.spread(links, own, given, 0.5), exact, atol=5e-3)


@pytest.mark.parametrize("sizes", [[60] * 8, [400, 150, 60, 30, 20, 15, 10, 10], [570, 30]])
def test_neighbours_correct_the_model_and_classes_keep_their_sizes(sizes):
    probs, logits, truth = guessed(*clouds(sizes), len(sizes))
    assert (probs.argmax(1) == truth).mean() > (logits.argmax(1) == truth).mean()
    assert np.abs(np.bincount(probs.argmax(1)) - sizes).sum() < 0.1 * sum(sizes)


def test_texts_unlike_every_training_row_are_left_out():
    random = np.random.default_rng(0)
    classes = np.concatenate([np.tile(np.arange(8), 3), random.integers(8, size=400), random.integers(8, 12, size=60)])
    vectors = 1 + random.normal(size=(12, 256))[classes] + 0.8 * random.normal(size=(len(classes), 256))
    assert (guesses.on_topic(vectors[24:], vectors[:24]) == (classes[24:] < 8)).all()


def test_texts_of_no_class_get_open_guesses_and_spoil_nothing():
    probs, _, truth = guessed(*clouds([60] * 8, strays=120), 8)
    sure = guesses.sharpened(probs).max(1)
    assert (probs.argmax(1) == truth)[truth < 8].mean() > 0.95
    assert np.median(sure[truth >= 8]) < np.quantile(sure[truth < 8], 0.25)


@pytest.mark.parametrize("sizes", [[60] * 8, [400, 150, 60, 30, 20, 15, 10, 10]])
def test_the_texts_correct_the_nearest_name(sizes):
    vectors, classes = clouds(sizes)
    names, texts, truth = vectors[:8], vectors[24:], classes[24:]
    probs = guesses.guess_from_names(guesses.neighbours(centred(texts)), texts, names, np.empty((0, 8)))
    assert (probs.argmax(1) == truth).mean() > ((texts @ names.T).argmax(1) == truth).mean() + 0.15


@pytest.mark.parametrize("count", [1, 2, 5])
def test_a_pool_may_be_smaller_than_a_neighbourhood(count):
    vectors, _ = clouds([9, 9])
    probs = guesses.guess_from_names(
        guesses.neighbours(vectors[-count:]), vectors[-count:], vectors[:2], np.empty((0, 2))
    )
    assert np.isfinite(guesses.sharpened(probs)).all()


def test_names_decide_only_for_the_classes_that_the_model_has_not_learnt():
    by_model, by_name = np.array([[0.6, 0.2, 0.2]]), np.array([[0.1, 0.3, 0.6]])
    np.testing.assert_allclose(guesses.merged(by_model, by_name, np.array([True, True, False])), [[0.3, 0.1, 0.6]])
