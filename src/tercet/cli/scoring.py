"""Commands that say how good a model is."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from tercet.cli import options as o


@o.reads_tables
def evaluate(
    run: o.Run,
    file: o.File,
    task: o.Task = None,
    text: o.Text = None,
    label: o.Label = None,
    device: o.Device = None,
    precision: o.Precision = "fp32",
    json: o.Json = False,
    **reading: Any,
) -> None:
    """Score a labelled table."""
    from tercet.inference.model import as_model

    result = as_model(run, device, precision).evaluate(file, task, **o.given(text=text, label=label, **reading))
    if json:
        o.print_json(result.to_json())
    else:
        result.show()
        result.show_classes()


@o.reads_tables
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
    json: o.Json = False,
    **reading: Any,
) -> None:
    """Write an HTML page on where the model fails."""
    from tercet.console import show
    from tercet.workflows.report import report

    options = o.given(text=text, label=label, task=task, source=source, out=out, device=device, **reading)
    done = report(run, data, find_suspects=suspects, folds=folds, texts=texts, **options)
    if json:
        table = {"suspects": str(done.suspects), "suspect_rows": done.suspect_rows} if done.suspects else {}
        o.print_json({"report": str(done.page), "has_texts": done.has_texts} | table)
        return
    if done.suspects:
        show(f"Wrote {done.suspects}: {done.suspect_rows:,} rows, strongest first.")
    holds = " It holds texts from your data; --no-texts leaves them out." if done.has_texts else ""
    show(f"Wrote {done.page}.{holds}")


COMMANDS = [evaluate, report]
