"""Gradient surgery, against the paper's algorithm on whole gradients."""

from itertools import combinations

import numpy as np
import pytest
import torch
from harness import THREE, gradient, paused, trained

from tercet.training.methods.pcgrad import surgery


def plain_surgery(gradients, random):
    total = 0
    for task, own in enumerate(gradients):
        for other in random.permutation(len(gradients)):
            if other != task and own @ gradients[other] < 0:
                own = own - own @ gradients[other] / (gradients[other] @ gradients[other]) * gradients[other]
        total = total + own
    return total


@pytest.mark.parametrize("tasks", [2, 3, 5])
def test_projecting_the_mix_is_projecting_the_gradients(tasks):
    for seed in range(20):
        gradients = torch.randn(tasks, 4, generator=torch.Generator().manual_seed(seed))
        gradients[0] *= seed % 5 > 0  # a task may have no gradient at all
        found = surgery(gradients @ gradients.T, np.random.default_rng(seed)) @ gradients
        torch.testing.assert_close(found, plain_surgery(gradients, np.random.default_rng(seed)))


def test_a_step_projects_the_shared_weights_alone_and_counts_conflicts(checkpoint):
    stage, clashes = paused(checkpoint, THREE, pcgrad=True), np.zeros(3, int)
    shared = stage.stepper.optimiser.weights.shared
    for rows in np.arange(24).reshape(4, 6):
        alone = [gradient(stage, *[[]] * objective, rows)[1] for objective in range(3)]
        found, parts = gradient(stage, rows, rows, rows)[1], [own[:shared] for own in alone]
        wanted = plain_surgery(parts, np.random.default_rng([*stage.stepper.seed, 0]))
        torch.testing.assert_close(found, torch.cat([wanted, sum(alone)[shared:]]))
        clashes += [bool(a @ b < 0) for a, b in combinations(parts, 2)]
    assert 0 < clashes.sum() < 12
    assert stage.stepper.combine.conflicts(list("abc")) == [
        (*pair, count, 4) for pair, count in zip(combinations("abc", 2), clashes, strict=True)
    ]


def test_the_run_records_how_often_each_pair_met(checkpoint):
    history = trained(checkpoint, THREE, pcgrad=True, schedule="once", epochs=1).manifest.members[0].history[0]
    assert [(a, b, steps) for a, b, _, steps in history.conflicts] == [
        ("sentiment", "paraphrase", 2),
        ("sentiment", "similarity", 3),
        ("paraphrase", "similarity", 2),
    ]
