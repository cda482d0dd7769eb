from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tercet.cli import options as o


def report(
    run: Annotated[Path, Argument(help="A run folder, or a study's.", show_default=False)],
    data: Annotated[
        str | None, Option("--data", metavar="FILE", help="Report on this labelled table instead of the dev rows.")
    ] = None,
    suspects: Annotated[
        bool, Option("--suspects", help="Look for wrong labels by cross-validation, and write suspects.csv.")
    ] = False,
    folds: Annotated[int, Option("--folds", help="The models that --suspects trains for each task.")] = 3,
    texts: Annotated[bool, Option("--texts/--no-texts", help="Whether the page may hold your texts.")] = True,
    source: Annotated[
        list[Path] | None, Option("--source", metavar="FILE", help="Where a table of training is now, if it has moved.")
    ] = None,
    out: Annotated[
        Path | None, Option("--out", metavar="FILE", help="The page to write. Default: report.html in the run.")
    ] = None,
    task: o.Task = None,
    text: o.Text = None,
    label: o.Label = None,
    device: o.Device = None,
    header: o.Header = None,
    encoding: o.Encoding = None,
    delimiter: o.Delimiter = None,
    sheet: o.Sheet = None,
    json: o.Json = False,
) -> None:
    """Write an HTML page on where the model fails."""
    from tercet import console
    from tercet.workflows.report import report

    options = o.given(text=text, label=label, header=header, encoding=encoding, delimiter=delimiter, sheet=sheet)
    options |= o.given(task=task, source=source, out=out, device=device)
    done = report(run, data, find_suspects=suspects, folds=folds, texts=texts, **options)
    if json:
        table = {"suspects": str(done.suspects), "suspect_rows": done.suspect_rows} if done.suspects else {}
        o.print_json({"report": str(done.page), "has_texts": done.has_texts} | table)
        return
    if done.suspects:
        console.out.print(console.printable(f"Wrote {done.suspects}: {done.suspect_rows:,} rows, strongest first."))
    holds = " It holds texts from your data; --no-texts leaves them out." if done.has_texts else ""
    console.out.print(console.printable(f"Wrote {done.page}.{holds}"))
