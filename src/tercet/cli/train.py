from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tercet.cli import options as o


def train(
    source: Annotated[
        str | None, Argument(help="A table, a recipe file or a bundled recipe. With none, the bundled example.")
    ] = None,
    text: o.Text = None,
    label: o.Label = None,
    dev: o.Dev = None,
    group: o.Group = None,
    model: o.Encoder = None,
    out: o.Out = None,
    data: o.Data = None,
    set_: o.Set = None,
    seed: o.Seed = None,
    seeds: Annotated[int | None, Option(metavar="COUNT", help="Train an ensemble of this many seeds.")] = None,
    resume: o.Resume = None,
    overwrite: o.Overwrite = None,
    device: o.Device = None,
    header: o.Header = None,
    encoding: o.Encoding = None,
    delimiter: o.Delimiter = None,
    sheet: o.Sheet = None,
    json: o.Json = False,
) -> None:
    """Fine-tune an encoder on a labelled table."""
    from tercet.cli.closing import close_training, resumable
    from tercet.workflows.train import train

    keys = o.overrides(
        set_, text=text, label=label, dev=dev and Path(dev).resolve(), group=group, model=model, out=out, data=data,
        seed=seed, seeds=seeds, resume=resume, overwrite=overwrite, device=device,
        header=header, encoding=encoding, delimiter=delimiter, sheet=sheet,
    )  # fmt: skip
    with resumable():
        trained = train(source, **keys)
    close_training(trained, json)
