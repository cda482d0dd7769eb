"""A rare class: the default decision, and promises of recall and precision through every way of using a model."""

import json
import random
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
import tiny
from servers import serving
from sklearn.metrics import precision_score, recall_score

import tercet
from tercet.runs.result import Result, TaskResult
from tercet.sklearn import TextClassifier


def posts(count, seed):
    """A third of the negative reviews are flagged, and a few others: no text is likelier flagged than not."""
    draw = random.Random(seed)
    return [
        {"text": row["text"], "flag": "bad" if draw.random() < (0.3 if row["label"] == "neg" else 0.005) else "fine"}
        for row in tiny.reviews(count, seed)
    ]


def columns(rows, label="flag"):
    return [row["text"] for row in rows], [row[label] for row in rows]


TEXTS, TRUTH = columns(posts(300, seed=3))
REVIEWS = tiny.reviews(400, seed=5)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("rare")


@pytest.fixture(scope="module")
def rare(checkpoint, folder):
    dev = tiny.write_csv(folder / "dev.csv", posts(200, seed=1))
    keys = tiny.QUICK | {"epochs": 2, "pooling": "cls", "learning_rate": 5e-3, "dev": dev}
    return tercet.train(posts(500, seed=0), model=checkpoint, out=folder / "run", **keys)


@pytest.fixture(scope="module")
def table(folder):
    return tiny.write_csv(folder / "posts.csv", posts(600, seed=2))


def copy(run, tmp_path):
    return shutil.copytree(run, tmp_path / "copy")


def by_the_example(folder, task, texts):
    example = runpy.run_path(Path(__file__).parents[2] / "examples" / "onnx_alone.py")
    return example["load"](folder, task)([[text] for text in texts])[0]


def test_the_default_decision_flags_a_rare_class_that_is_never_the_likelier(rare, tmp_path):
    assert (rare.predict_proba(TEXTS)[:, 0] < 0.5).all()
    answers = rare.predict(TEXTS)
    assert recall_score(TRUTH, answers, pos_label="bad") > 0.3
    assert [row[0][0] for row in rare.predict(TEXTS, top_k=1)] == answers
    assert rare.result.metrics == pytest.approx(rare.task().scores) and not rare.result.warnings()
    assert all(next(iter(epoch.dev["flag"])) == "macro_f1" for epoch in rare.run.manifest.members[0].history[0].epochs)
    assert by_the_example(tercet.export(rare, out=tmp_path / "onnx").folder, "flag", TEXTS) == answers

    from transformers import pipeline

    library = pipeline("text-classification", str(tercet.export(rare, "transformers", tmp_path / "library").folder))
    assert [answer["label"] for answer in library(TEXTS[:40])] == answers[:40]


def test_the_warning_blames_the_decision_or_the_few_rows_and_not_the_learning_rate():
    def warning(auc):
        classes = {"bad": {"rows": 4}, "fine": {"rows": 56}}
        scores = {"macro_f1": 0.48, "auc": auc}
        task = TaskResult(60, "macro_f1", scores, {"macro_f1": 0.48}, True, per_class=classes)
        return Result({"flag": task}).warnings()[0]

    assert "--min-recall" in warning(0.76) and "more rows of 'bad'" in warning(0.5)
    assert "learning_rate" not in warning(0.76) + warning(0.5)


def test_every_interface_keeps_a_promised_recall(rare, table, cli, tmp_path):
    run = copy(rare, tmp_path)
    done = cli("calibrate", run, table, "--min-recall", 0.85, "--class", "BAD")
    assert "recall is at least" in done.out and "constant" not in done.out
    model = tercet.load(run)
    answers = model.predict(TEXTS)
    threshold = model.task().rule.classes["bad"].threshold
    assert answers == np.where(model.predict_proba(TEXTS)[:, 0] >= threshold, "bad", "fine").tolist()
    assert recall_score(TRUTH, answers, pos_label="bad") >= 0.85 and answers != rare.predict(TEXTS)
    assert model.predict(TEXTS, answer_all=True) == answers
    assert model.result.metrics == rare.result.metrics

    new = tiny.write_csv(tmp_path / "new.csv", posts(300, seed=3))
    rows = json.loads(cli("predict", run, new, "--json").out)["rows"]
    assert [row["flag_prediction"] for row in rows] == answers
    scored = model.evaluate(new).tasks["flag"].rule
    assert scored["classes"]["bad"]["recall"] == pytest.approx(recall_score(TRUTH, answers, pos_label="bad"))
    with serving(model) as client:
        served = client.post("/", json={"inputs": TEXTS, "parameters": {"top_k": 1}}).json()
    assert [row[0]["label"] for row in served] == answers
    exported = tercet.export(model, out=tmp_path / "onnx").folder
    assert tercet.load(exported).predict(TEXTS) == by_the_example(exported, "flag", TEXTS) == answers

    int8 = tercet.export(model, out=tmp_path / "int8", int8=True)
    again = tercet.load(int8.folder)
    promise = again.task().rule.classes["bad"]
    assert "proven again" in int8.notes[-1] and promise.recall_bound >= 0.85 and promise.threshold != threshold
    assert by_the_example(int8.folder, "flag", TEXTS) == again.predict(TEXTS)


