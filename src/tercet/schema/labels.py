"""From a label column to a kind and its targets."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tercet.data.task_types import Multiclass, Multilabel, Regression, TaskType
from tercet.errors import TercetError
from tercet.schema.cells import (
    NO_NUMBER,
    NONE_SET,
    SEPARATORS,
    WEAK_SEPARATORS,
    Cells,
    as_list,
    find_separator,
    folded,
    label_key,
    lists_of_numbers,
    matches,
    numbers,
    split_labels,
)

MAX_CLASSES = 10_000
MAX_LABEL_CELLS = 500_000_000  # rows times labels: two gigabytes of targets
FEW = 10  # so many whole numbers are classes, and twice as many if they run without a gap
SAMPLE = 2_000  # distinct values that decide whether labels are joined
# What people and programs put for no label.
MARK = r"(?i:^([-–—]+|\?+|[-−](1|100|99+)(\.0+)?|un(labell?ed|annotated)|<na>|\\n|#n/a|#(ref|value)!)$)"
MARK_OR_NAME = {"na", "n/a", "nan", "null"}  # NA is also a region, and `nan` a language


@dataclass
class Targets:
    """One entry for every row. A row that is neither `labelled` nor `unknown` has no label."""

    values: np.ndarray
    labelled: np.ndarray
    unknown: np.ndarray  # has a label that the kind lacks


def suggested_type(cells: Cells) -> tuple[str, str]:
    """The name of the kind that the values suggest, and the reason if it is not plain."""
    sample = [value for value in cells.values[:SAMPLE].to_pylist() if value]
    if lists_of_numbers(sample):
        return Multilabel.name, "numbers joined by ','"
    if (parsed := _numbers(cells)) is not None:
        parsed = parsed[~np.isnan(parsed)]
        if (parsed % 1).any():
            return Regression.name, "numbers with commas" if any("," in value for value in sample) else ""
        distinct = np.unique(parsed)
        gapless = distinct[-1] - distinct[0] < len(distinct)
        repeated = len(distinct) <= max(2, len(cells.index) / 2)
        few = len(distinct) <= 2 * FEW if gapless else len(distinct) <= FEW and repeated
        return Multiclass.name if few else Regression.name, f"{len(distinct):,} distinct whole numbers"
    if separator := find_separator(sample):
        return Multilabel.name, f"labels joined by {separator!r}"
    lists = cells.values.filter(matches(cells.values, r"^\[.*[\s,]")).to_pylist()
    if NONE_SET in sample or any(len(as_list(cell) or ()) > 1 for cell in lists):
        return Multilabel.name, ""
    return Multiclass.name, ""


def _numbers(cells: Cells) -> np.ndarray | None:
    """The values as numbers, if that is what the column holds."""
    parsed = cells.numbers
    numeric = ~np.isnan(parsed)
    if numeric.sum() < 2 or matches(cells.values[:SAMPLE], r"^0\d+$").any():  # `007` is a code
        return None
    others = cells.values.filter(~numeric)
    words = np.flatnonzero(~numeric)[~matches(others, NO_NUMBER) & matches(others, ".")]
    # A few typing slips do not turn scores into classes. Among 0, 1 and `unsure`, the word is a class.
    slips = numeric.sum() > FEW and cells.counts[words].sum() <= 0.1 * cells.counts[numeric].sum()
    return parsed if slips or not len(words) or _lone_word(cells) else None


def _lone_word(cells: Cells) -> bool:
    """Whether one row among many numbers holds a word, as when a file was sorted, header and all."""
    words = np.isnan(cells.numbers) & matches(cells.values, r"^\pL") & ~matches(cells.values, NO_NUMBER)
    return cells.counts[words].sum() == 1 and cells.counts[~np.isnan(cells.numbers)].sum() >= 2 * FEW


def build_type(cells: Cells, asked: str | None, value_type: type | None, where: str) -> TaskType:
    """The kind that was asked for or that the values suggest, with its labels. A Score's figures are left to fit."""
    name = asked or suggested_type(cells)[0]
    if name == Regression.name:
        return Regression()
    if name == Multiclass.name and len(cells.values) > 10 * MAX_CLASSES:
        raise _too_many(len(cells.values), where)
    labels = [group[0] for group in spelling_groups(label_rows(cells, name, bool(asked)))]
    if len(labels) > MAX_CLASSES:
        raise _too_many(len(labels), where)
    if name == Multiclass.name:
        return Multiclass(labels, value_type=value_type.__name__ if value_type else "str")
    if len(labels) * len(cells.index) > MAX_LABEL_CELLS:
        raise TercetError(
            f"{where} has {len(labels):,} labels on {len(cells.index):,} rows. Rows times labels may be"
            f" {MAX_LABEL_CELLS:,} at most: leave out some rows, or the rarest labels."
        )
    numbered = all(cell.startswith("[") and not cell.strip("[]0123456789, ") for cell in cells.spellings())
    return Multilabel(labels, value_type="int" if numbered else "str")


