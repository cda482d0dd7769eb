"""A stopped run goes on to the same end, and refuses to go on with anything changed."""

import json
import shutil
import signal

import pytest
import tiny
from harness import CLASSES, DROPOUT, LABELS, SCORES, THREE, recipe, stop_at
from processes import assert_equals_unbroken

import tercet
from tercet import TercetError
from tercet.errors import Interrupted
from tercet.plan import defaults

STAGES = [{"tasks": ["paraphrase"], "epochs": 1}, {"tasks": ["sentiment", "similarity"], "freeze": True}, {}]
# The settings, and how many steps each attempt takes before it is stopped. An epoch of one task has three.
CASES = {
    "in an epoch, at its end, and at the very end": (CLASSES | {"epochs": 3}, [1, 2, 1, 5]),
    "bf16": (SCORES | {"precision": "bf16", "pair": "projected-cosine", "probe": True}, [4]),
    "sampled tasks": (THREE | {"schedule": "annealed", "projected_attention": 4, "layer_decay": 0.8}, [5, 6]),
    "pcgrad": (THREE | {"pcgrad": True, "schedule": "cycle"}, [4]),
    "smart": (LABELS | {"smart": "adversarial", "bregman": 1.0}, [4]),
    "noise": (SCORES | {"batch_size": 6, "smart": "noise"}, [5, 6]),
    "stages": (THREE | {"stages": STAGES, "probe": True}, [2, 2, 6]),
    "frozen": (SCORES | {"freeze": True, "batch_size": 5}, [12]),
    "masked words": (CLASSES | {"pretrain_epochs": 1}, [2, 3]),
    "members": (THREE | {"groups": "apart", "epochs": 1}, [4, 3]),
    "weight ensemble and refit": (CLASSES | {"seeds": 2, "ensemble": "weights", "refit": True, "epochs": 1}, [4, 4, 5]),
    "patience": (CLASSES | {"epochs": 9, "patience": 1, "learning_rate": 0.3}, [4, 2]),
}


@pytest.mark.parametrize("case", CASES)
def test_resuming_is_exact(case, checkpoint, tmp_path):
    keys, stops = CASES[case]
    unbroken = tercet.train(recipe(checkpoint, DROPOUT, keys, out=tmp_path / "unbroken")).run
    made = recipe(checkpoint, DROPOUT, keys, out=tmp_path / "run", resume=True)
    for steps in stops:
        with stop_at(steps), pytest.raises(Interrupted):
            tercet.train(made)
    assert tercet.train(made).run.manifest.resumed_from_step == sum(stops)
    assert_equals_unbroken(tmp_path / "run", unbroken)


@pytest.fixture
def stopped(checkpoint, tmp_path):
    """The recipe of a run that was stopped at step 4, with a model and a table of its own."""
    model, table = shutil.copytree(checkpoint, tmp_path / "model"), tiny.write_csv(tmp_path / "t.csv", tiny.reviews(48))
    made = recipe(model, CLASSES, train=table, out=tmp_path / "run")
    with stop_at(4, signal.SIGINT), pytest.raises(Interrupted, match="resume=True"):
        tercet.train(made)
    return made


def test_each_change_is_named_and_nothing_is_lost(stopped, tmp_path):
    other = tiny.write_csv(tmp_path / "other.csv", tiny.reviews(49))
    for keys, message in [
        ({"learning_rate": 0.1}, "learning_rate was 0.005 and is now 0.1"),
        ({"seed": 3}, "seed was 0 and is now 3"),
        ({"train": other}, "the train data of 'label' has changed"),
        ({"dev": tiny.reviews(9)}, "the dev data of 'label' has changed"),
        ({"resume": False}, "holds an unfinished run. Go on with --resume"),
    ]:
        with pytest.raises(TercetError, match=message):
            tercet.train(stopped, **{"resume": True} | keys)
    with pytest.raises(TercetError, match="not finished.*--resume"):
        tercet.load(stopped.out)
    moved = shutil.move(stopped.train, tmp_path / "moved.csv")
    assert tercet.train(stopped, resume=True, train=moved, checkpoint_minutes=9).run.manifest.resumed_from_step == 4


def test_a_model_whose_weights_changed_is_named(stopped):
    tiny.save_checkpoint(stopped.model, initializer_range=0.5)
    with pytest.raises(TercetError, match="the model's content has changed"):
        tercet.train(stopped, resume=True)


def test_a_setting_that_is_now_worked_out_differently_is_named(stopped, monkeypatch):
    real, changed = defaults.for_stage, {"head_learning_rate": 0.25}
    monkeypatch.setattr(defaults, "for_stage", lambda *given: real(*given).model_copy(update=changed))
    with pytest.raises(TercetError, match="head_learning_rate was .* and is now 0.25"):
        tercet.train(stopped, resume=True)


@pytest.mark.parametrize("damage", [lambda b: b[:-9], lambda b: b[:-9] + bytes([b[-9] ^ 1]) + b[-8:]])
def test_a_damaged_checkpoint_is_named_and_its_remedy_works(damage, stopped, tmp_path):
    (path,) = (tmp_path / "run").rglob("*.safetensors")
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(TercetError, match="checkpoint-0.safetensors is damaged. Delete it"):
        tercet.train(stopped, resume=True)
    path.unlink()
    assert tercet.train(stopped, resume=True).run.manifest.resumed_from_step == 0


def test_the_log_forgets_what_came_after_the_checkpoint(stopped, tmp_path):
    with (tmp_path / "run" / "unfinished" / "log.jsonl").open("a") as log:
        log.write(json.dumps({"number": 0, "step": 5, "loss": {"label": 9}}) + '\n{"event": "lo')
    tercet.train(stopped, resume=True)
    assert_equals_unbroken(tmp_path / "run", tercet.train(stopped, out=tmp_path / "unbroken").run)


def test_a_finished_run_is_given_back_and_overwrite_starts_over(stopped):
    assert tercet.train(stopped, overwrite=True, seed=1).run.manifest.resumed_from_step == 0
    with stop_at(1):
        assert tercet.train(stopped, resume=True, seed=1).run.manifest.resumed_from_step == 6
    with pytest.raises(TercetError, match="seed was 1 and is now 0"):
        tercet.train(stopped, resume=True)
