"""A sample of a task's training rows with all their columns, kept to judge those that are not its text or label."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tercet.data.feature_choice import Unusable, candidates, usable
from tercet.data.features import Feature
from tercet.data.rows import Rows
from tercet.errors import TercetError
from tercet.schema.cells import Cells
from tercet.schema.columns import resolve, text_columns
from tercet.tables import Table

# The most rows and bytes of text in the sample. More give a better estimate, and take longer.
MOST_ROWS = 3000
MOST_BYTES = 500_000
# The most unused columns that are judged.
MOST_COLUMNS = 100


@dataclass
class OtherColumns:
    rows: Rows
    table: Table  # the same rows
    taken: list[str]  # the specs of the columns that are in use

    @classmethod
    def of(cls, table: Table, rows: Rows, taken: list[str]) -> Self:
        """Sample those of the `rows` that come from the first training `table`."""
        rows = rows.filter(rows.sources == 0)
        rows = rows.sampled(min(MOST_ROWS, max(500, len(rows) * MOST_BYTES // max(1, rows.inputs.nbytes))))
        places = np.searchsorted(table.lines, rows.lines)
        part = replace(table, cells=[column.take(places) for column in table.cells], lines=rows.lines, values=None)
        return cls(rows, part, taken)

    def unused(self) -> dict[Feature, np.ndarray]:
        """The values of each column that could be a feature, and is not. One that needs a question is left out."""
        found = {}
        for column in candidates(self.table, self.taken)[:MOST_COLUMNS]:
            with suppress(Unusable, TercetError):
                feature = usable(self.table, column)
                cells = Cells.plain(text_columns(self.table, [resolve(self.table, column.name)])[0])
                found[feature] = feature.read(cells)[0]
        return found
