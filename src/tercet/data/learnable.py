"""A training table's label: its task type, its targets, and whether anything can be learnt from it."""

from collections.abc import Sequence

import numpy as np

from tercet.data.labelled import Label, Labelled, Remarks
from tercet.data.task_types import TASK_TYPES, TaskType, type_of_column
from tercet.errors import TercetError
from tercet.schema.cells import Cells, as_list, label_key, lists_of_numbers, matches
from tercet.schema.columns import column_names, resolve
from tercet.schema.labels import (
    CLASSIFICATION,
    MULTILABEL,
    REGRESSION,
    SAMPLE,
    VOTES,
    Targets,
    are_codes,
    suggested_type,
)
from tercet.schema.names import is_like_label, is_like_score
from tercet.schema.nested import short_name
from tercet.tables import Table
from tercet.wording import quoted, shortened


def training_label(table: Labelled, spec: str, asked: str | None, strict: bool, names: Sequence[str] = ()) -> Label:
    """The label in the column `spec`, of the type that was `asked` for or else of the one that its cells suggest.

    `names` are the classes that the user listed. With them, a class may have no row, and so may all.
    """
    remarks = Remarks(strict)
    where = f"{spec!r} of {table.name}"
    name = _task_name(table.tables[0], spec)
    columns = [resolve(part, spec) for part in table.tables]
    cells: Cells
    if asked == VOTES:
        cells = table.votes(columns, names, remarks.notes)
        asked = CLASSIFICATION
    else:
        cells = table.cells(columns, TASK_TYPES[asked].voting if asked else None, remarks.notes)
    if names and not cells.spellings():
        task_type = TASK_TYPES[asked or CLASSIFICATION].from_cells(cells, True, None, where)
        task_type = _listed(task_type, names, where, remarks)
        return Label(name, spec, task_type, task_type.encode(cells), remarks)

    looks_like_scores = not asked and suggested_type(cells)[0] == REGRESSION
    if looks_like_scores and names:
        asked = CLASSIFICATION
    if not asked:
        _ask_if_in_doubt(spec, cells, where, looks_like_scores)
    value_types = {part.types.get(spec) for part in table.tables}
    task_type = type_of_column(cells, asked, value_types.pop() if len(value_types) == 1 else None, where)
    if names:
        task_type = _listed(task_type, names, where, remarks)

    # `check` works around a fault of the dev rows, but not around a label that it cannot read.
    targets = table.targets(task_type, cells, spec, Remarks(True, remarks.notes, remarks.warnings))
    remarks.warnings += task_type.label_warnings(spec, cells)
    if not asked:
        remarks.notes += _decision(spec, task_type, cells)
        remarks.warnings += _repeats(spec, cells)
    values = targets.values[targets.labelled]
    task_type.refuse_unlearnable(values, where)
    counts = task_type.counts(values)
    remarks.warnings += _lone_classes(table, task_type, targets, counts)
    return Label(name, spec, task_type, targets, remarks, dict(zip(task_type.labels, counts.tolist(), strict=True)))


def _task_name(table: Table, spec: str) -> str:
    if len(column_names(table, spec)) > 1:
        return "labels"
    return spec if spec in table.columns else short_name(spec)


def _lone_classes(table: Labelled, task_type: TaskType, targets: Targets, counts: np.ndarray) -> list[str]:
    """A warning on the classes that have a single row."""
    lone = np.flatnonzero(counts == 1)
    if not len(lone):
        return []
    rows = np.zeros(len(table), bool)
    for label in lone:
        rows |= task_type.has(targets.values, label)
    names = quoted((task_type.labels[label] for label in lone), 8)
    return [f"One row is too few to learn {names} from: {table.where(rows & targets.labelled)}."]


def _listed(task_type: TaskType, names: Sequence[str], where: str, remarks: Remarks) -> TaskType:
    """The type with the listed classes, in their order and spelling, and then any others that the rows have."""
    if task_type.name == REGRESSION:
        raise TercetError(f"{where} is read as scores, which have no classes. Leave out --classes.")
    keys = set(map(label_key, names))
    if others := [label for label in task_type.labels if label_key(label) not in keys]:
        remarks.warnings.append(
            f"{where} also holds {quoted(others, 8)}, which the list of classes lacks. Each is learnt as a class:"
            " correct any that is a typing mistake."
        )
    whole = task_type.value_type == "int" and all(name.isascii() and name.isdigit() for name in names)
    return task_type.with_labels([*names, *others], "int" if whole else "str")


def _ask_if_in_doubt(spec: str, cells: Cells, where: str, looks_like_scores: bool) -> None:
    """Refuse numbers that may be scores, and may as well be the names of classes."""
    lists_of_shares = matches(cells.values, r"^$|^\[(\s*([01](\.\d*)?|[\d.]+e-\d+),?)+\s*\]$").all()
    if lists_of_shares and matches(cells.values, r"0\.\d*[1-9]").any():
        raise TercetError(
            f"{where} holds lists of probabilities. For one class a row, give --label '{spec}:{VOTES}'. For several"
            " labels a row, round them to 0 and 1."
        )
    if not looks_like_scores or cells.ambiguous_number() or is_like_score(spec):
        return
    sample = cells.values[:SAMPLE].to_pylist()
    numbers = np.unique(cells.numbers[~np.isnan(cells.numbers)])
    # Classes are counted from 0 or 1 with few gaps. So are marks out of 100, but those are not called labels.
    counted = numbers[0] in (-1, 0, 1) and len(numbers) > 0.8 * numbers[-1] and numbers[-1] not in (99, 100)
    other = CLASSIFICATION
    if lists_of_numbers(sample) is None:
        other = MULTILABEL
        what = "numbers with commas, which may be lists of labels"
    elif are_codes(value for value in sample if value.endswith("0")):
        what = "numbers that differ only in their zeros, as codes do"
    elif not (numbers % 1).any() and (counted or is_like_label(spec)):
        what = f"{len(numbers):,} distinct whole numbers, which may be classes"
    else:
        return
    raise TercetError(
        f"{where} holds {what}. If so, give --label '{spec}:{other}'. For scores, give --label '{spec}:regression'."
    )


def _repeats(spec: str, cells: Cells) -> list[str]:
    """A warning if some lists repeat a label, though too few to be taken for votes."""
    for cell in cells.values.filter(matches(cells.values, r"^\[.*,"))[:SAMPLE].to_pylist():
        labels = as_list(cell) or []
        if len(set(labels)) < len(labels):
            return [
                f"Some lists in {spec!r} repeat a label, as {shortened(cell)!r} does, and it counts once. If they are"
                f" votes, give --label '{spec}:{CLASSIFICATION}'."
            ]
    return []


def _decision(spec: str, task_type: TaskType, cells: Cells) -> list[str]:
    """A note on how the type was chosen, where another choice could be meant."""
    reason = suggested_type(cells)[1]
    two_classes = task_type.labels and task_type.fits_cosine
    if not reason or two_classes:
        return []
    other = task_type.alternative
    return [f"{spec!r} holds {reason}, so the task is {task_type.name}. If not, give --label '{spec}:{other}'."]
