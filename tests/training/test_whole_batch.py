"""A loss over the whole batch has plain autograd's gradient, however the batch is split."""

import numpy as np
import pytest
import torch
from harness import DROPOUT, Reference, assert_same_weights, gradient, paused, recipe, stop_at
from in_batch import MIXED, PAIRS, WEIGHT, in_batch, short_of_memory, softmax_loss

import tercet
from tercet.data.batches import pack
from tercet.errors import Interrupted
from tercet.model.packed import Packed
from tercet.training.passes import Passes

ROWS = np.array([7, 3, 11, 0, 9, 4, 20, 1, 15, 2])
SPLITS = {"one pass": {}, "by rows": {"batch_size": 4}, "by tokens": {"max_tokens": 50}}


@pytest.fixture(autouse=True)
def _in_batch():
    with in_batch():
        yield


@pytest.mark.parametrize("split", SPLITS)
def test_the_gradient_is_that_of_transformers_on_the_unsplit_batch(split, checkpoint):
    stage = paused(checkpoint, PAIRS, SPLITS[split])
    reference = Reference(checkpoint, stage)
    vectors = torch.stack([reference.vectors(texts) for texts in reference.texts(ROWS)], 1)
    wanted = softmax_loss(vectors, reference.out, torch.from_numpy(ROWS % 5))
    (WEIGHT * wanted).backward()
    assert gradient(stage, ROWS)[0].item() == pytest.approx(wanted.item(), abs=1e-5)
    reference.assert_same_gradient()


@pytest.mark.parametrize(("split", "passes"), [("one pass", 1), ("by rows", 6)])
def test_with_dropout_the_gradient_is_autograds_through_the_same_masks(split, passes, checkpoint, monkeypatch):
    stage, states, real = paused(checkpoint, PAIRS, DROPOUT, SPLITS[split]), [], Passes.run
    monkeypatch.setattr(Passes, "run", lambda *a, **k: states.append(torch.get_rng_state()) or real(*a, **k))
    loss, found = gradient(stage, ROWS)
    assert len(states) == passes

    def autograd():
        vectors = []
        for state, part in zip(states, [ROWS] if passes == 1 else np.split(ROWS, [4, 8]), strict=False):
            torch.set_rng_state(state)
            vectors.append(stage.network.pooled(Packed.of(pack(stage.objective.tokens, part), found.device), "score"))
        wanted = softmax_loss(torch.cat(vectors).view(10, 2, -1), stage.network.heads[0].out, torch.tensor(ROWS % 5))
        assert loss.item() == pytest.approx(wanted.item(), abs=1e-5)
        (WEIGHT * wanted).backward()

    stage.stepper.combine.collect([autograd])
    torch.testing.assert_close(found, stage.stepper.optimiser.weights.gradient, atol=1e-5, rtol=1e-4)
    assert (found - gradient(paused(checkpoint, PAIRS), ROWS)[1]).abs().max() > 1e-2
    assert len({bytes(state.numpy()) for state in states}) == -(-passes // 2)  # each part has masks of its own


@pytest.mark.parametrize(("pcgrad", "where"), [(False, "encode"), (True, "backpropagate")])
def test_beside_another_task_running_out_of_memory_keeps_the_gradient(pcgrad, where, checkpoint):
    whole = gradient(paused(checkpoint, MIXED, pcgrad=pcgrad), ROWS, ROWS)
    stage = paused(checkpoint, MIXED, pcgrad=pcgrad, batch_size=8)
    with short_of_memory(where):
        torch.testing.assert_close(gradient(stage, ROWS, ROWS), whole, atol=2e-5, rtol=1e-4)
    assert whole[0].all() and stage.stepper.max_tokens < 200


def test_a_run_in_parts_resumes_exactly(checkpoint, tmp_path):
    keys = MIXED | DROPOUT | {"pcgrad": True, "max_tokens": 120, "resume": True}
    with stop_at(2), pytest.raises(Interrupted):
        tercet.train(recipe(checkpoint, keys, out=tmp_path / "broken"))
    resumed, unbroken = (tercet.train(recipe(checkpoint, keys, out=tmp_path / name)).run for name in ("broken", "not"))
    assert resumed.manifest.resumed_from_step == 2
    assert_same_weights(resumed, unbroken)
