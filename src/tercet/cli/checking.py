"""Commands for the data, before there is a model."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tercet.cli import options as o
from tercet.cli.files import table


@o.takes(
    *("text", "label", "feature", "features", "dev", "classes", "unlabelled"),
    *("group", "time", "row_weight", "data", *o.LABEL_READING),
    *("model", "large", "set", "seed", "verbose"),
    retrieval=Annotated[bool, Option("--retrieval", help="Read the table as train --retrieval would.")],
)
def check(
    keys: o.Keys,
    source: Annotated[list[str], Argument(metavar="SOURCE...", help="A table's files, or a recipe.")],
    baselines: Annotated[bool, Option(help="Fit the trivial and TF-IDF baselines.")] = True,
    json: o.Json = False,
) -> None:
    """Show how a table is understood, and what is wrong with it."""
    from tercet.recipe.load import load_recipe
    from tercet.workflows.check import check

    found = check(load_recipe(table(source), keys), baselines=baselines, draw=not json)
    if json:
        o.print_json(found)


def example(
    folder: Annotated[Path, Argument(metavar="DIR", help="Where to put them. Default: example.")] = Path("example"),
    json: o.Json = False,
) -> None:
    """Copy the bundled example's tables, to try the other commands on."""
    from tercet.workflows.example import example

    copied = example(folder)
    if json:
        o.print_json({"folder": str(copied)})
    else:
        print(f"Copied the example to {copied}. Its README.md lists the tables.")


COMMANDS = [example, check]
