"""The report, from the command line to the browser."""

import html
import json
import re
import shutil

import pytest
import tiny

import tercet
from tercet.reports.render import prose
from tercet.study.results import open_study
from tercet.workflows.report import report

ODD = {"pos": "<b>$5 & $6</b>", "neg": "খারাপ \"'", "mid": "</script>{{ 7 }}"}
ODD_TEXT = "</script><img src=x onerror=document.title=1>"


def words(page):
    """What a reader sees."""
    body = page.read_text("utf-8").partition("<body>")[2].partition("<script>")[0]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", re.sub(r"</?mark[^>]*>", "", body))).split())


@pytest.fixture(scope="module")
def odd(fit, tmp_path_factory):
    """A run with labels that look like markup, and dev rows of which the first twelve are labelled wrongly."""
    folder, turn = tmp_path_factory.mktemp("odd"), {"pos": "neg", "neg": "mid", "mid": "pos"}
    dev = tiny.reviews(60, seed=5)
    for row in dev[:12]:
        row["label"] = turn[row["label"]]
    dev[0]["text"] += f" {ODD_TEXT}"
    for name, rows in ("train", tiny.reviews()), ("dev", dev):
        tiny.write_csv(folder / f"{name}.csv", [row | {"label": ODD[row["label"]]} for row in rows], ["text", "label"])
    return fit(folder / "train.csv", dev=folder / "dev.csv"), dev, folder


@pytest.mark.parametrize(
    ("run", "parts"),
    [
        ("classes_run", ["Confusion matrix", "Each class", "Calibration", "What a target costs"]),
        ("labels_run", ["Most confused pairs", "Each label", "Calibration"]),
        ("multitask_run", ["Confusion matrix", "Predicted against true", "word overlap", "Largest errors"]),
    ],
)
def test_each_kind_has_its_parts_and_its_scores(run, parts, request, tmp_path, cli):
    folder = request.getfixturevalue(run)
    done = cli("report", folder, "--out", tmp_path / "page.html", "--json")
    assert json.loads(done.out)["report"] == str(tmp_path / "page.html")
    seen = words(tmp_path / "page.html")
    assert all(part in seen for part in [*parts, "95% interval", "TF-IDF", "Training loss", "Score by length"])
    for task in tercet.load(folder).tasks.values():
        assert f"{task.scores[task.metric]:.3f}" in seen and task.sources[0].sha256 in seen
    assert not re.search(r"\bnan\b|\bNone\b(?!\.)|https?:", (tmp_path / "page.html").read_text("utf-8"))
    assert "`" not in seen


def test_the_mistakes_are_the_models_own_with_their_lines(odd, cli):
    model, dev, _ = odd
    assert "--no-texts" in cli("report", model.run.folder).out
    seen, answers = words(model.run.folder / "report.html"), model.predict([row["text"] for row in dev])
    for line, (row, answer) in enumerate(zip(dev, answers, strict=True), 2):
        entry = rf"{re.escape(row['text'])} dev.csv , line {line} · confidence [\d.]+ Labelled (.*?) Predicted (.*)"
        found = re.search(entry, seen)
        assert bool(found) == (answer != ODD[row["label"]])
        assert not found or (found[1] == ODD[row["label"]] and found[2].startswith(answer))


def test_a_page_without_texts_has_none_of_their_words(odd, tmp_path):
    done = report(odd[0].run.folder, texts=False, out=tmp_path / "page.html")
    assert not done.has_texts and "Confusion matrix" in words(done.page)
    assert not re.search(r"soup|bread|cake|actor|scene|lovely|awful|onerror", done.page.read_text("utf-8"))


def test_another_table_is_scored_as_evaluate_scores_it(classes_run, tmp_path, cli):
    rows = [row | {"label": "pos"} if n < 9 else row for n, row in enumerate(tiny.reviews(50, seed=9))]
    path = tiny.write_csv(tmp_path / "new.csv", [*rows, *tiny.reviews()[:20]], ["label", "text"])
    assert cli("report", classes_run, "--data", path, "--out", tmp_path / "page.html").code == 0
    seen, accuracy = words(tmp_path / "page.html"), tercet.load(classes_run).evaluate(path).metrics["accuracy"]
    assert f"{accuracy:.3f} accuracy" in seen and "70 rows of new.csv" in seen and "was trained on" in seen


def test_without_its_source_the_page_keeps_the_rest_and_says_what_to_do(fit, tmp_path, cli):
    path = tiny.write_csv(tmp_path / "a.csv", tiny.reviews(30), ["text", "label"])
    run, moved = fit(path, epochs=1, refit=True).run.folder, path.rename(tmp_path / "b.csv")
    done, seen = cli("report", run), words(run / "report.html")
    assert done.code == 0 and "--source FILE" in done.err and "--source FILE" in seen
    assert "Confusion matrix" in seen and "before refitting" in seen and "Score by length" not in seen
    assert cli("report", run, "--suspects").code == 2
    assert not cli("report", run, "--source", moved).err and "Score by length" in words(run / "report.html")


def test_after_a_label_is_corrected_the_earlier_page_survives(fit, tmp_path, cli):
    path = tiny.write_csv(tmp_path / "a.csv", tiny.reviews(30), ["text", "label"])
    run = fit(path, epochs=1).run.folder
    before = report(run).page.read_bytes()
    path.write_text(path.read_text().replace(",pos", ",neg", 1))
    done = cli("report", run)
    assert done.code == 2 and "Train again" in done.err and (run / "report.html").read_bytes() == before
    assert [cli("report", run, "--out", tmp_path / "new.html").code for _ in range(2)] == [0, 0]


