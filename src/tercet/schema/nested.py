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
DEPTH = 8  # how many levels of nesting are searched for columns
PATHS = 200  # the most columns that are found within one column; each takes a pass over the rows
# Labelling tools keep a list of annotations for each text.
ANNOTATOR = ("completed_by", "user", "annotator")  # the keys that say whose an annotation is
QUESTION = "from_name"  # the key that says which question it answers
WITHDRAWN = ("was_cancelled", "skipped")
OFFSETS = {"start", "start_offset"}  # of a span within the text, which says nothing of the whole


def root_of(table: Table, name: str) -> str | None:
    """The table's own column that a name stands for, or that a path starts in."""
    if name in table.columns:
        return name
    roots = (column for column in table.columns if name.startswith(column) and not STEP.sub("", name[len(column) :]))
    return max(roots, key=len, default=None)


def short_name(path: str) -> str:
    """The question that a path names, or else its last key."""
    steps = sorted(STEP.findall(path), key=lambda step: step[0] == "[" and step != "[]")  # questions go last
    names = [step.strip(".[]") for step in steps]
    return [name for name in names if name][-1]


def column_of(table: Table, name: str) -> pa.ChunkedArray:
    """The cells of one of the table's own columns, or of a path within one."""
    root = root_of(table, name) or name
    return table.column(root) if root == name else follow(table.column(root), name[len(root) :])


def has_path(table: Table, name: str) -> bool:
    """Whether any row has a value there."""
    root = root_of(table, name)
    if not root or root == name:
        return False
    steps = STEP.findall(name[len(root) :])
    return any(_leaves(parsed(cell.as_py()), steps) for cell in table.column(root))


def follow(cells: pa.ChunkedArray, path: str) -> pa.ChunkedArray:
    """The value at the path in each of these cells of JSON, as text."""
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
    paths = []
    for plain, named in questions.items():
        paths += sorted(named) if len(named) > 1 else [plain]
    return {path: pa.chunked_array([_column(values, STEP.findall(path))]) for path in paths[:PATHS]}


def _paths(value: Any, path: str, depth: int = 0) -> Iterator[str]:
    """The paths to the values within a JSON value."""
    if isinstance(value, dict) and not is_flag_map(value):
        if depth >= DEPTH or OFFSETS & value.keys():
            return
        for key, item in value.items():
            if STEP.fullmatch(f".{key}"):
                yield from _paths(item, f"{path}.{key}", depth + 1)
    elif isinstance(value, list) and value and isinstance(value[0], dict):
        for item in value:
            question = item.get(QUESTION, "") if isinstance(item, dict) else ""
            yield from _paths(item, f"{path}[{question}]", depth + 1)
    elif isinstance(value, dict) and (path.endswith("]") or not path or path.endswith(".value")):
        yield from (f"{path}.{key}" for key in value)
    elif path and value not in (None, [], ""):
        yield path


def _column(values: Any, steps: list[str]) -> pa.Array:
    texts = []
    for value in values:
        answer = _agreed(value, steps)
        cell = answer[0] if len(answer) == 1 else answer or None
        texts.append(whole_characters(text_of(cell)))
    return pa.array(texts, TEXT)


def _agreed(value: Any, steps: list[str]) -> list[Any]:
    """What most annotators say. Where they tie, there is no answer."""
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        return _leaves(value, steps)
    said: dict[str, list[Any]] = defaultdict(list)
    annotations = [item for item in value if item.get("ground_truth")] or value
    for place, item in enumerate(annotations):
        who = place if "result" in item else next((item[key] for key in ANNOTATOR if key in item), "")
        said[str(who)] += _leaves([item], steps)
    answers = [list({text_of(leaf): leaf for leaf in leaves}.values()) for leaves in said.values() if leaves]
    keys = [frozenset(map(text_of, answer)) for answer in answers]
    top = Counter(keys).most_common(2)
    tied = len(top) == 2 and top[0][1] == top[1][1]
    if not top or tied:
        return []
    return answers[keys.index(top[0][0])]


def _leaves(value: Any, steps: list[str], within_list: bool = False) -> list[Any]:
    """The values that these steps lead to."""
    if not steps:
        if not (within_list and isinstance(value, list)):
            return [] if value is None else [value]
        return [" > ".join(map(str, item)) if isinstance(item, list) else item for item in value]  # a taxonomy's branch
    step, *rest = steps
    if step.startswith("."):
        return _leaves(value.get(step[1:]), rest, within_list) if isinstance(value, dict) else []
    if not isinstance(value, list):
        return []
    question = step[1:-1]
    leaves = []
    for item in value:
        if not isinstance(item, dict) or any(map(item.get, WITHDRAWN)):
            continue
        if question in ("", item.get(QUESTION)):
            leaves += _leaves(item, rest, within_list=True)
    return leaves
