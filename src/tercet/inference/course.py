"""Predictions in the format of the CS224N leaderboard."""

from collections.abc import Iterable
from functools import partial
from typing import IO

from tercet.data.columns import has_columns, resolve
from tercet.data.task_types import Regression
from tercet.errors import TercetError
from tercet.inference.model import Model
from tercet.tables import Table
from tercet.tables.write import Writer


def course_writer(model: Model, texts: dict[str, list[str]], table: Table) -> Writer:
    """What writes the table once its predictions follow its columns. `texts` has each task's text columns."""
    if len(texts) > 1:
        raise TercetError(f"The course's format holds one task. Give --task with one of: {', '.join(texts)}.")
    if not has_columns(table, ["id"]):
        raise TercetError(f"The course's format needs a column called id, and {table.name} has none. Add one.")
    ((task, specs),) = texts.items()
    pair = (
        "Similiary" if isinstance(model.tasks[task].kind, Regression) else "Is_Paraphrase"
    )  # as the leaderboard spells it
    title = f"Predicted_{'Sentiment' if len(specs) == 1 else pair}"
    return partial(_write, title=title, ids=resolve(table, "id"), place=len(table.columns))


def _write(file: IO[bytes], chunks: Iterable[Table], title: str, ids: str, place: int) -> None:
    file.write(f"id \t {title} \n".encode())
    for chunk in chunks:
        rows = zip(chunk.column(ids).to_pylist(), chunk.cells[place].to_pylist(), strict=True)
        file.write("".join(f"{name.strip()} , {value} \n" for name, value in rows).encode())
