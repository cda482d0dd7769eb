"""The texts that `match` searches, and the table of pairs that it gives back."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from tercet.console import note, warn
from tercet.errors import TercetError
from tercet.schema.columns import has_columns, resolve, text_columns
from tercet.schema.spreading import ROW, Items, items, whole_cells
from tercet.tables import Table
from tercet.tables.table import TEXT, is_blank, unique_names
from tercet.wording import counted, quoted

# The pairs that are written at a time. More take more memory.
WRITE_ROWS = 8192
IDS = ("id", "_id", "file")  # the first of these that a table has is kept unasked. BEIR and folders have the last two


@dataclass
class Side:
    """One table's texts, with where each came from."""

    texts: pa.Array
    about: dict[str, pa.Array]  # the row, the column if several are pooled, and the columns that were kept
    kept: list[str]  # of the names asked for, those that this table has
    columns: list[str]  # that the texts came from

    @classmethod
    def of(
        cls, first: Table, chunks: Iterator[Table], specs: list[str], keep: Sequence[str], spread: bool = False
    ) -> "Side":
        """Read the texts row by row. With `spread`, each entry of a list is a text, as in a search's training."""
        specs = list(dict.fromkeys(specs))
        kept = [name for name in keep or IDS if has_columns(first, [name])]
        kept = kept if keep else kept[:1]
        names = [resolve(first, name) for name in kept]
        found: list[Items] = []
        sources = []  # of each text, the place of its spec
        cells = []  # of the kept columns, chunk by chunk
        count = 0
        for chunk in chunks:
            for place, spec in enumerate(specs):
                own = items(chunk, spec) if spread else whole_cells(chunk, spec)
                found.append(Items(own.texts, {ROW: count + own.within[ROW]}))
                sources.append(np.full(len(own.texts), place))
            cells.append(text_columns(chunk, names))
            count += len(chunk)

        texts = pa.concat_arrays([own.texts for own in found])
        rows = np.concatenate([own.within[ROW] for own in found])
        order = np.argsort(rows, kind="stable")
        order = order[~is_blank(texts)[order]]
        if not len(order):
            raise TercetError(f"{first.name} has no text in {quoted(specs)}. Name the text column with --text.")
        note(f"{first.name}: {counted(len(order), 'text')} in {quoted(specs)}.")
        if blank := len(texts) - len(order):
            warn(f"{first.name}: left out {counted(blank, 'empty text')}.")
        about = {"row": pa.array(rows[order] + 1)}
        if len(specs) > 1:
            about["column"] = pa.array(specs, TEXT).take(np.concatenate(sources)[order])
        for name, parts in zip(unique_names(names, [*about, "text"]), zip(*cells, strict=True), strict=True):
            about[name] = pa.concat_arrays([part.combine_chunks() for part in parts]).take(rows[order])
        return cls(texts.take(order), about, kept, specs)

    def take(self, index: np.ndarray) -> "Side":
        about = {name: cells.take(index) for name, cells in self.about.items()}
        return replace(self, texts=self.texts.take(index), about=about)


@dataclass
class Pairs:
    sides: list[Side]  # one for each table
    left: np.ndarray  # places in the first side
    right: np.ndarray  # places in the last
    measures: dict[str, np.ndarray]
    # Where the last side has long texts: all its passages, and the place of each pair's best among them.
    passages: tuple[pa.Array, np.ndarray] | None = None

    def __len__(self) -> int:
        return len(self.left)

    def take(self, index: np.ndarray | slice) -> "Pairs":
        measures = {name: values[index] for name, values in self.measures.items()}
        passages = self.passages and (self.passages[0], self.passages[1][index])
        return Pairs(self.sides, self.left[index], self.right[index], measures, passages)

    def compared(self) -> list[tuple[pa.Array, np.ndarray]]:
        """What a pair task reads of each end: some texts, and each pair's place among them."""
        return [(self.sides[0].texts, self.left), self.passages or (self.sides[-1].texts, self.right)]

    def ranked(self) -> "Pairs":
        """With each pair's rank among those of its first text, in the order that they have."""
        order = np.argsort(self.left, kind="stable")
        ranks = np.empty(len(self), np.int64)
        ranks[order] = np.arange(len(self)) - np.searchsorted(self.left[order], self.left[order]) + 1
        return replace(self, measures=self.measures | {"rank": ranks})

    def table(self) -> pa.Table:
        ends = (1, self.sides[0], self.left), (2, self.sides[-1], self.right)
        columns = {f"{name}_{n}": cells.take(at) for n, side, at in ends for name, cells in side.about.items()}
        columns |= {f"text_{n}": side.texts.take(at) for n, side, at in ends}
        columns |= {name: v if name == "rank" else v.astype(np.float32) for name, v in self.measures.items()}
        if self.passages:
            passages, places = self.passages
            columns["passage"] = passages.take(places)
        return pa.table(columns)

    def chunks(self) -> Iterator[Table]:
        """The table as the writers take it. Each text is in many pairs, so it is never held whole."""
        for start in range(0, max(len(self), 1), WRITE_ROWS):
            table = self.take(slice(start, start + WRITE_ROWS)).table()
            names = table.column_names
            cells = [column.cast(TEXT) for column in table.columns]
            # Through their text, so that 0.1 in single precision is not written as 0.10000000149.
            types = [pa.float64() if pa.types.is_floating(dtype) else dtype for dtype in table.schema.types]
            values = [column.cast(dtype).combine_chunks() for column, dtype in zip(cells, types, strict=True)]
            yield Table("the pairs", None, names, names, cells, np.arange(len(table)) + start + 1, values=values)
