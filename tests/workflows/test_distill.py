import json
import shutil

import numpy as np
import pytest
import tiny
from harness import stop_at

import tercet
from tercet.errors import Interrupted, TercetError
from tercet.runs.sources import reread


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    tiny.save_checkpoint(folder, num_hidden_layers=1)
    return tiny.QUICK | {"model": str(folder)}


def test_the_student_learns_the_teachers_answers_on_unlabelled_texts(fit, small, tmp_path):
    # Labels that no reader would guess, so the student can have them from the teacher alone.
    names = {"pos": "b", "neg": "c", "mid": "a"}
    rows = [{"text": row["text"], "label": names[row["label"]]} for row in tiny.reviews()]
    teacher = fit(tiny.write_csv(tmp_path / "train.csv", rows))
    more = [row["text"] for row in tiny.reviews(300, seed=3)]
    # Known texts, dev ones among them, and repeats are not taught again.
    texts = tiny.write_csv(tmp_path / "more.csv", [{"text": t} for t in [*more, *more[:9], *(r["text"] for r in rows)]])

    student, comparisons = tercet.distill(teacher.run.folder, [texts], out=tmp_path / "student", **small)

    task, theirs = student.task(), teacher.task()
    assert task.train_rows == theirs.train_rows + len(set(more) - {row["text"] for row in rows})
    np.testing.assert_array_equal(student.run.rows("label")["lines"], teacher.run.rows("label")["lines"])
    unseen = [row["text"] for row in tiny.reviews(100, seed=4)]
    assert np.mean(np.array(student.predict(unseen)) == teacher.predict(unseen)) > 0.9
    assert comparisons["label"].kept == pytest.approx(task.scores["accuracy"] / theirs.scores["accuracy"])
    # The report reads these again, and the unlabelled table has no labels to give it.
    np.testing.assert_array_equal(*(reread(m.run, "label", "train").lines for m in (student, teacher)))


def test_every_kind_of_task_can_be_distilled(multitask_run, labels_run, small, tmp_path):
    for number, run in enumerate([multitask_run, labels_run]):
        student, comparisons = tercet.distill(run, out=tmp_path / str(number), **small)
        assert list(student.tasks) == list(tercet.load(run).tasks) == list(comparisons)
        assert student.result.warnings() == []


def test_a_cross_encoder_becomes_a_bi_encoder(scores_run, small, cli, tmp_path):
    out = tmp_path / "student"
    done = cli(
        "distill", scores_run, "--model", small["model"], "--bi-encoder", "--set=epochs=1", "--out", out, "--json"
    )
    assert json.loads(done.out)["distilled"]["score"]["speedup"] > 0
    student, pairs = tercet.load(out), [(row["first"], row["second"]) for row in tiny.pairs(20, seed=7)]
    a, b = (student.embed(list(side)) for side in zip(*pairs, strict=True))
    cosines = (a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)
    assert abs(np.corrcoef(cosines, student.predict(pairs))[0, 1]) == pytest.approx(1, abs=1e-3)


def test_a_moved_table_is_asked_for(fit, tables, small, tmp_path):
    teacher = fit(shutil.copy(tables / "classes.csv", tmp_path / "here.csv"), epochs=1).run.folder
    moved = (tmp_path / "here.csv").rename(tmp_path / "there.csv")
    with pytest.raises(tercet.TercetError, match="--source"):
        tercet.distill(teacher, out=tmp_path / "student", **small)
    student, _ = tercet.distill(teacher, source=[moved], out=tmp_path / "student", **small | {"epochs": 1})
    assert student.task().dev_rows == tercet.load(teacher).task().dev_rows


def test_the_teacher_is_never_replaced(classes_run, small):
    with pytest.raises(tercet.TercetError, match="cannot replace its teacher"):
        tercet.distill(classes_run, out=classes_run, overwrite=True, **small)


def test_row_caps_hold_and_a_refitted_teacher_is_named(fit, tables, small, tmp_path, capsys):
    teacher = fit(tables / "classes.csv", epochs=1, refit=True).run
    keys = small | {"epochs": 1, "max_rows": 20, "max_dev_rows": 7}
    student, comparisons = tercet.distill(teacher.folder, out=tmp_path / "student", **keys)
    assert (student.task().train_rows, student.task().dev_rows) == (20, 7)
    saved = teacher.rows("label")
    right = dict(zip(saved["lines"], saved["outputs"].argmax(1) == saved["targets"], strict=True))
    expected = np.mean([right[line] for line in student.run.rows("label")["lines"]])
    assert comparisons["label"].teacher == pytest.approx(expected)
    assert "teacher was refitted" in capsys.readouterr().err


