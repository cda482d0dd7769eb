"""Novelty and the rule, from training through every way of using a model."""

import csv
import io
import json
import random
import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import tiny
from servers import serving
from sklearn.metrics import accuracy_score, roc_auc_score

import tercet
from tercet.evaluation.abstention import table_evidence
from tercet.evaluation.rules import costs
from tercet.sklearn import TextClassifier

RELEASED = Path(__file__).parents[1] / "runs" / "format-1"


def nonsense(count, seed=0):
    draw = random.Random(seed)
    words = [draw.choices("αβγδεζηθικλμ", k=draw.randint(4, 9)) for _ in range(count)]
    return [{"text": " ".join(own), "label": "junk", "tags": "junk"} for own in words]


MIXED, LATER = tiny.reviews(240, seed=5) + nonsense(60), tiny.reviews(80, seed=6) + nonsense(20, seed=1)
TEXTS, OUTSIDE = [row["text"] for row in LATER], np.array([row["label"] == "junk" for row in LATER])


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    return tiny.write_csv(tmp_path_factory.mktemp("mixed") / "mixed.csv", MIXED, ["text", "label"])


@pytest.fixture(scope="module")
def ruled(classes_run, mixed, tmp_path_factory):
    folder = shutil.copytree(classes_run, tmp_path_factory.mktemp("ruled") / "run")
    tercet.calibrate(folder, mixed, accuracy=0.95)
    return tercet.load(folder)


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_novelty_is_higher_off_topic_for_every_kind(classes_run, labels_run, fit, tables):
    for run in (classes_run, labels_run):
        novelty = tercet.load(run).novelty([*TEXTS, " "])
        assert roc_auc_score(OUTSIDE, novelty[:-1]) > 0.9 and np.isnan(novelty[-1])
    pairs = [(row["first"], row["second"]) for row in tiny.pairs(80, seed=6)] + [(t, t) for t in TEXTS[80:]]
    apart = fit(tables / "scores.csv", pair="cosine", seeds=2, epochs=1)
    for model in (fit(tables / "scores.csv", max_steps=2), apart):
        assert roc_auc_score(OUTSIDE, model.novelty(pairs)) > 0.9
    exported = tercet.load(tercet.export(apart).folder)
    np.testing.assert_allclose(exported.novelty(pairs), apart.novelty(pairs), rtol=1e-3, atol=1e-3)
    assert apart.novelty([]).shape == (0,)


def test_the_rule_holds_in_python_and_on_the_command_line(ruled, classes_run, cli, tmp_path):
    answers, every = ruled.predict(TEXTS), tercet.load(classes_run).predict(TEXTS)
    left = np.array([answer is None for answer in answers])
    assert left[OUTSIDE].mean() > 0.7 and left[~OUTSIDE].mean() < 0.1
    assert ruled.predict(TEXTS, answer_all=True) == every
    assert [answer is None for answer in ruled.predict(TEXTS, top_k=2)] == left.tolist()
    table = tiny.write_csv(tmp_path / "new.csv", LATER, ["text"])
    rows = list(csv.DictReader(io.StringIO(cli("predict", ruled.run.folder, table, "--novelty").out)))
    assert [row["label_prediction"] or None for row in rows] == answers
    assert [row["label_abstained"] for row in rows] == ["true" if gone else "false" for gone in left]
    np.testing.assert_allclose([float(row["label_novelty"]) for row in rows], ruled.novelty(TEXTS), atol=1e-3)
    rows = list(csv.DictReader(io.StringIO(cli("predict", ruled.run.folder, table, "--answer-all").out)))
    assert [row["label_prediction"] for row in rows] == every
    assert not {"label_novelty", "label_abstained"} & rows[0].keys()


