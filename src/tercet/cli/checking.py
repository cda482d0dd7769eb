"""Commands for the data, before there is a model."""

from typing import Annotated, Any

from typer import Argument, Option

from tercet.cli import options as o


@o.reads_tables
def check(
    source: Annotated[str, Argument(help="A table, a recipe file or a bundled recipe's name.", show_default=False)],
    text: o.Text = None,
    label: o.Label = None,
    dev: o.Dev = None,
    group: o.Group = None,
    model: o.Encoder = None,
    data: o.Data = None,
    seed: o.Seed = None,
    set_: o.Set = None,
    baselines: Annotated[bool, Option(help="Fit the trivial and TF-IDF baselines.")] = True,
    json: o.Json = False,
    **reading: Any,
) -> None:
    """Show how a table is understood, and what is wrong with it."""
    from tercet.workflows.check import check

    keys = o.overrides(set_, text=text, label=label, dev=dev, group=group, model=model, data=data, seed=seed, **reading)
    found = check(source, baselines=baselines, draw=not json, **keys)
    if json:
        o.print_json(found)


COMMANDS = [check]
