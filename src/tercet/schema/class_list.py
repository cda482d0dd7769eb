"""A list of classes as people write it: with a title, comments, bullets, and a description after each name."""

import re
from dataclasses import dataclass

from tercet.errors import TercetError
from tercet.tables import Table
from tercet.wording import on_lines, shortened

NAME_HEADING = re.compile(
    r"(?i)((class|label|category|intent|topic|tag)[ _-]?(name)?(e?s)?|categories|names?"
    r"|(klasse|kategorie)n?|(cl[aá]ss?e|cat[eé]gor[ií][ea]|[eé]tiquet(te|a))s?|类别|カテゴリー?|категория):?"
)
DESCRIPTION_HEADING = re.compile(
    r"(?i)(descriptions?|desc|definition|meaning"
    r"|beschreibung|descripci[oó]n|descri[cç][aã]o|descrizione|(be|om)schrijving|描述|説明|описание)"
)
TITLE_WORD = re.compile(r"(?i)\b(classes|labels|categories|intents|topics|tags|list)\b")
COMMENT = re.compile(r"#+(\s|$)|//")
BULLET = re.compile(r"([-*•]|\d+[.)])\s+")
# What parts a name from its description. The later ones also stand within names, so their descriptions must be long.
SURE_MARKS = (";", "|")
OTHER_MARKS = (": ", " - ", " – ", " — ", " = ", ",")
DESCRIPTION_WORDS = 3  # the least mean length of what follows one of the other marks
HEAD_IT = "If it is a class, put a first line 'name' above the list."


@dataclass
class Entry:
    """A row of the list."""

    line: int
    cells: list[str]


def listed_classes(table: Table) -> tuple[list[tuple[str, str]], list[str]]:
    """Each class of a table with its description, and warnings about the lines that are left out.

    A table that has no header of its own may hold one among its first rows.
    """
    rows = zip(*(column.to_pylist() for column in table.cells), strict=True)
    entries = [Entry(line, [cell.strip() for cell in row]) for line, row in zip(table.lines, rows, strict=True)]
    if table.headers:
        return _described(table.headers, entries, table.name), []

    comments = [entry.line for entry in entries if COMMENT.match(entry.cells[0])]
    entries = [entry for entry in entries if not COMMENT.match(entry.cells[0])]
    is_one_column = not any(cell for entry in entries for cell in entry.cells[1:])
    is_headed = bool(entries) and _is_header(entries[0].cells)
    if is_one_column and not is_headed:
        entries = _parted(entries, table.name)
    first = _below_title(entries)
    title = [entry.line for entry in entries[:first]]
    entries = entries[first:]

    headings: list[str] = []
    if entries and _is_header(entries[0].cells):
        headings = entries.pop(0).cells
    elif entries:
        _refuse_doubtful(entries, table.name, comments)
    left_out = {"a comment": comments, "a title above the classes": title}
    warnings = [f"{table.name}, {on_lines(lines)}: left out as {what}." for what, lines in left_out.items() if lines]
    return _described(headings, entries, table.name), warnings


def _is_header(cells: list[str]) -> bool:
    return any(NAME_HEADING.fullmatch(cell) or DESCRIPTION_HEADING.fullmatch(cell) for cell in cells)


def _parted(entries: list[Entry], where: str) -> list[Entry]:
    """The lines of a list of one column without their bullets, each as a name and a description."""
    lines = [entry.cells[0] for entry in entries]
    if 2 * sum(bool(BULLET.match(line)) for line in lines) > len(lines):
        lines = [line[bullet.end() :] if (bullet := BULLET.match(line)) else line for line in lines]
    mark = next((mark for mark in (*SURE_MARKS, *OTHER_MARKS) if _parts_names(lines, mark)), None)
    if mark is None and (odd := next((entry for entry in entries if ";" in entry.cells[0]), None)):
        raise TercetError(
            f"{where}, line {odd.line}: {shortened(odd.cells[0])!r} may be a name and its description. If so, put a tab"
            f" between them. {HEAD_IT}"
        )
    parts = (line.partition(mark)[::2] if mark else (line,) for line in lines)
    return [Entry(entry.line, list(map(_bare, cells))) for entry, cells in zip(entries, parts, strict=True)]


def _bare(cell: str) -> str:
    """The cell without its outer spaces, and without quotation marks around the whole of it."""
    cell = cell.strip()
    return cell[1:-1].replace('""', '"') if re.fullmatch(r'"([^"]|"")+"', cell) else cell


