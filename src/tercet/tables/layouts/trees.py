"""A treebank's lines, such as `(3 (2 a) (4 (4 fine) (2 film)))`: each bracket holds a label and then its phrase."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from tercet.errors import TercetError
from tercet.tables import limits

TREE = re.compile(r"\([^\s()]+ +\(.*\)\)")
LONG_TREE = re.compile(r"(?=.{4000})\([^\s()]+ +\([^\s()]+ ")
PART = re.compile(r"\(([^\s()]*)|(\))|([^ \t\r\n()]+)")  # a no-break space belongs to its word


def is_treebank(opening: str) -> bool:
    """Whether the first line is one whole tree, or the start of one that is longer than the opening."""
    first, line_end, _ = opening.lstrip().partition("\n")
    first = first.strip()
    if not line_end and LONG_TREE.match(first):
        return True
    return bool(TREE.fullmatch(first)) and first.count("(") == first.count(")") > 2


def phrase_rows(lines: Iterable[str], name: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each distinct phrase with its label, and the line on which it first stands."""
    seen = set()
    size = 0
    written_out = 0
    for number, line in enumerate(lines, 1):
        size += len(line)
        words: list[str] = []
        opened: list[tuple[str, int]] = []  # a bracket's label and its first word
        for label, closing, word in PART.findall(line):
            if (word or closing) and not opened:
                opened.append(("", 0))  # it lies outside all brackets, which is reported below
                break
            if word:
                words.append(word)
            elif not closing:
                opened.append((label, len(words)))
                limits.check_depth(name, number, len(opened))  # each level repeats the words below it
            else:
                label, first = opened.pop()
                phrase = " ".join(words[first:])
                written_out += len(phrase)
                limits.check_repeats(name, size, written_out)
                if (phrase, label) not in seen:
                    seen.add((phrase, label))
                    yield number, {"text": phrase, "label": label}
        if opened:
            raise TercetError(f"In {name}, the brackets of line {number} do not match. Give one whole tree a line.")