def test_the_server_says_when_it_abstains_and_counts_it(ruled):
    answers = ruled.predict(TEXTS)
    with serving(ruled) as client:
        response = client.post("/predict", json={"inputs": [[text] for text in TEXTS]})
        metrics = client.get("/metrics").text
        top = client.post("/", json={"inputs": TEXTS, "parameters": {"top_k": 1}}).json()
        assert "files" not in client.get("/info").json()["tasks"]["label"]["rule"]
    for rows in (response.json(), top):
        assert [row[0]["abstain"] for row in rows] == [answer is None for answer in answers]
        for taken in ([row[0] for row in rows], [max(row, key=lambda entry: entry["score"]) for row in rows]):
            assert [entry["label"] for entry in taken] == [answer or "(abstained)" for answer in answers]
    assert (
        response.headers["X-Abstained"] == str(answers.count(None)) and len(response.json()[answers.index(None)]) == 4
    )
    assert f'tercet_abstentions_total{{task="label"}} {answers.count(None)}.0' in metrics
    assert f'tercet_predictions_total{{label="pos",task="label"}} {answers.count("pos")}.0' in metrics
    assert 'tercet_confidence_count{task="label"} 100.0' in metrics


def test_exports_keep_the_rule_prove_it_again_or_say_that_they_cannot(ruled, mixed, tmp_path):
    exact = tercet.load(tercet.export(ruled, out=tmp_path / "onnx", data=mixed).folder)
    assert exact.predict(TEXTS) == ruled.predict(TEXTS)
    assert mixed.name not in (tmp_path / "onnx" / "run.json").read_text()
    with pytest.raises(tercet.TercetError, match="Calibrate the run that it came from"):
        tercet.calibrate(exact, mixed)

    done = tercet.export(ruled, out=tmp_path / "int8", int8=True)
    rule = tercet.load(done.folder).task().rule
    assert rule.bound >= 0.95 and rule.threshold != ruled.task().rule.threshold and "proven again" in done.notes[-1]
    with mock.patch.object(ruled.task().rule, "files", [str(tmp_path / "moved.csv")]):
        done = tercet.export(ruled, out=tmp_path / "unproven", int8=True)
    unproven = tercet.load(done.folder)
    assert "NOT proven" in done.notes[-1] and unproven.evaluate(LATER).tasks["label"].rule["proven"] is False
    assert None in unproven.predict(TEXTS) and "moved.csv" not in (done.folder / "export.json").read_text()
    assert "cannot hold the rule" in tercet.export(ruled, "sentence-transformers", tmp_path / "library").notes[-1]


def test_evaluate_counts_unknown_labels_as_wrong_unless_it_abstains(ruled, classes_run, labels_run):
    truth, plain = [row["label"] for row in LATER], tercet.load(classes_run)
    result = plain.evaluate(LATER).tasks["label"]
    assert result.unknown_labels == {"junk": 20} and not result.rule
    assert result.metrics["accuracy"] == pytest.approx(accuracy_score(truth, plain.predict(TEXTS)))

    result, answers = ruled.evaluate(LATER).tasks["label"], ruled.predict(TEXTS)
    given = [answer == label for answer, label in zip(answers, truth, strict=True) if answer]
    assert (result.rule["answered"], result.rule["accuracy"]) == (len(given), pytest.approx(np.mean(given)))
    excused = sum(answer is None for answer in answers[80:])
    assert result.metrics["accuracy"] == pytest.approx(accuracy_score(truth, plain.predict(TEXTS)) + excused / 100)

    assert ruled.evaluate(LATER, against=plain).tasks["label"].against["difference"] == 0

    several = tercet.load(labels_run)
    known, wider = (several.evaluate(rows).tasks["tags"] for rows in (LATER[:80], LATER))
    assert wider.unknown_labels == {"junk": 20}
    assert wider.metrics["exact_match"] == pytest.approx(0.8 * known.metrics["exact_match"])


