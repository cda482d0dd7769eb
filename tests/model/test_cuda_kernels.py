"""The fused GPU kernels against plain torch: on a GPU if there is one, and else in Triton's interpreter."""

import os
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import tiny
import torch
from harness import CLASSES, DROPOUT, SCORES, gradient, paused

from tercet.checkpoints.architecture import ACTIVATIONS, Architecture
from tercet.model.attention import Attention, DistanceBias
from tercet.model.kernels.cuda import fusing
from tercet.model.layers import AddNorm
from tercet.model.packed import Packed
from tercet.training.optimiser import Optimiser

interpreter = pytest.importorskip("triton.runtime.interpreter")
from tercet.model.kernels.cuda import adam, attention, check, linear, norm  # noqa: E402
from tercet.training.optimiser_cuda import CudaOptimiser  # noqa: E402

GPU = torch.cuda.is_available()
DEVICE = torch.device("cuda:0" if GPU else "cpu")
SMALL = Architecture("bert", 10, 24, 24, 1, 2, 48, 64, "gelu", 1e-12, 0.1, 0.1, relative_buckets=32)
pytestmark = pytest.mark.gpu if GPU else pytest.mark.skipif("TRITON_INTERPRET" not in os.environ, reason="no CUDA")


@pytest.fixture(autouse=True)
def interpreted(monkeypatch):
    def patch_tensor(tensor, scope, real=interpreter._patch_lang_tensor):
        real(tensor, scope)  # its way to read a loop's bound is an error from NumPy 2.4
        scope.set_attr(tensor, "__index__", lambda self: self.handle.data.item())

    def wide_product(out, a, b, add=False):  # torch has it for CUDA only
        torch.addmm(out, a.float(), b.float(), beta=int(add), out=out)

    def call(function, *given, real=interpreter.InterpretedFunction.__call__, **keys):
        # Each call of a helper would patch the whole language again, which is most of the interpreter's time.
        if function in called:
            return function.rewrite()(*given, **keys)
        called.add(function)
        return real(function, *given, **keys)

    if not GPU:
        called = set()
        monkeypatch.setattr(interpreter.InterpretedFunction, "__call__", call)
        monkeypatch.setattr(interpreter, "_patch_lang_tensor", patch_tensor)
        monkeypatch.setattr(linear, "wide_product", wide_product)
        monkeypatch.setitem(norm.BACKWARD, "R", 16)  # the interpreter's time goes by the number of tiles
        monkeypatch.setitem(attention.SHORT_TILE, "N", 32)
        monkeypatch.setitem(adam.TILE, "N", 8192)


def packed(*lengths, fused=True):
    return Packed.of(tiny.batch_of(np.cumsum([0, *lengths])), DEVICE, fused=fused)


def assert_near(found, wanted, share):
    assert (found.cpu().float() - wanted.cpu()).norm() <= share * wanted.cpu().norm()


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_each_activation_and_its_slope(activation):
    config = replace(SMALL, activation=activation, gated=activation == "silu")
    check.Check(config, DEVICE, torch.float16, learning=True).activation()


@pytest.mark.parametrize(("lengths", "window"), [((150, 0, 3), None), ((5, 1, 0, 40), 4)])
def test_attention_with_a_bias_by_distance_beyond_its_last_bucket(lengths, window):
    count, results = sum(lengths), []
    for kind in attention.FusedAttention, Attention:
        torch.manual_seed(0)
        batch, table = packed(*lengths), torch.randn(32, 2, device=DEVICE, requires_grad=True)
        qkv = torch.randn(len(batch.ids), 3 * 2 * 17, device=DEVICE, requires_grad=True)
        out = kind(2, window=window)(qkv, batch, DistanceBias(table, torch.float32))[:count]
        results.append([out, *torch.autograd.grad(out, [qkv, table], torch.randn_like(out))])
    for found, wanted in zip(*results, strict=True):
        assert_near(found, wanted, 1e-4)


def test_attention_drops_at_its_rate_and_the_same_weights_on_the_way_back():
    """With one-hot values the output is the dropped weights, which shows the mask."""
    torch.manual_seed(0)
    batch, module = packed(48), attention.FusedAttention(2, p=0.25)
    qkv = torch.randn(len(batch.ids), 3, 2, 48, device=DEVICE)
    qkv[:48, 2] = torch.eye(48)[:, None]
    found, again = (module(qkv.requires_grad_().flatten(1), batch)[:48].view(48, 2, 48) for _ in range(2))
    kept, (q, k, v) = found != 0, qkv[:48].unbind(1)
    weights = (torch.einsum("ihw,jhw->ihj", q, k) / 48**0.5).softmax(-1) * kept / 0.75
    wanted, direction = torch.einsum("ihj,jhw->ihw", weights, v), torch.randn_like(found)
    assert_near(found, wanted, 1e-4)
    assert_near(*(torch.autograd.grad(out, qkv, direction)[0] for out in (found, wanted)), 1e-4)
    assert kept.float().mean().item() == pytest.approx(0.75, abs=0.025)
    # The next mask, the other head, the next query and the next key are all independent of it.
    for other in again != 0, kept.flip(1), kept.roll(1, 0), kept.roll(1, 2), kept.transpose(0, 2):
        assert (kept & other).float().mean().item() == pytest.approx(0.75**2, abs=0.035)


