"""Workbooks, JSON, Parquet and tables held in memory."""

import datetime
import json
import subprocess
import sys

import numpy as np
import openpyxl
import pyarrow as pa
import pytest

from tercet.errors import TercetError
from tercet.recipe.settings import ReadSettings
from tercet.tables import read_table

RECORDS = [{"text": f"This is the text of row {n}.", "label": n % 3} for n in range(12)]
COLUMNS = {key: [record[key] for record in RECORDS] for key in RECORDS[0]}
CELLS = {key: list(map(str, values)) for key, values in COLUMNS.items()}
GRID = [list(COLUMNS), *(list(record.values()) for record in RECORDS)]
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)


def cells(table):
    return {name: table.column(name).to_pylist() for name in table.columns}


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return book


def test_every_kind_of_table_in_memory_reads_alike():
    import datasets
    import pandas as pd
    import polars as pl

    frame, dataset = pd.DataFrame(COLUMNS), datasets.Dataset.from_dict(COLUMNS)
    lazy = [iter(RECORDS), pl.LazyFrame(COLUMNS), dataset.to_iterable_dataset()]
    typed = [frame.astype(object), frame.astype({"label": "category"}), frame.convert_dtypes()]
    for source in [RECORDS, COLUMNS, frame, pl.DataFrame(COLUMNS), pa.table(COLUMNS), dataset, *lazy, *typed]:
        table = read_table(source)
        assert (cells(table), table.types, table.lines.tolist()) == (CELLS, {"label": int}, list(range(1, 13)))
    assert cells(read_table(frame.set_index("text"))) == CELLS
    assert cells(read_table(dataset.select([2, 1])))["label"] == ["2", "1"]
    assert list(cells(read_table([tuple(row) for row in GRID[1:]])).values()) == list(CELLS.values())


def test_class_labels_read_as_their_names(tmp_path):
    import datasets

    features = datasets.Features(text=datasets.Value("string"), label=datasets.ClassLabel(names=["no", "yes"]))
    dataset = datasets.Dataset.from_dict({"text": ["a", "b", "c"], "label": [1, 0, -1]}, features)
    dataset.to_parquet(tmp_path / "set.parquet")
    for source in (dataset, tmp_path / "set.parquet"):
        assert (cells(read_table(source))["label"], read_table(source).types) == (["yes", "no", ""], {})
    with pytest.raises(TercetError, match="splits train"):
        read_table(datasets.DatasetDict(train=dataset))


def test_values_become_text_and_keep_their_type():
    import pandas as pd

    columns = {
        "mixed": [1, "1", np.int64(1), 1.0],
        "whole": [np.int64(1), None, 3, pd.NA],
        "score": [0.5, float("nan"), 2, float("inf")],
        "flag": [True, np.False_, None, True],
        "list": [["a", "é"], [], None, np.array([1])],
        "day": [datetime.date(2024, 1, 31), datetime.datetime(2024, 1, 31, 9, 30), None, pd.NaT],
    }
    table = read_table(columns)
    assert cells(table) == {
        "mixed": ["1", "1", "1", "1.0"],
        "whole": ["1", "", "3", ""],
        "score": ["0.5", "", "2", "inf"],
        "flag": ["True", "False", "", "True"],
        "list": ['["a", "é"]', "[]", "", "[1]"],
        "day": ["2024-01-31", "2024-01-31T09:30:00", "", ""],
    }
    assert table.types == {"whole": int, "score": float, "flag": bool}


@pytest.mark.parametrize(
    ("source", "cause"),
    [([], "empty"), (7, "not a table"), ({"a": [1], "b": []}, "differ in length"), ([{"a": 1}, ("b",)], "line 2")],
)
def test_what_is_no_table_gets_a_message(source, cause):
    with pytest.raises(TercetError, match=cause):
        read_table(source)


JSON_FORMS = {
    "lines": LINES,
    "lines as pasted": "\ufeff// rows\r\n\r\n" + LINES.replace("\n", ",\r\n"),
    "array": json.dumps(RECORDS),
    "indented": json.dumps(RECORDS, indent=2),
    "under a key": json.dumps({"version": 1, "rows": RECORDS}),
    "columns": json.dumps(COLUMNS),
    "pandas' default": json.dumps({key: dict(enumerate(values)) for key, values in COLUMNS.items()}),
    "pandas' split": json.dumps({"columns": GRID[0], "data": GRID[1:]}),
}


