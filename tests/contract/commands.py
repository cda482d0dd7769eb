"""The uses of a run on the command line."""

import csv
import io
import json
import re
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import ModelCard
from scipy.special import expit, softmax
from sklearn.metrics.pairwise import cosine_similarity

import tercet
from contract.case import assert_close, assert_same_directions, use
from tercet.exports.hub_files import encoder_alone
from tercet.runs.run import only_task
from tercet.workflows.export import start_alone

# One step too small to move a weight, so that the new run must still answer as the one that it started from.
STILL = ["--set=max_steps=1", "--set=learning_rate=1e-9", "--set=probe=false", "--set=precision=fp32"]


def read_csv(text):
    return list(csv.DictReader(io.StringIO(text)))


def column(rows, name):
    return [row[name] for row in rows]


def with_ids(rows):
    return [{"id": f"row-{number}"} | row for number, row in enumerate(rows)]


def assert_predictions(case, cells, wanted):
    """A table's cells hold what `model.predict` gave. CSV has them as text, with a guard before a formula."""
    if case.task.answer in ("score", "ranking"):
        assert_close([np.nan if cell in ("", None) else float(cell) for cell in cells], wanted)
    elif case.task.answer == "labels":
        assert [cell or "" for cell in cells] == ["|".join(answer or []) for answer in wanted]
    else:
        assert [cell or None for cell in cells] == wanted


@use("predict")
def predict(case):
    rows = with_ids([*case.rows, case.task.row_of("")])
    table = case.table(rows)
    wanted = [*case.model.predict(case.inputs, **case.task_key), None]
    done = case.cli("predict", case.run, table)
    assert f"Wrote {len(rows)} rows" in done.err
    for found in read_csv(done.out), case.json("predict", case.run, table, *case.task_option)["rows"]:
        assert [{name: row[name] for name in rows[0]} for row in found] == rows
        assert_predictions(case, column(found, f"{case.task.name}_prediction"), wanted)


@use("predict --top-k")
def predict_top_k(case):
    found = case.json("predict", case.run, case.table(case.rows), "--top-k", 2, *case.task_option)["rows"]
    labels = np.array(case.model.labels(**case.task_key))
    probabilities = case.numbers()
    for rank in 1, 2:
        name = f"{case.task.name}_top{rank}"
        assert column(found, name) == labels[np.argsort(-probabilities)[:, rank - 1]].tolist()
        assert_close(column(found, f"{name}_confidence"), np.sort(probabilities)[:, -rank])


@use("predict --novelty")
def predict_novelty(case):
    found = case.json("predict", case.run, case.table(case.rows), "--novelty", *case.task_option)["rows"]
    novelty = column(found, f"{case.task.name}_novelty")
    assert novelty == pytest.approx(case.model.novelty(case.inputs, **case.task_key), rel=1e-3, abs=1e-3)
    assert np.ptp(novelty) > 0


@use("evaluate")
def evaluate(case):
    words = "evaluate", case.run, case.table(case.labelled), *case.task_option
    found = case.json(*words)
    assert found == case.model.evaluate(case.labelled, **case.task_key).to_json()
    result = found["tasks"][case.task.name]
    assert ("rule" in result) == (case.kind.abstains or case.kind.promises)
    done = case.cli(*words)
    assert f"{result['metrics'][result['metric']]:.3f}" in done.out
    assert "rows.csv" in done.err and "rows.csv" not in done.out


@use("evaluate --against")
def evaluate_against(case):
    other = case.store.run(case.kind.copy_of) if case.kind.copy_of else case.run
    words = case.run, case.table(case.labelled), "--against", other, "--fail-if-worse", *case.task_option
    against = case.json("evaluate", *words)["tasks"][case.task.name]["against"]
    assert against["difference"] == pytest.approx(0, abs=1e-6)
    assert against["verdict"] == "cannot tell"


@use("embed")
def embed(case):
    table = case.table([{"body": text} for text in case.texts])
    found = case.json("embed", case.run, table, "--out", "vectors.npy", *case.task_option)
    assert found == {"out": "vectors.npy", "count": len(case.texts)}
    assert_close(np.load("vectors.npy"), case.model.embed(case.texts, **case.task_key))


