"""Tiny random checkpoints, and small tables that they can learn."""

import csv
import json
import random

import numpy as np
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

WORDS = {
    "pos": ["good", "great", "lovely", "fine"],
    "neg": ["bad", "awful", "cold", "poor"],
    "mid": ["plain", "average", "usual", "okay"],
}
TOPICS = {"food": ["soup", "bread", "cake"], "film": ["plot", "actor", "scene"]}
FILLER = ["the", "was", "and", "very", "quite", "this", "that", "really", "today", "here", "again", "rather"]
SPECIAL = ["[UNK]", "[PAD]", "[CLS]", "[SEP]", "[MASK]"]
LETTERS = list("abcdefghijklmnopqrstuvwxyz0123456789.,!?'\"()-")
VOCABULARY = [
    *SPECIAL,
    *(word for words in (*WORDS.values(), *TOPICS.values()) for word in words),
    *FILLER,
    *LETTERS,
    *(f"##{letter}" for letter in LETTERS),
]
LIMIT = 64
FAMILIES = ["bert", "distilbert", "roberta", "xlm-roberta", "mpnet", "modernbert"]
# Enough for a tiny random encoder to learn the tables below.
QUICK = {"epochs": 8, "learning_rate": 5e-3, "batch_size": 16, "precision": "fp32", "device": "cpu"}


def tokenizer():
    made = Tokenizer(models.WordPiece({word: index for index, word in enumerate(VOCABULARY)}, unk_token="[UNK]"))
    made.normalizer, made.pre_tokenizer = normalizers.BertNormalizer(), pre_tokenizers.BertPreTokenizer()
    made.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    made.add_special_tokens(SPECIAL)
    return made


def save_checkpoint(folder, family="bert", auto="AutoModel", **changes):
    """Save a random two-layer encoder as `transformers` would, and give the `transformers` model."""
    import torch
    import transformers

    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 48}
    extras = {
        "distilbert": {"hidden_dim": 48},
        "albert": {"embedding_size": 16},
        "electra": {"embedding_size": 16},
        "modernbert": {"num_hidden_layers": 3, "local_attention": 8, "global_attn_every_n_layers": 2}
        | {"bos_token_id": 2, "cls_token_id": 2, "eos_token_id": 3, "sep_token_id": 3},
        "roberta": {"type_vocab_size": 1},
        "xlm-roberta": {"type_vocab_size": 1},
    }
    positions = LIMIT + 2 * (family in ("roberta", "xlm-roberta", "mpnet"))
    keys = sizes | {"vocab_size": len(VOCABULARY), "max_position_embeddings": positions, "pad_token_id": 1}
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **keys | extras.get(family, {}) | changes)
    model = getattr(transformers, auto).from_config(config, attn_implementation="eager")
    with torch.no_grad():  # so that no bias is zero, and attention is far from even
        for parameter in model.parameters():
            parameter += torch.randn_like(parameter) * 0.1
    model.save_pretrained(folder)
    names = dict(zip(["unk_token", "pad_token", "cls_token", "sep_token", "mask_token"], SPECIAL, strict=True))
    transformers.BertTokenizer(vocab=tokenizer().get_vocab(), **names).save_pretrained(folder)
    return model.eval()


def save_sentence_model(folder, pooling=None, after=(), own=None, **library):
    """A checkpoint in the layout that sentence-transformers has long published. `after` names further modules."""
    save_checkpoint(folder)
    kinds = ["Transformer", "Pooling", *after]
    paths = ["", *(f"{place}_{kind}" for place, kind in enumerate(kinds) if place)]
    modules = [
        {"idx": place, "name": str(place), "path": path, "type": f"sentence_transformers.models.{kind}"}
        for place, (path, kind) in enumerate(zip(paths, kinds, strict=True))
    ]
    files = {"modules.json": modules, "config_sentence_transformers.json": library}
    files["sentence_bert_config.json"] = own or {"max_seq_length": LIMIT}
    files["1_Pooling/config.json"] = {"word_embedding_dimension": 32} | (pooling or {"pooling_mode_mean_tokens": True})
    for path in paths:
        (folder / path).mkdir(exist_ok=True)
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))


def _sentence(draw, *words):
    parts = [*words, *draw.choices(FILLER, k=draw.randint(2, 9))]
    draw.shuffle(parts)
    return " ".join(parts)


def reviews(count=160, seed=0):
    """Rows of `text`, with `label` (three classes), `topic` (two) and `tags` (several labels)."""
    draw, rows = random.Random(seed), []
    for _ in range(count):
        label, topic = draw.choice(list(WORDS)), draw.choice(list(TOPICS))
        text = _sentence(draw, draw.choice(WORDS[label]), draw.choice(WORDS[label]), draw.choice(TOPICS[topic]))
        rows.append({"text": text, "label": label, "topic": topic, "tags": f"{label}|{topic}"})
    return rows


def pairs(count=160, seed=0):
    """Rows of `first` and `second`, with `score` (how much praise they hold) and `both` (whether both praise)."""
    draw, rows = random.Random(seed), []
    for _ in range(count):
        labels = draw.choices(["pos", "neg"], [2, 1], k=2)
        first, second = (_sentence(draw, *draw.choices(WORDS[label], k=2)) for label in labels)
        score = round(0.5 + 2 * labels.count("pos") + draw.uniform(-0.4, 0.4), 2)
        rows.append(
            {"first": first, "second": second, "score": score, "both": ["no", "no", "yes"][labels.count("pos")]}
        )
    return rows


def write_csv(path, rows, columns=None):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, columns or list(rows[0]), extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows)
    return path


def three_tasks(folder):
    """The `tasks` of a recipe with one task of each shape, on the files of the `tables` fixture."""
    return {
        "sentiment": {"train": str(folder / "classes.csv")},
        "paraphrase": {"train": str(folder / "pair-classes.csv")},
        "similarity": {"train": str(folder / "scores.csv")},
    }


def batch_of(offsets):
    """A batch with sequences at these offsets, one a row, whose tokens do not matter."""
    from tercet.data.batches import Batch

    zeros = np.zeros(offsets[-1], np.int64)
    return Batch(zeros, zeros, zeros, offsets, np.arange(len(offsets)))
