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
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def on_lines(lines: Collection[object], most: int = 8) -> str:
    """`line 3`, or `lines 3, 9 and 5 more`."""
    return f"line{'s' * (len(lines) > 1)} {listed(islice(lines, most), most, len(lines))}"


def quoted(names: Iterable[str], most: int = 20) -> str:
    return listed((repr(shortened(name)) for name in names), most)


def shortened(text: str, most: int = 60) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"


def from_here(path: Path) -> str:
    """Without the current folder, if the path starts with it."""
    return str(path.relative_to(Path.cwd()) if path.is_absolute() and Path.cwd() in path.parents else path)


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {plural or noun + 's'}"


def whole_characters(text: str) -> str:
    """With U+FFFD for half of a character, as is left when an emoji is cut in two."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
