"""A batch gives the same gradient however it is split: by rows, by tokens, or for want of memory."""

import numpy as np
import pytest
import torch
from harness import CLASSES, PAIR_CLASSES, SCORES, THREE, gradient, paused, trained

from tercet import TercetError
from tercet.runs.callbacks import Callback
from tercet.training.passes import Passes

ROWS = range(10)
CASES = {
    "classes": CLASSES | {"class_weights": "balanced"},
    "summed": SCORES | {"reduction": "sum"},
    "cosine": PAIR_CLASSES | {"pair": "cosine"},
    "frozen": CLASSES | {"freeze": True},
    "masked words": CLASSES | {"pretrain_epochs": 1},
}


@pytest.fixture
def passes(monkeypatch):
    """The (rows, tokens) of every pass. Past `passes.most` tokens, a pass adds its gradient and then runs out."""

    class Seen(list):
        most, error = 1 << 30, RuntimeError("DefaultCPUAllocator: can't allocate memory: you tried to allocate 9 bytes")

    seen, real = Seen(), Passes.learn

    def learn(self, objective, batch, arrays):
        losses = real(self, objective, batch, arrays)
        seen.append((len(batch.lengths), len(batch.ids)) if batch else (len(arrays["vectors"]), 0))
        if seen[-1][1] > seen.most:
            raise seen.error
        return losses

    monkeypatch.setattr(Passes, "learn", learn)
    return seen


@pytest.mark.parametrize("case", CASES)
def test_ten_rows_equal_four_four_and_two(case, checkpoint, passes):
    whole = gradient(paused(checkpoint, CASES[case], batch_size=10), ROWS)
    parts = gradient(paused(checkpoint, CASES[case], batch_size=4), ROWS)
    assert [rows // (2 if case == "cosine" else 1) for rows, _ in passes] == [10, 4, 4, 2]
    assert whole[1].any()
    torch.testing.assert_close(parts, whole, atol=2e-5, rtol=1e-4)


def test_accumulating_equals_a_larger_batch(checkpoint):
    large, small = trained(checkpoint, CLASSES, batch_size=12), trained(checkpoint, CLASSES, batch_size=4, accumulate=3)
    assert small.manifest.members[0].history[0].steps == 8
    np.testing.assert_allclose(small.rows("label")["outputs"], large.rows("label")["outputs"], atol=1e-4)


def test_the_token_budget_splits_a_batch(checkpoint, passes):
    parts = gradient(paused(checkpoint, SCORES, max_tokens=50), ROWS)
    assert len(passes) > 3 and max(tokens for _, tokens in passes) <= 50
    torch.testing.assert_close(parts, gradient(paused(checkpoint, SCORES), ROWS))


@pytest.mark.parametrize(("pcgrad", "error"), [(False, None), (True, torch.OutOfMemoryError()), (False, MemoryError())])
def test_out_of_memory_splits_the_batch_and_keeps_the_gradient(pcgrad, error, checkpoint, passes):
    whole = gradient(paused(checkpoint, THREE, pcgrad=pcgrad), ROWS, ROWS, ROWS)
    passes.most, passes.error = 70, error or passes.error
    stage = paused(checkpoint, THREE, pcgrad=pcgrad)
    torch.testing.assert_close(gradient(stage, ROWS, ROWS, ROWS), whole)
    assert stage.stepper.max_tokens < 140


def test_torchs_own_failure_to_allocate_is_recognised_and_reported(checkpoint):
    def hungry(outputs, targets):
        torch.empty(1 << 60 if len(targets) > 8 else 1, dtype=torch.uint8)
        return outputs.square().sum(1)

    notes, callback = [], Callback()
    callback.note = notes.append
    assert trained(checkpoint, CLASSES, loss=hungry, callback=callback).manifest.members[0].history[0].steps == 6
    assert any("Out of memory, so batches now run in parts" in note for note in notes)


def test_a_row_that_cannot_fit_is_an_error_and_other_failures_pass_through(checkpoint, passes):
    passes.most = 3
    with pytest.raises(TercetError, match="one row at a time. Lower max_length"):
        trained(checkpoint, CLASSES)
    passes.error = RuntimeError("something else")
    with pytest.raises(RuntimeError, match="something else"):
        trained(checkpoint, CLASSES)
