"""Stages, groups, ensembles, refitting and a frozen encoder, each against the simpler runs that it stands for."""

import copy
import itertools
import re
import time
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import tiny
from harness import CLASSES, DROPOUT, LABELS, SCORES, THREE, assert_same_weights, gradient, paused, recipe, trained
from safetensors.numpy import load_file

import tercet
from tercet.data.inputs import Inputs
from tercet.data.load import load_tasks
from tercet.inference.model import Model
from tercet.model.encoder import Encoder
from tercet.plan.resolve import resolve
from tercet.training.fit import fit
from tercet.training.stage import train_stage

TASKS = THREE["tasks"]


def assert_predicts_its_dev_outputs(run):
    """What was scored in training is what the saved weights give."""
    model = Model(run, "cpu")
    for name, task in model.tasks.items():
        texts = [[row[column] for row in (CLASSES if len(task.text) == 1 else SCORES)["dev"]] for column in task.text]
        np.testing.assert_allclose(
            model.predictor.outputs(name, Inputs.of(*texts)), run.rows(name)["outputs"], atol=1e-4
        )


def stages(run):
    return [[(stage.name, stage.tasks, stage.steps) for stage in member.history] for member in run.manifest.members]


def test_a_frozen_encoder_reads_each_row_once_and_stays_as_published(checkpoint):
    with mock.patch.object(Encoder, "embed", autospec=True, side_effect=Encoder.embed) as embed:
        run = trained(checkpoint, CLASSES, DROPOUT, freeze=True, pooling="cls", epochs=5)
    # The training rows, the dev rows and the train sample; then the first two again, for novelty.
    assert sum(len(call.args[1].offsets) - 2 for call in embed.call_args_list) == 48 + 24 + 32 + 48 + 24
    ours, theirs = run.weights(0), load_file(f"{checkpoint}/model.safetensors")
    np.testing.assert_equal(ours["pooler.weight"], theirs["pooler.dense.weight"])
    np.testing.assert_equal(ours["encoder.layers.1.mlp.up.weight"], theirs["encoder.layer.1.intermediate.dense.weight"])
    assert_predicts_its_dev_outputs(run)


def test_a_frozen_encoder_says_how_long_it_will_read_for(checkpoint, monkeypatch, capsys):
    ticks = itertools.count(step=10)
    monkeypatch.setattr(time, "monotonic", lambda: next(ticks))
    many = {"train": [{"text": f"a good film, take {number}", "label": "ab"[number % 2]} for number in range(2000)]}
    trained(checkpoint, many, freeze=True, epochs=1, batch_size=1000)
    assert re.search(r"Encoding: [1-9]\d?%, about \d+:\d\d left\.", capsys.readouterr().err)


def test_a_frozen_heads_gradient_is_the_unfrozen_ones(checkpoint):
    frozen, free = (paused(checkpoint, SCORES, pair="joined", freeze=freeze) for freeze in (True, False))
    assert gradient(frozen, range(9))[0].item() == pytest.approx(gradient(free, range(9))[0].item(), rel=1e-5)
    np.testing.assert_allclose(*(stage.network.heads[0].out.weight.grad for stage in (frozen, free)), atol=1e-5)


def test_a_task_apart_is_trained_as_if_alone_with_its_own_settings(checkpoint):
    own = {"epochs": 1, "dropout": 0.3, "pooling": "cls"}
    groups = [["paraphrase", "similarity"], ["sentiment"]]
    run = trained(checkpoint, tasks=TASKS | {"sentiment": CLASSES | own}, groups=groups, schedule="cycle")
    assert stages(run) == [[("train", groups[0], 6)], [("train", groups[1], 3)]]
    np.testing.assert_equal(run.weights(1), trained(checkpoint, CLASSES, own).weights(0))
    assert_predicts_its_dev_outputs(run)


def test_a_stage_goes_on_from_the_one_before_and_only_the_last_ones_tasks_are_kept(checkpoint):
    tasks, first = {"similarity": SCORES, "sentiment": CLASSES}, {"tasks": ["similarity"], "epochs": 1}
    run = trained(checkpoint, tasks=tasks, stages=[first, {"tasks": ["sentiment"], "freeze": True}])
    assert stages(run) == [[("train", ["similarity"], 3), ("train", ["sentiment"], 6)]]
    assert list(run.manifest.tasks) == ["sentiment"] and "heads.1.out.bias" not in run.weights(0)
    assert_predicts_its_dev_outputs(run)

    halves = trained(checkpoint, CLASSES, stages=[{"epochs": 1}, {"freeze": True}]).weights(0)
    for name, array in trained(checkpoint, CLASSES, epochs=1).weights(0).items():
        assert np.array_equal(halves[name], array) != name.startswith("heads."), name


def test_an_auxiliary_task_trains_the_encoder_and_is_left_out(checkpoint):
    run = trained(checkpoint, tasks={"help": SCORES | {"auxiliary": True}, "own": CLASSES}, projected_attention=4)
    assert list(run.manifest.tasks) == ["own"] and set(run.manifest.members[0].history[0].epochs[0].loss) == {
        "help",
        "own",
    }
    assert_predicts_its_dev_outputs(run)


def test_an_ensemble_averages_its_seeds_outputs(checkpoint):
    run = trained(checkpoint, CLASSES, DROPOUT, seeds=2, seed=4)
    alone = [trained(checkpoint, CLASSES, DROPOUT, seed=seed).rows("label")["outputs"] for seed in (4, 5)]
    np.testing.assert_allclose(run.rows("label")["outputs"], np.mean(alone, 0), atol=1e-6)
    assert_predicts_its_dev_outputs(run)


