"""The rows in a JSON or YAML document."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from tercet.errors import TercetError, suggest

# The keys under which chatbot tools list an intent's texts.
EXAMPLES = {"patterns", "examples", "utterances", "samples", "phrases", "training_phrases", "questions", "texts"}
ENTITY = re.compile(r"\[([^\]]*)\](?:\([^)]*\)|\{[^}]*\}|\[\{[^\]]*\}\])")  # Rasa marks one as `[Paris](city)`


@dataclass
class Found:
    rows: Any  # a list of rows, or a dict of columns
    headers: list[str] | None = None
    key: str = ""  # where they lie, if the document holds more than the rows


def find_rows(document: Any, name: str, wanted: str | None, expect: Iterable[str]) -> Found:
    """Rows under a key at any depth, columns, one of pandas' layouts, texts by class, or a single row."""
    if not isinstance(document, dict) or not document:
        return Found(document if isinstance(document, list) else [document])
    members = list(document.values())
    tables = dict(_tables(document))
    if wanted is not None:
        if not (keys := [key for key in tables if wanted in (key, key.rpartition(".")[2])]):
            raise TercetError(f"{name} has no rows under {wanted!r}. {suggest(wanted, tables)}")
        return Found(tables[keys[0]], key=keys[0])
    if {"columns", "data"} <= document.keys() <= {"columns", "index", "data"}:
        return Found(document["data"], list(map(str, document["columns"])))
    if document.keys() == {"schema", "data"}:
        return Found(document["data"], key="data")
    if all(isinstance(one, list) for one in members) and len(tables) < len(members):
        if len(set(map(len, members))) == 1:
            return Found(document)
        if all(isinstance(text, str) for one in members for text in one) and not {"text", "label"} & document.keys():
            return Found([{"text": text, "label": label} for label, one in document.items() for text in one])
    if all(isinstance(one, dict) for one in members):
        index = list(dict.fromkeys(key for one in members for key in one))
        if all(key.isdigit() for key in index):
            return Found({column: list(map(one.get, index)) for column, one in document.items()})
        if not tables or (len(members) > 1 and all(any(map(_is_text, one.values())) for one in members)):
            return Found([{"": key} | one for key, one in document.items()])
    if not tables or any(isinstance(document.get(re.split(r"[.\[]", column)[0]), str | dict) for column in expect):
        return Found(document if all(isinstance(one, list) for one in members) else [document])
    # Synonyms and lookup tables are short beside the data. Splits are alike, whatever their sizes.
    largest = max(tables, key=lambda key: len(tables[key]))
    rivals = [key for key, rows in tables.items() if _shape(rows[0]) == _shape(tables[largest][0])]
    rivals += [key for key, rows in tables.items() if key not in rivals and 2 * len(rows) > len(tables[largest])]
    if len(rivals) > 1:
        listed = ", ".join(f"{key!r} ({len(tables[key]):,} rows)" for key in rivals[:20])
        raise TercetError(f"{name} holds several tables: {listed}. Choose one with --sheet, as in --sheet {rivals[0]}")
    return Found(tables[largest], key=largest)


def _tables(document: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, list[Any]]]:
    for key, value in document.items():
        if isinstance(value, dict) and prefix.count(".") < 10:
            yield from _tables(value, f"{prefix}{key}.")
        elif isinstance(value, list) and value and isinstance(value[0], dict | list):
            yield prefix + key, value


def _is_text(value: Any) -> bool:
    return isinstance(value, str)


def _shape(row: Any) -> Any:
    return set(row) if isinstance(row, dict) else len(row)


def examples_key(row: Any) -> str | None:
    """The key under which a row holds many texts of one class, if it does."""
    if not isinstance(row, dict) or "text" in row or any(_is_text(one) and one.count(" ") > 8 for one in row.values()):
        return None
    keys = (key for key in row if key in EXAMPLES and isinstance(row[key], list) and all(map(_is_text, row[key])))
    return next(keys, None)


def one_text_each(rows: Iterable[tuple[int, Any]], key: str) -> Iterator[tuple[int, Any]]:
    """A row for each text under the key. Other lists, such as the intent's replies, belong to no one text."""
    for line, row in rows:
        fields = row if isinstance(row, dict) else {}
        own = {name: value for name, value in fields.items() if not isinstance(value, list)}
        yield from ((line, own | {key: text}) for text in fields.get(key) or [])


def rasa_rows(text: str, name: str) -> list[dict[str, str]]:
    """The examples of each intent in Rasa's YAML."""
    import yaml

    try:
        # An alias can stand for any amount of text, and Rasa writes none.
        if any(isinstance(token, yaml.AliasToken) for token in yaml.scan(text)):
            raise TypeError
        blocks = [block for block in yaml.load(text, yaml.BaseLoader)["nlu"] if "intent" in block]
        return [
            {"examples": ENTITY.sub(r"\1", example.strip()), "intent": block["intent"]}
            for block in blocks
            for example in _examples(block["examples"])
        ]
    except yaml.YAMLError as error:
        raise TercetError(f"{name} is not valid YAML: {' '.join(str(error).split())}. Correct it.") from None
    except (KeyError, TypeError, AttributeError, RecursionError):
        raise TercetError(f"{name} is YAML, but holds no Rasa intents. Save the rows as JSON or CSV.") from None


def _examples(examples: Any) -> list[str]:
    if isinstance(examples, str):
        return re.findall(r"(?m)^\s*- (.+)", examples)
    return [example if isinstance(example, str) else example["text"] for example in examples]
