"""`tercet suggest`: the rows of a table that are most worth labelling."""

from collections.abc import Sequence
from contextlib import nullcontext, suppress
from inspect import signature
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from tercet.checkpoints.language import default_encoder
from tercet.console import note, warn
from tercet.data.classes import LABEL, column_of, read_classes
from tercet.data.input_spec import InputSpec
from tercet.data.inputs import sample
from tercet.data.labelled import Remarks, read_tables
from tercet.data.task_types import Retrieval
from tercet.data.unlabelled import first_seen
from tercet.errors import TercetError
from tercet.inference.model import Model, as_model
from tercet.inference.published_texts import spec_for
from tercet.inference.texts import STANDARD_OUTPUT, note_written, tell, writing
from tercet.opened import one_command
from tercet.recipe.recipe import checked, is_file_list
from tercet.recipe.settings import ReadSettings, TaskSettings, texts_as_table
from tercet.runs.manifest import Task
from tercet.runs.output import has_column
from tercet.schema.columns import (
    choose_columns,
    column_names,
    has_columns,
    resolve,
    with_column,
)
from tercet.schema.label_column import has_label
from tercet.schema.names import PICKED, picked_label
from tercet.suggestions import choose, sheet
from tercet.tables import Table, read_table, writer_for
from tercet.tables.write_sheet import DropDown
from tercet.wording import counted

# The texts that are read to tell their language. More take longer.
LANGUAGE_SAMPLE = 300


@one_command()
def suggest(
    source: Any,
    count: int = 100,
    model: Model | str | Path | None = None,
    *,
    out: str | Path | None = None,
    classes: Any = None,
    exclude: Any = None,
    text: str | Sequence[str] = (),
    label: str | None = None,
    task: str | None = None,
    random_share: float = 0.2,
    seed: int = 0,
    overwrite: bool = False,
    device: str | None = None,
    precision: str | None = None,
    **reading: Any,
) -> pa.Table:
    """Choose the rows of a table that are most worth labelling next.

    Args:
        source: A table, or a list of texts. Rows that have a label already are left out.
        count: How many rows to choose.
        model: A trained model. The rows are then those that it is unsure of, and come with its guesses. No text is
            among those whose labels it was trained or scored on.
        out: A file to save the rows in. A workbook gets a drop-down of the classes.
        classes: The classes' names, as for `tercet.train`.
        exclude: A table of texts to leave out.
        text: The text column, or two for pairs.
        label: The column that holds the labels so far, or the name for a new one.
        task: The model's task.
        random_share: The share of the rows to pick at random. Those become the dev rows in training.
        seed: Seeds the choice.
        overwrite: Whether `out` may be replaced.
        device: Where to compute, as for `tercet.load`.
        precision: The arithmetic, as for `tercet.load`.
        **reading: How to read the table: `header`, `encoding`, `delimiter` and `sheet`.

    Returns:
        The rows as an Arrow table, with an empty label column.
    """
    if count < 1 or not 0 <= random_share <= 1:
        raise TercetError(f"count is at least 1, and random_share from 0 to 1: not {count} and {random_share}.")
    known = None if model is None else as_model(model, device, precision)
    guesser = _guesser(known, task)
    choices = {name: guesser.descriptions.get(name, "") for name in guesser.type.labels} if guesser else {}
    choices = choices if classes is None else read_classes(classes).descriptions
    given = [text] if isinstance(text, str) else list(text)
    source = texts_as_table(source)
    source = list(map(Path, source)) if is_file_list(source) else source
    options = checked(ReadSettings, reading, *signature(suggest).parameters.keys() - {"reading"})
    table = read_table(source, options, expect=given or (guesser.text if guesser else []))
    tell(table)
    label = label or _label(table, guesser, list(choices), given)
    table = with_column(table, label)
    label = resolve(table, label)
    spec = _input_spec(table, guesser, given, label)
    inputs = spec.read(table)

    prints = inputs.fingerprints
    filled = has_label(table, label, voted=bool(guesser and guesser.type.voted))
    done = np.isin(prints, np.concatenate([prints[filled], _taken(known, guesser, exclude, spec)]))
    free = first_seen(inputs, prints[done])
    if not len(free):
        raise TercetError(
            f"Every text of {table.name} is blank, or has a label in {label!r} or in training already."
            " Give a table of new texts, or name a new label column with --label."
        )
    if len(free) < count:
        warn(
            f"{table.name} has only {counted(len(free), 'text')} to label,"
            " once repeats and labelled texts are left out."
        )
    name = label if len(column_names(table, label)) == 1 else "labels"
    path = None if out is None else Path(out).expanduser()
    drop_down = DropDown(name, choices) if choices else None
    write = writer_for(None if path == STANDARD_OUTPUT else path, drop_down=drop_down, title="To label")
    output = writing(write, path, overwrite=overwrite, resembles=has_column(PICKED)) if path else nullcontext(list)
    with output as send:
        some = inputs.text.take(sample(len(table), LANGUAGE_SAMPLE)).to_pylist()
        encoder = known or as_model(default_encoder(some), device, precision)
        rows, added = choose(encoder, guesser, inputs, free, np.flatnonzero(done), count, random_share, seed)
        chosen = sheet(table, rows, name, added)
        send([chosen])
    if path:
        note_written(len(chosen), "row", path)
        note(f"Fill in the column {name!r}, from the top. Rows that you leave empty are skipped in training.")
    return pa.table(chosen.values, chosen.columns)


