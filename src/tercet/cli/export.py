from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tercet.cli import options as o


def export(
    run: Annotated[Path, Argument(help="A run folder.", show_default=False)],
    to: Annotated[str, Option("--to", help="onnx, transformers or sentence-transformers.")] = "onnx",
    out: Annotated[Path | None, Option("--out", metavar="DIR", help="Default: a folder beside the run.")] = None,
    int8: Annotated[
        bool, Option("--int8", help="Quantise the ONNX model: faster and smaller, and less exact.")
    ] = False,
    task: o.Task = None,
    data: Annotated[
        list[Path] | None,
        Option("--data", metavar="FILE", help="A labelled table to check on, in place of the dev rows; one a task."),
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an earlier export in --out.")] = False,
    device: o.Device = None,
    json: o.Json = False,
) -> None:
    """Write a run for ONNX Runtime, transformers or sentence-transformers, and check that it answers alike."""
    from tercet.workflows import export as workflow

    done = workflow.export(run, to, out, int8=int8, task=task, data=data or None, overwrite=overwrite, device=device)
    if json:
        o.print_json({"out": str(done.folder)} | done.record())
    else:
        done.show()
