"""The bundled recipes and studies, on small made-up files with the course's names."""

import json
import tomllib

import course
import pytest

from tercet.recipe.load import bundled

SMOKE = ["--set", "max_steps=2", "--set", "max_dev_rows=32", "--set", "precision=fp32", "--device", "cpu", "--json"]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return course.write_files(tmp_path_factory.mktemp("data"))


@pytest.mark.parametrize("name", bundled("studies"))
def test_every_variant_of_a_study_runs(cli, data, checkpoint, tmp_path, name):
    done = cli("compare", name, "--data", data, "--model", checkpoint, "--seeds", 1, "--out", tmp_path, *SMOKE)
    assert done.code == 0, done.err
    variants = json.loads(done.out)["variants"]
    written = tomllib.loads(cli("recipes", name).out)["variants"]
    assert {key: (v["runs"], v["failed"]) for key, v in variants.items()} == dict.fromkeys(written, (1, 0))
    for key, variant in variants.items():
        if "published" in written[key]:
            assert {task: own["published"] for task, own in variant["tasks"].items()} == written[key]["published"]
        if variant["against"]:
            assert variant["trials"] != variants[variant["against"]]["trials"]
            assert {task["note"] for task in variant["tasks"].values()} <= {"one seed", "the same runs"}


@pytest.mark.parametrize("name", bundled("recipes"))
def test_a_bundled_recipe_trains(cli, data, checkpoint, tmp_path, name):
    done = cli("train", name, "--data", data, "--model", checkpoint, "--out", tmp_path / "run", *SMOKE)
    assert done.code == 0, done.err
    assert set(json.loads(done.out)["tasks"]) == {"sst", "quora", "sts"}


def test_chosen_variants_print_as_tables(cli, data, checkpoint, tmp_path):
    words = ["--data", data, "--model", checkpoint, "--seeds", 2, "--out", tmp_path, "--resume", *SMOKE[:-1]]
    done = cli("compare", "luo-lin-ablations", "--variant", "clean-up", *words)
    assert "sst: accuracy on 32 dev rows" in done.out
    assert [line.split()[0] for line in done.out.splitlines() if " 0.51" in line] == ["raw-text", "clean-up"]
    assert "| clean-up |" in (tmp_path / "summary.md").read_text("utf-8")


def test_recipes_lists_them_and_names_the_nearest(cli):
    listed = cli("recipes").out
    assert all(f"  {name} " in listed for name in bundled("recipes") | bundled("studies"))
    wrong = cli("recipes", "luolin")
    assert (wrong.code, "Did you mean 'luo-lin'" in wrong.err) == (2, True)
    assert "tercet train luo-lin" in cli("compare", "luo-lin").err
