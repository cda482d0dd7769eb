import csv
import json
import shutil

import numpy as np
import pytest
import tiny
from safetensors.numpy import load, save

from tercet.data.task_types import Regression
from tercet.reports.folds import CrossValidation
from tercet.reports.suspects import Suspects
from tercet.runs.atomic import sha256
from tercet.runs.run import open_run
from tercet.runs.sources import reread
from tercet.workflows.report import report

FLIPPED = range(3, 240, 30)


def read(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def planted(fit, tmp_path_factory):
    """Rows with some wrong labels, texts that look like formulas, and one class with a single row."""
    rows = [row | {"text": f"={row['text']}", "true": row["label"]} for row in tiny.reviews(240)]
    for place in FLIPPED:
        rows[place]["label"] = {"pos": "neg", "neg": "mid", "mid": "pos"}[rows[place]["label"]]
    rows.append({"text": "good great soup", "label": "rare"})
    path = tiny.write_csv(tmp_path_factory.mktemp("planted") / "rows.csv", rows, ["text", "label"])
    return rows, fit(path, metric="accuracy").run.folder


def test_planted_labels_come_first_and_an_edited_file_survives(planted, cli):
    rows, run = planted
    (run / "suspects.csv").write_text("my notes")
    done = cli("report", run, "--suspects", "--json")
    assert done.err.index("3 models will be trained: about") < done.err.index("fold 1 of 3")
    found = read(run / "suspects.csv")
    assert json.loads(done.out)["suspect_rows"] == len(found)
    hits = [one for one in found[: len(FLIPPED)] if int(one["line"]) - 2 in FLIPPED]
    assert len(hits) >= 6
    for one in hits:
        row = rows[int(one["line"]) - 2]
        assert (one["text"], one["given_label"], one["suggested_label"]) == (
            f"'{row['text']}",
            row["label"],
            row["true"],
        )
    strengths = [float(one["strength"]) for one in found]
    assert strengths == sorted(strengths, reverse=True) and "rare" not in {one["given_label"] for one in found}
    assert (run / "suspects.earlier.csv").read_text() == "my notes"

    # Later pages keep the suspects without training again, until the run is replaced.
    assert f"line {found[0]['line']} · strength" in report(run).page.read_text("utf-8")
    manifest = json.loads((run / "run.json").read_text())
    manifest["files"]["added.safetensors"] = "0"  # as `calibrate` adds one to an older run
    (run / "run.json").write_text(json.dumps(manifest))
    assert "Suspect labels" in report(run, texts=False).page.read_text("utf-8")
    weights = run / "member-0.safetensors"
    weights.write_bytes(save(load(weights.read_bytes()), metadata={"saved": "again"}))
    manifest["files"][weights.name] = sha256(weights)
    (run / "run.json").write_text(json.dumps(manifest))
    assert "Suspect labels" not in report(run, texts=False).page.read_text("utf-8")


def test_copies_of_a_text_share_a_fold_and_classes_are_spread(classes_run):
    run = open_run(classes_run)
    rows = reread(run, "label", "train")
    fold = CrossValidation(run.manifest, run.manifest.tasks["label"], rows + rows, 3).fold
    assert np.array_equal(fold[: len(rows)], fold[len(rows) :])
    assert all(np.ptp(np.bincount(fold[: len(rows)][rows.targets == label])) <= 1 for label in range(3))


def test_a_score_is_suspect_only_far_outside_the_usual_error():
    targets = np.linspace(0, 10, 101, dtype=np.float32)
    answers = targets + np.resize([0.2, -0.2], 101)
    answers[[10, 90]] = 6, 1
    found = Suspects.of(Regression(), answers[:, None], targets)
    assert found.index.tolist() == [90, 10] and found.strength == pytest.approx([0.8, 0.5])


def test_pairs_with_scores_are_checked(scores_run, tables, tmp_path):
    done = report(shutil.copytree(scores_run, tmp_path / "run"), find_suspects=True, folds=2)
    source, found = read(tables / "scores.csv"), read(done.suspects)
    assert found
    for one in found:
        row = source[int(one["line"]) - 2]
        assert (one["text"], one["text_2"], float(one["given_label"])) == (
            row["first"],
            row["second"],
            float(row["score"]),
        )


def test_what_cannot_be_checked_is_refused_before_training(labels_run, classes_run, cli):
    for words, reason in ([labels_run], "several labels"), ([classes_run, "--folds", "1"], "at least two"):
        done = cli("report", *words, "--suspects")
        assert done.code == 2 and reason in done.err and "will be trained" not in done.err
