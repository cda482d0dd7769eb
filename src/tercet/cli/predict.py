"""`tercet predict`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tercet.cli import options


class Format(StrEnum):
    table = "table"
    course = "course"


def predict(
    run: options.Run,
    file: Annotated[str, Argument(help="A table of texts, or - for standard input.", show_default=False)],
    out: Annotated[
        Path | None, Option(help="A file, whose extension picks the format. It may be FILE. Default: print CSV.")
    ] = None,
    text: options.Text = None,
    task: options.Task = None,
    top_k: Annotated[int | None, Option(min=1, metavar="K", help="Also write the K likeliest labels.")] = None,
    min_confidence: Annotated[
        float | None, Option(min=0, max=1, metavar="P", help="Leave a prediction empty if it is less sure than P.")
    ] = None,
    format: Annotated[Format, Option(help="course is the CS224N leaderboard's format.")] = Format.table,
    guard_formulas: Annotated[
        bool, Option(help="In CSV, put ' before a cell that a spreadsheet would run as a formula.")
    ] = True,
    header: options.Header = None,
    encoding: options.Encoding = None,
    delimiter: options.Delimiter = None,
    sheet: options.Sheet = None,
    device: options.Device = None,
    precision: options.Precision = "fp32",
) -> None:
    """Write a table back with predictions."""
    from tercet.inference.model import load
    from tercet.recipe.settings import ReadSettings
    from tercet.workflows.predict import Request, predict_table

    read = ReadSettings(header=header, encoding=encoding, delimiter=delimiter, sheet=sheet)
    request = Request(text or [], task, top_k or 0, min_confidence, format is Format.course, guard_formulas, read)
    predict_table(load(run, device, precision), file, None if out == Path("-") else out, request)
