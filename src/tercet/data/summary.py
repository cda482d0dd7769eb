"""A task's data in a few lines, as said before training."""

from tercet.console import note, warn
from tercet.data.task import TaskData
from tercet.data.task_types import Regression, Retrieval
from tercet.wording import counted, listed, quoted, shortened


def describe(task: TaskData, said: set[str] | None = None) -> None:
    """On standard error. Share `said` between tasks, and a table's remarks are made once."""
    said = set() if said is None else said
    for line in summary(task) + [f"  {remark}" for remark in unsaid(task.notes, said)]:
        note(line)
    for warning in unsaid(task.warnings, said):
        warn(warning)


def unsaid(remarks: list[str], said: set[str]) -> list[str]:
    fresh = [remark for remark in remarks if remark not in said]
    said.update(fresh)
    return fresh


def summary(task: TaskData) -> list[str]:
    task_type, text = task.type, task.settings.text
    reads = f"the pair {quoted(text)}" if len(text) == 2 else f"the text {quoted(text)}"
    reads += f"; learns {quoted(task.settings.label)}"
    if isinstance(task_type, Retrieval):
        target = "a search, learnt from matching pairs"
        reads = f"the query {text[0]!r} and its answer {text[1]!r}" + f", against {quoted(text[2:])}" * (len(text) > 2)
    elif isinstance(task_type, Regression):
        target = f"{task_type.name}, scores from {task_type.low:g} to {task_type.high:g}"
    else:
        names = listed((shortened(label, 24) for label in task_type.labels), 6)
        target = f"{task_type.name}, {task_type.size:,} {task_type.noun} ({names})"
    dev = f"{len(task.dev):,} held out as dev" if task.split else f"{len(task.dev):,} from the dev table"
    if task.split and task.settings.group:
        dev += f", by {task.settings.group!r}"
    skipped = f", {task.skipped:,} skipped" if task.skipped else ""
    rows = f"{counted(task.usable, 'row')}{skipped}: {len(task.labelled):,} to train on"
    rows = rows if task.usable else "No row has a label: training starts from the classes' names"
    return [
        f"Task {task.name}: {target}",
        f"  Reads {reads}.",
        f"  {rows}" + (f", and {dev}." if len(task.dev) else "."),
    ]
