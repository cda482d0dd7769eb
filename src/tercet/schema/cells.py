"""Reading one column's cells as numbers, as class names, or as lists of labels."""

import ast
import json
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tercet.tables import limits
from tercet.tables.values import as_json
from tercet.wording import whole_characters

SEPARATORS = ("|", ";", ",", "\n", "、", "，", "；")
WEAK_SEPARATORS = ("#", "+", "/", " ", "_")  # which as often stand within one label's name
NONE_SET = '[""]'  # flags that are all 0, which say more than `[]` does: that may be a row that nobody has read
# What programs and spreadsheets write among numbers in place of a missing one.
NO_NUMBER = r"(?i)^([+-]?(nan|inf|infinity)|na|n/a|<na>|null|none|#.+|-+|\?|\.)$"
COMMA = r"^-?[\d.]*,[\d.,]+$"
FULL_WIDTH = r"^[ -~−]*[！-～][ -~！-～]*$"
# Lists as Python prints them: `array([0, 1], dtype=int8)`, `tensor([0, 1])`, `set()`, `[np.str_('joy')]`.
PRINTED = r"^(?:array|tensor|list|set)\((\[[^()]*\])?(?:, \w+=[^()]*)*\)$"
NUMPY_ITEM = r"\bnp\.\w+\(([^()]*)\)"
# Lists that no parser takes: `[joy, fear]`, PostgreSQL's `{joy,fear}`, `0 1 0`, `__label__joy __label__fear`.
BARE = r"""^$|^\[[^\[\]'"]*\]$|^\{[^{}':]*\}$|^[01]([ ,;|]+[01]){2,}$|^(__label__\S+\s*)+$"""
# The most that Python's own parser is given. It is slow, and takes hundreds of bytes for each item.
PRINTED_CHARACTERS = 1_000_000
PRINTED_ITEMS = 20_000
# A spreadsheet saves TRUE and FALSE in the language of its menus.
TRUE = "wahr vrai verdadero verdadeiro vero waar sant sann sand tosi prawda pravda igaz doğru истина"
FALSE = "falsch faux falso onwaar falskt usann falsk epätosi fałsz nepravda hamis yanliş ложь"
BOOLEANS = dict.fromkeys(TRUE.split(), "true") | dict.fromkeys(FALSE.split(), "false")
WHOLE = re.compile(r"\+?(-?(?:0|[1-9]\d*))(?:\.0+|,00?)?")


@dataclass
class Cells:
    """A column as its distinct values, so that each is parsed once."""

    values: pa.Array  # without outer spaces; "" stands for the blank cells
    counts: np.ndarray  # the rows of each value
    index: np.ndarray  # each row's value
    decimal: str | None = None  # the user's decimal mark, for where the values leave it open

    @classmethod
    def of(cls, column: pa.ChunkedArray, decimal: str | None = None) -> "Cells":
        """Find a column's distinct values, and rewrite any lists or flags among them as JSON lists of names."""
        cells = cls.as_written(column, decimal)
        structured = matches(cells.values, r"""(?i)^([\[(]\s*([01]|true|false|null|none|nan)|[{(]\s*["'])""").any()
        return cells.rewritten(_as_names(cells.values.to_pylist())) if structured else cells

    @classmethod
    def as_written(cls, column: pa.ChunkedArray, decimal: str | None = None) -> "Cells":
        """As `of`, but lists keep their own items, even if those are all 0 or 1."""
        cells = cls.plain(column, decimal)
        if matches(cells.values, rf"{PRINTED}|^[\[({{].*{NUMPY_ITEM}").any():
            cells = cells.rewritten(list(map(_unwrapped, cells.values.to_pylist())))
        if matches(cells.values, BARE).all():
            cells = cells.rewritten(_bracketed(cells.values.to_pylist()))
        return cells

    @classmethod
    def plain(cls, column: pa.ChunkedArray, decimal: str | None = None) -> "Cells":
        """A column's distinct values, with nothing rewritten."""
        encoded = pc.utf8_trim_whitespace(column).combine_chunks().dictionary_encode()
        index = np.asarray(encoded.indices)
        return cls(encoded.dictionary, np.bincount(index, minlength=len(encoded.dictionary)), index, decimal)

    def rewritten(self, values: list[str]) -> "Cells":
        """The column with another text for each distinct value. Values that become equal are merged."""
        encoded = pa.array(map(whole_characters, values), self.values.type).dictionary_encode()
        index = np.asarray(encoded.indices)[self.index]
        counts = np.bincount(index, minlength=len(encoded.dictionary))
        return replace(self, values=encoded.dictionary, counts=counts, index=index)

    @cached_property
    def numbers(self) -> np.ndarray:
        return numbers(self.values, self.decimal)

    @cached_property
    def partly_judged(self) -> bool:
        """Whether the cells are still maps of flags. They stay so where some do not judge every label."""
        maps = self.values.filter(matches(self.values, r"^\{"))
        return bool(len(maps)) and all(is_flag_map(parsed(cell)) for cell in maps[:100].to_pylist())

    def ambiguous_number(self) -> str | None:
        """A value such as `50,776`, if nothing says whether its comma parts thousands or decimals."""
        if self.decimal:
            return None
        values = _plain(self.values)
        if _commas_group_thousands(values) is not None:
            return None
        return self.values.filter(matches(values, COMMA))[0].as_py()

    def mapped(self, label_map: dict[str, Any]) -> "Cells":
        """The column with some labels replaced."""
        if not label_map:
            return self
        new = {label_key(old): str(label) for old, label in label_map.items()}
        return self.rewritten([new.get(label_key(value), value) for value in self.values.to_pylist()])

    def classes(self) -> np.ndarray:
        """A number for each row, the same for all spellings of a value; -1 for a blank."""
        seen = {"": -1}
        numbered = [seen.setdefault(label_key(value), len(seen) - 1) for value in self.values.to_pylist()]
        return np.array(numbered, np.int64)[self.index]

    def spellings(self) -> dict[str, int]:
        """The rows of each value that is not blank."""
        return {value: rows for value, rows in zip(self.values.to_pylist(), self.counts.tolist(), strict=True) if value}


