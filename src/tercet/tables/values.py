"""Typed values as text."""

import datetime
import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tercet.tables import limits
from tercet.tables.reading import Part, Reading
from tercet.tables.table import TEXT, Table, Values
from tercet.wording import whole_characters

CONTAINERS = (list, tuple, set, frozenset, dict, np.ndarray)
PLAIN = {bool: (bool, np.bool_), int: (int, np.integer), float: (float, np.floating), str: (object,)}


def text_of(value: Any) -> str:
    """A value as the text of a cell. A missing value is empty, and a list or a dict is JSON."""
    if isinstance(value, str):
        return value
    if isinstance(value, CONTAINERS):
        return as_json(value)
    if value is None or type(value).__name__ == "NAType" or value != value:  # NaN, and pandas' own NA and NaT
        return ""
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat().removesuffix("T00:00:00")
    return value.decode("utf-8", "backslashreplace") if isinstance(value, bytes) else str(value)


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=_plain)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return sorted(value, key=str) if isinstance(value, set | frozenset) else text_of(value)


def rows_of(table: Table) -> Iterator[tuple[Any, ...]]:
    """Each row's values as its source held them, or else its texts."""
    return zip(*map(python_values, table.values or table.cells), strict=True)


def python_values(column: Any) -> Sequence[Any]:
    try:
        return column.to_pylist() if hasattr(column, "to_pylist") else column
    except ValueError:  # Python's times have no nanoseconds
        return column.cast(TEXT).to_pylist()


def typed_part(columns: Sequence[Values], lines: np.ndarray, reading: Reading) -> Part:
    """Columns of Python or Arrow values as a part."""
    limits.check_columns(reading.name, len(columns))
    columns = [one.combine_chunks() if isinstance(one, pa.ChunkedArray) else one for one in columns]
    read = [_texts(column, lines, reading) for column in columns]
    return Part([cells for cells, _ in read], lines, list(columns), [types for _, types in read])


def _texts(column: Any, lines: np.ndarray, reading: Reading) -> tuple[pa.Array, set[type]]:
    """A column as text, and the plain types of its values."""
    if isinstance(column, pa.Array):
        if pa.types.is_dictionary(column.type):
            column = column.dictionary_decode()
        if pa.types.is_floating(column.type):
            return pc.if_else(pc.is_nan(column), "", column.cast(TEXT)).fill_null(""), {float}
        if pa.types.is_integer(column.type):
            return column.cast(TEXT).fill_null(""), {int}
        if column.type in (pa.string(), TEXT, pa.string_view()):
            return column.cast(TEXT).fill_null(""), {str}
    values = python_values(column)
    types = set(map(type, values))
    if any(issubclass(value_type, CONTAINERS) for value_type in types):
        for line, value in zip(lines, values, strict=True):
            limits.check_depth(reading.name, line, limits.depth_of(value))
    if types == {str}:
        texts = list(values)
    else:
        texts = list(map(text_of, values))
        types = {type(value) for value, text in zip(values, texts, strict=True) if text}  # a missing value has none
    try:
        cells = pa.array(texts, TEXT)
    except UnicodeEncodeError:
        cells = pa.array(map(whole_characters, texts), TEXT)
        cut = lines[[text != whole_characters(text) for text in texts]]
        reading.odd(cut, "half of a character, as when an emoji is cut in two, is read as \ufffd.")
    return cells, set(map(_plain_type, types))


def _plain_type(value_type: type) -> type:
    return next(plain for plain, alike in PLAIN.items() if issubclass(value_type, alike))
