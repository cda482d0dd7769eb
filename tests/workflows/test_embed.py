import numpy as np
import pyarrow.parquet as pq
import pytest
import tiny

import tercet
from tercet.tables import delimited

ROWS = [{"id": f"{n:03}", "text": "" if n == 3 else row["text"]} for n, row in enumerate(tiny.reviews(120, seed=3))]


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(delimited, "BLOCK", 1000)
    return tiny.write_csv(tmp_path / "rows.csv", ROWS)


def test_an_array_has_a_vector_for_every_row_and_is_not_replaced_unasked(cli, classes_run, table):
    done = cli("embed", classes_run, table)
    assert (done.code, done.out) == (0, "") and "zeros, in 1 row" in done.err
    expected = tercet.load(classes_run).embed([row["text"] for row in ROWS])
    np.testing.assert_allclose(np.load("rows.npy"), expected, atol=1e-5)
    assert "rows.npy exists" in cli("embed", classes_run, table).err


def test_parquet_keeps_the_table_beside_its_vectors(cli, classes_run, table):
    assert cli("embed", classes_run, table, "--out", "rows.parquet", "--normalize").code == 0
    saved = pq.read_table("rows.parquet")
    assert saved.drop_columns("embedding").to_pylist() == ROWS
    lengths = np.linalg.norm(saved["embedding"].to_pylist(), axis=1)
    np.testing.assert_allclose(lengths, [bool(row["text"]) for row in ROWS], atol=1e-5)
    assert "is the input" in cli("embed", classes_run, "rows.parquet", "--out", "rows.parquet").err
    assert cli("embed", classes_run, "rows.parquet", "--out", "again.parquet").code == 0
    assert pq.read_table("again.parquet").column_names == ["id", "text", "embedding", "embedding (2)"]


def test_a_pair_run_embeds_one_column(cli, scores_run, tables, table):
    refused = cli("embed", scores_run, tables / "scores.csv")
    assert refused.code == 2 and "'first' and 'second'" in refused.err
    assert cli("embed", scores_run, tables / "scores.csv", "--text", "second").code == 0
    expected = tercet.load(scores_run).embed([row["second"] for row in tiny.pairs()])
    np.testing.assert_allclose(np.load("scores.npy"), expected, atol=1e-5)
    assert cli("embed", scores_run, table).code == 0  # its one text column is found
    assert ".npy or .parquet" in cli("embed", scores_run, table, "--out", "rows.txt").err


def test_a_table_with_no_rows_gives_an_empty_array(cli, classes_run, table):
    table.write_text("id,text\n")
    assert cli("embed", classes_run, table).code == 0
    assert np.load("rows.npy").shape == (0, 32)
