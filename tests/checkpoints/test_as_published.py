"""A published model gives what its own library gives, or is refused by name."""

import json

import numpy as np
import pytest
import tiny
import torch
import transformers
from harness import CLASSES, planned, trained
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers.sentence_transformer import modules

import tercet
from tercet import TercetError
from tercet.checkpoints.checkpoint import published

TEXTS = ["Good soup", "the plot was BAD today and the actor was poor " * 9, "cake"]
PAIRS = list(zip(TEXTS, TEXTS[1:] + TEXTS[:1], strict=True))
CLASSIFIER = "AutoModelForSequenceClassification"


def update(path, **keys):
    path.write_text(json.dumps(json.loads(path.read_text()) | keys))


def and_its_export(folder):
    from tercet.exports.onnx_folder import write_onnx

    model = tercet.load(folder)
    if model.run.manifest.encoder.config["model_type"].startswith("deberta"):
        return [model]
    (folder / "onnx").mkdir()
    write_onnx(model.run, folder / "onnx")
    return [model, tercet.load(folder / "onnx")]


@pytest.mark.parametrize(
    "keys",
    [
        {"pooling": {"pooling_mode_max_tokens": True, "pooling_mode_mean_tokens": False}},
        {"pooling": {"pooling_mode": "lasttoken"}, "after": ["Normalize"]},
        {"own": {"max_seq_length": 12, "do_lower_case": True}},
        {"prompts": {"query": "very fine ", "other": "x"}, "default_prompt_name": "query"},
    ],
    ids=lambda keys: next(iter(keys)),
)
def test_a_sentence_model_gives_the_vectors_of_encode(keys, tmp_path):
    tiny.save_sentence_model(tmp_path, **keys)
    update(tmp_path / "tokenizer_config.json", do_lower_case=False)
    library = SentenceTransformer(str(tmp_path), device="cpu")
    wanted = library.encode(TEXTS)
    cosines = library.similarity_pairwise(wanted, np.roll(wanted, -1, 0))
    for model in and_its_export(tmp_path):
        np.testing.assert_allclose(model.embed(TEXTS), wanted, atol=1e-4)
        np.testing.assert_allclose(model.predict(PAIRS), cosines, atol=1e-4)


@pytest.mark.parametrize(("pooling", "activation"), [("cls", torch.nn.Tanh()), ("mean", torch.nn.Identity())])
def test_a_dense_module_is_kept_in_use_and_in_training(pooling, activation, checkpoint, tmp_path):
    dense = modules.Dense(32, 32, bias=pooling == "cls", activation_function=activation)
    library = SentenceTransformer(modules=[modules.Transformer(checkpoint), modules.Pooling(32, pooling), dense])
    library.save(str(tmp_path), create_model_card=False)
    frozen = tercet.Model(trained(tmp_path, CLASSES, freeze=True, max_steps=1))
    for model in [*and_its_export(tmp_path), frozen]:
        np.testing.assert_allclose(model.embed(TEXTS), library.encode(TEXTS), atol=1e-4)


