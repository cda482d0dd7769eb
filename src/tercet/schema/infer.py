"""Choosing the label from what the columns hold."""

import re
from collections import Counter

import numpy as np
import pyarrow.compute as pc

from tercet.errors import TercetError
from tercet.schema.cells import label_key
from tercet.schema.column_statistics import FLAGS, ColumnStatistics
from tercet.schema.labels import CLASSIFICATION, FEW, MULTILABEL, REGRESSION
from tercet.schema.names import is_guess, is_label, is_like_label
from tercet.schema.nested import EVERY_KEY
from tercet.schema.tools import tool_of
from tercet.tables import Table
from tercet.wording import quoted

SPLIT = r"(?i)^(train(ing)?|dev|val|valid(ation)?|test)$"


class NoLabel(TercetError):
    """No column of a table could be the label."""


def choose_label(
    columns: list[ColumnStatistics], texts: list[ColumnStatistics], source: Table
) -> tuple[str, list[str]]:
    """The label among the columns that are not texts, and notes."""
    table = source.name
    own = _tools_labels(source, columns)
    passed_over: list[str] = []
    if own:
        candidates = own
    else:
        candidates, passed_over = label_candidates(columns, texts)
    flags = [column.name for column in candidates if column.is_flag] or _unjudged_flags(candidates)
    if len(flags) == len(candidates) > 2:
        return "+".join(column.name for column in columns if column.name in flags or _never_set(column)), []
    # The name settles it only if no other column has a claim by its name too.
    named = [column for column in candidates if is_like_label(column.name)]
    named = [column for column in named if column.name.lower().startswith("gold")] or named
    chosen = _slots(named, columns)
    if not chosen and len(named) == 1 and is_label(named[0].name):
        chosen = named
    if chosen:
        passed_over += [column.name for column in candidates if column not in chosen]
    elif len(candidates) == 1:
        chosen = candidates
    if chosen:
        passed_over += [column.name for column in columns if is_like_label(column.name) and not own]
        passed_over = [name for name in dict.fromkeys(passed_over) if name not in [column.name for column in chosen]]
        notes = []
        if passed_over:
            notes.append(f"Passed over as the label: {quoted(passed_over)}.")
        return "+".join(column.name for column in chosen), notes
    if candidates:
        listed = ", ".join(f"{column.name!r} ({_summary(column)})" for column in candidates[:30])
        together = f", or give --label '{'+'.join(flags[:30])}' for one multi-label task" if len(flags) > 1 else ""
        raise TercetError(
            f"{table} has several columns that could be the label: {listed}."
            f" Choose with --label COL. Repeat it to learn several at once{together}.{_votes_hint(candidates)}"
        )
    constant = [column for column in columns if len(column.values) == 1 and column.holds in ("words", "numbers")]
    if len(constant) == 1:
        # A rare class may lie outside the sample. If none does, the later error "one class only" says more.
        return constant[0].name, []
    others = f"the other columns are {quoted(column.name for column in columns)}" if columns else "it has no others"
    if len(source.columns) == 1 and texts and (mark := _mark_in_every_line(texts[0])):
        others += f". If each line is a text and a label with {mark!r} between them, give --delimiter {mark!r}"
    pairs = ""
    if len(texts) == 2:
        pairs = " If each row is a query and its answer, or two duplicates, give --retrieval."
    none = " With no labels yet, list the classes in --classes FILE, or pick rows to label with tercet suggest."
    raise NoLabel(
        f"No column of {table} looks like a label. Name it with --label COL;"
        f" the text is {quoted(column.name for column in texts)}, and {others}.{none}{pairs}"
    )


def _votes_hint(candidates: list[ColumnStatistics]) -> str:
    """Several possible labels within one JSON map may be its raters."""
    maps = Counter(column.name.rpartition(".")[0] for column in candidates)
    name = next((name for name, count in maps.most_common() if name and count > 2), None)
    return f" If {name!r} holds annotators' votes, give --label '{name}{EVERY_KEY}'." if name else ""


def _tools_labels(table: Table, columns: list[ColumnStatistics]) -> list[ColumnStatistics]:
    """The columns in which the table's tool keeps its answers, if it is a tool's export."""
    tool = tool_of(table)
    for pattern in tool.labels if tool else ():
        own = [column for column in columns if re.fullmatch(pattern, column.name)]
        if any(len(column.values) > 1 for column in own):
            return [column for column in own if len(column.values)]
    return []


def _unjudged_flags(columns: list[ColumnStatistics]) -> list[str]:
    """Columns of 0 and 1 that have -1 in the very same rows, which nobody judged."""
    keys = [
        np.array([label_key(value) for value in c.cells.values.to_pylist()], object)[c.cells.index]
        for c in columns[:100]
    ]
    alike = all(set(own) <= {*FLAGS, "-1"} and np.array_equal(own == "-1", keys[0] == "-1") for own in keys)
    return [column.name for column in columns] if alike else []


def _slots(named: list[ColumnStatistics], columns: list[ColumnStatistics]) -> list[ColumnStatistics]:
    """`label_1`, `label_2` and so on, if they hold a row's labels in turn. Annotators' columns would often agree."""
    stems = {re.sub(r"\d+$", "", column.name) for column in named}
    slots = [c for c in columns if c.name[-1].isdigit() and re.sub(r"\d+$", "", c.name) in stems and len(c.values)]
    if len(stems) != 1 or len(slots) < 2 or any(column.holds != "words" for column in slots):
        return []
    first, second = (np.array(c.cells.values.to_pylist(), object)[c.cells.index] for c in slots[:2])
    shared = set(first) & set(second) - {""}
    same_labels = 2 * len(shared) >= len(set(second) - {""})
    if not same_labels:
        return []
    agreement = (first == second)[first != ""].mean()
    return slots if agreement < 0.05 else []


