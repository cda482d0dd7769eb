"""Columns within a column of JSON: `data.text`, or `annotations[].result[].value.choices`.

The table keeps its own cells, so that it is hashed and written back as it came. A path is followed on demand.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from tercet.schema.cells import is_flag_map, parsed
from tercet.schema.votes import NOTHING_CHOSEN, tally
from tercet.tables import Table
from tercet.tables.table import TEXT
from tercet.tables.values import text_of
from tercet.wording import whole_characters

STEP = re.compile(r"\.[^.\[]+|\[[^\]]*\]")  # a key; every item of a list; or those of one question or speaker
EVERY_KEY = ".*"  # the step to all the values of a map, such as one from annotators to their votes
DEPTH = 8  # how many levels of nesting are searched for columns
PATHS = 200  # the most columns that are found within one column; each takes a pass over the rows
QUESTIONS = 50  # the most questions of one form that are columns of their own
LONGEST_STEP = 200  # characters of a key that can name a column; every path below a key repeats it
# Labelling tools keep a list of annotations for each text.
ANNOTATOR = ("completed_by", "user", "user_id", "annotator", "annotator_id", "worker_id")  # whose an annotation is
QUESTION = "from_name"  # the key that says which question it answers
SPEAKER = ("role", "from")  # the keys that say whose turn of a chat it is
REPLYING = ("assistant", "gpt", "model")
CHAT_ROLES = ("system", "developer", "user", "tool", "human", *REPLYING)
WITHDRAWN = ("was_cancelled", "skipped")
WITHDRAWN_STATUS = ("discarded", "draft")
OFFSETS = {"start", "start_offset"}  # of a span within the text, which says nothing of the whole


def root_of(table: Table, name: str) -> str | None:
    """The table's own column that a name stands for, or that a path starts in."""
    if name in table.columns:
        return name
    roots = (column for column in table.columns if name.startswith(column) and not STEP.sub("", name[len(column) :]))
    return max(roots, key=len, default=None)


def lies_within(name: str, outer: str) -> bool:
    """Whether a column is the `outer` one, or a path within it. `votes.ann` lies within `votes` and `votes.*`."""
    outer = outer.removesuffix(EVERY_KEY)
    return name.startswith(outer) and not STEP.sub("", name[len(outer) :])


def short_name(path: str) -> str:
    """The question that a path names, or else its last key."""
    path = path.removesuffix(EVERY_KEY)
    steps = sorted(STEP.findall(path), key=lambda step: step[0] == "[" and step != "[]")  # questions go last
    names = [step.strip(".[]") for step in steps]
    names = [name for name in names if name]
    return next((name for name in reversed(names) if name != "value"), path)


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
    values = (parsed(cell) for chunk in cells.chunks for cell in chunk.to_pylist())
    return pa.chunked_array([_column(values, steps)], TEXT)


def unfolded(cells: pa.ChunkedArray) -> dict[str, pa.ChunkedArray]:
    """Every column within these cells, by its path."""
    values = list(map(parsed, cells.to_pylist()))
    questions: dict[str, set[str]] = defaultdict(set)
    for value in values:
        for path, plain in _paths(value, "", ""):
            questions[plain].add(path)
    # A question is named only where several have answers of one form.
    paths = []
    for plain, named in questions.items():
        paths += sorted(named) if 1 < len(named) <= QUESTIONS else [plain]
    return {path: pa.chunked_array([_column(values, STEP.findall(path))]) for path in paths[:PATHS]}


def _paths(value: Any, path: str, plain: str, depth: int = 0) -> Iterator[tuple[str, str]]:
    """The paths to the values within a JSON value: each with the names of its questions, and `plain` without them."""
    if isinstance(value, list) and value and isinstance(value[0], dict):
        for item in value:
            if isinstance(item, dict) and STEP.fullmatch(step := f"[{_name_of(item)}]") and len(step) < LONGEST_STEP:
                plain_step = "[]" if QUESTION in item else step
                fields = item if step == "[]" else _said(item)
                yield from _paths(fields, path + step, plain + plain_step, depth + 1)
    elif isinstance(value, dict):
        if is_flag_map(value) and path and not path.endswith(("]", ".value")):
            yield path, plain
        elif depth < DEPTH and not OFFSETS & value.keys():
            for key, item in value.items():
                if STEP.fullmatch(step := f".{key}") and len(step) < LONGEST_STEP:
                    yield from _paths(item, path + step, plain + step, depth + 1)
    elif path and value not in (None, [], ""):
        yield path, plain