@use("match")
def match_within_a_table(case):
    table = case.table([{"body": text} for text in case.texts])
    pairs = case.json("match", case.run, table, "--top-k", 2, "--encoder", "own", *case.task_option)["pairs"]
    vectors = case.model.embed(case.texts, **case.task_key)
    cosines = cosine_similarity(vectors)
    places = [(pair["row_1"] - 1, pair["row_2"] - 1) for pair in pairs]
    assert len(set(places)) == len(places)
    assert [(pair["text_1"], pair["text_2"]) for pair in pairs] == [(case.texts[a], case.texts[b]) for a, b in places]
    assert_close(column(pairs, "cosine"), [cosines[place] for place in places])

    nearest = [max(cosines[place] for place in places if row in place) for row in range(len(case.texts))]
    assert_close(nearest, np.sort(cosines)[:, -2])  # the last is the text itself


@use("match --clusters")
def match_clusters(case):
    texts = [*case.texts, case.texts[0].upper(), case.texts[0] + " 🙂"]
    table = case.table([{"body": text} for text in texts])
    words = ["--clusters", "--min-score", -1, "--no-rescore", "--encoder", "own", *case.task_option]
    rows = case.json("match", case.run, table, *words)["rows"]
    assert column(rows, "keep") == [True] + [False] * len(case.texts) + [True]


@use("match OTHER")
def match_between_tables(case):
    queries = case.texts[:3]
    corpus = case.texts[3:]
    tables = [
        case.table([{"body": text} for text in queries], "queries.csv"),
        case.table([{"body": text} for text in corpus], "corpus.csv"),
    ]
    hits = read_csv(case.cli("match", case.run, *tables, "--top-k", 4, "--encoder", "own", *case.task_option).out)
    wanted = tercet.match(case.model, queries, corpus, top_k=4, encoder="own", **case.task_key).to_pylist()
    pairs = [(hit["text_1"], hit["text_2"]) for hit in hits]
    assert pairs == [(hit["text_1"], hit["text_2"]) for hit in wanted]
    assert sorted((hit["row_1"], hit["rank"]) for hit in wanted) == [(a, b) for a in (1, 2, 3) for b in (1, 2, 3, 4)]

    if case.task.reads_pairs and case.task.answer != "ranking":
        scores = case.numbers(inputs=pairs)
        if case.task.has_classes:
            scores = scores[:, case.model.labels(**case.task_key).index(case.task.same)]
        assert_close([hit.get("score", hit["cosine"]) for hit in hits], scores)


def page_of(printed):
    page = Path(printed["report"]).read_text("utf-8")
    assert page.rstrip().endswith("</html>")
    return page


def assert_shows_score(page, result):
    assert f"{result.metrics[result.metric]:.3f}" in page


@use("report", amends=["report.html"])
def report(case):
    printed = case.json("report", case.run, "--no-texts", *case.task_option)
    page = page_of(printed)
    result = case.model.result.tasks[case.task.name]
    assert case.task.name in page
    if result.rows:
        assert_shows_score(page, result)
    trained_on = read_csv(Path(case.store.table(case.task)).read_text())
    assert not printed["has_texts"]
    assert not any(text in page for text in map(case.task.text_of, trained_on))


@use("report FILE")
def report_on_a_table(case):
    rows = case.labelled[:24]
    printed = case.json("report", case.run, case.table(rows), "--out", "page.html", *case.task_option)
    assert_shows_score(page_of(printed), case.model.evaluate(rows, **case.task_key).tasks[case.task.name])


@use("report UNLABELLED")
def report_drift(case):
    rows = [{case.task.texts[0]: text} for text in case.texts] if case.task.answer == "ranking" else case.rows
    printed = case.json("report", case.run, case.table(rows), "--out", "page.html", *case.task_option)
    assert printed["drift"][case.task.name]["rows"] == len(rows)
    assert "drift" in page_of(printed).lower()


@use("report --suspects", amends=["suspects.csv", "suspects.safetensors"])
def report_suspects(case):
    printed = case.json("report", case.run, "--suspects", "--folds", 2, "--out", "page.html", *case.task_option)
    suspects = read_csv(Path(printed["suspects"]).read_text("utf-8"))
    strengths = [float(strength) for strength in column(suspects, "strength")]
    assert len(suspects) == printed["suspect_rows"]
    assert strengths == sorted(strengths, reverse=True)
    for suspect in suspects:
        source = read_csv((case.store.folder / suspect["file"]).read_text())[int(suspect["line"]) - 2]
        assert suspect["text"] == case.task.text_of(source)
        assert suspect["given_label"] != suspect["suggested_label"]


