"""A random encoder knows no synonyms, so whatever it learns of them comes from a guesser that does."""

import numpy as np
import pytest
import tiny
import torch
import transformers
from harness import planned

from tercet import TercetError

NAMES = {label: words[0] for label, words in tiny.WORDS.items()}
POOL = [row["text"] for row in tiny.reviews(200, seed=5)]
NEW = tiny.reviews(150, seed=6)
TABLE = {"train": tiny.reviews(), "text": "text", "label": "label"}


@pytest.fixture(scope="module")
def guesser(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guesser")
    tiny.save_sentence_model(folder)
    model = transformers.BertModel(transformers.BertConfig.from_pretrained(folder))
    table = model.embeddings.word_embeddings.weight.data
    table[:] = 0
    model.embeddings.position_embeddings.weight.data[:] = 0
    model.embeddings.token_type_embeddings.weight.data[:] = 0
    for direction, words in zip(torch.eye(table.shape[1]), tiny.WORDS.values(), strict=False):
        table[[tiny.VOCABULARY.index(word) for word in words]] = direction
    model.save_pretrained(folder)
    return str(folder)


def accuracy(model):
    return np.mean(np.array(model.predict([row["text"] for row in NEW])) == [row["label"] for row in NEW])


@pytest.mark.parametrize(
    ("table", "keys"),
    [
        ({"text": POOL}, {"classes": NAMES}),
        ({"text": [f"very {word}" for word in NAMES.values()], "label": list(NAMES)}, {"unlabelled": POOL}),
    ],
    ids=["names", "one row a class"],
)
def test_the_model_learns_what_only_its_guesser_knows(fit, guesser, table, keys):
    alone = fit(table, **keys)
    helped = fit(table, guesser=guesser, **keys)
    assert accuracy(helped) > accuracy(alone) + 0.15
    assert len(helped.run.manifest.members) == 1


def test_a_guesser_that_cannot_help_is_refused_before_training(checkpoint, guesser):
    with pytest.raises(TercetError, match="there are none"):
        planned(checkpoint, TABLE, guesser=guesser)
    with pytest.raises(TercetError, match="must be a sentence encoder"):
        planned(checkpoint, TABLE, unlabelled=POOL, guesser=str(checkpoint))