def matches(values: pa.Array, pattern: str) -> np.ndarray:
    """Which values the regular expression finds a match in."""
    return np.asarray(pc.match_substring_regex(values, pattern))


def folded(label: str) -> str:
    """The label without differences of case, spacing and character width."""
    return " ".join(unicodedata.normalize("NFKC", label).casefold().split())


def label_key(label: str) -> str:
    """What the spellings of one label have in common. `1.0` is `1` and `WAHR` is `true`, but `007` is not `7`."""
    label = re.sub(r"^__label__|(?<=[^\W\d]{3})\.$", "", folded(label))
    whole = WHOLE.fullmatch(label)
    return whole[1] if whole else BOOLEANS.get(label, label)


def _plain(values: pa.Array) -> pa.Array:
    """Numbers without their signs of currency and per cent."""
    wide = matches(values, FULL_WIDTH)
    if wide.any():  # only those are normalised, or `10²` would become 102
        values = pc.if_else(wide, pc.utf8_normalize(values, "NFKC"), values)
    values = pc.replace_substring(values, "−", "-")
    return pc.replace_substring_regex(values, r"^[$€£+] ?|[ \x{a0}]?[%€]$", "")


def numbers(values: pa.Array, decimal: str | None = None) -> np.ndarray:
    """Each value as a number, or NaN. The column as a whole decides whether a comma is a decimal mark."""
    values = _plain(values)
    if decimal == "," or matches(values, COMMA).any():
        thousands = _commas_group_thousands(values)
        if thousands or (thousands is None and decimal == "."):
            grouped = matches(values, r"^-?\d{1,3}(,\d{3})+(\.\d+)?$")
            values = pc.if_else(grouped, pc.replace_substring(values, ",", ""), values)
        else:
            # Points group thousands only if the column shows that they do. Otherwise `1.250` has a stray decimal point.
            if decimal == "," or matches(values, r"^-?(\d+\.)*\d{3},").any():
                grouped = matches(values, r"^-?[1-9]\d{0,2}(\.\d{3})+(,\d+)?$")
                values = pc.if_else(grouped, pc.replace_substring(values, ".", ""), values)
            values = pc.replace_substring(values, ",", ".")
    valid = matches(values, r"^-?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$")
    parsed = np.asarray(pc.cast(pc.if_else(valid, values, "nan"), pa.float64()))
    return np.where(np.abs(parsed) <= np.finfo(np.float32).max, parsed, np.nan)


