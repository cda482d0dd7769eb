"""What the loop keeps, when it stops, and what it logs."""

import json
import math

import numpy as np
import pytest
import tiny
import torch
from harness import CLASSES, DROPOUT, SCORES, assert_same_weights, recipe, trained

import tercet
from tercet.runs.callbacks import Callback
from tercet.training.evaluator import Evaluator
from tercet.training.step import Stepper


def after(monkeypatch, steps, change):
    """Change the weights after every step from this one on."""
    real = Stepper.take

    def take(self, batches, step, total):
        losses = real(self, batches, step, total)
        if step >= steps:
            change(self.objectives[0].network.heads[0].out.weight.data)
        return losses

    monkeypatch.setattr(Stepper, "take", take)


@pytest.mark.parametrize(("task", "metric"), [(CLASSES, "accuracy"), (SCORES, "pearson"), (SCORES, "mae")])
def test_a_run_that_peaks_in_its_first_epoch_saves_that_epoch(task, metric, checkpoint, tmp_path, monkeypatch):
    kept = []
    after(monkeypatch, 24, lambda weight: kept.append(weight.clone()) or weight.copy_(-kept[0]))
    keys = {"batch_size": 2, "epochs": 4, "decay": "none", "warmup": 0, "metric": metric, "probe": True}
    model = tercet.train(recipe(checkpoint, task, keys, learning_rate=1e-3, out=tmp_path))
    history, name = model.run.manifest.members[0].history[0], task["label"]
    assert (history.best_epoch, len(history.epochs)) == (1, 4)
    again = tercet.load(tmp_path).evaluate(task["dev"]).metrics[metric]
    assert again == pytest.approx(model.result.metrics[metric], abs=1e-5)
    assert again == pytest.approx(history.epochs[0].dev[name][metric], abs=1e-5)
    assert model.tasks[name].train_scores == history.epochs[0].train[name]


def test_patience_stops_a_run_that_no_longer_improves(checkpoint, monkeypatch):
    real, scores = Evaluator.__call__, iter([0.1, 0.5, 0.4, 0.3, 0.9])

    def scripted(self):
        result = real(self)
        result.score = next(scores)
        return result

    monkeypatch.setattr(Evaluator, "__call__", scripted)
    history = trained(checkpoint, CLASSES, epochs=5, patience=2).manifest.members[0].history[0]
    assert (history.best_epoch, len(history.epochs), history.steps) == (2, 4, 12)


@pytest.mark.parametrize("step", [4, 5])  # in an epoch, and at its end, where no loss shows it
def test_weights_that_are_not_finite_are_never_kept(step, checkpoint, monkeypatch):
    after(monkeypatch, step, lambda weight: weight.fill_(math.nan))
    run = trained(checkpoint, CLASSES, epochs=4)
    history = run.manifest.members[0].history[0]
    assert (history.diverged, history.best_epoch, history.steps) == (True, 1, 6)
    assert all(np.isfinite(array).all() for array in run.weights(0).values())


def at_the_defaults(model, out, monkeypatch, stage=None, epoch=0):
    """Train with nothing set. In that stage, the weights are ruined once so many epochs are over."""
    real = Stepper.take

    def take(self, batches, step, total):
        refitting = len(self.objectives[0]) == len(CLASSES["train"])
        if stage == ("refit" if refitting else "train") and step == epoch * total // self.settings.epochs:
            self.objectives[0].network.heads[0].out.weight.data.fill_(math.nan)
        return real(self, batches, step, total)

    with monkeypatch.context() as patch:
        patch.setattr(Stepper, "take", take)
        tercet.train(tercet.Recipe(model=str(model), device="cpu", out=out, **CLASSES | {"dev": None}))
    return tercet.load(out).run


def test_a_default_run_that_diverges_late_keeps_and_refits_its_good_epochs(checkpoint, tmp_path, monkeypatch, capsys):
    run = at_the_defaults(checkpoint, tmp_path, monkeypatch, "train", 2)
    kept = [(stage.name, stage.diverged, stage.keep, stage.best_epoch) for stage in run.manifest.members[0].history]
    assert kept == [("train", True, "last", 2), ("refit", False, "last", 2)]
    assert run.manifest.refit and all(np.isfinite(array).all() for array in run.weights(0).values())
    assert "Keeping epoch 2, the last good one" in capsys.readouterr().err