def test_a_promise_that_a_constant_meets_is_named_and_a_new_rule_replaces_the_old(rare, table, cli, tmp_path):
    run = copy(rare, tmp_path)
    assert "always answering 'fine'" in cli("calibrate", run, table, "--min-precision", 0.8, "--class", "fine").out
    done = cli("calibrate", run, table, "--accuracy", 0.7)
    assert "always answering 'fine'" in done.out and "replaces the rule for 80% precision of 'fine'" in done.err
    assert tercet.load(run).predict(TEXTS, answer_all=True) == rare.predict(TEXTS)


def test_what_is_unclear_or_cannot_be_proven_changes_nothing(rare, table, cli):
    before = (rare.run.folder / "run.json").read_bytes()
    cases = {
        "with --class NAME": ["--min-recall", 0.9],
        "has no class 'good'": ["--min-recall", 0.9, "--class", "good"],
        "Give --min-recall or --min-precision too": ["--class", "bad"],
        "--min-recall is a share": ["--min-recall", 90, "--class", "bad"],
        "at least 321 rows of that class": ["--min-recall", 0.99, "--class", "bad"],
        "These rows can prove --min-precision 0.": ["--min-precision", 0.8, "--class", "bad"],
        "At that recall, the precision is": ["--min-precision", 0.8, "--min-recall", 0.8, "--class", "bad"],
        "Leave out --accuracy": ["--min-precision", 0.8, "--accuracy", 0.9, "--class", "bad", "--class", "fine"],
    }
    for said, words in cases.items():
        done = cli("calibrate", rare.run.folder, table, *words)
        assert done.code == 2 and said in done.err, done.err
    assert (rare.run.folder / "run.json").read_bytes() == before


