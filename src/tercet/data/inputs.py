"""Texts that are handed to a model from Python."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from tercet.errors import TercetError
from tercet.wording import whole_characters


def as_columns(texts: Any, width: int, trained: list[str]) -> tuple[list[list[str]], np.ndarray]:
    """The rows that have text, as `width` columns, and which of the given rows those are.

    `texts` holds strings, or pairs of them. It may also be a data frame or a list of dicts with the `trained` columns.
    """
    wanted = "a list of texts" if width == 1 else "a list of pairs, such as [(first, second)]"
    if isinstance(texts, str | bytes | os.PathLike) or not hasattr(texts, "__iter__"):
        raise TercetError(f"Give {wanted}, not one {type(texts).__name__}.")
    rows = texts if _is_table(texts) else texts.to_pylist() if hasattr(texts, "to_pylist") else list(texts)
    if _is_table(rows) or (rows and isinstance(rows[0], Mapping)):
        rows = _table_rows(rows, trained or ["text"])

    kept, filled = [], np.zeros(len(rows), bool)
    for number, row in enumerate(rows):
        cells = list(row) if isinstance(row, tuple | list | np.ndarray) else [row] * (width if is_missing(row) else 1)
        if len(cells) != width:
            raise TercetError(f"This task takes {wanted}, and row {number + 1} has {len(cells)} text(s).")
        cells = [whole_characters(cell) if isinstance(cell, str) else _as_text(cell, number) for cell in cells]
        if all(cell.strip() for cell in cells):
            filled[number] = True
            kept.append(cells)
    return [[row[side] for row in kept] for side in range(width)], filled


def _is_table(texts: Any) -> bool:
    return isinstance(texts, Mapping) or hasattr(type(texts), "columns") or hasattr(type(texts), "column_names")


def _table_rows(source: Any, trained: list[str]) -> list[tuple[str, ...]]:
    from tercet.schema.columns import find_texts, text_columns
    from tercet.tables import read_table

    table = read_table(source)
    columns = text_columns(table, find_texts(table, trained, [])[0])
    count = len(next(iter(source.values()))) if isinstance(source, Mapping) else len(source)
    rows = [("",) * len(columns)] * count  # a table leaves out its wholly empty rows
    for line, row in zip(table.lines, zip(*(column.to_pylist() for column in columns), strict=True), strict=True):
        rows[line - 1] = row
    return rows


def is_missing(cell: Any) -> bool:
    return cell is None or type(cell).__name__ == "NAType" or (isinstance(cell, float | np.floating) and cell != cell)


def _as_text(cell: Any, number: int) -> str:
    if is_missing(cell):
        return ""
    if isinstance(cell, int | float | np.number):
        return str(cell)
    raise TercetError(f"Row {number + 1} holds a {type(cell).__name__}, where a text should be.")
