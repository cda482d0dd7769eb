"""A run knows what it descends from by content, so nothing that later happens to a folder can mislead it."""

import json
import shutil
from unittest import mock

import numpy as np
import pytest
import searches
import tiny
from harness import CLASSES, LABELS, planned, recipe, stop_at, trained

import tercet
from tercet.data.load import load_tasks
from tercet.errors import Interrupted, TercetError
from tercet.matching.retriever import _sentence_encoder
from tercet.recipe.load import load_recipe, parse_assignments
from tercet.reports.folds import CrossValidation
from tercet.runs.run import open_run
from tercet.runs.sharing import shareable
from tercet.training import mixing

COLUMNS = {"text": "text", "label": "label"}
FIRST, OTHER = tiny.reviews(72), tiny.reviews(72, seed=20)


def without_mid(seed):
    return [row for row in tiny.reviews(48, seed=seed) if row["label"] != "mid"]


def texts_of(label, rows):
    return {row["text"] for row in rows if row["label"] == label}


def rehearsed(model, label="mid", **keys):
    """The texts of a class that training would rehearse, on a table that lacks it."""
    (task,) = planned(model, CLASSES, train=without_mid(8), dev=without_mid(9), **keys).tasks
    return set(task.train.filter(task.train.targets == task.type.labels.index(label)).inputs.text.to_pylist())


def as_format_2(folder):
    saved = json.loads((folder / "run.json").read_text())
    del saved["tasks"]["label"]["lineage"], saved["encoder"]["ancestors"], saved["encoder"]["origin_folder"]
    (folder / "run.json").write_text(json.dumps(saved | {"format": 2}))


@pytest.fixture
def train(fit, tmp_path, monkeypatch):
    """One step on a new file of these rows, in a working folder of the test's own."""
    monkeypatch.chdir(tmp_path)

    def step(rows, out, **keys):
        table = tiny.write_csv(tmp_path / f"{len(list(tmp_path.glob('*.csv')))}.csv", rows)
        return fit(table, **COLUMNS, out=out, overwrite=True, max_steps=1, **keys)

    return step


@pytest.fixture
def feb(train, tmp_path):
    """A run with no rows of `mid`, continued from `base`, which had them."""
    train(FIRST, "base")
    train(without_mid(3), "feb", model="base")
    return tmp_path / "feb"


def test_rehearsal_survives_an_overwritten_ancestor_and_another_working_folder(feb, train, tmp_path, monkeypatch):
    before = rehearsed(feb)
    assert before and before <= texts_of("mid", FIRST)
    train(OTHER, "base")
    assert rehearsed(feb) == before
    monkeypatch.chdir(tmp_path / "base")
    assert rehearsed(feb) == before


def test_rehearsal_survives_continuing_in_place_twice(train):
    train(FIRST, "run")
    for seed in (3, 4):
        train(without_mid(seed), "run", model="run")
    assert set() < rehearsed("run") <= texts_of("mid", FIRST)


def test_a_changed_table_is_not_rehearsed(feb, tmp_path):
    tiny.write_csv(tmp_path / "0.csv", [row | {"label": "mid"} for row in FIRST])
    assert not rehearsed(feb)


def test_an_ancestors_rows_follow_a_rename_and_are_forgotten_with_a_retired_class(train, tmp_path):
    train(FIRST, "base")
    renamed = [row | {"label": row["label"].replace("mid", "soso")} for row in tiny.reviews(48, seed=3)]
    train(renamed, "feb", model="base", old_classes={"mid": "soso"})
    (tmp_path / "1.csv").unlink()
    assert set() < rehearsed("feb", "soso") <= texts_of("mid", FIRST)
    retired = train(without_mid(3), "mar", model="base", old_classes={"mid": False})
    assert [table.classes for table in retired.run.manifest.tasks["label"].lineage] == [{"pos": "pos", "neg": "neg"}]


def test_a_run_of_format_2_trusts_its_parents_folder_only_while_the_fingerprints_agree(feb, train):
    as_format_2(feb)
    assert set() < rehearsed(feb) <= texts_of("mid", FIRST)
    train(FIRST[:30] + OTHER, "base")
    assert not rehearsed(feb)


def test_the_record_is_not_shared(feb, tmp_path, checkpoint):
    manifest = open_run(feb).manifest
    private = [str(tmp_path), checkpoint, manifest.tasks["label"].lineage[0].source.sha256]
    private += manifest.encoder.ancestors[0].weights
    assert all(word in manifest.model_dump_json() for word in private)
    assert not any(word in shareable(manifest).model_dump_json() for word in private)


def test_folds_start_from_the_parent_only_while_it_is_the_same_and_has_not_learnt_their_rows(
    feb, train, checkpoint, tmp_path, monkeypatch
):
    def start(rows):
        manifest = open_run(feb).manifest
        (task,) = load_tasks(recipe(checkpoint, CLASSES, train=rows))
        return CrossValidation(manifest, manifest.tasks["label"], task.train, 2)._start()

    unseen = tiny.reviews(24, seed=30)
    assert start(FIRST) == checkpoint
    monkeypatch.chdir(feb)
    assert start(unseen) == str(tmp_path / "base")
    train(OTHER, tmp_path / "base")
    assert start(unseen) == checkpoint


def test_match_takes_no_folder_for_a_hub_name(train, checkpoint, tmp_path, monkeypatch):
    shutil.copytree(checkpoint, "models/encoder")
    train(FIRST, "models/v1", model="models/encoder")
    model = train(OTHER, tmp_path / "v2", model="models/v1")
    model.run.manifest.encoder.sentence_model = True
    monkeypatch.chdir("v2")
    assert _sentence_encoder(model, ["good"]) == str(tmp_path / "models/encoder")
    shutil.rmtree(tmp_path / "models")
    assert _sentence_encoder(model, ["good"]).startswith("sentence-transformers/")


