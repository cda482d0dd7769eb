"""The commands on published models, and fine-tuning one from its head."""

import csv
import io
import json

import numpy as np
import pytest
import tiny
import torch
from sklearn.metrics import roc_auc_score

import tercet

REVIEWS, PAIRS = [row for row in tiny.reviews(240) if row["label"] != "mid"], tiny.pairs()


def publish(folder, rows, targets, **keys):
    """A tiny classifier that transformers itself has trained."""
    model = tiny.save_checkpoint(folder, "bert", "AutoModelForSequenceClassification", **keys)
    from transformers import AutoTokenizer

    inputs = AutoTokenizer.from_pretrained(folder)(*rows, padding=True, return_tensors="pt")
    optimiser, targets = torch.optim.Adam(model.parameters(), 1e-2), torch.tensor(targets)
    for _ in range(25):
        logits = model(**inputs).logits
        loss = torch.nn.functional.cross_entropy(torch.nn.functional.pad(logits, (2 - logits.shape[1], 0)), targets)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    model.save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    texts, targets = [row["text"] for row in REVIEWS], [int(row["label"] == "neg") for row in REVIEWS]
    return publish(tmp_path_factory.mktemp("sentiment"), [texts], targets, id2label={0: "POSITIVE", 1: "NEGATIVE"})


@pytest.fixture(scope="module")
def scorer(tmp_path_factory):
    texts, targets = [[row[key] for row in PAIRS] for key in ("first", "second")], [r["both"] == "yes" for r in PAIRS]
    identity = {"sbert_ce_default_activation_function": "torch.nn.modules.linear.Identity"}
    return publish(tmp_path_factory.mktemp("scorer"), texts, list(map(int, targets)), num_labels=1, **identity)


def reviews(path, pos, neg):
    rows = [{"id": n, "review": r["text"], "mood": pos if r["label"] == "pos" else neg} for n, r in enumerate(REVIEWS)]
    return tiny.write_csv(path / "reviews.csv", rows)


@pytest.mark.parametrize("words", [("positive", "negative"), ("pos", "neg"), (1, 0), ("TRUE", "FALSE")])
def test_a_classifier_is_scored_in_the_tables_own_words(cli, classifier, words, tmp_path):
    done = cli("evaluate", classifier, reviews(tmp_path, *words), "--json")
    assert json.loads(done.out)["tasks"]["label"]["metrics"]["accuracy"] > 0.9
    assert (f"'{words[0]}' as 'POSITIVE'" in done.err) == (words[0] != "positive")


def test_predict_and_labels_that_name_no_class(cli, classifier, tmp_path):
    table = reviews(tmp_path, "happy", "sad")
    rows = list(csv.DictReader(io.StringIO(cli("predict", classifier, table).out)))
    assert np.mean([(row["label_prediction"] == "POSITIVE") == (row["mood"] == "happy") for row in rows]) > 0.9
    refused = cli("evaluate", classifier, table)
    assert refused.code == 2 and "'happy'" in refused.err and "'POSITIVE'" in refused.err


@pytest.mark.parametrize(("label", "main"), [("both", "auc"), ("score", "spearman")])
def test_one_logit_is_judged_by_its_order(cli, scorer, label, main, tmp_path):
    table = tiny.write_csv(tmp_path / "pairs.csv", PAIRS, ["first", "second", label])
    found = json.loads(cli("evaluate", scorer, table, "--json").out)["tasks"]["score"]
    assert found["metric"] == main and "mae" not in found["metrics"] and found["metrics"][main] > 0.6
    scores = tercet.load(scorer).predict([(row["first"], row["second"]) for row in PAIRS])
    auc = roc_auc_score([row["both"] for row in PAIRS], scores)
    assert found["metrics"].get("auc") == (pytest.approx(auc, abs=1e-3) if label == "both" else None)


def test_a_sentence_encoder_matches_and_embeds_but_has_no_classes(cli, tmp_path):
    tiny.save_sentence_model(model := tmp_path / "encoder", after=["Normalize"])
    table = reviews(tmp_path, 1, 0)
    assert cli("match", model, table, "--top-k", 1).out.splitlines()[0].endswith("cosine")
    assert cli("embed", model, table, "--out", tmp_path / "vectors.npy").code == 0
    np.testing.assert_allclose(np.linalg.norm(np.load(tmp_path / "vectors.npy"), axis=1), 1, atol=1e-5)
    refused = cli("predict", model, table)
    assert refused.code == 2 and "no classifier" in refused.err


