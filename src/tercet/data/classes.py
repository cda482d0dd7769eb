"""A user's list of classes: reading it, finding the column that it describes, and rows for the classes with none."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from tercet.data.inputs import Inputs
from tercet.data.labelled import Remarks
from tercet.data.rows import Rows
from tercet.data.task import Source, TaskData
from tercet.data.task_types import Categorical, Multilabel
from tercet.errors import TercetError
from tercet.recipe.settings import ReadSettings, TaskSettings
from tercet.schema.cells import label_key, matches
from tercet.schema.class_list import listed_classes
from tercet.schema.column_statistics import column_statistics
from tercet.schema.columns import column_names, with_column
from tercet.schema.labels import LABEL_TYPES, MAX_CLASSES
from tercet.schema.names import picked_label
from tercet.tables import Table, read_table
from tercet.tables.table import is_blank
from tercet.tables.write_sheet import CHOICES_SHEET
from tercet.wording import counted, quoted

LABEL = "label"  # the column's name, where a table has none yet
# The most copies of a row that describes a class. More give it more weight beside the labelled rows.
MOST_COPIES = 8


@dataclass
class Classes:
    descriptions: dict[str, str]  # by name, in the user's order; "" for none
    source: Source
    warnings: list[str] = field(default_factory=list)  # on how the list was read

    @property
    def names(self) -> list[str]:
        return list(self.descriptions)


def phrase(name: str, description: str = "") -> str:
    """What a class says that its texts are about: `card_arrival` and `CardArrival` are two words."""
    words = " ".join(re.split(r"[_\s]+|(?<=[a-z])(?=[A-Z])", name))
    return f"{words}: {description}" if description and _has_words(words) else description or words


def _has_words(text: str) -> bool:
    return any(map(str.isalpha, text))


def read_classes(source: Any, sheet: str | None = None) -> Classes:
    """From a list of names, a dict of their descriptions, a text file with a name on each line, or a table."""
    if isinstance(source, dict) and all(isinstance(value, str) for value in source.values()):
        source = {"name": list(map(str, source)), "description": list(source.values())}
    elif isinstance(source, list | tuple) and all(isinstance(name, str | int) for name in source):
        source = {"name": list(map(str, source))}
    # A name may hold a comma, and a header looks just like a class: so neither is left to the reader's guess.
    suffix = Path(source).suffix.lower() if isinstance(source, str | Path) else None
    options = ReadSettings(sheet=sheet, header=None if suffix in (None, ".json", ".jsonl", ".parquet") else False)
    as_lines = ReadSettings(header=False, delimiter="tab")
    table = read_table(source, as_lines if suffix in ("", ".txt", ".md") else options)
    if suffix == ".csv" and len(table.columns) > 1 and _commas_are_text(lines := read_table(source, as_lines)):
        table = lines
    pairs, warnings = listed_classes(table)
    return Classes(_checked(pairs, table.name), Source.of("classes", table), warnings)


def _commas_are_text(lines: Table) -> bool:
    """Whether a space follows every comma. Where semicolons part cells, a spreadsheet leaves `Cards, lost` unquoted."""
    return len(lines.columns) == 1 and not matches(lines.cells[0], r'["\';|]|,\S').any()


def _checked(pairs: list[tuple[str, str]], where: str) -> dict[str, str]:
    counts = Counter(label_key(name) for name, _ in pairs)
    if repeated := [name for name, _ in pairs if counts[label_key(name)] > 1]:
        raise TercetError(f"{where} lists a class twice: {quoted(dict.fromkeys(repeated), 5)}. Give each class once.")
    if not 2 <= len(pairs) <= MAX_CLASSES:
        raise TercetError(
            f"{where} lists {counted(len(pairs), 'name')}. Give from 2 to {MAX_CLASSES:,} classes, one a line."
        )
    return dict(pairs)


def classes_of(settings: TaskSettings, tables: list[Table], remarks: Remarks) -> Classes | None:
    """Those that a task lists, or else those of the drop-down in the last workbook from `suggest`."""
    if settings.classes is not None:
        if len(settings.label) > 1:
            raise TercetError(
                "--classes lists the classes of one label. For several, give each its own task in a recipe."
            )
        classes = read_classes(settings.classes)
        remarks.warnings += classes.warnings
        return classes
    sheets = [(t, label) for t in tables if (label := picked_label(t.columns)) and settings.label in ([], [label])]
    if len(sheets) == len(tables) and all(is_blank(table.column(label)).all() for table, label in sheets):
        raise TercetError(f"{sheets[0][0].name} has no labels yet. Fill in its column {sheets[0][1]!r}, and save it.")
    for table, _ in reversed(sheets):
        if table.path and table.path.suffix.lower() == ".xlsx":
            with suppress(TercetError):  # it was written with no classes, or the sheet was removed
                classes = read_classes(table.path, CHOICES_SHEET)
                remarks.notes.append(f"The classes are those of the drop-down in {table.name}. For others, --classes.")
                return classes
    return None


def with_label_column(
    tables: list[Table], settings: TaskSettings, names: list[str]
) -> tuple[list[Table], TaskSettings]:
    """Settings that name the label, and tables that have its column, if only an empty one."""
    spec = settings.label[0] if settings.label else column_of(tables[0], names)
    name, _, task_type = spec.rpartition(":")
    name = name if task_type in LABEL_TYPES and name else spec
    if _holding(tables[0], names):
        column_names(tables[0], name)  # where a column holds the classes, a name that is missing is a slip
    return [with_column(table, name) for table in tables], settings.model_copy(update={"label": [spec]})


def column_of(table: Table, names: list[str]) -> str:
    """The column that holds these classes, or else the name for a new one."""
    if label := picked_label(table.columns):
        return label
    if len(fitting := _holding(table, names)) > 1:
        raise TercetError(f"Several columns of {table.name} hold the classes: {quoted(fitting)}. Choose with --label.")
    return fitting[0] if fitting else LABEL


def _holding(table: Table, names: list[str]) -> list[str]:
    columns = [column for column in column_statistics(table) if column.holds in ("numbers", "lists", "words")]
    return [c.name for c in columns if Multilabel(names).encode(c.cells).labelled.sum() > 0.5 * c.filled.sum()]


def with_names(task: TaskData, classes: Classes) -> TaskData:
    """The task with the classes' descriptions, and with its name as the row of each class that has no other."""
    task_type = task.type
    assert isinstance(task_type, Categorical)
    given = {label_key(name): description for name, description in classes.descriptions.items()}
    descriptions = {label: text for label in task_type.labels if (text := given.get(label_key(label)))}
    task = replace(task, descriptions=descriptions, sources=[*task.sources, classes.source])

    counts = task_type.counts(task.train.targets)
    empty = np.flatnonzero(counts == 0)
    names = [task_type.labels[place] for place in empty]
    phrases = [phrase(name, descriptions.get(name, "")) for name in names]
    if not len(task.train):
        _refuse_names_alone(task, task_type.needs_rows, phrases)
    if not names or task.is_pair:
        return task

    copies = 1
    if len(task.train):
        task.notes.append(
            f"{len(names):,} of the {task_type.noun} have no training row, only a name: {quoted(names, 5)}."
        )
        copies = min(MOST_COPIES, int(np.median(counts[counts > 0])))  # one row would be drowned by the others' many
    rows = Rows.of(Inputs.of(phrases), task_type.targets_of(empty), empty + 1, len(task.sources) - 1)
    return replace(task, train=task.train + rows.take(np.arange(len(rows)).repeat(copies)))


