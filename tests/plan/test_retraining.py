"""Starting from an earlier run. With a rate of almost nothing, the new model must answer as the old one did."""

import numpy as np
import pyarrow as pa
import pytest
import tiny
from harness import CLASSES, PAIR_CLASSES, SCORES, THREE, recipe, trained

import tercet
from tercet.data.identity import fingerprints
from tercet.data.inputs import Inputs
from tercet.inference.model import Model

STILL = {"learning_rate": 1e-12, "head_learning_rate": 1e-12, "max_steps": 1, "probe": True}
TEXTS = [[row["text"] for row in tiny.reviews(8, seed=7)]]
PAIRS = [[row[column] for row in tiny.pairs(8, seed=7)] for column in ("first", "second")]


def logits(run, task="label", texts=TEXTS):
    model = Model(run) if hasattr(run, "manifest") else tercet.load(run)
    return dict(zip(model.labels(task) or [task], model.predictor.outputs(task, Inputs.of(*texts)).T, strict=True))


def assert_carried(new, old):
    for label, wanted in old.items():
        np.testing.assert_allclose(new[label], wanted, atol=1e-4)


def test_known_classes_keep_their_logits_beside_a_new_class_and_an_absent_one(classes_run):
    rows = [row | {"label": row["label"].replace("mid", "angry")} for row in tiny.reviews(48, seed=3)]
    run = trained(classes_run, CLASSES, STILL, train=rows, dev=rows[:9], old_classes={"mid": True})
    assert sorted(logits(run)) == ["angry", "mid", "neg", "pos"]
    assert_carried(logits(run), logits(classes_run))


def test_scores_are_kept_on_data_of_another_scale(scores_run):
    rows = [row | {"score": 3 * row["score"] + 10} for row in tiny.pairs(48)]
    assert_carried(
        logits(trained(scores_run, SCORES, STILL, train=rows), "score", PAIRS), logits(scores_run, "score", PAIRS)
    )


def test_the_way_of_reading_and_the_right_member_come_with_the_run(checkpoint, tmp_path):
    own = PAIR_CLASSES | {"pair": "projected-cosine", "pooling": "cls", "cleanup": "treebank"}
    tercet.train(recipe(checkpoint, tasks=THREE["tasks"] | {"paraphrase": own}, groups="apart", epochs=1, out=tmp_path))
    run = trained(tmp_path, STILL, tasks={"paraphrase": PAIR_CLASSES})
    assert run.manifest.tasks["paraphrase"].cleanup == "treebank"
    assert_carried(logits(run, "paraphrase", PAIRS), logits(tmp_path, "paraphrase", PAIRS))
    with pytest.raises(tercet.TercetError, match="several encoders. Name the task"):
        trained(tmp_path, CLASSES, label="topic")


def test_adapters_come_with_their_task(checkpoint, tmp_path):
    tercet.train(recipe(checkpoint, THREE, projected_attention=4, out=tmp_path))
    with pytest.raises(tercet.TercetError, match="Set projected_attention to 4 to keep them"):
        trained(tmp_path, STILL, tasks={"similarity": SCORES})
    run = trained(tmp_path, STILL, tasks={"similarity": SCORES}, projected_attention=4)
    assert_carried(logits(run, "similarity", PAIRS), logits(tmp_path, "similarity", PAIRS))


def test_a_new_label_column_is_trained_as_it_will_be_predicted(checkpoint, tmp_path):
    tercet.train(recipe(checkpoint, CLASSES, pooling="first", max_steps=1, out=tmp_path))
    run = trained(tmp_path, CLASSES, STILL, label=["label", "topic"], train=CLASSES["dev"], batch_size=24)
    outputs, targets = run.rows("topic")["outputs"], run.rows("topic")["targets"]
    wanted = (np.log(np.exp(outputs).sum(1)) - outputs[np.arange(24), targets]).mean()
    assert run.manifest.members[0].history[0].epochs[0].loss["topic"] == pytest.approx(wanted, rel=1e-4)


def test_dev_rows_that_the_earlier_run_learnt_draw_a_warning(classes_run, tmp_path, capsys):
    tercet.train(recipe(classes_run, CLASSES, STILL, train=CLASSES["dev"], dev=tiny.reviews(), out=tmp_path))
    assert "The earlier run was trained on" in capsys.readouterr().err


def test_an_automatic_split_holds_out_no_row_that_the_earlier_run_has_learnt(classes_run):
    rows = tiny.reviews() + tiny.reviews(60, seed=11)
    run = trained(classes_run, CLASSES, STILL, train=rows, dev=None, seed=1)
    learnt = tercet.load(classes_run).run.rows("label")["trained"]
    held_out = pa.chunked_array([[rows[line - 1]["text"] for line in run.rows("label")["lines"]]])
    assert len(held_out) > 5
    assert not np.isin(fingerprints([held_out]), learnt).any()
    assert run.manifest.tasks["label"].train_rows + len(held_out) == len(rows)


def test_a_saved_copy_of_a_published_encoder_starts_as_the_encoder_does(checkpoint, tmp_path):
    tercet.load(checkpoint).save(tmp_path / "copy")
    direct, copied = (trained(model, SCORES, pair="cosine") for model in (checkpoint, tmp_path / "copy"))
    np.testing.assert_equal(*(run.rows("score")["outputs"] for run in (copied, direct)))
