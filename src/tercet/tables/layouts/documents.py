"""The rows in a JSON document."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from tercet.errors import TercetError, suggest
from tercet.tables import limits
from tercet.tables.layouts.header import is_known
from tercet.tables.layouts.qrels import is_joined_by_ids, rows_by_ids
from tercet.wording import quoted

# The keys under which chatbot tools list an intent's texts.
EXAMPLES = {"patterns", "examples", "utterances", "samples", "phrases", "training_phrases", "questions", "texts"}
# The lists that each of those texts keeps where one is expected, as in a search. To a classifier they are no label.
FAQ_LISTS = ("answer", "answers", "responses", "pos", "neg", "positives", "negatives")
LONGEST_PATH = 1000  # characters of the keys above a list of rows; each list's name repeats them
Rows = Iterator[tuple[int, Any]]  # each with its line, or its number


def json_rows(values: Rows, is_array: bool, name: str, wanted: str | None, expect: Iterable[str]) -> tuple[Rows, str]:
    """The rows that a JSON file's values stand for, and a note on where they lie if that is not plain."""
    first = list(islice(values, 20))
    note = ""
    if len(first) == 1 and not is_array:
        line, document = first[0]
        limits.check_depth(name, line, limits.depth_of(document))
        rows, place = _document_rows(document, name, wanted, expect)
        first = list(enumerate(rows, 1))
        if place:
            note = f" Its rows are those under {place}."
    if first and all(_is_pair(row) for _, row in first):
        return map(_parted, chain(first, values)), f"{note} Its 'texts' are pairs."
    if first and (key := _examples_key(first[0][1])):
        lists = FAQ_LISTS if set(FAQ_LISTS) & set(expect) else ()
        examples = _one_text_each(chain(first, values), key, name, lists)
        return enumerate(examples, 1), f"{note} Each of its {key!r} is a row."
    return chain(first, values), note


def _document_rows(document: Any, name: str, wanted: str | None, expect: Iterable[str]) -> tuple[list[Any], str]:
    """The rows of a file that is one JSON value, and the words for where they lie. Each layout is tried in turn."""
    if isinstance(document, list):
        return document, ""
    if not isinstance(document, dict) or not document:
        return [document], ""
    if is_joined_by_ids(document):
        return rows_by_ids(document, name), "'relevant_docs', joined to 'queries' and 'corpus' by id"
    members = list(document.values())
    tables = dict(_tables(document))

    # The rows under the key that the user named.
    if wanted is not None and tables:
        keys = [key for key in tables if wanted in (key, key.rpartition(".")[2])]
        if not keys:
            raise TercetError(f"{name} has no rows under {wanted!r}. {suggest(wanted, tables)}")
        return tables[keys[0]], repr(keys[0])

    # pandas' layout "split".
    if "data" in tables and {"columns", "data"} <= document.keys() <= {"columns", "index", "data"}:
        columns = document["columns"]
        if not isinstance(columns, list):
            raise TercetError(f"The 'columns' of {name} are not a list. List the name of each column there.")
        if not all(isinstance(row, list) for row in document["data"]):
            raise TercetError(f"Not every row in the 'data' of {name} is a list. Give each as a list of its cells.")
        return [dict(zip(map(str, columns), row, strict=False)) for row in document["data"]], ""

    # {class: [texts]}
    if _lists_texts_by_class(document, expect):
        by_class = [{"label": label, "text": texts} for label, texts in document.items()]
        rows = _one_text_each(enumerate(by_class), "text", name)
        return [{"text": row["text"], "label": row["label"]} for row in rows], "each class"

    # {text: label}
    keys_are_sentences = 2 * sum(key.count(" ") > 1 for key in document) > len(members)
    if len(members) > 9 and not tables and keys_are_sentences:
        return [{"text": text, "label": label} for text, label in document.items()], "each text"

    # {column: [values]}
    all_lists = all(isinstance(member, list) for member in members)
    if all_lists and any(member for key, member in document.items() if key not in tables):
        if len(set(map(len, members))) == 1:
            return [dict(zip(document, row, strict=True)) for row in zip(*members, strict=True)], ""
        if not tables:
            sizes = ", ".join(f"{key!r} has {len(one):,}" for key, one in islice(document.items(), 20))
            raise TercetError(f"The columns of {name} differ in length: {sizes}. Give each a value for every row.")

    # pandas' layouts "columns" and "index": {column: {row: value}}, and {row: {column: value}}.
    if all(isinstance(member, dict) for member in members):
        index = list(dict.fromkeys(key for member in members for key in member))
        if all(key.isdigit() for key in index):
            limits.check_columns(name, len(members), len(index), sum(map(len, members)))
            return [{column: one.get(key) for column, one in document.items()} for key in index], ""
        each_has_text = all(any(map(_is_text, member.values())) for member in members)
        if not tables or (len(members) > 1 and each_has_text):
            return [{"": key} | one for key, one in document.items()], ""

    # A single row.
    roots = (re.split(r"[.\[]", column)[0] for column in expect)
    if not tables or any(isinstance(document.get(root), str | dict) for root in roots):
        return [document], ""

    largest = _main_table(tables, name)
    others = [key for key in tables if key != largest]
    return tables[largest], f"{largest!r}; --sheet can name {quoted(others, 5)}" if others else repr(largest)