def test_the_norm_drops_at_its_rate_and_the_same_values_on_the_way_back():
    torch.manual_seed(0)
    batch, module = packed(16), AddNorm(replace(SMALL, hidden=200, dropout=0.25)).to(DEVICE)
    x, residual, direction = torch.randn(3, 16, 200, device=DEVICE)
    found = norm.normalise(module, x.requires_grad_(), batch, None, residual)
    (slope,) = torch.autograd.grad(found, x, direction)
    wanted = module.eval()(x * (slope != 0) / 0.75, residual)
    assert_near(found, wanted, 1e-5)
    assert_near(slope, torch.autograd.grad(wanted, x, direction)[0], 1e-5)
    assert (slope != 0).float().mean().item() == pytest.approx(0.75, abs=0.025)


def fused_stage(model, *tables, **keys):
    """A stage on the fused layers, in fp32 so that it can be held to the plain one closely."""
    stage = paused(model, *tables, device=str(DEVICE), **keys)
    for module in stage.network.modules():
        module.__class__ = fusing.table().get(type(module), type(module))
    stage.stepper.passes.fused = True
    return stage


@pytest.mark.parametrize(
    ("family", "keys"),
    [
        ("bert", {"projected_attention": 6, "pooling": "cls"}),
        ("mpnet", {"max_tokens": 16}),  # in parts, so that gradients add up
        ("mpnet", {"frozen_layers": 1}),
        ("modernbert", {}),
        ("albert", {}),
    ],
)
def test_a_fused_step_has_the_plain_gradient(family, keys, tmp_path):
    tiny.save_checkpoint(tmp_path, family)
    stages = fused_stage(tmp_path, CLASSES, keys), paused(tmp_path, CLASSES, keys)
    for stage in stages:
        for adapter in stage.network.adapters:
            adapter.up.weight.data.copy_(torch.eye(32, 6))  # it starts at zero, which would hide the rest
        gradient(stage, range(2))
    for found, wanted in zip(*(stage.network.parameters() for stage in stages), strict=True):
        if wanted.requires_grad:
            assert_near(found.grad, wanted.grad, 1e-3)


def test_frozen_weights_get_no_gradient_and_pass_it_on(checkpoint):
    stages = fused_stage(checkpoint, CLASSES), paused(checkpoint, CLASSES)
    for stage in stages:
        stage.network.encoder.layers[1].requires_grad_(False)
    assert_near(*(gradient(stage, range(1))[1] for stage in stages), 1e-3)
    assert not any(parameter.grad.any() for parameter in stages[0].network.encoder.layers[1].parameters())


def test_dropout_follows_torchs_seed(checkpoint):
    stage = fused_stage(checkpoint, CLASSES, DROPOUT, head_dropout=0.0)
    stage.network.encoder.dropout.p = 0.0  # so that only the kernels drop
    batch, vectors = stage.objective.inputs(np.arange(1), np.arange(1), 0)[0], []
    for seed in 1, 2, 1:
        torch.manual_seed(seed)
        with torch.no_grad():
            vectors.append(stage.network.pooled(Packed.of(batch, DEVICE, fused=True), "label"))
    assert torch.allclose(vectors[0], vectors[2], atol=1e-5) and not torch.allclose(*vectors[:2], atol=1e-2)


@pytest.mark.parametrize(
    ("kind", "keys"), [(Optimiser, {}), (CudaOptimiser, {}), (CudaOptimiser, {"optimizer": "adam", "clip": 0})]
)
def test_a_scaled_update_is_the_plain_one_and_skips_an_overflow(kind, keys, checkpoint):
    with mock.patch("tercet.training.context.choose_dtype", return_value=torch.float16):
        stepper = paused(checkpoint, SCORES, keys, device=str(DEVICE), weight_decay=0.1).stepper
    scaled = kind(stepper.optimiser.weights, stepper.settings)
    plain = paused(checkpoint, SCORES, keys, weight_decay=0.1).stepper.optimiser
    for size in 1.0, torch.inf, 1e-3:
        slope, before = size * torch.randn_like(plain.weights.gradient), scaled.scale.item()
        scaled.weights.gradient.copy_(slope * before)
        plain.weights.gradient.copy_(slope)
        for optimiser in [scaled] if size == torch.inf else [scaled, plain]:
            optimiser.set_rate(0.5)
            optimiser.step()
        assert scaled.scale == before / 2 if size == torch.inf else scaled.scale > before
    torch.testing.assert_close(scaled.weights.master.cpu(), plain.weights.master)
    assert all(torch.equal(layer.rounded, layer.weight.half()) for layer in scaled.weights.layers)


def test_a_wrong_kernel_fails_the_check_and_is_not_used(monkeypatch, capsys):
    gpu, real = torch.device("cuda", 0), attention._spans
    monkeypatch.setattr(attention, "_spans", lambda batch, window: real(batch, 30))
    monkeypatch.setattr(fusing, "_checks", {})
    monkeypatch.setattr(fusing, "_check", lambda config, _, *rest: check.check(config, DEVICE, *rest))
    assert fusing.cuda_kernels(SMALL, gpu, torch.float16) == {}
    assert "runs more slowly: the attention kernel is off by" in capsys.readouterr().err
    monkeypatch.setattr(attention, "_spans", real)
    assert fusing.cuda_kernels(replace(SMALL, layers=2), gpu, torch.float16, learning=True) == fusing.table()