def test_an_ensemble_of_weights_is_one_member_for_each_group(checkpoint):
    from tercet.training.fit import _ensemble

    with mock.patch("tercet.training.fit._ensemble", side_effect=_ensemble) as merge:
        run = trained(checkpoint, THREE, groups="apart", seeds=2, ensemble="weights", epochs=1)
    assert [member.tasks for member in run.manifest.members] == [[name] for name in TASKS]
    one, other = (member.weights for member in merge.call_args.args[1][2:4])
    assert (one["heads.0.out.weight"] != other["heads.0.out.weight"]).all()
    for name, array in run.weights(1).items():
        np.testing.assert_allclose(array, (one[name] + other[name]) / 2, atol=1e-7)
    assert_predicts_its_dev_outputs(run)


def test_a_refit_is_training_on_both_tables_and_keeps_the_honest_score(checkpoint):
    run, before = (trained(checkpoint, CLASSES, DROPOUT, refit=refit, epochs=1) for refit in (True, False))
    assert stages(run) == [[("train", ["label"], 3), ("refit", ["label"], 5)]]
    assert_same_weights(run, trained(checkpoint, CLASSES, DROPOUT, train=CLASSES["train"] + CLASSES["dev"], epochs=1))
    assert run.manifest.refit and run.manifest.tasks["label"].scores == before.manifest.tasks["label"].scores
    assert len(run.rows("label")["trained"]) == 72


def test_a_continued_refit_goes_on_from_the_scored_model_and_keeps_its_score(checkpoint):
    keys = CLASSES | {"epochs": 1, "learning_rate": 1e-5}
    run, before = (trained(checkpoint, keys, refit=refit) for refit in ("continue", False))
    assert stages(run) == [[("train", ["label"], 3), ("refit", ["label"], 9)]]
    assert run.manifest.refit and run.manifest.tasks["label"].scores == before.manifest.tasks["label"].scores
    assert 0 < max(abs(array - before.weights(0)[name]).max() for name, array in run.weights(0).items()) < 1e-4


def test_a_continued_refit_saves_the_mean_of_the_weights_before_and_after_it(checkpoint):
    ends = []

    def spy(context, network, *rest):
        state = train_stage(context, network, *rest)
        ends.append(copy.deepcopy(network.arrays()))
        return state

    with mock.patch("tercet.training.fit.train_stage", spy):
        run = trained(checkpoint, CLASSES, refit="continue")
    for name, array in run.weights(0).items():
        np.testing.assert_allclose(array, (ends[0][name] + ends[1][name]) / 2, atol=1e-7)


def test_frozen_layers_and_the_embeddings_stay_as_they_were(checkpoint):
    run, first = trained(checkpoint, CLASSES, frozen_layers=1), trained(checkpoint, CLASSES, freeze=True).weights(0)
    changed = {name for name, array in run.weights(0).items() if not np.array_equal(array, first[name])}
    assert changed == {name for name in first if name.startswith(("encoder.layers.1.", "heads."))}


def test_a_refit_stops_at_the_epoch_that_did_best(checkpoint):
    dev = [row | {"score": -row["score"]} for row in SCORES["dev"]]  # the more it learns, the worse it does
    run = trained(checkpoint, SCORES, dev=dev, refit=True, epochs=6, learning_rate=3e-3)
    first, again = run.manifest.members[0].history
    assert first.best_epoch < 6 and again.steps == 5 * first.best_epoch


def test_under_a_default_refit_both_models_keep_their_last_epoch(checkpoint):
    made = tercet.Recipe(train=tiny.pairs(80), label="score", model=checkpoint, learning_rate=3e-3, precision="fp32")
    (task,) = load_tasks(made)
    task = replace(task, dev=replace(task.dev, targets=-task.dev.targets))  # the more it learns, the worse it does
    manifest = fit(resolve(made, [task])).manifest
    first, again = manifest.members[0].history
    scores = [epoch.dev["score"]["pearson"] for epoch in first.epochs]
    assert first.best_epoch == len(again.epochs) == 4
    assert manifest.tasks["score"].scores["pearson"] == scores[-1] < max(scores) - 0.01


@pytest.mark.parametrize("task", [CLASSES, LABELS, SCORES])
def test_soft_targets_that_are_certain_equal_the_labels_through_a_refit(task, checkpoint):
    made = recipe(checkpoint, task, refit=True, epochs=1, learning_rate=1e-3)
    (data,) = load_tasks(made)
    soft = np.eye(3, dtype=np.float32)[data.train.targets] if task is CLASSES else data.train.targets
    found, wanted = (fit(resolve(made, [own])).weights(0) for own in (replace(data, soft=soft), data))
    np.testing.assert_allclose(found["heads.0.out.weight"], wanted["heads.0.out.weight"], atol=1e-5)


def test_label_columns_with_blanks_are_scored_on_their_own_rows(checkpoint):
    rows = [row | {["label", "topic", "other"][number % 3]: ""} for number, row in enumerate(tiny.reviews(90))]
    run = trained(checkpoint, CLASSES, train=rows[:60], dev=rows[60:], label=["label", "topic"])
    assert run.manifest.members[0].history[0].rows == 2 * 60  # one pass serves both
    for name in ("label", "topic"):
        texts = [row["text"] for row in rows[60:] if row[name]]
        assert len(texts) == 20
        np.testing.assert_allclose(
            Model(run).predictor.outputs(name, Inputs.of(texts)), run.rows(name)["outputs"], atol=1e-4
        )


def test_treebank_clean_up_is_applied_in_prediction_too(checkpoint):
    for cleanup in ("treebank", "none"):
        model = Model(trained(checkpoint, CLASSES, cleanup=cleanup, max_steps=1))
        assert np.allclose(*model.predict_proba(["-LRB- good -RRB-", "(good)"]), atol=1e-6) == (cleanup == "treebank")
