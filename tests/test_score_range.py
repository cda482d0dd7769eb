"""A score stays within the range of training, however it is asked for, and still ranks at the ends."""

import json
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
import tiny
from sentence_transformers import CrossEncoder

import tercet
from tercet.data.inputs import Inputs

PAIRS = [(row["first"], row["second"]) for row in tiny.pairs(80, seed=7)]


@pytest.fixture(scope="module")
def model(fit, tmp_path_factory):
    """Trained on two values, so that its outputs scatter past both."""
    rows = [row | {"score": 4.9 if row["score"] > 3 else 0.1} for row in tiny.pairs()]
    table = tiny.write_csv(tmp_path_factory.mktemp("ends") / "ends.csv", rows, ["first", "second", "score"])
    model = fit(table, label="score:regression", pair="cross", refit=False)
    raw = model.predictor.outputs("score", Inputs.of_rows(PAIRS))
    assert raw.min() < 0.1 and raw.max() > 4.9
    return model


@pytest.fixture(scope="module")
def export(model, tmp_path_factory):
    return tercet.export(model, out=tmp_path_factory.mktemp("ends") / "onnx").folder


def test_every_backend_gives_the_same_bounded_scores(model, export, tmp_path):
    expected = model.predict(PAIRS)
    assert 0.1 <= min(expected) < 0.1001 and max(expected) == 4.9
    alone = runpy.run_path(Path(__file__).parents[1] / "examples" / "onnx_alone.py")
    library = CrossEncoder(str(tercet.export(model, "sentence-transformers", tmp_path / "st").folder))
    for predict in tercet.load(export).predict, alone["load"](export, "score"), library.predict:
        np.testing.assert_allclose(predict(PAIRS), expected, atol=1e-4)


def test_the_dev_scores_are_those_of_the_answers(model):
    rows = model.run.rows("score")
    errors = np.abs(rows["outputs"][:, 0].clip(0.1, 4.9) - rows["targets"])
    assert model.tasks["score"].scores["mae"] == pytest.approx(errors.mean(), abs=1e-6)


def test_pairs_at_the_top_of_the_range_still_rank(model, export):
    texts = [text for pair in PAIRS[:20] for text in pair]
    for run in model, export:
        found = tercet.match(run, texts, texts[::-1], encoder="own", top_k=40, same="high").to_pydict()
        raw = model.predictor.outputs("score", Inputs.of(found["text_1"], found["text_2"]))[:, 0]
        assert max(found["score"]) == pytest.approx(4.9) and (raw > 4.9).sum() > 1 and np.diff(raw).max() < 1e-4


def test_a_continued_run_keeps_the_range_that_it_had(model, fit):
    rows = [row | {"score": 2 + row["score"] / 5} for row in tiny.pairs(40)]
    task_type = fit(rows, text=["first", "second"], label="score", model=model, max_steps=1).tasks["score"].type
    assert (task_type.low, task_type.high) == (0.1, 4.9)


def test_a_released_run_is_bounded_by_the_step_in_the_changelog(tmp_path):
    folder = shutil.copytree(Path(__file__).parent / "runs" / "format-1", tmp_path / "run")
    saved = json.loads((folder / "run.json").read_text("utf-8"))
    saved["tasks"]["cross"]["kind"]["bounded"] = True
    (folder / "run.json").write_text(json.dumps(saved))
    task_type, scores = saved["tasks"]["cross"]["kind"], tercet.load(folder).predict(PAIRS, "cross")
    assert task_type["low"] <= min(scores) and max(scores) <= task_type["high"]
