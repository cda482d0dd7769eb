"""Reading `--label COL:votes`: each class's share of a row's votes, however the votes were written down."""

import json
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from itertools import permutations
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from tercet.errors import TercetError
from tercet.schema.cells import NO_NUMBER, Cells, find_separator, label_key, matches, numbers, parsed, split_labels
from tercet.schema.columns import column_names
from tercet.schema.labels import FEW, MARK, SAMPLE, VOTES, Targets, match_classes
from tercet.schema.nested import EVERY_KEY, column_of
from tercet.schema.tools import ballots
from tercet.tables import Table
from tercet.tables.table import TEXT
from tercet.tables.values import text_of
from tercet.wording import shortened

Tally: TypeAlias = dict[str, float]  # the votes for each class
Written: TypeAlias = list[str] | dict[str, str]  # a cell's items, or its map, before it is known what they mean

# Raters tend to agree, whereas a vote for one class is a vote against another. So the numbers within a row correlate
# above the second figure where they are raters' votes, and below the first where they are counts. Between, Tercet asks.
CORRELATIONS = (0.05, 0.2)
SAME_TOTAL = 0.9  # the share of rows with one total, from which the numbers are the counts of a panel
LEAST_ROWS = 10  # with fewer, equal totals may be chance
ROUNDING = 0.06  # by which the sum of rounded probabilities may pass one


class VoteCells(Cells):
    """Cells that each hold a tally, as a JSON map from classes to their votes."""

    @classmethod
    def of_tallies(cls, tallies: Sequence[Tally]) -> "VoteCells":
        """One cell for each tally. An empty tally is a blank cell."""
        encoded = pa.array(map(_cell, tallies), TEXT).dictionary_encode()
        index = np.asarray(encoded.indices)
        return cls(encoded.dictionary, np.bincount(index, minlength=len(encoded.dictionary)), index)

    @cached_property
    def tallies(self) -> list[Tally]:
        """The tally of each distinct value."""
        return [json.loads(cell or "{}") for cell in self.values.to_pylist()]

    def spellings(self) -> dict[str, int]:
        rows: Counter[str] = Counter()
        for tally, count in zip(self.tallies, self.counts.tolist(), strict=True):
            rows.update(dict.fromkeys(tally, count))
        return rows

    def mapped(self, label_map: dict[str, Any]) -> Cells:
        if not label_map:
            return self
        new = {label_key(old): str(label) for old, label in label_map.items()}
        renamed = [[{new.get(label_key(name), name): votes} for name, votes in own.items()] for own in self.tallies]
        return self.rewritten([_cell(added(parts)) for parts in renamed])

    def targets(self, labels: list[str]) -> Targets:
        """Each row's shares of the votes for these classes, and its winner. A tie leaves the row without a label."""
        names = list(self.spellings())
        found = match_classes(labels, Cells.as_written(pa.chunked_array([names], TEXT)))
        places = dict(zip(names, np.where(found.labelled, found.values, -1).tolist(), strict=True))
        votes = np.zeros((len(self.tallies), len(labels) + 1), np.float32)  # the last column is for unknown classes
        for row, tally in enumerate(self.tallies):
            for name, count in tally.items():
                votes[row, places[name]] += count

        votes = votes[self.index]
        unknown = votes[:, -1] > 0
        votes = votes[:, :-1] * ~unknown[:, None]
        leading = (votes == votes.max(axis=1, keepdims=True)) & (votes > 0)
        # A tied row still needs a class to be counted under, and always taking the first would favour it.
        winners = (leading * (1 + np.random.default_rng(0).random(leading.shape, np.float32))).argmax(axis=1)
        shares = votes / votes.sum(axis=1, keepdims=True).clip(min=1e-30)
        return Targets(winners, leading.sum(axis=1) == 1, unknown, shares, tied=leading.sum(axis=1) > 1)


def added(tallies: Sequence[Tally]) -> Tally:
    """The sum of several tallies."""
    total: Tally = {}
    for tally in tallies:
        for name, votes in tally.items():
            total[name] = total.get(name, 0) + votes
    return total


def read_tallies(table: Table, spec: str, classes: Sequence[str], notes: list[str]) -> list[Tally]:
    """Count the votes in each row of a table.

    Args:
        table: The table.
        spec: Its column of votes, or several columns joined by `+`.
        classes: The task's classes, if they are known. They tell the names of classes from those of raters.
        notes: Where to say how numbers were read.

    Returns:
        Each row's tally, which is empty if it has no votes.

    Raises:
        TercetError: If the cells are not votes, or may as well be counts as raters' votes.
    """
    written = _written(table, spec)
    where = f"{spec!r} of {table.name}"
    amounts = _as_numbers(written, table.options.decimal)
    if amounts is not None and not spec.endswith(EVERY_KEY) and _are_amounts(written, amounts, classes, spec, where):
        notes.append(f"{where} gives each class's votes or probability. For raters' votes, give '{spec}.*:{VOTES}'.")
        tallies = [_amounts_as_tally(cell, own) for cell, own in zip(written, amounts, strict=True)]
        _refuse_impossible(table, spec, tallies)
        return tallies

    cast = [Counter(cell.values() if isinstance(cell, dict) else cell) for cell in written]
    names = pa.array({name for votes in cast for name in votes}, TEXT)
    marks = names.filter(matches(names, MARK) & ~matches(names, "^[-−]1")).to_pylist()  # -1 often ends a scale
    no_vote = set(map(label_key, [*marks, *table.options.no_label]))
    return [{name: count for name, count in votes.items() if label_key(name) not in no_vote} for votes in cast]


