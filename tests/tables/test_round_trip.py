"""Whatever `csv.writer`, pandas and polars write is read back exactly, with the line on which each row starts."""

import csv
import io
import random

import pytest

from tercet.tables import read_table, stream_table

WORDS = ["the", "parcel", "was", "late", "again", "refund", "me", "café", "naïve", "很好", "don't", "O'Neil's", "🙂"]
MARKS = [", ", ",", "; ", ";", " | ", "\t", "\n", "\r\n", "\n\n", ". ", ": ", "\\", '\\"', " @", "#"]
BITS = ["$1,250", "3,5", "2024-01-31", "1", "0", '5"', '"fine"', '""', "'so so'", "'tis", "a,b,c", '",', ',"', "NA"]


def texts(draw, count):
    """Each table has its own habits: some have a comma in every text, and some a line break in one."""
    odd, marks, bits = draw.choice([0.02, 0.2, 0.6]), draw.sample(MARKS, 3), draw.sample(BITS, 4)
    for _ in range(count):
        words = [draw.choice(bits if draw.random() < odd / 2 else WORDS) for _ in range(draw.randint(3, 14))]
        yield "".join(word + (draw.choice(marks) if draw.random() < odd else " ") for word in words) + "now."


def table(draw):
    count = draw.choice([1, 3, 12, 60])
    columns = {"text": list(texts(draw, count))}
    others = {"id": map(str, range(count)), "label": draw.choices(["0", "1", "250", "a, b"], k=count)}
    others["reply"] = texts(draw, count)
    columns |= {name: list(others[name]) for name in draw.sample(sorted(others), draw.randint(0, 3))}
    return {name: columns[name] for name in draw.sample(list(columns), len(columns))}


def with_csv(columns, delimiter, draw):
    text, quoting = io.StringIO(), draw.choice([csv.QUOTE_MINIMAL, csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    writer = csv.writer(text, delimiter=delimiter, quoting=quoting)
    writer.writerows([list(columns), *zip(*columns.values(), strict=True)])
    return text.getvalue()


def with_pandas(columns, delimiter, draw):
    import pandas as pd

    return pd.DataFrame(columns).to_csv(index=False, sep=delimiter)


def with_polars(columns, delimiter, draw):
    import polars as pl

    return pl.DataFrame(columns).write_csv(separator=delimiter)


@pytest.mark.parametrize("write", [with_csv, with_pandas, with_polars])
def test_realistic_texts_are_read_back_exactly(tmp_path, monkeypatch, write):
    for seed in range(120):
        draw = random.Random(seed)
        columns, delimiter = table(draw), draw.choice(",,,\t;")
        monkeypatch.setattr("tercet.tables.delimited.BLOCK", draw.choice([1, 300, 1 << 20]))
        content = write(columns, delimiter, draw)
        (path := tmp_path / "table.csv").write_bytes(content.encode())
        read = read_table(path)
        assert {name: read.column(name).to_pylist() for name in read.columns} == columns, seed
        oracle = csv.reader(io.StringIO(content, newline=""), delimiter=delimiter)
        assert (read.lines.tolist(), read.warnings) == ([oracle.line_num + 1 for _ in oracle][:-1], []), seed


@pytest.mark.parametrize("block", [1, 1 << 20])
def test_short_and_padded_rows_keep_their_places(tmp_path, monkeypatch, block):
    monkeypatch.setattr("tercet.tables.delimited.BLOCK", block)
    (path := tmp_path / "table.csv").write_text('id,text,label\n1,"a\nb",x\n\n2,"c,\nd"\n  \n3,e,y,,\n4\n5,f,z')
    rows = [(int(line), *(column[row].as_py() for column in chunk.cells))
            for chunk in stream_table(path) for row, line in enumerate(chunk.lines)]  # fmt: skip
    assert rows == [
        (2, "1", "a\nb", "x"),
        (5, "2", "c,\nd", ""),
        (8, "3", "e", "y"),
        (9, "4", "", ""),
        (10, "5", "f", "z"),
    ]
    assert "lines 5 and 9: there are fewer cells" in read_table(path).warnings[0]
