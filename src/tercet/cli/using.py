"""Commands that apply a model to a table."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from tercet.cli import options as o


class Format(StrEnum):
    table = "table"
    course = "course"


@o.reads_tables
def predict(
    run: o.Run,
    file: Annotated[str, Argument(help="A table of texts, or - for standard input.", show_default=False)],
    out: Annotated[
        Path | None, Option(help="A file, whose extension picks the format. It may be FILE. Default: print CSV.")
    ] = None,
    text: o.Text = None,
    task: o.Task = None,
    top_k: Annotated[int | None, Option(min=1, metavar="K", help="Also write the K likeliest labels.")] = None,
    min_confidence: Annotated[
        float | None, Option(min=0, max=1, metavar="P", help="Leave a prediction empty if it is less sure than P.")
    ] = None,
    format: Annotated[Format, Option(help="course is the CS224N leaderboard's format.")] = Format.table,
    guard_formulas: Annotated[
        bool, Option(help="In CSV, put ' before a cell that a spreadsheet would run as a formula.")
    ] = True,
    device: o.Device = None,
    precision: o.Precision = "fp32",
    **reading: Any,
) -> None:
    """Write a table back with predictions."""
    from tercet.inference.model import load
    from tercet.recipe.settings import ReadSettings
    from tercet.workflows.predict import Request, predict_table

    read = ReadSettings(**reading)
    request = Request(text or [], task, top_k, min_confidence, format is Format.course, guard_formulas, read)
    predict_table(load(run, device, precision), file, None if out == Path("-") else out, request)


@o.reads_tables
def embed(
    run: o.Run,
    file: o.File,
    out: Annotated[
        Path | None, Option(help="A .npy array, or a .parquet table. Default: FILE's name with .npy, in this folder.")
    ] = None,
    text: Annotated[list[str] | None, Option(metavar="COL", help="The text column. a+b joins columns.")] = None,
    task: o.Task = None,
    normalize: Annotated[bool, Option("--normalize", help="Scale each vector to length one.")] = False,
    device: o.Device = None,
    precision: o.Precision = "fp32",
    **reading: Any,
) -> None:
    """Write one vector for each row of a table."""
    from tercet.inference.model import as_model
    from tercet.recipe.settings import ReadSettings
    from tercet.workflows.embed import embed_table

    read = ReadSettings(**reading)
    embed_table(as_model(run, device, precision), file, out, text or [], task, normalize, read)


@o.reads_tables
def match(
    run: o.Run,
    file: o.File,
    other: Annotated[str | None, Argument(help="A second table, in which to look up FILE's texts.")] = None,
    out: Annotated[Path | None, Option(help="A file, whose extension picks the format. Default: print CSV.")] = None,
    text: Annotated[
        list[str] | None,
        Option(metavar="COL", help="The text column. Repeat it to pool columns, or to name FILE's and then OTHER's."),
    ] = None,
    task: o.Task = None,
    top_k: Annotated[int, Option(min=1, metavar="K", help="The candidates for each text.")] = 10,
    min_cosine: Annotated[float | None, Option(min=-1, max=1, metavar="C", help="Drop candidates under C.")] = None,
    max_pairs: Annotated[int | None, Option(min=1, metavar="N", help="Keep only the N nearest candidates.")] = None,
    rescore: Annotated[bool, Option(help="Score the candidates with the run's pair task, if it has one.")] = True,
    same: Annotated[
        str | None, Option(metavar="CLASS", help="The pair task's class that means a match; for a score, high or low.")
    ] = None,
    encoder: Annotated[
        str | None, Option(metavar="M", help="Whose vectors find the candidates: own, a hub name, a folder or a run.")
    ] = None,
    keep: Annotated[list[str] | None, Option(metavar="COL", help="Write this column too. Default: id, if any.")] = None,
    device: o.Device = None,
    precision: o.Precision = "fp32",
    **reading: Any,
) -> None:
    """Find the most similar pairs within a table, or between two."""
    from tercet.inference.model import as_model
    from tercet.recipe.settings import ReadSettings
    from tercet.search.search import Search
    from tercet.workflows.match import write_matches

    read = ReadSettings(**reading)
    search = Search(text or [], task, top_k, min_cosine, max_pairs, rescore, same, encoder, keep or [], read)
    write_matches(as_model(run, device, precision), file, other, None if out == Path("-") else out, search)


COMMANDS = [predict, embed, match]
