"""Picking rows to label, and training on the sheets that come back."""

import csv
import json
import zipfile
from xml.etree import ElementTree

import numpy as np
import openpyxl
import pytest
import tiny

import tercet
from tercet.data.load import load_tasks
from tercet.neighbours import coverage
from tercet.neighbours.nearest import unit
from tercet.tables import read_table

ROWS = tiny.reviews(200, 5)
TRUTH = {row["text"]: row["label"] for row in ROWS}


@pytest.fixture
def inbox(tmp_path):
    return tiny.write_csv(
        tmp_path / "inbox.csv", [row | {"id": 7 * n} for n, row in enumerate(ROWS)], ["id", "text", "topic"]
    )


def fill(path, rows, skip=()):
    """Label the top of a workbook, and give the texts that were picked at random among those."""
    book = openpyxl.load_workbook(path)
    header, *body = book.worksheets[0].iter_rows()
    cells = [dict(zip((cell.value for cell in header), row, strict=True)) for row in body[:rows]]
    cells = [row for row in cells if TRUTH[row["text"].value] not in skip]
    for row in cells:
        row["label"].value = TRUTH[row["text"].value]
    book.save(path)
    return [row["text"].value for row in cells if row["label_picked"].value == "at random"]


def test_cover_is_the_plain_greedy_choice():
    random = np.random.default_rng(0)
    vectors, weights = unit(random.normal(size=(83, 6))).astype(np.float32), random.random(80)
    cosines, chosen = (vectors @ vectors.T).clip(min=0)[:80], [80, 81, 82]
    for _ in range(12):
        chosen.append(max(range(80), key=lambda row: weights @ cosines[:, [*chosen, row]].max(1)))
    assert coverage.cover(vectors[:80], weights, vectors[80:], 12, 0).tolist() == chosen[3:]


def test_cover_reaches_every_cluster_in_rounds_of_few_candidates(monkeypatch):
    monkeypatch.setattr(coverage, "CANDIDATES", 150)
    monkeypatch.setattr(coverage, "ROUND", 4)
    clusters = np.repeat(np.arange(10), [300, 200] + [25] * 8)
    vectors = unit(np.eye(10)[clusters] + 0.02 * np.random.default_rng(0).normal(size=(700, 10))).astype(np.float32)
    assert sorted(clusters[coverage.cover(vectors, np.ones(700), vectors[:0], 10, 0)]) == list(range(10))


