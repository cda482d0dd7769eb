"""Continuing from a run whose classes have changed. The earlier run knows pos, neg and mid."""

import shlex
from contextlib import nullcontext
from unittest import mock

import numpy as np
import pytest
import tiny
import torch
from harness import CLASSES, gradient, paused, planned, trained

from tercet import TercetError
from tercet.inference.model import Model, load
from tercet.recipe.load import parse_assignments

STILL = {"learning_rate": 1e-12, "max_steps": 1}
UNSET = {"learning_rate": None, "epochs": None}
TEST = tiny.reviews(60, seed=9)


def table(names, rows=None):
    """Rows with their classes renamed, less those renamed to None."""
    rows = [row | {"label": names.get(row["label"], row["label"])} for row in rows or tiny.reviews(60, seed=3)]
    rows = [row for row in rows if row["label"]]
    return {"train": rows, "dev": rows[:12]}


def accuracy(run, rows):
    return np.mean(np.array(Model(run).predict([row["text"] for row in rows])) == [row["label"] for row in rows])


def answers(*arguments):
    """The keys that the refusal offers for "renamed" and for "keep both", as a shell would pass them on."""
    with pytest.raises(TercetError, match="Say which is meant") as refusal:
        planned(*arguments)
    return [parse_assignments(shlex.split(line.partition("--set ")[2])) for line in str(refusal.value).split("\n")[1:]]


@pytest.mark.parametrize("names", [{"mid": "it's so.so"}, {"mid": "unhappy", "neg": "unhappy"}], ids=["one", "merged"])
def test_a_likely_rename_is_asked_about_and_either_answer_can_be_pasted(classes_run, names):
    renamed, both = answers(classes_run, CLASSES, table(names))
    assert renamed == {"old_classes": names}
    run = trained(classes_run, CLASSES, STILL, table(names), renamed)
    assert not names.keys() & set(run.manifest.tasks["label"].type.labels)
    assert accuracy(run, table(names, TEST)["train"]) > 0.9
    (task,) = planned(classes_run, CLASSES, table(names), both).tasks
    assert set(task.type.labels) == {"pos", "neg", "mid", names["mid"]}


def test_a_renamed_label_among_several_is_asked_about(labels_run):
    rows = [row | {"tags": row["tags"].replace("mid", "soso")} for row in tiny.reviews(60, seed=3)]
    assert answers(labels_run, CLASSES, {"train": rows, "dev": rows, "label": "tags"})[0]["old_classes"] == {
        "mid": "soso"
    }


def test_no_class_is_dropped_unasked(classes_run):
    unlike = [TEST[0] | {"label": "odd", "text": f"{row['text']} 7"} for row in TEST if row["label"] == "pos"]
    for keys in table({"mid": "neg"}), table({}, table({"mid": None})["train"] + unlike):
        assert planned(classes_run, CLASSES, keys).tasks[0].settings.old_classes == {"mid": True}


def test_a_new_class_starts_level_with_the_old(checkpoint, fit):
    earlier = fit(table({"mid": None}, tiny.reviews())["train"], text="text", label="label").run.folder
    rows = [row | {"label": "mid", "text": "1 2 3 ? ! 7 8 " + row["text"][:9]} for row in tiny.reviews(40, seed=5)]
    run = trained(earlier, CLASSES, STILL, table({}, table({"mid": None})["train"] + rows[:20]))
    assert accuracy(run, rows[20:]) > 0.8 and accuracy(run, table({"mid": None}, TEST)["train"]) > 0.9


def test_a_class_that_the_table_lacks_is_kept_and_never_pushed_down(classes_run):
    run = trained(classes_run, CLASSES, table({"mid": None}), learning_rate=1e-4, head_learning_rate=0.03)
    before, after = load(classes_run), Model(run)
    old, new = (m.run.weights(0)["heads.0.out.bias"][m.labels().index("mid")] for m in (before, after))
    assert new == old and accuracy(run, [row for row in TEST if row["label"] == "mid"]) > 0.8


def test_a_kept_class_is_rehearsed_on_rows_of_the_runs_before_while_their_table_lasts(fit, tmp_path):
    tiny.write_csv(first := tmp_path / "first.csv", tiny.reviews())
    keys = table({"mid": None}) | {"text": "text", "label": "label"}
    second = fit(None, **keys, model=fit(first, text="text", label="label").run.folder, max_steps=1).run.folder
    (task,) = planned(second, keys).tasks
    again = task.train.take(np.flatnonzero(task.train.targets == task.type.labels.index("mid")))
    assert len(again) >= 20
    assert set(again.inputs.text.to_pylist()) <= {row["text"] for row in tiny.reviews() if row["label"] == "mid"}
    first.unlink()
    callback = mock.Mock()
    assert len(planned(second, keys, callback=callback).tasks[0].train) == len(keys["train"])
    assert any("may forget those classes" in call.args[0] for call in callback.warn.call_args_list)


