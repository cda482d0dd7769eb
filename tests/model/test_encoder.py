"""The packed encoder against `transformers`, for every family."""

import numpy as np
import pytest
import tiny
import torch

from tercet.checkpoints.checkpoint import published
from tercet.data.batches import pack
from tercet.data.tokens import Tokenise, Tokenization
from tercet.model.network import Network
from tercet.model.packed import Packed
from tercet.model.published import load_published, published_names, read_published

CPU = torch.device("cpu")
ROWS = tiny.pairs(7)
TEXTS = [[row["first"] for row in ROWS] + ["good " * 100], [row["second"] for row in ROWS] + ["bad"]]


def ours(folder):
    checkpoint = published(str(folder))
    network = Network(checkpoint.config, [], pooler=False)
    load_published(network, read_published(checkpoint.weight_files()), "tiny")
    tokens = Tokenise(checkpoint.tokenizer())(TEXTS, Tokenization(checkpoint.max_length))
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


@pytest.mark.parametrize("family", [*tiny.FAMILIES, "albert"])
def test_outputs_and_gradients_match_transformers(family, tmp_path):
    model = tiny.save_checkpoint(tmp_path, family)
    network, batch = ours(tmp_path)
    assert (network.shape is None) == (family == "albert")
    assert batch.lengths.max() == tiny.LIMIT

    found, wanted = encoded(network, batch), theirs(model, batch)
    torch.testing.assert_close(found, wanted, atol=2e-5, rtol=1e-4)
    with torch.no_grad():  # prediction takes another attention kernel
        torch.testing.assert_close(encoded(network, batch), wanted, atol=2e-5, rtol=1e-4)

    direction = torch.randn_like(wanted)
    (found * direction).sum().backward()
    (wanted * direction).sum().backward()
    reference, names = dict(model.named_parameters()), published_names(network)
    for name, parameter in network.named_parameters():
        gradient = torch.cat([reference[part].grad for part in names[name]])
        torch.testing.assert_close(parameter.grad, gradient, atol=5e-4, rtol=1e-3, msg=name)


@pytest.mark.parametrize("family", ["bert", "roberta", "distilbert", "modernbert"])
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
        encoded(network, batch, dtype)[:, 0].sum().backward()
        results.append(torch.cat([parameter.grad.flatten() for parameter in network.parameters()]))
    assert results[1].dtype == torch.float32
    assert 0 < (results[0] - results[1]).norm() < 0.05 * results[0].norm()


def test_the_last_layer_can_stop_at_the_first_tokens(checkpoint):
    network, batch = ours(checkpoint)
    firsts = torch.from_numpy(batch.offsets[:-1])
    torch.testing.assert_close(encoded(network, batch, only=firsts), encoded(network, batch)[firsts])
