"""Every view of a run derives from one plan. These run at the true defaults, with the refit that small tables get."""

import csv
import dataclasses
import shutil
from pathlib import Path

import numpy as np
import pydantic
import pytest
import tiny

import tercet
from tercet.data.load import load_tasks
from tercet.plan.resolve import resolve
from tercet.recipe.settings import FitSettings, Role, RunSettings, TaskSettings
from tercet.reports import suspects
from tercet.reports.folds import CrossValidation

MEAN_NONE = {"max_steps", "patience", "class_weights", "words", "guesser"}  # where None is a decision


def planned(checkpoint, table, **keys):
    recipe = tercet.Recipe(model=checkpoint, train=table, **keys)
    return resolve(recipe, load_tasks(recipe))


@pytest.fixture
def train(checkpoint, tmp_path):
    def run(table, name="run", **keys):
        return tercet.train(table, **{"model": checkpoint, "out": tmp_path / name, "precision": "fp32"} | keys)

    return run


@pytest.mark.parametrize("table", ["classes.csv", "labels.csv", "scores.csv"])
def test_a_plan_is_frozen_and_leaves_nothing_open(table, checkpoint, tables):
    plan = planned(checkpoint, tables / table)
    parts = [plan.settings, plan.tasks[0].settings, plan.members[0].stages[0].settings]
    values = {key: value for part in parts for key, value in part.omit(Role.DATA | Role.OUTPUT).items()}
    assert {key for key, value in values.items() if value in (None, "auto")} <= MEAN_NONE
    with pytest.raises(dataclasses.FrozenInstanceError):
        plan.members[0].stages[0].keep = "best"
    with pytest.raises(pydantic.ValidationError):
        plan.tasks[0].settings.max_length = 8


def test_every_setting_that_shapes_training_is_in_the_identity(checkpoint, tables):
    found = {key.rpartition(": ")[2] for key in planned(checkpoint, tables / "classes.csv").identity(Role.OUTPUT)}
    for group in (RunSettings, TaskSettings, FitSettings):
        assert group.model_fields.keys() - group.keys_for(Role.DATA | Role.OUTPUT) - {"model"} <= found


def test_a_study_measures_what_train_gives_with_or_without_weights(checkpoint, train, tmp_path):
    # Other rows' scores teach nothing, so the dev score wanders. The rate is low, so it does so alike on every CPU.
    rows = [row | {"score": other["score"]} for row, other in zip(tiny.pairs(), tiny.pairs(seed=1), strict=True)]
    table = tiny.write_csv(tmp_path / "scores.csv", rows, ["first", "second", "score"])
    base = {"train": str(table), "model": checkpoint, "precision": "fp32", "learning_rate": 0.002}
    variants = {"base": {}, "chosen": {"refit": True, "epochs": 4}}
    run = train(table, learning_rate=0.002).run.manifest
    scores = [epoch.dev["score"]["pearson"] for epoch in run.members[0].history[0].epochs]
    assert max(scores) > scores[-1] + 0.01  # so keeping the best epoch would give another score
    for weights in (False, True):
        result = tercet.compare(
            {"base": base, "variants": variants}, seeds=1, weights=weights, out=tmp_path / f"{weights}"
        )
        found = {name: variant.tasks["score"] for name, variant in result.variants.items()}
        assert (found["base"].mean, found["chosen"].mean) == pytest.approx((scores[-1], max(scores)))


def test_a_continued_run_inherits_its_length_limit_unless_it_is_set(checkpoint, tables, train):
    first = train(tables / "classes.csv", max_length=16, max_steps=1).run.folder
    assert train(tables / "classes.csv", "again", model=first, max_steps=1).task().max_length == 16
    assert planned(str(first), tables / "classes.csv", max_length=24).tasks[0].settings.max_length == 24
    assert tercet.check(tables / "classes.csv", model=first)["tasks"]["label"]["cut"]["max_length"] == 16


@pytest.mark.parametrize("name", ["again", "run"])
def test_folds_of_a_continued_run_start_where_no_row_was_learnt(name, checkpoint, train, tmp_path, monkeypatch):
    rows = tiny.reviews(90)
    old, new = (tiny.write_csv(tmp_path / f"{n}.csv", rows[:n], ["text", "label"]) for n in (45, 90))
    again = train(new, name, model=train(old).run.folder, overwrite=True)
    starts = []
    monkeypatch.setattr("tercet.plan.resolve.resolve", lambda r, tasks: starts.append(r.model) or resolve(r, tasks))
    assert tercet.report(again, find_suspects=True).suspects.is_file()
    assert starts == [checkpoint] * 3


def test_folds_keep_a_groups_rows_together(train, tmp_path, monkeypatch):
    rows = [row | {"author": f"a{number % 12}"} for number, row in enumerate(tiny.reviews(72))]
    table = tiny.write_csv(tmp_path / "t.csv", rows, ["text", "label", "author"])
    made = []
    monkeypatch.setattr(suspects, "CrossValidation", lambda *given: made.append(CrossValidation(*given)) or made[-1])
    tercet.report(train(table, text="text", label="label", group="author", max_steps=1), find_suspects=True)
    authors = np.array([row["author"] for row in csv.DictReader(table.read_text().splitlines())])[
        made[0].rows.lines - 2
    ]
    assert len(set(zip(authors, made[0].fold, strict=True))) == 12


@pytest.mark.parametrize(("keys", "chosen"), [({}, False), ({"epochs": 3}, True)])
def test_the_card_and_the_report_say_whether_the_dev_rows_chose_the_epoch(keys, chosen, tables, train):
    model = train(tables / "classes.csv", **keys)
    page = tercet.report(model).page.read_text("utf-8")
    assert ("chose the best epoch" in (model.run.folder / "README.md").read_text()) == chosen
    assert ("chose the best epoch" in page) == (">best<" in page) == chosen


def test_an_overlap_and_a_cap_are_recorded_and_shown_in_every_view(train, tmp_path, cli):
    rows = tiny.reviews(100)
    table, dev = (tiny.write_csv(tmp_path / f"{n}.csv", rows[:n], ["text", "label"]) for n in (100, 60))
    model = train(table, dev=dev, max_rows=50, max_steps=1)
    learnt = np.isin(
        model.run.rows("label")["trained"], load_tasks(tercet.Recipe(train=table, dev=dev))[0].dev.fingerprints
    )
    assert (model.task().unused_rows, model.task().learnt_dev_rows) == (50, learnt.sum())
    printed = cli(
        "train",
        table,
        "--dev",
        dev,
        "--out",
        model.run.folder,
        "--resume",
        "--model",
        model.run.manifest.encoder.name,
        *(f"--set={s}" for s in ("max_rows=50", "max_steps=1")),
    ).out
    for view in (
        (model.run.folder / "README.md").read_text(),
        tercet.report(model).page.read_text("utf-8"),
        model._repr_html_(),
        printed,
    ):
        assert "trained on 50 of 100 training rows" in view
        assert f"trained on {learnt.sum()} of its 60 dev rows" in view


def test_a_released_run_gains_the_settings_that_held_for_each_task(tmp_path):
    model = tercet.load(shutil.copytree(Path(__file__).parents[1] / "runs" / "format-1", tmp_path / "run"))
    settings = {name: TaskSettings(**task.settings) for name, task in model.tasks.items()}
    assert (settings["classes"].cleanup, settings["joined"].loss, settings["cosine"].pair) == (
        "treebank",
        "bce",
        "projected-cosine",
    )
    assert {stage.keep for member in model.run.manifest.members for stage in member.history} == {"best"}
