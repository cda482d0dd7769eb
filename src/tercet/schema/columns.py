"""Column specs: a name, a 1-based position, a path into JSON, or several of those joined by `+`."""

import re
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from tercet.errors import TercetError, suggest
from tercet.recipe.settings import TaskSettings
from tercet.schema.column_statistics import column_statistics
from tercet.schema.infer import choose_label
from tercet.schema.labels import LABEL_TYPES
from tercet.schema.names import is_own, picked_label
from tercet.schema.nested import EVERY_KEY, column_of, has_path, root_of, unfolded
from tercet.schema.texts import choose_texts, text_candidates
from tercet.schema.tools import tool_of
from tercet.tables import Table
from tercet.tables.table import TEXT
from tercet.wording import quoted

UNUSED_NAMED = 100  # the most columns that one note lists
UNFOLDED_ROWS = 200  # the first rows, in which the unused columns within JSON are looked for


def _find(table: Table, spec: str, positions: bool, any_path: bool) -> list[str] | None:
    """The names that a spec stands for. A real name wins, also one with a `+` in it.

    With `any_path`, a path counts though it leads to nothing, as it may in one chunk of a table.
    """
    if spec in table.columns:
        return [spec]
    folded = " ".join(spec.split()).casefold()
    alike = [name for name in table.columns if name.casefold() == folded]
    if len(alike) == 1:
        return alike
    if positions and spec.isascii() and spec.isdigit() and 1 <= int(spec) <= len(table.columns):
        return [table.columns[int(spec) - 1]]
    if "+" in spec:
        return None
    is_path = root_of(table, spec) if any_path else has_path(table, spec)
    return [spec] if is_path else None


def _parts(table: Table, spec: str, positions: bool = True, any_path: bool = False) -> tuple[list[str], str | None]:
    """The columns of a spec, and its first part that is no column."""
    pieces = spec.split("+")
    names: list[str] = []
    reach = 1 + max(name.count("+") for name in table.columns)
    while pieces:
        for end in range(min(reach, len(pieces)), 0, -1):
            if found := _find(table, "+".join(pieces[:end]), positions, any_path):
                names = names + found
                pieces = pieces[end:]
                break
        else:
            return names, pieces[0]
    return names, None


def column_names(table: Table, spec: str, any_path: bool = False) -> list[str]:
    names, missing = _parts(table, spec, any_path=any_path)
    if missing is not None:
        known = [column.name for column in column_statistics(table)]
        raise TercetError(f"{table.name} has no column {missing!r}. {suggest(missing, known)}")
    return names


def all_names(table: Table, specs: list[str]) -> list[str]:
    return [name for spec in specs for name in column_names(table, spec)]


def named_among(table: Table, specs: list[str]) -> list[str]:
    """As `all_names`, but a spec that is no column is passed over."""
    return [name for spec in specs for name in _parts(table, spec)[0]]


def resolve(table: Table, spec: str) -> str:
    """The spec with the table's own names in it."""
    return "+".join(column_names(table, spec))


def has_columns(table: Table, specs: list[str]) -> bool:
    """Whether the table has these columns by name. A run's column `2` is not any table's second."""
    return all(_parts(table, spec, positions=False)[1] is None for spec in specs)


def in_header(table: Table, specs: list[str]) -> bool:
    """Whether the table itself names these columns, so that the names are more than positions."""
    places = (table.columns.index(root_of(table, name) or name) for name in all_names(table, specs))
    return table.headers is not None and all(table.headers[place].strip() for place in places)


def label_and_type(table: Table, spec: str) -> tuple[str, str | None]:
    """Part `COL:KIND`."""
    column, colon, task_type = spec.rpartition(":")
    if not colon or _parts(table, spec)[1] is None:
        return resolve(table, spec), None
    if task_type not in LABEL_TYPES and _parts(table, column)[1] is None:
        raise TercetError(f"{task_type!r} is not a kind of task. {suggest(task_type, LABEL_TYPES)}")
    return resolve(table, column if task_type in LABEL_TYPES else spec), task_type


