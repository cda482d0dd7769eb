"""A training table's label: its kind, its targets, and whether anything can be learnt from it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tercet.data.cells import Cells, label_key
from tercet.data.columns import resolve
from tercet.data.labelled import Labelled, Remarks
from tercet.data.labels import Targets, build_kind, encode, kind_of
from tercet.data.task_types import Multiclass, Multilabel, Regression, TaskType
from tercet.errors import TercetError
from tercet.wording import quoted


@dataclass
class Label:
    spec: str
    kind: TaskType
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
        kind = _listed(Multilabel([]) if asked == Multilabel.name else Multiclass([]), names, where, remarks)
        return Label(spec, kind, encode(kind, cells), sum(map(len, table.tables)), {}, remarks)
    if names and not asked and kind_of(cells)[0] == Regression.name:
        asked = Multiclass.name
    kind = build_kind(cells, asked, types.pop() if len(types) == 1 else None, where)
    kind = _listed(kind, names, where, remarks) if names else kind
    targets, skipped = table.targets(kind, cells, spec, remarks)
    values = targets.values[targets.labelled]
    if not asked:
        remarks.notes += _decision(spec, kind, cells)
    if isinstance(kind, Regression):
        if values.min() == values.max():
            raise TercetError(f"{where} is {values[0]:g} in every row. Training needs scores that differ.")
        return Label(spec, kind, targets, skipped, {}, remarks)

    if kind.size < 2:
        raise TercetError(
            f"{where} has one class only, {quoted(kind.labels) or 'the empty list'}. Training needs at least two:"
            " add rows of another class, or name another column with --label COL."
        )
    counts = kind.counts(values)
    if len(lone := np.flatnonzero(counts == 1)):
        rows = np.isin(targets.values, lone) if isinstance(kind, Multiclass) else targets.values[:, lone].any(axis=1)
        names = quoted((kind.labels[index] for index in lone), 8)
        remarks.warnings.append(f"One row is too few to learn {names} from: {table.where(rows & targets.labelled)}.")
    return Label(spec, kind, targets, skipped, dict(zip(kind.labels, counts.tolist(), strict=True)), remarks)


def _listed(kind: TaskType, names: Sequence[str], where: str, remarks: Remarks) -> TaskType:
    """The kind with the listed classes, in their order and spelling, and then any others that the rows have."""
    if isinstance(kind, Regression):
        raise TercetError(f"{where} is read as scores, which have no classes. Leave out --classes.")
    keys = set(map(label_key, names))
    if others := [label for label in kind.labels if label_key(label) not in keys]:
        remarks.warnings.append(
            f"{where} also holds {quoted(others, 8)}, which the list of classes lacks. Each is learnt as a class:"
            " correct any that is a slip."
        )
    whole = kind.value_type == "int" and all(name.isascii() and name.isdigit() for name in names)
    return type(kind)([*names, *others], value_type="int" if whole else "str")


def _decision(spec: str, kind: TaskType, cells: Cells) -> list[str]:
    """A note on how the kind was chosen, where another choice could be meant."""
    reason = kind_of(cells)[1]
    if not reason or isinstance(kind, Multiclass) and kind.size <= 2:
        return []
    other = Regression.name if isinstance(kind, Multiclass) else Multiclass.name
    return [f"{spec!r} holds {reason}, so the task is {kind.name}. If not, give --label '{spec}:{other}'."]
