import csv
import datetime
import json

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tercet.errors import TercetError
from tercet.tables import read_table, stream_table, writer_for
from tercet.tables.column import Column

FORMATS = [".csv", ".tsv", ".csv.gz", ".json", ".jsonl", ".jsonl.gz", ".parquet", ".xlsx", ".ods"]
AWKWARD = [*",;|\t\n\r\"'\\= é😀\x85<&", "\r\n", ", ", '""', "null", "007", "1.0", "_x0041_", "<r>", "</r>", "word"]
CELLS = st.lists(st.sampled_from(AWKWARD) | st.characters(categories=["L", "N", "P", "S"]), max_size=6).map("".join)
FORMULAS = ["=1+1", "+SUM(A1)", "-2+3", "@SUM(A1)", "\t=A1", "<r></t></r></is><f>A1</f><is><r><t></r>"]


def test_numbers_have_seven_digits_whichever_way_they_are_written():
    edges = [0, 0.1, 0.09999999, 0.99999994, 0.9999999, 1, 0.50390625, -0.5, 1234567, np.nan]
    numbers = np.concatenate([edges, np.random.default_rng(0).random(2000)]).astype(np.float32)
    assert Column.of_numbers(numbers).cells.to_pylist() == [f"{x:#.7g}".rstrip(".") for x in numbers.tolist()]
    assert not len(Column.of_numbers(numbers[:0]).cells)


def write(source, path, guard=True):
    with path.open("wb") as file:
        writer_for(path, guard)(file, stream_table(source))
    return path


@pytest.mark.parametrize("suffix", FORMATS)
@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(rows=st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=8))
def test_what_is_written_reads_back(tmp_path_factory, suffix, rows):
    columns = {"id": [str(n) for n in range(len(rows))], "text": [a for a, _ in rows], "label": [b for _, b in rows]}
    table = read_table(write(columns, tmp_path_factory.getbasetemp() / f"back{suffix}", guard=False))
    assert dict(zip(table.headers, (column.to_pylist() for column in table.cells), strict=True)) == columns


@pytest.mark.parametrize("suffix", FORMATS)
def test_chunks_make_one_table(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr("tercet.tables.reading.PART_ROWS", 2)
    rows = [{"text": "a b", "score": None}] * 2 + [{"text": "c", "score": 1}] * 2 + [{"score": 1.5, "late": "x"}]
    assert read_table(write(rows, tmp_path / f"out{suffix}")).sha256() == read_table(rows).sha256()


def test_csv_disarms_formulas_and_spares_numbers(tmp_path):
    harmless = ["-1", "+2.5", "-1e-3", "-1,5", "-12%", "-", "--", "a=b", ""]
    with write({"=head": FORMULAS[:5] + harmless}, tmp_path / "out.csv").open(newline="") as file:
        assert [cell for (cell,) in csv.reader(file)] == ["'=head", *(f"'{cell}" for cell in FORMULAS[:5]), *harmless]


def test_text_in_a_workbook_is_never_a_formula(tmp_path):
    texts = [*FORMULAS, "{=A1}", "007", "https://example.org"]
    cells = openpyxl.load_workbook(write({"text": texts}, tmp_path / "out.xlsx")).active["A"][1:]
    assert [(cell.value, cell.data_type, cell.hyperlink) for cell in cells] == [(text, "s", None) for text in texts]


def test_typed_formats_keep_their_types(tmp_path):
    record = {"n": 7, "x": 1.0, "ok": True, "none": None, "tags": ["a"], "meta": {"b": 1}, "code": "007"}
    (tmp_path / "in.jsonl").write_text(json.dumps(record) + "\n")
    assert write(tmp_path / "in.jsonl", tmp_path / "out.jsonl").read_text() == json.dumps(record) + "\n"

    day = datetime.datetime(2024, 1, 31, 9, 30)
    table = pa.table({"n": pa.array([7], pa.int8()), "day": [day], "tags": [["a"]], "big": [2**60]})
    pq.write_table(table, tmp_path / "in.parquet")
    assert pq.read_table(write(tmp_path / "in.parquet", tmp_path / "out.parquet")).to_pylist() == table.to_pylist()
    write(write(tmp_path / "in.parquet", tmp_path / "once.xlsx"), tmp_path / "twice.xlsx")
    assert list(openpyxl.load_workbook(tmp_path / "twice.xlsx").active.values)[1] == (7, day, '["a"]', str(2**60))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [("a.xlsx", "x" * 40_000, "line 1: an Excel cell"), ("a.ods", "\x1b", "line 1: an ODS"), ("a.doc", "x", ".csv")],
    ids=["long", "control", "unknown"],
)
def test_what_a_format_cannot_hold_is_refused(tmp_path, name, text, message):
    with pytest.raises(TercetError, match=message):
        write({"text": [text]}, tmp_path / name)


def test_joined_files_keep_the_types_that_they_share(tmp_path):
    pq.write_table(pa.table({"id": [1], "code": [7]}), tmp_path / "a.parquet")
    (tmp_path / "b.jsonl").write_text('{"code": "x", "id": 2}')
    write([tmp_path / "a.parquet", tmp_path / "b.jsonl"], tmp_path / "both.parquet")
    assert pq.read_table(tmp_path / "both.parquet").to_pydict() == {"id": [1, 2], "code": ["7", "x"]}


def test_parquet_keeps_the_names_of_a_class_label(tmp_path):
    features = {"info": {"features": {"label": {"_type": "ClassLabel", "names": ["no", "yes"]}}}}
    pq.write_table(pa.table({"label": [1, 0]}, metadata={"huggingface": json.dumps(features)}), tmp_path / "a.parquet")
    write(tmp_path / "a.parquet", tmp_path / "b.parquet")
    assert read_table(tmp_path / "b.parquet").column("label").to_pylist() == ["yes", "no"]
