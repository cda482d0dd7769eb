"""int8 products on a CPU, against exact ones, and training with them."""

from unittest import mock

import numpy as np
import pytest
import searches
import tiny
import torch
from harness import CLASSES, DROPOUT, paused, planned, recipe, stop_at, trained
from numba import njit
from processes import assert_equals_unbroken

import tercet
from tercet.errors import Interrupted
from tercet.model import hardware, kernels
from tercet.model.kernels.cpu import int8_tile
from tercet.model.kernels.cpu.int8_linear import Int8Linear, SharedInt8Linear
from tercet.model.kernels.cpu.int8_tile import LARGEST, PANEL, ROWS, TOP
from tercet.model.kernels.cpu.simd import FEATURES
from tercet.neighbours.nearest import unit
from tercet.neighbours.ranker import QUERY, Collection

INT8 = CLASSES | {"precision": "int8"}


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    """The smallest encoder that int8 takes."""
    folder = tmp_path_factory.mktemp("wide")
    tiny.save_checkpoint(folder, hidden_size=64, intermediate_size=128)
    return folder


def error(found, wanted):
    return float((found.detach().float() - wanted).norm() / wanted.norm())


@pytest.mark.parametrize("feature", ["+avx512vnni", "+avx512bw", "+avxvnni", "+avx2", None])
def test_every_instruction_set_gives_the_exact_sums(feature, monkeypatch):
    if feature and feature not in FEATURES:
        pytest.skip("this CPU lacks it")
    monkeypatch.setattr(int8_tile, "FEATURES", {feature})
    tile = int8_tile.tile
    multiply = njit(lambda out, left, right, depth: tile(out, left, 0, depth, 1, right, 0, depth))
    random = np.random.default_rng(0)
    left = random.integers(TOP + 1, size=(ROWS, 24, 4)).astype(np.uint8)
    right = random.integers(-LARGEST, LARGEST + 1, size=(24, PANEL, 4)).astype(np.int8)
    left[0], right[:, 0], right[:, 1] = TOP, LARGEST, -LARGEST  # the sums that come nearest to overflowing
    out = np.empty(ROWS * PANEL, np.float32)
    multiply(out, left.view(np.float32).ravel(), right.view(np.float32).ravel(), 24)
    assert np.array_equal(out, np.einsum("rdb,dcb->rc", left.astype(int), right.astype(int)).ravel())


def passed(layer, x, grad):
    x = x.clone().requires_grad_()
    layer.zero_grad()
    layer.weight_changed()
    out = layer(x)
    out.backward(grad)
    return out, x.grad, layer.weight.grad, layer.bias.grad


def made(seed):
    """A layer, with an input and a gradient that have an encoder's outliers, a constant channel and a row of zeros."""
    torch.manual_seed(seed)
    tokens, inputs, outputs = [(5, 64, 64), (48, 192, 64), (160, 64, 320), (33, 2112, 128), (320, 64, 64)][seed]
    layer = Int8Linear(inputs, outputs)
    layer.weight.data.normal_(std=0.05)
    layer.bias.data.normal_(std=0.05)
    x, grad = torch.randn(tokens, inputs), 1e-6 * torch.randn(tokens, outputs)
    x[:, 3] = 30 + 5 * x[:, 3]
    x[:, 7] = 0.3
    layer.weight.data[:, 3] /= 30
    grad[:, 5] *= 20
    grad[-1] = 0
    return layer, x.bfloat16(), grad.bfloat16()


@pytest.mark.parametrize("seed", range(4))
def test_the_three_products_are_near_the_exact_ones(seed):
    layer, x, grad = made(seed)
    found = passed(layer, x, grad)
    weight, bias, x, grad = layer.weight.data, layer.bias.data, x.float(), grad.float()
    errors = list(map(error, found, [x @ weight.T + bias, grad @ weight, grad.T @ x, grad.sum(0)]))
    assert max(errors[:3]) < 0.05 and errors[3] < 1e-5
    assert not found[1][-1].any()
    assert error(layer(x), x @ weight.T + bias) < 1e-5  # an fp32 input is not rounded


@pytest.mark.parametrize(
    ("kind", "tokens", "reused"), [(Int8Linear, 64, False), (Int8Linear, 256, True), (SharedInt8Linear, 256, False)]
)
def test_a_rounded_weight_serves_other_tokens_only_if_the_first_can_stand_for_them(kind, tokens, reused):
    layer, x, grad = made(4)
    layer.__class__ = kind
    alone = [result.clone() for result in passed(layer, x, grad)[:2]]
    passed(layer, x[:tokens], grad[:tokens])
    out = layer(x.requires_grad_())
    out.backward(grad)
    assert torch.equal(out, alone[0]) == torch.equal(x.grad, alone[1]) == (not reused)


@pytest.mark.parametrize("family", ["albert", "modernbert", "mpnet"])
def test_a_family_that_rounding_harms_most_takes_int8_only_if_asked(family, tmp_path, monkeypatch):
    monkeypatch.setattr(kernels, "LEAST_HIDDEN", 0)
    monkeypatch.setattr("tercet.plan.defaults.prefers_int8", lambda device: True)
    tiny.save_checkpoint(tmp_path, family, hidden_size=64, intermediate_size=128)
    assert planned(tmp_path, CLASSES, precision="auto").settings.precision != "int8"
    layer = paused(tmp_path, INT8).network.encoder.layers[0].qkv
    assert type(layer) is (SharedInt8Linear if family == "albert" else Int8Linear)