def _mark_in_every_line(text: ColumnStatistics) -> str | None:
    return next((mark for mark in "@#~§:=,;|" if text.share(f"^[^{mark}]*[{mark}][^{mark}]*$") > 0.9), None)


def _never_set(column: ColumnStatistics) -> bool:
    """A flag whose few ones the sample may have missed."""
    return column.is_flag and [label_key(value) for value in column.values.to_pylist()] in (["0"], ["false"])


def _summary(column: ColumnStatistics) -> str:
    summaries = {
        CLASSIFICATION: f"{column.classes.max() + 1} classes",
        MULTILABEL: "several labels a row",
        REGRESSION: "scores",
    }
    return summaries[column.type]


def label_candidates(
    columns: list[ColumnStatistics], texts: list[ColumnStatistics]
) -> tuple[list[ColumnStatistics], list[str]]:
    """The columns that could well be the label, and the names of those that only just could."""
    possible = [column for column in columns if _could_be_label(column)]
    # What lies within JSON competes with the table's own columns only by its name.
    own = [c for c in possible if not c.within or (is_like_label(c.name) and not is_guess(c.within))]
    possible = own if any(not column.named_as_id for column in own) else possible
    contenders = [column for column in possible if not any(_restates(column, other) for other in possible)]
    likely = [column for column in contenders if not _describes_rows(column, texts, possible)]
    candidates = likely or [column for column in contenders if not column.named_as_id]
    return candidates, [column.name for column in possible if column not in candidates and not column.named_as_id]


def _could_be_label(column: ColumnStatistics) -> bool:
    if column.holds not in ("numbers", "lists", "words") or column.share(SPLIT) == 1:
        return False
    if len(column.values) == 1:  # a column of ticks and blanks
        return column.is_flag and not _never_set(column) and not column.filled.all()
    rows = column.filled.sum() if is_like_label(column.name) else len(column.filled)
    few = (rows <= FEW and column.variety < 1) or rows <= 3
    return column.holds != "words" or column.variety <= 0.75 or few or is_label(column.name)


def determines(column: ColumnStatistics, other: ColumnStatistics, where: np.ndarray | slice = slice(None)) -> bool:
    """Whether the value in one column all but gives the value in the `other`, in the rows that `where` picks."""
    if column.variety > 0.5:
        return False
    given = column.classes[where] + 1
    found = other.classes[where] + 1
    pairs, rows = np.unique(given * (found.max() + 1) + found, return_counts=True)
    commonest = np.zeros(given.max() + 1, np.int64)
    np.maximum.at(commonest, pairs // (found.max() + 1), rows)
    return bool(len(given) - commonest.sum() <= 0.02 * (len(given) - np.bincount(found).max()))


def _restates(column: ColumnStatistics, other: ColumnStatistics) -> bool:
    """Whether a column is the other one again: with numbers for its names, or as one of its classes or labels."""
    if column is other or other.named_as_id or not (column.holds == "numbers" or column.is_flag):
        return False
    if column.is_flag and not other.is_flag and determines(other, column):
        is_named_label = is_label(column.name) and len(other.values) > 2
        other_has_gaps = (column.filled & ~other.filled).mean() > 0.02
        if is_named_label or other_has_gaps:
            return False  # the other only gives the details of one side
        # A flag that cuts across many classes, as `is_spam` does across senders, is a label in its own right.
        sides = [len(np.unique(other.classes[column.classes == side])) for side in (0, 1)]
        return min(sides) <= 1 or other.holds == "lists"
    same = column.holds == "numbers" and other.holds == "words"
    return same and determines(other, column) and determines(column, other)


def _describes_rows(column: ColumnStatistics, texts: list[ColumnStatistics], columns: list[ColumnStatistics]) -> bool:
    """Whether a column says where a row is from or what is in it, rather than how it was judged."""
    if column.named_as_id or len(column.values) == 1:
        return True
    if is_like_label(column.name):
        return False
    if column.holds == "numbers":
        if column.type != REGRESSION or (column.numbers % 1).any():
            return False
        # A few whole numbers from which a worded label follows are its working, as a depth or a vote count is.
        worded = (other for other in columns if other.holds == "words" and len(other.values) < len(column.values))
        working = len(column.values) <= 2 * FEW and any(determines(column, other) for other in worded)
        return bool(working or np.ptp(column.numbers) > 200 or _numbers_groups(column))
    if column.holds != "words" or len(column.values) <= FEW:
        return False
    titles = any(other.named_as_id and _numbers_groups(other) and _restates(other, column) for other in columns)
    codes = column.share(r"^\S*\d{3}\S*$") > 0.8
    thin = column.variety > (0.2 if len(column.values) > 4 * FEW else 0.4)  # too few rows a class to learn from
    return titles or codes or thin or any(_quotes(column, text) for text in texts)


def _numbers_groups(column: ColumnStatistics) -> bool:
    """Whether the numbers count documents or pairs: rising through the table, or each on the same few rows."""
    if column.holds != "numbers":
        return False
    rising = (np.diff(column.numbers) >= 0).all() and column.numbers[0] in (0, 1)
    counts_up = rising and np.ptp(column.numbers) < 2 * len(column.values)
    return bool(counts_up or np.ptp(column.cells.counts) == 0)


def _quotes(column: ColumnStatistics, text: ColumnStatistics) -> bool:
    """Whether the values are words picked out of the text."""
    found, within = (pc.utf8_lower(c.cells.values.take(c.cells.index[:200])).to_pylist() for c in (column, text))
    return bool(np.mean([value in cell for value, cell in zip(found, within, strict=True)]) > 0.95)
