"""What is meant to be shared holds no path, no row's label and no fingerprint, and still works."""

import json
import shutil

import numpy as np
import pytest
import tiny

import tercet
from tercet.runs.manifest import Task
from tercet.runs.sharing import _TASK, shareable

SECRET = "zanzibar"  # in every folder, file, group and text


@pytest.fixture(scope="module")
def private(fit, checkpoint, tmp_path_factory):
    folder = tmp_path_factory.mktemp(SECRET)
    start = shutil.copytree(checkpoint, folder / f"{SECRET}-model")
    for name, key in ("config.json", "_name_or_path"), ("tokenizer_config.json", "vocab_file"):
        (start / name).write_text(json.dumps(json.loads((start / name).read_text()) | {key: str(start)}))
    rows = [row | {"text": f"{row['text']} {SECRET}", SECRET: n // 2} for n, row in enumerate(tiny.reviews())]
    rows = [row | {"label": row["label"].replace("mid", "\x1b[31mmid")} for row in rows]
    table = tiny.write_csv(folder / f"{SECRET}.csv", rows, ["text", "label", SECRET])
    extra = [{"train": str(tiny.write_csv(folder / f"{SECRET}-2.csv", rows[:9], ["text", "label"]))}]
    keys = {"text": "text", "label": "label", "group": SECRET, "extra": extra, "pooling": "cls"}
    return fit(table, model=str(start), out=folder / f"{SECRET}-run", description=SECRET, **keys)


def assert_shareable(model, *paths):
    rows, manifest = model.run.rows("label"), model.run.manifest
    digests = [source.sha256 for source in manifest.tasks["label"].sources]
    secrets = [word.encode() for word in [SECRET, *digests, *map(str, rows["trained"]), "\x1b"]]
    secrets += [mark.tobytes() for mark in rows["trained"]] + [rows[key].tobytes() for key in ("targets", "lines")]
    for path in paths:
        content = path.read_bytes()
        binary = path.suffix in (".onnx", ".safetensors")
        assert not [secret for secret in secrets if secret in content and not (binary and len(secret) == 1)], path


@pytest.mark.parametrize("to", ["onnx", "transformers", "sentence-transformers"])
def test_an_export_holds_no_secret(private, to, tmp_path):
    folder = tercet.export(private, to, tmp_path / f"{SECRET}-export").folder
    assert_shareable(private, *filter(lambda path: path.is_file(), folder.rglob("*")))


def test_the_card_and_a_page_without_texts_hold_none(private, tmp_path):
    table = private.tasks["label"].sources[0].path
    pages = [tercet.report(private, data, texts=False, out=tmp_path / f"{bool(data)}.html") for data in (None, table)]
    new = tiny.write_csv(tmp_path / f"{SECRET}.tsv.csv", [{"text": f"{SECRET} {n}"} for n in range(50)])
    pages.append(tercet.report(private, new, texts=False, out=tmp_path / "drift.html"))
    moved = shutil.move(table, tmp_path)
    try:
        pages.append(tercet.report(private, texts=False, out=tmp_path / "moved.html"))
    finally:
        shutil.move(moved, table)
    for done in pages:
        assert ", line " not in done.page.read_text("utf-8")
        done.page.write_bytes(done.page.read_bytes().replace(b"\x1b", b""))  # a browser shows it as text
    assert_shareable(private, private.run.folder / "README.md", *(done.page for done in pages))


def test_a_new_field_or_setting_is_private_until_it_is_listed(private):
    class Wider(Task):
        added: str = SECRET

    manifest = private.run.manifest.model_copy(deep=True)
    manifest.tasks["label"] = Wider(**dict(manifest.tasks["label"]))
    manifest.tasks["label"].settings["added"] = manifest.recipe["added"] = SECRET
    assert SECRET not in repr(shareable(manifest))
    manifest.encoder = manifest.encoder.model_copy(update={"name": "maker/model", "commit": "abc"})
    assert shareable(manifest).encoder.name == "maker/model"


def test_every_field_of_a_task_has_been_judged():
    """One that prediction needs, and that an export lacks, would change its answers."""
    assert Task.model_fields.keys() - _TASK.keys() == {"sources", "lineage", "descriptions"}


def test_a_studys_page_without_texts_holds_no_secret(private, tmp_path):
    run = private.run.manifest
    base = tiny.QUICK | {"train": run.tasks["label"].sources[0].path, "model": run.encoder.name, "max_steps": 2}
    study = {"base": base | {"text": "text", "label": "label"}, "variants": {"plain": {}}}
    folder = tercet.compare(study, seeds=1, out=tmp_path / SECRET).folder
    assert SECRET in tercet.report(folder).page.read_text("utf-8")
    assert_shareable(private, tercet.report(folder, texts=False).page)


def test_an_export_works_without_its_rows(classes_run, tables, checkpoint, tmp_path, cli):
    run, table = tercet.load(classes_run), tables / "classes.csv"
    export = tercet.load(tercet.export(run, out=tmp_path / "export").folder)
    assert not export.run.has_rows and export.result.metrics == run.result.metrics
    assert export.evaluate(table).metrics == pytest.approx(run.evaluate(table).metrics, abs=1e-3)
    private = run.run.novelty_statistics["label"].keys() - export.run.novelty_statistics["label"].keys()
    assert private == {"classes", "class_centres"}
    export.save(tmp_path / "copy")
    for words in ["report"], ["report", "--data", table], ["predict", table], ["match", table, "--encoder", "own"]:
        assert cli(words[0], tmp_path / "copy", *words[1:]).code == 0
    student, _ = tercet.distill(export, source=table, model=checkpoint, out=tmp_path / "student", max_steps=2)
    assert np.array_equal(student.run.rows("label")["lines"], run.run.rows("label")["lines"])


def test_an_exports_page_stays_out_of_it(classes_run, tables, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = tercet.export(classes_run, out="export").folder
    assert tercet.report(folder, tables / "classes.csv").page.resolve() == tmp_path / "export-report.html"
    with pytest.raises(tercet.TercetError, match="an export or published model has none"):
        tercet.report(folder, find_suspects=True)
    tercet.export(classes_run, out="export", overwrite=True)
