"""The run folder: damage is named, and what is already there is never lost."""

import json
import os
import shutil

import numpy as np
import pytest
from harness import CLASSES, recipe
from safetensors.numpy import load_file, save_file

import tercet
from tercet import TercetError
from tercet.runs.atomic import replacing
from tercet.runs.run import sha256


@pytest.fixture
def folder(classes_run, tmp_path):
    return shutil.copytree(classes_run, tmp_path / "run")


def edit(folder, change):
    manifest = json.loads((folder / "run.json").read_text())
    change(manifest)
    (folder / "run.json").write_text(json.dumps(manifest))


@pytest.mark.parametrize("name", ["member-0.safetensors", "tokenizer.json", "rows.safetensors", "run.json"])
def test_a_cut_or_missing_file_is_named(name, folder):
    for damage in (lambda path: os.truncate(path, path.stat().st_size // 2), os.unlink):
        damage(folder / name)
        with pytest.raises(TercetError, match=f"(damaged|not a run).* {name}"):
            tercet.load(folder).evaluate(CLASSES["dev"])


def test_a_missing_tensor_is_an_error_even_with_the_right_hash(folder):
    weights = load_file(path := folder / "member-0.safetensors")
    del weights["heads.0.out.bias"]
    save_file(weights, path)
    with pytest.raises(TercetError, match="not the file that was saved"):
        tercet.load(folder)
    edit(folder, lambda manifest: manifest["files"].update({path.name: sha256(path)}))
    with pytest.raises(TercetError, match="lacks the tensor heads.0.out.bias"):
        tercet.load(folder)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda manifest: manifest.update(format=99, tasks=[]), "format 99, newer .* Upgrade"),
        (lambda manifest: manifest.pop("members"), "damaged: cannot read run.json .*members"),
        (lambda manifest: manifest["tasks"]["label"]["kind"].update(name="other"), "damaged: cannot read run.json"),
        (lambda manifest: manifest["members"][0].update(tasks=["other"]), "damaged: cannot read run.json"),
        (lambda manifest: manifest.clear(), "damaged: cannot read run.json"),
    ],
)
def test_a_newer_or_edited_manifest_is_explained(change, message, folder):
    edit(folder, change)
    with pytest.raises(TercetError, match=message):
        tercet.load(folder)


def test_a_run_is_complete_in_itself_and_readable_by_others(checkpoint, tmp_path):
    start = shutil.copytree(checkpoint, tmp_path / "model")
    wanted = tercet.train(recipe(start, CLASSES, out=tmp_path / "run", max_steps=2)).predict_proba(["good soup"])
    shutil.rmtree(start)
    moved = (tmp_path / "run").rename(tmp_path / "moved")
    np.testing.assert_equal(tercet.load(moved).predict_proba(["good soup"]), wanted)
    (tmp_path / "plain").touch()
    assert {path.stat().st_mode for path in moved.iterdir()} == {(tmp_path / "plain").stat().st_mode}
    assert "tercet.load(" in (moved / "README.md").read_text()


@pytest.mark.parametrize("name", ["README.md", "tokenizer.json", "unfinished/notes.txt", "unfinished/.git/HEAD"])
def test_a_users_own_files_are_never_replaced(name, checkpoint, tmp_path):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text("mine")
    with pytest.raises(TercetError, match="not part of a run"):
        tercet.train(recipe(checkpoint, CLASSES, out=tmp_path, overwrite=True))
    assert [path.read_text() for path in tmp_path.rglob("*") if path.is_file()] == ["mine"]
    with pytest.raises(TercetError, match="is a file"):
        tercet.train(recipe(checkpoint, CLASSES, out=tmp_path / name))


def test_overwriting_replaces_only_what_tercet_wrote(checkpoint, folder):
    for name in ("notes.txt", "report.html", "member-7.safetensors"):
        (folder / name).touch()
    model = tercet.train(recipe(folder, CLASSES, out=folder, overwrite=True, max_steps=1))
    assert model.run.manifest.members[0].history[0].steps == 1
    assert [(folder / name).exists() for name in ("notes.txt", "report.html", "member-7.safetensors")] == [1, 0, 0]


def test_a_write_that_fails_leaves_the_old_file(tmp_path):
    (tmp_path / "file").write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(tmp_path / "file") as scratch:
        scratch.write_text("half")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
