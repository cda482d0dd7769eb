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
from tercet.data.classes import LABEL, column_of, read_classes, with_column
from tercet.data.identity import fingerprints
from tercet.data.labelled import Remarks, read_tables
from tercet.data.task import sample
from tercet.data.task_types import Retrieval
from tercet.data.unlabelled import first_seen
from tercet.errors import TercetError
from tercet.evaluation.published_rows import with_texts
from tercet.inference.model import Model, as_model
from tercet.inference.texts import STANDARD_OUTPUT, note_written, tell, writing
from tercet.recipe.recipe import checked, is_file_list
from tercet.recipe.settings import ReadSettings, TaskSettings, texts_as_table
from tercet.runs.manifest import Task
from tercet.schema.columns import (
    choose_columns,
    column_names,
    find_texts,
    has_columns,
    resolve,
    text_columns,
)
from tercet.schema.label_column import label_column
from tercet.schema.names import picked_label
from tercet.suggestions import choose, sheet
from tercet.tables import Table, read_table, writer_for
from tercet.tables.table import is_blank
from tercet.tables.write_sheet import DropDown
from tercet.wording import counted

LANGUAGE_SAMPLE = 300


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
    """The `count` rows of a table, or a list of texts, to label next, with an empty label column. `out` saves them.

    With a trained `model` they are those that it is unsure of, and come with its guesses. No text is among those that
    the model was trained or scored on, that have a label in `source`, or that the table `exclude` holds.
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
    specs = _texts(table, guesser, given, label)
    texts = text_columns(table, specs)

    prints = fingerprints(texts)
    filled = ~is_blank(label_column(table, label))
    done = np.isin(prints, np.concatenate([prints[filled], _taken(known, guesser, exclude, specs)]))
    free = first_seen(texts, prints, prints[done])
    if not len(free):
        raise TercetError(
            f"Every text of {table.name} is blank, or has a label in {label!r} or in training already."
            " Give a table of new texts, or name a new label column with --label."
        )
    if len(free) < count:
        warn(f"{table.name} has only {counted(len(free), 'text')} to label, less repeats and labelled ones.")
    name = label if len(column_names(table, label)) == 1 else "labels"
    path = None if out is None else Path(out).expanduser()
    drop_down = DropDown(name, choices) if choices else None
    write = writer_for(None if path == STANDARD_OUTPUT else path, drop_down=drop_down, title="To label")
    with writing(write, path, overwrite=overwrite, inputs=[source, exclude]) if path else nullcontext(list) as send:
        some = texts[0].take(sample(len(table), LANGUAGE_SAMPLE)).to_pylist()
        encoder = known or as_model(default_encoder(some), device, precision)
        rows, added = choose(encoder, guesser, texts, free, np.flatnonzero(done), count, random_share, seed)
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
            if is_blank(label_column(table, begun)).any():
                note(f"Taking {begun!r} for the labels so far. If it is not, name a new column with --label.")
                return begun
    return found


def _texts(table: Table, task: Task | None, given: list[str], label: str) -> list[str]:
    if task:
        specs, notes = find_texts(table, with_texts(task, len(given)).text, given)
    else:
        specs, _, notes = choose_columns(table, TaskSettings(text=given, label=[label]))
    for line in notes:
        note(line)
    return specs


def _taken(model: Model | None, task: Task | None, exclude: Any, specs: list[str]) -> np.ndarray:
    """Fingerprints of the texts that are labelled elsewhere."""
    found = [np.empty(0, np.uint64)]
    if model and task:
        rows = model.run.rows(task.name)
        found += [rows[key] for key in ("trained", "held_out") if key in rows]
        if not model.run.has_rows and not task.published and exclude is None:
            warn("An export does not know which texts it was trained on. To leave those out, give --exclude TABLE.")
    for table in [] if exclude is None else read_tables(exclude, ReadSettings(), specs, Remarks()):
        found.append(fingerprints(text_columns(table, find_texts(table, specs, [])[0])))
    return np.concatenate(found)