def test_what_cannot_be_proven_changes_nothing(ruled, tables, cli, tmp_path):
    folder, before = ruled.run.folder, files(ruled.run.folder)
    wrong = {"pos": "neg", "neg": "mid", "mid": "pos"}
    noisy = tiny.reviews(400, seed=7)
    for row in noisy[::3]:
        row["label"] = wrong[row["label"]]
    cases = {
        "It would take about": tiny.reviews(20, seed=7),
        "left out 380 rows seen twice": tiny.reviews(20, seed=7) * 20,
        "out of reach": noisy,
        "These rows can prove --accuracy 0.": noisy,
        "left out 1": tiny.reviews(),  # the table of training
    }
    for said, rows in cases.items():
        done = cli("calibrate", folder, tiny.write_csv(tmp_path / "rows.csv", rows, ["text", "label"]))
        assert done.code == 2 and said in done.err, done.err
    assert cli("calibrate", folder, "--accuracy", "95").code == 2
    assert files(folder) == before


def test_dev_rows_serve_unless_the_model_was_refitted_on_them(fit, tables, scores_run, tmp_path):
    keys = {"dev": tiny.reviews(100, seed=8), "text": "text", "label": "label"}
    model = fit(tables / "classes.csv", **keys)
    assert tercet.calibrate(model, accuracy=0.8).tasks["label"].weight == 0  # their texts were never in a file
    assert tercet.calibrate(model, accuracy=0.8, source=keys["dev"]).tasks["label"].weight > 0
    assert tercet.load(model.run.folder).task().rule == model.task().rule
    refitted = fit(tables / "classes.csv", **keys, refit=True, epochs=1)
    with pytest.raises(tercet.TercetError, match="refitted on its dev rows"):
        tercet.calibrate(refitted, accuracy=0.5)
    with pytest.raises(tercet.TercetError, match="learnt all 100"):
        tercet.calibrate(refitted, keys["dev"], accuracy=0.5)
    with pytest.raises(tercet.TercetError, match="A score is never right or wrong"):
        tercet.calibrate(scores_run)


def test_a_continued_run_inherits_the_target_and_says_that_it_is_unproven(ruled, mixed, fit, tables, cli, capsys):
    child = fit(tables / "classes.csv", model=ruled, epochs=1)
    grandchild = fit(tables / "classes.csv", model=child, max_steps=1)
    folder = grandchild.run.folder
    assert "target of 95% accuracy, which is unproven" in cli("predict", folder, mixed).err
    assert None not in child.predict(TEXTS) and "unproven" in capsys.readouterr().err
    tercet.calibrate(child, mixed, accuracy=0.7)
    assert tercet.calibrate(fit(tables / "classes.csv", model=child, max_steps=1), mixed).tasks["label"].target == 0.7
    assert "unproven" not in cli("predict", child.run.folder, mixed).err


def test_a_server_takes_over_a_rule_that_came_after_it_started(classes_run, ruled, labels_run, mixed, tmp_path, capsys):
    folder = shutil.copytree(classes_run, tmp_path / "run")
    body = {"inputs": [[text] for text in TEXTS]}
    with serving(tercet.load(folder)) as client:
        assert client.post("/predict", json=body).headers["X-Abstained"] == "0"
        tercet.calibrate(folder, mixed, accuracy=0.95)
        left = str(ruled.predict(TEXTS).count(None))
        assert client.post("/predict", json=body).headers["X-Abstained"] == left
        assert client.get("/info").json()["tasks"]["label"]["rule"]["target"] == 0.95
        tercet.load(labels_run).save(folder, overwrite=True)
        assert client.post("/predict", json=body).headers["X-Abstained"] == left
    said = capsys.readouterr().err
    assert "now answers by its rule for 95% accuracy" in said and "now holds another model" in said


def test_an_abstention_is_not_a_row_with_no_labels(labels_run, cli, tmp_path):
    folder = shutil.copytree(labels_run, tmp_path / "run")
    tercet.calibrate(folder, MIXED, accuracy=0.85)
    model = tercet.load(folder)
    left = [answer is None for answer in model.predict(TEXTS)]
    table = tiny.write_csv(tmp_path / "new.csv", LATER, ["text"])
    rows = json.loads(cli("predict", folder, table, "--json").out)["rows"]
    assert [row["tags_abstained"] for row in rows] == left and 0 < sum(left) < len(left)
    with serving(model) as client:
        served = client.post("/predict", json={"inputs": [[text] for text in TEXTS]}).json()
    assert [[entry["label"] for entry in row if entry["chosen"]] == ["(abstained)"] for row in served] == left