def test_rehearsed_rows_are_not_the_commonest_class_of_the_baseline(classes_run):
    rows = {label: [row for row in TEST if row["label"] == label] for label in ("pos", "neg")}
    new = rows["pos"][:9] + rows["neg"][:3]
    plan = planned(classes_run, CLASSES, train=new, dev=new)
    (task,) = plan.tasks
    assert task.type.labels[np.bincount(task.train.targets).argmax()] == "mid"
    assert plan.record(task).baseline["accuracy"] == 9 / 12


@pytest.mark.parametrize(
    ("keys", "named"), [({"mid": True}, True), ({"mid": "middling"}, False)], ids=["new", "renamed"]
)
def test_a_class_that_the_table_adds_is_named(classes_run, keys, named):
    callback = mock.Mock()
    planned(classes_run, CLASSES, table({"mid": "middling"}), old_classes=keys, callback=callback)
    assert any("adds 'middling'" in call.args[0] for call in callback.note.call_args_list) == named


def test_a_class_with_no_rows_left_keeps_its_texts_beside_a_new_one(fit):
    earlier = fit(tiny.reviews(), text="text", label="label").run.folder  # its table was only in memory
    like = [row["text"] for row in tiny.reviews(180, seed=5) if row["label"] == "neg"]
    odd = [TEST[0] | {"label": "odd", "text": "1 2 3 ? ! 7 8 " + text[:9]} for text in like]
    keys = table({}, table({"mid": None})["train"] + odd[:30])
    run = trained(earlier, CLASSES, keys, UNSET, old_classes={"mid": True})
    for rows in [row for row in TEST if row["label"] == "mid"], odd[30:], table({"mid": None}, TEST)["train"]:
        assert accuracy(run, rows) > 0.9


@pytest.fixture
def by_topic(fit):
    """A run whose table is gone, with a class for each sentiment and topic, and a maker of more such rows."""

    def rows(count, seed):
        return [row | {"label": f"{row['label']} {row['topic']}"} for row in tiny.reviews(count, seed=seed)]

    return fit(rows(320, 0), text="text", label="label").run.folder, rows


def neighbour(rows, label):
    """The class's rows become a new class, whose texts are like the old one's but for an odd start."""
    return [row | {"label": "odd", "text": "7 8 ? " + row["text"]} if row["label"] == label else row for row in rows]


def test_a_kept_class_does_not_lose_its_texts_to_its_new_neighbour(by_topic):
    earlier, rows = by_topic
    lacking, test = load(earlier).labels()[0], rows(320, 9)
    run = trained(earlier, CLASSES, table({}, neighbour(rows(320, 3), lacking)), UNSET, old_classes={lacking: True})
    own = [row for row in test if row["label"] == lacking]
    assert accuracy(run, own) > 0.8 and accuracy(run, neighbour(own, lacking)) > 0.8
    novelty = [Model(each).novelty([row["text"] for row in own]).mean() for each in (run, load(earlier).run)]
    assert novelty[0] < 1.5 * novelty[1]


def without(rows, labels):
    return table(dict.fromkeys(labels), rows) | UNSET | {"old_classes": dict.fromkeys(labels, True)}


@pytest.mark.parametrize("recorded", [True, False])
def test_pseudo_rows_lie_where_their_classs_texts_do_whatever_else_is_retired(by_topic, recorded):
    earlier, rows = by_topic
    model, test = load(earlier), rows(320, 9)
    labels, keys = model.labels(), without(rows(320, 3), model.labels()[-3:])
    keys["old_classes"][labels[-1]] = False
    with nullcontext() if recorded else mock.patch("tercet.runs.run.Run.novelty_statistics", {}):
        stage = paused(earlier, CLASSES, keys)
    more, names = stage.objective.task_losses[0].pseudo_rows, stage.tasks[0].type.labels
    assert [names[target] for target in more.targets[:4]] == 2 * labels[-3:-1]
    centres = np.stack([model.embed([r["text"] for r in test if r["label"] == label]).mean(0) for label in labels])
    for target in set(more.targets):
        distances = np.linalg.norm(centres - more.vectors[more.targets == target].mean(0), axis=1)
        assert labels[distances.argmin()] == names[target]
        assert not recorded or distances.min() < 0.5 * np.sort(distances)[1]