def _parts_names(lines: list[str], mark: str) -> bool:
    """Whether the mark follows each name. In `Cards: lost` and `Cards: new`, it lies within the names."""
    parts = [line.partition(mark) for line in lines if mark in line]
    if not parts or 2 * len(parts) < len(lines) or len({name for name, _, _ in parts}) < len(parts):
        return False
    words = sum(len(description.split()) for _, _, description in parts)
    return mark in SURE_MARKS or words >= DESCRIPTION_WORDS * len(parts) or _is_header(list(parts[0][::2]))


def _below_title(entries: list[Entry]) -> int:
    """The number of first rows that are surely a title: a header follows them, or they end in a colon."""
    if not entries or sum(map(bool, entries[0].cells)) > 1 and _is_header(entries[0].cells):
        return 0
    for place in range(1, min(len(entries), 20)):
        cells = entries[place].cells
        after_gap = entries[place].line > entries[place - 1].line + 1
        # A class may be called `topic`, but then it neither follows a gap nor stands beside `description`.
        if _is_header(cells) and (after_gap or any(map(DESCRIPTION_HEADING.fullmatch, cells[1:]))):
            return place
    first = entries[0].cells
    return 1 if first[0].endswith(":") and not any(first[1:]) and not _is_header(first) else 0


def _refuse_doubtful(entries: list[Entry], where: str, comments: list[int]) -> None:
    """Ask about a line that may be a class, and may as well be a title or a comment."""
    hashed = [entry for entry in entries if entry.cells[0].startswith("#")]
    if 0 < len(hashed) < len(entries):
        raise TercetError(
            f"{where}, line {hashed[0].line}: {shortened(hashed[0].cells[0])!r} may be a comment. If so, put a space"
            f" after its '#'. {HEAD_IT}"
        )
    first, *others = entries
    first_words, *words = (len(" ".join(entry.cells[1:]).split()) for entry in entries)
    if first_words == 1 and len(words) > 1 and min(words) >= DESCRIPTION_WORDS:
        raise TercetError(
            f"{where}, line {first.line}: {shortened(first.cells[0])!r} may be a heading. Head the columns 'name' and"
            " 'description', in its place or above it."
        )
    if len(others) < 2 or any(first.cells[1:]):
        return
    name = first.cells[0]
    lines = {entry.line for entry in entries} | set(comments)
    gaps = [entry for entry in entries[:-1] if entry.line + 1 not in lines]
    stands_apart = gaps == [first]
    alone_undescribed = all(any(entry.cells[1:]) for entry in others)
    longest = max(len(entry.cells[0].split()) for entry in others)
    is_wordy = len(name.split()) > 2 * longest
    if stands_apart or alone_undescribed or is_wordy or TITLE_WORD.search(name):
        raise TercetError(
            f"{where}, line {first.line}: {shortened(name)!r} may be a title. If so, start it with '# '. {HEAD_IT}"
        )


def _looks_reversed(entries: list[Entry], name: int, description: int) -> bool:
    """Whether the column taken for the names reads like descriptions, and the other like names."""
    if not all(re.search(r"[^\W\d]", entry.cells[description]) for entry in entries):
        return False
    name_words = sum(len(entry.cells[name].split()) for entry in entries)
    description_words = sum(len(entry.cells[description].split()) for entry in entries)
    return name_words >= max(DESCRIPTION_WORDS * len(entries), 2 * description_words)


def _described(headings: list[str], entries: list[Entry], where: str) -> list[tuple[str, str]]:
    """Each row's name and description. Columns go by their `headings`, or else in that order."""
    width = len(entries[0].cells) if entries else 0
    name = next((place for place, heading in enumerate(headings) if NAME_HEADING.fullmatch(heading)), None)
    description = next((place for place, text in enumerate(headings) if DESCRIPTION_HEADING.fullmatch(text)), None)
    filled = [place for place in range(width) if any(entry.cells[place] for entry in entries)]
    others = [place for place in filled if place not in (name, description)]
    if name is None:
        name = others.pop(0) if others else 0
    if description is None and others:
        if len(others) > 1 or (not headings and _looks_reversed(entries, name, others[0])):
            raise TercetError(f"{where} should list one class a row. Head its columns 'name' and 'description'.")
        description = others[0]
    named = (entry.cells for entry in entries if entry.cells[name])
    return [(cells[name], "" if description is None else cells[description]) for cells in named]
