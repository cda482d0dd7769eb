"""A task's data in a few lines, as said before training."""

from tercet.console import note, warn
from tercet.data.readers import reader_for
from tercet.data.task import TaskData
from tercet.wording import counted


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
    """What the task is, what it reads, and how its rows are split."""
    return [
        f"Task {task.name}: {task.type.summary}",
        f"  Reads {reader_for(task.type).reads(task)}.",
        f"  {_rows(task)}.",
    ]


def _rows(task: TaskData) -> str:
    if task.teacher:
        train = f"{counted(len(task.train), 'row')} with the teacher's answers to train on"
    elif task.usable:
        skipped = f", {task.skipped:,} skipped" if task.skipped else ""
        train = f"{counted(task.usable, 'row')}{skipped}: {len(task.labelled):,} to train on"
    else:
        train = "No row has a label: training starts from the classes' names"
    if not len(task.dev):
        return train
    if not task.split:
        return f"{train}, and {len(task.dev):,} from the dev table"
    by_group = f", by {task.settings.group!r}" if task.settings.group else ""
    return f"{train}, and {len(task.dev):,} held out as dev{by_group}"