def test_it_asks_whether_a_dash_is_out_of_scope(classes_run, ruled, cli, tmp_path):
    folder = shutil.copytree(classes_run, tmp_path / "run")
    dashed = [row | {"label": "-"} if row["label"] == "junk" else row for row in MIXED]
    table = tiny.write_csv(tmp_path / "dashed.csv", dashed, ["text", "label"])
    asked = cli("calibrate", folder, table)
    assert asked.code == 2 and "--out-of-scope=-" in asked.err and "--no-label=-" in asked.err
    skipped = json.loads(cli("calibrate", folder, table, "--no-label=-", "--json").out)["tasks"]["label"]
    assert skipped["out_of_scope"] == 0
    counted = json.loads(cli("calibrate", folder, table, "--out-of-scope=-", "--json").out)["tasks"]["label"]
    assert counted == ruled.task().rule.summary() and counted["out_of_scope"] == 60
    assert "proven again" in tercet.export(folder, int8=True).notes[-1]


def test_the_costs_of_targets_are_those_that_calibrate_finds(ruled, mixed):
    (held_out,) = table_evidence(ruled.predictor, ruled.run, [ruled.task()], mixed, {})
    easy, same, hopeless = costs(held_out, [0.5, 0.95, 0.9999])
    rule = ruled.task().rule
    assert (same.bound, same.share_answered) == (rule.bound, rule.share_answered)
    texts = list(dict.fromkeys(row["text"] for row in MIXED))
    assert easy.left < same.left == ruled.predict(texts).count(None)
    assert (hopeless.bound, hopeless.left) == (None, hopeless.rows)


def test_a_copy_keeps_the_rule(ruled, tmp_path):
    ruled.save(tmp_path / "copy")
    assert tercet.load(tmp_path / "copy").predict(TEXTS) == ruled.predict(TEXTS)


def test_a_released_run_goes_by_confidence_alone(tmp_path, capsys):
    folder = shutil.copytree(RELEASED, tmp_path / "run")
    model = tercet.load(folder)
    rows = [
        {"text": t, model.task("classes").label: p} for t, p in zip(TEXTS, model.predict(TEXTS, "classes"), strict=True)
    ]
    assert tercet.calibrate(folder, rows, task="classes", accuracy=0.9).tasks["classes"].weight == 0
    assert "confidence alone" in capsys.readouterr().err
    again = tercet.load(folder)
    assert again.task("classes").rule and again.predict(TEXTS, "labels") == model.predict(TEXTS, "labels")
    with pytest.raises(tercet.TercetError, match="no statistics for novelty"):
        again.novelty(TEXTS, "classes")


def test_an_interrupted_calibration_changes_nothing(classes_run, mixed, tmp_path):
    folder = shutil.copytree(classes_run, tmp_path / "run")
    with mock.patch("tercet.runs.amending.write_text", side_effect=KeyboardInterrupt), pytest.raises(KeyboardInterrupt):
        tercet.calibrate(folder, mixed)
    assert None not in tercet.load(folder).predict(TEXTS)
    assert tercet.calibrate(folder, mixed).tasks["label"].weight > 0


def test_an_estimator_gives_none_where_it_abstains(checkpoint):
    (X, y), (new, truth) = (([row["text"] for row in r], [row["label"] for row in r]) for r in (tiny.reviews(), MIXED))
    estimator = TextClassifier(checkpoint, **tiny.QUICK).fit(X, y)
    every = estimator.predict(TEXTS)
    answers = estimator.calibrate(new, truth).predict(TEXTS)
    assert answers.tolist() == estimator.model_.predict(TEXTS) and answers.tolist()[80:].count(None) > 14
    assert estimator.score(TEXTS, every) == 1 and estimator.novelty(TEXTS).shape == (100,)


