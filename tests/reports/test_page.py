"""The report, from the command line to the browser."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest
import tiny

import tercet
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
        ("classes_run", ["Confusion matrix", "Each class", "Calibration", "Answering only when sure"]),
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
    assert not done.has_texts and "line 3" in words(done.page)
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


def test_out_cannot_replace_a_table(classes_run, tmp_path, cli):
    (tmp_path / "rows.csv").write_text("mine")
    assert cli("report", classes_run, "--out", tmp_path / "rows.csv").code == 2
    assert (tmp_path / "rows.csv").read_text() == "mine"


# Drives the page from a frame as wide as a phone, so that the page runs under its own security policy.
DRIVER = """<!doctype html><meta charset="utf-8"><pre></pre><iframe src="report.html" width="360"></iframe><script>
onload = () => {
  const page = frames[0].document, one = (query) => page.querySelector(query);
  const shown = () => [...page.querySelectorAll(".examples li")].filter((item) => item.offsetHeight);
  const enter = (query, value) => {
    one(query).value = value;
    one(query).dispatchEvent(new Event("input", { bubbles: true }));
    return shown();
  };
  const seen = { first: shown().length, title: page.title, images: page.images.length };
  one("button").click();
  seen.unfolded = shown().length;
  seen.overflow = page.documentElement.scrollWidth - page.documentElement.clientWidth;
  seen.searched = enter("input", "ONERROR").map((item) => item.querySelector("p").textContent);
  enter("input", "");
  seen.options = [...one("select").options].slice(1).map((option) => option.text);
  seen.filtered = enter("select", seen.options[0]).map((item) => item.querySelector(".given bdi").textContent);
  document.querySelector("pre").textContent = JSON.stringify(seen);
};
</script>"""


@pytest.mark.skipif(not shutil.which("chromium") and not os.environ.get("CI"), reason="needs chromium on PATH")
def test_in_a_browser_the_list_is_searched_and_filtered_and_text_stays_text(odd, tmp_path):
    model, dev, _ = odd
    report(model.run.folder, out=tmp_path / "report.html")
    (tmp_path / "driver.html").write_text(DRIVER, "utf-8")
    flags = ["headless", "disable-gpu", "disable-quic", "no-first-run", "disable-background-networking", "disable-sync"]
    flags += ["disable-component-update", "allow-file-access-from-files", "dump-dom", f"user-data-dir={tmp_path}/user"]
    flags += ["no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = ["chromium", *(f"--{flag}" for flag in flags), (tmp_path / "driver.html").as_uri()]
    printed = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True).stdout
    seen = json.loads(html.unescape(re.search("<pre>(.*?)</pre>", printed)[1]))

    answers = model.predict([row["text"] for row in dev])
    wrong = [ODD[row["label"]] for row, answer in zip(dev, answers, strict=True) if answer != ODD[row["label"]]]
    assert seen["first"] == 8 < seen["unfolded"] == len(wrong)
    assert seen["searched"] == [dev[0]["text"]] and set(seen["options"]) == set(ODD.values())
    assert seen["filtered"] == [label for label in wrong if label == seen["options"][0]][:8]
    assert (seen["title"], seen["images"], seen["overflow"]) == ("run · Tercet report", 0, 0)
