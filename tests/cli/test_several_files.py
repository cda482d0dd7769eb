"""Several files, or a pattern, are one table in every command."""

import csv
import io
import json

import numpy as np
import pytest
import tiny

ROWS = tiny.reviews(30)


@pytest.fixture(params=["named", "pattern"])
def months(request, tmp_path):
    folder = tmp_path / "months [1]"
    folder.mkdir()
    files = [tiny.write_csv(folder / "1.csv", ROWS[:10], ["text", "label"])]
    files.append(tiny.write_csv(folder / "2.csv", ROWS[10:], ["label", "text"]))
    return files if request.param == "named" else [folder / "*.csv"]


def test_check_and_evaluate_count_every_row(cli, checkpoint, classes_run, months):
    checked = cli("check", *months, "--model", checkpoint, "--no-baselines", "--json")
    assert json.loads(checked.out)["tasks"]["label"]["rows"] == 30
    assert json.loads(cli("evaluate", classes_run, *months, "--json").out)["tasks"]["label"]["rows"] == 30


def test_predict_and_embed_match_columns_by_name(cli, classes_run, months, tmp_path):
    written = csv.DictReader(io.StringIO(cli("predict", classes_run, *months).out))
    assert [(row["text"], row["label"]) for row in written] == [(row["text"], row["label"]) for row in ROWS]
    cli("embed", classes_run, *months, "--out", tmp_path / "v.npy")
    assert len(np.load(tmp_path / "v.npy")) == 30
    assert "would be lost" in cli("predict", classes_run, *months, "--out", months[0].with_name("1.csv")).err


def test_files_set_as_the_key_are_not_sought_in_the_example(cli, checkpoint, months, monkeypatch):
    monkeypatch.chdir(months[0].parent)
    ran = cli("train", "--set", 'train=["1.csv","2.csv"]', "--set", "epochs=1", "--model", checkpoint)
    assert ran.code == 0 and "30 rows" in ran.err


def test_predictions_are_not_labels_unless_named(cli, checkpoint, classes_run, tmp_path):
    texts, out = tiny.write_csv(tmp_path / "new.csv", ROWS, ["text"]), tmp_path / "out.csv"
    cli("predict", classes_run, texts, "--top-k", "2", "--out", out)
    assert "No label column" in cli("evaluate", classes_run, out).err
    assert cli("check", out, "--model", checkpoint).code == 2
    named = cli("evaluate", classes_run, out, "--label", "label_prediction", "--json")
    assert json.loads(named.out)["tasks"]["label"]["metrics"]["accuracy"] == 1
