"""Static students and cascades. The contract suite puts one of each to every command."""

import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tiny

import tercet
from tercet.data.inputs import Inputs
from tercet.errors import TercetError
from tercet.inference import static

UNSEEN = [row["text"] for row in tiny.reviews(150, seed=4)]
MIXED = [f"{first} {second}" for first, second in zip(UNSEEN[:40], UNSEEN[40:], strict=False)]
STRANGE = ["очень хороший суп", "这个汤很好", "🙂", "xyzzy qwop good"]
MORE = [[{"text": row["text"]} for row in tiny.reviews(400, seed=3)]]
WHOLE = {"truncate": "none", "window": 16}  # the teacher reads in windows, and the student all at once


@pytest.fixture(scope="module")
def student(classes_run, tmp_path_factory):
    return tercet.distill(classes_run, MORE, static=True, epochs=15, out=tmp_path_factory.mktemp("static") / "run")[0]


@pytest.fixture(scope="module")
def cascade(classes_run, tmp_path_factory):
    out = tmp_path_factory.mktemp("cascade") / "run"
    return tercet.distill(classes_run, MORE, cascade=True, agreement=0.95, epochs=15, out=out)[0]


def by_the_example(model, folder, texts):
    example = runpy.run_path(Path(__file__).parents[2] / "examples" / "onnx_alone.py")
    return example["load"](tercet.export(model, out=folder).folder, model.task().name)([[text] for text in texts])


def test_a_student_gives_its_teachers_answers_and_finds_other_scripts_novel(student, classes_run):
    assert np.mean(np.array(student.predict(UNSEEN)) == tercet.load(classes_run).predict(UNSEEN)) > 0.95
    assert student.novelty(STRANGE).min() > student.novelty(UNSEEN).max()


def test_both_know_replies_to_the_rows_that_they_learnt(student, cascade):
    replies = Inputs.of([f"RE: {row['text']}" for row in tiny.reviews()])
    for model in student, cascade:
        assert model.run.has_learnt_nearly(replies).sum() == 128


def test_a_student_computes_its_definition_however_the_rows_are_parted(student, monkeypatch):
    arrays = student.run.weights(0)
    table = arrays["table"].astype(np.float64)
    pairs = dict(zip(arrays["pairs"].tolist(), table[len(tiny.VOCABULARY) :], strict=False))
    texts = UNSEEN + STRANGE
    wanted = []
    for encoding in tiny.tokenizer().encode_batch(texts):
        ids = encoding.ids
        buckets = [(first * 648_055 + second) % 2**20 for first, second in zip(ids, ids[1:], strict=False)]
        total = table[ids].sum(axis=0) + sum(pairs.get(bucket, 0) for bucket in buckets)
        wanted.append(arrays["out.weight"] @ (total / np.sqrt(np.mean(total**2))).clip(min=0) + arrays["out.bias"])
    assert np.abs(table[len(tiny.VOCABULARY) : -1]).any(axis=1).all()

    np.testing.assert_allclose(student.predictor.outputs("label", Inputs.of(texts)), wanted, atol=1e-4)
    monkeypatch.setattr(static, "CHUNK_BYTES", 1000)
    monkeypatch.setattr(static, "BLOCK_ROWS", 7)
    np.testing.assert_allclose(student.predictor.outputs("label", Inputs.of(texts)), wanted, atol=1e-4)


def test_a_student_predicts_without_torch(student):
    code = "import sys, tercet; print(tercet.load(sys.argv[1]).predict(['good soup']), 'torch' in sys.modules)"
    printed = subprocess.run([sys.executable, "-c", code, student.run.folder], capture_output=True, text=True).stdout
    assert printed == f"{student.predict(['good soup'])} False\n"


