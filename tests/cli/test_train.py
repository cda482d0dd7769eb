"""`tercet train` and `tercet evaluate`: what they print, and how they exit."""

import json
import shlex
import signal
import subprocess
import sys

import pytest
import tiny
from harness import stop_at

import tercet
from tercet.runs.workspace import Workspace


@pytest.fixture
def words(checkpoint, tables, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = ["max_steps=4", "refit=false", "seeds=1", "checkpoint_minutes=9"]
    return ["train", tables / "classes.csv", "--model", checkpoint, *(w for key in settings for w in ("--set", key))]


def test_json_is_all_that_standard_output_holds(cli, words, tables):
    done = cli(*words, "--json", "--dev", tables / "classes.csv")
    trained = json.loads(done.out)
    assert done.code == 0 and "epoch 1" in done.err
    assert (trained["run"], trained["resumed_from_step"], trained["ranks"]) == ("runs/classes", 0, 1)
    scored = json.loads(cli("evaluate", "runs/classes", tables / "classes.csv", "--json").out)["tasks"]["label"]
    assert scored["rows"] == trained["tasks"]["label"]["rows"] == 160
    assert scored["metrics"]["accuracy"] == trained["tasks"]["label"]["metrics"]["accuracy"]


def test_scores_have_their_own_metrics(cli, scores_run, tables):
    scored = json.loads(cli("evaluate", scores_run, tables / "scores.csv", "--json").out)
    assert {"pearson", "spearman", "mae"} <= scored["tasks"]["score"]["metrics"].keys()


def test_the_closing_table_has_the_baseline_and_each_run_gets_a_new_folder(cli, words):
    assert "tercet predict runs/classes FILE" in cli(*words).out
    done = cli(*words)
    assert "baseline" in done.out and "tercet predict runs/classes-2 FILE" in done.out
    assert json.loads(cli(*words, "--resume", "--json").out)["run"] == "runs/classes-2"


def test_a_recipe_file_with_options_over_it(cli, words, tables, tmp_path):
    (tmp_path / "two.toml").write_text(
        '[tasks.a]\ntrain = "classes.csv"\nmax_steps = 9\n[tasks.b]\ntrain = "scores.csv"'
    )
    done = cli("train", "two.toml", *words[2:], "--data", tables, "--seed", 5, "--set", "max_dev_rows=6", "--json")
    assert {name: task["rows"] for name, task in json.loads(done.out)["tasks"].items()} == {"a": 6, "b": 6}
    (member,) = tercet.load("runs/two").run.manifest.members
    assert (member.seed, member.history[0].steps) == (5, 4)


@pytest.mark.parametrize(
    ("table", "more", "message"),
    [
        ("absent.csv", [], "absent.csv"),
        ("one.csv", ["--text", "text", "--label", "label"], "'pos'"),
        (None, ["--label", "lable"], "Did you mean 'label'"),
        (None, ["--dev", "absent.csv"], "absent.csv"),
        (None, ["--set", "epoch=1"], "Did you mean 'epochs'"),
        (None, ["--set", "loss=mse"], "does not fit classification"),
        (None, ["--model", "nobody/nothing"], "Cannot fetch config.json of the model 'nobody/nothing'"),
        (None, ["--device", "gpu"], "Unknown device 'gpu'"),
        (None, ["--out", "one.csv"], "is a file"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_nothing(table, more, message, cli, words, tmp_path):
    tiny.write_csv(tmp_path / "one.csv", [row | {"label": "pos"} for row in tiny.reviews(30)])
    done = cli("train", table or words[1], *words[2:], "--json", *more)
    assert (done.code, done.out, done.err.count("Error: ")) == (2, "", 1)
    assert message in done.err.partition("Error: ")[2] and "epoch 1" not in done.err
    assert [path.name for path in tmp_path.iterdir()] == ["one.csv"]


def test_an_existing_run_is_not_touched(cli, words, tmp_path):
    cli(*words, "--out", "run")
    before = {path: path.read_bytes() for path in (tmp_path / "run").iterdir()}
    done = cli(*words, "--out", "run")
    assert done.code == 2 and "already holds a run" in done.err
    assert {path: path.read_bytes() for path in (tmp_path / "run").iterdir()} == before


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_prints_a_command_that_works(number, cli, words):
    with stop_at(3, number):
        done = cli(*words, "--json")
    assert (done.code, done.out) == (128 + number, "")
    program, *again = shlex.split(done.err.splitlines()[-1])
    assert (program, again[-3:]) == ("tercet", ["--out", "runs/classes", "--resume"])
    assert json.loads(cli(*again).out)["resumed_from_step"] == 3


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_outside_the_loop_ends_as_quietly(number, cli, words, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("tercet.workflows.train.load_tasks", lambda recipe: signal.raise_signal(number))
        done = cli(*words)
    assert (done.code, done.err) == (128 + number, "Stopped before there was a checkpoint to keep.\n")
    assert not list(tmp_path.iterdir())
    with monkeypatch.context() as patch:
        patch.setattr(Workspace, "publish", lambda self: signal.raise_signal(number))
        done = cli(*words)
    assert done.code == 128 + number
    with stop_at(1):
        assert cli(*shlex.split(done.err.splitlines()[-1])[1:]).code == 0


def test_a_missing_extra_names_its_install_command(cli, words, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboard", None)
    done = cli(*words, "--set", "tensorboard=true")
    assert done.code == 2 and "pip install '.[tensorboard]'" in done.err


def test_a_new_process_matches_labels_by_name_and_never_imports_transformers(classes_run, tmp_path):
    rows = sorted((row for row in tiny.reviews(60, seed=9) if row["label"] != "mid"), key=lambda row: row["label"])[
        ::-1
    ]
    file = tiny.write_csv(tmp_path / "two.csv", rows)
    command = [sys.executable, "-X", "importtime", "-m", "tercet", "evaluate", classes_run, file, "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    answers = tercet.load(classes_run).predict([row["text"] for row in rows])
    right = sum(answer == row["label"] for answer, row in zip(answers, rows, strict=True)) / len(rows)
    assert right > 0.6 and json.loads(done.stdout)["tasks"]["label"]["metrics"]["accuracy"] == pytest.approx(right)
    assert " torch\n" in done.stderr and " transformers\n" not in done.stderr
