"""Kills, a full disk and rival processes. benchmarks/faults.py makes many more kills."""

import itertools
import random
import resource
import shutil
import signal
from contextlib import contextmanager

import pytest
from harness import CLASSES, DROPOUT, THREE, assert_same_weights, recipe, stop_at
from processes import assert_equals_unbroken, ended, forked, kill_after, kill_before_change, seconds_to_train

import tercet
from tercet import TercetError
from tercet.errors import Interrupted
from tercet.runs.run import is_run, open_run
from tercet.runs.workspace import Workspace
from tercet.training.state import Saver


@pytest.fixture(scope="module")
def unbroken(checkpoint, tmp_path_factory):
    return tercet.train(recipe(checkpoint, CLASSES, DROPOUT, out=tmp_path_factory.mktemp("unbroken"))).run


@contextmanager
def disk_of(size):
    """No file may grow past this size."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_kills_at_random_moments(checkpoint, tmp_path, unbroken):
    keys = THREE | DROPOUT | {"groups": "apart", "checkpoint_minutes": 0, "resume": True}
    seconds, draw, kills = seconds_to_train(recipe(checkpoint, keys, out=tmp_path / "whole")), random.Random(0), 0
    for number in range(3):
        made = recipe(checkpoint, keys, out=tmp_path / str(number))
        kills += kill_after(draw.uniform(0, seconds), made) + kill_after(draw.uniform(0, seconds / 3), made)
        assert_equals_unbroken(tercet.train(made).run.folder, open_run(tmp_path / "whole"))
    assert kills


def test_a_kill_before_any_change_to_the_folder_while_a_run_is_replaced(checkpoint, tmp_path, unbroken):
    new = recipe(checkpoint, CLASSES, max_steps=1, seed=1, checkpoint_minutes=0, overwrite=True, dev=CLASSES["dev"][:4])
    wanted, states = tercet.train(new, out=tmp_path / "wanted").run, []
    for number in itertools.count(1):
        new.out = str(folder := shutil.copytree(unbroken.folder, tmp_path / str(number)))
        (folder / "report.html").touch()
        if not kill_before_change(number, new):
            break
        if is_run(folder):
            found = open_run(folder)
            states.append("new" if found.manifest.recipe["seed"] else "old")
            assert_same_weights(found, wanted if states[-1] == "new" else unbroken)
        else:
            states.append("moving")
            with pytest.raises(TercetError, match="not finished.*--resume"):
                open_run(folder)
        with stop_at(1 if states[-1] == "moving" else 0):  # once the new run is written, nothing is trained again
            tercet.train(new, resume=True)
        assert_equals_unbroken(folder, wanted)
    assert [state for state, _ in itertools.groupby(states)] == ["old", "moving", "new"]


def test_a_full_disk_keeps_the_last_checkpoint(checkpoint, tmp_path, unbroken, capsys):
    made = recipe(checkpoint, CLASSES, DROPOUT, out=tmp_path, resume=True)
    with stop_at(2), pytest.raises(Interrupted):
        tercet.train(made)
    for minutes in (0, 9):  # the next checkpoint fails halfway, and then the run's own weights do
        with disk_of(40_000), pytest.raises(OSError, match="Cannot write .* checkpoint is safe.*--resume"):
            tercet.train(made, checkpoint_minutes=minutes)
        assert not list(tmp_path.rglob(".*"))
    assert tercet.train(made).run.manifest.resumed_from_step == 2
    assert_equals_unbroken(tmp_path, unbroken)


def test_a_full_disk_keeps_the_run_that_was_to_be_replaced(checkpoint, tmp_path, unbroken, capsys):
    folder = shutil.copytree(unbroken.folder, tmp_path / "run")
    with disk_of(40_000), pytest.raises(OSError, match="Cannot write"):
        tercet.train(recipe(checkpoint, CLASSES, out=folder, overwrite=True))
    assert_equals_unbroken(folder, unbroken)


def test_two_processes_cannot_write_one_run(checkpoint, tmp_path, unbroken, monkeypatch):
    made, real, rivals = recipe(checkpoint, CLASSES, DROPOUT, out=tmp_path, resume=True), Saver.after_step, []

    def rival():
        with pytest.raises(TercetError, match="Another process is training"):
            tercet.train(made, overwrite=True)

    def after_step(*given):
        if len(rivals) < 2:  # the second finds that the first did not remove the lock
            rivals.append(ended(forked(rival)))
        real(*given)

    monkeypatch.setattr(Saver, "after_step", after_step)
    tercet.train(made)
    assert rivals == [0, 0]
    assert_equals_unbroken(tmp_path, unbroken)


def test_disk_use_is_bounded_over_twenty_epochs(checkpoint, tmp_path, monkeypatch):
    real, held = Workspace.save, []

    def save(*given):
        real(*given)
        held.append([path.name for path in tmp_path.rglob("*safetensors*")])

    monkeypatch.setattr(Workspace, "save", save)
    tercet.train(recipe(checkpoint, CLASSES, epochs=20, batch_size=48, out=tmp_path, checkpoint_minutes=0))
    assert held == [["checkpoint-0.safetensors"]] * 20


@pytest.mark.parametrize(("save", "saves"), [(0.1, range(20, 40)), (4, range(4, 6))])
def test_checkpoints_come_by_time_and_cost_about_a_fiftieth(save, saves, checkpoint, tmp_path, monkeypatch):
    """On a clock where each of 48 steps takes 20 seconds."""
    now, real, taken = [0.0], Saver.after_step, []

    def after_step(*given):
        now[0] += 20
        real(*given)

    def saving(*_):
        now[0] += save
        taken.append(now[0])

    monkeypatch.setattr("tercet.training.state.time", type("Clock", (), {"monotonic": lambda: now[0]}))
    monkeypatch.setattr(Saver, "after_step", after_step)
    monkeypatch.setattr(Workspace, "save", saving)
    tercet.train(recipe(checkpoint, CLASSES, batch_size=2, out=tmp_path))
    assert len(taken) in saves and len(taken) * save < 0.03 * now[0]


def test_a_second_ctrl_c_does_not_wait_and_the_handlers_are_put_back(checkpoint, tmp_path):
    before = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    with stop_at(2, signal.SIGINT), stop_at(2, signal.SIGINT), pytest.raises(KeyboardInterrupt) as stop:
        tercet.train(recipe(checkpoint, CLASSES, out=tmp_path / "run", checkpoint_minutes=9))
    assert not isinstance(stop.value, Interrupted) and not list(tmp_path.iterdir())
    assert [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)] == before


def test_a_signal_during_the_last_save_is_not_lost(checkpoint, tmp_path, monkeypatch):
    real = Workspace.save
    monkeypatch.setattr(Workspace, "save", lambda *given: real(*given) or signal.raise_signal(signal.SIGINT))
    with pytest.raises(Interrupted):
        tercet.train(recipe(checkpoint, CLASSES, out=tmp_path, max_steps=1, checkpoint_minutes=0))
