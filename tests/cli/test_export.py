import json
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
import tiny

import tercet
from tercet.workflows.export import export

ROOT = Path(__file__).parents[2]
LEFT_OUT = {"torch": "torch", "numba": "numba", "onnx": "onnx", "scikit-learn": "sklearn"}
SERVING = """
import multiprocessing, os, sys
from importlib.abc import MetaPathFinder

class Absent(MetaPathFinder):
    def find_spec(self, name, *_):
        assert name not in absent, name

folder, table, out, *absent = sys.argv[1:]
sys.meta_path.insert(0, Absent())
os.environ["OMP_NUM_THREADS"] = "2"
import tercet
from tercet.cli.main import app

model, texts = tercet.load(folder), ["good soup", "a bad, cold plot"] * 200
before = model.predict(texts, "sentiment")
again = lambda: sys.exit(model.predict(texts, "sentiment") != before)
child = multiprocessing.get_context("fork").Process(target=again)
child.start()
child.join(20)
child.kill()
assert child.exitcode == 0 and model.predict(texts, "sentiment") == before
for words in (["evaluate"], ["predict", "--out", out + ".csv"], ["embed", "--out", out + ".npy"]):
    app([words[0], folder, table, "--task", "sentiment", *words[1:]], standalone_mode=False)
import tercet.serving.server
"""


@pytest.fixture(scope="module")
def three(multitask_run, tmp_path_factory):
    return export(multitask_run, out=tmp_path_factory.mktemp("export"), int8=True)


def test_the_check_reports_the_runs_own_dev_scores(three, multitask_run):
    for name, task in tercet.load(multitask_run).tasks.items():
        found = three.tasks[name]
        assert found.rows == task.dev_rows and 0 < found.mean_difference < 0.02
        assert found.run_score == pytest.approx(task.scores[task.metric], abs=1e-4)


def test_an_export_works_across_a_fork_and_without_torch(three, tables, tmp_path):
    words = [three.folder, tables / "classes.csv", tmp_path / "out", *LEFT_OUT.values(), "transformers"]
    done = subprocess.run([sys.executable, "-c", SERVING, *map(str, words)], capture_output=True, text=True, timeout=90)
    assert done.returncode == 0, done.stderr
    assert "accuracy" in done.stdout and np.load(tmp_path / "out.npy").shape == (160, 32)


def test_the_serving_requirements_follow_pyproject():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = project["optional-dependencies"]
    wanted = [
        r
        for r in project["dependencies"] + extras["onnx"] + extras["serve"]
        if re.split(r"[<>=\[]", r)[0] not in LEFT_OUT
    ]
    listed = [line for line in (ROOT / "requirements-serve.txt").read_text("utf-8").splitlines() if line[0] != "#"]
    assert sorted(listed) == sorted(wanted)


def test_threads_give_the_answers_of_one(three, monkeypatch):
    pairs, answers = [(row["first"], row["second"]) for row in tiny.pairs()], []
    for threads in ("1", "3"):
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        answers.append(tercet.load(three.folder).predict(pairs, "similarity"))
    np.testing.assert_allclose(*answers, atol=1e-5)


def test_only_an_export_is_replaced_and_only_when_asked(cli, labels_run, tmp_path):
    run = shutil.copytree(labels_run, tmp_path / "run")
    first = cli("export", run, "--to", "onnx")
    assert first.code == 0 and "same answer" in first.out and "rows a second" in first.out
    assert "already holds an export" in cli("export", run).err
    again = cli("export", run, "--out", tmp_path / "run-onnx", "--int8", "--overwrite", "--json")
    assert json.loads(again.out)["int8"] and sorted(path.name for path in tmp_path.iterdir()) == ["run", "run-onnx"]

    (tmp_path / "run-onnx" / "notes.txt").write_text("mine")
    for taken in (run, tmp_path / "run-onnx", tmp_path):
        refused = cli("export", run, "--out", taken, "--overwrite")
        assert refused.code == 2 and "not part of an export" in refused.err
    assert (tmp_path / "run-onnx" / "notes.txt").read_text() == "mine"


def test_a_mismatch_fails_and_leaves_things_as_they_were(cli, scores_run, tmp_path, monkeypatch):
    from tercet.exports import onnx_encoder

    export(scores_run, out=tmp_path / "old")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    monkeypatch.setitem(onnx_encoder.ACTIVATIONS, "gelu", onnx_encoder.ACTIVATIONS["relu"])
    for out in ("old", "new/deep"):
        done = cli("export", scores_run, "--out", tmp_path / out, "--overwrite")
        assert done.code == 2 and "differ from the run's" in done.err
    assert list(tmp_path.iterdir()) == [tmp_path / "old"]
    assert before == {path: path.read_bytes() for path in tmp_path.rglob("*.*")}


def test_a_run_from_memory_asks_for_rows(cli, fit, tables, tmp_path):
    run = fit(tiny.reviews(), text="text", label="label", epochs=1, refit=True).run.folder
    asked = cli("export", run, "--out", tmp_path / "out")
    assert asked.code == 2 and "--data FILE" in asked.err
    done = cli("export", run, "--out", tmp_path / "out", "--data", tables / "classes.csv", "--json")
    assert json.loads(done.out)["tasks"]["label"]["rows"] == 160


def test_a_library_gets_one_task(cli, multitask_run, tmp_path):
    from sentence_transformers import CrossEncoder

    words = ["export", multitask_run, "--to", "sentence-transformers", "--out", tmp_path]
    assert "name one: sentiment" in cli(*words).err
    assert cli(*words, "--task", "similarity").code == 0
    pairs = [("good soup", "bad plot"), ("fine cake", "great scene")]
    expected = tercet.load(multitask_run).predict(pairs, "similarity")
    np.testing.assert_allclose(CrossEncoder(str(tmp_path), device="cpu").predict(pairs), expected, atol=1e-4)


def test_mistakes_are_named(cli, three, classes_run, tables):
    for words, message in [
        (["export", classes_run, "--to", "onxx"], "Did you mean 'onnx'"),
        (["export", classes_run, "--to", "transformers", "--int8"], "--to onnx"),
        (["export", classes_run, "--to", "transformers"], "pooling=cls"),
        (["export", three.folder], "already an export"),
        (["evaluate", three.folder, tables / "classes.csv", "--device", "cuda"], "runs on the CPU"),
    ]:
        done = cli(*words)
        assert done.code == 2 and message in done.err
