"""Commands that say how good a model is."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tercet.cli import options as o
from tercet.cli.files import Files, table


@o.takes(
    *("task", "text", "label", *o.HARDWARE, *o.READING),
    corpus=Annotated[
        str, Option(metavar="FILE", help="The texts that a retrieval task searches. Default: the answers.")
    ],
)
def evaluate(keys: o.Keys, run: o.Run, files: Files, json: o.Json = False) -> None:
    """Score a labelled table."""
    from tercet.inference.model import as_model

    result = as_model(run, keys.pop("device", None), keys.pop("precision", None)).evaluate(table(files), **keys)
    if json:
        o.print_json(result.to_json())
    else:
        result.show()
        result.show_classes()


@o.takes(
    *("task", "text", "label", "overwrite", "device", *o.READING),
    data=Annotated[str, Option(metavar="FILE", help="Report on this labelled table instead of the dev rows.")],
    source=Annotated[list[Path], Option(metavar="FILE", help="Where a table of training is now, if it has moved.")],
    out=Annotated[Path, Option(metavar="FILE", help="The page to write. Default: report.html in the run.")],
)
def report(
    keys: o.Keys,
    run: Annotated[Path, Argument(help="A run folder, or a study's.", show_default=False)],
    suspects: Annotated[
        bool, Option("--suspects", help="Look for wrong labels by cross-validation, and write suspects.csv.")
    ] = False,
    folds: Annotated[int, Option(help="The models that --suspects trains for each task.")] = 3,
    texts: Annotated[bool, Option(help="Whether the page may hold your texts.")] = True,
    json: o.Json = False,
) -> None:
    """Write an HTML page on where the model fails."""
    from tercet.console import show
    from tercet.workflows.report import report

    done = report(run, find_suspects=suspects, folds=folds, texts=texts, **keys)
    if json:
        found = {"suspects": str(done.suspects), "suspect_rows": done.suspect_rows} if done.suspects else {}
        o.print_json({"report": str(done.page), "has_texts": done.has_texts} | found)
        return
    if done.suspects:
        show(f"Wrote {done.suspects}: {done.suspect_rows:,} rows, strongest first.")
    holds = " It holds texts from your data; --no-texts leaves them out." if done.has_texts else ""
    show(f"Wrote {done.page}.{holds}")


COMMANDS = [evaluate, report]
