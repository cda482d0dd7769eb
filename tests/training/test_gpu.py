"""The GPU path on a real GPU: `pytest -m gpu`."""

import sys
from contextlib import nullcontext

import numpy as np
import pytest
import tiny
import torch
from harness import CLASSES, DROPOUT, SCORES, THREE, gradient, paused, recipe, stop_at, trained
from in_batch import PAIRS, in_batch

import tercet
from tercet.data.inputs import Inputs
from tercet.errors import Interrupted
from tercet.model.attention import Attention
from tercet.model.kernels.attention import flash, has_flash
from tercet.model.kernels.cuda import fusing
from tercet.model.packed import Packed, fill, to_device
from tercet.training.passes import ReplayedPasses

CUDA = torch.device("cuda", 0)
FAST = {"device": "cuda", "precision": "bf16"}
pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")]


@pytest.fixture
def needs_flash():
    if not has_flash(CUDA, torch.bfloat16):
        pytest.skip("needs flash attention")


def near(found, wanted, share):
    return (found.cpu().float() - wanted.cpu()).norm() < share * wanted.cpu().norm()


def assert_follows(gpu, cpu, share):
    scale = gpu.stepper.optimiser.loss_scale or 1
    for start in (0, 16, 0, 32):
        rows = range(start, start + 16)
        assert near(gradient(gpu, rows)[1] / scale, gradient(cpu, rows)[1], share)


@pytest.mark.parametrize(("window", "width"), [(None, 64), (4, 32), (None, 17)])
def test_flash_matches_the_portable_kernel_with_empty_sequences(window, width, needs_flash):
    arrays = fill(tiny.batch_of(np.array([0, 1, 40, 190, 200])), 256, 8)
    tensors = {name: to_device(array, CUDA) for name, array in arrays.items()}
    batch = Packed(**tensors, longest=256, host_offsets=arrays["offsets"], dtype=torch.bfloat16)
    rounded = torch.randn(256, 3, 2, width, device=CUDA).bfloat16().requires_grad_()
    exact, direction = rounded.detach().float().requires_grad_(), torch.randn(256, 2 * width, device=CUDA)
    found, wanted = flash(rounded, batch, 0.0, window), Attention(2, window=window).attend(exact, batch, None, 0.0)
    (found * direction + wanted * direction).sum().backward()
    assert near(found, wanted, 0.02) and near(rounded.grad, exact.grad, 0.02)


@pytest.mark.parametrize("family", [*tiny.FAMILIES, "albert", "electra"])
@pytest.mark.parametrize(("precision", "share"), [("fp32", 1e-3), ("bf16", 0.1), ("fp16", 0.02)])
def test_the_gradient_matches_the_cpus(family, precision, share, tmp_path):
    tiny.save_checkpoint(tmp_path, family)
    cpu, gpu = paused(tmp_path, SCORES), paused(tmp_path, SCORES, device="cuda", precision=precision)
    assert gpu.stepper.passes.fused == (precision != "fp32" and gpu.network.config is not None)
    assert_follows(gpu, cpu, share)


@pytest.mark.parametrize("family", ["bert", "mpnet", "modernbert"])
@pytest.mark.parametrize("lacking", ["bf16", "Triton", "both"])
def test_a_gpu_without_bf16_or_triton_trains_all_the_same(family, lacking, tmp_path, monkeypatch):
    fusing.table()  # imported first, so that they do not keep a stand-in
    monkeypatch.setattr(fusing, "_checks", {})
    if lacking != "Triton":
        for module in "hardware", "kernels.attention", "kernels.cuda.attention", "kernels.cuda.linear":
            monkeypatch.setattr(f"tercet.model.{module}.has_bf16", lambda device: False)
    if lacking != "bf16":
        monkeypatch.setitem(sys.modules, "tercet.model.kernels.cuda.check", None)
    tiny.save_checkpoint(tmp_path, family)
    cpu, gpu = paused(tmp_path, SCORES), paused(tmp_path, SCORES, device="cuda", precision="auto")
    assert gpu.stepper.passes.fused == (lacking == "bf16")
    if lacking != "Triton":
        assert gpu.stepper.passes.dtype == torch.float16
        assert isinstance(gpu.stepper.passes, ReplayedPasses) == (lacking == "bf16")
    assert_follows(gpu, cpu, 0.1)


@pytest.mark.parametrize("family", ["bert", "mpnet", "modernbert"])
def test_long_rows_follow_the_cpu(family, tmp_path):
    tiny.save_checkpoint(tmp_path, family, max_position_embeddings=514)
    rows = [row | {"text": " ".join([row["text"]] * (1 + number % 45))} for number, row in enumerate(tiny.reviews(48))]
    keys = CLASSES | {"train": rows, "max_length": 512, "max_tokens": 4096}
    assert_follows(paused(tmp_path, keys, FAST), paused(tmp_path, keys), 0.1)


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
@pytest.mark.parametrize(
    "keys", [SCORES | {"max_tokens": 100}, SCORES | {"pair": "cosine", "bregman": 1.0}, PAIRS | {"batch_size": 4}]
)
def test_a_batch_in_parts_has_the_cpus_gradient(precision, keys, checkpoint):
    with in_batch() if "bregman" not in keys and "max_tokens" not in keys else nullcontext():
        assert_follows(paused(checkpoint, keys, device="cuda", precision=precision), paused(checkpoint, keys), 0.1)


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("fp16", 0.02), ("bf16", 0.1)])
def test_replayed_predictions_match_the_cpus(precision, tolerance, multitask_run, monkeypatch):
    monkeypatch.setattr("tercet.data.tokens.CHUNK_ROWS", 7)
    cpu, gpu = tercet.load(multitask_run, "cpu").predictor, tercet.load(multitask_run, "cuda", precision).predictor
    columns = [[row[name] for row in tiny.pairs(60)] for name in ("first", "second")]
    for task, texts in ("sentiment", columns[:1]), ("paraphrase", columns), ("similarity", columns):
        assert near(
            torch.tensor(gpu.outputs(task, Inputs.of(*texts))),
            torch.tensor(cpu.outputs(task, Inputs.of(*texts))),
            tolerance,
        )
    assert near(*(torch.tensor(one.vectors("sentiment", columns[0])) for one in (gpu, cpu)), tolerance)
    assert len(gpu.backend.replays.recorded) >= 4


