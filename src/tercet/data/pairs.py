"""A search's table as rows: pairs of a query and its answer, each with its grade and its negatives."""

from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from operator import add

import numpy as np
import pyarrow as pa

from tercet.data.identity import fingerprints, first_copies
from tercet.data.input_spec import InputSpec
from tercet.data.inputs import Inputs, blank_column
from tercet.data.labelled import Labelled, Remarks
from tercet.data.rows import Rows
from tercet.errors import TercetError
from tercet.schema.labels import Targets
from tercet.schema.search_columns import NAME_THEM
from tercet.schema.spreading import Items, Spread, alternatives, beside, items, spread
from tercet.tables import Table
from tercet.tables.table import is_blank
from tercet.wording import counted, quoted

# The most negatives that a pair keeps of one list, or of its query's judgements. More take more memory.
MOST_NEGATIVES = 16


@dataclass
class Matches(Targets):
    """The values are the pairs' queries, and `labelled` marks the pairs that match."""

    grades: np.ndarray = field(kw_only=True)  # above 0 for a match
    wrong: np.ndarray = field(kw_only=True)  # which pairs were judged to be no match


class Pairs(Labelled):
    """Rows of a query and its answer. A query that has been learnt with one answer is no fair test with another."""

    @cached_property
    def spreads(self) -> list[Spread]:
        """Each table's pairs."""
        return [spread(table, *spec.texts) for table, spec in zip(self.tables, self.specs, strict=True)]

    def _read(self) -> tuple[Inputs, np.ndarray]:
        parts = zip(self.tables, self.specs, self.spreads, strict=True)
        every = reduce(add, (_inputs(table, spec, pairs) for table, spec, pairs in parts))
        starts = np.cumsum([0, *map(len, self.tables)])
        return every, np.concatenate([start + pairs.rows for start, pairs in zip(starts, self.spreads, strict=False)])

    def column(self, parts: list[pa.ChunkedArray]) -> pa.ChunkedArray:
        return super().column([part.take(pairs.rows) for part, pairs in zip(parts, self.spreads, strict=True)])

    def with_text(self, values: np.ndarray) -> np.ndarray:
        """Of a value for each pair of every table, those of the pairs that have both texts."""
        return values[self._kept]

    @cached_property
    def keys(self) -> np.ndarray:
        return fingerprints([self.inputs.text])

    @property
    def key_texts(self) -> list[pa.ChunkedArray]:
        return [self.inputs.text]

    @cached_property
    def records(self) -> np.ndarray:
        """Lists are split just as the same pairs would be with a row each."""
        return np.arange(len(self))

    def matches(self, grades: np.ndarray, remarks: Remarks) -> Matches:
        """Find the pairs to learn or score. A pair that is repeated counts once, with the mean of its grades.

        Args:
            grades: Each pair's grade, or NaN. A pair matches if at least half of its grades are above 0.
            remarks: Where to say what was left out.

        Returns:
            Their targets.
        """
        self.warn_of_textless(remarks, "no query or no answer")
        judged = ~np.isnan(grades)
        if not judged.all():
            remarks.warnings.append(f"Skipped {counted((~judged).sum(), 'pair')} with no grade: {self.where(~judged)}.")
        prints = self.inputs.ordered_fingerprints
        first = np.zeros(len(self), bool)
        first[np.flatnonzero(judged)[first_copies(prints[judged])]] = True
        if repeats := int((judged & ~first).sum()):
            remarks.notes.append(f"{self.tables[0].name}: left out {counted(repeats, 'repeated pair')}.")

        pair = np.unique(prints, return_inverse=True)[1]
        judgements = np.bincount(pair, judged).clip(min=1)[pair]
        approved = np.bincount(pair, grades > 0)[pair] >= judgements / 2
        mean = np.bincount(pair, np.nan_to_num(grades).clip(min=0))[pair] / judgements
        none = np.zeros(len(self), bool)
        return Matches(self.keys.view(np.int64), first & approved, none, grades=mean, wrong=first & ~approved)

    def rows(self, targets: Targets, chosen: np.ndarray | bool = True, weights: np.ndarray | None = None) -> Rows:
        """The chosen matches. Their grades are their weights, and their queries' wrong answers their negatives."""
        assert isinstance(targets, Matches)
        kept = targets.labelled & chosen
        rows = replace(super().rows(targets, chosen), weights=targets.grades[kept].astype(np.float32))
        wrong = np.flatnonzero(targets.wrong)
        wrong = wrong[np.argsort(targets.values[wrong], kind="stable")]
        texts = self.inputs.texts[1].take(wrong).combine_chunks()
        by_query = Items(texts, {"query": targets.values[wrong]})
        judged = _negative_columns({"query": rows.targets}, by_query)
        if not judged:
            return rows
        return replace(rows, inputs=Inputs.of(*rows.inputs.texts, *judged, *rows.inputs.negatives))


def _inputs(table: Table, spec: InputSpec, pairs: Spread) -> Inputs:
    if Inputs.of(pairs.queries, pairs.answers).blank.all():
        raise TercetError(f"No row of {table.name} has text in both of {quoted(spec.texts)}. {NAME_THEM}")
    columns = [items(table, one) for negative in spec.negatives for one in alternatives(table, negative)]
    each = [_negative_columns(pairs.within, column.take(np.flatnonzero(~is_blank(column.texts)))) for column in columns]
    # The lists take turns, since training reads only the first few negatives.
    negatives = [own[place] for place in range(MOST_NEGATIVES) for own in each if place < len(own)]
    return Inputs.of(pairs.queries, pairs.answers, *negatives)


def _negative_columns(within: dict[str, np.ndarray], negatives: Items) -> list[pa.ChunkedArray]:
    """The negatives that belong with each pair, with blanks where it has fewer than others.

    Pairs that share their negatives each start at another one, so that between them they learn more.
    """
    starts, counts = beside(within, negatives)
    order = np.lexsort([counts, starts])
    ordered = starts[order] * 2 + (counts[order] > 0)
    sharing = np.searchsorted(ordered, ordered, "right") - np.searchsorted(ordered, ordered)
    turns = np.arange(len(order)) - np.searchsorted(ordered, ordered)
    shifts = np.empty(len(order), np.int64)
    shifts[order] = turns * np.maximum(counts[order] // sharing, 1)

    texts = pa.chunked_array([negatives.texts, *blank_column(1).chunks])
    columns = []
    for place in range(min(counts.max(initial=0), MOST_NEGATIVES)):
        places = starts + (shifts + place) % counts.clip(min=1)
        columns.append(texts.take(np.where(place < counts, places, len(negatives.texts))))
    return columns
