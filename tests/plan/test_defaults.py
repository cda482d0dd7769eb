from unittest import mock

import numpy as np
import pytest
import tiny
import torch
from sklearn.linear_model import Ridge

import tercet
from tercet.data.load import load_tasks
from tercet.plan import start
from tercet.plan.resolve import resolve
from tercet.training.methods import probe


def planned(checkpoint, **keys):
    recipe = tercet.Recipe(model=checkpoint, **keys)
    return resolve(recipe, load_tasks(recipe))


def test_only_a_small_tables_own_split_is_refitted_unasked(checkpoint, tables):
    small = tables / "classes.csv"
    assert planned(checkpoint, train=small).settings.refit
    for keys in ({"dev": small}, {"epochs": 3}, {"max_steps": 3}, {"max_rows": 50}, {"refit": False}):
        assert not planned(checkpoint, train=small, **keys).settings.refit, keys
    assert not planned(checkpoint, train=tiny.reviews(4000), text="text", label="label").settings.refit


def test_past_a_few_hundred_rows_the_refit_is_a_short_continuation(checkpoint):
    plan = planned(checkpoint, train=tiny.reviews(1000), text="text", label="label")
    (task,), (stage,) = plan.tasks, plan.members[0].continued().stages
    assert plan.settings.refit == "continue" and len(stage.tasks[0].train) == 2 * len(task.dev)
    assert np.isin(task.dev.lines, stage.tasks[0].train.lines).all()


def test_only_a_sentence_encoder_on_a_small_table_keeps_its_lowest_layers(checkpoint, tmp_path):
    tiny.save_sentence_model(tmp_path)
    tiny.save_checkpoint(tmp_path, num_hidden_layers=3)

    def frozen(model, rows, **keys):
        plan = planned(str(model), train=tiny.reviews(rows), text="text", label="label", **keys)
        return plan.members[0].stages[0].settings.frozen_layers

    assert frozen(tmp_path, 100) == 1
    assert frozen(tmp_path, 3000) == frozen(tmp_path, 100, learning_rate=1e-4) == frozen(checkpoint, 100) == 0
    with pytest.raises(tercet.TercetError, match="under the encoder's 3 layers"):
        frozen(tmp_path, 100, frozen_layers=3)


def test_large_chooses_the_other_default_encoder(checkpoint, tables, monkeypatch):
    monkeypatch.setattr(start, "ENGLISH", {False: "no/such-model", True: checkpoint})
    assert planned(None, train=tables / "classes.csv", large=True).settings.model == checkpoint
    with pytest.raises(tercet.TercetError, match="Drop one of the two"):
        planned(checkpoint, train=tables / "classes.csv", large=True)


def test_a_probe_is_softened_by_the_rows_a_class_unless_the_encoder_is_frozen(fit, tables):
    still = {"learning_rate": 1e-12, "max_steps": 1, "probe": True}
    soft, full = (fit(tables / "classes.csv", freeze=on, **still).run for on in (False, True))
    share = (probe.FEW_ROWS * 3 / soft.manifest.tasks["label"].train_rows) ** 0.5
    np.testing.assert_allclose(soft.rows("label")["outputs"], share * full.rows("label")["outputs"], atol=1e-3)


def test_more_rows_get_fewer_epochs_and_larger_batches(checkpoint):
    fits = [planned(checkpoint, train=tiny.reviews(rows), text="text", label="label") for rows in (100, 5000)]
    few, many = (fit.members[0].stages[0].settings for fit in fits)
    assert few.epochs > many.epochs
    assert few.batch_size < many.batch_size
    assert many.patience


