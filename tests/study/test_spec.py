import re
from pathlib import Path

import pytest

from tercet.errors import TercetError
from tercet.recipe.load import load_recipe
from tercet.recipe.recipe import Recipe
from tercet.recipe.settings import ExtraFile
from tercet.study.spec import Study, design_study

BASE = {
    "epochs": 4,
    "groups": [["a"], ["b", "c"]],
    "stages": [{"tasks": ["c"], "epochs": 1}, {}],
    "tasks": {"a": {"train": "a.csv", "pooling": "cls"}, "b": {"train": "b.csv"}, "c": {"train": "c.csv"}},
}
DOCS = Path(__file__).parents[2] / "docs"


def recipe(changes, overrides=None):
    return design_study({"base": BASE, "variants": {"same": {}, "v": changes}}, overrides).variants["v"].recipe


def test_a_plain_key_reaches_every_task_and_a_tasks_own_key_wins():
    made = recipe({"pooling": "mean", "tasks": {"b": {"pooling": "first"}}, "tasks.c.loss": "l1"})
    settings = made.task_settings()
    assert [task.pooling for task in settings.values()] == ["mean", "first", "mean"]
    assert (settings["c"].loss, settings["b"].train) == ("l1", "b.csv")
    assert BASE["tasks"]["b"] == {"train": "b.csv"}


@pytest.mark.parametrize(
    "changes", [{"drop": "c"}, {"only": ["a", "b"]}, {"tasks": ["a", "b"]}, {"tasks": {"c": False}}, {"tasks.c": False}]
)
def test_a_dropped_task_leaves_its_groups_and_stages(changes):
    made = recipe(changes)
    assert (list(made.tasks), made.groups, len(made.stages)) == (["a", "b"], [["a"], ["b"]], 1)


def test_tasks_can_be_added_and_replaced():
    made = recipe({"drop": ["a"], "tasks": {"a": {"train": "new.csv"}, "d": {"train": "d.csv"}}})
    assert made.tasks["a"].given() == {"train": "new.csv"}
    assert set(made.tasks) == set("abcd")


def test_overrides_beat_every_task_stage_and_variant():
    made = recipe(
        {"tasks": {"a": {"epochs": 9}}, "drop": "b"}, {"epochs": 2, "tasks.b.loss": "l1", "tasks.c.weight": 3}
    )
    assert made.epochs == 2
    assert not any("epochs" in part.given() for part in [*made.tasks.values(), *made.stages])
    assert (list(made.tasks), made.tasks["c"].weight) == (["a", "c"], 3)


def test_extra_keys_change_only_the_extra_files_that_there_are():
    made = recipe({"tasks.a.extra": [{"train": "x.csv", "label": "stars"}]}, {"extra.train": "mine.csv"})
    assert made.tasks["a"].extra == [ExtraFile(train="mine.csv", label="stars")]
    assert not made.task_settings()["b"].extra


def test_from_and_against_and_choosing_variants():
    variants = {"a": {}, "b": {"epochs": 2}, "c": {"clip": 0}, "d": {"from": ["b", "c"], "against": "b"}}
    plan = design_study(Study(Recipe(train="t.csv"), variants, seeds=[4, 7]), chosen=["d"])
    assert (list(plan.variants), plan.seeds, plan.baseline) == (["b", "d"], [4, 7], "a")
    assert (plan.variants["d"].recipe.epochs, plan.variants["d"].recipe.clip) == (2, 0)


@pytest.mark.parametrize(
    ("keys", "baseline", "count"),
    [
        ({"variants": {"x": {"epochs": 1}, "y": {"epochs": 2}}}, "x", 2),
        ({"variants": {"x": {"epochs": 1}, "plain": {}}}, "plain", 2),
        ({"variants": {"x": {"epochs": 1}}}, "base", 2),
        ({"variants": {"x": {"epochs": 1}, "y": {"epochs": 2}}, "baseline": "base"}, "base", 3),
        ({"variants": [{"name": "x", "epochs": 1}, {"name": "y"}], "baseline": "x"}, "x", 2),
    ],
)
def test_the_baseline(keys, baseline, count):
    plan = design_study({"train": "t.csv"} | keys)
    assert (plan.baseline, len(plan.variants), plan.variants[baseline].against) == (baseline, count, None)


