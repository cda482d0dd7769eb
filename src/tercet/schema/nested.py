"""Columns within a column of JSON: `data.text`, or `annotations[].result[].value.choices`.

The table keeps its own cells, so that it is hashed and written back as it came. A path is followed on demand.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from tercet.schema.cells import is_flag_map, parsed
from tercet.tables import Table
from tercet.tables.table import TEXT
from tercet.tables.values import text_of
from tercet.wording import whole_characters

STEP = re.compile(r"\.[^.\[]+|\[[^\]]*\]")  # a key; every item of a list; or those that answer one question
DEPTH, PATHS = 8, 200
# Labelling tools keep a list of annotations for each text. These keys say whose one is, and what it answers.
ANNOTATOR, QUESTION = ("completed_by", "user", "annotator"), "from_name"
WITHDRAWN = ("was_cancelled", "skipped")
OFFSETS = {"start", "start_offset"}  # of a span within the text, which says nothing of the whole


def root_of(table: Table, name: str) -> str | None:
    """The table's own column that a name stands for, or that a path starts in."""
    if name in table.columns:
        return name
    roots = (column for column in table.columns if name.startswith(column) and not STEP.sub("", name[len(column) :]))
    return max(roots, key=len, default=None)


def short_name(path: str) -> str:
    """The question that it answers, or else its last key."""
    steps = [step.strip(".[]") for step in sorted(STEP.findall(path), key=lambda step: step[0] == "[" and step != "[]")]
    return [*filter(None, steps)][-1]


def column_of(table: Table, name: str) -> pa.ChunkedArray:
    root = root_of(table, name) or name
    return table.column(root) if root == name else follow(table.column(root), name[len(root) :])


def has_path(table: Table, name: str) -> bool:
    """Whether any row has a value there."""
    if not (root := root_of(table, name)) or root == name:
        return False
    steps = STEP.findall(name[len(root) :])
    return any(_leaves(parsed(cell.as_py()), steps) for cell in table.column(root))


def follow(cells: pa.ChunkedArray, path: str) -> pa.ChunkedArray:
    steps = STEP.findall(path)
    return pa.chunked_array([_column(map(parsed, chunk.to_pylist()), steps) for chunk in cells.chunks], TEXT)


def unfolded(cells: pa.ChunkedArray) -> dict[str, pa.ChunkedArray]:
    """Every column within these cells, by its path."""
    values = list(map(parsed, cells.to_pylist()))
    questions: dict[str, set[str]] = defaultdict(set)
    for value in values:
        for path in _paths(value, ""):
            questions[re.sub(r"\[[^\]]+\]", "[]", path)].add(path)
    # A question is named only where several have answers of one form.
    paths = [path for plain, named in questions.items() for path in (sorted(named) if len(named) > 1 else [plain])]
    return {path: pa.chunked_array([_column(values, STEP.findall(path))]) for path in paths[:PATHS]}


def _paths(value: Any, path: str, depth: int = 0) -> Iterator[str]:
    if isinstance(value, dict) and not is_flag_map(value):
        for key, item in value.items() if depth < DEPTH and not OFFSETS & value.keys() else ():
            yield from _paths(item, f"{path}.{key}", depth + 1) if STEP.fullmatch(f".{key}") else ()
    elif isinstance(value, list) and value and isinstance(value[0], dict):
        for item in value:
            question = item.get(QUESTION, "") if isinstance(item, dict) else ""
            yield from _paths(item, f"{path}[{question}]", depth + 1)
    elif isinstance(value, dict) and (path.endswith("]") or not path or path.endswith(".value")):
        yield from (f"{path}.{key}" for key in value)
    elif path and value not in (None, [], ""):
        yield path


def _column(values: Any, steps: list[str]) -> pa.Array:
    answers = (_agreed(value, steps) for value in values)
    return pa.array([whole_characters(text_of(one[0] if len(one) == 1 else one or None)) for one in answers], TEXT)


def _agreed(value: Any, steps: list[str]) -> list[Any]:
    """What most annotators say. Where they tie, there is no answer."""
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        return _leaves(value, steps)
    said: dict[str, list[Any]] = defaultdict(list)
    for place, item in enumerate([item for item in value if item.get("ground_truth")] or value):
        who = place if "result" in item else next((item[key] for key in ANNOTATOR if key in item), "")
        said[str(who)] += _leaves([item], steps)
    answers = [list({text_of(leaf): leaf for leaf in leaves}.values()) for leaves in said.values() if leaves]
    keys = [frozenset(map(text_of, answer)) for answer in answers]
    top = Counter(keys).most_common(2)
    return answers[keys.index(top[0][0])] if len(top) == 1 or (top and top[0][1] > top[1][1]) else []


def _leaves(value: Any, steps: list[str], within_list: bool = False) -> list[Any]:
    if not steps:
        if not (within_list and isinstance(value, list)):
            return [] if value is None else [value]
        return [" > ".join(map(str, item)) if isinstance(item, list) else item for item in value]  # a taxonomy's branch
    step, *rest = steps
    if step.startswith("."):
        return _leaves(value.get(step[1:]), rest, within_list) if isinstance(value, dict) else []
    items = (item for item in (value if isinstance(value, list) else ()) if isinstance(item, dict))
    kept = (item for item in items if not any(map(item.get, WITHDRAWN)) and step[1:-1] in ("", item.get(QUESTION)))
    return [leaf for item in kept for leaf in _leaves(item, rest, True)]
