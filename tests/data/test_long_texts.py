import numpy as np
import pytest
import tiny
from harness import CLASSES, SCORES, planned
from sentence_transformers import SentenceTransformer

import tercet
from tercet.data.inputs import Inputs
from tercet.data.tokens import Tokenise, Tokenization


def long_rows(count, seed):
    """The words that tell the class come last."""
    return [row | {"text": "the " * 30 + row["text"]} for row in tiny.reviews(count, seed)]


@pytest.mark.parametrize("limit", [8, 13])
def test_ends_drops_the_middle_of_a_long_text_and_nothing_of_a_short_one(limit):
    texts = [row["text"] for row in tiny.reviews(30)] + ["good " + "the " * 5000 + "bad"]
    tokens = Tokenise(tiny.tokenizer())(Inputs.of(texts), Tokenization(limit, truncate="ends"))
    whole = [encoding.ids for encoding in tiny.tokenizer().encode_batch(texts)]
    wanted = [ids if len(ids) <= limit else ids[: limit // 2] + ids[limit // 2 - limit :] for ids in whole]
    assert [ids.tolist() for ids in np.split(tokens.ids, tokens.offsets[1:-1])] == wanted
    assert tokens.truncated.tolist() == [len(ids) > limit for ids in whole] and not tokens.truncated.all()


def test_ends_is_the_default_for_long_single_texts_of_a_new_head(checkpoint, classes_run):
    def truncate(model, *tables, **keys):
        return planned(model, *tables, max_length=24, **keys).tasks[0].settings.truncate

    long = CLASSES | {"train": long_rows(48, 0)}
    assert truncate(checkpoint, long) == "ends"
    assert truncate(checkpoint, train={"text": [r["text"] for r in long["train"]]}, classes=list(tiny.WORDS)) == "ends"
    assert truncate(checkpoint, CLASSES) == truncate(classes_run, long) == truncate(checkpoint, SCORES) == "start"
    with pytest.raises(tercet.TercetError, match="for single texts"):
        truncate(checkpoint, SCORES, truncate="ends")


def test_texts_are_read_whole_where_many_are_too_long_and_nobody_asked_for_a_cut(checkpoint, classes_run):
    def table(share):
        rows = tiny.reviews(48)
        long = int(share * len(rows))
        return [row | {"text": "the " * tiny.LIMIT + row["text"]} for row in rows[:long]] + rows[long:]

    def reading(share, model=checkpoint, **keys):
        settings = planned(model, CLASSES | {"train": table(share)}, **keys).tasks[0].settings
        return settings.truncate, bool(settings.words)

    assert [reading(share) for share in (0, 0.05, 0.3, 1)] == [
        ("start", False),
        ("ends", False),
        ("ends", True),
        ("none", True),
    ]
    assert reading(1, words=False) == ("none", False)
    assert reading(1, max_length=tiny.LIMIT) == ("ends", True)
    assert reading(1, truncate="start") == reading(1, classes_run) == ("start", False)
    for share, cut in [(0.25, 12), (1, 0)]:
        found = tercet.check(table(share), text="text", label="label", model=checkpoint, baselines=False)
        assert found["tasks"]["label"]["cut"]["rows"] == cut


def test_an_export_keeps_both_ends_or_says_that_it_cannot(fit, tmp_path, capsys):
    tiny.write_csv(tmp_path / "long.csv", long_rows(160, 0))
    model, rows = fit(tmp_path / "long.csv", text="text", label="label", max_length=24), long_rows(30, 1)
    tercet.export(model, to="onnx", out=tmp_path / "onnx")
    answers = tercet.load(tmp_path / "onnx").predict([row["text"] for row in rows])
    assert np.mean(np.array(answers) == [row["label"] for row in rows]) > 0.8
    assert "start alone" not in capsys.readouterr().err
    model = fit(tmp_path / "long.csv", text="text", label="label", max_length=24, pooling="cls")
    done = tercet.export(model, to="sentence-transformers", out=tmp_path / "hub", data=rows)
    assert "start alone" in capsys.readouterr().err
    texts = [row["text"] for row in rows]
    theirs = SentenceTransformer(str(done.folder), device="cpu").encode(texts).argmax(axis=1)
    same = np.mean(np.array(model.labels())[theirs] == model.predict(texts))
    assert done.tasks["label"].same == pytest.approx(same) and same < 0.8
    assert done.tasks["label"].run_score == pytest.approx(model.evaluate(rows).metrics[model.task().metric])