@pytest.mark.parametrize(
    ("base", "train"),
    [
        ('train = "t.csv"', "t.csv"),
        ('base = "t.csv"', "t.csv"),
        ('[recipe]\ntrain = "t.csv"\ndata = "more"', "more/t.csv"),
        ('base = "more/r.toml"', "more/r.csv"),
        ('[base]\nfrom = "more/r.toml"\nepochs = 1', "more/r.csv"),
        ('base = "ayyagari-hodges"', "ids-sst-train.csv"),
    ],
)
def test_paths_start_beside_the_file_that_names_them(tmp_path, base, train):
    (tmp_path / "more").mkdir()
    (tmp_path / "more/r.toml").write_text('train = "r.csv"')
    (tmp_path / "s.toml").write_text(f"{base}\n[variants.v]\n")
    first, *_ = design_study(tmp_path / "s.toml").variants["v"].recipe.task_settings().values()
    assert first.train == str(tmp_path / train)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"variants": {"v": {"poling": "mean"}}}, "Variant 'v': Unknown key 'poling'. Did you mean 'pooling'"),
        ({"variants": {"v": {"agianst": "v"}}}, "Did you mean 'against'"),
        ({"variants": {"v": {"tasks.a.epochs": 0}}}, "Variant 'v': Bad value 0"),
        ({"variants": {"v": {"tasks": {"aa": {"loss": "l1"}}}}}, "no task 'aa'. Did you mean 'a'"),
        ({"variants": {"v": {"only": []}}}, "No task is left"),
        ({"variants": {"v": {"from": "w"}, "w": {"from": "v"}}}, "circle"),
        ({"variants": {"v": {"against": "w"}}}, "no variant 'w'"),
        ({"variants": {"rate-0": {"1": {"epochs": 1}}}}, "needs quotes"),
        ({"variants": {"v": {"published": {"a": "high"}}}}, "a number for each task"),
        ({"variants": {"v": {}}, "baseline": "w"}, "no variant 'w'"),
        ({"variants": {"v": {}}, "seeds": 0}, "for 'seeds'"),
        ({"variants": {"v": {}}, "seeds": [1, 1]}, "for 'seeds'"),
        ({"varients": {"v": {}}}, "Did you mean 'variants'"),
        ({}, "no variants"),
    ],
)
def test_mistakes_are_named(keys, message):
    with pytest.raises(TercetError, match=re.escape(message)):
        design_study({"base": BASE} | keys)


@pytest.mark.parametrize(
    ("study", "variant", "name"),
    [("luo-lin-ablations", "final", "luo-lin"), ("ayyagari-hodges-extensions", "5-combined-cosine", "ayyagari-hodges")],
)
def test_each_reports_recipe_is_its_studys_last_variant(study, variant, name):
    def resolved(made):
        tasks = {n: dict(made) | task.given() for n, task in made.tasks.items()}
        apart = ("description", "data", "data_seed", "tasks", "max_rows")
        return {n: {key: value for key, value in keys.items() if key not in apart} for n, keys in tasks.items()}

    assert resolved(design_study(study).variants[variant].recipe) == resolved(load_recipe(name))


def test_the_recipe_page_has_every_key_with_its_default():
    rows = dict(re.findall(r"^\| `(\w+)` \| ([^|]*) \|", (DOCS / "recipes.md").read_text("utf-8"), re.MULTILINE))
    assert not {*Recipe.model_fields, *ExtraFile.model_fields} - rows.keys()
    for key, field in Recipe.model_fields.items():
        if field.default not in (None, "", [], {}) or field.default is False:
            shown = f"{field.default:g}" if isinstance(field.default, float) else str(field.default).lower()
            assert rows[key] == f"`{shown}`", key
