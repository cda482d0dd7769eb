"""From several votes on a text to its label. Every tool's annotators are counted here, in the same way."""

from collections import Counter
from collections.abc import Sequence
from enum import Enum, auto
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from tercet.schema.cells import (
    Cells,
    as_list,
    find_separator,
    folded,
    is_flag_map,
    label_key,
    numbers,
    parsed,
    split_labels,
    stated_flags,
)
from tercet.schema.labels import SAMPLE, are_codes
from tercet.tables.table import TEXT
from tercet.tables.values import as_json

# One annotator's answer. A list holds the labels that were chosen, so it speaks against all others, and may be empty.
# A dict says yes or no to some labels, and nothing of the rest.
Ballot: TypeAlias = list[str] | dict[str, bool]

NOTHING_CHOSEN = "[]"
MOSTLY = 0.5  # the share of lists that repeat a label, from which they are votes and the repeats no slips
PANEL = 0.1  # the same where all lists are equally long, as those of a panel are


class Voting(Enum):
    """What a task makes of several votes on one text."""

    ONE_WINS = auto()
    SEVERAL_WIN = auto()  # so a list in a cell is one annotator's labels, whatever it repeats
    MEAN = auto()


def tally(ballots: Sequence[Ballot]) -> Ballot | None:
    """The answer that most ballots give, or None where they tie.

    Among single choices, the commonest wins. Otherwise each label needs more than half of the ballots that judge it.
    """
    ballots = _in_one_spelling(ballots)
    lists = [list(dict.fromkeys(ballot)) for ballot in ballots if isinstance(ballot, list)]
    maps = [ballot for ballot in ballots if isinstance(ballot, dict)]
    if not maps and all(len(chosen) < 2 for chosen in lists):
        top = Counter(map(tuple, lists)).most_common(2)
        tied = len(top) == 2 and top[0][1] == top[1][1]
        return None if tied or not top else list(top[0][0])

    lists_with = Counter(label for chosen in lists for label in chosen)
    judged = [*lists_with, *(label for flags in maps for label in flags)]
    lead = {label: 2 * lists_with[label] - len(lists) for label in judged}  # the votes for it, less those against
    for flags in maps:
        for label, flag in flags.items():
            lead[label] += 1 if flag else -1
    if not lists:
        return {label: votes > 0 for label, votes in lead.items() if votes} or None
    if 0 in lead.values():
        return None
    return [label for label, votes in lead.items() if votes > 0]


def _in_one_spelling(ballots: Sequence[Ballot]) -> Sequence[Ballot]:
    """The ballots, with `Spam` and `spam` made the same vote."""
    labels = sorted({label for ballot in ballots for label in ballot})
    if len(labels) < 2:
        return ballots
    key = folded if are_codes(labels) else label_key
    spellings = {key(label): label for label in labels}
    usual = {label: spellings[key(label)] for label in labels}
    return [
        [usual[label] for label in ballot]
        if isinstance(ballot, list)
        else {usual[label]: flag for label, flag in ballot.items()}
        for ballot in ballots
    ]


def repeat_labels(cells: Cells, takes_one: bool) -> bool:
    """Whether the cells are lists that repeat their labels, as in `["rude", "kind", "kind"]`, and so are votes.

    If the task is known to take one label a row, as `takes_one` says, a single repeat shows it.
    """
    lists = [as_list(cell) or [] for cell in cells.values.to_pylist()]
    lengths = np.array(list(map(len, lists)))
    repeating = lengths > [len(set(items)) for items in lists]
    if takes_one or not repeating.any():
        return bool(repeating.any())
    share = cells.counts[repeating].sum() / cells.counts[lengths > 1].sum()
    is_panel = len(set(lengths[lengths > 0])) == 1
    return bool(share >= (PANEL if is_panel else MOSTLY))


def winners(cells: Cells, voting: Voting | None) -> pa.ChunkedArray:
    """Each row's commonest label or its mean score, where its cell is a list of votes. It is blank after a tie."""
    chosen = []
    for cell in cells.values.to_pylist():
        votes = as_list(cell)
        if votes is None:
            chosen.append(cell)
        elif voting is Voting.MEAN:
            chosen.append(_mean(numbers(pa.array(votes, TEXT))))
        else:
            chosen.append("".join(tally([[vote] for vote in votes]) or ()))
    return pa.chunked_array([pa.array(chosen, TEXT).take(cells.index)])


def verdicts(column: pa.ChunkedArray, items: np.ndarray, voting: Voting) -> pa.ChunkedArray:
    """The label column with each item's verdict in its first row, and its other rows blank.

    `items` gives, for each row, the first row that votes on the same text. `voting` is the task's.
    """
    cells = column.to_pylist()
    distinct = Cells.of(column)
    if voting is Voting.SEVERAL_WIN and (separator := find_separator(list(distinct.spellings())[:SAMPLE], asked=True)):
        cells = [cell.strip() and as_json(split_labels(cell, separator)) for cell in cells]
    voters: dict[int, list[int]] = {}
    for row, item in enumerate(items.tolist()):
        if cells[row].strip():
            voters.setdefault(item, []).append(row)

    decided = [""] * len(cells)
    for item, rows in voters.items():
        if len(rows) == 1:
            decided[item] = cells[rows[0]]
        elif voting is Voting.MEAN:
            decided[item] = _mean(distinct.numbers[distinct.index[rows]])
        else:
            decided[item] = _cell([cells[row].strip() for row in rows])
    return pa.chunked_array([pa.array(decided, TEXT)])


def _mean(scores: np.ndarray) -> str:
    """The cell for the mean of the scores that are not NaN."""
    scores = scores[~np.isnan(scores)]
    return f"{scores.mean():.7g}" if len(scores) else ""


def _cell(votes: list[str]) -> str:
    """The cell for the tally of several cells."""
    verdict: Any = tally(list(map(_ballot, votes)))
    if verdict is None:
        return ""
    is_bare = isinstance(verdict, list) and len(verdict) == 1 and verdict[0] in votes
    return verdict[0] if is_bare else as_json(verdict)


def _ballot(cell: str) -> Ballot:
    value = parsed(cell)
    if is_flag_map(value):
        return stated_flags(value)
    labels = as_list(cell)
    return [cell] if labels is None else labels
