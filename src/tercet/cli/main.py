"""The `tercet` program."""

import sys
from typing import Any

import typer

from tercet import __version__, keywords
from tercet.cli import checking, labelling, scoring, shipping, training, using
from tercet.cli.help import ByJob, ByPanel
from tercet.errors import TercetError
from tercet.signals import unwinding

# A new command joins the `COMMANDS` of its job's module.
JOBS: dict[str, Any] = {
    "Prepare data": checking,
    "Label": labelling,
    "Train": training,
    "Measure": scoring,
    "Use": using,
    "Ship": shipping,
}


app = typer.Typer(
    cls=ByJob,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    epilog="Start with `tercet train TABLE`. Each command has its own --help.",
)
for title, job in JOBS.items():
    for command in job.COMMANDS:
        app.command(cls=ByPanel, rich_help_panel=title)(command)


@app.callback(invoke_without_command=True)
def program(version: bool = typer.Option(False, "--version", help="Print the version.")) -> None:
    """Fine-tune a BERT-family encoder on labelled sentences and sentence pairs."""
    if version:
        print(__version__)
        raise typer.Exit


def main() -> None:
    keywords.on_command_line = True
    try:
        with unwinding():
            app(prog_name="tercet")
    except (TercetError, OSError) as error:
        from tercet.console import note

        note(f"Error: {error}")
        sys.exit(2)
