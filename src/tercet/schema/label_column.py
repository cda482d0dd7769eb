"""A table's label as one column of cells, however many columns hold it."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tercet.errors import TercetError
from tercet.schema.cells import Cells, as_list, flagged, label_key, matches, parsed
from tercet.schema.column_statistics import FLAGS, OBJECT
from tercet.schema.columns import column_names
from tercet.schema.labels import MULTILABEL, VOTES
from tercet.schema.names import is_like_votes
from tercet.schema.nested import EVERY_KEY, column_of, unfolded
from tercet.schema.tools import ballots, cast_votes, tool_of
from tercet.schema.vote_shares import has_votes
from tercet.schema.votes import Voting, repeat_labels, winners
from tercet.tables import Table
from tercet.tables.table import TEXT, is_blank
from tercet.wording import quoted, shortened

EMPTY_SLOT = {"", "none", "null", "na", "n/a", "nan", "-"}
ONE_HOT = 0.9  # the share of lists with a single 1, from which they mark a class by its position


def label_column(
    table: Table, spec: str, voting: Voting | None = None, notes: list[str] | None = None
) -> pa.ChunkedArray:
    """The label `spec` of a table, blank in each row that has none. Several columns become one of JSON lists.

    `voting` is the task's, if its type is known. What the user should be told is added to `notes`.
    """
    names = column_names(table, spec)
    column = _single(table, names[0], voting) if len(names) == 1 else _joined(table, names)
    if notes is not None and (tool := tool_of(table)) and tool.labels:
        notes.append(
            f"{table.name} is {tool.name}'s export: skipped or rejected work is left out,"
            " and a tied vote gives no label."
        )
    if len(names) == 1 and (votes := _as_votes(column, spec, voting)):
        column = winners(votes, voting)
        if notes is not None and voting is Voting.MEAN:
            notes.append(f"{spec!r} lists several scores, so their mean is a row's score.")
        elif notes is not None:
            notes.append(
                f"{spec!r} lists votes, so the commonest is a row's label, and a row with a tie is skipped."
                f" If they are a row's several labels, give --label '{spec}:{MULTILABEL}'."
                f" To learn each class's share of the votes, give --label '{spec}:{VOTES}'."
            )
    if marks := set(map(label_key, table.options.no_label)):
        cells = Cells.of(column)
        marked = np.array([label_key(value) in marks for value in cells.values.to_pylist()])[cells.index]
        column = pc.if_else(marked, "", column)
    return column


def has_label(table: Table, spec: str, voted: bool = False) -> np.ndarray:
    """Which of a table's rows have anything in the label `spec`. `voted` says that it is read as `COL:votes`."""
    if voted:
        return has_votes(table, spec)
    return ~is_blank(label_column(table, spec))


def _single(table: Table, name: str, voting: Voting | None) -> pa.ChunkedArray:
    column = column_of(table, name)
    first = column.filter(pc.greater(pc.binary_length(column), 2))[:200]
    sample = Cells.of(first)
    if len(first) and matches(sample.values, OBJECT).mean() > 0.5 and not sample.partly_judged:
        paths = list(unfolded(first))
        within = quoted(name + path for path in paths)
        remedy = f"Give --label a column within it: {within}." if within else "Name another with --label COL."
        is_flat = paths and all(re.fullmatch(r"\.[^.\[]+", path) for path in paths)
        if is_flat and voting is Voting.MEAN:
            remedy += f" To learn the mean of those scores, give --label '{name}{EVERY_KEY}:regression'."
        elif is_flat:
            remedy += f" If those are annotators' votes, give --label '{name}{EVERY_KEY}'."
            remedy += f" To learn each class's share of votes or its probability, give --label '{name}:{VOTES}'."
        raise TercetError(f"{name!r} of {table.name} holds JSON that is not a list of labels. {remedy}")
    return ballots(table, name, column)


def _as_votes(column: pa.ChunkedArray, name: str, voting: Voting | None) -> Cells | None:
    """The column's cells, if each is a list of several annotators' votes."""
    if voting is Voting.SEVERAL_WIN or not matches(column, r"^\s*(\w+\()?[\[(]").any():
        return None
    cells = Cells.as_written(column)
    if voting is Voting.MEAN or name.endswith(EVERY_KEY):
        return cells
    takes_one = voting is Voting.ONE_WINS
    lists = [as_list(cell) or [] for cell in cells.values.to_pylist()]
    if not all(label_key(item) in ("0", "1", "true", "false") for items in lists for item in items):
        return cells if repeat_labels(cells, takes_one) else None
    # Lists of 0 and 1 repeat them anyway, and are usually a flag for each label.
    lengths = {len(parsed(cell) or ()) for cell in cells.values.to_pylist()}  # with any missing items
    if len(lengths - {0}) > 1:
        return cells if repeat_labels(cells, takes_one) else None
    flags_set = np.array([sum(FLAGS[label_key(item)] for item in items) for items in lists])
    one_hot = cells.counts[flags_set == 1].sum() > ONE_HOT * cells.counts[list(map(bool, lists))].sum()
    return cells if not one_hot and (takes_one or is_like_votes(name)) else None


def _joined(table: Table, names: list[str]) -> pa.ChunkedArray:
    """Join columns of 0 and 1, each named after its label; or slots, each of which holds a label's name or none."""
    columns = [Cells.of(cast_votes(table, name, column_of(table, name))) for name in names]
    values = [column.values.to_pylist() for column in columns]
    keys = [list(map(label_key, own)) for own in values]
    slots = not set().union(*keys) <= {*FLAGS, "", "-1"}
    # Slots must look like the places of one list, and not like separate tasks: `tag1` and `tag2`, or shared labels.
    numbered = len({re.sub(r"\d+$", "", name) for name in names}) == 1
    shared = any(key[:1].isalpha() for key in (set(keys[0]) & set(keys[1])) - {*FLAGS})
    one_list = (numbered or shared) and names[0] != names[1]
    if slots and not one_list:
        name, column, own = next(one for one in zip(names, columns, keys, strict=True) if set(one[2]) - {*FLAGS, ""})
        place = next(place for place, key in enumerate(own) if key and key not in FLAGS)
        raise TercetError(
            f"{table.name}, line {table.lines[(column.index == place).argmax()]}: {name!r} holds"
            f" {shortened(column.values[place].as_py())!r}, but label columns joined by + must hold 0 or 1, or share"
            " their labels. For separate tasks, repeat --label."
        )
    # Each distinct combination of values is worked out once. A row's bytes serve as its key.
    index_type = np.min_scalar_type(max(map(len, keys)))
    rows = np.stack([column.index.astype(index_type) for column in columns], axis=1)
    _, first, index = np.unique(rows.view(f"V{rows[0].nbytes}")[:, 0], return_index=True, return_inverse=True)
    cells = []
    for row in rows[first].tolist():
        found = [own[place] for own, place in zip(keys, row, strict=True)]
        if slots:
            labels = [own[place] for own, place, key in zip(values, row, found, strict=True) if key not in EMPTY_SLOT]
        else:
            labels = [name for name, key in zip(names, found, strict=True) if FLAGS.get(key)]
        # A flag of -1 was not judged, and a row cannot be learnt without it.
        judged = any(found) and (slots or "-1" not in found)
        cells.append(flagged(labels) if judged else "")
    return pa.chunked_array([pa.array(cells, TEXT).take(index)])
