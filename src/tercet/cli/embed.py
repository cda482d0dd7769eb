"""`tercet embed`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from tercet.cli import options as o


def embed(
    run: o.Run,
    file: o.File,
    out: Annotated[
        Path | None, Option(help="A .npy array, or a .parquet table. Default: FILE's name with .npy, in this folder.")
    ] = None,
    text: Annotated[list[str] | None, Option(metavar="COL", help="The text column. a+b joins columns.")] = None,
    task: o.Task = None,
    normalize: Annotated[bool, Option("--normalize", help="Scale each vector to length one.")] = False,
    header: o.Header = None,
    encoding: o.Encoding = None,
    delimiter: o.Delimiter = None,
    sheet: o.Sheet = None,
    device: o.Device = None,
    precision: o.Precision = "fp32",
) -> None:
    """Write one vector for each row of a table."""
    from tercet.errors import TercetError
    from tercet.inference.model import Model
    from tercet.recipe.settings import ReadSettings
    from tercet.runs.run import open_run
    from tercet.workflows.embed import embed_table

    if out is None:
        out = Path("vectors.npy" if file == "-" else f"{Path(file).stem}.npy")
        if out.exists():
            raise TercetError(f"{out} exists. To replace it, or to write elsewhere, give --out.")
    read = ReadSettings(header=header, encoding=encoding, delimiter=delimiter, sheet=sheet)
    embed_table(Model(open_run(run), device, precision), file, out, text or [], task, normalize, read)
