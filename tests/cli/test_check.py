import json
import subprocess
import sys

import pytest
import tiny


@pytest.fixture
def faulty(tmp_path):
    """Lines 2 to 61 are sound. Then: no label, no text, a repeat, a conflict, a long text, and a class of one."""
    rows = [{"text": f"{row['text']} {n}", "label": row["label"]} for n, row in enumerate(tiny.reviews(60))]
    other = "pos" if rows[1]["label"] != "pos" else "neg"
    rows += [
        {"text": "this has no label", "label": ""},
        {"text": "", "label": "pos"},
        {"text": rows[0]["text"].upper(), "label": rows[0]["label"]},
        {"text": rows[1]["text"], "label": other},
        {"text": "so long " * 500, "label": "pos"},
        {"text": "the odd one out", "label": "[red]\x1b[2J"},
    ]
    return tiny.write_csv(tmp_path / "faulty.csv", rows)


def test_json_has_the_counts_and_the_findings_by_line(cli, checkpoint, faulty):
    ran = cli("check", faulty, "--model", checkpoint, "--json")
    task = json.loads(ran.out)["tasks"]["label"]
    assert (ran.code, task["kind"], task["text"], task["rows"], task["skipped"]) == (
        0,
        "classification",
        ["text"],
        64,
        2,
    )
    assert sum(task["classes"].values()) == 64 and list(task["rare"].values()) == [1]
    assert (task["cut"]["rows"], task["cut"]["where"]) == (1, "line 66")
    assert [example["where"] for example in task["repeated"]["examples"]] == ["lines 2 and 64", "lines 3 and 65"]
    assert [example["where"] for example in task["conflicting"]["examples"]] == ["lines 3 and 65"]
    assert task["baselines"]["tfidf"]["accuracy"] > task["baselines"]["trivial"]["accuracy"]
    assert "line 62" in ran.err and "line 63" in ran.err


def test_the_report_shows_labels_as_plain_text(cli, checkpoint, faulty):
    ran = cli("check", faulty, "--model", checkpoint)
    assert "[red]\\x1b[2J" in ran.out and "\x1b" not in ran.out + ran.err
    assert all(part in ran.out for part in ("64 rows, 2 skipped", "Length in tokens", "1 row would be cut", "TF-IDF"))


def test_a_dev_table_is_checked_for_overlap_and_unknown_labels(cli, checkpoint, tables, tmp_path):
    rows = [*tiny.reviews()[:3], {"text": "brand new words", "label": "pos"}, {"text": "newer words", "label": "huh"}]
    dev = tiny.write_csv(tmp_path / "dev.csv", rows, ["text", "label"])
    ran = cli("check", tables / "classes.csv", "--dev", dev, "--model", checkpoint, "--json", "--no-baselines")
    task = json.loads(ran.out)["tasks"]["label"]
    assert (ran.code, task["rows"], task["dev_rows"], task["overlap"]) == (0, 160, 4, 3)
    assert "dev.csv, line 6: 'label' holds 'huh'" in ran.err and "baselines" not in task


@pytest.mark.parametrize(("name", "heading"), [("scores.csv", "Scores: mean"), ("labels.csv", "Labels")])
def test_scores_and_labels_are_charted(cli, checkpoint, tables, name, heading):
    ran = cli("check", tables / name, "--model", checkpoint)
    assert ran.code == 0 and f"\n{heading}" in ran.out


def test_scores_fall_in_round_ranges(cli, checkpoint, tmp_path):
    rows = [{"text": f"text number {n}", "score": score} for n, score in enumerate([0, 0.2, 0.5, 2.4, 4.5, 5, 5])]
    ran = cli("check", tiny.write_csv(tmp_path / "t.csv", rows), "--model", checkpoint, "--json", "--no-baselines")
    chart = json.loads(ran.out)["tasks"]["score"]["scores"]["histogram"]
    assert {name: rows for name, rows in chart.items() if rows} == {
        "0 to 0.5": 2,
        "0.5 to 1": 1,
        "2 to 2.5": 1,
        "4.5 to 5": 3,
    }


def test_without_a_tokenizer_the_check_goes_on(cli, tables, tmp_path):
    ran = cli("check", tables / "classes.csv", "--model", tmp_path, "--no-baselines")
    assert ran.code == 0 and "Length in words" in ran.out and "not counted" in ran.err


def test_rival_labels_exit_2(cli, tmp_path):
    ran = cli("check", tiny.write_csv(tmp_path / "t.csv", tiny.reviews(), ["text", "label", "topic"]), "--json")
    assert (ran.code, ran.out) == (2, "") and "'label' (3 classes), 'topic' (2 classes)" in ran.err


def test_check_never_imports_torch(checkpoint, tables):
    words = [
        "-X",
        "importtime",
        "-m",
        "tercet",
        "check",
        tables / "classes.csv",
        "--model",
        checkpoint,
        "--no-baselines",
    ]
    imported = subprocess.run([sys.executable, *words], capture_output=True, text=True, check=True).stderr.split()
    assert "pyarrow" in imported and not {"torch", "sklearn"} & set(imported)


def test_lengths_are_those_before_any_cut(cli, checkpoint, tmp_path):
    tiny.write_csv(
        tmp_path / "long.csv", [row | {"text": f"{row['text']} " + "good " * 900} for row in tiny.reviews(12)]
    )
    (tmp_path / "r.TOML").write_text('train = "long.csv"')
    ran = cli("check", tmp_path / "r.TOML", "--label", "label", "--model", checkpoint, "--no-baselines", "--json")
    assert 900 < json.loads(ran.out)["tasks"]["label"]["lengths"]["median"] < 950


def test_the_baselines_headings_stand_apart(cli, tmp_path):
    table = tiny.write_csv(tmp_path / "topics.csv", tiny.reviews(40), ["text", "topic"])
    headings = next(line for line in cli("check", table).out.splitlines() if line.startswith("To beat"))
    assert headings.split()[-2:] == ["auc", "average_precision"]