def test_every_weight_of_an_adapter_of_an_odd_size_learns(wide):
    before, after = (trained(wide, INT8, projected_attention=6, learning_rate=rate) for rate in (1e-12, 1e-2))
    name = "adapters.0.qkv.0.weight"
    assert (before.weights(0)[name] != after.weights(0)[name]).all()


def test_a_run_that_had_to_do_without_the_kernels_does_not_claim_int8(wide, monkeypatch):
    monkeypatch.setattr(kernels, "cpu_kernels", mock.Mock(side_effect=ImportError("no numba")))
    assert trained(wide, INT8, max_steps=1).manifest.precision == "fp32"


def test_a_rate_that_diverges_is_noticed(wide):
    with pytest.raises(tercet.TercetError, match="no longer a finite number"):
        trained(wide, INT8, learning_rate=1e12, clip=0)


def test_threads_change_nothing():
    given = made(2)
    alone = [result.clone() for result in passed(*given)]
    torch.set_num_threads(3)
    try:
        shared = passed(*given)
    finally:
        torch.set_num_threads(1)
    torch.testing.assert_close(list(shared), alone, atol=0, rtol=0)


@pytest.mark.parametrize(
    "keys", [{}, {"pooling": "first", "max_tokens": 64}, {"smart": "adversarial", "bregman": 1.0}, {"frozen_layers": 1}]
)
def test_it_learns_what_fp32_does_and_its_dev_scores_are_exact(wide, keys):
    keys = keys | {"learning_rate": 1e-3}
    exact, rounded = (trained(wide, table, **keys) for table in (CLASSES, INT8))
    start = trained(wide, CLASSES, **keys | {"learning_rate": 1e-9}).rows("label")["outputs"]
    wanted, found = (run.rows("label")["outputs"] for run in (exact, rounded))
    assert 0 < np.linalg.norm(found - wanted) < 0.15 * np.linalg.norm(wanted - start)
    model = tercet.Model(rounded)
    inputs = model.task().input_spec.parse(CLASSES["dev"])
    np.testing.assert_allclose(model.predictor.outputs("label", inputs), found, atol=1e-4)


def test_a_search_is_scored_in_fp32_after_each_epoch(wide):
    search = {"train": searches.pairs(32), "dev": searches.pairs(20, seed=1), "retrieval": True, "precision": "int8"}
    with mock.patch.object(Collection, "ranker", autospec=True, side_effect=Collection.ranker) as ranker:
        paused(wide, search).evaluator()
    (collection, embed), _ = ranker.call_args_list[0]
    assert len(collection.queries) == 20
    expected = tercet.load(wide).embed(collection.queries.to_pylist())
    np.testing.assert_allclose(unit(embed(collection.queries, QUERY)), unit(expected), atol=1e-5)


def test_resuming_is_exact(wide, tmp_path):
    keys = INT8 | DROPOUT | {"max_tokens": 128, "frozen_layers": 1, "probe": True, "bregman": 0.5}
    unbroken = tercet.train(recipe(wide, keys, out=tmp_path / "unbroken")).run
    made = recipe(wide, keys, out=tmp_path / "run", resume=True)
    with stop_at(4), pytest.raises(Interrupted):
        tercet.train(made)
    tercet.train(made)
    assert_equals_unbroken(tmp_path / "run", unbroken)


@pytest.mark.parametrize(
    ("vectors", "features", "precision", "onednn"),
    [
        ("AVX2", ["sse4a"], "int8", False),
        ("AVX2", ["sse4a", "avx512_bf16"], "int8", False),  # held to AVX2 by the user
        ("AVX512", ["sse4a", "avx512_bf16"], "int8", True),
        ("AVX512", ["avx512_bf16", "amx_bf16"], "bf16", False),
        ("DEFAULT", [], "fp32", False),
    ],
)
def test_the_cpus_features_choose_the_arithmetic(wide, monkeypatch, vectors, features, precision, onednn):
    monkeypatch.setattr(kernels, "LEAST_HIDDEN", 0)
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: vectors)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: dict.fromkeys(features, True))
    assert planned(wide, CLASSES, precision="auto").settings.precision == precision
    assert hardware.prefers_onednn.__wrapped__() == onednn


def test_an_encoder_of_other_widths_is_never_trained_in_int8(checkpoint, monkeypatch):
    monkeypatch.setattr(kernels, "LEAST_HIDDEN", 0)
    assert planned(checkpoint, CLASSES, precision="auto").settings.precision != "int8"
    with pytest.raises(tercet.TercetError, match="multiples of 64"):
        planned(checkpoint, INT8)


@pytest.mark.parametrize(
    ("name", "capability", "splits"),
    [
        ("NVIDIA H100 80GB HBM3", (9, 0), True),
        ("Tesla T4", (7, 5), True),
        ("NVIDIA T400", (7, 5), False),
        ("NVIDIA GeForce RTX 4090", (8, 9), False),
        ("NVIDIA GeForce RTX 5090", (12, 0), False),
        ("Tesla P100-PCIE-16GB", (6, 0), False),
    ],
)
def test_only_a_gpu_with_fast_half_precision_splits_its_fp32_products(monkeypatch, name, capability, splits):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda device: name)
    assert hardware.splits_fp32.__wrapped__(torch.device("cuda", 0)) == splits
