"""`tercet predict`, against the model's own Python methods."""

import csv
import io
import json
import re
import sys

import numpy as np
import openpyxl
import pyarrow.parquet as pq
import pytest
import tiny

import tercet

TEXTS = [row["text"] for row in tiny.reviews(12, seed=5)]
PAIRS = [(row["first"], row["second"]) for row in tiny.pairs(6, seed=5)]


def save(path, header, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
    return path


def parsed(text):
    header, *rows = csv.reader(io.StringIO(text, newline=""))
    return dict(zip(header, map(list, zip(*rows, strict=True)), strict=True))


@pytest.fixture
def texts(tmp_path):
    return save(tmp_path / "texts.csv", ["id", "text"], [[f"{n:03}", text] for n, text in enumerate(TEXTS)])


@pytest.fixture
def pairs(tmp_path):
    return save(tmp_path / "pairs.csv", ["id", "first", "second"], [[f"p{n}", *pair] for n, pair in enumerate(PAIRS)])


def test_every_row_and_column_comes_back_with_its_answer(cli, classes_run, tmp_path, monkeypatch):
    monkeypatch.setattr("tercet.tables.delimited.BLOCK", 20)
    texts = [TEXTS[0], "null", "", "  ", 'good, "great"\r\ncafé', *TEXTS[1:]]
    path = save(tmp_path / "in.csv", ["", "text", "note"], [[f"{n:03}", text, "1.10"] for n, text in enumerate(texts)])
    result = cli("predict", classes_run, path)
    table, model = parsed(result.out), tercet.load(classes_run)
    assert list(table) == ["", "text", "note", "label_prediction", "label_confidence"]
    assert (table[""][7], table["text"], set(table["note"])) == ("007", texts, {"1.10"})
    assert table["label_prediction"] == [label or "" for label in model.predict(texts)]
    confidence = [float(cell or "nan") for cell in table["label_confidence"]]
    np.testing.assert_allclose(confidence, model.predict_proba(texts).max(axis=1), atol=1e-5)
    assert "no prediction, in 2 rows" in result.err


def test_scores_have_seven_digits_and_half_a_pair_has_none(cli, scores_run, tmp_path):
    path = save(tmp_path / "in.csv", ["first", "second"], [*PAIRS, ("good", "")])
    table = parsed(cli("predict", scores_run, path).out)
    *scores, missing = table["score_prediction"]
    assert (list(table), missing) == (["first", "second", "score_prediction"], "")
    assert all(len(re.sub(r"\D", "", score).lstrip("0")) == 7 for score in scores)
    np.testing.assert_allclose(list(map(float, scores)), tercet.load(scores_run).predict(PAIRS), atol=1e-5)


def test_several_labels_are_joined(cli, labels_run, texts):
    table = parsed(cli("predict", labels_run, texts).out)
    assert list(table) == ["id", "text", "tags_prediction"]
    assert table["tags_prediction"] == ["|".join(tags) for tags in tercet.load(labels_run).predict(TEXTS)]
    unsure = parsed(cli("predict", labels_run, texts, "--min-confidence", 1).out)
    assert set(unsure["tags_prediction"]) == {""} and all(unsure["tags_confidence"])


def test_unsure_rows_are_left_empty_beside_their_best_guesses(cli, classes_run, texts):
    model = tercet.load(classes_run)
    probs = model.predict_proba(TEXTS)
    best = np.sort(probs.max(axis=1))
    result = cli("predict", classes_run, texts, "--top-k", 9, "--min-confidence", (best[3] + best[4]) / 2)
    table = parsed(result.out)
    assert [not cell for cell in table["label_prediction"]] == (probs.max(axis=1) <= best[3]).tolist()
    for rank, index in enumerate(np.argsort(-probs).T, 1):
        assert table[f"label_top{rank}"] == [model.labels()[one] for one in index]
        found = np.array(table[f"label_top{rank}_confidence"], float)
        np.testing.assert_allclose(found, probs[np.arange(12), index], atol=1e-5)
    assert "label_top4" not in table and "4 rows under" in result.err


def test_out_may_be_the_input_and_no_column_is_overwritten(cli, classes_run, texts):
    texts.chmod(0o600)
    for _ in range(2):
        assert cli("predict", classes_run, texts, "--out", texts).out == ""
    table = parsed(texts.read_text())
    assert list(table)[2:] == ["label_prediction", "label_confidence", "label_prediction_2", "label_confidence_2"]
    assert (table["text"], table["label_prediction"]) == (TEXTS, table["label_prediction_2"])
    assert [path.stat().st_mode & 0o777 for path in texts.parent.iterdir()] == [0o600] * 3  # with both originals


def test_a_workbook_is_kept_when_it_is_its_own_output(cli, classes_run, tmp_path):
    book = openpyxl.Workbook()
    for row in [["n", "text"], *enumerate(TEXTS)]:
        book.active.append(row)
    book.create_sheet("Notes").append(["Keep me."])
    book.save(path := tmp_path / "book.xlsx")
    before = path.read_bytes()
    assert "book.original.xlsx" in cli("predict", classes_run, path, "--out", path).err
    assert (tmp_path / "book.original.xlsx").read_bytes() == before
    number, text, label, confidence = list(openpyxl.load_workbook(path).active.values)[2]
    assert (number, text, [label], type(confidence) is str) == (
        1,
        TEXTS[1],
        tercet.load(classes_run).predict([text]),
        False,
    )


def test_a_failure_half_way_leaves_the_input_whole(cli, classes_run, tmp_path):
    path = tmp_path / "rows.jsonl"
    path.write_text(json.dumps({"text": "good"}) + "\n" + json.dumps({"text": "good", "note": "x" * 40_000}))
    (out := tmp_path / "out.xlsx").write_bytes(b"earlier")
    assert cli("predict", classes_run, path, "--out", out).code == 2
    assert (out.read_bytes(), len(list(tmp_path.iterdir()))) == (b"earlier", 2)


def test_typed_formats_get_numbers_and_nulls(cli, classes_run, tmp_path):
    path = tmp_path / "in.jsonl"
    path.write_text('{"n": 1, "text": "good great soup"}\n{"n": null, "text": null}\n')
    cli("predict", classes_run, path, "--out", tmp_path / "out.parquet")
    cli("predict", classes_run, path, "--out", tmp_path / "out.json")
    for first, second in (
        pq.read_table(tmp_path / "out.parquet").to_pylist(),
        json.loads((tmp_path / "out.json").read_text()),
    ):
        assert (first["n"], type(first["label_confidence"])) == (1, float)
        assert (second["n"], second["label_prediction"], second["label_confidence"]) == (None, None, None)


def test_bare_lines_on_standard_input(cli, classes_run, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"Lovely, good soup.\n=good()\n")))
    assert parsed(cli("predict", classes_run, "-").out)["column 1"] == ["Lovely, good soup.", "'=good()"]


