"""Tiny checkpoints, tables and trained runs, each made once. Copy a run before changing it."""

import os
import shutil
import sys
from types import SimpleNamespace

import pytest

os.environ["HF_HUB_OFFLINE"] = "1"
os.environ["MLFLOW_DISABLE_TELEMETRY"] = os.environ["MLFLOW_DISABLE_AGENT_HINT"] = "true"
os.environ["OMP_NUM_THREADS"] = "1"  # tiny models gain nothing from more, and subprocesses would fight over cores
if not shutil.which("nvidia-smi"):
    os.environ["TRITON_INTERPRET"] = "1"  # read when Triton is first imported

import searches  # noqa: E402
import tiny  # noqa: E402

import tercet  # noqa: E402
from tercet import keywords  # noqa: E402

# Tests match messages as they are written. `test_keywords.py` covers how they are reworded for Python.
keywords.on_command_line = True


@pytest.fixture(scope="session", autouse=True)
def state_folder(tmp_path_factory):
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bert")
    tiny.save_checkpoint(folder)
    return str(folder)


@pytest.fixture(scope="session")
def tables(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")
    tiny.write_csv(folder / "classes.csv", tiny.reviews(), ["text", "label"])
    tiny.write_csv(folder / "labels.csv", tiny.reviews(), ["text", "tags"])
    tiny.write_csv(folder / "scores.csv", tiny.pairs(), ["first", "second", "score"])
    tiny.write_csv(folder / "pair-classes.csv", tiny.pairs(seed=1), ["first", "second", "both"])
    return folder


@pytest.fixture(scope="session")
def fit(checkpoint, tmp_path_factory):
    """`tercet.train` on the tiny encoder, into a new folder."""

    def train(source, **keys):
        out = tmp_path_factory.mktemp("run") / "run"
        return tercet.train(source, **{"model": checkpoint, "out": out} | tiny.QUICK | keys)

    return train


@pytest.fixture(scope="session")
def classes_run(fit, tables):
    """The task `label`: `text` to pos, neg or mid."""
    return fit(tables / "classes.csv").run.folder


@pytest.fixture(scope="session")
def labels_run(fit, tables):
    """The task `tags`: `text` to several labels."""
    return fit(tables / "labels.csv").run.folder


@pytest.fixture(scope="session")
def scores_run(fit, tables):
    """The task `score`: the pair `first`, `second` to a number."""
    return fit(tables / "scores.csv").run.folder


@pytest.fixture(scope="session")
def search_run(fit):
    """The task `retrieval`: from a `question` to its `answer`, with a reranker. It has learnt next to nothing."""
    return fit(searches.pairs(40), retrieval=True, pair="cross", negatives=1, max_steps=1).run.folder


@pytest.fixture(scope="session")
def multitask_run(fit, tables):
    """`sentiment`, `paraphrase` and `similarity` on one encoder."""
    return fit(tercet.Recipe(tasks=tiny.three_tasks(tables))).run.folder


@pytest.fixture(scope="module")  # no longer, since Playwright keeps an event loop running
def browser():
    chromium = shutil.which("chromium")
    if not chromium and not os.environ.get("CI"):
        pytest.skip("needs chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver, driver.chromium.launch(executable_path=chromium) as launched:
        yield launched


@pytest.fixture
def page(browser):
    """A Playwright page. The test fails if a script on it throws."""
    errors = []
    with browser.new_page() as opened:
        opened.on("pageerror", lambda error: errors.append(error))
        yield opened
    assert not errors


@pytest.fixture
def cli(monkeypatch, capsys):
    """Run the command line in this process. Gives `.code`, `.out` and `.err`."""

    def run(*words):
        from tercet.cli.main import main

        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["tercet", *map(str, words)])
        with pytest.raises(SystemExit) as stop:
            main()
        printed = capsys.readouterr()
        return SimpleNamespace(code=stop.value.code or 0, out=printed.out, err=printed.err)

    return run