def test_with_a_precision_for_both_classes_the_rows_between_are_left(rare, tmp_path):
    model = tercet.load(copy(rare, tmp_path))
    texts = [row["text"] for row in tiny.reviews(600, seed=2)]
    # By the model's own order: the first third are bad, the last third fine, and those between are either.
    ranks = model.predict_proba(texts)[:, 1].argsort().argsort()
    is_bad = np.where(ranks // 200 == 1, ranks % 2, ranks < 200)
    rows = [{"text": text, "flag": "bad" if bad else "fine"} for text, bad in zip(texts, is_bad, strict=True)]
    rule = tercet.calibrate(model, rows, min_precision=0.85, classes=["fine", "bad"]).tasks["flag"]
    assert 0.7 < rule.share_answered < 0.95
    reached = model.predict_proba(TEXTS) >= [rule.thresholds["bad"], rule.thresholds["fine"]]
    assert model.predict(TEXTS) == [("bad" if bad else "fine" if fine else None) for bad, fine in reached]


def test_abstaining_never_takes_a_row_from_a_promised_class(classes_run, tmp_path):
    model = tercet.load(copy(classes_run, tmp_path))
    junk = [{"text": f"zq {number} ? {number * 7}", "label": "junk"} for number in range(100)]
    rows = [{"text": row["text"], "label": row["label"]} for row in REVIEWS] + junk
    texts, truth = columns(rows, "label")
    rule = tercet.calibrate(model, rows, accuracy=0.9, min_recall=0.8, classes=["neg", "pos"]).tasks["label"]
    answers = model.predict(texts)
    assert None in answers and rule.weight > 0 and rule.bound >= 0.9
    for answer, guess in zip(answers, model.predict(texts, answer_all=True), strict=True):
        assert answer == guess or (answer, guess) == (None, "mid")
    recalls = recall_score(truth, [answer or "" for answer in answers], labels=["neg", "pos"], average=None)
    assert (recalls >= 0.8).all()
    assert by_the_example(tercet.export(model).folder, "label", texts) == answers


def test_every_label_gets_a_promise_unless_it_has_too_few_rows(labels_run, tmp_path, capsys):
    model = tercet.load(copy(labels_run, tmp_path))
    scarce, *others = model.labels()
    rows = [row for place, row in enumerate(REVIEWS) if place < 20 or scarce not in row["tags"].split("|")]
    rule = tercet.calibrate(model, rows, min_recall=0.8).tasks["tags"]
    assert scarce not in rule.classes and "cannot prove 80% recall of" in capsys.readouterr().err
    texts, tags = columns(rows, "tags")
    answers = model.predict(texts)
    for label, promise in rule.classes.items():
        truth = [label in cell.split("|") for cell in tags]
        given = [label in answer for answer in answers]
        assert recall_score(truth, given) == pytest.approx(promise.recall, abs=0.02)
        assert precision_score(truth, given) == pytest.approx(promise.precision, abs=0.02)
    assert rule.classes and set(rule.classes) <= set(others)
    assert by_the_example(tercet.export(model).folder, "tags", texts) == answers


def test_neither_a_student_nor_a_continued_run_decides_by_the_old_thresholds(
    classes_run, checkpoint, fit, tables, tmp_path
):
    model = tercet.load(copy(classes_run, tmp_path))
    tercet.calibrate(model, REVIEWS, min_recall=0.5, classes="neg")
    student = tercet.distill(model, model=checkpoint, out=tmp_path / "student", **tiny.QUICK | {"epochs": 1})[0]
    continued = fit(tables / "classes.csv", model=model, max_steps=1)
    for own in (student, continued):
        likeliest = np.array(own.labels())[own.predict_proba(TEXTS).argmax(axis=1)]
        assert own.predict(TEXTS) == likeliest.tolist()
    assert str(tercet.load(continued.run.folder).task().inherited) == "50% recall of 'neg'"


def test_a_promise_counts_the_groups_of_training(fit, tmp_path):
    def rows(count, seed, senders):
        return [row | {"sender": f"{seed}-{place % senders}"} for place, row in enumerate(tiny.reviews(count, seed))]

    model = fit(rows(100, 0, senders=50), text="text", label="label", group="sender", max_steps=2)
    with pytest.raises(tercet.TercetError, match="rows in 10 groups cannot prove 90% recall"):
        tercet.calibrate(model, rows(300, 5, senders=10), min_recall=0.9, classes="neg")
    assert tercet.calibrate(model, rows(300, 5, senders=300), min_recall=0.9, classes="neg").tasks["label"].groups > 250


def test_an_estimator_keeps_a_promise_for_one_of_its_own_classes(checkpoint):
    def table(count, seed):
        texts, flags = columns(posts(count, seed))
        return texts, np.array(flags) == "bad"

    estimator = TextClassifier(checkpoint, **tiny.QUICK | {"epochs": 2}).fit(*table(500, seed=0))
    texts, truth = table(600, seed=2)
    assert estimator.predict(texts).any()
    answers = estimator.calibrate(texts, truth, min_recall=0.9, classes=True).predict(texts)
    assert answers.dtype == bool and recall_score(truth, answers) > 0.9 and answers.mean() < 0.9


@pytest.mark.parametrize("loss", ["cross-entropy", "bce"])
def test_the_thresholds_of_the_scored_model_fit_its_refit(fit, loss):
    rows = [
        {"text": row["text"], "label": "spam" if "awful" in row["text"] else "ok"} for row in tiny.reviews(120, seed=2)
    ]
    keys = {"epochs": 1, "probe": False, "learning_rate": 5e-4, "loss": loss, "metric": "macro_f1"}
    scored, saved = (fit(rows, refit=refit, **keys) for refit in (False, True))
    assert saved.task().type.thresholds == scored.task().type.thresholds != []
    new = [row["text"] for row in tiny.reviews(200, seed=3)]
    assert abs(saved.predict(new).count("spam") - scored.predict(new).count("spam")) < 20


def test_the_thresholds_of_several_labels_fit_the_refit_too(fit):
    words = ["awful", "great"]
    rows = [row | {"label": [word for word in words if word in row["text"]]} for row in tiny.reviews(120, seed=2)]
    keys = {"epochs": 1, "probe": False, "learning_rate": 5e-4, "text": "text", "label": "label:multilabel"}
    scored, saved = (fit(rows, refit=refit, **keys) for refit in (False, True))
    new = [row["text"] for row in tiny.reviews(200, seed=3)]
    for word in words:
        before, after = (sum(word in labels for labels in model.predict(new)) for model in (scored, saved))
        assert abs(after - before) < 20
