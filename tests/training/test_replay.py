"""The GPU path, as far as a CPU can take it: flash attention and graphs each have a plain stand-in."""

from unittest import mock

import numpy as np
import pytest
import tiny
import torch
from harness import CLASSES, DROPOUT, LABELS, PAIR_CLASSES, SCORES, THREE, gradient, paused, trained
from in_batch import PAIRS, in_batch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from tercet.model.replay import Replays
from tercet.training.passes import Passes, ReplayedPasses

# Each waits for the device or copies from the host, which a capture forbids.
FORBIDDEN = {"_local_scalar_dense", "nonzero", "masked_select", "is_nonzero", "equal", "lift_fresh"}
CASES = {
    "classes": CLASSES | {"class_weights": "balanced"},
    "in parts": CLASSES | {"max_tokens": 16},  # the first overwrites the gradient, and the others add to it
    "cls": LABELS | {"pooling": "cls"},
    "cosine": SCORES | {"pair": "projected-cosine"},
    "difference": PAIR_CLASSES | {"pair": "difference"},
    "joined": PAIR_CLASSES | {"pair": "joined", "pooling": "first"},
    "two labels": CLASSES | {"label": ["label", "topic"], "bregman": 1.0},
    "three tasks": THREE | {"pcgrad": True, "projected_attention": 6},
}


