"""The `tercet` program."""

import importlib
import sys

import typer

from tercet import __version__
from tercet.errors import TercetError

# Each is a function of the same name, in the module of the same name.
COMMANDS: list[str] = [
    "train",
    "evaluate",
    "predict",
    "check",
    "report",
    "compare",
    "recipes",
    "distill",
    "export",
    "embed",
    "match",
    "serve",
]

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for name in COMMANDS:
    app.command()(getattr(importlib.import_module(f"tercet.cli.{name}"), name))


@app.callback(invoke_without_command=True)
def program(version: bool = typer.Option(False, "--version", help="Print the version.")) -> None:
    """Fine-tune a BERT-family encoder on labelled sentences and sentence pairs."""
    if version:
        print(__version__)
        raise typer.Exit


def main() -> None:
    try:
        app(prog_name="tercet")
    except (TercetError, OSError) as error:
        from tercet.console import note

        note(f"Error: {error}")
        sys.exit(2)