def names_need_own_texts(task: TaskData) -> bool:
    """Say whether a partly labelled table's other texts are to be learnt too, as they are where none has a label.

    A name is not written like a text, so by itself it loses its class's texts to the classes that have real rows.

    Args:
        task: The task, from `with_names`.

    Returns:
        Whether some class has only a name, some rows have no label, and the user gave no unlabelled texts.
    """
    named_only = len(task.labelled) < len(task.train)
    return named_only and task.skipped > 0 and not task.type.needs_rows and task.settings.unlabelled is None


def _refuse_names_alone(task: TaskData, needs_rows: str, phrases: list[str]) -> None:
    """Refuse to train with no labelled row, where the classes' names cannot take their place."""
    remedy = "Label some rows first: tercet suggest picks them."
    if task.is_pair:
        raise TercetError(
            f"No row has a label, and a class's name describes a text, not how two relate. {remedy}"
            " If the columns are one text, give --text A+B."
        )
    if needs_rows:
        raise TercetError(f"No row has a label, and a class's name {needs_rows}. {remedy}")
    wordless = [text for text in phrases if not _has_words(text)]
    if wordless:
        raise TercetError(
            f"No row has a label, and the names {quoted(wordless, 5)} say nothing of their texts."
            " Give --classes a table with a description of each."
        )