class Tape(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        assert operator.overloadpacket.__name__ not in FORBIDDEN
        self.calls.append((operator, args, kwargs or {}, operator(*args, **kwargs or {})))
        return self.calls[-1][-1]


class TapedGraphs:
    """Like a CUDA graph, a replay runs the recorded operators on the recorded tensors, and none of the Python."""

    replays = 0

    def record(self, call):
        with Tape() as tape:
            result = call()
        self.tape = tape

        @torch.no_grad()
        def replay():
            self.replays += 1
            for operator, args, kwargs, outputs in tape.calls:
                if not operator.is_view:
                    for old, new in zip(tree_leaves(outputs), tree_leaves(operator(*args, **kwargs)), strict=True):
                        if old is not None and old is not new:
                            old.data.copy_(new)
            return result

        return tree_map_only(torch.Tensor, torch.clone, result), replay

    def renew(self):
        pass


def plain_flash(q, k, v, offsets, same, longest, also, dropout, causal, debug, *, scale, **window):
    """What the operator is documented to do, with its demands. A sequence longer than `longest` gives NaN."""
    assert offsets is same and offsets.dtype == torch.int32 and longest == also and not (causal or debug or dropout)
    assert q.ndim == 3 and q.shape[-1] % 8 == 0 and q.stride(-1) == k.stride(-1) == v.stride(-1) == 1
    places = torch.arange(len(q))
    owners, ahead = (places[:, None] >= offsets).sum(1), places - places[:, None]
    seen = owners[:, None] == owners
    if window["window_size_left"] is not None:
        seen = seen & (-ahead <= window["window_size_left"]) & (ahead <= window["window_size_right"])
    weights = (torch.einsum("qhw,khw->hqk", q, k) * scale).masked_fill(~seen, -torch.inf).softmax(-1)
    fits = (offsets.diff().max() <= longest) & (offsets[-1] == len(q))
    return [torch.einsum("hqk,khw->qhw", weights, v) * fits / fits]


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    def switch():
        graphs = TapedGraphs()
        monkeypatch.setattr("tercet.model.kernels.attention.has_flash", lambda *_: True)
        monkeypatch.setattr("tercet.training.stage.has_flash", lambda *_: True)
        monkeypatch.setattr("tercet.training.stage.Graphs", lambda device: graphs)
        monkeypatch.setattr(torch.ops.aten, "_flash_attention_forward", plain_flash)
        return graphs

    return switch


def assert_replays_agree(model, keys, as_on_a_gpu):
    plain = paused(model, keys)
    # Few sizes of batch, so that shapes recur with other rows, and with spare rows.
    steps = [[np.arange(start, start + 1 + start % 3)] * len(plain.stepper.objectives) for start in range(12)]
    wanted = [gradient(plain, *rows) for rows in steps]
    graphs = as_on_a_gpu()
    stage = paused(model, keys)
    assert isinstance(stage.stepper.passes, ReplayedPasses)
    torch.testing.assert_close([gradient(stage, *rows) for rows in steps], wanted, atol=2e-4, rtol=1e-3)
    assert graphs.replays >= 4


@pytest.mark.parametrize("case", CASES)
def test_replayed_passes_give_the_plain_gradient(case, checkpoint, as_on_a_gpu):
    assert_replays_agree(checkpoint, CASES[case], as_on_a_gpu)


@pytest.mark.parametrize("family", ["modernbert", "albert"])
def test_windows_rotation_and_shared_layers_survive_replay(family, tmp_path, as_on_a_gpu):
    tiny.save_checkpoint(tmp_path, family)
    assert_replays_agree(tmp_path, SCORES, as_on_a_gpu)


@pytest.mark.parametrize("keys", [{}, {"pretrain_epochs": 1}, {"freeze": True}])
def test_a_replayed_update_sees_each_steps_rate(keys, checkpoint, as_on_a_gpu):
    stages = [paused(checkpoint, CLASSES, keys, clip=0)]  # on a CPU, clipping looks at the norm
    graphs = as_on_a_gpu()
    stages.append(paused(checkpoint, CLASSES, keys, clip=0))
    for stage in stages:
        for step, batches in enumerate(stage.schedule.steps(0, 3)):
            stage.stepper.take(batches, step, 4)
    found, wanted = (stage.stepper.optimiser.weights.master for stage in stages)
    assert graphs.replays >= 2 and ((found - wanted).abs() > 1e-5).float().mean() < 0.01


def test_a_python_loss_is_not_replayed_and_graphs_can_be_turned_off(checkpoint, as_on_a_gpu):
    as_on_a_gpu()
    loss = mock.Mock(side_effect=lambda outputs, targets: outputs.square().sum(1))
    trained(checkpoint, CLASSES, loss=loss, batch_size=4, epochs=1, clip=0)
    assert loss.call_count == 12
    assert type(paused(checkpoint, CLASSES, graphs=False).stepper.passes) is Passes


@pytest.mark.parametrize("smart", ["noise", "adversarial"])
def test_off_the_cpu_a_pass_never_reads_a_value_and_fits_the_real_operator(smart, checkpoint, monkeypatch):
    """On the meta device, tensors have no values, and torch checks the operator's arguments and its derivative."""
    stage, meta = paused(checkpoint, CLASSES, DROPOUT, smart=smart, pooling="cls"), torch.device("meta")
    monkeypatch.setattr("tercet.model.kernels.attention.has_flash", lambda *_: True)
    stage.network.encoder.words.release()
    stage.network.zero_grad()
    stage.network.to(meta)
    graphs, rows = TapedGraphs(), np.arange(5)
    passes = ReplayedPasses(Replays(meta, torch.bfloat16, False, graphs), stage.stepper.optimiser.weights, 16)
    passes.learn(stage.objective, *stage.objective.inputs(rows, rows, 0))
    tape = graphs.tape
    names = [operator.overloadpacket.__name__ for operator, *_ in tape.calls]
    assert names.count("_flash_attention_backward") == {"noise": 4, "adversarial": 6}[smart]
    assert {args[7] for operator, args, *_ in tape.calls if "attention_forward" in str(operator)} == {0.1}


@pytest.mark.parametrize("keys", [{}, {"batch_size": 2}])  # in one pass, and in parts with spare rows
def test_a_loss_over_the_whole_batch_never_sees_a_spare_row(keys, checkpoint, as_on_a_gpu):
    with in_batch():
        assert_replays_agree(checkpoint, PAIRS | keys, as_on_a_gpu)