def test_another_dev_table_is_refused_rather_than_ignored(classes_run, tables, small):
    with pytest.raises(tercet.TercetError, match="'dev' cannot be set"):
        tercet.distill(classes_run, dev=tables / "classes.csv", **small)


def test_a_student_has_its_own_encoders_prompt_and_its_teachers_descriptions(fit, tables, tmp_path):
    tiny.save_sentence_model(tmp_path / "st", prompts={"any": "here "}, default_prompt_name="any")
    described = {label: " ".join(words) for label, words in tiny.WORDS.items()}
    teacher = fit(tables / "classes.csv", classes=described, prompts="very ", max_steps=1)
    student, _ = tercet.distill(teacher, model=str(tmp_path / "st"), max_steps=1, out=tmp_path / "student")
    assert student.task().prompts == ["here "] and student.task().descriptions == described


def test_a_student_that_starts_from_another_run_keeps_its_teachers_rows_and_classes(fit, classes_run, tmp_path):
    rows = [row for row in tiny.reviews() if row["label"] != "mid"]
    teacher = fit(tiny.write_csv(tmp_path / "two.csv", rows, ["text", "label"]), max_steps=1)
    student, _ = tercet.distill(teacher, model=classes_run, max_steps=1, out=tmp_path / "student")
    assert student.labels() == teacher.labels() and student.task().dev_rows == teacher.task().dev_rows
    assert student.task().learnt_dev_rows > 0


def test_a_student_is_not_resumed_under_another_teacher(fit, classes_run, tables, small, tmp_path):
    other, keys = fit(tables / "classes.csv", max_steps=1), small | {"max_steps": 3, "out": tmp_path, "resume": True}
    with stop_at(1), pytest.raises(Interrupted):
        tercet.distill(classes_run, **keys)
    for _ in ("unfinished", "finished"):
        with pytest.raises(TercetError, match="the teacher of 'label'"):
            tercet.distill(other, **keys)
        tercet.distill(classes_run, **keys)


def test_a_published_classifier_teaches_in_its_own_order_and_spelling(small, tmp_path):
    names = ["POSITIVE", "MIDDLING", "NEGATIVE"]
    tiny.save_checkpoint(tmp_path / "clf", auto="AutoModelForSequenceClassification", id2label=dict(enumerate(names)))
    keys = small | {"max_steps": 1, "out": tmp_path / "student"}
    rows = tiny.reviews()
    table = tiny.write_csv(tmp_path / "t.csv", [{"review": row["text"], "sentiment": row["label"]} for row in rows])
    student, _ = tercet.distill(tmp_path / "clf", source=str(table), **keys)
    dev = student.run.rows("label")
    assert student.labels() == names
    assert [names[n][:3].lower() for n in dev["targets"]] == [rows[line - 2]["label"] for line in dev["lines"]]


@pytest.mark.parametrize("kind", ["encoder", "static", "cascade"])
def test_a_student_inherits_the_target_and_its_unlabelled_texts_still_need_labels(
    kind, classes_run, small, tmp_path, capsys
):
    teacher = shutil.copytree(classes_run, tmp_path / "teacher")
    tercet.calibrate(teacher, tiny.write_csv(tmp_path / "new.csv", tiny.reviews(60, seed=5)), accuracy=0.8)
    known = [row["text"] for row in tiny.reviews()]
    new = sorted({row["text"] for row in tiny.reviews(12, seed=3)} - set(known))
    inbox = tiny.write_csv(tmp_path / "inbox.csv", [{"text": text} for text in known + new])
    keys = small if kind == "encoder" else {kind: True}
    student, _ = tercet.distill(teacher, str(inbox), out=tmp_path / "student", **keys | {"epochs": 1})

    capsys.readouterr()
    tercet.load(tmp_path / "student").predict(new)
    assert "inherits a target of 80% accuracy" in capsys.readouterr().err
    assert sorted(tercet.suggest(inbox, 50, student)["text"].to_pylist()) == new