def text_columns(table: Table, specs: list[str], on_lines: bool = False) -> list[pa.ChunkedArray]:
    """One column for each spec. Joined parts are parted by a line break, and blank ones leave no trace.

    With `on_lines`, the line breaks within each part but the last become spaces, so that the parts can be found again.
    """
    columns = []
    for spec in specs:
        parts = [column_of(table, name) for name in column_names(table, spec, any_path=True)]
        if on_lines:
            parts[:-1] = [pc.replace_substring(part, "\n", " ") for part in parts[:-1]]
        text, *others = parts
        for other in others:
            both = pc.binary_join_element_wise(text, other, pa.scalar("\n", TEXT))
            text = pc.if_else(pc.equal(text, ""), other, pc.if_else(pc.equal(other, ""), text, both))
        columns.append(text)
    return columns


def choose_columns(table: Table, settings: TaskSettings) -> tuple[list[str], list[tuple[str, str | None]], list[str]]:
    """A training table's texts, its labels with the types asked for, and notes. What is not given is worked out."""
    if len(settings.text) > 2:
        raise TercetError("A task reads one text or a pair, so give --text once or twice. --text A+B joins columns.")
    text = [resolve(table, spec) for spec in settings.text]
    labels = [label_and_type(table, spec) for spec in settings.label or filter(None, [picked_label(table.columns)])]
    label_names = all_names(table, [spec for spec, _ in labels])
    group = column_names(table, settings.group) if settings.group else []
    if settings.time:  # it may end in the order of its dates
        group += [settings.time, settings.time.rpartition(":")[0]]
    if settings.row_weight:
        group += column_names(table, settings.row_weight)
    if both := [name for name in all_names(table, text) if name in label_names]:
        raise TercetError(f"{quoted(both)} of {table.name} cannot be both the text and the label.")
    every = [] if text and labels else column_statistics(table)
    features = [name for spec in settings.features or () for name in (spec, spec.rpartition(":")[0])]
    if both := [name for name in named_among(table, features) if name in label_names]:
        raise TercetError(f"{quoted(both)} of {table.name} cannot be both a feature and the label.")
    columns = [column for column in every if column.name not in [*label_names, *named_among(table, features)]]
    notes: list[str] = []
    if not text:
        label_columns = [column for column in every if column.name in label_names]
        text, notes = choose_texts(columns, table.name, label_columns if labels else None)
    if not labels:
        texts = [column for column in columns if column.name in all_names(table, text)]
        others = [column for column in columns if column not in texts and column.name not in group]
        label, more = choose_label(others, texts, table)
        labels = [(label, None)]
        notes = notes + more
    return text, labels, notes


def unused_columns(table: Table, specs: list[str]) -> list[str]:
    """A note that names the table's columns, and the paths beside any that are read, that no spec stands for."""
    used = set(named_among(table, specs))
    roots = {root_of(table, name) for name in used}
    tool = tool_of(table)
    unused = []
    for name in table.columns:
        if name not in roots:
            unused.append(name)
        elif name not in used:
            paths = [name + path for path in unfolded(table.column(name)[:UNFOLDED_ROWS])]
            unused += [path for path in paths if not (tool and re.fullmatch(tool.bookkeeping, path))]
    maps = tuple(name.removesuffix("*") for name in used if name.endswith(EVERY_KEY))
    unused = [name for name in unused if name not in used and not name.startswith(maps) and not is_own(name)]
    return [f"Not used from {table.name}: {quoted(unused, UNUSED_NAMED)}."] if unused else []


def likely_texts(table: Table) -> list[str]:
    """The columns that look like texts, where no name helps."""
    return (
        table.columns
        if len(table.columns) == 1
        else [column.name for column in text_candidates(column_statistics(table))]
    )


def with_column(table: Table, name: str) -> Table:
    """The table, with an empty column of that name if it has none."""
    if _parts(table, name)[1] is None:
        return table
    empty = pa.chunked_array([pa.repeat(pa.scalar("", TEXT), len(table))])
    headers = table.headers and [*table.headers, name]
    return replace(table, columns=[*table.columns, name], headers=headers, cells=[*table.cells, empty])
