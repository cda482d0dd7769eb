"""Write a table back with predictions, a chunk at a time."""

import itertools
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from tercet.console import first_rank, note, warn
from tercet.data.columns import find_texts, has_columns, text_columns
from tercet.errors import TercetError
from tercet.inference.answers import answer_columns
from tercet.inference.course import course_writer
from tercet.inference.model import Model, check_answer_options
from tercet.inference.ranks import launched
from tercet.inference.texts import open_table, writing
from tercet.recipe.settings import ReadSettings
from tercet.tables import Table, writer_for
from tercet.tables.table import is_blank
from tercet.wording import counted, quoted


@dataclass
class Request:
    """What to predict, and how to write it."""

    text: list[str] = field(default_factory=list)
    task: str | None = None
    top_k: int | None = None
    min_confidence: float | None = None
    course: bool = False
    guard_formulas: bool = True
    read: ReadSettings | None = None


def predict_table(model: Model, source: Any, out: Path | None = None, request: Request | None = None) -> None:
    """Write `source` with its predictions to `out`, which may be the source itself, or to standard output."""
    request = request or Request()
    write = writer_for(None if request.course else out, request.guard_formulas)
    if request.course and (request.top_k or request.min_confidence is not None):
        raise TercetError("The course's format has one value a row. Leave out --top-k and --min-confidence.")
    if isinstance(source, str) and source == "-" and launched().count > 1:
        raise TercetError("Several ranks cannot share standard input. Save it as a file.")
    expect = [*request.text, *(spec for task in model.tasks.values() for spec in task.text)]
    first, chunks = open_table(source, request.read, expect)

    job = _Job(model, _choose(model, first, request), request)
    if request.course:
        write = course_writer(model, job.texts, first)
    with model.predictor.counting_truncated(), writing(write, out) as send:
        send(map(job.answer, chunks))
        if out and first_rank() and (request.course or not first.lossless):
            _keep_original(first, out)
    job.report(out)


def _choose(model: Model, table: Table, request: Request) -> dict[str, list[str]]:
    """The tasks to predict, and each one's text columns in this table."""
    tasks = model.chosen_tasks(request.task)
    if request.text:
        tasks = [task for task in tasks if len(task.text) == len(request.text)] or tasks
    else:
        tasks = [task for task in tasks if has_columns(table, task.text)] or tasks
    texts, notes, faults = {}, [], []
    for task in tasks:
        try:
            specs, found = find_texts(table, task.text, request.text)
            if found and table.headers and task.label in specs:
                raise TercetError(
                    f"{table.name} lacks the text of training, {quoted(task.text)}. Add it, or give --text."
                )
            texts[task.name] = specs
            notes += found
        except TercetError as fault:
            faults.append(fault)
    if not texts:
        raise faults[0]
    if request.task is None and (others := [name for name in model.tasks if name not in texts]):
        notes.append(f"Not predicted, for want of their text columns: {', '.join(others)}.")
    check_answer_options([model.tasks[name] for name in texts], request.top_k, request.min_confidence)
    for line in dict.fromkeys(notes):
        note(line)
    return texts


@dataclass
class _Job:
    model: Model
    texts: dict[str, list[str]]
    request: Request
    rows: int = 0
    blank: Counter[str] = field(default_factory=Counter)
    unsure: Counter[str] = field(default_factory=Counter)
    renamed: dict[str, str] = field(default_factory=dict)

    def answer(self, chunk: Table) -> Table:
        """The chunk with every task's columns after its own."""
        self.rows += len(chunk)
        names, cells, values = list(chunk.columns), list(chunk.cells), list(chunk.values or chunk.cells)
        for task, outputs, blank in self._outputs(chunk):
            kind = self.model.tasks[task].kind
            columns = answer_columns(kind, outputs, self.request.top_k or 0, self.request.min_confidence)
            self.blank[task] += int(blank.sum())
            self.unsure[task] += columns["prediction"].cells.null_count
            names += self._free([f"{task}_{end}" for end in columns], names)
            for column in columns.values():
                spread = column.take(np.cumsum(~blank) - 1, blank)
                cells.append(pa.chunked_array([spread.cells.fill_null("")]))
                values.append(spread.values)
        headers = [*chunk.header_row(), *names[len(chunk.columns) :]]
        return replace(chunk, columns=names, headers=headers, cells=cells, values=values)

    def _outputs(self, chunk: Table) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
        """Each task's outputs for the rows with text, and which rows have none. Tasks on one text share a pass."""
        for specs in dict.fromkeys(map(tuple, self.texts.values())):
            tasks = [task for task, own in self.texts.items() if tuple(own) == specs]
            texts = text_columns(chunk, list(specs))
            blank = np.logical_or.reduce([is_blank(column) for column in texts])
            outputs = self.model.predictor.shared_outputs(tasks, [column.filter(~blank) for column in texts])
            yield from ((task, outputs[task], blank) for task in tasks)

    def _free(self, wanted: list[str], taken: Sequence[str]) -> list[str]:
        """The names, all with one number after them if the table has any of them already."""
        used = {name.casefold() for name in taken}
        names, copy = wanted, 1
        while any(name.casefold() in used for name in names):
            copy += 1
            names = [f"{name}_{copy}" for name in wanted]
            self.renamed[wanted[0]] = names[0]
        return names

    def report(self, out: Path | None) -> None:
        note(f"Wrote {counted(self.rows, 'row')}{f' to {out}' if out else ''}.")
        for wanted, name in self.renamed.items():
            note(f"The table's earlier predictions are kept, so {wanted!r} is written as {name!r}.")
        for task in self.texts:
            if self.blank[task]:
                warn(f"{task}: no text, and so no prediction, in {counted(self.blank[task], 'row')}.")
            if self.request.min_confidence is not None and self.model.labels(task):
                unsure = counted(self.unsure[task], "row")
                note(f"{task}: {unsure} under {self.request.min_confidence:g}, left for a person.")


def _keep_original(source: Table, out: Path) -> None:
    """If `out` is the input, keep a copy of it under another name."""
    if source.path and out.exists() and out.samefile(source.path):
        stems = (f"{out.stem}.original{f'-{copy}' * (copy > 1)}" for copy in itertools.count(1))
        kept = next(path for stem in stems if not (path := out.with_stem(stem)).exists())
        shutil.copy2(out, kept)
        note(f"The input holds more than is written back, so it is kept as {kept.name}.")
