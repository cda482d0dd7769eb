"""A training table's label: its kind, its targets, and whether anything can be learnt from it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tercet.data.labelled import Labelled, Remarks
from tercet.data.task_types import Multiclass, Multilabel, Regression, TaskType
from tercet.errors import TercetError
from tercet.schema.cells import Cells, label_key, lists_of_numbers, matches
from tercet.schema.columns import resolve
from tercet.schema.labels import (
    SAMPLE,
    Targets,
    are_codes,
    build_type,
    doubtful_marks,
    encode,
    label_rows,
    spelling_groups,
    suggested_type,
)
from tercet.schema.names import is_like_label, is_like_score
from tercet.wording import quoted


@dataclass
class Label:
    spec: str
    type: TaskType
    targets: Targets  # of every row that has text
    skipped: int
    class_rows: dict[str, int]
    remarks: Remarks


def training_label(table: Labelled, spec: str, asked: str | None, strict: bool, names: Sequence[str] = ()) -> Label:
    """`names` are the classes that the user listed. With them, a class may have no row, and so may all."""
    remarks, where = Remarks(strict), f"{spec!r} of {table.name}"
    cells = table.cells([resolve(part, spec) for part in table.tables])
    types = {part.types.get(spec) for part in table.tables}
    if names and not cells.spellings():
        task_type = _listed(Multilabel([]) if asked == Multilabel.name else Multiclass([]), names, where, remarks)
        return Label(spec, task_type, encode(task_type, cells), sum(map(len, table.tables)), {}, remarks)
    if names and not asked and suggested_type(cells)[0] == Regression.name:
        asked = Multiclass.name
    if not asked:
        _ask_if_in_doubt(spec, cells, where)
    task_type = build_type(cells, asked, types.pop() if len(types) == 1 else None, where)
    task_type = _listed(task_type, names, where, remarks) if names else task_type
    # `check` works around a fault of the dev rows, but not around a label that it cannot read.
    targets, skipped = table.targets(task_type, cells, spec, Remarks(True, remarks.notes, remarks.warnings))
    remarks.warnings += _spellings_and_marks(spec, task_type, cells, bool(asked))
    values = targets.values[targets.labelled]
    if not asked:
        remarks.notes += _decision(spec, task_type, cells)
    if isinstance(task_type, Regression):
        if values.min() == values.max():
            raise TercetError(f"{where} is {values[0]:g} in every row. Training needs scores that differ.")
        return Label(spec, task_type, targets, skipped, {}, remarks)

    if task_type.size < 2:
        raise TercetError(
            f"{where} has one class only, {quoted(task_type.labels) or 'the empty list'}. Training needs at least two:"
            " add rows of another class, or name another column with --label COL."
        )
    counts = task_type.counts(values)
    if len(lone := np.flatnonzero(counts == 1)):
        rows = (
            np.isin(targets.values, lone) if isinstance(task_type, Multiclass) else targets.values[:, lone].any(axis=1)
        )
        names = quoted((task_type.labels[index] for index in lone), 8)
        remarks.warnings.append(f"One row is too few to learn {names} from: {table.where(rows & targets.labelled)}.")
    return Label(spec, task_type, targets, skipped, dict(zip(task_type.labels, counts.tolist(), strict=True)), remarks)


def _listed(task_type: TaskType, names: Sequence[str], where: str, remarks: Remarks) -> TaskType:
    """The kind with the listed classes, in their order and spelling, and then any others that the rows have."""
    if isinstance(task_type, Regression):
        raise TercetError(f"{where} is read as scores, which have no classes. Leave out --classes.")
    keys = set(map(label_key, names))
    if others := [label for label in task_type.labels if label_key(label) not in keys]:
        remarks.warnings.append(
            f"{where} also holds {quoted(others, 8)}, which the list of classes lacks. Each is learnt as a class:"
            " correct any that is a slip."
        )
    whole = task_type.value_type == "int" and all(name.isascii() and name.isdigit() for name in names)
    return type(task_type)([*names, *others], value_type="int" if whole else "str")


def _ask_if_in_doubt(spec: str, cells: Cells, where: str) -> None:
    """Numbers that may be scores, and may as well be the names of classes."""
    shares = matches(cells.values, r"^$|^\[(\s*([01](\.\d*)?|[\d.]+e-\d+),?)+\s*\]$").all()
    if shares and matches(cells.values, r"0\.\d*[1-9]").any():
        raise TercetError(f"{where} holds lists of probabilities. Round them to 0 and 1, or name another with --label.")
    if suggested_type(cells)[0] != Regression.name or cells.ambiguous_number() or is_like_score(spec):
        return
    sample, numbers = cells.values[:SAMPLE].to_pylist(), np.unique(cells.numbers[~np.isnan(cells.numbers)])
    # Classes are counted from 0 or 1 with few gaps. So are marks out of 100, but those are not called labels.
    counted = numbers[0] in (-1, 0, 1) and len(numbers) > 0.8 * numbers[-1] and numbers[-1] not in (99, 100)
    if lists_of_numbers(sample) is None:
        other, what = Multilabel.name, "numbers with commas, which may be lists of labels"
    elif are_codes(value for value in sample if value.endswith("0")):
        other, what = Multiclass.name, "numbers that differ only in their zeros, as codes do"
    elif not (numbers % 1).any() and (counted or is_like_label(spec)):
        other, what = Multiclass.name, f"{len(numbers):,} distinct whole numbers, which may be classes"
    else:
        return
    raise TercetError(
        f"{where} holds {what}. If so, give --label '{spec}:{other}'. For scores, give --label '{spec}:regression'."
    )


def _spellings_and_marks(spec: str, task_type: TaskType, cells: Cells, asked: bool) -> list[str]:
    """Warnings on labels that were merged, and on those that may stand for no label."""
    if isinstance(task_type, Regression):
        negative = cells.values.filter(cells.numbers < 0).to_pylist()
        marks, merged = negative * ([*map(label_key, negative)] == ["-1"]), []
    else:
        rows = label_rows(cells, task_type.name, asked=True)
        marks, merged = list(doubtful_marks(rows)), [group for group in spelling_groups(rows) if len(group) > 1]
    said = []
    if merged:
        named = "; ".join(quoted(group, 4) for group in merged[:8]) + "; and more" * (len(merged) > 8)
        said.append(f"In {spec!r}, these are read as one label: {named}. If they differ, rename one.")
    for mark in marks:
        if isinstance(task_type, Regression) or mark in task_type.labels:
            said.append(f"{mark!r} in {spec!r} is learnt, but may stand for no label. To skip it: --no-label={mark}")
        else:
            said.append(f"{mark!r} in {spec!r} stands for no label. To learn it: --label '{spec}:{task_type.name}'")
    return said


def _decision(spec: str, task_type: TaskType, cells: Cells) -> list[str]:
    """A note on how the kind was chosen, where another choice could be meant."""
    reason = suggested_type(cells)[1]
    if not reason or isinstance(task_type, Multiclass) and task_type.size <= 2:
        return []
    other = Regression.name if isinstance(task_type, Multiclass) else Multiclass.name
    return [f"{spec!r} holds {reason}, so the task is {task_type.name}. If not, give --label '{spec}:{other}'."]
