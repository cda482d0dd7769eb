"""What the cells of a label column mean: the task type that they suggest, their labels, and each row's target."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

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
    is_flag_map,
    label_key,
    lists_of_numbers,
    matches,
    numbers,
    parsed,
    split_labels,
    stated_flags,
)

# The task types that a label column can be of, by the names that users give them.
CLASSIFICATION = "classification"
MULTILABEL = "multilabel"
REGRESSION = "regression"
VOTES = "votes"  # classification, learnt from each class's share of the votes
LABEL_TYPES = (CLASSIFICATION, MULTILABEL, REGRESSION, VOTES)

# A column with more distinct labels than this is refused.
MAX_CLASSES = 10_000
# Up to this many whole numbers are classes, or twice as many if they run without a gap. More reads fewer as scores.
FEW = 10
# The distinct values that decide whether labels are joined, or are codes. More take longer.
SAMPLE = 2_000
# What people and programs put for no label.
MARK = r"(?i:^([-–—]+|\?+|[-−](1|100|99+)(\.0+)?|un(labell?ed|annotated)|<na>|\\n|#n/a|#(ref|value)!)$)"
UNJUDGED = -1.0  # the target of a label that nobody judged in a row; it has no loss and no score
MARK_OR_NAME = {"na", "n/a", "nan", "null"}  # NA is also a region, and `nan` a language


@dataclass
class Targets:
    """One entry for every row. A row that is neither `labelled` nor `unknown` has no label."""

    values: np.ndarray
    labelled: np.ndarray
    unknown: np.ndarray  # has a label that the task lacks
    votes: np.ndarray | None = None  # each class's share of the row's votes, where those were read
    tied: np.ndarray | bool = False  # has votes, but no class has the most

    def for_training(self) -> "Targets":
        """A row whose votes tie has no answer to be scored against, but its shares can be learnt."""
        return replace(self, labelled=self.labelled | self.tied)


def suggested_type(cells: Cells) -> tuple[str, str]:
    """The name of the task type that the values suggest, and the reason if it is not plain."""
    sample = [value for value in cells.values[:SAMPLE].to_pylist() if value]
    if lists_of_numbers(sample):
        return MULTILABEL, "numbers joined by ','"
    if (scores := _numbers(cells)) is not None:
        scores = scores[~np.isnan(scores)]
        if (scores % 1).any():
            return REGRESSION, "numbers with commas" if any("," in value for value in sample) else ""
        distinct = np.unique(scores)
        gapless = distinct[-1] - distinct[0] < len(distinct)
        repeated = len(distinct) <= max(2, len(cells.index) / 2)
        few = len(distinct) <= 2 * FEW if gapless else len(distinct) <= FEW and repeated
        return CLASSIFICATION if few else REGRESSION, f"{len(distinct):,} distinct whole numbers"
    if separator := find_separator(sample):
        return MULTILABEL, f"labels joined by {separator!r}"
    lists = cells.values.filter(matches(cells.values, r"^[\[{].*[\s,]")).to_pylist()
    if NONE_SET in sample or _denies_all(cells) or any(len(as_list(cell) or ()) > 1 for cell in lists):
        return MULTILABEL, ""
    return CLASSIFICATION, ""


def _denies_all(cells: Cells) -> bool:
    """Whether some map of flags judges every label, and sets none."""
    if not cells.partly_judged:
        return False
    maps = [value for value in map(parsed, cells.values.to_pylist()) if isinstance(value, dict)]
    names = {name for flags in maps for name in flags}
    return any(len(flags) == len(names) and not any(flags.values()) for flags in maps)


def _numbers(cells: Cells) -> np.ndarray | None:
    """The values as numbers, if that is what the column holds."""
    scores = cells.numbers
    numeric = ~np.isnan(scores)
    if numeric.sum() < 2 or matches(cells.values[:SAMPLE], r"^0\d+$").any():  # `007` is a code
        return None
    others = cells.values.filter(~numeric)
    words = np.flatnonzero(~numeric)[~matches(others, NO_NUMBER) & matches(others, ".")]
    # A few typing slips do not turn scores into classes. Among 0, 1 and `unsure`, the word is a class.
    slips = numeric.sum() > FEW and cells.counts[words].sum() <= 0.1 * cells.counts[numeric].sum()
    return scores if slips or not len(words) or _lone_word(cells) else None


def _lone_word(cells: Cells) -> bool:
    """Whether one row among many numbers holds a word, as when a file was sorted, header and all."""
    words = np.isnan(cells.numbers) & matches(cells.values, r"^\pL") & ~matches(cells.values, NO_NUMBER)
    return cells.counts[words].sum() == 1 and cells.counts[~np.isnan(cells.numbers)].sum() >= 2 * FEW


def class_rows(cells: Cells, asked: bool) -> Counter[str]:
    """The rows of each class, as it is spelt. Unless classes were `asked` for, marks for no label are left out."""
    spellings = cells.spellings()
    if not asked and (scores := _numbers(cells)) is not None:
        spellings = {value: spellings[value] for value in cells.values.filter(~np.isnan(scores)).to_pylist()}
    rows: Counter[str] = Counter()
    for cell, count in spellings.items():
        items = split_labels(cell, "")  # labelling tools save one class as a list of one
        rows.update(dict.fromkeys(items if len(items) < 2 else [cell], count))
    return rows if asked else _without_marks(rows)


def listed_label_rows(cells: Cells, asked: bool) -> Counter[str]:
    """As `class_rows`, for cells that each list any number of labels."""
    spellings = cells.spellings()
    separator = find_separator(list(spellings)[:SAMPLE], asked=True)
    rows: Counter[str] = Counter()
    for cell, count in spellings.items():
        rows.update(dict.fromkeys(split_labels(cell, separator), count))
    return rows if asked else _without_marks(rows)


def _without_marks(rows: Counter[str]) -> Counter[str]:
    return rows - Counter({mark: rows[mark] for mark, sure in doubtful_marks(rows).items() if sure})


def distinct_labels(rows: Counter[str], where: str) -> list[str]:
    """Each label once, in its commonest spelling."""
    labels = [group[0] for group in spelling_groups(rows)]
    if len(labels) > MAX_CLASSES:
        raise too_many(len(labels), where)
    return labels


def too_many(count: int, where: str) -> TercetError:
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


def match_classes(labels: list[str], cells: Cells) -> Targets:
    """The number of each row's class, which is found by its name."""
    place_of = _finder(labels)

    def read(cell: str) -> int:
        place = place_of(cell)
        if place < 0 and len(items := split_labels(cell, "")) == 1:  # labelling tools save one class as a list of one
            return place_of(items[0])
        return place

    places = np.array([read(cell) for cell in cells.values.to_pylist()], np.int64)
    targets = _targets(labels, cells, places, labelled=places >= 0)
    if cells.partly_judged:  # a map that only says no gives no class, known or unknown
        targets.unknown &= np.array([as_list(cell) != [] for cell in cells.values.to_pylist()])[cells.index]
    return targets


