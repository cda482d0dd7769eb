"""Labels that are probably wrong: those that models which never saw them disagree with."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
from safetensors import SafetensorError, safe_open

from tercet.console import note
from tercet.data.rows import Rows
from tercet.data.task_types import Multilabel, Retrieval, TaskType
from tercet.errors import TercetError
from tercet.progress import clock
from tercet.reports.folds import CrossValidation
from tercet.runs.manifest import Task
from tercet.runs.output import output_file
from tercet.runs.run import Run, save_arrays
from tercet.tables import Table, writer_for
from tercet.tables.table import TEXT

TABLE = "suspects.csv"
SAVED = "suspects.safetensors"
# A score is suspect once its error is this many times the typical one. More lists fewer rows.
UNUSUAL = 2.0


@dataclass
class Suspects:
    """Strongest first. They hold no text, so the run can keep them for later reports."""

    index: np.ndarray  # into the task's training rows followed by its dev rows
    suggested: np.ndarray  # as the task's type encodes targets
    strength: np.ndarray  # from 0 to 1

    @classmethod
    def of(cls, task_type: TaskType, answers: np.ndarray, targets: np.ndarray) -> "Suspects":
        """Strength is the suggestion's probability less the label's or, for a score, the error over the range."""
        if not task_type.labels:
            suggested = answers[:, 0].clip(targets.min(), targets.max())
            errors = np.abs(suggested - targets)
            unusual = errors > UNUSUAL * 1.4826 * np.median(errors)  # the standard deviation, unmoved by the outliers
            strength = unusual * errors / (np.ptp(targets) or 1)
        else:
            answers = np.nan_to_num(answers)
            suggested = answers.argmax(axis=1)
            strength = answers.max(axis=1) - answers[np.arange(len(targets)), targets]
        index = np.argsort(-strength, kind="stable")[: np.count_nonzero(strength)]
        return cls(index, suggested[index], strength[index])


def checkable(tasks: list[Task]) -> list[Task]:
    """The tasks with one class or one score a row."""
    if not (tasks := [task for task in tasks if task.train_rows]):
        raise TercetError("--suspects checks labels, and this run was trained without any. Leave it out.")
    chosen = [task for task in tasks if not isinstance(task.type, Multilabel | Retrieval)]
    if not chosen:
        raise TercetError("--suspects checks classes and scores, not several labels a row or a search. Leave it out.")
    for task in tasks:
        if task not in chosen:
            note(f"{task.name!r} has no single class or score a row, so it is not checked for suspects.")
    return chosen


def seek_suspects(run: Run, pools: dict[str, Rows], folds: int, device: str | None) -> dict[str, Suspects]:
    """Cross-validate each task on its pool of rows, having first said what that will cost."""
    if folds < 2:
        raise TercetError("Cross-validation needs at least two folds. Raise --folds.")
    plans = [CrossValidation(run.manifest, run.manifest.tasks[name], rows, folds) for name, rows in pools.items()]
    note(
        f"To check {sum(map(len, pools.values())):,} labels, {folds * len(plans)} models will be trained:"
        f" about {clock(sum(plan.seconds() for plan in plans))} at this run's speed. Ctrl-C stops, and changes nothing."
    )
    found = {}
    for plan in plans:
        answers = np.empty((len(plan.rows), plan.task.type.size), np.float32)
        for number, (held, given) in enumerate(plan.answers(device), 1):
            answers[held] = given
            note(f"  {plan.task.name}: fold {number} of {folds} done")
        found[plan.task.name] = Suspects.of(plan.task.type, answers, plan.rows.targets)
    return found


def save_suspects(run: Run, found: dict[str, Suspects]) -> None:
    assert run.folder is not None
    names = list(run.manifest.tasks)
    arrays = {f"{names.index(name)}.{key}": array for name, own in found.items() for key, array in vars(own).items()}
    save_arrays(run.folder / SAVED, arrays, run.manifest.files)


def saved_suspects(run: Run) -> dict[str, Suspects]:
    """What an earlier report found, unless the run has been replaced since."""
    assert run.folder is not None
    try:
        with safe_open(run.folder / SAVED, "np") as file:
            same_run = (file.metadata() or {"": ""}).items() <= run.manifest.files.items()  # `calibrate` may add a file
            saved = set(file.keys()) if same_run else set()
            return {
                name: Suspects(*(file.get_tensor(f"{number}.{key}") for key in Suspects.__annotations__))
                for number, name in enumerate(run.manifest.tasks)
                if f"{number}.index" in saved
            }
    except (FileNotFoundError, SafetensorError):
        return {}


def write_table(run: Run, found: dict[str, Suspects], pools: dict[str, Rows]) -> Path:
    """Write `suspects.csv`. People work through that file, so one that they have edited is kept."""
    assert run.folder is not None
    width = max(len(pools[name].inputs.texts) for name in found)
    records = [row for name in found for row in _records(run.manifest.tasks[name], found[name], pools[name], width)]
    records.sort(key=lambda record: -float(record[-3]))
    text_columns = ["text", "text_2"] if width == 2 else ["text"]
    header = ["line", *text_columns, "given_label", "suggested_label", "strength", "task", "file"]
    cells = [pa.chunked_array([[record[place] for record in records]], TEXT) for place in range(len(header))]
    path = run.folder / TABLE
    with output_file(path, resembles=lambda path: True) as scratch, scratch.open("wb") as file:
        writer_for(path)(file, [Table(TABLE, None, header, header, cells, np.arange(len(records)))])
    return path


def _records(task: Task, suspects: Suspects, pool: Rows, width: int) -> list[list[str]]:
    rows = pool.take(suspects.index)
    texts = [column.to_pylist() for column in rows.inputs.texts]
    texts += [["" for _ in range(len(rows))] for _ in range(len(texts), width)]
    given = task.type.label_texts(rows.targets)
    suggested = task.type.label_texts(task.type.rounded(suspects.suggested))
    return [
        [str(line), *cells, *old, *new, f"{strength:.4f}", task.name, task.sources[source].path or ""]
        for line, source, old, new, strength, *cells in zip(
            rows.lines, rows.sources, given, suggested, suspects.strength, *texts, strict=True
        )
    ]
