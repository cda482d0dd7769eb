"""Combinations that make no sense are refused before training, with the reason."""

import pytest
import tiny
from harness import CLASSES, LABELS, PAIR_CLASSES, SCORES, THREE, planned

from tercet import TercetError

FROZEN = THREE | {"freeze": True}
THREE_WAY = SCORES | {"label": "score:classification", "dev": None}
THREE_WAY["train"] = [row | {"score": round(row["score"] / 2.2)} for row in SCORES["train"]]
NO_LABELS = {"train": {"text": [row["text"] for row in CLASSES["train"]]}, "classes": list(tiny.WORDS)}
REFUSED = [
    (NO_LABELS | {"refit": "continue"}, "dev rows too, and 'label' has none"),
    (NO_LABELS | {"frozen_layers": 2}, "must be under the encoder's 2 layers"),
    (CLASSES | {"pair": "joined"}, "needs two text columns"),
    (THREE_WAY | {"pair": "cosine"}, "cannot tell 3 labels apart"),
    (SCORES | {"cosine_scale": "sigmoid"}, "is for scores with pair"),
    (PAIR_CLASSES | {"pair": "cosine", "cosine_scale": "sigmoid"}, "is for scores with pair"),
    (CLASSES | {"loss": "mse"}, "'mse' does not fit classification. Choose from: cross-entropy"),
    (LABELS | {"loss": "cross-entropy"}, "does not fit multilabel"),
    (CLASSES | {"loss": "bce"}, "for two classes, and it has 3"),
    (SCORES | {"class_weights": "balanced"}, "class_weights needs classes"),
    (CLASSES | {"class_weights": "balanced", "loss": max}, "Tercet's own losses"),
    (CLASSES | {"class_weights": {"poss": 2}}, "Did you mean 'pos'"),
    (SCORES | {"pair": "cosine", "head_dropout_twice": True}, "no dropout to apply twice"),
    (SCORES | {"balance": True}, "fills up classes"),
    (CLASSES | {"metric": "pearson"}, "pearson"),
    (THREE | {"pcgrad": True, "schedule": "annealed"}, "several tasks in a step"),
    (THREE | {"pcgrad": True, "groups": "apart"}, "no encoder here has several"),
    (FROZEN | {"smart": "noise"}, "smart acts on the encoder"),
    (FROZEN | {"bregman": 1}, "bregman acts on the encoder"),
    (FROZEN | {"pcgrad": True}, "pcgrad acts on the encoder"),
    (FROZEN | {"layer_decay": 0.9}, "layer_decay acts on the encoder"),
    (FROZEN | {"projected_attention": 4}, "projected_attention acts on the encoder"),
    (SCORES | {"freeze": True, "pair": "cosine", "cosine_scale": "sigmoid"}, "nothing to learn"),
    (THREE | {"projected_attention": 3}, "multiple of the encoder's 2 attention heads"),
    (THREE | {"groups": [["sentiment"], ["similarity"]]}, "'paraphrase' 0 times"),
    (THREE | {"groups": [["sentimen"]]}, "Did you mean 'sentiment'"),
    (THREE | {"stages": [{"tasks": ["sentiment"]}]}, "'paraphrase' is in no stage"),
    (THREE | {"stages": [{"tasks": ["other"]}]}, "names the task 'other'"),
    (CLASSES | {"auxiliary": True}, "would predict nothing"),
    ({"tasks": {"a": CLASSES | {"epochs": 1}, "b": SCORES | {"epochs": 2}}}, "share an encoder, but set epochs"),
    (CLASSES | {"device": "cuda:99"}, "no device 'cuda:99'"),
]


@pytest.mark.parametrize(("keys", "reason"), REFUSED, ids=[reason for _, reason in REFUSED])
def test_nonsense_is_refused(keys, reason, checkpoint):
    with pytest.raises(TercetError, match=reason):
        planned(checkpoint, keys)


@pytest.mark.parametrize("keys", [{"pretrain_epochs": 1}, {"projected_attention": 4}])
def test_the_padded_fallback_refuses_what_needs_the_packed_encoder(keys, tmp_path):
    tiny.save_checkpoint(tmp_path, "albert", num_hidden_groups=2)
    with pytest.raises(TercetError, match="need Tercet's own encoder"):
        planned(tmp_path, CLASSES, keys)


def test_a_pair_setting_at_the_top_is_for_the_tasks_that_have_pairs(checkpoint):
    records = {task.name: task.settings for task in planned(checkpoint, THREE, pair="cosine").tasks}
    assert [record.pair for record in records.values()] == ["cross", "cosine", "cosine"]