@pytest.mark.parametrize(
    "keys", [{}, {"pcgrad": True}, {"projected_attention": 6}, {"pooling": "cls", "pair": "cosine", "bregman": 1.0}]
)
def test_replay_in_any_order_matches_eager_passes(keys, checkpoint, needs_flash):
    eager, replayed = (paused(checkpoint, THREE, FAST, keys, graphs=graphs) for graphs in (False, True))
    assert isinstance(replayed.stepper.passes, ReplayedPasses)
    for step, size in enumerate([16, 3, 9, 3, 16, 2, 9, 16]):
        rows = [range(step, step + size)] * 3
        assert near(gradient(replayed, *rows)[1], gradient(eager, *rows)[1], 0.03)
        if step == 5:
            replayed.stepper.passes.free()


def test_replayed_randomness_follows_the_step(checkpoint, needs_flash):
    stepper = paused(checkpoint, CLASSES, FAST, DROPOUT, smart="adversarial").stepper
    stepper.passes.update = lambda optimiser: None
    _, one, other, again = (stepper.take([(0, np.arange(16))], step, 9).item() for step in (0, 1, 2, 1))
    assert one == pytest.approx(again, rel=1e-3) and one != other


@pytest.mark.parametrize("graphs", [False, True])
def test_both_passes_over_a_part_of_a_whole_batch_drop_the_same_values(graphs, checkpoint, needs_flash):
    with in_batch():
        stage, seen = paused(checkpoint, PAIRS, FAST, DROPOUT, batch_size=4, graphs=graphs), []
    real = stage.stepper.passes.run
    stage.stepper.passes.run = lambda *given: seen.append(real(*given).clone()) or seen[-1]
    for start in (0, 5, 0):
        seen.clear()
        gradient(stage, range(start, start + 10))
        torch.testing.assert_close(seen[:3], seen[3:], atol=1e-3, rtol=1e-3)


def test_a_replayed_update_matches_the_cpus(checkpoint, needs_flash):
    cpu, gpu = paused(checkpoint, CLASSES).stepper, paused(checkpoint, CLASSES, FAST).stepper
    for factor in (0.2, 1.0, 0.5, 0.1):
        slope = factor * torch.randn_like(cpu.optimiser.weights.gradient)
        for stepper in (cpu, gpu):
            stepper.optimiser.weights.gradient.copy_(slope)
            stepper.optimiser.set_rate(factor)
            stepper.passes.update(stepper.optimiser)
    torch.testing.assert_close(gpu.optimiser.weights.master.cpu(), cpu.optimiser.weights.master)


def test_a_replayed_step_never_waits_for_the_device(checkpoint, needs_flash):
    stepper, batches = (
        paused(checkpoint, THREE, FAST, DROPOUT, pcgrad=True).stepper,
        [(0, np.arange(9)), (1, np.arange(9))],
    )
    stepper.take(batches, 0, 9)
    torch.cuda.set_sync_debug_mode("error")
    try:
        losses = stepper.take(batches, 1, 9)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert losses.isfinite().all()


@pytest.mark.parametrize("keys", [{"freeze": True}, {"pretrain_epochs": 1}, {"seeds": 2, "ensemble": "weights"}])
def test_the_other_methods_follow_the_cpu(keys, checkpoint):
    cpu, gpu = (trained(checkpoint, SCORES, keys, where, learning_rate=1e-3) for where in ({}, FAST))
    np.testing.assert_allclose(gpu.rows("score")["outputs"], cpu.rows("score")["outputs"], atol=0.2)


@pytest.mark.parametrize("keys", [{}, {"precision": "fp16", "smart": "adversarial"}])
def test_a_run_resumes_learns_and_loads_on_a_cpu(keys, checkpoint, tmp_path):
    made = recipe(checkpoint, CLASSES, FAST, DROPOUT, keys, train=tiny.reviews(), epochs=8, out=tmp_path, resume=True)
    with stop_at(15), pytest.raises(Interrupted):
        tercet.train(made)
    model, texts = tercet.train(made), [row["text"] for row in CLASSES["dev"]]
    assert model.run.manifest.resumed_from_step == 15 and model.result.metrics["accuracy"] > 0.7
    np.testing.assert_allclose(tercet.load(tmp_path, "cpu").predict_proba(texts), model.predict_proba(texts), atol=1e-3)
