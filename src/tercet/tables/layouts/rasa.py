"""Rasa's YAML, in which each intent lists its examples."""

import re
from collections.abc import Iterator
from typing import Any

from tercet.errors import TercetError
from tercet.tables import limits
from tercet.tables.layouts.documents import example_texts
from tercet.tables.layouts.header import Odd

# An entity is marked as in `[Paris](city)`. No part runs past an opening bracket, which keeps the search linear.
ENTITY = re.compile(r"\[([^\[\]]*)\](?:\([^()]*\)|\{[^{}]*\}|\[\{[^\[\]]*\}\])")


def rasa_rows(text: str, name: str, odd: Odd) -> Iterator[dict[str, str]]:
    """Yield a row for each example of each intent.

    `text` is the content of the file that is called `name`. `odd` takes a warning about the lines that are left out.
    """
    document = _document(text, name)
    blocks = document.get("nlu") if isinstance(document, dict) else None
    if not isinstance(blocks, list):
        blocks = []
    intents = [block for block in blocks if isinstance(block, dict) and isinstance(block.get("intent"), str)]
    if not intents:
        raise TercetError(f"{name} is YAML, but holds no Rasa intents. Save the rows as JSON or CSV.")

    stray: set[str] = set()
    size = 0
    for block in intents:
        examples = block.get("examples")
        if isinstance(examples, str):
            lines = map(str.strip, examples.splitlines())
            stray.update(line for line in lines if line and not line.startswith("-"))
        texts = example_texts(examples)
        size += len(texts) * len(block["intent"])
        limits.check_repeats(name, len(text), size)
        for example in texts:
            yield {"examples": ENTITY.sub(r"\1", example.strip()), "intent": block["intent"]}
    stray_lines = [
        number for number, line in enumerate(text.splitlines(), 1) if line.strip().removeprefix("examples: ") in stray
    ]
    odd(stray_lines, "left out, as Rasa leaves out an example that does not start with '-'.")


def _document(text: str, name: str) -> Any:
    """The YAML's value, in which every scalar is text."""
    import yaml

    if len(text) > limits.ROW_CHARACTERS:
        raise limits.too_long(name, 1)
    try:
        _check_limits(text, name)
        return yaml.load(text, yaml.BaseLoader)
    except TercetError:
        raise
    except (yaml.YAMLError, ValueError, OverflowError) as error:  # the last two, for an escape that is no character
        raise TercetError(f"{name} is not valid YAML: {' '.join(str(error).split())}. Correct it.") from None


def _check_limits(text: str, name: str) -> None:
    """Measure the document's depth, and its size with every alias written out, without building it."""
    import yaml

    size = 0
    anchored: dict[str | None, int] = {}  # the size that each anchor stands for
    opened: list[tuple[str | None, int]] = []  # each open list's or map's anchor, and the size before it
    for event in yaml.parse(text, yaml.BaseLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, size))
            size += 1
            limits.check_depth(name, event.start_mark.line + 1, len(opened))  # type: ignore[union-attr]
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            anchored[anchor] = size - before
        elif isinstance(event, yaml.ScalarEvent):
            rows = 1 + event.value.count("\n")
            anchored[event.anchor] = len(event.value) + rows * limits.ROW_COST
            size += anchored[event.anchor]
        elif isinstance(event, yaml.AliasEvent):
            size += anchored.get(event.anchor, 0)
            limits.check_repeats(name, len(text), size)
