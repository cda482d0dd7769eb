"""A column to add to a table, as text and as typed values."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tercet.tables.table import TEXT, Table


@dataclass
class Column:
    cells: pa.Array  # as text; null where there is no answer
    values: pa.Array  # as numbers or labels, for the formats that have types

    @classmethod
    def of_numbers(cls, numbers: np.ndarray) -> "Column":
        """With the seven digits that float32 holds, so that every format gives the same numbers."""
        # Most confidences have seven digits straight after the point, and Arrow writes whole numbers far faster.
        usual = (numbers.astype(np.float64) >= 0.1) & (numbers < 0.9999999)
        digits = np.rint(np.where(usual, numbers, 0).astype(np.float64) * 1e7).astype(np.int64)
        cells = pc.binary_replace_slice(pa.array(digits).cast(TEXT), 0, 0, "0.")
        others = pa.array([f"{number:#.7g}".rstrip(".") for number in numbers[~usual].tolist()], TEXT)
        cells = pc.replace_with_mask(cells, pa.array(~usual), others)
        return cls(cells, cells.cast(pa.float64()))

    def take(self, index: np.ndarray, blank: np.ndarray | None = None) -> "Column":
        """The rows at these places, with a null wherever `blank` is true."""
        rows = pa.array(index, mask=blank)
        return Column(self.cells.take(rows), self.values.take(rows))


def with_columns(table: Table, added: dict[str, Column]) -> Table:
    """The table with more columns after its own. Their names must be new."""
    return replace(
        table,
        columns=[*table.columns, *added],
        headers=[*table.header_row(), *added],
        cells=[*table.cells, *(pa.chunked_array([column.cells.fill_null("")]) for column in added.values())],
        values=[*(table.values or table.cells), *(column.values for column in added.values())],
    )