@pytest.mark.parametrize("form", JSON_FORMS)
@pytest.mark.parametrize("block", [32, 1 << 20])
def test_json_in_any_layout(tmp_path, monkeypatch, form, block):
    monkeypatch.setattr("tercet.tables.jsontext.BLOCK", block)
    (tmp_path / "rows.json").write_bytes(JSON_FORMS[form].encode())
    table = read_table(tmp_path / "rows.json")
    assert (cells(table), table.types) == (CELLS, {"label": int})


@pytest.mark.parametrize(
    ("columns", "data", "cause"),
    [(None, [["a b"]], "'columns'"), (3, [["a b"]], "'columns'"), (["text"], [["a b"], None], "'data'")],
)
def test_a_broken_split_layout_names_its_cause(tmp_path, columns, data, cause):
    (tmp_path / "rows.json").write_text(json.dumps({"columns": columns, "data": data}))
    with pytest.raises(TercetError, match=f"{cause} of .*rows.json"):
        read_table(tmp_path / "rows.json")


def test_json_rows_may_differ_in_their_keys(tmp_path):
    (tmp_path / "rows").write_text('{"a": "x"}\n\n{"b": "cut \\ud83d", "a": null}\n')
    table = read_table(tmp_path / "rows")
    assert (cells(table), table.lines.tolist()) == ({"a": ["x", ""], "b": ["", "cut \ufffd"]}, [1, 3])
    assert "line 3:" in table.warnings[0]


@pytest.mark.parametrize(("text", "line"), [(LINES + '{"text": oops}\n' + LINES, 13), (json.dumps(RECORDS)[:-1], 1)])
def test_broken_json_names_its_line(tmp_path, text, line):
    (tmp_path / "rows.jsonl").write_text(text)
    with pytest.raises(TercetError, match=f"line {line}: this is not valid JSON"):
        read_table(tmp_path / "rows.jsonl")


def test_a_workbook_with_notes_a_title_and_a_margin(tmp_path):
    rows = [[], [None, "Tickets"], [], *([None, *row] for row in GRID)]
    workbook(tmp_path / "book.xlsx", Notes=[["Ask Ann."], ["Made in March."]], Data=rows, Spare=[])
    table = read_table(tmp_path / "book.xlsx")
    assert (cells(table), table.lines[0]) == (CELLS, 5)


def test_two_tables_in_a_workbook_need_a_choice(tmp_path):
    workbook(tmp_path / "book.xlsx", train=GRID, test=GRID[:9])
    with pytest.raises(TercetError, match="'train' .*'test' .*--sheet"):
        read_table(tmp_path / "book.xlsx")
    assert [len(read_table(tmp_path / "book.xlsx", ReadSettings(sheet=sheet))) for sheet in ("Test", "1")] == [8, 12]
    with pytest.raises(TercetError, match="Did you mean 'train'"):
        read_table(tmp_path / "book.xlsx", ReadSettings(sheet="trian"))


def test_sheet_values_read_as_they_are_shown(tmp_path):
    values = [3.0, 0.1 + 0.2, "007", datetime.datetime(2024, 1, 31), "#DIV/0!", "merged", None]
    book = workbook(tmp_path / "book.xlsx", Data=[["text", "label"], *(["Some text.", value] for value in values)])
    book["Data"].merge_cells("B7:B8")
    book.save(tmp_path / "book.xlsx")
    shown = ["3", "0.3", "007", "2024-01-31", "#DIV/0!", "merged", "merged"]
    assert cells(read_table(tmp_path / "book.xlsx"))["label"] == shown


def test_frames_keep_the_meaning_of_their_values():
    import datasets
    import pandas as pd

    frame = pd.DataFrame({"month": pd.period_range("2020-01", periods=2, freq="M"), "n": pd.arrays.SparseArray([0, 3])})
    assert cells(read_table(frame)) == {"month": ["2020-01", "2020-02"], "n": ["0", "3"]}
    features = datasets.Features(label=datasets.ClassLabel(names=["no", "yes"]))
    streamed = datasets.Dataset.from_dict({"label": [1, 0]}, features).to_iterable_dataset()
    assert cells(read_table(streamed)) == {"label": ["yes", "no"]}


def test_nanoseconds_are_read_and_written_where_there_is_no_pandas(tmp_path):
    import pyarrow.parquet as pq

    pq.write_table(pa.table({"at": pa.array([1_000_000_001], pa.timestamp("ns"))}), tmp_path / "a.parquet")
    program = (
        "import sys; from tercet.__main__ import _keep_pandas_out; _keep_pandas_out();"
        "from tercet.tables import *; from pathlib import Path;"
        "writer_for(Path('a.jsonl'))(sys.stdout.buffer, stream_table('a.parquet'))"
    )
    written = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path)
    assert json.loads(written) == {"at": "1970-01-01 00:00:01.000000001"}
