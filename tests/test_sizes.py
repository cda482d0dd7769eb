"""Too much is refused before any work, and too little is called by its name."""

import os
import tracemalloc

import numpy as np
import pytest
import tiny
from sklearn.svm import LinearSVC

import tercet
from tercet.data.task_types import Multiclass
from tercet.metrics.baselines import trivial
from tercet.metrics.scores import score


@pytest.fixture
def idle(monkeypatch):
    """Fails the test if a model is trained or asked."""
    for work in "tercet.inference.predictor.Predictor.read", "tercet.training.fit.fit":
        monkeypatch.setattr(work, lambda *_, **__: pytest.fail("work began"))


@pytest.mark.parametrize("key", ["seeds", "projected_attention", "pretrain_epochs", "epochs", "accumulate"])
def test_an_absurd_setting(cli, tables, checkpoint, tmp_path, idle, key):
    size = 10**6 if key == "projected_attention" else 10**9
    done = cli("train", tables / "classes.csv", "--model", checkpoint, f"--set={key}={size}", "--out", tmp_path / "run")
    assert done.code == 2 and key in done.err


def test_more_pairs_than_memory_holds(classes_run, idle):
    with pytest.raises(tercet.TercetError, match="100,000,000 pairs.*2,000 at most"):
        tercet.match(classes_run, [f"text {n}" for n in range(10_000)], top_k=100_000, encoder="own")


def test_more_rows_than_a_sheet_holds(cli, classes_run, tmp_path, idle):
    (tmp_path / "many.csv").write_text("text,n\n" + "good,1\n" * 2**20)
    done = cli("predict", classes_run, tmp_path / "many.csv", "--out", tmp_path / "many.xlsx")
    assert done.code == 2 and "A sheet holds" in done.err


def test_suspects_of_a_read_only_run(cli, classes_run, tmp_path, monkeypatch):
    monkeypatch.setattr(
        os, "access", lambda path, mode: mode != os.W_OK or path != classes_run
    )  # root may write anywhere
    done = cli("report", classes_run, "--suspects", "--out", tmp_path / "page.html")
    assert done.code == 2 and "read-only" in done.err and "fold" not in done.err


def test_scoring_many_classes_makes_no_copy_of_the_outputs():
    task_type, random = Multiclass(list(map(str, range(500)))), np.random.default_rng(0)
    outputs, targets = random.standard_normal((8000, 500), np.float32), random.integers(500, size=8000)
    tracemalloc.start()
    found = score(task_type, outputs, targets)["auc"], trivial(task_type, targets, targets)["auc"]
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert found == pytest.approx((0.5, 0.5), abs=0.02) and peak < outputs.nbytes / 2


def test_with_many_classes_each_baseline_machine_sees_few_rows(checkpoint, monkeypatch):
    seen, fit = [], LinearSVC.fit
    monkeypatch.setattr(LinearSVC, "fit", lambda self, x, y, w: seen.append(len(y)) or fit(self, x, y, w))
    rows = [{"text": f"{row['text']} w{n % 100}", "label": f"c{n % 100}"} for n, row in enumerate(tiny.reviews(1500))]
    found = tercet.check(rows, text="text", label="label", model=checkpoint)["tasks"]["label"]
    assert len(seen) == 100 and max(seen) <= 300 and found["baselines"]["tfidf"]["accuracy"] > 0.9


def test_a_dev_split_of_one_class_is_not_blamed_on_the_labels(fit, capsys):
    rows = [row | {"label": "rare" if n < 2 else "usual"} for n, row in enumerate(tiny.reviews(40))]
    fit(rows, text="text", label="label", epochs=1)
    said = capsys.readouterr().err
    assert "scored on is 'usual'" in said and "Check the labels" not in said


@pytest.mark.parametrize(("rows", "sure"), [(10, False), (200, True)])
def test_distill_says_how_sure_the_share_kept_is(fit, tables, checkpoint, tmp_path, cli, rows, sure):
    dev = tiny.write_csv(tmp_path / "dev.csv", tiny.reviews(rows, seed=4), ["text", "label"])
    teacher = fit(tables / "classes.csv", dev=dev, epochs=2).run.folder
    printed = cli("distill", teacher, "--model", checkpoint, "--set=max_steps=2", "--out", tmp_path / "student").out
    assert ("which keeps" in printed and "% (95% interval" in printed, "too few dev rows" in printed) == (
        sure,
        not sure,
    )