def test_few_pairs_are_scored_by_cosine_only_where_it_follows_the_label(checkpoint, tmp_path):
    tiny.save_sentence_model(folder := tmp_path / "sentence-model")
    rows = tiny.pairs(200)
    alike = [row | {"second": row["first"] + " here", "score": 4.5} for row in rows[:100]]
    alike += [row | {"second": "1 2 3 ? ! 7 8", "score": 0.5} for row in rows[100:]]
    noise = [row | {"score": score} for row, score in zip(rows, np.random.default_rng(0).random(200), strict=True)]

    graded = [row | {"score": "b" if n < 100 else "ac"[n % 2]} for n, row in enumerate(alike)]
    shuffled = [row | {"score": "abc"[n % 3]} for n, row in enumerate(alike)]

    def pair(model, table, label="score:regression", **keys):
        fit = planned(str(model), train=table, text=["first", "second"], label=label, **keys)
        return fit.tasks[0].settings.pair

    assert pair(folder, alike) == "cosine"
    assert [pair(folder, table, "score") for table in (graded, shuffled)] == ["difference", "cross"]
    assert pair(folder, alike, pair="cross") == pair(folder, noise) == pair(checkpoint, alike) == "cross"

    def by_size(agreement, more=""):
        tables = ([row | {"first": row["first"] + more} for row in tiny.pairs(rows)] for rows in (1500, 2500))
        with mock.patch("tercet.plan.defaults._cosine_agreement", return_value=agreement):
            return [pair(folder, table, dev=alike) for table in tables]

    assert by_size(0.4, " and a longer premise" * 3) == ["cosine", "cross"]
    assert by_size(0.4) == by_size(0.8, " and a longer premise" * 3) == ["cosine", "cosine"]


@pytest.mark.parametrize("rows", [12, 40])
def test_the_probes_left_out_answers_are_those_of_refitting_without_the_row(rows, monkeypatch):
    monkeypatch.setattr(probe, "PENALTIES", [0.5])
    random = np.random.default_rng(0)
    x, y = random.normal(size=(rows, 20)), random.normal(size=(rows, 2))
    weights, unseen = probe.ridge(torch.tensor(x), torch.tensor(y))
    model = Ridge(0.5 * ((x - x.mean(0)) ** 2).sum(1).mean())
    np.testing.assert_allclose(weights, model.fit(x, y).coef_.T, atol=1e-5)
    for row in range(rows):
        others = np.arange(rows) != row
        answer = model.fit(x[others], y[others]).predict(x[row : row + 1])[0] - y[others].mean(0)
        np.testing.assert_allclose(unseen[row], answer, atol=1e-5)


def test_a_row_is_measured_against_centres_that_it_has_no_part_in():
    x, classes = np.random.default_rng(0).normal(size=(10, 6)), np.array([0, 0, 0, 0, 1, 1, 1, 2, 2, 3])
    _, unseen = probe.centres(torch.tensor(x), torch.eye(4, dtype=torch.float64)[classes])
    for row, label in np.ndindex(10, 4):
        total = x[(classes == label) & (np.arange(10) != row)].sum(0)
        assert unseen[row, label].item() == pytest.approx(x[row] @ total / (np.linalg.norm(total) or 1), abs=1e-6)


def test_a_probed_head_beats_the_baseline_before_any_training(fit, tables):
    still = {"learning_rate": 1e-12, "max_steps": 1}
    probed, plain = (fit(tables / "classes.csv", probe=on, **still).result.metrics["accuracy"] for on in (True, False))
    assert probed > 0.7 > plain


def test_class_names_help_a_probe_when_they_fit_the_texts_and_are_ignored_when_they_do_not(fit):
    random, words = np.random.default_rng(0), sorted({word for row in tiny.reviews() for word in row["text"].split()})
    topics = words[:12]

    def accuracy(names):
        def table(repeats):
            pairs = list(zip(topics, names, strict=True)) * repeats
            return [{"text": " ".join([t, t, *random.choice(words[12:], 6)]), "label": name} for t, name in pairs]

        keys = {"text": "text", "label": "label:classification", "learning_rate": 1e-12, "max_steps": 1}
        return fit(table(2), dev=table(40), probe=True, **keys).result.metrics["accuracy"]

    apt = [f"{topic}_{topic}" for topic in topics]
    named, numbered, misnamed = accuracy(apt), accuracy(range(12)), accuracy(apt[1:] + apt[:1])
    assert named > numbered + 0.1
    assert misnamed > numbered - 0.1
