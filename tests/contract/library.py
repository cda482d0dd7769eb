"""The uses of a run from Python. The other interfaces are compared with these."""

import json
import pickle
import shutil

import numpy as np
import pyarrow as pa
import pytest
import tiny
from scipy.stats import pearsonr

import tercet
from contract.case import assert_close, use
from contract.kinds import TRAINING_ROWS


@use("load")
def load(case):
    case.assert_answers_alike(case.call(tercet.load, case.run))
    if case.kind.copy_of:
        case.assert_answers_alike(case.store.model(case.kind.copy_of))


@use("model.predict")
def predict(case):
    answers = case.call(case.model.predict, case.inputs, **case.task_key)
    every = case.model.predict(case.inputs, **case.task_key, answer_all=True)
    labels = case.model.labels(**case.task_key)
    assert len(answers) == len(every) == len(case.inputs)
    assert all(answer in (None, guess) for answer, guess in zip(answers, every, strict=True))
    assert answers[0] is not None
    assert (None in answers) == case.kind.abstains
    if case.task.answer == "class":
        assert set(every) <= set(labels)
    elif case.task.answer == "labels":
        assert all(isinstance(chosen, list) and set(chosen) <= set(labels) for chosen in every)
    else:
        assert labels == [] and np.isfinite(every).all() and np.ptp(every) > 0


@use("model.predict: rows alone")
def a_row_does_not_depend_on_its_neighbours(case):
    inputs = [*case.inputs[:4], overlong(case)]
    together = case.numbers(inputs=inputs)
    alone = np.concatenate([case.numbers(inputs=[row]) for row in inputs])
    np.testing.assert_allclose(alone, together, atol=1e-5)
    np.testing.assert_allclose(case.numbers(inputs=inputs[::-1])[::-1], together, atol=1e-5)


@use("model.predict: odd inputs")
def every_input_gets_an_answer_or_a_reason(case):
    def answers(inputs):
        return case.call(case.model.predict, inputs, **case.task_key)

    first, second = case.inputs[:2]
    blanks = [("", "a"), ("a", None), None, (" ", " ")] if case.task.reads_pairs else ["", "  ", None, float("nan")]
    if case.task.features:
        blanks = list(map(case.task.row_of, blanks))
    assert answers([*blanks, first]) == [None, None, None, None, *answers([first])]
    assert answers([]) == []

    table = [case.labelled[0], dict.fromkeys(case.labelled[0], ""), case.labelled[1]]
    first, _, second = case.task.inputs(table)
    assert answers(table) == answers([first, blanks[2], second])

    assert len(answers([first, second, overlong(case)])) == 3
    read_whole = case.model.task(case.task_key.get("task")).truncate == "none"
    assert (f"1 of 3 inputs were cut at {tiny.LIMIT} tokens" in case.printed.err) != read_whole

    with pytest.raises(tercet.TercetError, match="a list of"):
        case.model.predict("one text", **case.task_key)


@use("model.predict: the other shape")
def a_published_head_reads_texts_and_pairs(case):
    """A trained run reads only what it was trained on. One of two fields takes the two texts for those."""
    inputs = case.texts if case.task.reads_pairs else [(text, "good") for text in case.texts]
    assert len(case.call(case.model.predict, inputs, **case.task_key)) == len(inputs)


def overlong(case):
    text = "good " * 500
    if case.task.features:
        return case.task.row_of(text)
    return (text, "bad") if case.task.reads_pairs else text


@use("model.predict_proba")
def predict_proba(case):
    blank = case.task.row_of(None) if case.task.features else None
    found = case.call(case.model.predict_proba, [*case.inputs, blank], **case.task_key)
    labels = case.model.labels(**case.task_key)
    answers = case.model.predict(case.inputs, **case.task_key, answer_all=True)
    probabilities = found[:-1]
    assert found.shape == (len(case.inputs) + 1, len(labels))
    assert np.isnan(found[-1]).all()
    assert ((probabilities >= 0) & (probabilities <= 1)).all()
    if case.task.answer == "class":
        assert_close(probabilities.sum(axis=1), np.ones(len(answers)))
        assert [labels[place] for place in probabilities.argmax(axis=1)] == answers
        return
    for label, column in zip(labels, probabilities.T, strict=True):  # each label has a threshold of its own
        chosen = np.array([label in answer for answer in answers])
        assert column[chosen].min(initial=1) >= column[~chosen].max(initial=0)


