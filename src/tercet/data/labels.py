"""From a label column to a kind and its targets."""

from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tercet.data.cells import (
    NO_NUMBER,
    SEPARATORS,
    Cells,
    as_list,
    find_separator,
    label_key,
    lists_of_numbers,
    matches,
    numbers,
    split_labels,
)
from tercet.data.task_types import Multiclass, Multilabel, Regression, TaskType
from tercet.errors import TercetError

MAX_CLASSES = 10_000
MAX_LABEL_CELLS = 500_000_000  # rows times labels: two gigabytes of targets
FEW = 10  # so many whole numbers are classes, and twice as many if they run without a gap
SAMPLE = 2_000  # distinct values that decide whether labels are joined


@dataclass
class Targets:
    """One entry for every row. A row that is neither `labelled` nor `unknown` has no label."""

    values: np.ndarray
    labelled: np.ndarray
    unknown: np.ndarray  # has a label that the kind lacks


def kind_of(cells: Cells) -> tuple[str, str]:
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
    if any(len(items) != 1 for items in map(as_list, sample) if items is not None):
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
    return parsed if slips or not len(words) else None


def build_kind(cells: Cells, asked: str | None, value_type: type | None, where: str) -> TaskType:
    """The kind that was asked for or that the values suggest, with its labels. A Score's figures are left to fit."""
    name = asked or kind_of(cells)[0]
    if name == Regression.name:
        return Regression()
    if name == Multiclass.name and len(cells.values) > 10 * MAX_CLASSES:
        raise _too_many(len(cells.values), where)
    spellings = cells.spellings()
    if not asked and name == Multiclass.name and (parsed := _numbers(cells)) is not None:
        spellings = {value: spellings[value] for value in cells.values.filter(~np.isnan(parsed)).to_pylist()}
    separator = find_separator(list(spellings)[:SAMPLE], asked=True) if name == Multilabel.name else ""
    rows: Counter[str] = Counter()
    for cell, count in spellings.items():
        labels = split_labels(cell, separator)
        rows.update(dict.fromkeys(labels if name == Multilabel.name or len(labels) == 1 else [cell], count))
    labels = _one_spelling_each(rows)
    if len(labels) > MAX_CLASSES:
        raise _too_many(len(labels), where)
    if name == Multiclass.name:
        return Multiclass(labels, value_type=value_type.__name__ if value_type else "str")
    if len(labels) * len(cells.index) > MAX_LABEL_CELLS:
        raise TercetError(
            f"{where} has {len(labels):,} labels on {len(cells.index):,} rows. Rows times labels may be"
            f" {MAX_LABEL_CELLS:,} at most: leave out some rows, or the rarest labels."
        )
    numbered = all(cell.startswith("[") and not cell.strip("[]0123456789, ") for cell in spellings)
    return Multilabel(labels, value_type="int" if numbered else "str")


def _too_many(count: int, where: str) -> TercetError:
    return TercetError(
        f"{where} has {count:,} distinct labels; the limit is {MAX_CLASSES:,}."
        " Name the right column with --label COL, or read numbers as scores with --label COL:regression."
    )


def _one_spelling_each(rows: Counter[str]) -> list[str]:
    """The commonest spelling of each label, in an order that the order of the rows cannot change."""
    spellings = defaultdict(list)
    for label in rows:
        spellings[label_key(label)].append(label)
    labels = [min(spellings[key], key=lambda label: (-rows[label], len(label), label)) for key in sorted(spellings)]
    return [labels[index] for index in np.argsort(numbers(pa.array(labels, pa.large_string())), kind="stable")]


def encode(kind: TaskType, cells: Cells) -> Targets:
    """Match each row's label to the kind by name."""
    if isinstance(kind, Regression):
        values = cells.numbers.astype(np.float32)
        labelled, unknown = ~np.isnan(values), np.zeros(len(values), bool)
    else:
        values, labelled = _match(kind, cells.values.to_pylist())
        unknown = ~labelled & matches(cells.values, ".")
        if not np.isnan(numbers(pa.array(kind.labels, pa.large_string()))).any():
            unknown &= ~matches(cells.values, NO_NUMBER)
    return Targets(values[cells.index], labelled[cells.index], unknown[cells.index])


def _match(kind: Multiclass | Multilabel, cells: list[str]) -> tuple[np.ndarray, np.ndarray]:
    known = {label_key(label): index for index, label in enumerate(kind.labels)}
    # A spreadsheet turns one file's 0 and 1 into another's FALSE and TRUE.
    if {"0", "1"} == known.keys() or {"false", "true"} == known.keys():
        known |= {"0": 0, "1": 1, "false": 0, "true": 1}
    if isinstance(kind, Multiclass):
        found = [known.get(label_key(cell), _only_item(cell, known)) for cell in cells]
        return np.array(found, np.int64), np.array(found) >= 0
    values, labelled = np.zeros((len(cells), kind.size), np.float32), np.zeros(len(cells), bool)
    for row, cell in enumerate(cells):
        for separator in ("", *SEPARATORS, " ") if cell else ():
            keys = [label_key(label) for label in split_labels(cell, separator)]
            if any(key not in known for key in keys):
                continue
            values[row, [known[key] for key in keys]], labelled[row] = 1, True
            break
    return values, labelled


def _only_item(cell: str, known: dict[str, int]) -> int:
    """Labelling tools save one class as a list of one."""
    items = as_list(cell) or []
    return known.get(label_key(items[0]), -1) if len(items) == 1 else -1
