"""One rule for what may be replaced, held over every command that writes."""

import json
import os
import shutil
import signal
from pathlib import Path
from types import SimpleNamespace

import pytest
import tiny
import typer

import tercet
from tercet.cli.main import app

BRIEF = "--model {model} --set max_steps=2 --set probe=false --set refit=false"
# A new command with --out joins one of these: the name of its output, and its other words.
FILES = {
    "predict": ("out.csv", "{run} {table}"),
    "embed": ("out.npy", "{run} {table}"),
    "match": ("out.csv", "{run} {table} --encoder own"),
    "suggest": ("out.csv", "{table} --model {model} --label new --count 5"),
    "report": ("out.html", "{run}"),
}
# For a folder: the file by which Tercet knows it as its own.
FOLDERS = {
    "train": ("run.json", "{table} " + BRIEF),
    "distill": ("run.json", "{run} " + BRIEF),
    "export": ("export.json", "{run}"),
    "compare": ("study.json", "{study} --seeds 1 " + BRIEF),
    "model.save": ("run.json", ""),
}
MINE = b"text,label\nweeks of my work,pos\n"


def contents(folder):
    return {path.relative_to(folder): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def write(command, cli, classes_run, tables, checkpoint, tmp_path):
    """Runs the command, into `write.out` in the otherwise empty `write.place`."""
    table, study = tables / "classes.csv", tmp_path / "study.toml"
    study.write_text(f"[base]\ntrain = {json.dumps(str(table))}\n[variants.plain]\n")
    name, words = (FILES | FOLDERS)[command]
    words = [word.format(run=classes_run, table=table, model=checkpoint, study=study) for word in words.split()]

    def run(*more):
        if command != "model.save":
            return cli(command, *words, "--out", run.out, *more)
        try:
            tercet.load(classes_run).save(run.out, overwrite=bool(more))
        except tercet.TercetError as error:
            return SimpleNamespace(code=2, err=str(error))
        except SystemExit as stop:
            return stop
        return SimpleNamespace(code=0)

    run.place = tmp_path / "place"
    run.place.mkdir()
    run.out = run.place / (name if command in FILES else "out")
    return run


def test_every_command_that_writes_is_held_to_the_contract():
    commands = typer.main.get_command(app).commands
    writing = {name for name, command in commands.items() if any("--out" in p.opts for p in command.params)}
    assert writing == (FILES | FOLDERS).keys() - {"model.save"}


@pytest.mark.parametrize("command", FILES)
def test_a_file_replaces_only_its_own_untouched_output_or_what_is_allowed(write):
    write.out.write_bytes(MINE)
    refused = write()
    assert (refused.code, write.out.read_bytes()) == (2, MINE) and "--overwrite" in refused.err
    assert write("--overwrite").code == 0 and write.out.read_bytes() != MINE
    assert write().code == 0 and list(write.place.iterdir()) == [write.out]
    write.out.write_bytes(edited := write.out.read_bytes() + b"checked by me\n")
    write()
    assert edited in contents(write.place).values()


@pytest.mark.parametrize("command", FOLDERS)
def test_a_folder_never_takes_another_tools_files(write, command):
    (write.out / "tensorboard").mkdir(parents=True)
    for name in (FOLDERS[command][0], "README.md", "log.jsonl", "tensorboard/events"):
        (write.out / name).write_text('{"format": 1, "files": ["README.md", "log.jsonl", "tensorboard/events"]}')
    before = contents(write.place)
    assert write(*["--overwrite"] * (command != "compare")).code == 2
    assert contents(write.place) == before


@pytest.mark.parametrize("command", sorted(FOLDERS.keys() - {"compare"}))
def test_a_folder_is_replaced_only_when_asked(write):
    assert write().code == 0
    before = contents(write.place)
    refused = write()
    assert refused.code == 2 and "--overwrite" in refused.err and contents(write.place) == before
    assert write("--overwrite").code == 0 and contents(write.place).keys() == before.keys()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
@pytest.mark.parametrize("command", FILES | FOLDERS)
def test_a_signal_leaves_nothing_half_written(write, number, monkeypatch):
    def strike(descriptor):
        assert callable(signal.getsignal(number))  # or the tests would end here
        signal.raise_signal(number)

    monkeypatch.setattr(os, "fsync", strike)
    assert write().code == 128 + number
    assert contents(write.place) == {}
    assert signal.getsignal(number) == signal.SIG_DFL


@pytest.mark.parametrize("command", ["predict", "match", "report"])
def test_output_from_another_machine_does_not_stop_a_script(write, tmp_path, monkeypatch):
    write()
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "elsewhere"))
    assert write().code == 0 and list(write.place.iterdir()) == [write.out]


def test_the_input_in_place_is_always_kept(cli, classes_run, tmp_path):
    table = tiny.write_csv(tmp_path / "new.csv", tiny.reviews(3), ["text"])
    for name in ("new.original.csv", "new.original-2.csv"):
        before = table.read_bytes()
        assert cli("predict", classes_run, table, "--out", table, "--overwrite").code == 0
        assert (tmp_path / name).read_bytes() == before != table.read_bytes()


@pytest.mark.parametrize("old", ["format-1", "format-1-onnx"])
def test_overwriting_leaves_nothing_stale_and_loses_no_work(old, classes_run, tmp_path):
    folder = shutil.copytree(Path(__file__).parent / "runs" / old, tmp_path / "run")
    for name in ("suspects.csv", "notes.txt"):
        (folder / name).write_bytes(MINE)
    tercet.load(classes_run).save(folder, overwrite=True)
    left = {path.name for path in folder.iterdir()} - {path.name for path in classes_run.iterdir()}
    assert left - {"README.earlier.md"} == {"notes.txt", "suspects.earlier.csv"}


def test_a_manifest_cannot_have_other_files_removed(classes_run, tmp_path):
    folder = shutil.copytree(classes_run, tmp_path / "runs" / "run")
    saved = json.loads((folder / "run.json").read_text("utf-8"))
    saved["files"] |= dict.fromkeys(["..", "*", "../notes.txt"], "")
    (folder / "run.json").write_text(json.dumps(saved))
    for place in folder, folder.parent:
        (place / "notes.txt").write_bytes(MINE)
    tercet.load(classes_run).save(folder, overwrite=True)
    assert (folder / "notes.txt").read_bytes() == (folder.parent / "notes.txt").read_bytes() == MINE
