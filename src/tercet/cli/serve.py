"""`tercet serve`."""

from typing import Annotated

from typer import Option

from tercet.cli import options as o


def _limit(meaning: str) -> object:
    return Option(min=1, metavar="N", help=meaning)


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
