"""Training from the classes' names and from unlabelled texts, and what such a run says of itself."""

import json

import numpy as np
import pytest
import tiny
from harness import SCORES, planned

import tercet
from tercet import TercetError
from tercet.data.classes import read_classes
from tercet.data.load import load_tasks
from tercet.runs.callbacks import Callback
from tercet.training.methods import guesses

DESCRIBED = {label: " ".join(words) for label, words in tiny.WORDS.items()}
BRIEF = {"epochs": 2}


def texts(rows):
    return [row["text"] for row in rows]


def task_of(train, **keys):
    (task,) = load_tasks(tercet.Recipe(train=train, **keys))
    return task


@pytest.fixture(scope="module")
def inbox(tmp_path_factory):
    """No labels, and a column that looks just like one."""
    return tiny.write_csv(tmp_path_factory.mktemp("inbox") / "inbox.csv", tiny.reviews(200, 5), ["text", "topic"])


@pytest.fixture(scope="module")
def first(fit, inbox):
    return fit(inbox, classes=DESCRIBED, **BRIEF)


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("c.txt", "refund\nlost, stolen card\n\nfees\n", {"refund": "", "lost, stolen card": "", "fees": ""}),
        ("c.txt", "\ufeffa, b\r\nc, d\r\n", {"a, b": "", "c, d": ""}),
        ("c.txt", "a\tthe first\nb\tthe second\n", {"a": "the first", "b": "the second"}),
        ("c.csv", "category\nrefund\nfees\n", {"refund": "", "fees": ""}),
        ("c.csv", "refund,money back\nfees,charges\n", {"refund": "money back", "fees": "charges"}),
        ("c.csv", "id;Description;Class\n1;money back;refund\n2;;fees\n", {"refund": "money back", "fees": ""}),
        ("c.jsonl", '{"name": "a", "description": "x"}\n{"name": "b"}\n', {"a": "x", "b": ""}),
    ],
)
def test_a_list_of_classes_is_read_as_people_save_it(tmp_path, name, content, expected):
    (tmp_path / name).write_bytes(content.encode())
    assert read_classes(tmp_path / name).descriptions == expected


