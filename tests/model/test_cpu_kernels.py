"""The fused CPU kernels, against plain torch."""

import numpy as np
import pytest
import tiny
import torch
import torch.nn.functional as F
from harness import CLASSES, DROPOUT, SCORES, THREE, recipe, stop_at, trained
from processes import assert_equals_unbroken

import tercet
from tercet.errors import Interrupted
from tercet.model import kernels
from tercet.model.attention import Attention, DistanceBias
from tercet.model.kernels.cpu import attention, gelu, norm
from tercet.model.packed import Packed


@pytest.fixture
def fused(monkeypatch):
    """Tiny encoders take the kernels too."""
    monkeypatch.setattr(kernels, "LEAST_HIDDEN", 0)


def packed(lengths):
    offsets = np.cumsum([0, *lengths])
    return Packed.of(tiny.batch_of(offsets), torch.device("cpu"))


@pytest.mark.parametrize("seed", range(8))
def test_attention_and_its_gradients_are_torchs(seed):
    random = np.random.default_rng(seed)
    torch.manual_seed(seed)
    heads, width, window = random.integers(1, 4).item(), 16 * random.integers(1, 5).item(), [None, 3][seed % 2]
    batch = packed([1, *random.integers(1, 40, 4), [16, 128, 150, 257][seed // 2]])
    qkv = (2 * torch.randn(len(batch.ids), 3, heads, width)).requires_grad_()
    table, grad = torch.randn(32, heads, requires_grad=True), torch.randn(len(qkv), heads * width)
    found = []
    for kind in (attention.FusedAttention, Attention):
        bias = DistanceBias(table, torch.float32) if seed % 4 < 2 else None
        out = kind(heads, window=window).attend(qkv, batch, bias, 0.0)
        found.append([out, *torch.autograd.grad(out, [qkv, table] if bias else [qkv], grad)])
    torch.testing.assert_close(*found, atol=3e-4, rtol=1e-4)


def test_attention_drops_its_share_of_weights_and_the_same_ones_backwards():
    # With the identity for values, the output is the matrix of weights itself.
    batch, heads = packed([32] * 8), 4
    qkv = torch.randn(256, 3, heads, 32)
    qkv[:, 2] = torch.eye(32).repeat(8, 1)[:, None]
    qkv.requires_grad_()
    out, again = (attention.FusedAttention(heads).attend(qkv, batch, None, 0.25) for _ in range(2))
    keep = (out != 0).view(8, 32, heads, 32).transpose(1, 2)
    assert keep.float().mean().item() == pytest.approx(0.75, abs=0.01)
    for other in (again != 0).view(8, 32, heads, 32).transpose(1, 2), *(keep.roll(1, axis) for axis in range(4)):
        assert (keep & other).float().mean().item() == pytest.approx(0.75**2, abs=0.015)
    q, k, v = qkv.view(8, 32, 3, heads, 32).permute(2, 0, 3, 1, 4)
    wanted = (((q @ k.mT / 32**0.5).softmax(-1) * keep / 0.75) @ v).transpose(1, 2).reshape(256, -1)
    grad = torch.randn_like(out)
    torch.testing.assert_close(*([x, torch.autograd.grad(x, qkv, grad)] for x in (out, wanted)), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 2e-6), (torch.bfloat16, 8e-3)])
def test_gelu_and_its_gradient_are_torchs(dtype, tolerance):
    x = torch.cat([torch.linspace(-12, 12, 1020), torch.tensor([-1e4, 1e4, 0, torch.nan])]).to(dtype).requires_grad_()
    found = [[y, torch.autograd.grad(y, x, torch.full_like(y, 2))] for y in (gelu._Gelu.apply(x), F.gelu(x))]
    torch.testing.assert_close(*found, atol=tolerance, rtol=tolerance, equal_nan=True)


@pytest.mark.parametrize("rate", [0.0, 0.25])
def test_add_norm_and_its_gradients_are_torchs(rate):
    torch.manual_seed(0)
    x, residual, grad = (torch.randn(37, 48, requires_grad=True) for _ in range(3))
    weight, bias = (torch.randn(48, requires_grad=True) for _ in range(2))
    given = x, residual, weight, bias
    out = norm._AddNorm.apply(*given, 1e-5, rate, 7)
    found = torch.autograd.grad(out, given, grad)
    keep = found[0] != 0
    assert keep.float().mean().item() == pytest.approx(1 - rate, abs=0.04)
    wanted = F.layer_norm(residual + x * keep / (1 - rate), [48], weight, bias)
    torch.testing.assert_close([out, found], [wanted, torch.autograd.grad(wanted, given, grad)], atol=2e-5, rtol=1e-4)


def test_threads_share_the_work_and_torch_keeps_its_count():
    x = torch.randn(16 * 7)
    torch.set_num_threads(3)
    try:
        found = gelu._Gelu.apply(x)
        assert torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(1)
    assert torch.equal(found, gelu._Gelu.apply(x))


@pytest.mark.parametrize(
    ("family", "keys"),
    [
        ("bert", CLASSES | {"layer_decay": 0.8, "clip": 0.1, "weight_decay": 0.5}),
        ("mpnet", CLASSES | {"max_tokens": 48, "optimizer": "adam", "clip": 0}),
        ("modernbert", CLASSES | {"pretrain_epochs": 1}),
        ("albert", THREE | {"pcgrad": True, "schedule": "cycle"}),
        ("bert", THREE | {"projected_attention": 4, "schedule": "proportional"}),
    ],
)
def test_training_ends_where_it_does_without_them(family, keys, tmp_path, monkeypatch):
    tiny.save_checkpoint(tmp_path, family)
    plain = trained(tmp_path, keys, learning_rate=1e-3)
    monkeypatch.setattr(kernels, "LEAST_HIDDEN", 0)
    found = trained(tmp_path, keys, learning_rate=1e-3)
    for task in plain.manifest.tasks:
        ours, theirs = found.rows(task)["outputs"], plain.rows(task)["outputs"]
        assert 0 < np.abs(ours - theirs).max() < 2e-4


def test_a_large_job_of_prediction_takes_them_and_answers_as_before(fused, classes_run, monkeypatch):
    texts = [row["text"] for row in tiny.reviews(20)]
    wanted = tercet.load(classes_run).predict_proba(texts)
    monkeypatch.setattr("tercet.inference.backends.torch_backend.FUSED_WORK", 1)
    monkeypatch.setattr("tercet.model.kernels.linear.LEAST_BLOCKED", 0)
    model = tercet.load(classes_run)
    np.testing.assert_allclose(model.predict_proba(texts), wanted, atol=1e-5)
    (network,) = model.predictor.members["encoder"].backend.networks
    assert isinstance(network.encoder.layers[0].attention, attention.FusedAttention)


def test_dev_scores_follow_the_weights_in_every_epoch(checkpoint, monkeypatch):
    def dev_scores():
        (stage,) = trained(checkpoint, SCORES, epochs=3).manifest.members[0].history
        return [epoch.dev["score"]["mae"] for epoch in stage.epochs]

    wanted = dev_scores()
    monkeypatch.setattr("tercet.model.kernels.linear.LEAST_BLOCKED", 0)
    np.testing.assert_allclose(dev_scores(), wanted, atol=1e-4)


def test_resuming_in_bf16_with_dropout_is_exact(fused, checkpoint, tmp_path):
    keys = CLASSES | DROPOUT | {"precision": "bf16", "max_tokens": 128}
    unbroken = tercet.train(recipe(checkpoint, keys, out=tmp_path / "unbroken")).run
    made = recipe(checkpoint, keys, out=tmp_path / "run", resume=True)
    with stop_at(4), pytest.raises(Interrupted):
        tercet.train(made)
    tercet.train(made)
    assert_equals_unbroken(tmp_path / "run", unbroken)
    losses = [epoch.loss["label"] for epoch in unbroken.manifest.members[0].history[0].epochs]
    assert losses[-1] < losses[0]
