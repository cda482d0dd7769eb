"""Labels such as `-`, which may mean that a text is out of scope, or that it is not yet labelled."""

from shlex import quote

from tercet.data.labelled import Labelled
from tercet.data.task_types import TaskType
from tercet.errors import TercetError
from tercet.schema.cells import Cells, matches
from tercet.schema.labels import MARK

OUT_OF_SCOPE = "(out of scope)"


def as_out_of_scope(marks: list[str] | None) -> dict[str, str]:
    """The map of labels that gives the rows with these marks one label, which no task has."""
    return dict.fromkeys(marks or [], OUT_OF_SCOPE)


def ask_about_marks(table: Labelled, task_type: TaskType, cells: Cells) -> None:
    """Stop at a mark that would be skipped. If its rows are off topic, real texts would not keep the promise.

    Args:
        table: The table.
        task_type: The type that reads its labels.
        cells: Its label column, in which the marks that are out of scope have been replaced.

    Raises:
        TercetError: If any mark is left.
    """
    targets = task_type.encode(cells)
    marked = ~targets.labelled & ~targets.unknown & matches(cells.values, MARK)[cells.index]
    if marked.any():
        mark = cells.values[cells.index[marked][0]].as_py()
        rows = marked & (cells.index == cells.index[marked][0])
        raise TercetError(
            f"{table.where(rows)}: is a text labelled {mark!r} out of scope, or not yet labelled? The promise depends"
            f" on it. If every answer to it is wrong, give --out-of-scope={quote(mark)}. To skip it, give"
            f" --no-label={quote(mark)}."
        )