def _main_table(tables: dict[str, list[Any]], name: str) -> str:
    """The key of the largest table. The user has to choose if another could be the data just as well."""
    sizes = {key: _row_count(rows) for key, rows in tables.items()}
    largest = max(sizes, key=lambda key: sizes[key])
    shape = _shape(tables[largest][0])
    # Synonyms and lookup tables are short beside the data. Splits are alike, whatever their sizes. Classes with their
    # examples may be the data beside a longer list.
    candidates = [
        key
        for key, rows in tables.items()
        if _shape(rows[0]) == shape or sizes[key] > sizes[largest] / (10 if _examples_key(rows[0]) else 2)
    ]
    if len(candidates) > 1:
        listed = ", ".join(f"{key!r} ({sizes[key]:,} rows)" for key in candidates[:20])
        raise TercetError(f"{name} holds several tables: {listed}. Choose one, as in --sheet {largest}")
    return largest


def _row_count(rows: list[Any]) -> int:
    """The rows that a list gives, once each example of a class is a row."""
    if key := _examples_key(rows[0]):
        return sum(len(example_texts(row.get(key))) for row in rows if isinstance(row, dict))
    return len(rows)


def _tables(document: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, list[Any]]]:
    """Every list of rows in the document, with its path of keys."""
    for key, value in document.items():
        if isinstance(value, dict) and prefix.count(".") < 10 and len(prefix) + len(key) < LONGEST_PATH:
            yield from _tables(value, f"{prefix}{key}.")
        elif isinstance(value, list) and value and (isinstance(value[0], dict) or _is_row(value[0])):
            yield prefix + key, value


def _is_row(value: Any) -> bool:
    return isinstance(value, list) and any(map(_is_text, value))


def _is_text(value: Any) -> bool:
    return isinstance(value, str)


def _shape(row: Any) -> Any:
    return set(row) if isinstance(row, dict) else len(row)


def _lists_texts_by_class(document: dict[str, Any], expect: Iterable[str]) -> bool:
    """Whether the keys are classes. Columns have the usual names, or values that recur or are not sentences."""
    lists = document.values()
    if len(lists) < 2 or not all(isinstance(one, list) and all(map(_is_text, one)) for one in lists):
        return False
    named = sum(is_known(key, ["anchor", *expect]) for key in document)
    if len(set(map(len, lists))) > 1:
        return 2 * named < len(lists)
    mostly_sentences = all(2 * len({text for text in texts if " " in text}) > len(texts) for texts in lists)
    return 4 * named < len(lists) and mostly_sentences


def _is_pair(row: Any) -> bool:
    """Whether it is an `InputExample` of sentence-transformers, whose two `texts` share one label."""
    texts = row.get("texts") if isinstance(row, dict) else None
    return isinstance(texts, list) and len(texts) == 2 and all(map(_is_text, texts))


def _parted(numbered: tuple[int, Any]) -> tuple[int, Any]:
    line, row = numbered
    if not _is_pair(row):
        return numbered
    first, second = row.pop("texts")
    return line, {"text1": first, "text2": second} | row


def _examples_key(row: Any) -> str | None:
    """The key under which a row holds many texts of one class, if it does. Such a row has no text of its own."""
    if not isinstance(row, dict) or "text" in row:
        return None
    if any(_is_text(one) and one.count(" ") > 8 for key, one in row.items() if key != "description"):
        return None
    lists = (key for key in row if key in EXAMPLES and isinstance(row[key], list))
    return next((key for key in lists if example_texts(row[key])), None)


def _one_text_each(rows: Rows, key: str, name: str, lists: Iterable[str] = ()) -> Iterator[dict[str, Any]]:
    """A row for each text under the key. They do not share the intent's description, nor any lists but those named."""
    size = 0
    written_out = 0
    for line, row in rows:
        limits.check_depth(name, line, limits.depth_of(row))
        fields = row if isinstance(row, dict) else {}
        shared = {field: one for field, one in fields.items() if not isinstance(one, list) and field != "description"}
        shared |= {field: fields[field] for field in lists if field in fields}
        texts = example_texts(fields.get(key))
        shared_size = len(str(shared))
        size += shared_size + sum(map(len, texts)) + len(texts)
        written_out += shared_size * len(texts)
        limits.check_repeats(name, size, written_out)
        yield from (shared | {key: text} for text in texts)


def example_texts(examples: Any) -> list[str]:
    """The texts in a list of texts, in a list of objects that have one, or in a block of lines that start with `-`."""
    if isinstance(examples, str):
        lines = map(str.strip, examples.splitlines())
        return [line[1:].strip() for line in lines if line.startswith("-") and line != "-"]
    if not isinstance(examples, list):
        return []
    texts = (one.get("text") if isinstance(one, dict) else one for one in examples)
    return [text for text in texts if isinstance(text, str)]
