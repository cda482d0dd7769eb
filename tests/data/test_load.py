import csv
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tercet.data.load import load_tasks
from tercet.errors import TercetError
from tercet.recipe.load import load_recipe
from tercet.recipe.recipe import Recipe


def table(labels, start=0):
    return [{"text": f"this is text number {start + index}", "y": label} for index, label in enumerate(labels)]


def saved(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return str(path)


def load(rows, **keys):
    (task,) = load_tasks(Recipe(train=rows, **keys))
    return task


def texts(rows):
    return rows.inputs.text.to_pylist()


def test_the_split_is_stratified_and_seeded():
    rows = table(["a"] * 700 + ["b"] * 250 + ["c"] * 50)
    task = load(rows, dev_fraction=0.1)
    assert np.bincount(task.dev.targets).tolist() == [70, 25, 5]
    assert sorted(texts(task.train) + texts(task.dev)) == sorted(row["text"] for row in rows)
    assert texts(load(rows, dev_fraction=0.1, seed=5, data_seed=0).dev) == texts(task.dev)
    assert texts(load(rows, dev_fraction=0.1, seed=5).dev) != texts(task.dev)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.tuples(*[st.integers(0, n) for n in (9, 9, 4, 30)], st.booleans()), max_size=60), st.integers(0, 9))
def test_no_input_or_group_is_on_both_sides_and_every_class_is_trained(drawn, seed):
    drawn = [(20, 21, 0, 40, False), (22, 23, 1, 41, False), *drawn]
    rows = [
        {"a": f" TEXT {a}" if loud else f"text {a}", "b": f"text {b}", "y": y, "g": g} for a, b, y, g, loud in drawn
    ]
    recipe = Recipe(train=rows, text=["a", "b"], label="y:classification", group="g", seed=seed)
    (task,) = load_tasks(recipe, strict=False)
    train, dev = ([drawn[line - 1] for line in side.lines] for side in (task.train, task.dev))
    assert len(train) + len(dev) == len(drawn)
    assert not {frozenset(row[:2]) for row in train} & {frozenset(row[:2]) for row in dev}
    assert not {row[3] for row in train} & {row[3] for row in dev}
    assert {row[2] for row in train} == {row[2] for row in drawn}


@pytest.mark.parametrize("groups", [3, 10, 100])
def test_a_grouped_split_is_near_the_share(groups):
    rows = [row | {"g": index % groups} for index, row in enumerate(table("ababb" * 200))]
    for seed in range(3):
        assert 100 <= len(load(rows, group="g", dev_fraction=0.2, seed=seed).dev) <= 340


def test_a_split_that_cannot_be_made_is_explained():
    with pytest.raises(TercetError, match="No dev row can be held out.*'g'.*--dev"):
        load([row | {"g": "one"} for row in table("ab" * 10)], group="g")


def test_a_class_with_one_row_is_named_and_trained(tmp_path):
    task = load(saved(tmp_path / "t.csv", table("ab" * 10 + "c")))
    assert "'c'" in task.warnings[0] and "t.csv, line 22" in task.warnings[0]
    assert 22 in task.train.lines


def test_one_class_only_is_refused():
    with pytest.raises(TercetError, match="one class only, 'a'"):
        load(table("a" * 20))
    with pytest.raises(TercetError, match="one class only"):
        load(table("aA" * 10), label="y")


def test_a_dev_label_that_training_lacks_is_named(tmp_path):
    recipe = Recipe(train=table("ab" * 10), dev=saved(tmp_path / "dev.csv", table("abz", 50)))
    with pytest.raises(TercetError, match=r"dev.csv, line 4: 'y' holds 'z'"):
        load_tasks(recipe)
    (task,) = load_tasks(recipe, strict=False)
    assert len(task.dev) == 2 and "'z'" in task.warnings[0]


def test_rows_without_text_or_score_are_counted_by_line(tmp_path):
    rows = table([0.5, "", "NaN", "inf", 1.5, 2.5, 3.5, 4.5, 2.0])
    rows[4]["text"] = "  "
    task = load(saved(tmp_path / "t.csv", rows))
    assert (task.usable, task.skipped) == (5, 4)
    assert [warning.rpartition("t.csv, ")[2] for warning in task.warnings] == ["line 6.", "line 3.", "lines 4 and 5."]
    assert task.type.mean == pytest.approx(task.train.targets.mean())


@pytest.mark.parametrize(
    ("convert", "shown"),
    [(int, [0, 1]), (np.int64, [0, 1]), (str, ["0", "1"]), (float, [0.0, 1.0]), (bool, [False, True])],
)
def test_classes_come_back_as_the_source_typed_them(convert, shown):
    task = load(table([convert(index % 2) for index in range(20)]))
    assert repr(task.type.present(np.arange(2))) == repr(shown)
    assert task.train.targets.tolist() == ((task.train.lines - 1) % 2).tolist()


def two_labels():
    return [row | {"z": index / 7 if index % 4 else ""} for index, row in enumerate(table("abc" * 40))]