@pytest.mark.parametrize(
    ("rows", "keys", "message"),
    [
        (tiny.reviews(), {"classes": ["pos"]}, "from 2 to"),
        (tiny.reviews(), {"classes": ["pos", "neg", "Pos"]}, "twice"),
        (tiny.reviews(), {"classes": ["pos", "neg", "mid"], "label": "lable"}, "no column 'lable'"),
        ({"text": texts(tiny.reviews())}, {"classes": ["1", "2"]}, "say nothing"),
        (tiny.reviews(), {"classes": ["x", "y"], "text": "text", "label": "new:multilabel"}, "how many labels"),
        (tiny.pairs(), {"classes": ["same", "other"]}, "how two relate"),
        (tiny.pairs(), {"label": "score", "unlabelled": tiny.pairs(seed=3)}, "predicts a score"),
        ({"text": texts(tiny.reviews())}, {}, "--classes FILE.*tercet suggest"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(rows, keys, message):
    with pytest.raises(TercetError, match=message):
        task_of(rows, **keys)


def renamed(rows):
    """So that a run which knows the old names lends only its encoder: a random one knows no meanings."""
    return [{"text": row["text"], "mood": f"{row['label']}2"} for row in rows]


@pytest.mark.parametrize("labelled", [[], ["pos2", "neg2"]])
def test_classes_with_no_rows_are_learnt_from_their_descriptions(fit, classes_run, inbox, labelled):
    classes = {f"{label}2": words for label, words in DESCRIBED.items()}
    rows = [row for row in renamed(tiny.reviews(60)) if row["mood"] in labelled]
    keys = {"unlabelled": inbox} if rows else {}
    model = fit(rows or inbox, classes=classes, model=classes_run, epochs=3, learning_rate=1e-3, **keys)
    assert model.labels() == list(classes)
    assert (
        min(c["f1"] for c in model.evaluate(renamed(tiny.reviews(seed=8))).tasks[model.task().name].per_class.values())
        > 0.8
    )
    task = model.task()
    assert (task.train_rows + task.dev_rows, task.unlabelled_rows, bool(task.scores)) == (len(rows), 200, bool(rows))


@pytest.mark.parametrize("labels", [8, 40])
def test_a_few_labels_leave_a_class_with_only_a_name_no_worse(fit, classes_run, labels):
    classes = {f"{label}2": words for label, words in DESCRIBED.items()}
    rows = renamed(tiny.reviews(150, seed=4))
    others = [place for place, row in enumerate(rows) if row["mood"] != "mid2"]
    new = texts(row for row in tiny.reviews(seed=8) if row["label"] == "mid")
    recalls = []
    for labelled in [], others[:labels]:
        table = [row if place in labelled else row | {"mood": ""} for place, row in enumerate(rows)]
        model = fit(table, label="mood", classes=classes, model=classes_run, epochs=3, learning_rate=1e-3)
        recalls.append(model.predict(new).count("mid2") / len(new))
        assert model.task().unlabelled_rows == len(rows) - len(labelled)
    assert recalls[1] >= recalls[0] - 0.02 > 0.8


def test_blank_rows_are_learnt_unasked_only_for_a_class_with_only_a_name():
    rows = [row | {"label": ""} if place >= 40 else row for place, row in enumerate(tiny.reviews(60))]
    assert task_of(rows, label="label", classes=DESCRIBED).unlabelled is None
    assert len(task_of(rows, label="label", classes=DESCRIBED | {"new": "soup"}).unlabelled) == 20


def test_dev_rows_that_lack_a_class_cannot_undo_its_guesses(fit, inbox, monkeypatch):
    real = guesses.guess_classes
    monkeypatch.setattr(guesses, "guess_classes", lambda *given: np.roll(real(*given), 1, axis=1))
    keys = {"label": "label", "dev": tiny.reviews(60, 2), "classes": DESCRIBED | {"new": "soup"}, "epochs": 5}
    plain, guessing = fit(tiny.reviews(80), unlabelled=inbox, **keys).run.manifest.members[0].history
    assert guessing.epochs[-1].dev["label"]["accuracy"] < plain.epochs[-1].dev["label"]["accuracy"] - 0.3
    assert not guessing.undone


def test_every_view_says_that_there_is_no_dev_score(first, inbox, tables, tmp_path, cli):
    run, export = first.run.folder, tmp_path / "export"
    assert cli("export", run, "--out", export).code == 0
    rows = texts(tiny.reviews(20, 9))
    assert tercet.load(export).predict(rows) == first.predict(rows)
    views = [(run / "README.md").read_text(), *(json.dumps(tercet.load(f).result.to_json()) for f in (run, export))]
    for number, data in enumerate([None, inbox, tables / "classes.csv"]):
        views.append(tercet.report(run, data, out=tmp_path / f"{number}.html").page.read_text())
    for view in views:
        assert "has no dev score, and its confidence is not calibrated" in view
    for words in (["distill", run], ["calibrate", run, "--accuracy", "0.9"], ["report", run, "--suspects"]):
        refused = cli(*words)
        assert refused.code == 2 and "label" in refused.err


@pytest.mark.parametrize("own_dev", [False, True])
def test_no_dev_text_enters_however_it_is_spelt(own_dev):
    rows, new = tiny.reviews(60), texts(tiny.reviews(30, 5))
    keys = {"train": rows[:40], "dev": rows[40:], "max_dev_rows": 5} if own_dev else {"train": rows}
    task = task_of(**keys, label="label", unlabelled=[f" {text.upper()}" for text in texts(rows)] + new + new + [" "])
    assert task.unlabelled.text.to_pylist() == new


def test_drift_is_measured_against_the_texts_and_not_the_names(fit):
    inbox = texts(tiny.reviews(80, 5))
    model = fit(inbox, classes=DESCRIBED, **BRIEF)
    counts = [model.predict(inbox).count(label) for label in DESCRIBED]
    assert model.run.novelty_statistics["label"]["usual_counts"].tolist() == counts


def test_check_describes_a_table_with_no_labels(checkpoint, inbox):
    found = tercet.check(inbox, classes=DESCRIBED, model=checkpoint, draw=True)["tasks"]["label"]
    assert (found["train_rows"], found["unlabelled_rows"], found["lengths"]["rows"]) == (0, 200, 200)


def test_a_table_is_its_own_pool_and_a_large_one_is_capped(tmp_path):
    rows = [row | {"label": row["label"] * (place < 40)} for place, row in enumerate(tiny.reviews(140))]
    path = tiny.write_csv(tmp_path / "part.csv", rows, ["text", "label"])
    assert task_of(path, unlabelled=path).unlabelled.text.to_pylist() == texts(rows[40:])
    assert len(task_of(path, unlabelled=path, max_unlabelled_rows=25).unlabelled) == 25


def test_guesses_that_hurt_are_undone(fit, inbox, monkeypatch):
    real = guesses.guess_classes
    monkeypatch.setattr(guesses, "guess_classes", lambda *given: np.roll(real(*given), 1, axis=1))
    rows, keys = tiny.reviews(80), {"label": "label", "dev": tiny.reviews(60, 2), "refit": True, "epochs": 5}
    plain, tried = fit(rows, **keys), fit(rows, unlabelled=inbox, **keys)
    np.testing.assert_array_equal(*(model.predict_proba(texts(rows)) for model in (plain, tried)))
    assert tried.result.metrics == plain.result.metrics
    assert "lowered the dev score" in tried.result.caveats()[0]


def test_several_labels_a_row_and_several_tasks_learn_from_a_pool(fit, inbox):
    model = fit(tiny.reviews(60), label=["tags", "label"], unlabelled=inbox)
    assert model.evaluate(tiny.reviews(seed=8)).metrics["tags/micro_f1"] > 0.75
    assert [stage.name for stage in model.run.manifest.members[0].history] == ["train", "self-train"]


def test_a_run_stopped_while_self_training_resumes_to_the_same_weights(fit, inbox, tmp_path, monkeypatch):
    rows, keys = tiny.reviews(40), {"label": "label", "unlabelled": inbox, "checkpoint_minutes": 0} | BRIEF
    whole = fit(rows, **keys)

    def stop(self, history, losses):
        if history.name == "self-train" and history.steps == 3:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Callback, "step", stop)
        fit(rows, out=tmp_path / "run", **keys)
    with pytest.raises(TercetError, match="unlabelled data"):
        fit(rows, out=tmp_path / "run", resume=True, **keys | {"unlabelled": texts(tiny.reviews(50, 6))})
    resumed = fit(rows, out=tmp_path / "run", resume=True, **keys)
    assert resumed.run.manifest.resumed_from_step > whole.run.manifest.members[0].history[0].steps
    np.testing.assert_array_equal(*(model.predict_proba(texts(rows)) for model in (whole, resumed)))


def test_a_study_measures_what_the_pool_adds(fit, checkpoint, inbox, tables, tmp_path):
    base = tiny.QUICK | BRIEF | {"model": checkpoint, "train": str(tables / "classes.csv"), "max_rows": 20}
    lines = "".join(f"{key} = {json.dumps(value)}\n" for key, value in base.items())
    study = tmp_path / "study.toml"
    study.write_text(f"[base]\n{lines}[variants.plain]\n[variants.pool]\nunlabelled = {json.dumps(str(inbox))}\n")
    tercet.compare(study, seeds=1, out=tmp_path / "study")
    trials = [json.loads(path.read_text()) for path in (tmp_path / "study").rglob("*.json") if "trials" in path.parts]
    alone = [
        fit(**{"source": base.pop("train", tables / "classes.csv")} | base | k) for k in ({}, {"unlabelled": inbox})
    ]
    assert sorted(t["tasks"]["label"]["scores"]["auc"] for t in trials) == sorted(m.task().scores["auc"] for m in alone)


def test_a_study_measures_the_names_alone_against_labels(checkpoint, inbox, tables, tmp_path):
    base = tiny.QUICK | {"epochs": 1, "model": checkpoint, "train": tiny.reviews(20, 1), "text": "text"}
    base |= {"label": "label", "dev": str(tables / "classes.csv")}
    study = {"base": base, "variants": {"names": {"train": str(inbox), "classes": DESCRIBED}}}
    names = tercet.compare(study, seeds=1, out=tmp_path).variants["names"]
    assert names.tasks["label"].difference is not None and names.runs[0].losses("label")


def test_a_task_with_no_dev_rows_stays_in_a_refit_that_goes_on(checkpoint, inbox):
    tasks = {"names": {"train": str(inbox), "classes": DESCRIBED}, "score": SCORES}
    (stage,) = planned(checkpoint, tasks=tasks, refit="continue").members[0].continued().stages
    assert [len(task.train) for task in stage.tasks] == [3, 2 * 24]