def _commas_group_thousands(values: pa.Array) -> bool | None:
    """`1,250` is over a thousand beside `987` or `1,250.5`, and a decimal beside `0,5`. None if nothing tells."""
    commas = matches(values, COMMA)
    if not commas.any() or not matches(values, r"^-?[1-9]\d{0,2}(,\d{3})+(\.\d+)?$")[commas].all():
        return False
    if matches(values, r"^-?(\d{3}(\.\d+)?$|\d+,\d{3}[.,])").any():
        return True
    return None


def parsed(cell: str) -> Any:
    """A list or an object, from JSON or from Python as pandas saves it. None for any other cell."""
    if cell[:1] + cell[-1:] not in ("[]", "{}", "()"):
        return None
    try:
        value = json.loads(cell)
    except RecursionError:
        return None
    except ValueError:
        value = _python_value(cell)
    if cell.count("[") + cell.count("{") > limits.NESTING and limits.depth_of(value) > limits.NESTING:
        return None
    return value if isinstance(value, list | dict) else None


def _python_value(cell: str) -> Any:
    """The value that Python prints so, in JSON's types. None if there is none."""
    if cell[0] == "[" and "," not in cell:  # NumPy prints its arrays without commas
        cell = re.sub(r"""(?<=['"\d.e])\s+(?=['"\d]|True|False)""", ",", cell)
    if len(cell) > PRINTED_CHARACTERS or cell.count(",") > PRINTED_ITEMS:
        return None
    try:
        return json.loads(as_json(ast.literal_eval(cell)))
    except (ValueError, SyntaxError, TypeError, OverflowError, RecursionError, MemoryError):
        return None


def as_list(cell: str) -> list[str] | None:
    """The items of a list of names, or the names that a map of flags sets. None for any other cell."""
    items = parsed(cell)
    if is_flag_map(items):
        items = [name for name, flag in stated_flags(items).items() if flag]
    elif isinstance(items, dict) and list(items) == ["choices"]:  # Label Studio's flat exports
        items = items["choices"]
    if not isinstance(items, list) or not all(isinstance(item, str | int | float | None) for item in items):
        return None
    names = [whole_characters(str(item)).strip() for item in items if _is_stated(item)]
    return [name for name in names if name]


def _is_stated(value: Any) -> bool:
    return value is not None and value == value  # NaN is not equal to itself


def is_flag_map(value: Any) -> bool:
    """Whether it maps names to 0 or 1, as spaCy's `cats` does."""
    if not isinstance(value, dict):
        return False
    flags = list(filter(_is_stated, value.values()))
    return bool(flags) and all(flag in (0, 1, "0", "1") for flag in flags)


def stated_flags(flags: dict[str, Any]) -> dict[str, bool]:
    """A map of flags as true and false, without those that are missing."""
    return {name: flag in (1, "1") for name, flag in flags.items() if flag in (0, 1, "0", "1")}


def _set_flags(flags: dict[str, Any]) -> str:
    """The cell for a map that judges every label. It is blank if the map is empty."""
    return flagged(name for name, flag in stated_flags(flags).items() if flag) if flags else ""


def flagged(names: Iterable[str]) -> str:
    """The cell for the labels whose flags are set."""
    chosen = list(names)
    return json.dumps(chosen, ensure_ascii=False) if chosen else NONE_SET


def _unwrapped(cell: str) -> str:
    """A list without the names of Python's types."""
    return re.sub(PRINTED, lambda found: found[1] or "[]", re.sub(NUMPY_ITEM, r"\1", cell))


def _bracketed(cells: list[str]) -> list[str]:
    """The cells with their bare lists, such as `[joy, fear]`, rewritten as JSON."""
    if not any(re.search(r"[ ,;|]|__label__", cell) for cell in cells):
        return cells  # `[spam]` may be a name

    def listed(cell: str) -> str:
        if cell[0] in "[{":
            items = [name.strip().strip('"') for name in re.findall(r'\s*"[^"]*"|[^,]+', cell[1:-1])]
        else:
            items = re.findall(r"__label__(\S+)", cell) or list(map(int, re.findall("[01]", cell)))
        return as_json(items)

    return [listed(cell) if cell and not isinstance(parsed(cell), list) else cell for cell in cells]