def test_the_page_marks_the_rule_and_shows_drift(ruled, cli, tmp_path):
    page = tercet.report(ruled, LATER, out=tmp_path / "labelled.html").page.read_text()
    share = np.mean([answer is not None for answer in ruled.predict(TEXTS)])
    assert f"<b>{share:.1%}</b>" in page and "does not know the labels of 20 rows" in page

    def drift(rows, *words):
        table = tiny.write_csv(tmp_path / "new.csv", [row | {"label": ""} for row in rows], ["text", *words[:1]])
        done = cli("report", ruled.run.folder, "--data", table, "--out", tmp_path / "drift.html", "--json", *words[1:])
        return json.loads(done.out)["drift"]["label"], (tmp_path / "drift.html").read_text()

    assert drift(tiny.reviews(200, seed=9))[0]["moved"] == []
    assert "classes" in drift([row for row in tiny.reviews(400, seed=9) if row["label"] == "pos"])[0]["moved"]
    moved = tiny.reviews(100, seed=9) + [
        {"text": f"<b>9{number}</b> α β γ δ ε ζ η θ ι κ λ μ"} for number in range(100, 300)
    ]
    found, page = drift(moved, "label")
    assert "novelty" in found["moved"] and found["share_answered"] < 0.5
    assert found["groups"][0]["rows"] >= 100 and "&lt;b&gt;9" in page and "<b>91" not in page
    found, page = drift(moved, "label", "--no-texts")
    assert "&lt;b&gt;9" not in page and "new.csv" not in page and "examples" not in found["groups"][0]


def test_several_labels_and_several_tasks_get_rules(multitask_run, checkpoint, tmp_path):
    folder = shutil.copytree(multitask_run, tmp_path / "run")
    assert list(tercet.calibrate(folder, tiny.pairs(200, seed=5), accuracy=0.6).tasks) == ["paraphrase"]
    tercet.calibrate(folder, MIXED, accuracy=0.8, task="sentiment")
    model = tercet.load(folder)
    assert [bool(task.rule) for task in model.tasks.values()] == [True, True, False]
    alone = tercet.load(tercet.export(model, task="paraphrase").folder)
    pairs = [(row["first"], row["second"]) for row in tiny.pairs(30, seed=6)]
    np.testing.assert_allclose(alone.novelty(pairs), model.novelty(pairs, "paraphrase"), rtol=1e-3, atol=1e-3)

    def table(rows):
        return [row["text"] for row in rows], [[row["label"] == "pos", row["topic"] == "food"] for row in rows]

    estimator = TextClassifier(checkpoint, **tiny.QUICK).fit(*table(tiny.reviews()))
    answers = estimator.calibrate(*table(tiny.reviews(200, seed=5)), accuracy=0.7).predict([*TEXTS[:5], " "])
    assert answers.shape == (6, 2) and answers[-1].tolist() == [None, None]
    assert estimator.model_.task().rule.out_of_scope == 0 and estimator.model_.task().rule.rows > 190


def test_texts_that_were_learnt_without_their_labels_prove_nothing(fit, tables):
    rows = tiny.reviews(60, seed=11)
    model = fit(tables / "classes.csv", unlabelled=[{"text": row["text"]} for row in rows], epochs=1)
    for own in model, fit(tables / "classes.csv", model=model, max_steps=1):
        with pytest.raises(tercet.TercetError, match="learnt all 60"):
            tercet.calibrate(own, rows, accuracy=0.2)


def test_replies_to_learnt_rows_prove_nothing_and_an_export_cannot_tell_them(fit, classes_run, tmp_path, capsys):
    held_out = tercet.load(classes_run).run.rows("label")["lines"]
    learnt = [row for line, row in enumerate(tiny.reviews(), 2) if line not in held_out]
    replies = [{"text": f"RE: {row['text']}", "label": row["label"]} for row in learnt]
    new = [{"text": row["text"], "label": row["label"]} for row in MIXED[:100]]
    continued = fit(new + replies, model=classes_run, max_steps=1, refit=False)
    assert continued.run.rows("label")["lines"].max() <= len(new)
    for model in tercet.load(classes_run), fit(new, model=classes_run, max_steps=1):
        with pytest.raises(tercet.TercetError, match="learnt all 128"):
            tercet.calibrate(model, replies, accuracy=0.2)
        model.evaluate(replies)
        assert "trained on near-copies of 128 of these 128 rows" in " ".join(capsys.readouterr().err.split())

    pieces = model.run.rows("label")["pieces"]
    exported = b"".join(files(tercet.export(model, out=tmp_path / "onnx", data=new).folder).values())
    assert not any(piece.tobytes() in exported for piece in pieces[:20])


