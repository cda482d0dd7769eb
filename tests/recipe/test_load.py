"""Recipes from TOML, `--set` and Python keywords."""

from pathlib import Path

import pytest

from tercet import Recipe, TercetError
from tercet.recipe.load import load_recipe, parse_assignments
from tercet.recipe.recipe import as_json

TOML = """
epochs = 3
dropout = 0.2

[tasks.a]
train = "a.csv"
epochs = 5
max_rows = 10
extra = [{train = "more/b.csv"}]

[tasks."b.c"]
train = ["b1.csv", "b2.csv"]
max_rows = 20

[[stages]]
tasks = ["a"]
epochs = 7
"""


@pytest.fixture
def file(tmp_path):
    (tmp_path / "recipe.toml").write_text(TOML, "utf-8-sig")
    return tmp_path / "recipe.toml"


def test_values_are_toml_or_else_text():
    words = ["a=1e-4", "b=true", "c=cls", 'd=["x", 2]', "e={p = 2}", " f =x=y", "g="]
    assert list(parse_assignments(words).values()) == [1e-4, True, "cls", ["x", 2], {"p": 2}, "x=y", None]
    with pytest.raises(TercetError, match="KEY=VALUE, not 'epochs'"):
        parse_assignments(["epochs"])


def test_a_plain_key_reaches_every_task_and_stage(file):
    for source in (file, load_recipe(file)):
        recipe = load_recipe(source, {"epochs": 1, "max_rows": 4})
        assert (recipe.epochs, recipe.dropout, recipe.tasks["a"].epochs) == (1, 0.2, None)
        assert recipe.stages[0].given() == {"tasks": ["a"]}
        assert [task.max_rows for task in recipe.task_settings().values()] == [4, 4]


def test_a_dotted_key_reaches_one_task_and_none_restores_the_default(file):
    recipe = load_recipe(file, {"tasks.b.c.max_rows": 3, "dropout": None, "seed": None})
    assert [task.max_rows for task in recipe.task_settings().values()] == [10, 3]
    assert "dropout" not in recipe.given() and recipe.seed == 0
    with pytest.raises(TercetError, match="Cannot set 'tasks.z.epochs'"):
        load_recipe(file, {"tasks.z.epochs": 1})


def test_paths_start_beside_the_file_or_in_data(file, tmp_path):
    for overrides, start in (({}, tmp_path), ({"data": Path("elsewhere")}, Path("elsewhere"))):
        a, b = load_recipe(file, overrides).task_settings().values()
        found = [a.train, a.extra[0].train, *b.train]
        assert found == [str(start / name) for name in ("a.csv", "more/b.csv", "b1.csv", "b2.csv")]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"epoch": 1}, "Unknown key 'epoch'. Did you mean 'epochs'"),
        ({"epoch": None}, "Unknown key 'epoch'"),
        ({"tasks": {"a": {"poolng": "cls"}}}, "Unknown key 'tasks.a.poolng'. Did you mean 'pooling'"),
        ({"extra": [{"train": "x", "labelmap": {}}]}, "Did you mean 'label_map'"),
        ({"extra": [{"train": "x", "pooling": "cls"}]}, "'pooling' cannot be set in extra.0"),
        ({"tasks": {"a": {"seed": 1}}}, "'seed' cannot be set in tasks.a"),
        ({"extra": [{}]}, "'extra.0.train' is missing"),
        ({"epochs": 0}, "Bad value 0 for 'epochs'"),
        ({"learning_rate": float("nan")}, "Bad value nan for 'learning_rate'"),
        ({"pooling": "sum"}, "'mean', 'cls', 'first'"),
        ({"weight": "even"}, "for 'weight'. .*number.*, or 'balanced'"),
        ({"loss": "hinge"}, "for 'loss'. .*'l1', or callable"),
        ({"class_weights": {"pos": -1}}, "Bad value -1 for 'class_weights.pos'"),
        ({"tasks": 3}, "Bad value 3 for 'tasks'"),
    ],
)
def test_a_bad_key_or_value_is_named(keys, message):
    with pytest.raises(TercetError, match=message):
        load_recipe("table.csv", keys)


def test_a_broken_or_missing_file_is_named(file):
    file.write_text("epochs = 1\npooling = cls\n")
    with pytest.raises(TercetError, match="recipe.toml is not valid.*line 2"):
        load_recipe(file)
    with pytest.raises(TercetError, match="Cannot read .*other.toml"):
        load_recipe(file.with_name("other.toml"))
    with pytest.raises(TercetError, match="Task 'a' names no table"):
        Recipe(tasks={"a": {}}).task_settings()


def test_the_saved_form_holds_no_rows():
    rows = [{"text": "private", "label": 1}]
    saved = as_json(Recipe(tasks={"a": {"train": rows, "dev": rows, "extra": [{"train": rows}]}}), everything=True)
    assert saved["tasks"] == {"a": {"train": "<list>", "dev": "<list>", "extra": [{"train": "<list>"}]}}