def test_each_row_brings_a_pseudo_row_into_the_loss(by_topic):
    earlier, rows = by_topic
    stage = paused(earlier, CLASSES, without(rows(320, 3), load(earlier).labels()[-2:]))
    objective, head, batch = stage.objective, stage.network.heads[0], np.arange(5, 13)
    (own,), loss = objective.task_losses, torch.nn.functional.cross_entropy
    real = loss(head(torch.tensor(objective.vectors(batch))), torch.tensor(own.targets[batch]))
    made = loss(head(torch.tensor(own.pseudo_rows.vectors[batch])), torch.tensor(own.pseudo_rows.targets[batch]))
    assert float(gradient(stage, batch)[0][0]) == pytest.approx((real + made).item(), rel=1e-4)


def test_a_class_with_no_rows_is_kept_through_self_training(by_topic):
    earlier, rows = by_topic
    lacking = load(earlier).labels()[0]
    inbox = [row["text"] for row in rows(100, 4) if row["label"] != lacking]
    run = trained(earlier, CLASSES, without(rows(320, 3), [lacking]), unlabelled=inbox)
    assert accuracy(run, [row for row in rows(320, 9) if row["label"] == lacking]) > 0.8


def test_a_rename_is_noticed_from_a_run_of_few_rows(fit):
    earlier = fit(tiny.reviews(18), text="text", label="label", epochs=30).run.folder
    assert answers(earlier, CLASSES, table({"pos": "new"}))[0] == {"old_classes": {"pos": "new"}}


@pytest.mark.parametrize(
    ("keys", "held"),
    [({}, True), ({"freeze": False}, False), ({"learning_rate": 1e-4}, False), ({"layer_decay": 0.9}, False)],
)
def test_the_encoder_is_held_for_a_class_with_no_rows_unless_the_recipe_trains_it(fit, keys, held):
    earlier, callback = fit(tiny.reviews(48), text="text", label="label", max_steps=1).run.folder, mock.Mock()
    plan = planned(earlier, CLASSES, table({"mid": None}), UNSET, keys, old_classes={"mid": True}, callback=callback)
    assert plan.members[0].stages[0].settings.freeze == held
    assert any("may forget" in call.args[0] for call in callback.warn.call_args_list) != held
    retired = planned(earlier, CLASSES, table({"mid": None}), UNSET, old_classes={"mid": False})
    assert not retired.members[0].stages[0].settings.freeze


def test_the_question_repeats_what_was_already_set_and_leaves_out_what_is_merely_absent(by_topic):
    earlier, rows = by_topic[0], by_topic[1](320, 0)
    first, second, *rest = sorted({row["label"] for row in rows})
    part = table({first: "new", **dict.fromkeys(rest)}, rows)
    renamed, _ = answers(earlier, CLASSES, part, {"old_classes": {rest[0]: False}})
    assert renamed == {"old_classes": {rest[0]: False, first: "new"}}
    assert set(planned(earlier, CLASSES, part, renamed).tasks[0].type.labels) == {"new", second, *rest[1:]}


def test_the_key_carries_a_head_whose_every_class_is_renamed(classes_run):
    names = {"pos": 2, "mid": 1, "neg": 3}
    run = trained(classes_run, CLASSES, STILL, table(names), old_classes=names, label="label:classification")
    assert accuracy(run, table(names, TEST)["train"]) > 0.9


@pytest.mark.parametrize(
    ("key", "said"), [({"mud": False}, "names 'mud'.*mid"), ({"pos": False}, "names 'pos'"), ({"mid": "x"}, "into 'x'")]
)
def test_a_mistaken_key_is_refused(classes_run, key, said):
    with pytest.raises(TercetError, match=said):
        planned(classes_run, CLASSES, table({"mid": None}), old_classes=key)


def test_each_label_of_a_shared_table_spares_its_own_kept_class(fit):
    both = {"text": "text", "label": ["topic", "label"]}
    earlier = fit(tiny.reviews(), **both, epochs=1).run
    run = trained(earlier.folder, both, table({"mid": None}), old_classes={"mid": True})
    old, new = (
        r.weights(0)["heads.1.out.bias"][r.manifest.tasks["label"].type.labels.index("mid")] for r in (earlier, run)
    )
    assert new == old


def test_rehearsal_stops_at_a_run_whose_task_only_has_the_same_name(fit, tmp_path):
    scores = tiny.write_csv(tmp_path / "s.csv", [row | {"label": row["score"]} for row in tiny.pairs(48)])
    first = fit(scores, text=["first", "second"], label="label", max_steps=1)
    second = fit(tiny.reviews(48), text="text", label="label", model=first, max_steps=1).run.folder
    keys = table({"mid": None})
    assert len(planned(second, CLASSES, keys, old_classes={"mid": True}).tasks[0].train) == len(keys["train"])
