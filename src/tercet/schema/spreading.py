"""Spreading a row that holds lists of queries and answers into a pair for each.

A column or a path gives `Items`: its values, each with the list entries that it lies within. Two values belong together
if they lie within the same entry of the innermost list that their paths share. That is the row, if they share no other.
So each of SQuAD's `paragraphs[].qas[].question` meets only its own `paragraphs[].context`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tercet.errors import TercetError
from tercet.schema.cells import matches, parsed
from tercet.schema.columns import column_names, text_columns
from tercet.schema.nested import STEP, column_of, root_of
from tercet.tables import Table, limits
from tercet.tables.table import TEXT, is_blank
from tercet.tables.values import text_of
from tercet.wording import whole_characters

ROW = ""  # the outermost list, which is the table
EITHER = "|"  # in a spec, between columns that each hold a query, or each an answer
# For each list, from the outermost in: the number of the entry that each value lies within, counted over the table.
Within = dict[str, np.ndarray]


@dataclass
class Items:
    """The values of a column, in the table's order. A row or an entry that has none has one that is blank."""

    texts: pa.Array
    within: Within

    def take(self, index: np.ndarray) -> "Items":
        return Items(self.texts.take(index), _taken(self.within, index))


@dataclass
class Spread:
    """A table's pairs. A row that has no whole pair has one with a blank side."""

    queries: pa.Array
    answers: pa.Array
    within: Within

    @property
    def rows(self) -> np.ndarray:
        """Each pair's row in the table."""
        return self.within[ROW]


def alternatives(table: Table, spec: str) -> list[str]:
    """The specs that `a|b` stands for. A real name wins, also one with a `|` in it."""
    if any(EITHER in name and name in spec for name in table.columns):
        return [spec]
    return spec.split(EITHER)


def spread(table: Table, query: str, answer: str) -> Spread:
    """Pair each query of a table with each of its answers.

    Args:
        table: A whole table.
        query: The spec of the queries. It may name several columns, as in `question|other_wordings`.
        answer: The same for the answers.

    Returns:
        The pairs, row by row.
    """
    every_answer = [items(table, spec) for spec in alternatives(table, answer)]
    parts = []
    for spec in alternatives(table, query):
        queries = items(table, spec)
        for answers in every_answer:
            _refuse_parallel_lists(table, queries, answers)
            queries_of_pairs, answers_of_pairs = _crossed(table, queries, answers)
            within = queries_of_pairs.within | answers_of_pairs.within
            parts.append(Spread(queries_of_pairs.texts, answers_of_pairs.texts, within))

    shared = [name for name in parts[0].within if all(name in part.within for part in parts)]
    within = {name: np.concatenate([part.within[name] for part in parts]) for name in shared}
    query_texts = pa.concat_arrays([part.queries for part in parts])
    answer_texts = pa.concat_arrays([part.answers for part in parts])

    rows = within[ROW]
    whole = ~is_blank(query_texts) & ~is_blank(answer_texts)
    first_of_row = np.unique(rows, return_index=True)[1]
    of_pairless_rows = first_of_row[np.bincount(rows, whole) == 0]
    kept = np.concatenate([np.flatnonzero(whole), of_pairless_rows])
    kept = kept[np.argsort(rows[kept], kind="stable")]
    return Spread(query_texts.take(kept), answer_texts.take(kept), _taken(within, kept))


def items(table: Table, spec: str, scalars: tuple[type, ...] = (str,)) -> Items:
    """Read a column, a path, or several of those joined by `+`.

    Args:
        table: A whole table.
        spec: What to read.
        scalars: What a cell's list must hold to be spread. An answer may well be `[1, 2, 3]`.

    Returns:
        Its values.
    """
    first, *others = (_column_items(table, name, scalars) for name in column_names(table, spec, any_path=True))
    for other in others:
        first, other = _crossed(table, first, other)
        cells = [pa.chunked_array([first.texts]), pa.chunked_array([other.texts])]
        fields = Table(table.name, None, ["a", "b"], None, cells, table.lines[first.within[ROW]])
        (joined,) = text_columns(fields, ["a+b"])
        first = Items(joined.combine_chunks(), first.within | other.within)
    return first


def whole_cells(table: Table, spec: str) -> Items:
    """Read a spec as one value a row, whatever lists it holds."""
    (texts,) = text_columns(table, [spec])
    return Items(texts.combine_chunks(), {ROW: np.arange(len(table))})


def beside(within: Within, other: Items) -> tuple[np.ndarray, np.ndarray]:
    """Find which of another column's values belong with each of some values.

    Args:
        within: Where those values lie.
        other: The other column.

    Returns:
        For each of them, the place of the first such value in `other`, and how many follow from there.
    """
    innermost = [name for name in other.within if name in within][-1]
    starts = np.searchsorted(other.within[innermost], within[innermost])
    return starts, np.searchsorted(other.within[innermost], within[innermost], "right") - starts