@use("model.embed")
def embed(case):
    vectors = case.call(case.model.embed, [*case.texts, " "], **case.task_key)
    assert vectors.shape == (len(case.texts) + 1, case.kind.width) and vectors.dtype == np.float32
    assert not vectors[-1].any()
    assert len(np.unique(vectors, axis=0)) == len(vectors)
    assert_close(case.model.embed(case.texts[3:4], **case.task_key), vectors[3:4])


@use("model.evaluate")
def evaluate(case):
    result = case.call(case.model.evaluate, case.labelled, **case.task_key).tasks[case.task.name]
    metric, wanted = scored_by_hand(case)
    assert result.rows == len(case.labelled)
    assert result.metrics[metric] == pytest.approx(wanted, abs=1e-4)
    if case.kind.learnt:
        assert result.metrics[result.metric] > result.baseline[result.metric] + 0.15


def scored_by_hand(case):
    """A metric's name, and its value on the labelled rows, from the answers that users get."""
    if case.task.answer == "ranking":
        queries, answers = zip(*case.task.inputs(case.labelled), strict=True)
        hits = tercet.match(case.model, list(queries), list(answers)).to_pylist()
        return "mrr@10", sum(1 / hit["rank"] for hit in hits if hit["row_1"] == hit["row_2"]) / len(queries)
    truths = [row[case.task.label] for row in case.labelled]
    answers = case.model.predict(case.task.inputs(case.labelled), **case.task_key, answer_all=True)
    if case.task.answer == "score":
        return "pearson", pearsonr(answers, truths).statistic
    if case.task.answer == "class":
        return "accuracy", np.mean(np.array(answers) == np.array(truths))
    given = {(row, label) for row, truth in enumerate(truths) for label in truth.split("|")}
    chosen = {(row, label) for row, answer in enumerate(answers) for label in answer}
    return "micro_f1", 2 * len(given & chosen) / (len(given) + len(chosen))


@use("pickle")
def a_pickle_answers_alike(case):
    case.assert_answers_alike(pickle.loads(case.call(pickle.dumps, case.model)))


@use("pickle: without the folder")
def a_pickle_needs_no_folder(case):
    moved = shutil.copytree(case.run, case.folder / "moved")
    pickled = case.call(pickle.dumps, tercet.load(moved))
    shutil.rmtree(moved)
    model = pickle.loads(pickled)
    case.assert_answers_alike(model)
    pickle.loads(pickle.dumps(model)).save(case.folder / "copy")
    case.assert_answers_alike(tercet.load(case.folder / "copy"))


@use("BatchPredictor")
def batches(case):
    predict = case.call(tercet.BatchPredictor, case.model, **case.task_key)
    names = predict.columns
    rows = [dict(zip(names, row.values(), strict=True)) for row in case.rows]
    null = dict.fromkeys(names)
    found = predict.answers(pa.Table.from_pylist([null, *rows]))
    assert found.schema == predict.schema == predict.answers(pa.Table.from_pylist([null])).schema
    assert found.to_pylist()[0] == dict.fromkeys(found.column_names)
    case.assert_column_of_answers(found[f"{case.task.name}_prediction"].to_pylist()[1:])


@use("model.save")
def save(case):
    case.call(case.model.save, case.folder / "copy")
    case.assert_answers_alike(tercet.load(case.folder / "copy"))
    for folder in case.folder / "copy", case.run:
        assert_no_pickle_and_no_text(case, folder)


def assert_no_pickle_and_no_text(case, folder):
    files = [file for file in folder.rglob("*") if file.is_file()]
    assert {file.suffix for file in files} <= {".json", ".jsonl", ".safetensors", ".md", ".onnx"}
    content = b"".join(file.read_bytes() for file in files)
    for row in case.task.rows(TRAINING_ROWS, seed=0):
        assert case.task.text_of(row).encode() not in content
    for log in folder.glob("log.jsonl"):
        events = [json.loads(line)["event"] for line in log.read_text().splitlines()]
        assert events[0] == "begin" and "epoch" in events and events[-1] == "end"
