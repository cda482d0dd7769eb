"""What the readers of all formats share: the parts that they yield, and what they have to say."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from tercet.recipe.settings import ReadSettings
from tercet.tables.table import Values

PART_ROWS = 8192
PART_SIZE = 8_000_000  # characters, so that long texts make short parts
LINES_SHOWN = 12

Row = tuple[int, list[Any]]  # the line on which it starts, and its cells
Item = TypeVar("Item")


@dataclass
class Part:
    """Some rows. A later part may have more columns, which follow the earlier ones."""

    cells: list[pa.Array]
    lines: np.ndarray
    values: list[Values] | None = None
    types: list[set[type]] = field(default_factory=list)  # of each column's values, in a typed source


@dataclass
class Reading:
    """One pass over a source."""

    name: str
    options: ReadSettings
    expect: Sequence[str] = ()
    headers: list[str] | None = None
    lossless: bool = True
    notes: list[str] = field(default_factory=list)
    _odd: dict[str, tuple[int, list[int]]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        # A position, as in `--text 1`, is no name to look for: any row might hold it.
        self.expect = [part for name in self.expect for part in [name, *name.split("+")] if not part.strip().isdigit()]

    def odd(self, line: int, what: str) -> None:
        """Record an oddity. Those of one kind make one warning."""
        count, lines = self._odd.get(what, (0, []))
        if len(lines) < LINES_SHOWN:
            lines.append(line)
        self._odd[what] = count + 1, lines

    def warnings(self) -> list[str]:
        return [f"{self.name}, {_lines(*where)}: {what}" for what, where in self._odd.items()]


def _lines(count: int, lines: list[int]) -> str:
    more = f" and {count - len(lines):,} more" if count > len(lines) else ""
    return f"line{'s' * (count > 1)} {', '.join(map(str, lines))}{more}"


def batches(sized: Iterable[tuple[int, Item]]) -> Iterator[list[Item]]:
    """Items, each given with its size, in lists that are short in both number and size."""
    batch: list[Item] = []
    total = 0
    for size, item in sized:
        batch.append(item)
        total += size
        if total >= PART_SIZE or len(batch) >= PART_ROWS:
            yield batch
            batch, total = [], 0
    if batch:
        yield batch