def test_several_labels_share_a_split_and_a_blank_skips_one_task():
    y, z = load_tasks(Recipe(train=two_labels(), label=["y", "z"]))
    assert (y.name, z.name, y.table, z.table, y.skipped, z.skipped) == ("y", "z", 0, 0, 0, 30)
    assert set(z.dev.lines) == {line for line in y.dev.lines if (line - 1) % 4}


def test_recipe_tasks_on_one_table_share_a_split(tmp_path):
    tasks = {"first": {"label": "y"}, "second": {"label": "z", "pooling": "cls"}}
    y, z = load_tasks(Recipe(train=saved(tmp_path / "t.csv", two_labels()), tasks=tasks))
    assert (y.name, z.name, y.settings.pooling, z.settings.pooling) == ("first", "second", None, "cls")
    assert set(z.dev.lines) <= set(y.dev.lines) and not set(z.train.lines) & set(y.dev.lines)


def test_caps_keep_the_classes_and_their_shares():
    task = load(table("a" * 300 + "b" * 100 + "c"), max_rows=40, max_dev_rows=8)
    assert task.type.labels == ["a", "b", "c"] and task.usable == 401
    assert (Counter(task.train.targets.tolist()), len(task.dev)) == ({0: 30, 1: 10}, 8)


def test_several_files_are_one_table(tmp_path):
    files = [saved(tmp_path / "a.csv", table("ab" * 5)), saved(tmp_path / "b.csv", table("bc" * 5, 10))]
    task = load(files, auxiliary=True)
    assert (task.type.labels, len(task.dev)) == (["a", "b", "c"], 0)
    assert task.train.sources.tolist() == [0] * 10 + [1] * 10
    assert task.train.lines.tolist() == [*range(2, 12)] * 2


def test_extra_rows_are_mapped_and_never_hold_a_dev_input():
    more = [{"review": row["text"].upper(), "stars": row["y"]} for row in table([1, 5] * 3, 18)]
    extra = {"train": more, "label": "stars", "label_map": {"1": "a", "5": "b"}}
    task = load(table("ab" * 10), dev=table("ab", 20), extra=[extra])
    added = task.train.take(np.flatnonzero(task.train.sources == 2))
    assert [source.role for source in task.sources] == ["train", "dev", "extra"]
    assert ([text[-2:] for text in texts(added)], added.targets.tolist()) == (["18", "19", "22", "23"], [0, 1, 0, 1])


def test_extra_rows_of_too_few_words_are_left_out():
    more = [{"text": text, "y": "a"} for text in ("one", " one  two ", "one two three")]
    task = load(table("ab" * 10), dev=table("ab", 20), extra=[{"train": more, "min_words": 3}])
    assert texts(task.train)[20:] == ["one two three"]


def test_overlap_with_a_dev_table_is_warned_of():
    assert "2 of the 4 dev rows" in load(table("ab" * 10), dev=table("abab", 18)).warnings[0]


def test_balance_fills_classes_with_thinned_copies_of_training_rows():
    words = [" ".join(f"w{row}x{place}" for place in range(20)) for row in range(220)]
    rows = [{"text": text, "y": "a" if row < 200 else "b"} for row, text in enumerate(words)]
    task = load(rows, balance=True)
    assert np.bincount(task.train.targets).tolist() == [160, 160]
    assert texts(task.dev) == texts(load(rows).dev)
    copies = " ".join(texts(task.train.take(np.flatnonzero(task.train.lines == 0)))).split()
    assert len(copies) / (144 * 20) == pytest.approx(0.9, abs=0.02)
    assert not set(copies) & set(" ".join(texts(task.dev)).split())


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"text": "txt"}, "no column 'txt'. Did you mean 'text'"),
        ({"label": "y:regresion"}, "Did you mean 'regression'"),
        ({"label": "y:regression"}, "has a number in 'y'"),
        ({"text": "y", "label": "y"}, "both the text and the label"),
        ({"label": ["y", "2"]}, "Two tasks would be called 'y'"),
        ({"label": "y+y"}, "line 1: 'y' holds 'a'.*0 or 1"),
        ({"group": "shop"}, "no column 'shop'"),
    ],
)
def test_mistakes_are_named(keys, message):
    with pytest.raises(TercetError, match=message):
        load(table("ab" * 10), **keys)


def test_the_example_has_one_task_of_each_shape():
    shapes = [(task.type.name, len(task.train.inputs.texts), task.warnings) for task in load_tasks(load_recipe())]
    assert shapes == [("classification", 1, []), ("classification", 2, []), ("regression", 2, [])]


def test_loading_imports_neither_sklearn_nor_torch():
    code = (
        "import sys; from tercet.data.load import load_tasks; from tercet.recipe.load import load_recipe;"
        "load_tasks(load_recipe(None, {'group': None}));"  # only a group needs scipy
        "sys.exit(sorted({'sklearn', 'scipy', 'torch'} & set(sys.modules)) or 0)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
