"""`tercet match`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tercet.cli import options as o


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
    header: o.Header = None,
    encoding: o.Encoding = None,
    delimiter: o.Delimiter = None,
    sheet: o.Sheet = None,
    device: o.Device = None,
    precision: o.Precision = "fp32",
) -> None:
    """Find the most similar pairs within a table, or between two."""
    from tercet.inference.model import Model
    from tercet.recipe.settings import ReadSettings
    from tercet.runs.run import open_run
    from tercet.workflows.match import Search, write_matches

    read = ReadSettings(header=header, encoding=encoding, delimiter=delimiter, sheet=sheet)
    search = Search(text or [], task, top_k, min_cosine, max_pairs, rescore, same, encoder, keep or [], read)
    write_matches(Model(open_run(run), device, precision), file, other, None if out == Path("-") else out, search)
