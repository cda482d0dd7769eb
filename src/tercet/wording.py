"""Lists and counts as they read in a message."""

from collections.abc import Collection, Iterable
from itertools import islice
from pathlib import Path


def listed(items: Iterable[object], most: int = 8, total: int | None = None) -> str:
    """`a, b and c`, or `a, b and 5 more`. Give `total` if the items are only the first few."""
    words = [str(item) for item in items]
    total = len(words) if total is None else total
    if total > most:
        words = [*words[:most], f"{total - most:,} more"]
    *others, last = words or [""]
    return " and ".join(filter(None, [", ".join(others), last]))


def on_lines(lines: Collection[object], most: int = 8) -> str:
    """`line 3`, or `lines 3, 9 and 5 more`."""
    noun = "lines" if len(lines) > 1 else "line"
    return f"{noun} {listed(islice(lines, most), most, len(lines))}"


def quoted(names: Iterable[str], most: int = 20) -> str:
    """The names as a list in a sentence, each shortened and in quotes."""
    return listed((repr(shortened(name)) for name in names), most)


def shortened(text: str, most: int = 60) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"


def from_here(path: Path) -> str:
    """The path relative to the current folder if it lies within it, and else as it is."""
    if path.is_absolute() and Path.cwd() in path.parents:
        path = path.relative_to(Path.cwd())
    return str(path)


def counted(number: int, noun: str, plural: str = "") -> str:
    """`1 row`, or `1,200 rows`."""
    return f"1 {noun}" if number == 1 else f"{number:,} {plural or noun + 's'}"


def whole_characters(text: str) -> str:
    """The text with U+FFFD in place of each lone surrogate, such as is left when an emoji is cut in two."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
