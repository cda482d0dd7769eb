"""fastText's lines: any word that starts with `__label__` is a label, and the other words are the text."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

LABEL = re.compile(r"(?<!\S)__label__([^\s,;]+)[,;]?(?:\s+|$)")


def is_fasttext(opening: str) -> bool:
    """Whether most lines have a label, and the first is no header."""
    lines = opening.strip().splitlines()
    labelled = [bool(LABEL.search(line)) for line in lines]
    return 2 * sum(labelled) > len(lines) and (labelled[0] or not re.search(r"\t|,\S", lines[0]))


def fasttext_rows(lines: Iterable[str]) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in enumerate(lines, 1):
        if line.strip():
            # fastText's own example script leaves the comma of the CSV file that it converts.
            text = LABEL.sub("", line).strip().removeprefix(", ")
            yield number, {"text": text, "label": LABEL.findall(line) or None}
