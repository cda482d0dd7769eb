from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tercet.cli import options as o


def check(
    source: Annotated[str, Argument(help="A table, a recipe file or a bundled recipe's name.", show_default=False)],
    text: o.Text = None,
    label: o.Label = None,
    dev: o.Dev = None,
    group: o.Group = None,
    header: o.Header = None,
    encoding: o.Encoding = None,
    delimiter: o.Delimiter = None,
    sheet: o.Sheet = None,
    model: o.Encoder = None,
    data: o.Data = None,
    seed: o.Seed = None,
    set_: o.Set = None,
    baselines: Annotated[bool, Option(help="Fit the trivial and TF-IDF baselines.")] = True,
    json: o.Json = False,
) -> None:
    """Show how a table is understood, and what is wrong with it."""
    from tercet.console import out
    from tercet.data import summary as report
    from tercet.recipe.load import load_recipe
    from tercet.workflows import check as workflow

    keys = o.overrides(
        set_, text=text, label=label, dev=dev and Path(dev).resolve(), group=group, model=model, data=data, seed=seed,
        header=header, encoding=encoding, delimiter=delimiter, sheet=sheet,
    )  # fmt: skip
    said: set[str] = set()
    tasks: dict[str, dict] = {}
    for task, found in workflow.check(load_recipe(source, keys)):
        if json:
            report.describe(task, said)
        else:
            if tasks:
                out.print()
            report.show_findings(task, found, said)
        if baselines:
            found["baselines"] = workflow.baselines(task)
            if not json:
                report.show_baselines(task, found["baselines"])
        tasks[task.name] = found
    if json:
        o.print_json({"tasks": tasks})