def has_votes(table: Table, spec: str) -> np.ndarray:
    """Which of a table's rows have a vote in `spec`, whatever their form."""
    return np.array(list(map(bool, _written(table, spec))), bool)


def _written(table: Table, spec: str) -> list[Written]:
    """Each row's cell as a list or a map. Several columns are a map from their names."""
    names = column_names(table, spec)
    columns = [ballots(table, name, column_of(table, name)) for name in names]
    if len(names) > 1:
        rows = zip(*(column.to_pylist() for column in columns), strict=True)
        return [_stated(dict(zip(names, row, strict=True))) for row in rows]
    cells = Cells.as_written(columns[0])
    values = cells.values.to_pylist()
    scores = numbers(cells.values, table.options.decimal)
    separator = find_separator(values[:SAMPLE]) if np.isnan(scores[matches(cells.values, ".")]).any() else ""
    distinct = []
    for place, cell in enumerate(values):
        items = parsed(cell)
        parts = items.values() if isinstance(items, dict) else items or []
        if any(isinstance(part, list | dict) for part in parts):
            raise TercetError(
                f"{table.name}, line {table.lines[(cells.index == place).argmax()]}: {spec!r} holds"
                f" {shortened(cell)!r}, and a vote is for one class. Give --label a list or a map of such votes."
            )
        distinct.append(_stated(split_labels(cell, separator) if items is None else items))
    return [distinct[place] for place in cells.index.tolist()]


def _stated(items: list[Any] | dict[str, Any]) -> Written:
    """The items as text, without those that are missing."""
    pairs = items.items() if isinstance(items, dict) else enumerate(items)
    texts = {str(key).strip(): text_of(item).strip() for key, item in pairs if item is not None and item == item}
    stated = {key: text for key, text in texts.items() if text}
    return stated if isinstance(items, dict) else list(stated.values())


def _as_numbers(written: list[Written], decimal: str | None) -> list[np.ndarray] | None:
    """Each row's items as numbers, where all of them are. A mark for a missing number is NaN."""
    items = pa.array([item for cell in written for item in (cell.values() if isinstance(cell, dict) else cell)], TEXT)
    values = numbers(items, decimal)
    if np.isnan(values).all() or (np.isnan(values) & ~matches(items, NO_NUMBER)).any():
        return None
    return np.split(values, np.cumsum(list(map(len, written)))[:-1])


def _are_amounts(written: list[Written], rows: list[np.ndarray], classes: Sequence[str], spec: str, where: str) -> bool:
    """Whether the numbers say how many votes each class got, rather than being the votes themselves."""
    keys = {key for cell in written if isinstance(cell, dict) for key in cell}
    if keys and classes:
        return not set(map(label_key, keys)).isdisjoint(map(label_key, classes))
    rows = [own for row in rows[:SAMPLE] if len(own := row[~np.isnan(row)])]
    values = np.concatenate([np.empty(0), *rows])
    if (values % 1).any():
        return bool(keys) or values.max() <= 1
    totals = Counter(row.sum() for row in rows)
    one_total = len(rows) >= LEAST_ROWS and max(totals.values()) >= SAME_TOTAL * len(rows) and values.std() > 0
    if one_total and totals.most_common(1)[0][0] > 0 and max(map(len, rows)) > 1:
        return True
    if not keys:
        return False
    pairs = np.array([pair for row in rows for pair in permutations(row[:FEW], 2)]).reshape(-1, 2)
    if len(np.unique(values)) > 2 * FEW or not len(pairs) or not pairs.std():
        return True
    correlation = np.corrcoef(pairs.T)[0, 1]
    if CORRELATIONS[0] <= correlation <= CORRELATIONS[1]:
        raise TercetError(
            f"{where} maps names to numbers, which may be classes' counts or raters' votes. List the classes with"
            f" --classes or, for a map of raters, give --label '{spec}{EVERY_KEY}:{VOTES}'."
        )
    return bool(correlation < CORRELATIONS[0])


def _amounts_as_tally(cell: Written, amounts: np.ndarray) -> Tally:
    """In a list, a class's name is its position. A lone number is the share of the votes for 1 against 0."""
    if isinstance(cell, list) and len(cell) == 1:
        amounts = np.array([1 - amounts[0], amounts[0]])
    names = list(cell) if isinstance(cell, dict) else map(str, range(len(amounts)))
    return {name: amount for name, amount in zip(names, amounts.tolist(), strict=True) if amount and amount == amount}


def _refuse_impossible(table: Table, spec: str, tallies: list[Tally]) -> None:
    for line, tally in zip(table.lines, tallies, strict=True):
        amounts = list(tally.values())
        if min(amounts, default=0) < 0:
            raise TercetError(
                f"{table.name}, line {line}: {spec!r} holds a negative number,"
                " which cannot be a count or a probability."
                " If those are logits or log-probabilities, turn them into probabilities."
            )
        if any(amount % 1 for amount in amounts) and max(amounts) <= 1 and sum(amounts) > 1 + ROUNDING:
            raise TercetError(
                f"{table.name}, line {line}: the probabilities in {spec!r} add up to {sum(amounts):.3g}, and votes are"
                " for one class a row. For several labels a row, round them to 0 and 1, and leave out :votes."
            )


def _cell(tally: Tally) -> str:
    return json.dumps(tally, ensure_ascii=False, sort_keys=True) if tally else ""