def _as_names(cells: list[str]) -> list[str]:
    """Distinct cells, with 0/1 vectors, maps and Label Studio's choices as lists of names. The column decides which."""
    values = list(map(parsed, cells))
    stated = [value for cell, value in zip(cells, values, strict=True) if cell not in ("", "[]", "{}")]
    widths = {len(value) if isinstance(value, list) else 0 for value in stated}
    same_width = len(widths) == 1 and min(widths) > 1
    if same_width and all(flag in (0, 1) for value in stated for flag in filter(_is_stated, value)):
        # In a vector of flags, a label's name is its position.
        values = [stated_flags({str(place): flag for place, flag in enumerate(value or ())}) for value in values]
        stated = list(filter(None, values))
    if not stated or not all(map(is_flag_map, stated)):
        values = [one["choices"] if isinstance(one, dict) and list(one) == ["choices"] else one for one in values]
        return [as_json(one) if isinstance(one, list) else cell for cell, one in zip(cells, values, strict=True)]
    maps = list(map(stated_flags, stated))
    names = {name for flags in maps for name in flags}
    if len(names) == 1:
        return list(map(_yes_or_no, values))
    # Maps that never say no list only the labels that apply. In others, a missing label was not judged.
    says_no = not all(all(flags.values()) for flags in maps)
    if says_no and any(len(flags) < len(names) for flags in maps):
        return [as_json(stated_flags(value)) if value else "" for value in values]
    return [_set_flags(value or {}) for value in values]


def _yes_or_no(flags: dict[str, Any] | None) -> str:
    """The class for a map of one flag: `spam`, or `not spam`."""
    if not flags:
        return ""
    name = next(iter(stated_flags(flags)))
    return f"not {name}" if _set_flags(flags) == NONE_SET else str(name)


def split_labels(cell: str, separator: str) -> list[str]:
    """A cell's labels: its items if it is a list, else its parts."""
    if (items := as_list(cell)) is not None:
        return items
    parts = cell.split(separator) if separator else [cell]
    return [part.strip() for part in parts if part.strip()]


def find_separator(cells: list[str], asked: bool = False) -> str:
    """What joins several labels in these distinct cells, or "" if each is one label or a list.

    `Shipping, returns` is one label unless its parts also turn up in other cells. `credit card` is one unless both
    words are labels by themselves. If the user `asked` for several labels a row, less evidence is needed.
    """
    lists = sum(parsed(cell) is not None for cell in cells if cell != "[]")
    if 10 * lists > len(cells):
        return ""  # a program that writes lists does not also join labels
    alone = set(map(label_key, cells))
    for separator in (*SEPARATORS, *WEAK_SEPARATORS):
        if not any(separator in cell for cell in cells):
            continue
        rows = [set(map(label_key, split_labels(cell, separator))) for cell in cells]
        joined = [row for row in rows if len(row) > 1]
        if not joined:
            continue
        if separator in WEAK_SEPARATORS:
            known_share = np.mean([part in alone for part in set().union(*joined)])
            least_share = 0.5 if asked or separator == "#" else 0.9
            if (asked or len(joined) > 1) and known_share > least_share:
                return separator
            continue
        if asked or separator == "|":
            return separator
        seen = Counter(part for row in set(map(frozenset, rows)) for part in row)
        recurring_share = np.mean([all(seen[part] > 1 for part in row) for row in joined])
        if recurring_share >= 0.5:
            return separator
    if asked and any("#" in cell.strip("#") for cell in cells):
        return "#"
    return " " if asked and all(cell.replace(" ", "").isdecimal() for cell in cells) else ""


def lists_of_numbers(cells: list[str]) -> bool | None:
    """Whether cells such as `2,7` are numbered labels rather than decimals. None if they may be either."""
    rows = [cell.split(",") for cell in cells if "," in cell]
    if not rows or not all(part.strip().isdecimal() and len(part) < 9 for row in rows for part in row):
        return False
    if any(part.startswith("0") and len(part) > 1 for row in rows for part in row):
        return False
    # No number has a space after its comma, or several commas that do not group thousands.
    if any((len(row) > 2 and len(row[-1]) != 3) or row[1].startswith(" ") for row in rows):
        return True
    # Decimals that all rise from left to right, over several whole parts, would be a coincidence.
    rising = all(len(row) == 2 and int(row[0]) < int(row[1]) and row[1] in cells for row in rows)
    if rising and len({row[0] for row in rows}) > 2 and len({row[1] for row in rows}) > 1:
        return True
    parts_stand_alone = all(row[0] != row[1] and set(row) <= set(cells) for row in rows)
    only_halves = {row[1] for row in rows} <= {"0", "5"}
    if parts_stand_alone and not only_halves:
        return None
    return False
