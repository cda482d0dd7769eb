"""The package's own names, and what a model can do from Python."""

import ast
import csv
import gc
import io
import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import tiny

import tercet
from tercet.sklearn import TextClassifier

REVIEWS = tiny.reviews(40, seed=5)
TEXTS = [row["text"] for row in REVIEWS]
BRIEF = {"max_steps": 2, "probe": False, "refit": False}


@pytest.fixture(scope="module")
def in_memory(checkpoint):
    rows = tiny.reviews()
    estimator = TextClassifier(model=checkpoint, **tiny.QUICK)
    return estimator.fit([row["text"] for row in rows], [row["label"] for row in rows]).model_


def test_every_name_is_seen_by_dir_and_by_type_checkers():
    stub = ast.parse(Path(tercet.__file__).with_suffix(".pyi").read_text())
    declared = {node.names[0].asname: node.module for node in stub.body if isinstance(node, ast.ImportFrom)}
    assert {"check", "match", "report", "export"} < declared.keys() <= set(dir(tercet))
    assert declared == {name: getattr(tercet, name).__module__ for name in tercet.__all__}


def test_check_gives_what_the_command_prints(cli, tables, checkpoint, capsys):
    found = tercet.check(tables / "classes.csv", model=checkpoint)
    assert capsys.readouterr().out == ""
    assert found == json.loads(cli("check", tables / "classes.csv", "--model", checkpoint, "--json").out)
    assert tercet.check(REVIEWS, label="label", model=checkpoint, baselines=False)["tasks"]["label"]["rows"] == 40


@pytest.mark.parametrize("classes", [[0, 1], [False, True], [0.5, 1.5], ["0", "a"]])
def test_labels_have_the_type_of_predictions(fit, classes):
    rows = [{"text": text, "label": classes[place % 2]} for place, text in enumerate(TEXTS)]
    model = fit(rows, label="label:classification", **BRIEF)
    assert [(label, type(label)) for label in model.labels()] == [(label, type(label)) for label in classes]
    assert model.predict(TEXTS) == [model.labels()[best] for best in model.predict_proba(TEXTS).argmax(axis=1)]


@pytest.mark.parametrize(("run", "task"), [("classes_run", "label"), ("labels_run", "tags")])
def test_predict_ranks_and_abstains_as_the_command_does(request, cli, tmp_path, run, task):
    model = tercet.load(request.getfixturevalue(run))
    probs, plain = model.predict_proba(TEXTS), model.predict(TEXTS)
    tiny.write_csv(tmp_path / "new.csv", REVIEWS, ["text"])
    threshold = float(np.median(np.maximum(probs, 1 - probs).min(axis=1) if task == "tags" else probs.max(axis=1)))
    printed = cli("predict", model.run.folder, tmp_path / "new.csv", "--min-confidence", threshold + 1e-6).out
    unsure = [float(row[f"{task}_confidence"]) < threshold + 1e-6 for row in csv.DictReader(io.StringIO(printed))]
    assert 0 < sum(unsure) < len(TEXTS)
    expected = [None if abstains else answer for answer, abstains in zip(plain, unsure, strict=True)]
    assert model.predict(TEXTS, min_confidence=threshold + 1e-6) == expected

    blank, *ranked = model.predict([" ", *TEXTS], top_k=2)
    assert blank is None
    for answer, row in zip(ranked, probs, strict=True):
        assert answer == [(model.labels()[i], pytest.approx(row[i], abs=1e-5)) for i in np.argsort(-row)[:2]]
    assert len(model.predict(TEXTS[:1], top_k=99)[0]) == len(model.labels())
    assert model.predict([], top_k=2, min_confidence=0.5) == []


def test_match_takes_a_class_in_its_own_type_and_names_a_bad_keyword(fit):
    rows = [{"a": row["first"], "b": row["second"], "label": place % 2} for place, row in enumerate(tiny.pairs(40))]
    model = fit(rows, text=["a", "b"], label="label", **BRIEF)
    zero, one = (tercet.match(model, TEXTS[:2], encoder="own", same=c)["score"][0].as_py() for c in model.labels())
    assert zero + one == pytest.approx(1)
    assert tercet.match(model, TEXTS[:2], encoder="own", same=None)["score"][0].as_py() == one
    with pytest.raises(tercet.TercetError, match="top_k"):
        tercet.match(model, TEXTS, topk=3)