def _name_of(item: dict[str, Any]) -> str:
    """The question that a list's item answers, or the speaker whose turn it is. It is empty for any other item."""
    if QUESTION in item:
        return str(item[QUESTION])
    speaker = next((item[key] for key in SPEAKER if key in item), "")
    return speaker if speaker in CHAT_ROLES else ""


def _said(item: dict[str, Any]) -> dict[str, Any]:
    """A named item without its speaker. Where a turn's content comes in parts, their texts are joined."""
    said = {key: value for key, value in item.items() if key not in SPEAKER}
    if isinstance(said.get("content"), list):
        said["content"] = "\n".join(map(text_of, _leaves(said["content"], ["[]", ".text"])))
    return said


def _turns(chat: list[Any], speaker: str, steps: list[str]) -> list[Any]:
    """What a speaker says, as one value: the last turn of the one who replies, or all the turns of any other."""
    turns = (_said(item) for item in chat if _counts(item) and _name_of(item) == speaker)
    said = [leaf for turn in turns for leaf in _leaves(turn, steps) if leaf != ""]
    if speaker in REPLYING or len(said) < 2:
        return said[-1:]
    return ["\n".join(map(text_of, said))]


def _is_chat(items: list[Any], step: str) -> bool:
    """Whether the step picks a speaker's turns. A form's question may be called `model` too."""
    return step[1:-1] in CHAT_ROLES and not any(isinstance(item, dict) and QUESTION in item for item in items)


def _column(values: Iterable[Any], steps: list[str]) -> pa.Array:
    answers = [_agreed(value, steps) for value in values]
    # Among labels, choosing none is an answer. Among scores it is only a gap.
    has_labels = any(isinstance(leaf, str) for answer in answers for leaf in answer or ())
    texts = []
    for answer in answers:
        if answer:
            texts.append(whole_characters(text_of(answer[0] if len(answer) == 1 else answer)))
        else:
            texts.append(NOTHING_CHOSEN if answer is not None and has_labels else "")
    return pa.array(texts, TEXT)


def _agreed(value: Any, steps: list[str]) -> list[Any] | None:
    """What the annotators in the first list on the path say, by their tally. None if there is no answer."""
    if steps and steps[0].startswith(".") and steps[0] != EVERY_KEY:
        return _agreed(value.get(steps[0][1:]), steps[1:]) if isinstance(value, dict) else None
    if not steps or not isinstance(value, list) or _is_chat(value, steps[0]):
        return _leaves(value, steps) or None

    annotations = [item for item in value if _counts(item)]
    annotations = [item for item in annotations if item.get("ground_truth")] or annotations
    said: dict[str, list[Any]] = defaultdict(list)
    for place, item in enumerate(annotations):
        who = place if "result" in item else next((item[key] for key in ANNOTATOR if key in item), "")
        leaves = _leaves([item], steps)
        # An annotator who hands in nothing votes for no label. An item that just lacks the key says nothing.
        if leaves or "result" in item or item.get(steps[-1][1:]) == []:
            said[str(who)] += leaves
    leaf_of = {text_of(leaf): leaf for leaves in said.values() for leaf in leaves}
    verdict = tally([list(map(text_of, leaves)) for leaves in said.values()])
    return None if verdict is None else [leaf_of[text] for text in verdict]


def _counts(item: Any) -> bool:
    """Whether a list's item is an object that was not withdrawn."""
    if not isinstance(item, dict):
        return False
    is_annotation = any(key in item for key in ANNOTATOR)
    return not any(map(item.get, WITHDRAWN)) and not (is_annotation and item.get("status") in WITHDRAWN_STATUS)


def _leaves(value: Any, steps: list[str], within_list: bool = False) -> list[Any]:
    """The values that these steps lead to."""
    if not steps:
        if not (within_list and isinstance(value, list)):
            return [] if value is None else [value]
        return [" > ".join(map(str, item)) if isinstance(item, list) else item for item in value]  # a taxonomy's branch
    step, *rest = steps
    if step == EVERY_KEY and isinstance(value, dict):
        return [leaf for item in value.values() for leaf in _leaves(item, rest, within_list)]
    if step.startswith("."):
        return _leaves(value.get(step[1:]), rest, within_list) if isinstance(value, dict) else []
    if not isinstance(value, list):
        return []
    wanted = step[1:-1]
    if _is_chat(value, step):
        return _turns(value, wanted, rest)
    items = (item for item in value if _counts(item) and wanted in ("", _name_of(item)))
    return [leaf for item in items for leaf in _leaves(item, rest, within_list=True)]