def test_a_text_under_another_name_is_taken_or_asked_for(cli, classes_run, tmp_path):
    one = save(tmp_path / "one.csv", ["id", "body"], enumerate(TEXTS))
    two = save(tmp_path / "two.csv", ["subject", "body"], zip(TEXTS[::-1], TEXTS, strict=True))
    result, expected = cli("predict", classes_run, one), tercet.load(classes_run).predict(TEXTS)
    assert "'body'" in result.err and parsed(result.out)["label_prediction"] == expected
    assert "--text" in cli("predict", classes_run, two).err
    assert parsed(cli("predict", classes_run, two, "--text", 2).out)["label_prediction"] == expected


def test_the_label_is_never_taken_for_a_missing_text(cli, scores_run, tmp_path):
    path = save(tmp_path / "in.csv", ["second", "score"], [(text, "1.5") for text in TEXTS])
    assert cli("predict", scores_run, path).code == 2


def test_a_header_alone_and_cut_rows(cli, classes_run, tmp_path):
    empty = cli("predict", classes_run, save(tmp_path / "a.csv", ["text"], []))
    assert (empty.code, empty.out) == (0, "text,label_prediction,label_confidence\n")
    long = cli("predict", classes_run, save(tmp_path / "b.csv", ["text"], [["good " * 99], ["bad"]]))
    assert "1 of 2 inputs were cut at" in long.err


def test_each_task_whose_texts_are_there_is_predicted(cli, multitask_run, texts, pairs):
    assert list(parsed(cli("predict", multitask_run, texts).out))[2:] == [
        "sentiment_prediction",
        "sentiment_confidence",
    ]
    both = list(parsed(cli("predict", multitask_run, pairs).out))[3:]
    assert both == ["paraphrase_prediction", "paraphrase_confidence", "similarity_prediction"]


@pytest.mark.parametrize(
    ("task", "title"), [("sentiment", "Sentiment"), ("paraphrase", "Is_Paraphrase"), ("similarity", "Similiary")]
)
def test_the_course_format(cli, multitask_run, texts, pairs, task, title):
    path = texts if task == "sentiment" else pairs
    table = parsed(cli("predict", multitask_run, path, "--task", task).out)
    rows = [f"{name} , {value} " for name, value in zip(table["id"], table[f"{task}_prediction"], strict=True)]
    lines = cli("predict", multitask_run, path, "--task", task, "--format", "course").out.split("\n")
    assert lines == [f"id \t Predicted_{title} ", *rows, ""]


def test_the_course_format_says_that_a_row_has_no_value(cli, classes_run, tmp_path):
    path = save(tmp_path / "in.csv", ["id", "text"], [["a", TEXTS[0]], ["b", ""], ["c", TEXTS[1]]])
    result = cli("predict", classes_run, path, "--format", "course")
    assert result.out.split("\n")[2] == "b ,  "
    assert "no text, and so no prediction, in 1 row" in result.err


@pytest.mark.parametrize(
    ("words", "remedy"),
    [
        (["--format", "course"], "Give --task"),
        (["--task", "similarty"], "Did you mean 'similarity'"),
        (["--task", "similarity", "--top-k", "2"], "Leave out --top-k"),
        (["--out", "predictions.doc"], ".csv"),
        (["--text", "frist", "--text", "second"], "Did you mean 'first'"),
    ],
)
def test_a_mistake_gets_one_message(cli, multitask_run, pairs, words, remedy):
    result = cli("predict", multitask_run, pairs, *words)
    assert (result.code, result.out) == (2, "")
    assert remedy in result.err
