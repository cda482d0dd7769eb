"""What a published model reads. Its files rarely say whether that is one text or a pair, so the user's rows decide."""

from collections.abc import Sequence
from typing import Any

from tercet.data.input_spec import InputSpec, spec_for_row
from tercet.errors import TercetError
from tercet.runs.manifest import Task
from tercet.schema.columns import has_columns, likely_texts
from tercet.tables import Table
from tercet.wording import quoted


def spec_for(task: Task, row: Sequence[Any]) -> InputSpec:
    """What the task reads, given a row's texts or their columns. A task that Tercet trained always reads the same."""
    spec = spec_for_row(row) if task.published else None
    if spec is None:
        return task.input_spec
    if task.head.apart and not spec.is_pair:
        raise TercetError(
            "This model is a sentence encoder with no classifier: it gives vectors, and the cosine of a pair of texts."
            " Use embed or match, give it pairs, or train it on labelled rows with `tercet train --model`."
        )
    return spec


def first_row(texts: Any) -> Sequence[Any]:
    """Of a list of texts or of pairs. It is empty where that is not plain."""
    first = texts[0] if isinstance(texts, list | tuple) and texts else None
    if isinstance(first, str):
        return [first]
    return first if isinstance(first, list | tuple) else []


def published_spec(task: Task, table: Table, given: list[str], notes: list[str]) -> InputSpec:
    """The columns of a table that a published model is to read. What the user should be told is added to `notes`."""
    if given or has_columns(table, task.text):
        return spec_for(task, given).find_in(table, given)[0]
    names = likely_texts(table)
    if not task.input_spec.fits(names):
        spec_for(task, names)  # a sentence encoder has a better message
        raise TercetError(
            f"Name the text of {table.name} with --text, twice if the model reads pairs."
            f" The columns are {quoted(table.columns)}."
        )
    notes.append(f"{table.name}: reading {quoted(names)}.")
    return InputSpec.of(names)
