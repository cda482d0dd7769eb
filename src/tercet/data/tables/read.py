"""Any source as a table."""

import csv
import gzip
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from tercet.data.tables.table import TEXT, Table, unique_names
from tercet.recipe.settings import ReadSettings


def read_table(source: Any, options: ReadSettings | None = None, *, expect: Sequence[str] = ()) -> Table:
    """The whole table."""
    path, types = None, {}
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8-sig", newline="") as file:
            delimiter = "\t" if "\t" in file.readline() else ","
            file.seek(0)
            headers, *rows = [row for row in csv.reader(file, delimiter=delimiter) if any(row)]
    else:
        headers = list(source[0])
        types = {key: type(value) for key, value in source[0].items() if type(value) in (int, float, bool)}
        rows = [[_text(row.get(key)) for key in headers] for row in source]
    cells = [pa.chunked_array([[row[i] if i < len(row) else "" for row in rows]], TEXT) for i in range(len(headers))]
    lines = np.arange(len(rows)) + (2 if path else 1)
    return Table(str(source) if path else "the list", path, unique_names(headers), headers, cells, lines, types)


def _text(value: Any) -> str:
    return "" if value is None else json.dumps(value) if isinstance(value, list) else str(value)


def stream_table(source: Any, options: ReadSettings | None = None, *, expect: Sequence[str] = ()) -> Iterator[Table]:
    """The table in chunks."""
    yield read_table(source, options, expect=expect)