def test_a_student_learns_a_score_in_its_unit(fit, tmp_path):
    scores = {"neg": 100.5, "mid": 300.25, "pos": 500.5}
    rows = [{"text": row["text"], "score": scores[row["label"]]} for row in tiny.reviews()]
    teacher = fit(tiny.write_csv(tmp_path / "train.csv", rows), label="score:regression", epochs=3, **WHOLE)
    student, _ = tercet.distill(teacher, MORE, static=True, epochs=15, out=tmp_path / "student")
    assert np.abs(np.array(student.predict(UNSEEN)) - teacher.predict(UNSEEN)).mean() < 30
    np.testing.assert_allclose(by_the_example(student, tmp_path / "onnx", MIXED), student.predict(MIXED), atol=0.01)
    with pytest.raises(TercetError, match="nothing tells a cascade which answers are unsure"):
        tercet.distill(teacher, cascade=True, out=tmp_path / "cascade")


def test_a_cascades_teacher_reads_only_the_unsure_and_the_strange(cascade, classes_run, monkeypatch):
    read = []
    encoders = cascade.predictor.members["encoder"]
    original = encoders.read
    monkeypatch.setattr(encoders, "read", lambda rows, *rest: read.extend(rows.rows()) or original(rows, *rest))
    monkeypatch.setattr(static, "CHUNK_BYTES", 2000)
    texts = UNSEEN + MIXED + STRANGE
    same = np.abs(cascade.predict_proba(texts) - tercet.load(classes_run).predict_proba(texts)).max(axis=1) < 1e-6
    passed = np.isin(texts, np.ravel(read))
    assert same[passed].all() and not same[~passed].all()
    assert passed[-len(STRANGE) :].all() and passed[: len(UNSEEN)].mean() < 0.3


def test_a_cascade_runs_without_tercet(cascade, tmp_path):
    texts = UNSEEN + MIXED + STRANGE
    answers, chances = by_the_example(cascade, tmp_path / "onnx", texts)
    assert answers == cascade.predict(texts)
    np.testing.assert_allclose(chances, cascade.predict_proba(texts), atol=1e-4)


def test_one_task_of_several_makes_a_cascade_and_the_command_compares_all_three(multitask_run, cli, tmp_path):
    words = "distill", multitask_run, "--cascade", "--set=epochs=1", "--out", tmp_path / "cascade"
    assert "'paraphrase' reads pairs" in cli(*words).err
    done = cli(*words, "--task", "sentiment")
    assert [line.split()[0] for line in done.out.splitlines() if "rows a second" in line] == [
        *("teacher", "cascade", "student")
    ]
    assert "too few to vouch for an agreement of 0.99" in done.err
    teacher = tercet.load(multitask_run)
    np.testing.assert_allclose(
        tercet.load(tmp_path / "cascade").predict_proba(STRANGE), teacher.predict_proba(STRANGE, "sentiment"), atol=1e-6
    )


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"static": True, "model": "other"}, "'model' cannot be set"),
        ({"static": True, "agreement": 0.9}, "Give it with --cascade"),
        ({"cascade": True, "agreement": 99}, "a share of the rows"),
        ({"cascade": True}, "a static student already"),
    ],
)
def test_what_makes_no_sense_is_refused(student, keys, reason, tmp_path):
    with pytest.raises(TercetError, match=reason):
        tercet.distill(student, out=tmp_path / "out", **keys)
    assert not (tmp_path / "out").exists()


def test_a_cascade_passes_a_row_on_at_every_level_of_a_tree_or_at_none(fit, tmp_path):
    rows = [row | {"kind": "plain" if row["label"] == "mid" else "strong"} for row in tiny.reviews()]
    teacher = fit(tiny.write_csv(tmp_path / "train.csv", rows), text="text", label=["kind", "label"], epochs=3)
    cascade, _ = tercet.distill(teacher, MORE, cascade=True, agreement=0.95, epochs=3, out=tmp_path / "cascade")
    gates = cascade.run.manifest.gates
    assert gates["kind"].passed_on == gates["label"].passed_on
    gates["kind"].least_margin = 0
    gates["label"].least_margin = 1000
    for task in gates:
        np.testing.assert_allclose(cascade.predict_proba(MIXED, task), teacher.predict_proba(MIXED, task), atol=1e-6)
