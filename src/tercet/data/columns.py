"""Column specs: a name, a 1-based position, or several of those joined by `+`."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tercet.data.cells import Cells, label_key
from tercet.data.infer import text_candidates
from tercet.data.kinds import KINDS
from tercet.data.profile import FLAGS, profile
from tercet.data.tables import Table
from tercet.data.tables.table import TEXT
from tercet.data.wording import quoted, shortened
from tercet.errors import TercetError, suggest


def _find(table: Table, spec: str, positions: bool = True) -> list[str] | None:
    """The names that a spec stands for. A real name wins, also one with a `+` in it."""
    if spec in table.columns:
        return [spec]
    if len(alike := [name for name in table.columns if name.casefold() == " ".join(spec.split()).casefold()]) == 1:
        return alike
    if positions and spec.isascii() and spec.isdigit() and 1 <= int(spec) <= len(table.columns):
        return [table.columns[int(spec) - 1]]
    return None


def _parts(table: Table, spec: str, positions: bool = True) -> tuple[list[str], str | None]:
    """The columns of a spec, and its first part that is no column."""
    pieces, names = spec.split("+"), []
    reach = 1 + max(name.count("+") for name in table.columns)
    while pieces:
        for end in range(min(reach, len(pieces)), 0, -1):
            if found := _find(table, "+".join(pieces[:end]), positions):
                names, pieces = names + found, pieces[end:]
                break
        else:
            return names, pieces[0]
    return names, None


def column_names(table: Table, spec: str) -> list[str]:
    names, missing = _parts(table, spec)
    if missing is not None:
        raise TercetError(f"{table.name} has no column {missing!r}. {suggest(missing, table.columns)}")
    return names


def resolve(table: Table, spec: str) -> str:
    """The spec with the table's own names in it."""
    return "+".join(column_names(table, spec))


def has_columns(table: Table, specs: list[str]) -> bool:
    """Whether the table has these columns by name. A run's column `2` is not any table's second."""
    return all(_parts(table, spec, positions=False)[1] is None for spec in specs)


def label_and_kind(table: Table, spec: str) -> tuple[str, str | None]:
    """Part `COL:KIND`."""
    column, colon, kind = spec.rpartition(":")
    if not colon or _parts(table, spec)[1] is None:
        return resolve(table, spec), None
    if kind not in KINDS and _parts(table, column)[1] is None:
        raise TercetError(f"{kind!r} is not a kind of task. {suggest(kind, KINDS)}")
    return resolve(table, column if kind in KINDS else spec), kind


def text_columns(table: Table, specs: list[str]) -> list[pa.ChunkedArray]:
    """One column for each spec. Joined parts are parted by a line break, and blank ones leave no trace."""
    columns = []
    for spec in specs:
        text, *others = (table.column(name) for name in column_names(table, spec))
        for other in others:
            both = pc.binary_join_element_wise(text, other, pa.scalar("\n", TEXT))
            text = pc.if_else(pc.equal(text, ""), other, pc.if_else(pc.equal(other, ""), text, both))
        columns.append(text)
    return columns


def label_column(table: Table, spec: str) -> pa.ChunkedArray:
    """A label's cells. Several 0/1 columns become one column of JSON lists of their names."""
    names = column_names(table, spec)
    if len(names) == 1:
        return table.column(names[0])
    flags, filled = zip(*(_flags(table, name) for name in names), strict=True)
    packed = np.ascontiguousarray(np.packbits(np.stack(flags, axis=1), axis=1))
    _, first, index = np.unique(packed.view(f"V{packed.shape[1]}")[:, 0], return_index=True, return_inverse=True)
    lists = [json.dumps([name for name, flag in zip(names, flags, strict=True) if flag[row]]) for row in first]
    return pa.chunked_array([pa.array([*lists, ""], TEXT).take(np.where(np.any(filled, axis=0), index, len(lists)))])


def _flags(table: Table, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Which rows of a 0/1 column are set, and which are not blank."""
    cells = Cells.of(table.column(name))
    keys = [label_key(value) for value in cells.values[:100].to_pylist()]
    for position, key in enumerate(keys):
        if key and key not in FLAGS:
            raise TercetError(
                f"{table.name}, line {table.lines[(cells.index == position).argmax()]}: {name!r} holds"
                f" {shortened(cells.values[position].as_py())!r}, but label columns joined by + must hold 0 or 1."
                " For separate tasks, repeat --label."
            )
    return np.array([FLAGS.get(key, False) for key in keys])[cells.index], np.array(keys, bool)[cells.index]


def find_texts(table: Table, trained: list[str], given: list[str]) -> tuple[list[str], list[str]]:
    """A new table's text columns for a task that was trained on `trained`, and notes."""
    wanted = "a pair of texts, so give --text twice" if len(trained) == 2 else "one text, so give --text once"
    if given:
        if len(given) != len(trained):
            raise TercetError(f"The task reads {wanted}.")
        return [resolve(table, spec) for spec in given], []
    known = has_columns(table, trained)
    if known and (table.headers is not None or not len(table)):
        return [resolve(table, spec) for spec in trained], []
    names = [column.name for column in text_candidates(profile(table))]
    if len(table.columns) == len(trained) and len(names) < len(trained):
        names = table.columns
    if known and len(names) != len(trained):  # with no header, a name is only a position, so the values come first
        return [resolve(table, spec) for spec in trained], []
    if len(names) != len(trained):
        raise TercetError(
            f"{table.name} lacks the text of training, {quoted(trained)}, and its own is not plain."
            f" The task reads {wanted}. The columns are {quoted(table.columns)}."
        )
    if len(names) == 2 and any(a.casefold() == b.casefold() for a, b in zip(names[::-1], trained, strict=True)):
        names = names[::-1]  # the text that kept its name keeps its place
    return names, [] if names == trained else [f"{table.name}: reading {quoted(names)} in place of {quoted(trained)}."]
