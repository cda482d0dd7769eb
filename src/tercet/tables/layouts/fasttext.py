"""fastText's lines: any word that starts with `__label__` is a label, and the other words are the text."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

LABEL = re.compile(r"(?<!\S)__label__(\S+?)[,;]?(?:\s+|$)")


def is_fasttext(opening: str) -> bool:
    """Whether most lines have a label, and the first is no header."""
    lines = opening.strip().splitlines()
    labels = [LABEL.findall(line) for line in lines]
    # A label may hold a comma. In `__label__1,Some text` it is a delimiter, and what follows it seldom recurs.
    whole_lines = ["".join(own) for own in labels[:-1] or labels if own]
    all_have_commas = all(re.search("[,;]", own) for own in whole_lines)
    is_delimited = all_have_commas and 4 * len(set(whole_lines)) > len(whole_lines)
    if is_delimited or 2 * sum(map(bool, labels)) <= len(lines):
        return False
    return bool(labels[0]) or not re.search(r"\t|,\S", lines[0])


def fasttext_rows(lines: Iterable[str]) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield the number, the text and the distinct labels of each line that is not blank."""
    for number, line in enumerate(lines, 1):
        if line.strip():
            # fastText's own example script leaves the comma of the CSV file that it converts.
            text = LABEL.sub("", line).strip().removeprefix(", ")
            labels = list(dict.fromkeys(LABEL.findall(line)))
            yield number, {"text": text, "label": labels or None}
