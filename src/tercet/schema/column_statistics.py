"""What each column of a table holds, judged from a sample of its values."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tercet.schema.cells import NO_NUMBER, Cells, find_separator, label_key, matches, split_labels
from tercet.schema.labels import FEW, MULTILABEL, suggested_type
from tercet.schema.names import is_id, is_label, is_own
from tercet.schema.nested import unfolded
from tercet.schema.tools import tool_of
from tercet.tables import Table

# The most rows that the statistics are taken from. More take longer.
SAMPLE = 5_000
# The distinct values of a column whose shape is examined. More take longer.
EXAMINED_VALUES = 200
# Once so many columns are found, no more are looked for within JSON. A path can still name them.
MOST_UNFOLDED = 400
FLAGS = {"0": False, "1": True, "false": False, "true": True, "no": False, "yes": True, "x": True, "✓": True}

WORD = r"[^ -@]{2,12}"  # a month or a weekday in any language
MONTH = r"(jan|feb|m[aä]r|apr|ma[iy]|jun|jul|aug|sep|o[ck]t|nov|de[cz])[a-z]*\.?"
DAY = (
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?|(19|20)\d\d[-/]\d\d|\d{4}[年년] ?\d\d?[月월].{0,4}"
    rf"|\d\d?(\.|st|nd|rd|th)?[- ](de )?{WORD}\.?,?[- ](de )?(19|20)\d\d( ?\S\.)?|\d\d?\.?[- ]{MONTH}([- ]\d\d)?"
    rf"|{MONTH}[- ]\d\d?(st|nd|rd|th)?(,? \d{{4}})?|{MONTH},? \d{{4}}"
    r"|\d{4}[- ]?[qw]\d\d?|q[1-4][- /]\d{4})"
)
TIME = r"\d\d?:\d\d(:\d\d([.,]\d+)?)?( ?[ap]\.?m\.?)?( ?(z|[a-z]{3,4}|[+-]\d\d:?\d\d))*( \d{4})?"
DATE = rf"(?i)^(({WORD}\.?,? )?{DAY}((,? |t| at ){TIME})?|{TIME})$"
# E-mail and web addresses, hashes and telephone numbers.
ADDRESS = (
    r"(?i)^([^<>@]*<\S+@\S+>|\S+@\S+\.\S+|([a-z]+://|www\.)\S+|[0-9a-f-]{24,}"
    r"|\+?\(?\d+\)?([-. ]\(?\d{2,}\)?){2,}|\d+(\.\d+){3})$"
)
SUFFIXES = r"txt|md|pdf|docx?|rtf|html?|xml|json|csv|xlsx?|eml|msg|png|jpe?g|gif|tiff?|wav|mp[34]|flac"
FILE_NAME = rf"(?i)^(\w+:[\\/])?[^\n,;:!?]+\.({SUFFIXES})$"
WORKFLOW = r"(?i)^(completed|pending|submitted|draft|discarded|skipped|validated|default)$"  # of the labelling itself
NUMBER_LIST = r"^\[[-+\d.,eE\s]*\]$"
EXPONENT = r"(?i)^[+-]?\d([.,]\d+)?e[+-]\d+$"  # whose letter is no word
CODE = r"^[!-~]*\d[!-~]*$|^[0-9a-f]{8,}$"
OBJECT = r"""^(\[\s*)?\{\s*(\}|["'][^"']*["']\s*:)|^\[\s*\["""  # JSON that is no list of names
UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"


@dataclass(eq=False)
class ColumnStatistics:
    name: str
    cells: Cells  # of the same sampled rows in every column
    named: bool  # whether the header has a name for it
    within: str = ""  # the column of JSON that it lies in, or that it is
    bookkeeping: bool = False  # a tool's own

    @cached_property
    def filled(self) -> np.ndarray:
        return matches(self.cells.values, ".")[self.cells.index]

    @cached_property
    def values(self) -> pa.Array:
        """The distinct values that are not blank."""
        return self.cells.values.filter(matches(self.cells.values, "."))

    @cached_property
    def shown(self) -> pa.Array:
        """A few of the values, from all over the column, cut short."""
        return pc.utf8_slice_codeunits(self.values[:: len(self.values) // EXAMINED_VALUES + 1], 0, 2_000)

    @cached_property
    def variety(self) -> float:
        """Near 1 where every row differs, near 0 where a few values recur."""
        return len(self.values) / max(1, int(self.filled.sum()))

    @cached_property
    def words(self) -> float:
        """The mean length in words, taking two characters for one where a script has no spaces."""
        spaced = np.asarray(pc.count_substring_regex(self.shown, r"\S*\pL\S*"))
        return float(np.maximum(spaced, np.asarray(pc.count_substring_regex(self.shown, UNSPACED)) / 2).mean())

    def share(self, pattern: str) -> float:
        """The share of the distinct values that match."""
        return float(matches(self.shown, pattern).mean())

    @cached_property
    def type(self) -> str:
        return suggested_type(self.cells)[0]

    @cached_property
    def classes(self) -> np.ndarray:
        return self.cells.classes()

    @cached_property
    def numbers(self) -> np.ndarray:
        """The rows that hold a number, as numbers."""
        parsed = self.cells.numbers[self.cells.index]
        return parsed[~np.isnan(parsed)]

    @cached_property
    def is_flag(self) -> bool:
        return 0 < len(self.values) <= 8 and all(label_key(value) in FLAGS for value in self.values.to_pylist())

    @cached_property
    def holds(self) -> str:
        """One of: nothing, answers (Tercet's own), objects, dates, ids, numbers, lists, words."""
        if is_own(self.name):
            return "answers"
        if not len(self.values):
            return "nothing"
        if self.share(OBJECT) > 0.5 and not self.cells.partly_judged:
            return "objects"
        unless_label = not is_label(self.name)  # class numbers and codes may look like anything
        if self.share(DATE) > 0.8:
            return "dates"
        is_address = self.share(ADDRESS) > 0.8 or self.share(FILE_NAME) > 0.9
        is_status = self.name.lower().endswith("status") and self.share(WORKFLOW) == 1
        if self.bookkeeping or is_status or (is_address and unless_label):
            return "ids"
        stated = self.filled & ~matches(self.cells.values, NO_NUMBER)[self.cells.index]
        numeric = len(self.numbers) > 0.8 * stated.sum() and (self.words < 1 or self.share(EXPONENT) > 0.8)
        if unless_label and numeric and self._dates():
            return "dates"
        if unless_label and (self._serial() if numeric else self.variety > 0.5 and self.share(CODE) > 0.8):
            return "ids"
        if self.words < 30 and self._parts_recur() and self.type == MULTILABEL:
            return "lists"
        return "numbers" if numeric else "words"

    @cached_property
    def could_be_text(self) -> bool:
        """Whether it holds words that vary. Sentences made of a few recurring clauses look like lists of labels."""
        if self.holds not in ("words", "lists") or self.cells.partly_judged:
            return False
        is_constant = len(self.values) == 1 and self.filled.sum() > 2
        return self.words > 0 and not is_constant and self.share(NUMBER_LIST) < 0.5

    @property
    def named_as_id(self) -> bool:
        return is_id(self.name)

    def _parts_recur(self) -> bool:
        """True of joined labels, and not of headlines that end in `| Some Paper`."""
        spellings = self.cells.spellings()
        separator = find_separator(list(spellings)[:EXAMINED_VALUES], asked=True)
        parts = [split_labels(cell, separator) for cell in spellings]
        distinct = len({part for row in parts for part in row})
        return distinct <= max(FEW, 0.5 * self.filled.sum())

    def _dates(self) -> bool:
        """Years, or seconds since 1970."""
        low = self.numbers.min()
        high = self.numbers.max()
        return bool((low >= 1950 and high <= 2100) or (low >= 5e8 and high <= 3e9))

    def _serial(self) -> bool:
        """Whole numbers that count the rows, or that are too long or too varied for scores."""
        values = self.numbers
        if (values != np.round(values)).any() or values.min() < 0:
            return False
        steps = np.diff(values)
        counting = len(values) > 2 and ((steps > 0).all() or (steps == -1).all())
        varied = self.variety > 0.9 and (len(values) >= 50 or values.max() > 100 or not self.named)
        shuffled = self.variety == 1 and len(values) > 5 and np.ptp(values) < len(values)
        return bool(counting or varied or shuffled or values.min() >= 10_000)


def column_statistics(table: Table) -> list[ColumnStatistics]:
    """Of each column, and of each one within a column of JSON."""
    columns = table.cells
    if len(table) > SAMPLE:
        chosen = np.zeros(len(table), bool)
        chosen[np.random.default_rng(0).choice(len(table), SAMPLE, replace=False)] = True
        for column in columns[:EXAMINED_VALUES]:  # one that is filled in only a few rows may be the label
            if pc.sum(pc.not_equal(column.filter(chosen), "")).as_py() < EXAMINED_VALUES:
                chosen[np.flatnonzero(pc.binary_length(column))[:EXAMINED_VALUES]] = True
        columns = [column.filter(chosen) for column in columns]
    named = [bool(header.strip()) for header in table.headers] if table.headers else [True] * len(columns)
    tool = tool_of(table)

    def is_bookkeeping(name: str) -> bool:
        return bool(tool and re.fullmatch(tool.bookkeeping, name))

    found = []
    for name, column, has_name in zip(table.columns, columns, named, strict=True):
        within = name if matches(column, OBJECT).any() else ""
        own = ColumnStatistics(name, Cells.of(column), has_name, within, is_bookkeeping(name))
        found.append(own)
        if own.holds != "objects" or len(found) > MOST_UNFOLDED:
            continue
        for path, cells in unfolded(column).items():
            found.append(ColumnStatistics(name + path, Cells.of(cells), True, name, is_bookkeeping(name + path)))
    return found
