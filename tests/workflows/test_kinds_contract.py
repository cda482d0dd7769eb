"""What holds for a trained model of every kind."""

import json

import numpy as np
import pytest
import tiny

import tercet

TEXTS = [row["text"] for row in tiny.reviews(12, seed=5)] + ["good " * 5000]
PAIRS = [(row["first"], row["second"]) for row in tiny.pairs(12, seed=5)] + [("good " * 5000, "bad")]
CASES = {
    "classes": ("classes_run", None, TEXTS, tiny.reviews(60, seed=9)),
    "labels": ("labels_run", None, TEXTS, tiny.reviews(60, seed=9)),
    "scores": ("scores_run", None, PAIRS, tiny.pairs(60, seed=9)),
    "pair classes": ("multitask_run", "paraphrase", PAIRS, tiny.pairs(60, seed=9)),
}


@pytest.fixture(params=CASES)
def case(request):
    fixture, task, inputs, rows = CASES[request.param]
    model = tercet.load(request.getfixturevalue(fixture))
    return model, model.task(task), inputs, rows


def numbers(model, task, inputs):
    return np.array((model.predict if task.type.name == "regression" else model.predict_proba)(inputs, task.name))


def test_it_learns(case):
    model, task, _, rows = case
    result = model.evaluate(rows, task.name).tasks[task.name]
    assert result.rows == len(rows)
    assert result.metrics[task.metric] > result.baseline[task.metric] + 0.15


def test_a_row_does_not_depend_on_its_neighbours(case):
    model, task, inputs, _ = case
    together = numbers(model, task, inputs)
    np.testing.assert_allclose(np.concatenate([numbers(model, task, [row]) for row in inputs]), together, atol=1e-5)
    np.testing.assert_allclose(numbers(model, task, inputs[::-1])[::-1], together, atol=1e-5)


def test_long_rows_are_cut_at_the_encoders_limit_and_counted(case, capsys):
    model, task, inputs, _ = case
    model.predict(inputs, task.name)
    assert f"1 of 13 inputs were cut at {tiny.LIMIT} tokens" in capsys.readouterr().err


def test_every_input_row_gets_an_answer(case):
    model, task, inputs, _ = case
    blanks = ["", "  ", None, float("nan")] if len(task.text) == 1 else [("", "a"), ("a", None), None, (" ", " ")]
    assert model.predict([*blanks, inputs[0]], task.name) == [None] * 4 + model.predict(inputs[:1], task.name)
    assert model.predict([], task.name) == []


def test_a_table_can_stand_for_its_texts(case):
    model, task, _, rows = case
    inputs = [row["text"] if len(task.text) == 1 else (row["first"], row["second"]) for row in rows[:3]]
    blank = dict.fromkeys(rows[0], "")
    assert model.predict([rows[0], blank, *rows[1:3]], task.name) == model.predict(
        [inputs[0], None, *inputs[1:]], task.name
    )


def test_the_wrong_shape_of_input_is_refused(case):
    model, task, _, _ = case
    for wrong in ("one text", PAIRS if len(task.text) == 1 else TEXTS):
        with pytest.raises(tercet.TercetError, match="a list of"):
            model.predict(wrong, task.name)


def test_the_folder_holds_no_pickle_and_no_text(case, tables):
    model, *_ = case
    files = list(model.run.folder.iterdir())
    assert {file.suffix for file in files} <= {".json", ".jsonl", ".safetensors", ".md"}
    content = b"".join(file.read_bytes() for file in files)
    assert not any(row["text"].encode() in content for row in tiny.reviews())
    assert not any(row["first"].encode() in content for row in tiny.pairs() + tiny.pairs(seed=1))
    events = [json.loads(line)["event"] for line in (model.run.folder / "log.jsonl").read_text().splitlines()]
    assert events.count("epoch") >= tiny.QUICK["epochs"]
