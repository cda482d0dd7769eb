"""The `tercet` program."""

import sys
from itertools import groupby
from typing import Any

import typer
from typer.core import TyperGroup

from tercet import __version__
from tercet.cli import checking, labelling, scoring, shipping, training, using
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


class ByJob(TyperGroup):
    """Lists commands under their panels' titles. Typer does so only with rich's renderer, which is slow to import."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        commands: Any = self.commands.values()
        for title, own in groupby(commands, lambda command: command.rich_help_panel):
            with formatter.section(title):
                formatter.write_dl([(f"{command.name:9}", command.help) for command in own])


app = typer.Typer(
    cls=ByJob, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)
for title, job in JOBS.items():
    for command in job.COMMANDS:
        app.command(rich_help_panel=title)(command)


@app.callback(invoke_without_command=True)
def program(version: bool = typer.Option(False, "--version", help="Print the version.")) -> None:
    """Fine-tune a BERT-family encoder on labelled sentences and sentence pairs."""
    if version:
        print(__version__)
        raise typer.Exit


def main() -> None:
    try:
        with unwinding():
            app(prog_name="tercet")
    except (TercetError, OSError) as error:
        from tercet.console import note

        note(f"Error: {error}")
        sys.exit(2)
