"""Finding a published model, and refusing one that cannot be used."""

import json
import shutil
from unittest import mock

import huggingface_hub
import numpy as np
import pytest
import tiny
from harness import CLASSES, planned, trained
from safetensors.numpy import load_file, save_file

from tercet import TercetError
from tercet.checkpoints.checkpoint import published
from tercet.checkpoints.language import foreign_share, shredded_share
from tercet.plan import start as encoder
from tercet.runs.callbacks import Callback

GERMAN = [row | {"text": f"Die Suppe schmeckte heute wieder {row['text'].split()[0]}"} for row in tiny.reviews(48)]


@pytest.fixture
def folder(checkpoint, tmp_path):
    return shutil.copytree(checkpoint, tmp_path / "model")


def update(path, **keys):
    path.write_text(json.dumps(json.loads(path.read_text()) | keys))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"architectures": ["GPT2LMHeadModel"]}, "is or has a decoder"),
        ({"architectures": ["LlamaForCausalLM"]}, "is or has a decoder"),
        ({"is_encoder_decoder": True}, "is or has a decoder"),
        ({"is_decoder": True}, "is or has a decoder"),
        ({"model_type": "gpt2", "architectures": ["GPT2Model"]}, "not a BERT-like encoder"),
        ({"auto_map": {"AutoModel": "own.Model"}}, "needs remote code"),
        ({"model_type": "unheard-of"}, "knows the model type"),
        ({"intermediate_size": 50}, "has the shape"),
    ],
)
def test_an_unfit_model_is_refused(keys, message, folder):
    update(folder / "config.json", **keys)
    with pytest.raises(TercetError, match=message):
        trained(folder, CLASSES)


def test_a_pickle_is_never_read(folder):
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    with pytest.raises(TercetError, match="pickle can run code.*save_pretrained"):
        trained(folder, CLASSES)


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json", "model.safetensors"])
def test_a_damaged_file_is_named(name, folder):
    (folder / name).write_bytes((folder / name).read_bytes()[:200])
    with pytest.raises(TercetError, match="damaged"):
        trained(folder, CLASSES)


def test_no_tensor_is_left_at_random(folder):
    weights = load_file(folder / "model.safetensors")
    del weights["encoder.layer.1.attention.self.key.bias"]
    save_file(weights, folder / "model.safetensors")
    with pytest.raises(TercetError, match="lacks the tensor encoder.layer.1.attention.self.key.bias"):
        trained(folder, CLASSES)


def test_fp16_shards_give_fp32_master_weights(tmp_path):
    model = tiny.save_checkpoint(tmp_path).half()
    (tmp_path / "model.safetensors").unlink()
    model.save_pretrained(tmp_path, max_shard_size="20KB")
    assert len(published(str(tmp_path)).weight_files()) > 1
    weights = trained(tmp_path, CLASSES, learning_rate=1e-6, max_steps=1).weights(0)
    assert {array.dtype for array in weights.values()} == {np.dtype("float32")}
    moved = np.abs(weights["encoder.norm.weight"] - model.embeddings.LayerNorm.weight.detach().numpy())
    assert moved.min() > 0 and moved.max() < 1e-5  # far below what fp16 can hold


def test_the_limit_is_the_position_tables_whatever_the_tokenizer_states(folder):
    update(folder / "tokenizer_config.json", model_max_length=1e30)
    tokenizer = tiny.tokenizer()
    tokenizer.enable_truncation(9)
    tokenizer.enable_padding(length=9)
    tokenizer.save(str(folder / "tokenizer.json"))
    found = published(str(folder))
    assert found.max_length == tiny.LIMIT
    assert [len(found.tokenizer().encode("good " * count)) for count in (1, 20)] == [3, 22]


def test_a_bare_vocabulary_reads_as_the_tokenizer_did(folder):
    wanted = published(str(folder)).tokenizer().encode("Good Café!", "bad")
    (folder / "tokenizer.json").unlink()
    (folder / "vocab.txt").write_text("\n".join(tiny.VOCABULARY))
    found = published(str(folder)).tokenizer().encode("Good Café!", "bad")
    assert (found.ids, found.type_ids) == (wanted.ids, wanted.type_ids)


def test_a_sentence_models_pooling_is_the_default(folder):
    (folder / "modules.json").write_text('[{"path": "1_Pooling", "type": "sentence_transformers.models.Pooling"}]')
    (folder / "1_Pooling").mkdir()
    (folder / "1_Pooling" / "config.json").write_text('{"pooling_mode_cls_token": true}')
    assert planned(folder, CLASSES).tasks[0].settings.pooling == "first"


def test_the_hubs_cache_serves_offline_and_a_failed_fetch_is_explained(checkpoint, tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(TercetError, match="Cannot fetch config.json of the model 'some/tiny'.*out of reach"):
        published("some/tiny")
    cached = tmp_path / "models--some--tiny"
    shutil.copytree(checkpoint, cached / "snapshots" / ("a" * 40))
    (cached / "refs").mkdir()
    (cached / "refs" / "main").write_text("a" * 40)
    with pytest.raises(TercetError, match="Cannot fetch modules.json.*out of reach"):
        published("some/tiny")
    (cached / ".no_exist" / ("a" * 40)).mkdir(parents=True)
    (cached / ".no_exist" / ("a" * 40) / "modules.json").touch()
    assert published("some/tiny").digest == published(checkpoint).digest
    with pytest.raises(TercetError, match="Cannot find config.json of the model './no/such/folder'"):
        published("./no/such/folder")
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", mock.Mock(side_effect=RuntimeError("cut off")))
    with pytest.raises(TercetError, match="Cannot fetch config.json of the model 'some/other': cut off"):
        published("some/other")


def test_shredded_texts_are_counted():
    texts = ["the soup was good", "Die Suppe war gut", "汤很好喝", "12 :-)", "good plot, quite a lovely Ende"]
    assert shredded_share(tiny.tokenizer(), texts) == 2 / 4


def test_english_titles_are_not_foreign_for_their_rare_words():
    titles = ["Firefighter", "Site Supervisor Operator", "Director of Solid Waste", "Journeyman - Mechanic", "soup"]
    assert shredded_share(tiny.tokenizer(), titles) == 4 / 5
    assert foreign_share(tiny.tokenizer(), titles) == 0
    german = ["Feuerwehrmann", "Leiter der Baustelle", "Geschäftsführerin für Abfall", "Mechaniker", "soup"]
    assert foreign_share(tiny.tokenizer(), german) == 4 / 5


@pytest.mark.parametrize("text", ["నా కార్డు ఎక్కడ", "किताबें पुरानी", "புத்தகம் எங்கே", "これはなんですか", "บัตรของฉัน"])
def test_a_text_of_another_script_is_shredded_whatever_its_marks(text):
    assert foreign_share(tiny.tokenizer(), [text]) == 1


@pytest.mark.parametrize(("rows", "named"), [(CLASSES["train"], False), (GERMAN, False), (GERMAN, True)])
def test_another_language_changes_the_default_and_only_warns_of_a_choice(rows, named, checkpoint, monkeypatch):
    asked, callback = [], mock.Mock(Callback())
    monkeypatch.setattr(encoder, "published", lambda name: asked.append(name) or published(checkpoint))
    planned(checkpoint, CLASSES, {"model": "chosen" if named else None}, train=rows, callback=callback)
    assert (asked[-1] == encoder.MULTILINGUAL) == (rows is GERMAN and not named)
    assert any(encoder.MULTILINGUAL in call.args[0] for call in callback.warn.call_args_list) == named
