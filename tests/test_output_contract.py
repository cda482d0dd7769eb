"""One rule for what may be replaced, held over every command that writes."""

import json
import os
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest
import tiny
import typer

import tercet
from tercet.cli.main import app
from tercet.opened import one_command
from tercet.runs.atomic import holding
from tercet.runs.output import output_file
from tercet.tables import read_table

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


def modes(folder):
    return {path: path.stat().st_mode & 0o777 for path in folder.rglob("*")}


def make_private(folder):
    for path in folder.rglob("*"):
        path.chmod(0o700 if path.is_dir() else 0o600)
    return modes(folder)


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
    private = make_private(write.place)
    assert write().code == 0 and modes(write.place) == private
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
    private = make_private(write.place)
    assert write("--overwrite").code == 0 and modes(write.place) == private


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


@pytest.mark.parametrize("command", ["predict", "match", "report", "suggest"])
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


@pytest.mark.parametrize("command", FILES | FOLDERS)
def test_a_link_to_itself_is_refused(write):
    write.out.symlink_to(write.out.name)
    refused = write()
    assert refused.code == 2 and "a link that leads to itself" in refused.err


@pytest.fixture
def inputs(classes_run, checkpoint, tmp_path, monkeypatch):
    """The current folder, with one of each thing that a command may read."""
    folder = tmp_path / "inputs"
    shutil.copytree(classes_run, folder / "run")
    shutil.copytree(checkpoint, folder / "encoder")
    tiny.write_csv(folder / "new.csv", tiny.reviews(8, seed=11), ["text"])
    tiny.write_csv(folder / "more.csv", tiny.reviews(8, seed=12), ["text"])
    (folder / "names.txt").write_text("pos\nneg\n")
    (folder / "letters").mkdir()
    for number, row in enumerate(tiny.reviews(3)):
        (folder / "letters" / f"{number}.txt").write_text(row["text"])
    monkeypatch.chdir(folder)
    return folder


@pytest.mark.parametrize("link", [None, Path.symlink_to, Path.hardlink_to])
@pytest.mark.parametrize(
    ("words", "read"),
    [
        ("suggest new.csv --model run --classes names.txt", "names.txt"),
        ("suggest new.csv --model run --exclude more.csv", "more.csv"),
        ("predict run letters", "letters/1.txt"),
        ("predict run new.csv more.csv", "more.csv"),
        ("predict run new.csv", "run/run.json"),
        ("predict run new.csv", "run/tokenizer.json"),
        ("match run new.csv more.csv --encoder own", "more.csv"),
        ("match run new.csv --encoder encoder", "encoder/config.json"),
    ],
)
def test_whatever_a_command_reads_cannot_be_its_output(cli, inputs, words, read, link):
    out = Path("alias.csv" if link else read)
    if link:
        link(out, inputs / read)
    before = contents(inputs)
    refused = cli(*words.split(), "--out", out, "--overwrite")
    assert refused.code == 2 and "is the input" in refused.err and contents(inputs) == before


def test_a_recipe_and_a_model_that_was_loaded_earlier_are_inputs(cli, inputs):
    with pytest.raises(tercet.TercetError, match="is the input"):
        tercet.match(tercet.load("run"), "new.csv", encoder="own", out="run/run.json", overwrite=True)
    Path("run/log.jsonl").write_text('train = "new.csv"')
    Path("recipe.toml").symlink_to("run/log.jsonl")
    assert "is the input" in cli("train", "recipe.toml", "--out", "run", "--overwrite").err


def test_an_export_cannot_replace_the_export_that_it_is_made_from(cli, inputs):
    files = [path.name for path in Path("encoder").iterdir()]
    Path("encoder/export.json").write_text(json.dumps({"int8": False, "tasks": {}, "files": files}))
    assert "is the input" in cli("export", "encoder", "--out", "encoder", "--overwrite").err


def test_an_earlier_commands_input_may_be_a_later_ones_output(inputs):
    model = tercet.load("run")
    tercet.match(model, "more.csv", encoder="own")
    tercet.match(model, "new.csv", encoder="own", out="more.csv", overwrite=True)
    assert "cosine" in read_table("more.csv").columns


def test_each_thread_answers_for_its_own_command(inputs):
    both_have_read = threading.Barrier(2, timeout=30)

    @one_command()
    def command(source):
        read_table(source)
        both_have_read.wait()
        with output_file(Path("more.csv"), overwrite=True) as scratch:
            scratch.write_text(source)

    with ThreadPoolExecutor(2) as threads:
        innocent, guilty = (threads.submit(command, source) for source in ("new.csv", "more.csv"))
    assert innocent.exception() is None and "is the input" in str(guilty.exception())


@pytest.mark.parametrize(
    "words", ["suggest new.csv --model run --count 4", "match run new.csv --encoder own --clusters --min-score 0.9"]
)
def test_an_edited_sheet_is_kept(cli, inputs, words):
    cli(*words.split(), "--out", "sheet.csv")
    edited = Path("sheet.csv").read_text().replace("the", "a")
    Path("sheet.csv").write_text(edited)
    assert cli(*words.split(), "--out", "sheet.csv").code == 0
    assert Path("sheet.earlier.csv").read_text() == edited


def test_calibrate_keeps_a_run_private_and_names_only_what_it_takes(cli, inputs):
    table = tiny.write_csv(inputs / "labelled.csv", tiny.reviews(200, seed=9), ["text", "label"])
    words = ["calibrate", "run", table, "--accuracy", 0.6]
    with holding(Path("run"), "training"):
        locked = cli(*words)
    assert locked.code == 2 and "Wait until it ends" in locked.err and "--out" not in locked.err
    private = make_private(inputs / "run")
    assert cli(*words).code == 0 and modes(inputs / "run") == private
    assert "export" not in cli("calibrate", "--help").out


def test_the_cells_that_gain_a_guard_are_counted(cli, inputs, monkeypatch):
    monkeypatch.setattr("tercet.tables.reading.PART_ROWS", 2)
    texts = ["@ann good soup", "-3.5", "bad plot", "=great", "+ fine cake"]
    tiny.write_csv(inputs / "posts.csv", [{"text": text} for text in texts])
    done = cli("predict", "run", "posts.csv")
    (line,) = (line for line in done.err.splitlines() if "formula" in line)
    assert done.out.count("'") == 3 and "3 cells" in line and "--no-guard-formulas" in line
    assert "formula" not in cli("predict", "run", "posts.csv", "--no-guard-formulas").err
    assert "formula" not in cli("predict", "run", "new.csv").err