def test_predict_refuses_options_that_mean_nothing(classes_run, scores_run):
    with pytest.raises(tercet.TercetError, match="no classes"):
        tercet.load(scores_run).predict([("a", "b")], top_k=2)
    for bad in ({"top_k": 0}, {"min_confidence": 90}):
        with pytest.raises(tercet.TercetError, match="must be"):
            tercet.load(classes_run).predict(TEXTS, **bad)


@pytest.mark.parametrize("held", ["folder", "memory", "export"])
def test_a_saved_model_is_a_whole_run(held, classes_run, in_memory, tmp_path):
    model = in_memory if held == "memory" else tercet.load(classes_run)
    if held == "export":
        model = tercet.load(tercet.export(model, out=tmp_path / "onnx").folder)
    model.save(tmp_path / "saved")
    again = tercet.load(tmp_path / "saved")
    np.testing.assert_array_equal(again.predict_proba(TEXTS), model.predict_proba(TEXTS))
    assert again.result.metrics == model.result.metrics
    assert "Fine-tuned with Tercet" in (tmp_path / "saved/README.md").read_text()


def test_saving_replaces_nothing_unasked(classes_run, in_memory, tmp_path):
    model = tercet.load(classes_run)
    (tmp_path / "README.md").write_text("mine")
    for target in (tmp_path, tmp_path / "README.md"):
        with pytest.raises(tercet.TercetError):
            model.save(target, overwrite=True)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("README.md", "mine")]

    in_memory.save(tmp_path / "run")
    with pytest.raises(tercet.TercetError, match="already holds a run"):
        model.save(tmp_path / "run")
    np.testing.assert_array_equal(tercet.load(tmp_path / "run").predict_proba(TEXTS), in_memory.predict_proba(TEXTS))
    model.save(tmp_path / "run", overwrite=True)
    tercet.load(tmp_path / "run").save(tmp_path / "run", overwrite=True)
    np.testing.assert_array_equal(tercet.load(tmp_path / "run").predict_proba(TEXTS), model.predict_proba(TEXTS))


def test_a_model_and_its_path_stand_for_each_other(classes_run, checkpoint, fit, tmp_path):
    model = tercet.load(classes_run)
    assert tercet.load(model) is model
    assert tercet.match(model, TEXTS, encoder=model).equals(tercet.match(classes_run, TEXTS, encoder=str(classes_run)))
    assert tercet.report(model, out=tmp_path / "page.html").page.is_file()
    one, other = (fit(REVIEWS, label="label", model=start, **BRIEF) for start in (model, classes_run))
    np.testing.assert_array_equal(one.predict_proba(TEXTS), other.predict_proba(TEXTS))
    student, _ = tercet.distill(model, model=checkpoint, out=tmp_path / "student", max_steps=2)
    assert student.labels() == model.labels()


def test_a_model_in_memory_stands_for_a_run(in_memory, fit, tmp_path):
    model = pickle.loads(pickle.dumps(in_memory))
    rows = [{"text": row["text"], model.task().label: row["label"]} for row in REVIEWS]
    assert fit(rows, model=model, **BRIEF).labels() == model.labels()
    assert tercet.report(model, rows, out=tmp_path / "page.html").page.is_file()
    assert tercet.load(tercet.export(model, out=tmp_path / "onnx", data=rows).folder).predict(TEXTS) == model.predict(
        TEXTS
    )
    for call in (tercet.export, tercet.report):
        with pytest.raises(tercet.TercetError, match="only in memory"):
            call(model)
    copy = Path(model)
    del model
    gc.collect()
    assert not copy.exists()


def test_a_frames_column_is_never_taken_for_the_text_unsaid(classes_run, capsys):
    model = tercet.load(classes_run)
    model.predict([{"text": "the soup was good", "n": 1}, {"text": "a bad and cold cake", "n": 2}])
    assert not capsys.readouterr().err
    model.predict([{"remark": "the soup was good", "n": 1}, {"remark": "a bad and cold cake", "n": 2}])
    assert "reading 'remark' in place of 'text'" in capsys.readouterr().err