@pytest.mark.parametrize("epoch", [0, 2])
def test_a_default_refit_that_diverges_saves_the_model_before_it(epoch, checkpoint, tmp_path, monkeypatch, capsys):
    run = at_the_defaults(checkpoint, tmp_path / "run", monkeypatch, "refit", epoch)
    said = capsys.readouterr().err
    assert "the model from before it is saved" in said and "Keeping epoch" not in said
    task, (history,) = run.manifest.tasks["label"], run.manifest.members[0].history
    assert not run.manifest.refit and history.best_epoch == len(history.epochs) > 2
    assert len(run.rows("label")["trained"]) <= task.train_rows
    texts = [CLASSES["train"][line - 1]["text"] for line in run.rows("label")["lines"]]
    wanted = task.type.scores(run.rows("label")["outputs"])
    np.testing.assert_allclose(tercet.load(tmp_path / "run").predict_proba(texts), wanted, atol=1e-3)


def test_a_run_that_never_had_a_finite_epoch_leaves_nothing(checkpoint, tmp_path, monkeypatch):
    after(monkeypatch, 1, lambda weight: weight.fill_(math.inf))
    with pytest.raises(tercet.TercetError, match="no longer a finite number.*Lower learning_rate"):
        tercet.train(recipe(checkpoint, CLASSES, out=tmp_path / "run", checkpoint_minutes=0))
    assert not list(tmp_path.iterdir())


def test_scoring_in_the_middle_of_a_run_leaves_training_as_it_was(checkpoint, monkeypatch):
    unwatched, real, modes = trained(checkpoint, CLASSES, DROPOUT), Evaluator.__call__, []

    def twice(self):
        first, second = real(self), real(self)
        np.testing.assert_equal(first.outputs, second.outputs)
        modes.extend(module.training for module in self.network.modules())
        return second

    monkeypatch.setattr(Evaluator, "__call__", twice)
    assert_same_weights(trained(checkpoint, CLASSES, DROPOUT), unwatched)
    assert modes and all(modes)


def test_a_seed_repeats_a_run_and_the_callers_generator_is_left_alone(checkpoint):
    state, one = torch.get_rng_state(), trained(checkpoint, CLASSES, DROPOUT)
    assert torch.equal(torch.get_rng_state(), state)
    torch.manual_seed(99)
    with torch.no_grad():
        assert_same_weights(trained(checkpoint, CLASSES, DROPOUT), one)
    for other in (trained(checkpoint, CLASSES, DROPOUT, seed=1), trained(checkpoint, CLASSES)):
        assert (other.rows("label")["outputs"] != one.rows("label")["outputs"]).all()


def test_training_in_bf16_follows_fp32(checkpoint):
    exact, rounded = (trained(checkpoint, SCORES, precision=p, learning_rate=1e-3) for p in ("fp32", "bf16"))
    assert {array.dtype for array in rounded.weights(0).values()} == {np.dtype("float32")}
    assert 0 < np.abs(exact.rows("score")["outputs"] - rounded.rows("score")["outputs"]).max() < 0.05


def test_constant_predictions_draw_a_warning_and_still_save(checkpoint, tmp_path, capsys):
    rows = [row | {"label": "rare" if number % 20 == 0 else "usual"} for number, row in enumerate(tiny.reviews(100))]
    # Each text is rare as often as the other, so no model can rank the dev rows, however the hardware rounds.
    dev = [row | {"text": text} for text in ("good", "bad soup") for row in rows[:20]]
    model = tercet.train(recipe(checkpoint, CLASSES, train=rows, dev=dev, learning_rate=3.0, out=tmp_path))
    assert model.result.tasks["label"].baseline["accuracy"] == 0.95
    assert "gives every row the same prediction" in capsys.readouterr().err
    assert set(tercet.load(tmp_path).predict(["good", "bad soup"])) == {"usual"}


def test_the_log_and_tensorboard_hold_the_history(checkpoint, tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    history = (
        tercet.train(recipe(checkpoint, CLASSES, out=tmp_path, tensorboard=True)).run.manifest.members[0].history[0]
    )
    log = [json.loads(line) for line in (tmp_path / "log.jsonl").read_text().splitlines()]
    assert [(entry["step"], entry["loss"]) for entry in log if entry["event"] == "loss"] == history.losses
    board = events.EventAccumulator(str(tmp_path / "tensorboard" / "0-train")).Reload()
    for tag, wanted in {
        "loss/label": [(step, loss["label"]) for step, loss in history.losses],
        "dev/label/accuracy": [(epoch.step, epoch.dev["label"]["accuracy"]) for epoch in history.epochs],
    }.items():
        np.testing.assert_allclose([(event.step, event.value) for event in board.Scalars(tag)], wanted, rtol=1e-6)


def test_max_steps_ends_an_epoch_early_and_still_scores_it(checkpoint):
    ends, callback = [], Callback()
    callback.epoch = lambda history, epoch: ends.append(epoch.step)
    trained(checkpoint, CLASSES, epochs=9, max_steps=4, callback=callback)
    assert ends == [3, 4]
