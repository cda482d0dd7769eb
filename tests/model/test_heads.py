"""Pooling and each way of reading a pair, against `transformers`' vectors."""

import numpy as np
import pytest
import tiny
import torch
import torch.nn.functional as F
from harness import CLASSES, PAIR_CLASSES, SCORES, THREE, Reference, gradient, paused, trained

from tercet.data.batches import pack
from tercet.model.packed import Packed

ROWS = np.arange(9)


def packed(stage):
    return Packed.of(pack(stage.objective.tokens, ROWS), torch.device("cpu"))


def outputs(stage):
    return stage.objective.outputs(packed(stage))[0]


@pytest.mark.parametrize("pooling", ["mean", "cls", "first"])
def test_pooling(pooling, checkpoint):
    stage = paused(checkpoint, CLASSES, pooling=pooling)
    plain = Reference(checkpoint, stage)
    torch.testing.assert_close(outputs(stage), plain(ROWS, pooling=pooling))
    F.cross_entropy(plain(ROWS, pooling=pooling), plain.targets(ROWS)).backward()
    gradient(stage, ROWS)
    plain.assert_same_gradient()


def test_cls_without_a_pooler_is_the_first_token(tmp_path):
    tiny.save_checkpoint(tmp_path, "distilbert")
    assert trained(tmp_path, CLASSES, pooling="cls", max_steps=1).manifest.tasks["label"].pooling == "first"


@pytest.mark.parametrize("token_types", [True, False])
def test_cross_encoding(token_types, checkpoint):
    stage = paused(checkpoint, PAIR_CLASSES, pair="cross", token_types=token_types)
    plain = Reference(checkpoint, stage)
    torch.testing.assert_close(outputs(stage), plain(ROWS, token_types=token_types))
    assert not torch.allclose(outputs(stage), plain(ROWS, token_types=not token_types), atol=1e-3)


@pytest.mark.parametrize("pair", ["joined", "difference", "cosine", "projected-cosine", "sigmoid"])
def test_a_pair_as_two_vectors(pair, checkpoint):
    keys = {"pair": "cosine", "cosine_scale": "sigmoid"} if pair == "sigmoid" else {"pair": pair}
    stage = paused(checkpoint, SCORES, keys, scale_scores=False)
    plain, head = Reference(checkpoint, stage), stage.network.heads[0]
    a, b = (plain.vectors(texts) for texts in plain.texts(ROWS))
    if pair == "projected-cosine":
        torch.nn.init.normal_(head.projection.weight)
        a, b = (x @ head.projection.weight.T + head.projection.bias for x in (a, b))
    cosine = (a * b).sum(1, keepdim=True) / (a.norm(dim=1) * b.norm(dim=1))[:, None]
    low, high = stage.tasks[0].train.targets.min(), stage.tasks[0].train.targets.max()
    read = torch.cat([a, b], 1) if pair == "joined" else cosine
    if pair == "difference":
        a, b = (x / x.norm(dim=1, keepdim=True) for x in (a, b))
        read = torch.cat([a, b, (a - b).abs(), 4 * cosine], 1)
    wanted = low + (high - low) * cosine.sigmoid() if pair == "sigmoid" else plain.out(read)
    torch.testing.assert_close(outputs(stage), wanted, atol=1e-4, rtol=1e-4)


def test_a_cosines_line_starts_fitted_to_the_scores(checkpoint):
    keys = {"pair": "cosine", "loss": "mse"}
    plain = Reference(checkpoint, paused(checkpoint, SCORES, keys))
    cosine = F.cosine_similarity(*(plain.vectors(texts) for texts in plain.texts(range(48)))).detach()
    scores = (3 + (cosine - cosine.mean()) / cosine.std()).tolist()
    rows = [row | {"score": score} for row, score in zip(SCORES["train"], scores, strict=True)]
    stage = paused(checkpoint, SCORES, keys, train=rows)
    np.testing.assert_allclose(outputs(stage).detach()[:, 0], scores[:9], atol=0.05)


@pytest.mark.parametrize(("twice", "kept"), [(False, 0.7), (True, 0.49)])
def test_the_heads_dropout_is_its_own(twice, kept, checkpoint):
    network = paused(checkpoint, CLASSES, head_dropout=0.3, head_dropout_twice=twice).network
    torch.manual_seed(0)
    features = network.heads[0].features(torch.ones(2000, 32))
    assert ((features > 0).float().mean(), features.mean()) == pytest.approx((kept, 1), abs=0.015)
    assert not any(getattr(module, "p", 0) for module in network.encoder.modules())


def test_projected_attention_follows_stickland_and_murray(checkpoint):
    stage = paused(checkpoint, THREE, projected_attention=8)
    plain, adapter = Reference(checkpoint, stage), stage.network.adapters[0]
    torch.testing.assert_close(outputs(stage), plain(ROWS))  # at first it changes nothing
    for parameter in adapter.parameters():
        torch.nn.init.normal_(parameter, std=0.3)

    def linear(layer, x):
        return x @ layer.weight.detach().T + layer.bias.detach()

    wanted = []
    for text in plain.texts(ROWS)[0]:
        x = plain.bert.embeddings(plain.tokenizer(text, return_tensors="pt")["input_ids"])
        for layer, qkv in zip(plain.bert.encoder.layer, adapter.qkv, strict=True):
            q, k, v = linear(qkv, linear(adapter.down, x[0])).view(-1, 3, 2, 4).permute(1, 2, 0, 3)
            own = F.gelu(linear(adapter.up, ((q @ k.mT / 2).softmax(-1) @ v).transpose(0, 1).flatten(1)))
            attended = layer.attention(x)[0]
            x = layer.output.LayerNorm(attended + layer.output.dense(layer.intermediate(attended)) + own)
        wanted.append(plain.out(x[0].mean(0)))
    torch.testing.assert_close(outputs(stage), torch.stack(wanted))

    gradient(stage, ROWS)
    assert [bool(own.up.weight.grad.any()) for own in stage.network.adapters] == [True, False, False]