@pytest.mark.parametrize(
    ("keys", "name"),
    [
        ({"pooling": {"pooling_mode_weightedmean_tokens": True}}, "weightedmean pooling"),
        ({"pooling": {"pooling_mode_cls_token": True, "pooling_mode_max_tokens": True}}, "cls and max pooling"),
        ({"pooling": {"include_prompt": False}, "prompts": {"query": "q "}}, "leaves out the prompt"),
        ({"after": ["LayerNorm"]}, "2_LayerNorm"),
        ({"after": ["Dense"]}, "Dense module from 32 to 8"),
        ({"after": ["Normalize", "Dense"]}, "3_Dense"),
        ({"own": {"query_length": 9}}, "query_length"),
        ({"truncate_dim": 8}, "truncate_dim"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_followed_is_refused_by_name(keys, name, tmp_path):
    tiny.save_sentence_model(tmp_path, **keys)
    for dense in tmp_path.glob("*_Dense"):
        (dense / "config.json").write_text('{"in_features": 32, "out_features": 8}')
    for use in (tercet.load, lambda folder: planned(folder, CLASSES)):
        with pytest.raises(TercetError, match=name):
            use(tmp_path)
    assert planned(tmp_path, CLASSES, pooling="mean").tasks


@pytest.mark.parametrize(
    ("family", "keys"),
    [(family, {}) for family in [*tiny.FAMILIES, "albert", "electra", "deberta-v2"]]
    + [("modernbert", {"classifier_pooling": "mean"}), ("bert", {"problem_type": "multi_label_classification"})],
)
def test_a_classifier_gives_the_probabilities_of_transformers(family, keys, tmp_path):
    extra = {"pooler_hidden_size": 32} if family == "deberta-v2" else {}
    library = tiny.save_checkpoint(tmp_path, family, CLASSIFIER, num_labels=3, **keys, **extra)
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path)
    for texts, given in [([TEXTS], TEXTS), (list(zip(*PAIRS, strict=True)), PAIRS)][: 1 + (family == "bert")]:
        inputs = tokenizer(*map(list, texts), padding=True, truncation=True, max_length=tiny.LIMIT, return_tensors="pt")
        logits = library(**{key: inputs[key] for key in inputs if family == "bert" or "type" not in key}).logits
        wanted = (logits.sigmoid() if "problem_type" in keys else logits.softmax(-1)).detach()
        for model in and_its_export(tmp_path) if given is TEXTS else [tercet.load(tmp_path)]:
            np.testing.assert_allclose(model.predict_proba(given), wanted, atol=1e-5)


@pytest.mark.parametrize("saved_again", [False, True])
@pytest.mark.parametrize("keys", [{}, {"sbert_ce_default_activation_function": "torch.nn.modules.linear.Identity"}])
def test_a_cross_encoder_gives_the_scores_of_predict(keys, saved_again, tmp_path):
    tiny.save_checkpoint(folder := tmp_path / "old", "bert", CLASSIFIER, num_labels=1, **keys)
    library = CrossEncoder(str(folder), device="cpu")
    if saved_again:
        library.save(str(folder := tmp_path / "new"), create_model_card=False)
    for model in and_its_export(folder):
        np.testing.assert_allclose(model.predict(PAIRS), library.predict(PAIRS), atol=1e-4)


@pytest.mark.parametrize("file", ["tokenizer_config.json", "tokenizer.json"])
def test_a_model_that_cuts_on_the_left_keeps_the_end(file, tmp_path):
    tiny.save_checkpoint(tmp_path, "bert", CLASSIFIER, num_labels=1)
    cutting = {"direction": "Left", "max_length": tiny.LIMIT, "strategy": "LongestFirst", "stride": 0}
    update(tmp_path / file, **{"truncation": cutting} if file == "tokenizer.json" else {"truncation_side": "left"})
    library = CrossEncoder(str(tmp_path), device="cpu")
    assert library.tokenizer.truncation_side == "left"
    for model in and_its_export(tmp_path):
        np.testing.assert_allclose(model.predict(PAIRS), library.predict(PAIRS), atol=1e-5)


def test_training_and_its_export_go_on_keeping_the_end(fit, tmp_path):
    folder = tmp_path / "start"
    names = dict(enumerate(tiny.WORDS))
    tiny.save_checkpoint(folder, "bert", CLASSIFIER, id2label=names)
    update(folder / "tokenizer_config.json", truncation_side="left")
    rows = tiny.reviews(40)
    model = fit(rows, text="text", label="label", model=str(folder), max_length=8, max_steps=2)
    assert model.task().truncate == "end"
    assert tercet.export(model, "transformers", tmp_path / "export", data=rows).tasks["label"].same == 1


@pytest.mark.parametrize(
    ("name", "after"), [("dot", []), ("euclidean", []), ("manhattan", []), ("euclidean", ["Normalize"])]
)
def test_another_similarity_than_the_cosine_gives_vectors_but_no_scores(name, after, tmp_path):
    tiny.save_sentence_model(tmp_path, after=after, similarity_fn_name=name)
    model = tercet.load(tmp_path)
    wanted = SentenceTransformer(str(tmp_path), device="cpu").encode(TEXTS)
    np.testing.assert_allclose(model.embed(TEXTS), wanted, atol=1e-4)
    for use in (lambda: model.predict(PAIRS), lambda: tercet.match(model, TEXTS, TEXTS)):
        with pytest.raises(TercetError, match=name):
            use()
    assert planned(tmp_path, CLASSES).tasks


def test_the_dot_product_of_normalised_vectors_is_followed(tmp_path):
    tiny.save_sentence_model(tmp_path, after=["Normalize"], similarity_fn_name="dot")
    library = SentenceTransformer(str(tmp_path), device="cpu")
    wanted = library.similarity_pairwise(*(library.encode(list(side)) for side in zip(*PAIRS, strict=True)))
    np.testing.assert_allclose(tercet.load(tmp_path).predict(PAIRS), wanted, atol=1e-4)


def test_another_kind_of_head_is_refused_by_name(tmp_path):
    tiny.save_checkpoint(tmp_path, "bert", "AutoModelForTokenClassification")
    with pytest.raises(TercetError, match="BertForTokenClassification"):
        tercet.load(tmp_path)


ADDED = {str(len(tiny.VOCABULARY)): {"content": "zork", "normalized": True, "special": False}}


@pytest.mark.parametrize("bare", [False, True])
@pytest.mark.parametrize("keys", [{"do_lower_case": False}, {"strip_accents": False}, {"added_tokens_decoder": ADDED}])
def test_the_tokenizers_settings_overrule_its_file(keys, bare, tmp_path):
    tiny.save_checkpoint(tmp_path)
    update(tmp_path / "tokenizer_config.json", **keys)
    if bare:
        (tmp_path / "tokenizer.json").unlink()
        (tmp_path / "vocab.txt").write_text("\n".join(tiny.VOCABULARY))
    text = "Good café, ZORK [SEP] zork"
    wanted = transformers.AutoTokenizer.from_pretrained(tmp_path)(text).input_ids
    assert published(str(tmp_path)).tokenizer().encode(text).ids == wanted


def test_modernbert_without_a_local_base_takes_that_of_transformers(tmp_path):
    tiny.save_checkpoint(tmp_path, "modernbert")
    config = json.loads((tmp_path / "config.json").read_text())
    del config["rope_parameters"]
    (tmp_path / "config.json").write_text(json.dumps(config | {"global_rope_theta": 20.0}))
    ids = torch.tensor([tiny.tokenizer().encode(TEXTS[1][:90]).ids])
    wanted = transformers.AutoModel.from_pretrained(tmp_path)(ids)[0].mean(1).detach()
    found = tercet.Model(trained(tmp_path, CLASSES, freeze=True, max_steps=1)).embed([TEXTS[1][:90]])
    np.testing.assert_allclose(found, wanted, atol=1e-5)


@pytest.mark.parametrize(
    ("family", "keys", "refused"),
    [
        ("deberta", {"relative_attention": True, "pos_att_type": ["c2p", "p2c"]}, False),
        ("longformer", {"attention_window": 8}, True),
        ("convbert", {"embedding_size": 32}, True),
        ("nomic_bert", {}, False),
    ],
)
def test_a_padded_fallback_is_right_or_refused(family, keys, refused, tmp_path):
    library = tiny.save_checkpoint(tmp_path, family, **keys)
    if refused:
        with pytest.raises(TercetError, match=family):
            trained(tmp_path, CLASSES, max_steps=1)
        return
    model = tercet.Model(trained(tmp_path, CLASSES, max_steps=1, learning_rate=1e-9, precision="bf16"))
    wanted = [library(torch.tensor([tiny.tokenizer().encode(text).ids]))[0][0].mean(0).detach() for text in TEXTS[::2]]
    np.testing.assert_allclose(model.embed(TEXTS[::2]), torch.stack(wanted), atol=1e-4)
