"""What `predict` writes, Tercet reads back to the same texts."""

import pandas as pd
import pytest
import tiny

from tercet.tables import read_table

TEXTS = ["+1-555-0100", "- bad cake", "@anna", "=1+1", "'=1+1", "''@anna", "'tis good", "-1.5", "'-1.5", "Michèle"]


@pytest.mark.parametrize(
    "name", ["out.csv", "out.tsv", "out.csv.gz", "out.jsonl", "out.parquet", "out.xlsx", "out.ods"]
)
def test_texts_survive_being_written_twice(cli, classes_run, tmp_path, name):
    source, out = tiny.write_csv(tmp_path / "in.csv", [{"text": text, "=n": 1} for text in TEXTS]), tmp_path / name
    assert read_table(source).column("text").to_pylist() == TEXTS
    for table in source, out:
        assert cli("predict", classes_run, table, "--out", out).code == 0
        assert (read_table(out).column("text").to_pylist(), read_table(out).columns[1]) == (TEXTS, "=n")


def test_a_lone_accent_in_a_code_page_survives_in_place(cli, classes_run, tmp_path):
    path = tmp_path / "names.csv"
    path.write_bytes(
        before := "text,name\r\nGood soup,Michèle\r\nBad cake,Anna\r\nLovely plot,Mark\r\n".encode("cp1252")
    )
    cli("predict", classes_run, path, "--out", path)
    assert "Michèle" in path.read_text("utf-8") and (tmp_path / "names.original.csv").read_bytes() == before


@pytest.mark.parametrize(
    "index",
    [
        pd.Index(["a", "b", "c"], name="ticket"),
        pd.Index([7, 3, 5]),
        pd.RangeIndex(10, 16, 2),
        pd.date_range("2024-01-01", periods=3, tz="Europe/Paris"),
        pd.MultiIndex.from_tuples([("a", 1), ("a", 2), ("b", 1)], names=["team", None]),
    ],
)
def test_a_parquet_file_keeps_its_index_and_types(cli, classes_run, tmp_path, index):
    frame = pd.DataFrame({"text": ["good soup", "bad cake", "fine"], "n": pd.array([1, None, 3], "Int64")}, index)
    frame.to_parquet(path := tmp_path / "rows.parquet")
    assert cli("predict", classes_run, path, "--out", path).code == 0
    after = pd.read_parquet(path)
    pd.testing.assert_frame_equal(after[["text", "n"]], frame, check_freq=False)
    assert list(after)[2:] == ["label_prediction", "label_confidence"]
