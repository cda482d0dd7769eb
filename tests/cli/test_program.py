"""The real entry point, in a process of its own."""

import json
import subprocess
import sys


def imports_of(*words):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "tercet", *map(str, words)], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-2000:]
    return done.stdout, {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def test_help_loads_nothing_heavy():
    out, modules = imports_of("--help")
    assert "train" in out
    assert "typer" in modules
    assert not modules & {"numpy", "pydantic", "pyarrow", "torch", "rich"}


def test_check_loads_neither_torch_nor_pandas(tables, checkpoint):
    out, modules = imports_of("check", tables / "classes.csv", "--model", checkpoint, "--no-baselines", "--json")
    assert json.loads(out)["tasks"]["label"]["rows"] == 160
    assert not modules & {"torch", "pandas.core", "transformers", "sklearn"}


def test_training_never_imports_transformers(tables, checkpoint, tmp_path):
    _, modules = imports_of(
        "train", tables / "classes.csv", "--model", checkpoint, "--set=max_steps=2", "--out", tmp_path
    )
    assert "torch" in modules
    assert not modules & {"transformers", "torch._dynamo"}