@use("calibrate --min-recall", amends=["run.json", "README.md"])
def calibrate_recall(case):
    rows = case.task.rows(100, seed=11)
    label = min(case.model.labels(**case.task_key), default="none")
    words = "--min-recall", 0.5, "--class", label, *case.task_option
    promise = case.json("calibrate", case.run, case.table(rows), *words)["tasks"][case.task.name]["classes"][label]

    positives = [row for row in rows if label in row[case.task.label].split("|")]
    answers = tercet.load(case.run).predict(case.task.inputs(positives), **case.task_key)
    found = [label in (answer if case.task.answer == "labels" else [answer]) for answer in answers]
    assert promise["recall"] == pytest.approx(np.mean(found), abs=0.02)  # a learnt or repeated row is left out
    assert promise["recall"] > promise["recall_bound"] >= 0.5


@use("calibrate", amends=["run.json", "README.md"])
def calibrate(case):
    rows = case.task.rows_with_off_topic(100, seed=11)
    target = 0.3 if case.kind.learnt else 0.1  # low enough for every tiny run to prove
    printed = case.json("calibrate", case.run, case.table(rows), "--accuracy", target, *case.task_option)
    rule = printed["tasks"][case.task.name]

    model = tercet.load(case.run)
    answers = model.predict(case.task.inputs(rows), **case.task_key)
    right = []
    for answer, row in zip(answers, rows, strict=True):
        if answer is not None:
            labels = answer if case.task.answer == "labels" else [answer]
            right.append(set(labels) == set(row[case.task.label].split("|")))
    assert rule["share_answered"] == pytest.approx(len(right) / len(rows))
    assert rule["accuracy"] == pytest.approx(np.mean(right))
    assert rule["accuracy"] >= target
    assert model.evaluate(case.labelled, **case.task_key).tasks[case.task.name].rule
    assert_close(case.numbers(model), case.numbers())


@use("suggest --model")
def suggest(case):
    rows = with_ids(case.rows)
    words = case.table(rows), "--model", case.run, "--label", "new", "--count", 5, *case.task_option
    found = case.json("suggest", *words)["rows"]
    assert len(set(column(found, "id"))) == len(found) == 5
    assert all({name: row[name] for name in rows[0]} in rows for row in found)
    assert not any(column(found, "new"))
    if case.task.answer == "ranking" or case.task.name == "similarity":  # neither was taught any label
        assert "new_guess" not in found[0]
    else:
        wanted = case.model.predict(case.task.inputs(found), **case.task_key, answer_all=True)
        assert_predictions(case, column(found, "new_guess"), wanted)


@use("distill")
def distill(case):
    # A model that does not know its rows is given them.
    source = [] if (case.run / "rows.safetensors").exists() else ["--source", case.store.table(case.task)]
    words = "--model", case.store.encoder(), "--out", "student", *STILL, *source, *case.task_option
    comparison = case.json("distill", case.run, *words)["distilled"][case.task.name]
    student = tercet.load("student")
    metric = comparison["metric"]
    assert student.labels() == case.model.labels(**case.task_key)
    assert case.numbers(student).shape == case.numbers().shape
    assert comparison["student"] == pytest.approx(student.result.metrics[metric])
    if not source:
        assert comparison["teacher"] == pytest.approx(case.model.result.tasks[case.task.name].metrics[metric])


def new_rows(case):
    """A table to train on, and the options that it needs."""
    table = case.table(case.labelled[:40])
    return [table, "--retrieval"] if case.task.answer == "ranking" else [table]


@use("train --model")
def train_on(case):
    done = case.cli("train", *new_rows(case), "--model", case.run, "--out", "next", *STILL, "--json")
    model = tercet.load(json.loads(done.out)["run"])
    assert set(model.labels()) == set(case.model.labels(**case.task_key))
    assert_same_directions(model.embed(case.texts), case.model.embed(case.texts, **case.task_key))
    if case.kind.ensemble:  # it goes on from the first member, which also gives the vectors
        assert re.search(r"\b(member|ensemble)\b", done.err)
    elif case.model.task(case.task_key.get("task")).blend:  # its shallow members are weighed anew, beside new ones
        assert model.task().blend["earlier"]
    elif case.task.has_classes:  # the temperature and thresholds are fitted anew, and neither changes the likeliest
        found = np.array(model.labels())[model.predict_proba(case.inputs).argmax(axis=1)]
        wanted = np.array(case.model.labels(**case.task_key))[case.numbers().argmax(axis=1)]
        assert found.tolist() == wanted.tolist()
    elif case.kind.learnt:
        assert_close(model.predict(case.inputs), case.numbers())


