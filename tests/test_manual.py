"""Command lines and Python names that the manual of 0.1.0 gave, which must keep working."""

import json
import shlex
import shutil

import pytest
import tiny

import tercet
from tercet.workflows.export import export
from tercet.workflows.match import match
from tercet.workflows.report import report

READING = "--header --no-header --encoding --delimiter --sheet"
TRAINING = "--model --out --set --seed --resume --device --json"
OPTIONS = {
    "check": f"--text --label --dev --group --model --data --seed --set --no-baselines --json {READING}",
    "train": f"--text --label --dev --group --data --seeds --overwrite {TRAINING} {READING}",
    "distill": f"--unlabelled --unlabeled --bi-encoder --source --task --overwrite {TRAINING}",
    "compare": f"--variant --seeds --data --weights {TRAINING}",
    "recipes": "--json",
    "evaluate": f"--task --text --label --device --precision --json {READING}",
    "report": f"--data --suspects --folds --no-texts --source --out --task --text --label --device --json {READING}",
    "predict": f"--out --text --task --top-k --min-confidence --format --no-guard-formulas --precision {READING}",
    "embed": f"--out --text --task --normalize --device --precision {READING}",
    "match": f"--out --text --task --top-k --min-cosine --max-pairs --no-rescore --same --encoder --keep {READING}",
    "export": "--to --out --int8 --task --data --overwrite --device --json",
    "serve": "--host --port --task --api-key --no-auth --max-body-bytes --max-rows --max-characters --max-queue",
}


@pytest.mark.parametrize("command", OPTIONS)
def test_no_option_has_gone(cli, command):
    assert set(OPTIONS[command].split()) <= set(cli(command, "--help").out.replace(",", " ").split())


def test_help_lists_every_command_under_its_job(cli):
    printed = cli("--help").out
    assert all(f"\n  {command} " in printed for command in OPTIONS)
    assert printed.index("Train:") < printed.index("  distill ") < printed.index("Use:") < printed.index("  embed ")


def test_a_named_option_wins_over_set(cli, tables, checkpoint):
    words = ["check", tables / "scores.csv", "--model", checkpoint, "--no-baselines", "--json", "--set=text=first"]
    assert json.loads(cli(*words).out)["tasks"]["score"]["text"] == ["first"]
    assert json.loads(cli(*words, "--text=second").out)["tasks"]["score"]["text"] == ["second"]


def test_the_commands_that_the_readme_leaves_out(cli, classes_run, checkpoint, tables, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(classes_run, "run")
    shutil.copy(tables / "classes.csv", "old.csv")
    tiny.write_csv(tmp_path / "new.csv", tiny.reviews(20, seed=3), ["text"])
    (tmp_path / "study.toml").write_text('[base]\ntrain = "old.csv"\n[variants.a]\n[variants.b]\nbatch_size = 4\n')
    brief = f"--model {checkpoint} --set max_steps=2"
    made = {
        "embed run new.csv --normalize": "new.npy",
        "match run new.csv old.csv --top-k 3 --encoder own --no-rescore --out pairs.csv": "pairs.csv",
        "report run --data old.csv --no-texts": "run/report.html",
        f"distill run --unlabelled new.csv {brief}": "runs/run-distilled/run.json",
        f"compare study.toml --seeds 1 --variant b {brief}": "runs/study/summary.md",
        "report runs/study": "runs/study/report.html",
    }
    for line, name in made.items():
        done = cli(*shlex.split(line))
        assert done.code == 0 and (tmp_path / name).is_file(), (line, done.err)


def test_the_long_python_names_are_the_short_ones():
    assert (match, export, report) == (tercet.match, tercet.export, tercet.report)