def _guesser(model: Model | None, name: str | None) -> Task | None:
    """The task to label for. An encoder that was taught no labels has none."""
    if model is None:
        return None
    task = model.task(name)
    return None if isinstance(task.type, Retrieval) or (task.published and task.head.cosine) else task


def _label(table: Table, task: Task | None, classes: list[str], text: list[str]) -> str:
    """The column that holds the labels so far, or the name for a new one."""
    found = column_of(table, classes) if classes else picked_label(table.columns) or LABEL
    if task and has_columns(table, [task.label]):
        return task.label
    if task and found not in table.columns:
        return task.name if "+" in task.label else task.label  # one column stands for several of 0 and 1
    if found not in table.columns and not classes:
        with suppress(TercetError):  # a column that looks like a label, and has gaps, is one that was begun
            _, [(begun, _)], _ = choose_columns(table, TaskSettings(text=text))
            if not has_label(table, begun).all():
                note(f"Taking {begun!r} for the labels so far. If it is not, name a new column with --label.")
                return begun
    return found


def _input_spec(table: Table, task: Task | None, given: list[str], label: str) -> InputSpec:
    if task:
        spec, notes = spec_for(task, given).find_in(table, given)
    else:
        columns, _, notes = choose_columns(table, TaskSettings(text=given, label=[label]))
        spec = InputSpec.of(columns)
    for line in notes:
        note(line)
    return spec


def _taken(model: Model | None, task: Task | None, exclude: Any, spec: InputSpec) -> np.ndarray:
    """Fingerprints of the texts that are labelled elsewhere."""
    found = [np.empty(0, np.uint64)]
    if model and task:
        rows = model.run.rows(task.name)
        # A student has also learnt texts that only its teacher has answered, and those still need labels.
        known = np.concatenate([rows[key] for key in ("trained", "held_out") if key in rows] or found)
        found.append(np.setdiff1d(known, rows.get("taught", known[:0])))
        if not model.run.has_rows and not task.published and exclude is None:
            warn("An export does not know which texts it was trained on. To leave those out, give --exclude TABLE.")
    for table in [] if exclude is None else read_tables(exclude, ReadSettings(), spec.columns, Remarks()):
        found.append(spec.find_in(table)[0].read(table).fingerprints)
    return np.concatenate(found)