def test_the_suspects_that_the_page_speaks_of_are_in_the_file(multitask_run, tmp_path, cli):
    run = shutil.copytree(multitask_run, tmp_path / "run")
    for task in ("sentiment", "similarity"):
        cli("report", run, "--suspects", "--folds", 2, "--task", task)
    counts = re.findall(r"disagree with (\d+) of", words(report(run).page))
    assert len(counts) == 2 and sum(map(int, counts)) == len((run / "suspects.csv").read_text().splitlines()) - 1


def test_gradient_conflicts_are_shown(fit, tables):
    run = fit(tercet.Recipe(tasks=tiny.three_tasks(tables)), pcgrad=True, schedule="cycle", epochs=1).run
    one, other, clashes, steps = run.manifest.members[0].history[0].conflicts[0]
    assert f"{one} and {other} {clashes / steps:.1%} {steps}" in words(report(run.folder, texts=False).page)


def test_a_study_shows_each_difference_with_its_interval(checkpoint, tables, tmp_path, cli):
    base = tiny.QUICK | {"train": str(tables / "classes.csv"), "model": checkpoint, "epochs": 1}
    variants = {"base": {}, "<i>fast": {"learning_rate": 0.02}}
    tercet.compare({"base": base, "variants": variants, "seeds": 2}, out=tmp_path)
    assert cli("report", tmp_path).code == 0
    outcome = open_study(tmp_path).variants["<i>fast"].tasks["label"]
    seen = words(tmp_path / "report.html").replace("−", "-")
    assert "{:+.3f} {:+.3f} to {:+.3f}".format(outcome.difference, *outcome.interval) in seen
    assert "<i>fast" in seen and "Score against training time" in seen and "Training loss" in seen
    assert cli("report", tmp_path, "--suspects").code == 2


def test_one_row_one_length_and_a_command_read_well(classes_run, tmp_path):
    done = report(classes_run, [{"text": "good soup", "label": "pos"}], out=tmp_path / "page.html")
    assert "1 row of" in words(done.page) and "2 to 2" not in words(done.page)
    assert not re.search(r"\b1 (rows|texts)", done.page.read_text("utf-8"))
    assert prose("Run `tercet check` on '<a`' or 'b`'.") == (
        "Run <code>tercet check</code> on &#39;&lt;a`&#39; or &#39;b`&#39;."
    )


def test_out_cannot_replace_a_table(classes_run, tmp_path, cli):
    (tmp_path / "rows.csv").write_text("mine")
    assert cli("report", classes_run, "--out", tmp_path / "rows.csv").code == 2
    assert (tmp_path / "rows.csv").read_text() == "mine"


def shown(page):
    """The labels, given and predicted, of the mistakes on the screen."""
    items = page.locator(".examples li:visible").all()
    return [tuple(item.locator(f".{key} bdi").text_content() for key in ("given", "answer")) for item in items]


def test_in_a_browser_the_list_is_searched_and_filtered_and_text_stays_text(odd, tmp_path, page):
    model, dev, _ = odd
    answers = model.predict([row["text"] for row in dev])
    wrong = [(ODD[row["label"]], a) for row, a in zip(dev, answers, strict=True) if a != ODD[row["label"]]]
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(report(model, out=tmp_path / "report.html").page.as_uri())
    assert len(shown(page)) == 8
    page.click("text=Show more")
    assert sorted(shown(page)) == sorted(wrong)
    assert page.evaluate("[document.title, document.images.length, document.documentElement.scrollWidth]") == [
        "run · Tercet report",
        0,
        360,
    ]
    page.fill("[type=search]", "ONERROR")
    assert page.locator(".examples li:visible p[dir]").all_text_contents() == [dev[0]["text"]]

    page.click(".matrix .pick")
    assert shown(page) == [shown(page)[0]] * int(page.inner_text(".matrix .pick")) != []
    page.select_option("[data-key=answer]", index=0)
    page.select_option("[data-key=given]", ODD["mid"])
    (tmp_path / "other.html").write_text("elsewhere")
    page.goto((tmp_path / "other.html").as_uri())
    page.go_back()
    expected = [pair for pair in wrong if pair[0] == page.input_value("[data-key=given]") == ODD["mid"]]
    page.wait_for_selector(f"text={len(expected)} of {len(expected)}", timeout=5000)
    assert expected and sorted(shown(page)) == sorted(expected)


def test_in_a_browser_a_reload_keeps_the_filters(odd, tmp_path, page):
    page.goto(report(odd[0], out=tmp_path / "report.html").page.as_uri())
    every = shown(page)
    page.click(".matrix .pick")
    page.check("[type=checkbox]")
    page.fill("[type=search]", "E")
    chosen = shown(page)
    page.reload()
    assert shown(page) == chosen != every
    assert page.input_value("[type=search]") == "E" and page.is_checked("[type=checkbox]")


def test_in_a_browser_a_pair_or_a_class_leads_to_its_texts(odd, tmp_path, page, monkeypatch):
    monkeypatch.setattr("tercet.reports.sections.MATRIX_CLASSES", 2)
    page.goto(report(odd[0], out=tmp_path / "report.html").page.as_uri())
    page.click("text=Show more")
    every = shown(page)
    for row in page.locator("tr.pick").all():
        names = set(row.locator("bdi").all_text_contents())
        row.locator("td").last.click()
        count = sum(names <= set(pair) for pair in every)
        assert page.inner_text("[role=status]").endswith(f" of {count}")
        assert all(names <= set(pair) for pair in shown(page)) and page.url.endswith("#mistakes-1")
        assert len(names) == 1 or row.locator("td").last.inner_text() == str(count)
    assert page.locator("tr.pick").count() == 6
