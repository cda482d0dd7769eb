"""Further pretraining, against BERT's masking rates and `transformers`' masked language models."""

import numpy as np
import pytest
import tiny
import torch
import torch.nn.functional as F
from harness import CLASSES, gradient, paused, trained

from tercet.data.batches import pack


def test_the_masking_rates_are_berts(checkpoint):
    rows = [row | {"text": " ".join([row["text"]] * 4)} for row in CLASSES["train"]]
    objective, every = paused(checkpoint, CLASSES, train=rows, pretrain_epochs=1).objective, np.arange(48)
    words, fates = pack(objective.tokens, every).ids, []
    for step in range(20):
        batch, arrays = objective.inputs(every, every, step)
        places = arrays["places"]
        np.testing.assert_equal(arrays["words"], words[places])
        np.testing.assert_equal(np.delete(batch.ids, places), np.delete(words, places))
        assert words[places].min() >= len(tiny.SPECIAL)
        fates += np.select([batch.ids[places] == 4, batch.ids[places] != words[places]], [0, 1], 2).tolist()
    assert len(fates) / 20 / (len(words) - 2 * 48) == pytest.approx(0.15, abs=0.01)
    np.testing.assert_allclose(np.bincount(fates) / len(fates), [0.8, 0.1, 0.1], atol=0.02)


@pytest.mark.parametrize("family", ["bert", "roberta", "distilbert", "mpnet", "modernbert", "electra"])
def test_the_loss_is_the_published_heads(family, tmp_path):
    model = tiny.save_checkpoint(tmp_path, family, "AutoModelForMaskedLM")
    stage, rows = paused(tmp_path, CLASSES, pretrain_epochs=1), np.arange(4)
    wanted = 0
    for row in rows:
        batch, arrays = stage.objective.inputs(row[None], rows, 0)
        logits = model(torch.from_numpy(batch.ids)[None]).logits[0, arrays["places"]]
        wanted += F.cross_entropy(logits, torch.from_numpy(arrays["words"])) / 4
    wanted.backward()
    assert gradient(stage, rows)[0].item() == pytest.approx(wanted.item(), rel=1e-5)
    torch.testing.assert_close(stage.network.encoder.words.weight.grad, model.get_input_embeddings().weight.grad)


def test_it_is_a_first_stage_whose_head_is_not_kept(checkpoint):
    run, plain = trained(checkpoint, CLASSES, pretrain_epochs=2), trained(checkpoint, CLASSES)
    first, second = run.manifest.members[0].history
    assert (first.name, first.best_epoch, second.name) == ("pretrain", 2, "train")
    assert run.weights(0).keys() == plain.weights(0).keys()
    unused = tiny.VOCABULARY.index("z")  # only the tied output layer reaches a token that no text holds
    assert (run.weights(0)["encoder.words.weight"] != plain.weights(0)["encoder.words.weight"])[unused].all()


def test_unlabelled_texts_are_learnt_too(checkpoint):
    pool = [f"soup {number}" for number in range(30)]
    assert len(paused(checkpoint, CLASSES, unlabelled=pool, pretrain_epochs=1).objective) == 48 + 30
