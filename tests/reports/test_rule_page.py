"""The report of a run that has a rule: one meaning for each figure, and the terminal's."""

import html
import random
import re
import shutil

import pytest
import tiny

import tercet
from tercet.errors import TercetError


def traffic(count, seed):
    """Reviews, of which every twelfth is labelled wrongly, with some nonsense and some reviews of no known class."""
    draw = random.Random(seed)
    rows = tiny.reviews(count, seed=seed)
    for row in rows[::12]:
        row["label"] = "neg" if row["label"] == "pos" else "pos"
    for row in rows[1:4]:
        row["label"] = "other"
    nonsense = [" ".join(draw.choices("αβγδεζηθικλμ", k=draw.randint(4, 9))) for _ in range(count // 5)]
    rows += [{"text": text, "label": label} for text, label in zip(nonsense, ["pos", "neg", "mid"] * 2, strict=False)]
    return rows + [{"text": text, "label": "other"} for text in nonsense[6:]]


WEEK = traffic(400, 5)
LATER = traffic(300, 6)


def words(page):
    body = page.read_text("utf-8").partition("<body>")[2].partition("<script>")[0]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", re.sub(r"</?(mark|wbr)[^>]*>", "", body))).split())


@pytest.fixture(scope="module")
def ruled(classes_run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ruled")
    run = shutil.copytree(classes_run, folder / "run")
    tercet.calibrate(run, tiny.write_csv(folder / "week.csv", WEEK, ["text", "label"]), accuracy=0.82)
    return tercet.load(run)


@pytest.fixture(scope="module")
def later(ruled, tmp_path_factory):
    folder = tmp_path_factory.mktemp("later")
    table = tiny.write_csv(folder / "later.csv", LATER, ["text", "label"])
    return table, tercet.report(ruled, table, out=folder / "page.html").page


def test_the_figures_are_those_of_evaluate(ruled, later):
    table, page = later
    seen = words(page)
    result = ruled.evaluate(table).tasks["label"]
    assert re.findall(r"(\d\.\d+) accuracy", seen) == [f"{result.metrics['accuracy']:.3f}"]
    assert "95% interval {:.3f} to {:.3f}".format(*result.interval) in seen
    assert "other" in result.per_class
    for label, own in result.per_class.items():
        assert re.search(rf"{label} \d+ {own['rows']:.0f} {own['precision']:.3f} {own['recall']:.3f}", seen)
    answered = result.rule["answered"]
    assert f"Answered {result.rule['share_answered']:.1%} {answered} rows" in seen
    assert f"Right, of those {result.rule['accuracy']:.1%}" in seen
    assert f"Left for a person {1 - answered / len(LATER):.1%} {len(LATER) - answered} rows" in seen


def test_each_target_costs_what_calibrate_finds(ruled, later, tmp_path):
    table, page = later
    run = shutil.copytree(ruled.run.folder, tmp_path / "run")
    proven = []
    for percent in (80, 82, 90, 95, 99):
        try:
            rule = tercet.calibrate(run, table, accuracy=percent / 100).tasks["label"]
        except TercetError:
            assert f"{percent}% These rows cannot prove it." in words(page)
            continue
        left = round(rule.rows * (1 - rule.share_answered))
        assert f"{percent}% ≥ {int(rule.bound * 1000) / 10}% {rule.share_answered:.1%} {left} row" in words(page)
        proven.append(percent)
    assert 0 < len(proven) < 5


def test_every_wrong_answer_comes_before_the_guesses_that_were_held_back(ruled, later, monkeypatch, tmp_path):
    table, page = later
    answers = ruled.predict([row["text"] for row in LATER])
    guesses = ruled.predict([row["text"] for row in LATER], answer_all=True)
    wrong = [line for line, (row, guess) in enumerate(zip(LATER, guesses, strict=True), 2) if guess != row["label"]]
    given = {line for line in wrong if answers[line - 2] is not None}
    held = {line for line in wrong if LATER[line - 2]["label"] != "other"} - given
    assert held and any(LATER[line - 2]["label"] == "other" for line in given)

    def listed(page):
        return [(int(line), fate) for line, fate in re.findall(r", line (\d+) .*? The rule (\w+)", words(page))]

    assert f"The rule gives {len(given)} wrong answers" in words(page)
    assert set(listed(page)[: len(given)]) == {(line, "answers") for line in given}
    assert set(listed(page)[len(given) :]) == {(line, "abstains") for line in held}
    monkeypatch.setattr("tercet.reports.findings.MISTAKES", len(given))
    assert {line for line, _ in listed(tercet.report(ruled, table, out=tmp_path / "short.html").page)} == given


def test_the_dev_page_names_the_rules_table_and_quotes_none_of_its_figures(ruled, fit, tables, tmp_path):
    assert "rows of week.csv" in words(tercet.report(ruled, out=tmp_path / "page.html").page)
    assert "week.csv" not in words(tercet.report(ruled, texts=False, out=tmp_path / "page.html").page)
    refitted = fit(tables / "classes.csv", refit=True).run.folder
    rule = tercet.calibrate(refitted, WEEK, accuracy=0.8).tasks["label"]
    seen = words(tercet.report(refitted).page)
    assert "It cannot be tried on these rows" in seen
    assert f"{rule.accuracy:.1%}" not in seen


def test_a_promise_for_a_class_stands_beside_what_the_rows_give(classes_run, tmp_path):
    run = shutil.copytree(classes_run, tmp_path / "run")
    promise = tercet.calibrate(run, WEEK, min_recall=0.7, classes=["neg"]).tasks["label"].classes["neg"]
    here = tercet.load(run).evaluate(LATER, label="label").tasks["label"].per_class["neg"]
    seen = words(tercet.report(run, LATER, label="label").page)
    assert "70% recall of 'neg'" in seen
    assert f"neg {promise.threshold:.3f} ≥ {int(promise.recall_bound * 1000) / 10}% {here['recall']:.1%} –" in seen
    assert "Left for a person" not in seen.partition("What a target costs")[0]


def test_the_dev_page_counts_as_the_score_of_training_does_where_dev_rows_chose_thresholds(fit, tmp_path):
    rows = [row | {"tags": row["tags"].partition("|")[0]} if n % 3 else row for n, row in enumerate(tiny.reviews(300))]
    model = fit(tiny.write_csv(tmp_path / "tags.csv", rows, ["text", "tags"]), epochs=2)
    result = model.result.tasks["tags"]
    seen = words(tercet.report(model).page)
    assert "borderline row" in seen
    assert f"{round(result.rows * (1 - result.metrics['exact_match']))} of {result.rows} rows are wrong" in seen


def test_it_fits_a_phone(later, page):
    page.set_viewport_size({"width": 340, "height": 700})
    page.goto(later[1].as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") == 340
