"""Labels in a tree: several columns that determine each other, and labels that are paths."""

import itertools

import numpy as np
import pytest
import tiny
from servers import serving
from sklearn.metrics import f1_score

import tercet
from tercet.data.load import load_tasks
from tercet.data.task_types import Multiclass, Multilabel
from tercet.data.trees import Tree, find_trees
from tercet.metrics.scores import score
from tercet.recipe.recipe import Recipe

DISHES = [word for words in tiny.TOPICS.values() for word in words]
PATHS = {(topic, word) for topic, words in tiny.TOPICS.items() for word in words}


def rows(count=90, seed=0):
    """`word` determines `topic`, and `label` has nothing to do with either."""
    return [row | {"word": next(w for w in DISHES if w in row["text"].split())} for row in tiny.reviews(count, seed)]


def trees(table, earlier=()):
    return find_trees(load_tasks(Recipe(train=table, text="text", label=["word", "label", "topic"])), earlier)


def test_a_tree_is_found_through_blanks_and_slips_and_not_in_unrelated_columns():
    table = rows()
    for row in table[:9]:
        row["word"] = ""
    slip = next(row for row in table if row["word"] == "soup")
    slip["topic"] = "film"
    (tree,) = trees(table)
    assert tree.tasks == ["topic", "word"]
    assert set(map(tuple, tree.paths)) == PATHS
    assert not trees([row | {"topic": ["food", "film"][place % 2]} for place, row in enumerate(rows())])
    assert not trees(rows(14))  # too few to tell from chance


def test_an_earlier_tree_holds_where_new_rows_are_too_few_to_show_it():
    (tree,) = trees(rows(14), trees(rows()))
    assert set(map(tuple, tree.paths)) <= PATHS


def test_the_answers_are_the_likeliest_path_and_change_only_where_they_were_none():
    types = {
        "topic": Multiclass(list(tiny.TOPICS), 2.0, thresholds=[0.3, 0.7]),
        "word": Multiclass(DISHES, 0.5),
    }
    random = np.random.default_rng(0)
    outputs = {name: random.normal(size=(200, own.size)).astype(np.float32) for name, own in types.items()}
    reconciled, _ = Tree(list(types), sorted(map(list, PATHS))).reconciled(types, outputs)

    def answers(found):
        return list(zip(*(own.present(own.decode(found[name])) for name, own in types.items()), strict=True))

    topics = types["topic"].probabilities(outputs["topic"]) / [0.3, 0.7]
    words = types["word"].probabilities(outputs["word"])
    for row, (before, after) in enumerate(zip(answers(outputs), answers(reconciled), strict=True)):
        merits = itertools.product(zip(tiny.TOPICS, topics[row], strict=True), zip(DISHES, words[row], strict=True))
        assert after == max((p * q, (topic, word)) for (topic, p), (word, q) in merits if (topic, word) in PATHS)[1]
        assert (before in PATHS) == all((outputs[name][row] == reconciled[name][row]).all() for name in types)


def test_a_barely_trained_run_and_its_export_never_contradict_the_tree(fit, tmp_path):
    keys = {"text": "text", "label": ["topic", "word"], "epochs": 1, "probe": False, "learning_rate": 1e-5}
    dev = rows(30, seed=2)
    model = fit(rows(), dev=dev, **keys)
    tercet.export(model, "onnx", tmp_path / "onnx", data=dev)
    texts = [row["text"] for row in rows(40, seed=1)]

    def answers(own):
        return set(zip(own.predict(texts, "topic"), own.predict(texts, "word"), strict=True))

    assert answers(model) == answers(tercet.load(tmp_path / "onnx")) <= PATHS
    assert not answers(fit(rows(), dev=dev, **keys, tree=False)) <= PATHS
    for task in ("topic", "word"):
        assert model.evaluate(dev, task).metrics["accuracy"] == model.task(task).scores["accuracy"]
    with pytest.raises(tercet.TercetError, match="level of a tree"):
        tercet.calibrate(model, dev, min_recall=0.5, classes="soup")


def test_a_level_gives_no_answer_where_the_branch_ends_above_it(fit, tmp_path):
    def cut_short(table):
        return [row | {"word": ""} if row["topic"] == "film" else row for row in table]

    table = cut_short(rows()) + [row | {"topic": "other", "word": "other"} for row in rows(30, seed=3)]
    model = fit(table, text="text", label=["topic", "word"], epochs=1, probe=True)
    texts = [row["text"] for row in rows(40, seed=1)]
    ended = [topic == "film" for topic in model.predict(texts, "topic")]
    assert any(ended) and not all(ended)
    assert [word is None for word in model.predict(texts, "word")] == ended
    assert None not in model.predict(texts, "word", answer_all=True)
    tercet.export(model, "onnx", tmp_path / "onnx", data=table)
    assert [word is None for word in tercet.load(tmp_path / "onnx").predict(texts, "word")] == ended
    assert tercet.BatchPredictor(model).answers({"text": texts})["word_abstained"].to_pylist() == ended
    with serving(model, task="word") as client:
        assert [
            labels[0]["abstain"] for labels in client.post("/predict", json={"inputs": [[t] for t in texts]}).json()
        ] == ended


def test_each_level_of_a_path_is_scored():
    labels = ["a > x > 1", "a > x > 2", "a > y", "b>x"]
    scores = score(Multiclass(labels), np.eye(4)[[1, 2, 2, 0]], np.array([0, 0, 2, 3]))
    assert [scores[name] for name in ("level_1_accuracy", "level_2_accuracy", "accuracy")] == [0.75, 0.5, 0.25]
    assert "level_1_accuracy" not in score(Multiclass([">5", "<5", "a->b", "a->c"]), np.eye(4), np.arange(4))

    given, actual = np.random.default_rng(0).random((2, 30, 4)) < 0.3
    tops = [np.column_stack([own[:, :3].any(axis=1), own[:, 3]]) for own in (actual, given)]
    scores = score(Multilabel(labels), given - 0.5, actual.astype(np.float32))
    assert scores["level_1_micro_f1"] == pytest.approx(f1_score(*tops, average="micro"))


def test_a_label_brings_its_parent_where_the_rows_always_do():
    labels = ["a", "a > x", "b", "b > x"]
    task_type = Multilabel(labels).fitted(np.array([[1, 1, 0, 1], [1, 0, 1, 0]], np.float32))
    outputs = np.array([[-1.0, 1, -1, 1]])
    assert task_type.present(task_type.decode(outputs)) == [["a", "a > x", "b > x"]]
    assert task_type.with_promises({"a": 0.5}).decode(outputs).tolist() == [[0, 0, 0, 1]]