def test_resuming_allows_a_calibrated_parent_but_not_a_retrained_one(classes_run, train, tmp_path):
    parent = shutil.copytree(classes_run, tmp_path / "parent")

    def go(out, **keys):
        return tercet.train(recipe(parent, CLASSES, out=tmp_path / out, **keys))

    for out in ("one", "two"):
        with stop_at(2), pytest.raises(Interrupted):
            go(out)
    before = (parent / "run.json").read_bytes()
    tercet.calibrate(parent, tiny.reviews(120, seed=40), accuracy=0.8)
    assert (parent / "run.json").read_bytes() != before
    assert go("one", resume=True).run.manifest.resumed_from_step == 2
    train(OTHER, parent)
    with pytest.raises(TercetError, match="the model's content has changed"):
        go("two", resume=True)


def test_a_multi_label_run_goes_on_with_unlabelled_texts_and_an_absent_label(labels_run):
    inbox = [row["text"] for row in OTHER]
    run = trained(labels_run, LABELS, train=without_mid(3), dev=without_mid(4), unlabelled=inbox, max_steps=2)
    task = run.manifest.tasks["tags"]
    assert set(task.type.labels) == set(tercet.load(labels_run).labels())
    assert task.settings["old_classes"] == {"mid": True}
    assert task.unlabelled_rows > 0


@pytest.mark.parametrize(
    "assignments",
    [
        ["old_classes.fax=false", "old_classes.v1.0=new"],
        ["old_classes={fax=false}", 'old_classes={"v1.0"="new"}'],
        ['old_classes."v1.0"=new', "old_classes={fax=false}"],
    ],
)
def test_old_classes_can_be_set_one_at_a_time(assignments):
    assert load_recipe("t.csv", parse_assignments(assignments)).old_classes == {"fax": False, "v1.0": "new"}


def test_one_old_class_joins_those_of_the_recipe():
    written = tercet.Recipe(train="t.csv", tasks={"a": {"old_classes": {"x": True}}, "b": {}, "c": {}})
    made = load_recipe(written, parse_assignments(["old_classes.y=false", "tasks.c.old_classes.z=false"]))
    found = [task.old_classes for task in made.task_settings().values()]
    assert found == [{"x": True, "y": False}, {"y": False}, {"y": False, "z": False}]


@pytest.mark.parametrize(("undone", "saved"), [(False, "self-train"), (True, "train")])
def test_the_curves_of_a_self_trained_run_are_the_saved_models(checkpoint, undone, saved):
    with mock.patch("tercet.training.methods.self_training.hurt", return_value=undone):
        run = trained(checkpoint, CLASSES, unlabelled=[row["text"] for row in OTHER], max_steps=2)
    (stage,) = run.manifest.stages_of("label")
    assert stage.name == saved
    assert stage.epochs[stage.best_epoch - 1].dev["label"]["accuracy"] == run.manifest.tasks["label"].scores["accuracy"]


def test_a_half_tuned_search_saves_the_adapters_that_it_scored(checkpoint, monkeypatch):
    halved = []

    def between(start, end, share, real=mixing._between):
        weights = real(start, end, share)
        if share == 0.5:
            halved.append(weights)
        return weights

    monkeypatch.setattr(mixing, "_between", between)
    monkeypatch.setattr(mixing, "LEAST_GAIN", -1)
    monkeypatch.setattr("tercet.metrics.intervals.Groups.shifts", lambda groups, name, ranks, most: 100 * ranks[:, 0])
    search = {"train": searches.faq(24), "dev": searches.pairs(40, seed=1), "retrieval": True}
    run = trained(checkpoint, search, projected_attention=4)
    assert run.manifest.tasks["retrieval"].type.tuned == 0.5
    assert run.weights(0)["adapters.0.up.weight"].any()
    np.testing.assert_equal(run.weights(0), halved[0])


def test_a_length_that_the_encoder_cannot_read_is_lowered_aloud_and_everywhere(checkpoint):
    callback = mock.Mock()
    manifest = trained(checkpoint, CLASSES, max_length=2048, max_steps=1, callback=callback).manifest
    most = manifest.encoder.max_length
    assert any(f"max_length is {most} and not 2,048" in call.args[0] for call in callback.warn.call_args_list)
    task = manifest.tasks["label"]
    assert {task.max_length, task.settings["max_length"], manifest.recipe["max_length"]} == {most}


def test_a_few_rows_in_a_later_table_are_made_up_from_earlier_ones(train):
    train(FIRST, "base")
    few = [row for row in OTHER if row["label"] == "mid"][:3]
    train(without_mid(3) + few, "feb", model="base", refit=True)
    found = rehearsed("feb")
    assert len(found) == 20
    assert texts_of("mid", few) < found <= texts_of("mid", FIRST + few)


def test_a_class_that_is_listed_but_has_no_row_is_rehearsed(feb):
    assert rehearsed(feb, classes=["pos", "neg", "mid"]) - {"mid"} == rehearsed(feb)


def test_a_student_learns_the_classes_that_its_teacher_kept_or_says_that_it_cannot(feb, checkpoint, tmp_path, capsys):
    def mid_rows_learnt(out):
        student, _ = tercet.distill(feb, model=str(checkpoint), max_steps=1, out=out)
        inputs = student.task().input_spec.parse(list(texts_of("mid", FIRST)))
        return student.run.has_learnt(inputs.fingerprints).sum()

    assert mid_rows_learnt("student") >= 10
    assert "sees no text" not in capsys.readouterr().err
    (tmp_path / "0.csv").unlink()
    assert mid_rows_learnt("second") == 0
    assert "the student sees no text of 'mid'" in capsys.readouterr().err
