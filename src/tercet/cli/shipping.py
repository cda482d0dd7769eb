"""Commands that put a model into production."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tercet.cli import options as o


def _limit(meaning: str) -> object:
    return Option(min=1, metavar="N", help=meaning)


@o.takes(
    *("task", "device"),
    out=Annotated[Path, Option(metavar="DIR", help="Default: a folder beside the run.")],
    int8=Annotated[bool, Option("--int8", help="Quantise the ONNX model: faster and smaller, and less exact.")],
    data=Annotated[
        list[Path], Option(metavar="FILE", help="A labelled table to check on, in place of the dev rows; one a task.")
    ],
    overwrite=Annotated[bool, Option("--overwrite", help="Replace an earlier export in --out.")],
)
def export(
    keys: o.Keys,
    run: Annotated[Path, Argument(metavar="RUN", help="A run, or a published model's name or folder.")],
    to: Annotated[str, Option(metavar="FORMAT", help="onnx, mlflow, transformers or sentence-transformers.")] = "onnx",
    json: o.Json = False,
) -> None:
    """Write a model for ONNX Runtime, MLflow or another library, and check it."""
    from tercet.workflows.export import export

    done = export(run, to, **keys)
    if json:
        o.print_json({"out": str(done.folder)} | done.record())
    else:
        done.show()


@o.takes(
    *(*o.HARDWARE, *o.READING),
    text=Annotated[list[str], Option(metavar="COL", help="The corpus's text column. a+b joins columns.")],
    keep=Annotated[list[str], Option(metavar="COL", help="Give this column with each hit. Default: id, if any.")],
    encoder=Annotated[str, Option(metavar="NAME", help="Whose vectors search the corpus: own, a hub name or a run.")],
    rescore=Annotated[bool, Option(help="Score the hits with the run's pair task. Default: if it has one.")],
    same=Annotated[str, Option(metavar="CLASS", help="The pair task's class that means a match.")],
    cache=Annotated[Path, Option(metavar="DIR", help="Where to keep the corpus's vectors. Default: ~/.cache/tercet.")],
    max_body_bytes=Annotated[int, _limit("The size of a request. Default: 2,000,000.")],
    max_rows=Annotated[int, _limit("Texts or pairs in a request. Default: 2,048.")],
    max_characters=Annotated[int, _limit("The length of a text. Default: 100,000.")],
    max_queue=Annotated[int, _limit("Rows accepted and not yet answered. Default: 4,096.")],
)
def serve(
    keys: o.Keys,
    run: o.Run,
    corpus: Annotated[
        str | None, Option(metavar="FILE", help="A table of texts for /search. The server follows its changes.")
    ] = None,
    host: Annotated[str, Option(metavar="ADDRESS", help="Any but loopback needs an API key.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="0 picks a free port.")] = 8000,
    task: Annotated[str | None, Option(metavar="NAME", help="The task for requests that name none.")] = None,
    api_key: Annotated[
        str | None, Option(envvar="TERCET_API_KEY", metavar="KEY", help="Ask for `Authorization: Bearer KEY`.")
    ] = None,
    no_auth: Annotated[bool, Option("--no-auth", help="Answer anyone, on any address, with no key.")] = False,
    json: o.Json = False,
) -> None:
    """Answer HTTP requests with a model."""
    from dataclasses import fields

    from tercet.errors import TercetError, require
    from tercet.serving.access import Access, Limits

    hardware = [keys.pop(name, None) for name in o.HARDWARE]
    limits = Limits(**{field.name: keys.pop(field.name) for field in fields(Limits) if field.name in keys})
    if keys and corpus is None:
        raise TercetError(f"--{next(iter(keys))} is about the texts that /search ranks. Give them with --corpus FILE.")
    access = Access(api_key, no_auth)
    access.check_address(host)
    require("serve", "fastapi", "uvicorn", "prometheus_client")

    from tercet.inference.model import load
    from tercet.serving.app import create_app
    from tercet.serving.corpus_watcher import CorpusWatcher
    from tercet.serving.server import run_until_stopped

    model = load(run, *hardware)
    watcher = None if corpus is None else CorpusWatcher(corpus, lambda source: model.index(source, task, **keys))
    app = create_app(model, limits, access, task, watcher)

    def print_url(url: str) -> None:
        o.print_json({"url": url})

    run_until_stopped(app, host, port, print_url if json else None)


COMMANDS = [export, serve]