def match_label_lists(labels: list[str], cells: Cells) -> Targets:
    """A 0/1 vector for each row's list of labels, which are found by their names. A map may leave some `UNJUDGED`."""
    place_of = _finder(labels)
    texts = cells.values.to_pylist()
    sample = texts[:SAMPLE]

    def read(cell: str, separator: str) -> list[int]:
        return [place_of(label) for label in split_labels(cell, separator)]

    def labels_known(separator: str) -> int:
        return sum(len(places) for cell in sample if -1 not in (places := read(cell, separator)))

    # One separator serves the whole column: the one under which the most labels are known.
    present = [one for one in (*SEPARATORS, *WEAK_SEPARATORS) if any(one in cell for cell in sample)]
    separator = max(["", *present], key=labels_known)
    whole = {folded(label): [index] for index, label in enumerate(labels)}  # a label may hold the separator
    values = np.zeros((len(texts), len(labels)), np.float32)
    labelled = np.zeros(len(texts), bool)
    for row, cell in enumerate(texts):
        places = whole.get(folded(cell)) or read(cell, separator)
        if cell and -1 not in places:
            if cell[0] == "{" and is_flag_map(flags := parsed(cell)):
                judged = [place for place in map(place_of, stated_flags(flags)) if place >= 0]
                values[row] = UNJUDGED
                values[row, judged] = 0
            values[row, places] = 1
            labelled[row] = True
    return _targets(labels, cells, values, labelled)


def _finder(labels: list[str]) -> Callable[[str], int]:
    """A function from any spelling of a label to its place, or to -1."""
    # The loosest spelling that still tells the labels apart.
    key = next((key for key in (label_key, folded) if len(set(map(key, labels))) == len(labels)), str)
    known = {key(label): index for index, label in enumerate(labels)}
    # A spreadsheet turns one file's 0 and 1 into another's FALSE and TRUE.
    if known.keys() in ({"0", "1"}, {"false", "true"}):
        no, yes = (known[name] for name in sorted(known))
        known |= {"0": no, "1": yes, "false": no, "true": yes}
    return lambda label: known.get(key(label), -1)


def _targets(labels: list[str], cells: Cells, values: np.ndarray, labelled: np.ndarray) -> Targets:
    """The targets of the rows, from those of the column's distinct values."""
    unknown = ~labelled & ~matches(cells.values, rf"^$|^\[\s*\]$|{MARK}")
    labels_are_numbers = not np.isnan(numbers(pa.array(labels, pa.large_string()))).any()
    if labels_are_numbers:
        unknown &= ~matches(cells.values, NO_NUMBER)
        unknown &= ~(np.isnan(cells.numbers) & _lone_word(cells))
    return Targets(values[cells.index], labelled[cells.index], unknown[cells.index])