def test_an_int8_export_needs_no_rows_and_a_saved_copy_opens(cli, scorer, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    done = cli("export", scorer, "--int8", "--out", "small")
    assert done.code == 0, done.err
    model, pairs = tercet.load(scorer), [(row["first"], row["second"]) for row in PAIRS]
    assert np.corrcoef(tercet.load("small").predict(pairs), model.predict(pairs))[0, 1] > 0.99
    model.save("copy")
    assert tercet.load("copy").predict(pairs) == model.predict(pairs) and "score" in model._repr_html_()


STILL = {"learning_rate": 1e-9, "epochs": 1, "probe": False}  # so that only a head that was carried can score


@pytest.mark.parametrize("words", [("positive", "negative"), (1, 0)])
def test_fine_tuning_starts_from_a_classifiers_head(fit, classifier, words, tmp_path, capsys):
    result = fit(reviews(tmp_path, *words), model=classifier, **STILL).result
    (task,) = result.tasks.values()
    assert task.metrics["accuracy"] == task.rivals["untuned"]["accuracy"] > 0.9 and "untuned" in result.grid()[0]
    assert "starting from the head" in capsys.readouterr().err


@pytest.mark.parametrize(("label", "metric"), [("both", "auc"), ("other", "auc"), ("score", "mae")])
def test_fine_tuning_starts_from_a_cross_encoders_logit(fit, scorer, label, metric):
    rows = [row | {"other": int(row["both"] == "no")} for row in PAIRS]
    (task,) = fit(rows, model=scorer, text=["first", "second"], label=label, **STILL).result.tasks.values()
    assert task.metrics[metric] == pytest.approx(task.rivals["untuned"][metric], abs=0.02)
    assert task.metrics.get("auc", 1) > 0.9 and task.metrics.get("pearson", 1) > 0.6


@pytest.mark.parametrize("names", [{"food": "food", "film": "film"}, {"food": 0, "film": 1}])
def test_a_head_that_does_not_fit_is_said_to_be_dropped(fit, classifier, names, capsys):
    rows = [{"text": row["text"], "topic": names[row["topic"]]} for row in REVIEWS]
    assert "untuned" not in fit(rows, model=classifier, epochs=1).result.tasks["topic"].rivals
    assert "does not fit 'topic'" in " ".join(capsys.readouterr().err.split())


def test_a_loaded_model_stands_for_its_name_in_training(fit, classifier, tmp_path):
    (task,) = fit(reviews(tmp_path, 1, 0), model=tercet.load(classifier), **STILL).result.tasks.values()
    assert task.metrics["accuracy"] == task.rivals["untuned"]["accuracy"] > 0.9


def test_a_sentence_encoder_embeds_and_searches_with_its_prompts(cli, tmp_path):
    tiny.save_sentence_model(folder := tmp_path / "encoder", prompts={"query": "good ", "passage": "bad film "})
    table, model = tiny.write_csv(tmp_path / "pairs.csv", PAIRS[:40], ["first", "second"]), tercet.load(folder)
    queries, answers = (
        model.embed([prompt + row[key] for row in PAIRS[:40]])
        for prompt, key in [("good ", "first"), ("bad film ", "second")]
    )
    cli("embed", folder, table, "--text", "second", "--prompt-name", "passage", "--out", tmp_path / "vectors.npy")
    np.testing.assert_allclose(np.load(tmp_path / "vectors.npy"), answers, atol=1e-5)

    cosines = queries @ (answers / np.linalg.norm(answers, axis=1, keepdims=True)).T
    ranks = (cosines >= cosines.diagonal()[:, None]).sum(1)
    found = json.loads(cli("evaluate", folder, table, "--retrieval", "--json").out)["tasks"]["similarity"]["metrics"]
    assert found["mrr@10"] == pytest.approx(np.mean((ranks <= 10) / ranks))


def test_a_report_needs_a_table_and_goes_into_the_current_folder(cli, classifier, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "--data" in cli("report", classifier).err
    assert cli("report", classifier, "--data", reviews(tmp_path, 1, 0)).code == 0
    assert (tmp_path / f"{classifier.name}-report.html").is_file() and not (classifier / "report.html").exists()


def test_a_page_finds_no_errors_in_a_score_of_another_unit(tmp_path):
    tiny.save_checkpoint(tmp_path / "ranker", auto="AutoModelForSequenceClassification", num_labels=1)
    table = tiny.write_csv(tmp_path / "pairs.csv", tiny.pairs(60), ["first", "second", "score"])
    page = tercet.report(tmp_path / "ranker", table, out=tmp_path / "page.html").page.read_text()
    assert "Predicted against true" in page and "Score by length" in page
    assert "Largest errors" not in page and "MAE" not in page