def test_a_published_classifier_takes_further_labels_once_its_own_are_named(tmp_path):
    names = dict(enumerate(["POSITIVE", "NEGATIVE"]))
    tiny.save_checkpoint(tmp_path / "model", auto="AutoModelForSequenceClassification", id2label=names)
    model, rows = tercet.load(tmp_path / "model"), [{key: row[key] for key in ("text", "label")} for row in MIXED]
    assert model.evaluate(rows).tasks["label"].unknown_labels.keys() == {"mid", "junk"}
    with pytest.raises(tercet.TercetError, match="the model's classes are"):
        model.evaluate([row for row in rows if row["label"] != "neg"])
    assert tercet.calibrate(model, rows, accuracy=0.01).tasks["label"].out_of_scope > 100

    dashed = [row | {"label": "-"} if row["label"] == "junk" else row for row in rows if row["label"] != "mid"]
    assert model.evaluate(dashed).tasks["label"].rows == len(dashed) - 60
    with pytest.raises(tercet.TercetError, match="--out-of-scope=-"):
        tercet.calibrate(model, dashed, accuracy=0.01)
    for answer, outside in (("out_of_scope", 60), ("no_label", 0)):
        assert tercet.calibrate(model, dashed, accuracy=0.01, **{answer: ["-"]}).tasks["label"].out_of_scope == outside


def test_a_page_finds_a_tables_columns_as_evaluate_and_predict_do(classes_run, multitask_run, tmp_path):
    def drifts(run, rows):
        return [drift.task.name for drift in tercet.report(run, rows, out=tmp_path / "page.html").drift]

    reviews, pairs = tiny.reviews(30, seed=9), tiny.pairs(30, seed=9)
    assert drifts(classes_run, [{"message": row["text"], "gold": row["label"]} for row in reviews]) == []
    assert drifts(classes_run, [{"message": row["text"]} for row in reviews]) == ["label"]
    assert drifts(multitask_run, pairs) == []
    assert drifts(multitask_run, [{"text": row["text"]} for row in reviews]) == ["sentiment"]


def test_the_card_tells_of_the_rule_unless_it_was_edited(ruled, classes_run, mixed, tmp_path):
    assert "aims at 95% accuracy" in (ruled.run.folder / "README.md").read_text()
    card = shutil.copytree(classes_run, tmp_path / "run") / "README.md"
    card.write_text("Mine.")
    tercet.calibrate(card.parent, mixed)
    assert card.read_text() == "Mine."


def test_an_estimator_is_calibrated_on_its_classes_as_they_are(checkpoint):
    names = {"pos": "Yes", "neg": "yes", "mid": "no"}
    (X, y), (new, truth) = (
        ([row["text"] for row in r], [names[row["label"]] for row in r]) for r in (tiny.reviews(), MIXED[:240])
    )
    estimator = TextClassifier(checkpoint, **tiny.QUICK).fit(X, y)
    rule = estimator.calibrate(new, truth, 0.5).model_.task().rule
    assert rule.share_answered == 1 and rule.accuracy == pytest.approx(estimator.score(new, truth))
    with pytest.raises(ValueError, match="contains NaN"):
        estimator.calibrate(new, [None, *truth[1:]])


def test_more_names_for_what_is_out_of_scope_do_not_raise_the_scores(ruled):
    named = [row | {"label": f"junk {place}"} if row["label"] == "junk" else row for place, row in enumerate(LATER)]
    one, many = (ruled.evaluate(rows).tasks["label"] for rows in (LATER, named))
    assert many.metrics == pytest.approx(one.metrics) and len(many.unknown_labels) == 20
