"""Rows that come as objects, by their columns' names. A queued row is its texts, and then its features' values."""

import numpy as np

from tercet.data.features import read_features
from tercet.data.input_spec import InputSpec
from tercet.data.inputs import Inputs
from tercet.errors import TercetError
from tercet.schema.columns import has_columns
from tercet.serving.shapes import Record
from tercet.tables import read_table
from tercet.wording import quoted

BLANK = repr(np.nan)


def rows_of_records(spec: InputSpec, records: list[Record]) -> list[list[str]]:
    """Read a request's objects. Nothing is guessed, since no client would see a note or a warning.

    Args:
        spec: What the task reads.
        records: One object or more.

    Returns:
        Each as a row of the queue.
    """
    columns = [*spec.texts, *spec.feature_columns]
    keys = [*spec.field_names, *columns[1:]]
    wanted = f"Send /predict an object with {quoted(keys, 100)}, or a list of those. A field or a feature may be null."
    if not isinstance(records[0], dict):
        raise TercetError(f"This task reads other columns beside its text. {wanted}")
    for number, record in enumerate(records, 1):
        if all(value is None or not str(value).strip() for value in record.values()):
            raise TercetError(f"Row {number} is empty. {wanted}")
    table = read_table(records)
    table.name = "The request"
    if lacking := [column for column in columns if not has_columns(table, [column])]:
        raise TercetError(f"The request lacks {quoted(lacking)}. {wanted}")
    texts = Inputs.of(*spec.read_texts(table)).rows()
    if not spec.features:
        return texts
    values = read_features(table, spec.features, strict=True).tolist()
    return [[*row, *map(repr, own)] for row, own in zip(texts, values, strict=True)]


def inputs_of(spec: InputSpec, rows: list[list[str]]) -> Inputs:
    """The inputs of these rows of the queue, which the `spec` reads."""
    if not spec.features:
        return Inputs.of_rows(rows)
    count = len(spec.texts)
    values = np.array([row[count:] for row in rows], np.float64)
    return Inputs.of_rows([row[:count] for row in rows]).with_features(values)


def has_features(spec: InputSpec, row: list[str]) -> bool:
    """Whether a row of the queue has any feature that is not blank."""
    return any(value != BLANK for value in row[len(spec.texts) :])


def placeholder(spec: InputSpec) -> list[str]:
    """A row of the queue that the `spec` could have read."""
    return ["." for _ in spec.texts] + [BLANK for _ in spec.features]