def label_rows(cells: Cells, task_type: str, asked: bool) -> Counter[str]:
    """The rows of each label, as spelt. Unless the kind was asked for, what stands for no label is left out."""
    spellings = cells.spellings()
    if not asked and task_type == Multiclass.name and (parsed := _numbers(cells)) is not None:
        spellings = {value: spellings[value] for value in cells.values.filter(~np.isnan(parsed)).to_pylist()}
    separator = find_separator(list(spellings)[:SAMPLE], asked=True) if task_type == Multilabel.name else ""
    rows: Counter[str] = Counter()
    for cell, count in spellings.items():
        labels = split_labels(cell, separator)
        rows.update(dict.fromkeys(labels if task_type == Multilabel.name or len(labels) < 2 else [cell], count))
    return rows - Counter({mark: rows[mark] for mark, sure in doubtful_marks(rows).items() if sure and not asked})


def _too_many(count: int, where: str) -> TercetError:
    return TercetError(
        f"{where} has {count:,} distinct labels; the limit is {MAX_CLASSES:,}."
        " Name the right column with --label COL, or read numbers as scores with --label COL:regression."
    )


def spelling_groups(rows: Counter[str]) -> list[list[str]]:
    """Each label's spellings, the commonest first, in an order that the order of the rows cannot change."""
    key = folded if are_codes(rows) else label_key
    spellings = defaultdict(list)
    for label in sorted(rows, key=lambda label: (-rows[label], len(label), label)):
        spellings[key(label)].append(label)
    groups = [spellings[key] for key in sorted(spellings)]
    order = np.argsort(numbers(pa.array([group[0] for group in groups], pa.large_string())), kind="stable")
    return [groups[index] for index in order]


def are_codes(labels: Iterable[str]) -> bool:
    """Whether every digit counts, as when `250.0` and `250.00` are both there."""
    decimals = [label for label in labels if re.fullmatch(r"\d+\.\d+", label)]
    return len(set(map(label_key, decimals))) < len(decimals)


def doubtful_marks(labels: Iterable[str]) -> dict[str, bool]:
    """The labels that look like marks for no label, each with whether that is all but sure."""
    keys = {label: label_key(label) for label in labels}
    others = {key for key in keys.values() if not re.search(MARK, key)} - MARK_OR_NAME
    if len(others) < 2 or any(key.startswith(("-", "+", "−")) for key in others):
        return {}  # one end of a scale
    unsure = MARK_OR_NAME | ({"-1"} if others == {"0", "1"} else set())  # -1, 0 and 1 are often three sentiments
    return {label: key not in unsure for label, key in keys.items() if key not in others}


def encode(task_type: TaskType, cells: Cells) -> Targets:
    """Match each row's label to the kind by name."""
    if isinstance(task_type, Regression):
        values = cells.numbers.astype(np.float32)
        labelled, unknown = ~np.isnan(values), np.zeros(len(values), bool)
    else:
        values, labelled = _match(task_type, cells.values.to_pylist())
        unknown = ~labelled & ~matches(cells.values, rf"^$|^\[\s*\]$|{MARK}")
        if not np.isnan(numbers(pa.array(task_type.labels, pa.large_string()))).any():
            unknown &= ~matches(cells.values, NO_NUMBER)
            unknown &= ~(np.isnan(cells.numbers) & _lone_word(cells))
    return Targets(values[cells.index], labelled[cells.index], unknown[cells.index])


def _match(task_type: Multiclass | Multilabel, cells: list[str]) -> tuple[np.ndarray, np.ndarray]:
    # The loosest spelling that still tells the labels apart.
    key = next((key for key in (label_key, folded) if len(set(map(key, task_type.labels))) == task_type.size), str)
    known = {key(label): index for index, label in enumerate(task_type.labels)}
    # A spreadsheet turns one file's 0 and 1 into another's FALSE and TRUE.
    if {"0", "1"} == known.keys() or {"false", "true"} == known.keys():
        no, yes = (known[key] for key in sorted(known))
        known |= {"0": no, "1": yes, "false": no, "true": yes}
    if isinstance(task_type, Multiclass):  # labelling tools save one class as a list of one
        items = (split_labels(cell, "") for cell in cells)
        only = (known.get(key(one[0]), -1) if len(one) == 1 else -1 for one in items)
        found = np.array([known.get(key(cell), item) for cell, item in zip(cells, only, strict=True)], np.int64)
        return found, found >= 0

    def read(cell: str, separator: str) -> list[int]:
        return [known.get(key(label), -1) for label in split_labels(cell, separator)]

    # One separator serves the whole column: the one under which the most labels are known.
    sample = cells[:SAMPLE]
    separators = ["", *(one for one in (*SEPARATORS, *WEAK_SEPARATORS) if any(one in cell for cell in sample))]
    separator = max(separators, key=lambda one: sum(len(row) for cell in sample if -1 not in (row := read(cell, one))))
    values, labelled = np.zeros((len(cells), task_type.size), np.float32), np.zeros(len(cells), bool)
    whole = {folded(label): [index] for index, label in enumerate(task_type.labels)}  # a label may hold the separator
    for row, cell in enumerate(cells):
        if cell and -1 not in (places := whole.get(folded(cell)) or read(cell, separator)):
            values[row, places], labelled[row] = 1, True
    return values, labelled
