"""The command for those who have few labels, or none."""

from pathlib import Path
from typing import Annotated

from typer import Option

from tercet.cli import options as o
from tercet.cli.files import Files, table


@o.takes(
    *("text", "task", "seed", "overwrite", *o.HARDWARE, *o.READING),
    count=Annotated[int, Option(min=1, metavar="N", help="How many rows. Default: 100.")],
    model=Annotated[str, Option(metavar="RUN", help="Pick what this run is unsure of, and add its guesses.")],
    classes=Annotated[Path, Option(metavar="FILE", help="The classes for a workbook's drop-down. Default: the run's.")],
    exclude=Annotated[
        list[Path], Option(metavar="FILE", help="Leave out this table's texts, such as an earlier sheet's.")
    ],
    label=Annotated[str, Option(metavar="COL", help="The label column, new or partly filled.")],
    random_share=Annotated[float, Option(min=0, max=1, metavar="P", help="The share picked at random. Default: 0.2.")],
)
def suggest(
    keys: o.Keys,
    files: Files,
    out: Annotated[Path | None, Option(metavar="FILE", help=o.TABLE_OUT)] = None,
    json: o.Json = False,
) -> None:
    """Pick the rows that are most worth labelling."""
    from tercet.workflows.suggest import suggest

    destination = out or (None if json else "-")  # with --json, standard output is kept for the JSON
    rows = suggest(table(files), out=destination, **keys)
    if json:
        o.print_json({"out": out and str(out), "rows": rows.to_pylist()})


COMMANDS = [suggest]