@use("check --model")
def check(case):
    found = case.json("check", *new_rows(case), "--model", case.run, "--no-baselines")
    (task,) = found["tasks"].values()
    assert task["text"] == case.task.specs
    assert set(task.get("classes", [])) == set(case.model.labels(**case.task_key))


@use("compare --model")
def compare(case):
    table, *retrieval = new_rows(case)
    study = case.folder / "study.toml"
    base = f"train = {json.dumps(str(table))}\nretrieval = {json.dumps(bool(retrieval))}"
    study.write_text(f"[base]\n{base}\n[variants.plain]\n")
    found = case.json("compare", study, "--model", case.run, "--seeds", 1, "--out", "study", *STILL)
    variant = found["variants"]["plain"]
    assert (variant["runs"], variant["failed"], len(variant["tasks"])) == (1, 0, 1)
    assert "plain" in Path("study/summary.md").read_text("utf-8")


def export(case, target, *options):
    printed = case.json("export", case.run, "--to", target, "--out", "export", *options, *case.task_option)
    assert printed["out"] == "export"
    card = ModelCard.load("export/README.md")
    assert target in card.data.tags and card.data.pipeline_tag and "largest difference" in card.text
    return "export"


@use("export --to onnx")
def export_onnx(case):
    case.assert_answers_alike(tercet.load(export(case, "onnx")))


@use("export --to mlflow")
def export_mlflow(case):
    folder = export(case, "mlflow")
    import pandas as pd
    from mlflow import pyfunc

    model = pyfunc.load_model(folder)
    names = model.metadata.get_input_schema().input_names()
    found = model.predict(pd.DataFrame([[None for _ in names], *map(dict.values, case.rows)], columns=names))
    assert list(found) == model.metadata.get_output_schema().input_names()
    first, *answers = (None if pd.isna(cell) else cell for cell in found[f"{case.task.name}_prediction"])
    assert first is None
    case.assert_column_of_answers(answers)


def assert_same_outputs(case, logits):
    """A library's calibrated logits, or its unbounded score, stand for the run's numbers."""
    config = json.loads(Path("export/config.json").read_text("utf-8"))
    if case.task.answer == "score":
        assert_close(np.clip(logits.ravel(), *config["score_range"]), case.numbers())
        return
    assert list(config["id2label"].values()) == case.model.labels(**case.task_key)
    logits = logits - config.get("logit_offsets", 0) * np.ones_like(logits)
    model = case.model
    task = model.task(case.task_key.get("task"))
    if task.blend:
        model = tercet.Model(encoder_alone(model.run)[0])
    if task.truncate == "none":  # a library reads a text as one sequence
        model = tercet.Model(start_alone(only_task(model.run, task.name)))
    assert_close(softmax(logits, axis=1) if case.task.answer == "class" else expit(logits), case.numbers(model))


@use("export --to transformers")
def export_transformers(case):
    folder = export(case, "transformers")
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    columns = [column(case.rows, name) for name in case.task.texts]
    inputs = AutoTokenizer.from_pretrained(folder)(*columns, padding=True, return_tensors="pt")
    logits = AutoModelForSequenceClassification.from_pretrained(folder)(**inputs).logits
    assert_same_outputs(case, logits.detach().numpy())


@use("export --to sentence-transformers")
def export_sentence_transformers(case):
    folder = export(case, "sentence-transformers")
    from sentence_transformers import CrossEncoder, SentenceTransformer

    config = json.loads(Path(folder, "config.json").read_text("utf-8"))
    if case.task.answer == "ranking":
        vectors = SentenceTransformer(folder, device="cpu").encode_query(case.texts)
        assert_same_directions(vectors, case.model.embed(case.texts))
    elif not case.task.reads_pairs:
        assert_same_outputs(case, SentenceTransformer(folder, device="cpu").encode(case.texts))
    elif "slope" in config:
        model = SentenceTransformer(folder, device="cpu")
        first, second = (model.encode(column(case.rows, name)) for name in case.task.texts)
        assert_same_outputs(case, config["slope"] * cosine_similarity(first, second).diagonal() + config["intercept"])
    else:
        assert_same_outputs(case, CrossEncoder(folder, device="cpu").predict(case.inputs, activation_fn=lambda x: x))