def test_the_three_commands_and_a_second_round(cli, checkpoint, inbox, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "classes.txt").write_text("pos\nneg\nmid\n")
    brief = ["--model", checkpoint, "--set", "max_steps=3"]
    trained = cli("train", inbox, "--classes", "classes.txt", "--out", "first", *brief)
    assert trained.code == 0 and "no dev score" in trained.out and "tercet suggest" in trained.out
    assert cli("suggest", inbox, "--model", "first", "--count", 100, "--out", "todo.xlsx").code == 0
    book = openpyxl.load_workbook("todo.xlsx")
    header, *rows = book.worksheets[0].values
    assert header == ("id", "text", "topic", "label", "label_guess", "label_guess_confidence", "label_picked")
    assert [row[4] for row in rows] == tercet.load("first").predict([row[1] for row in rows])
    assert all(row[3] is None and ROWS[int(row[0]) // 7]["text"] == row[1] for row in rows)
    (rule,) = book.worksheets[0].data_validations.dataValidation
    name, cells = rule.formula1.split("!")
    assert str(rule.sqref) == "D2:D101"
    assert [cell.value for (cell,) in book[name.strip("'")][cells.replace("$", "")]] == ["pos", "neg", "mid"]
    assert cli("train", "todo.xlsx", *brief).code == 2  # the guesses are no labels

    at_random = fill("todo.xlsx", 90, skip=["mid"])
    assert cli("suggest", inbox, "--model", "first", "--out", "todo.xlsx").code == 0
    (tmp_path / "todo.earlier.xlsx").replace("todo.xlsx")  # the work is not lost
    assert cli("train", "todo.xlsx", "--unlabelled", inbox, "--out", "second", *brief).code == 0
    second = tercet.load("second")
    assert (second.labels(), second.task().dev_rows) == (["pos", "neg", "mid"], len(at_random))

    tercet.suggest(inbox, 50, second, out="more.xlsx")
    at_random += fill("more.xlsx", 50)
    (task,) = load_tasks(tercet.Recipe(train=["todo.xlsx", "more.xlsx"]))
    assert sorted(task.dev.inputs.text.to_pylist()) == sorted(at_random)
    assert len(np.unique((task.train + task.dev).fingerprints)) == task.usable


def test_a_model_picks_what_it_is_unsure_of_and_nothing_that_it_has_seen(classes_run):
    seen, model = [row["text"] for row in tiny.reviews()], tercet.load(classes_run)
    unclear = [f"the {good} {bad} {noun}" for good in tiny.WORDS["pos"] for bad in tiny.WORDS["neg"] for noun in "ab"]
    picked = tercet.suggest([*seen, *TRUTH, *unclear], 20, model, random_share=0)["text"].to_pylist()
    assert not set(picked) & set(seen)
    assert model.predict_proba(picked).max(1).mean() < np.quantile(model.predict_proba(list(TRUTH)).max(1), 0.25)
    assert set(tercet.suggest([*seen, *unclear], 500, model)["text"].to_pylist()) == set(unclear)


def test_no_text_is_blank_repeated_labelled_or_excluded(cli, checkpoint, tmp_path):
    rows = [{"text": row["text"], "mood": row["label"] * (n < 50)} for n, row in enumerate(ROWS[:80])]
    rows += [{"text": row["text"].upper(), "mood": ""} for row in rows] + [{"text": " ", "mood": ""}]
    table, earlier = tiny.write_csv(tmp_path / "t.csv", rows), tiny.write_csv(tmp_path / "e.csv", ROWS[70:], ["text"])
    done = cli("suggest", table, "--model", checkpoint, "--count", 60, "--exclude", earlier)
    found = list(csv.DictReader(done.out.splitlines()))
    assert sorted(row["text"] for row in found) == sorted(row["text"] for row in ROWS[50:70])
    assert list(found[0]) == ["text", "mood", "mood_picked"] and "only 20 texts" in done.err


@pytest.mark.parametrize(("run", "rows"), [("labels_run", ROWS), ("scores_run", tiny.pairs(seed=4))])
def test_other_kinds_of_task_get_their_guesses(run, rows, request, cli, tmp_path):
    model = tercet.load(request.getfixturevalue(run))
    task = model.task()
    table = tiny.write_csv(tmp_path / "t.csv", rows, task.text)
    found = json.loads(cli("suggest", table, "--model", model.run.folder, "--count", 10, "--json").out)["rows"]
    expected = model.predict([tuple(row[c] for c in task.text) if task.text[1:] else row["text"] for row in found])
    guessed = [row[f"{task.label}_guess"] for row in found]
    assert guessed == (list(map("|".join, expected)) if task.type.labels else pytest.approx(expected, abs=1e-4))


@pytest.mark.parametrize("suffix", ["ods", "parquet", "jsonl", "xlsx"])
def test_every_format_holds_the_same_rows(classes_run, tmp_path, suffix):
    rows, out = [{"n": n, "text": text} for n, text in enumerate(TRUTH)], tmp_path / f"todo.{suffix}"
    found, table = tercet.suggest(rows, 9, classes_run, out=out, classes=['a "b" <c>', "d"]), read_table(out)
    assert table.columns == found.column_names and table.column("n").to_pylist() == list(map(str, found["n"]))
    if suffix == "ods":
        content = ElementTree.fromstring(zipfile.ZipFile(out).read("content.xml"))
        assert (
            'of:cell-content-is-in-list("a ""b"" <c>";"d")' in content.find(".//{*}content-validation").attrib.values()
        )


def test_a_published_classifier_guesses_for_pairs(tmp_path):
    tiny.save_checkpoint(tmp_path, auto="AutoModelForSequenceClassification")
    rows = tercet.suggest(tiny.pairs(20), 5, tmp_path, text=["first", "second"]).to_pylist()
    wanted = tercet.load(tmp_path).predict_proba([(row["first"], row["second"]) for row in rows]).max(axis=1)
    assert [row["label_guess_confidence"] for row in rows] == pytest.approx(wanted, abs=1e-5)


def test_scores_and_promises_on_a_sheet_count_only_the_rows_picked_at_random(classes_run, tmp_path):
    model = tercet.load(classes_run)
    typical = [{"text": row["text"], "label": row["label"], "label_picked": "at random"} for row in ROWS[:120]]
    wrong = {"pos": "neg", "neg": "mid", "mid": "pos"}
    chosen = [{"text": row["text"], "label": wrong[row["label"]], "label_picked": "unsure"} for row in ROWS[120:]]
    found = model.evaluate(typical + chosen)
    assert found.tasks["label"].rows == 120 and found.metrics == model.evaluate(typical).metrics
    model.save(tmp_path / "run")
    assert tercet.calibrate(tmp_path / "run", typical + chosen, accuracy=0.8).to_json()["tasks"]["label"]["rows"] <= 120
    with pytest.raises(tercet.TercetError, match="Label the rows that say 'at random'"):
        model.evaluate(chosen)
