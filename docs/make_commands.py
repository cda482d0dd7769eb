"""Write docs/commands.md from the command line's own help: `make reference`. A test checks that it is up to date."""

from collections import defaultdict
from pathlib import Path

import typer.main

from tercet.cli.main import app

PAGE = Path(__file__).parent / "commands.md"
SHARED_BY = 4  # an option that so many commands have is described once, at the end

OPENING = """# Command reference

This page lists every command with its options, as `tercet COMMAND --help` does. The options that many commands share
are [at the end](#shared-options). `make reference` writes this page from the program's help.

| Exit status | Meaning |
|---|---|
| 0 | The command did its work. |
| 1 | `evaluate --fail-if-worse` found the model worse, or no run of a study finished. |
| 2 | The input or the options were wrong, and the message says how. |
| 128 + a signal's number | The command was stopped by that signal. Ctrl-C gives 130. |
"""


def written(parameter):
    if parameter.param_type_name == "argument":
        return parameter.metavar
    names = " / ".join(parameter.opts + parameter.secondary_opts)
    return f"{names} {parameter.metavar}" if parameter.metavar else names


def rows(command):
    return [(f"`{written(p)}`", p.help or "") for p in command.params if not p.hidden]


def table(heading, rows):
    lines = [heading, ["---"] * len(heading), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


def page():
    commands = typer.main.get_command(app).commands
    users = defaultdict(list)
    for name, command in commands.items():
        for row in rows(command):
            users[row].append(name)
    shared = {row: names for row, names in users.items() if len(names) >= SHARED_BY and row[0].startswith("`-")}

    parts = [OPENING.strip()]
    for name, command in commands.items():
        parts += [f"## `tercet {name}`", command.help]
        parts.append(table(["Give", "Meaning"], [row for row in rows(command) if row not in shared]))
    parts.append("## Shared options")
    parts.append(table(["Give", "Meaning", "Commands"], [[*row, ", ".join(names)] for row, names in shared.items()]))
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
