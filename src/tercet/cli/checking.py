"""Commands for the data, before there is a model."""

from typing import Annotated

from typer import Argument, Option

from tercet.cli import options as o
from tercet.cli.files import table


@o.takes(
    *(
        "text",
        "label",
        "dev",
        "classes",
        "unlabelled",
        "group",
        "model",
        "large",
        "data",
        "seed",
        "set",
        *o.LABEL_READING,
    ),
    retrieval=Annotated[bool, Option("--retrieval", help="Read the table as train --retrieval would.")],
)
def check(
    keys: o.Keys,
    source: Annotated[
        list[str], Argument(help="A table's files, a recipe or a bundled one's name.", show_default=False)
    ],
    baselines: Annotated[bool, Option(help="Fit the trivial and TF-IDF baselines.")] = True,
    json: o.Json = False,
) -> None:
    """Show how a table is understood, and what is wrong with it."""
    from tercet.recipe.load import load_recipe
    from tercet.workflows.check import check

    found = check(load_recipe(table(source), keys), baselines=baselines, draw=not json)
    if json:
        o.print_json(found)


COMMANDS = [check]
