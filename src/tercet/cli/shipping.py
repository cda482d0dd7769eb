"""Commands that put a model into production."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tercet.cli import options as o


def _limit(meaning: str) -> object:
    return Option(min=1, metavar="N", help=meaning)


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


def serve(
    run: o.Run,
    host: Annotated[str, Option(help="The address to listen on. Any but loopback needs an API key.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 picks a free port.")] = 8000,
    task: Annotated[str | None, Option(help="The task for requests that name none.")] = None,
    api_key: Annotated[
        str | None, Option(envvar="TERCET_API_KEY", metavar="KEY", help="Ask for `Authorization: Bearer KEY`.")
    ] = None,
    no_auth: Annotated[bool, Option("--no-auth", help="Answer anyone, on any address, with no key.")] = False,
    max_body_bytes: Annotated[int | None, _limit("The size of a request. Default: 2,000,000.")] = None,
    max_rows: Annotated[int | None, _limit("Texts or pairs in a request. Default: 1,024.")] = None,
    max_characters: Annotated[int | None, _limit("The length of a text. Default: 100,000.")] = None,
    max_queue: Annotated[int | None, _limit("Rows accepted and not yet answered. Default: 4,096.")] = None,
    device: o.Device = None,
    precision: o.Precision = "fp32",
) -> None:
    """Answer HTTP requests with a run or its ONNX export."""
    from tercet.errors import require
    from tercet.serving.access import Access

    access = Access(api_key, no_auth)
    access.check_address(host)
    require("serve", "fastapi", "uvicorn", "prometheus_client")

    from tercet.inference.model import load
    from tercet.serving.app import create_app
    from tercet.serving.limits import Limits
    from tercet.serving.server import run_until_stopped

    given = o.given(
        max_body_bytes=max_body_bytes, max_rows=max_rows, max_characters=max_characters, max_queue=max_queue
    )
    run_until_stopped(create_app(load(run, device, precision), Limits(**given), access, task), host, port)


COMMANDS = [export, serve]
