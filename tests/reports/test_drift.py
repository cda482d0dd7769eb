"""The page on a table with no labels."""

import json
import random
import shutil

import numpy as np
import pytest
import tiny

import tercet
from tercet.reports.topics import topics

STRANGE = [f"<b>9{number}</b> α β γ δ ε ζ η θ ι κ λ μ" for number in range(100, 140)]


def reviews(count, seed):
    """Distinct texts, among which the class `hard` is a third of `pos` that nothing sets apart."""
    draw = random.Random(seed)
    rows = {row["text"]: row for row in tiny.reviews(count, seed=seed)}.values()
    return [row | {"label": "hard"} if row["label"] == "pos" and draw.random() < 0.3 else row for row in rows]


def texts(rows):
    return [{"text": row["text"]} for row in rows]


@pytest.fixture(scope="module")
def pool():
    return reviews(1500, 3)


@pytest.fixture(scope="module")
def model(fit, pool):
    return fit(pool[:300], text="text", label="label", dev=pool[300:700], epochs=3, metric="accuracy")


def drift(model, rows, folder, **keys):
    (found,) = tercet.report(model, rows, out=folder / "page.html", **keys).drift
    return found


def test_a_class_that_the_model_seldom_predicts_has_not_moved(model, pool, tmp_path):
    assert model.predict([row["text"] for row in pool[700:]]).count("hard") < 0.03 * len(pool[700:])
    assert drift(model, texts(pool[700:]), tmp_path).verdict == "steady"
    assert "classes" in drift(model, texts(row for row in pool[700:] if row["label"] != "neg"), tmp_path).moved


def test_an_export_gives_the_figures_of_its_run(model, pool, tmp_path):
    export = tercet.export(model, out=tmp_path / "export", data=pool[300:340]).folder
    own, exported = (drift(run, texts(pool[700:]), tmp_path) for run in (model, export))
    assert exported.usual_rows == own.usual_rows > 0
    assert [change.usual for change in exported.changes.classes] == [change.usual for change in own.changes.classes]


def test_copies_count_once_and_learnt_texts_not_at_all(model, pool, tmp_path):
    plain = drift(model, texts(pool[700:]), tmp_path)
    padded = drift(model, texts(pool[700:] + pool[700:701] * 500 + pool[:300]), tmp_path)
    assert padded.rows == plain.rows + 800
    assert (padded.compared_rows, padded.verdict) == (plain.compared_rows, "steady")
    assert "has learnt all of these" in drift(model, texts(pool[:300]), tmp_path).finding


def test_too_few_rows_are_no_all_clear_on_the_page_or_in_the_terminal(model, pool, tmp_path, cli):
    table = tiny.write_csv(tmp_path / "few.csv", pool[700:712], ["text"])
    done = cli("report", model.run.folder, table, "--out", tmp_path / "page.html")
    for said in (" ".join(done.out.split()), (tmp_path / "page.html").read_text("utf-8")):
        assert "Too few rows to tell: 12 texts and" in said
        assert "Nothing has clearly moved" not in said


def test_the_novel_texts_and_whole_groups_have_their_lines_on_a_page_of_their_own(model, pool, tmp_path, cli):
    run = shutil.copytree(model.run.folder, tmp_path / "run")
    labelled = tercet.report(tercet.load(run), pool[700:760], label="label").page
    before = labelled.read_bytes()
    lines = dict(enumerate([row["text"] for row in pool[700:800]] + STRANGE, 2))
    table = tiny.write_csv(tmp_path / "new.csv", [{"text": text} for text in lines.values()], ["text"])
    printed = json.loads(cli("report", run, table, "--json").out)
    assert printed["report"] == str(run / "drift.html")
    assert labelled.read_bytes() == before

    found = printed["drift"]["label"]
    novelty = np.sort(model.novelty(list(lines.values())))[::-1]
    listed = found["novel_texts"]
    np.testing.assert_allclose([row["novelty"] for row in listed], novelty[: len(listed)], rtol=1e-3)
    grouped = found["groups"][0]["texts"]
    assert set(STRANGE) <= {row["text"] for row in grouped}
    assert all(lines[row["line"]] == row["text"] for row in listed + grouped)
    page = (run / "drift.html").read_text("utf-8")
    assert all(page.count(f"&lt;b&gt;9{number}&lt;") == 2 for number in range(100, 140))


def test_loosely_alike_texts_form_a_group_and_unrelated_ones_do_not():
    draw = np.random.default_rng(0)
    vectors = draw.normal(size=(42, 384))
    vectors[:12] += 0.8 * draw.normal(size=384)  # cosines near 0.4, as among differently worded enquiries
    assert [sorted(places) for places in topics(vectors, 0.9)] == [list(range(12))]
