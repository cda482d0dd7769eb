"""The packed encoder against `transformers`, for every family."""

import numpy as np
import pytest
import tiny
import torch

from tercet.checkpoints.checkpoint import published
from tercet.data.batches import pack
from tercet.data.inputs import Inputs
from tercet.data.tokens import Tokenise, Tokenization
from tercet.model import kernels
from tercet.model.encoder import Layer
from tercet.model.kernels.few_tokens import FewTokensLayer, suits_few_tokens
from tercet.model.network import Network
from tercet.model.packed import Packed
from tercet.model.published import load_published, published_names

CPU = torch.device("cpu")
ROWS = tiny.pairs(7)
TEXTS = [[row["first"] for row in ROWS] + ["good " * 100], [row["second"] for row in ROWS] + ["bad"]]


def ours(folder):
    checkpoint = published(str(folder))
    network = Network(checkpoint.config, [], pooler=False)
    load_published(network, checkpoint)
    tokens = Tokenise(checkpoint.tokenizer())(Inputs.of(*TEXTS), Tokenization(checkpoint.max_length))
    return network.eval(), pack(tokens, np.arange(len(tokens)))


def encoded(network, batch, dtype=torch.float32, **options):
    packed = Packed.of(batch, CPU, dtype)
    return network.encoder.encode(network.encoder.embed(packed), packed, **options)[: len(batch.ids)]


def theirs(model, batch):
    """One unpadded row at a time, so that the oracle shares nothing with batching."""
    rows = []
    for start, stop in zip(batch.offsets, batch.offsets[1:], strict=False):
        inputs = {"input_ids": torch.from_numpy(batch.ids[None, start:stop])}
        if getattr(model.config, "type_vocab_size", 0) > 1:
            inputs["token_type_ids"] = torch.from_numpy(batch.types[None, start:stop])
        rows.append(model(**inputs).last_hidden_state[0])
    return torch.cat(rows)


PADDED = ("albert", {"num_hidden_groups": 2})
VARIANTS = [(family, {}) for family in [*tiny.FAMILIES, "albert", "electra"]]
VARIANTS += [("albert", {"embedding_size": 32}), ("electra", {"embedding_size": 32}), PADDED]


@pytest.mark.parametrize(("family", "changes"), VARIANTS)
def test_outputs_and_gradients_match_transformers_with_and_without_kernels(family, changes, tmp_path):
    model = tiny.save_checkpoint(tmp_path, family, **changes)
    network, batch = ours(tmp_path)
    assert (network.config is None) == ((family, changes) == PADDED)
    assert batch.lengths.max() == tiny.LIMIT

    wanted = theirs(model, batch)
    direction = torch.randn_like(wanted)
    (wanted * direction).sum().backward()
    reference, names = dict(model.named_parameters()), published_names(network)
    for swap in (kernels.for_prediction, kernels.for_training, kernels.remove):
        network.zero_grad()
        swap(network)
        with torch.no_grad():
            torch.testing.assert_close(encoded(network, batch), wanted, atol=2e-5, rtol=1e-4)
        found = encoded(network, batch)
        torch.testing.assert_close(found, wanted, atol=2e-5, rtol=1e-4)
        (found * direction).sum().backward()
        for name, parameter in network.named_parameters():
            gradient = torch.cat([reference[part].grad for part in names[name]])
            torch.testing.assert_close(parameter.grad, gradient, atol=5e-4, rtol=1e-3, msg=name)


@pytest.mark.parametrize(("family", "changes"), VARIANTS[:-1])
def test_a_few_tokens_match_transformers(family, changes, tmp_path):
    model = tiny.save_checkpoint(tmp_path, family, **changes | {"hidden_size": 128})
    network, whole = ours(tmp_path)
    batch = whole.between(0, 3)
    assert Packed.of(batch, CPU).has_few_tokens
    kernels.for_prediction(network, fused={Layer: FewTokensLayer} if suits_few_tokens(network.config) else {})
    with torch.no_grad():
        wanted = theirs(model, batch)
        torch.testing.assert_close(encoded(network, batch), wanted, atol=1e-4, rtol=1e-4)
        firsts = torch.from_numpy(batch.offsets[:-1])
        torch.testing.assert_close(encoded(network, batch, only=firsts), wanted[firsts], atol=1e-4, rtol=1e-4)


def test_autograd_reaches_every_weight_and_leaves_grad_alone(checkpoint):
    network, batch = ours(checkpoint)
    found = torch.autograd.grad(encoded(network, batch)[:, 0].sum(), list(network.parameters()))
    assert all(parameter.grad is None for parameter in network.parameters())
    kernels.for_training(network)
    encoded(network, batch)[:, 0].sum().backward()
    torch.testing.assert_close(list(found), [p.grad for p in network.parameters()], atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("swap", [kernels.remove, kernels.for_training])
def test_a_bias_beside_a_frozen_weight_gets_its_gradient(swap, checkpoint):
    network, batch = ours(checkpoint)
    biases = [parameter for name, parameter in network.named_parameters() if name.endswith("bias")]
    wanted = torch.autograd.grad(encoded(network, batch)[:, 0].sum(), biases)
    network.requires_grad_(False)
    swap(network)
    for bias in biases:
        bias.requires_grad_()
    encoded(network, batch)[:, 0].sum().backward()
    torch.testing.assert_close([bias.grad for bias in biases], list(wanted), atol=1e-4, rtol=1e-3)
    assert sum(parameter.grad is not None for parameter in network.parameters()) == len(biases)


def test_removing_the_kernels_gives_back_the_plain_network(checkpoint):
    network, batch = ours(checkpoint)
    before, classes = {n: a.copy() for n, a in network.arrays().items()}, list(map(type, network.modules()))
    kernels.for_training(network, [batch.ids])
    assert len(network.encoder.words.weight) == len(set(batch.ids))
    network.encoder.words.weight.data += 1
    before["encoder.words.weight"][np.unique(batch.ids)] += 1
    kernels.remove(network)
    assert list(map(type, network.modules())) == classes
    np.testing.assert_equal(network.arrays(), before)


@pytest.mark.parametrize("family", ["bert", "roberta", "distilbert", "modernbert", "albert", "electra"])
def test_a_task_models_prefix_is_removed(family, tmp_path):
    model = tiny.save_checkpoint(tmp_path, family, "AutoModelForMaskedLM")
    network, batch = ours(tmp_path)
    torch.testing.assert_close(encoded(network, batch), theirs(model.base_model, batch), atol=2e-5, rtol=1e-4)


@pytest.mark.parametrize("family", ["bert", "mpnet", "modernbert"])
def test_bf16_follows_fp32(family, tmp_path):
    tiny.save_checkpoint(tmp_path, family)
    results = []
    for dtype in (torch.float32, torch.bfloat16):
        network, batch = ours(tmp_path)
        if dtype == torch.bfloat16:
            kernels.for_training(network)
        encoded(network, batch, dtype)[:, 0].sum().backward()
        results.append(torch.cat([parameter.grad.flatten() for parameter in network.parameters()]))
    assert results[1].dtype == torch.float32
    assert 0 < (results[0] - results[1]).norm() < 0.05 * results[0].norm()


def test_the_last_layer_can_stop_at_the_first_tokens(checkpoint):
    network, batch = ours(checkpoint)
    firsts = torch.from_numpy(batch.offsets[:-1])
    torch.testing.assert_close(encoded(network, batch, only=firsts), encoded(network, batch)[firsts])