def one_for_each(table: Table, pairs: Spread, answer: str, spec: str) -> pa.Array:
    """Read a column that has a value for each pair. A list of values follows the list of answers, entry by entry.

    Args:
        table: A whole table.
        pairs: Its pairs.
        answer: The spec of their answers.
        spec: The column.

    Returns:
        Each pair's value, as text.
    """
    values = items(table, spec, (str, int, float))
    starts, counts = beside(pairs.within, values)
    if (counts == 1).all():
        return values.texts.take(starts)
    answers = items(table, alternatives(table, answer)[0])
    own_list = list(answers.within)[-1]
    uneven = np.bincount(answers.within[ROW]) != np.bincount(values.within[ROW])
    if uneven.any() or own_list not in pairs.within:
        line = table.lines[uneven.argmax()]
        raise TercetError(
            f"{table.name}, line {line}: {spec!r} does not have one value for each {answer!r}. Give it one."
        )
    return values.texts.take(pairs.within[own_list])


def _column_items(table: Table, name: str, scalars: tuple[type, ...]) -> Items:
    within = {ROW: np.arange(len(table))}
    root = root_of(table, name) or name
    steps = STEP.findall(name[len(root) :])
    if not all(step == "[]" or step.startswith(".") for step in steps):  # a chat's turns are one text
        return Items(column_of(table, name).combine_chunks(), within)
    cells = table.column(root).combine_chunks()
    if not steps and not matches(cells, r"^\[").any():
        return Items(cells, within)

    values: list[Any] = cells.to_pylist()
    values = list(map(parsed, values)) if steps else [_as_list(cell, scalars) for cell in values]
    path = root
    for step in steps:
        path += step
        if step == "[]":
            values = _entries([value if isinstance(value, list) else [] for value in values], path, within)
        else:
            values = [value.get(step[1:]) if isinstance(value, dict) else None for value in values]
    values = _entries([value if isinstance(value, list) else [value] for value in values], f"{name}[]", within)

    for row, value in zip(within[ROW], values, strict=True):
        if isinstance(value, dict):
            raise TercetError(
                f"{table.name}, line {table.lines[row]}: {name!r} holds objects, with the keys {', '.join(value)}."
                f" Name the key of their text, as in --text '{name.removesuffix('[]')}[].text'."
            )
    return Items(pa.array([whole_characters(text_of(value)) for value in values], TEXT), within)


def _as_list(cell: str, scalars: tuple[type, ...]) -> list[Any] | str:
    """The list that a cell spells out, or else the cell."""
    value = parsed(cell) if cell.startswith("[") else None
    if isinstance(value, list) and all(entry is None or isinstance(entry, (dict, *scalars)) for entry in value):
        return value
    return cell


def _entries(lists: Sequence[list[Any]], name: str, within: Within) -> list[Any]:
    """The entries of all the lists, with `within` brought up to date. An empty list has one, which is None."""
    counts = [len(entries) or 1 for entries in lists]
    for outer in within:
        within[outer] = within[outer].repeat(counts)
    within[name] = np.arange(sum(counts))
    return [entry for entries in lists for entry in entries or [None]]


def _crossed(table: Table, left: Items, right: Items) -> tuple[Items, Items]:
    """Both columns, repeated so that each value stands beside each of the other's that belong with it."""
    starts, counts = beside(left.within, right)
    left_sizes = np.asarray(pc.binary_length(left.texts))
    right_ends = np.concatenate([[0], np.cumsum(pc.binary_length(right.texts))])
    size = counts @ (left_sizes + limits.ROW_COST) + (right_ends[starts + counts] - right_ends[starts]).sum()
    limits.check_unpacked(table.name, sum(column.nbytes for column in table.cells), int(size))

    firsts = np.cumsum(counts) - counts
    right_places = np.arange(counts.sum()) + (starts - firsts).repeat(counts)
    return left.take(np.arange(len(counts)).repeat(counts)), right.take(right_places)


def _refuse_parallel_lists(table: Table, queries: Items, answers: Items) -> None:
    """Lists that are always as long as each other may be pairs already, and crossing them would teach wrong ones."""
    _, counts = beside(queries.within, answers)
    shared = [name for name in answers.within if name in queries.within][-1]
    if counts.max() > 1 and np.array_equal(queries.within[shared], answers.within[shared]):
        raise TercetError(
            f"Every row of {table.name} has as many queries as answers, as on line"
            f" {table.lines[queries.within[ROW][counts.argmax()]]}. It is not clear whether each answer serves all the"
            " row's queries, or only the one in its place. Save one query a row."
        )


def _taken(within: Within, index: np.ndarray) -> Within:
    return {name: entries[index] for name, entries in within.items()}
