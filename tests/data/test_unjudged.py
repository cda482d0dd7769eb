"""A label that nobody judged in a row has no loss and no score."""

import numpy as np
import pytest
import tiny
import torch
from sklearn.metrics import f1_score, roc_auc_score

import tercet
from tercet.data.audit import table_rows
from tercet.data.load import load_tasks
from tercet.data.task_types import Multilabel
from tercet.metrics.calibration import fit_temperature
from tercet.metrics.scores import per_class, score
from tercet.recipe.recipe import Recipe
from tercet.recipe.settings import TaskSettings
from tercet.training.losses import LabelLoss

TYPE = Multilabel(["frost", "hail", "wind"])
RANDOM = np.random.default_rng(0)
TRUTH = RANDOM.random((200, 3)) < 0.4
JUDGED = RANDOM.random((200, 3)) < [1, 0.6, 0.5]
TARGETS = np.where(JUDGED, TRUTH, -1).astype(np.float32)
OUTPUTS = (2 * TRUTH - 1 + RANDOM.standard_normal((200, 3))).astype(np.float32)
ELSEWHERE = np.where(JUDGED, OUTPUTS, 3 - OUTPUTS)  # other answers wherever nobody judged
TEXTS = [f"Day {n} brought weather of some kind." for n in range(200)]
MAPS = [{label: int(row[n]) for n, label in enumerate(TYPE.labels) if row[n] >= 0} for row in TARGETS]


def targets_of(table):
    rows = table_rows(load_tasks(Recipe(train=table))[0])
    return rows.targets[np.argsort(list(map(TEXTS.index, rows.inputs.text.to_pylist())))]


def test_a_missing_key_is_unknown():
    assert np.array_equal(targets_of({"text": TEXTS, "cats": MAPS}), TARGETS)


def test_so_is_a_label_that_was_never_put_to_an_annotator():
    passes = [
        {"text": TEXTS[n], "_input_hash": n, "label": label, "answer": "accept" if flag else "reject"}
        for n, flags in enumerate(MAPS)
        for label, flag in flags.items()
    ]
    assert np.array_equal(targets_of(passes), TARGETS)


def test_maps_that_never_say_no_are_whole_lists():
    maps = [{"frost": 1, "wind": 1} if n % 2 else {"hail": 1} for n in range(200)]
    assert targets_of({"text": TEXTS, "cats": maps})[:2].tolist() == [[0, 1, 0], [1, 0, 1]]


def test_scores_count_only_what_was_judged():
    scores = score(TYPE, OUTPUTS, TARGETS)
    areas = [roc_auc_score(TRUTH[rows, n], OUTPUTS[rows, n]) for n, rows in enumerate(JUDGED.T)]
    assert scores["micro_f1"] == pytest.approx(f1_score(TRUTH[JUDGED], OUTPUTS[JUDGED] > 0))
    assert scores["auc"] == pytest.approx(np.mean(areas))
    for measure in (score, per_class, fit_temperature):
        assert measure(TYPE, ELSEWHERE, TARGETS) == measure(TYPE, OUTPUTS, TARGETS)
    assert TYPE.with_thresholds(ELSEWHERE, TARGETS, "micro_f1") == TYPE.with_thresholds(OUTPUTS, TARGETS, "micro_f1")
    for method in (TYPE.severity, TYPE.confusions):
        assert np.array_equal(method(ELSEWHERE, TARGETS), method(OUTPUTS, TARGETS))


def test_only_what_was_judged_has_a_gradient():
    outputs = torch.tensor(OUTPUTS, requires_grad=True)
    LabelLoss(TYPE, TaskSettings(), TARGETS, torch.device("cpu"))(outputs, torch.tensor(TARGETS)).sum().backward()
    assert outputs.grad.numpy() == pytest.approx((1 / (1 + np.exp(-OUTPUTS)) - TRUTH) * JUDGED, abs=1e-6)


def test_a_label_that_is_seldom_judged_and_always_there_is_learnt(fit, tmp_path):
    texts = [row["text"] for row in tiny.reviews(120)]
    maps = [{"frost": n % 2, "hail": n % 3 // 2} | ({} if n % 5 else {"wind": 1}) for n in range(100)]
    table = {"text": texts[:100], "cats": maps}
    model = fit(table, epochs=1)
    assert all("wind" in labels for labels in model.predict(texts[100:]))
    assert model.evaluate(table).tasks["cats"].per_class["wind"] == {"precision": 1, "recall": 1, "f1": 1, "rows": 20}
    tercet.report(model.run.folder, out=tmp_path / "report.html")
    assert (tmp_path / "report.html").exists()
