"""Typed values as text."""

import datetime
import json
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tercet.tables import limits
from tercet.tables.reading import Part, Reading
from tercet.tables.table import TEXT, Table, Values

CONTAINERS = (list, tuple, set, frozenset, dict, np.ndarray)


def text_of(value: Any) -> str:
    if isinstance(value, str):
        return value
    if is_missing(value):
        return ""
    if isinstance(value, CONTAINERS):
        return as_json(value)
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat().removesuffix("T00:00:00")
    return value.decode("utf-8", "backslashreplace") if isinstance(value, bytes) else str(value)


def is_missing(value: Any) -> bool:
    if isinstance(value, float | np.floating):
        return math.isnan(value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")  # pandas' own, without importing it


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=_plain)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return sorted(value, key=str) if isinstance(value, set | frozenset) else text_of(value)


def rows_of(table: Table) -> Iterator[tuple[Any, ...]]:
    """Each row's values as its source held them, or else its texts."""
    columns: Sequence[Any] = table.values or table.cells
    return zip(*(one.to_pylist() if hasattr(one, "to_pylist") else one for one in columns), strict=True)


def typed_part(columns: Sequence[Values], lines: np.ndarray, reading: Reading) -> Part:
    """Columns of Python or Arrow values as a part."""
    limits.check_columns(reading.name, len(columns))
    read = [
        _from_arrow(one, lines, reading) if isinstance(one, pa.Array) else _from_python(one, lines, reading)
        for one in columns
    ]
    return Part([cells for cells, _ in read], lines, list(columns), [types for _, types in read])


def _from_arrow(column: pa.Array, lines: np.ndarray, reading: Reading) -> tuple[pa.Array, set[type]]:
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if pa.types.is_integer(column.type):
        return column.cast(TEXT).fill_null(""), {int}
    if pa.types.is_floating(column.type):
        return pc.if_else(pc.is_nan(column), "", column.cast(TEXT)).fill_null(""), {float}
    if column.type in (pa.string(), pa.large_string(), pa.string_view()):
        return column.cast(TEXT).fill_null(""), {str}
    return _from_python(column.to_pylist(), lines, reading)


def _from_python(column: Sequence[Any], lines: np.ndarray, reading: Reading) -> tuple[pa.Array, set[type]]:
    types = set(map(type, column))
    if any(issubclass(kind, CONTAINERS) for kind in types):
        for line, value in zip(lines, column, strict=True):
            if _is_deep(value):
                raise limits.too_deep(reading.name, line)
    texts = list(column if types == {str} else map(text_of, column))
    if types != {str}:
        types = {type(value) for value, text in zip(column, texts, strict=True) if text}
    try:
        cells = pa.array(texts, TEXT)
    except UnicodeEncodeError:
        whole = [text.encode("utf-16", "surrogatepass").decode("utf-16", "replace") for text in texts]
        for line in lines[[text != mended for text, mended in zip(texts, whole, strict=True)]]:
            reading.odd(int(line), "half of a character, as when an emoji is cut in two, is read as \ufffd.")
        cells = pa.array(whole, TEXT)
    return cells, set(map(_plain_type, types))


def _plain_type(kind: type) -> type:
    for plain, alike in ((bool, (bool, np.bool_)), (int, (int, np.integer)), (float, (float, np.floating))):
        if issubclass(kind, alike):
            return plain
    return str


def _is_deep(value: Any) -> bool:
    level = [value]
    for _ in range(limits.NESTING + 1):
        containers = [item for item in level if isinstance(item, list | tuple | dict)]
        if not containers:
            return False
        level = [item for one in containers for item in (one.values() if isinstance(one, dict) else one)]
    return True
