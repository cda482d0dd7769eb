import json

import numpy as np
import pytest
import searches
import tiny

import tercet
from tercet.data.task_types import Multiclass
from tercet.metrics.intervals import Difference

ROWS = tiny.reviews(120, seed=4)


@pytest.fixture(scope="module")
def older(fit):
    """It has never seen `mid`."""
    return fit([row for row in tiny.reviews() if row["label"] != "mid"], text="text", label="label")


def test_a_model_that_lacks_a_class_is_worse_and_fails_the_check(older, classes_run, cli, tmp_path):
    table = tiny.write_csv(tmp_path / "test.csv", ROWS, ["text", "label"])
    done = cli("evaluate", older.run.folder, table, "--against", classes_run, "--json", "--fail-if-worse")
    found = json.loads(done.out)["tasks"]["label"]["against"]
    texts, truth = [row["text"] for row in ROWS], np.array([row["label"] for row in ROWS])
    old, new = (model.predict(texts) == truth for model in (older, tercet.load(classes_run)))
    assert done.code == 1 and found["verdict"] == "worse"
    assert found["interval"][0] < found["difference"] == pytest.approx(old.mean() - new.mean())
    assert found["worse_classes"][0]["label"] == "mid" and found["broken"] == (new & ~old).sum()
    assert {row["line"] for row in found["flipped"]} == set(np.flatnonzero(old != new) + 2)

    assert cli("evaluate", older.run.folder, table, "--against", classes_run).code == 0
    done = cli("evaluate", classes_run, table, "--against", older.run.folder, "--fail-if-worse")
    assert done.code == 0 and "against the other model: better" in done.out
    assert cli("evaluate", classes_run, table, "--fail-if-worse").code == 2


def test_a_model_cannot_be_told_from_itself_and_an_error_is_better_lower(labels_run, scores_run, fit, tables):
    same = tercet.load(labels_run).evaluate(ROWS, against=labels_run).tasks["tags"].against
    assert (same["verdict"], same["difference"], same["flipped"]) == ("cannot tell", 0, [])
    poor = fit(tables / "scores.csv", metric="mae", max_steps=1, probe=False)
    found = poor.evaluate(tiny.pairs(seed=4), against=scores_run).tasks["score"].against
    assert found["verdict"] == "worse" and found["difference"] > 0


def test_models_of_different_things_are_not_compared(classes_run, labels_run, fit):
    model = tercet.load(classes_run)
    with pytest.raises(tercet.TercetError, match="models of one kind"):
        model.evaluate(ROWS, against=labels_run)
    with pytest.raises(tercet.TercetError, match="read the table differently"):
        model.evaluate(ROWS, against=fit(tiny.reviews(), text="text", label="topic", max_steps=1))


def test_equal_models_are_rarely_told_apart_even_by_a_few_flips():
    random, task_type, targets = np.random.default_rng(0), Multiclass(["a", "b"]), np.zeros(100, np.int64)
    false = []
    for wrong in [0.02, 0.2] * 50:
        sides = [(task_type, np.eye(2)[(random.random(100) < wrong) * 1], targets) for _ in range(2)]
        false.append(abs(sides[0][1][:, 0].mean() - sides[1][1][:, 0].mean()) > Difference.of("accuracy", *sides).reach)
    assert np.mean(false) <= 0.08
    four = np.eye(2)[(np.arange(100) < 4) * 1]  # a sign test gives that 0.125
    assert Difference.of("accuracy", (task_type, four, targets), (task_type, np.eye(2)[targets], targets)).reach > 0.04


def test_a_search_is_not_compared_with_a_classifier(checkpoint, classes_run):
    with pytest.raises(tercet.TercetError, match="The other model is neither a sentence encoder nor a search"):
        tercet.load(checkpoint).evaluate(searches.pairs(20), retrieval=True, against=classes_run)


def test_a_lost_class_fails_the_check_though_the_main_metric_cannot_tell(older, classes_run, cli, tmp_path):
    rows = [row for row in ROWS if row["label"] != "mid"] + [row for row in ROWS if row["label"] == "mid"][:2]
    table = tiny.write_csv(tmp_path / "test.csv", rows, ["text", "label"])
    found = older.evaluate(table, against=classes_run).tasks["label"].against
    assert (found["verdict"], found["passes"]) == ("cannot tell", False)
    done = cli("evaluate", older.run.folder, table, "--against", classes_run, "--fail-if-worse")
    assert done.code == 1 and "It has lost 'mid'." in done.out


def test_replies_to_a_tables_rows_are_no_further_evidence(older, classes_run):
    replies = [row | {"text": f"{mark}: {row['text']}"} for row in ROWS for mark in ("RE", "FW", "Fwd")]
    once, often = (older.evaluate(rows, against=classes_run).tasks["label"] for rows in (ROWS, ROWS + replies))
    assert np.ptp(often.interval) > 0.8 * np.ptp(once.interval)
    assert np.ptp(often.against["interval"]) > 0.8 * np.ptp(once.against["interval"])
