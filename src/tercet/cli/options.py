"""Options that several commands share, and how they become recipe keys."""

import inspect
import json
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

Run = Annotated[Path, Argument(help="A run folder, or its ONNX export.", show_default=False)]
File = Annotated[str, Argument(help="A table: CSV, TSV, Excel, ODS, JSON Lines or Parquet.", show_default=False)]
Text = Annotated[
    list[str] | None, Option("--text", metavar="COL", help="The text column; twice for pairs. a+b joins columns.")
]
Label = Annotated[
    list[str] | None, Option("--label", metavar="COL[:KIND]", help="The label column; repeat it for several tasks.")
]
Dev = Annotated[
    Path | None, Option("--dev", resolve_path=True, help="The dev table. Without it, a seeded split is held out.")
]
Group = Annotated[str | None, Option("--group", metavar="COL", help="Keep rows that agree in COL on one side.")]
Encoder = Annotated[str | None, Option("--model", help="A hub name, a folder, or an earlier run.")]
Data = Annotated[Path | None, Option("--data", metavar="DIR", help="Where a recipe's relative paths start.")]
Set = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Override a recipe key.")]
Out = Annotated[Path | None, Option("--out", metavar="DIR", help="The run folder. Default: a new one under runs/.")]
Resume = Annotated[bool | None, Option("--resume", help="Go on from the last checkpoint.")]
Overwrite = Annotated[
    bool | None, Option("--overwrite", help="Replace the run in --out, once the new one is complete.")
]
Precision = Annotated[
    str, Option("--precision", help="fp32, or bf16: faster where the hardware has it, and less exact.")
]
Seed = Annotated[int | None, Option("--seed", help="The random seed.")]
Device = Annotated[str | None, Option("--device", help="cpu, cuda, cuda:1 or mps. Default: the best at hand.")]
Task = Annotated[str | None, Option("--task", help="One of the run's tasks.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object, and nothing else, on standard output.")]
READING = {
    "header": Annotated[bool | None, Option("--header/--no-header", help="Whether the first row names the columns.")],
    "encoding": Annotated[str | None, Option("--encoding", help="The file's text encoding.")],
    "delimiter": Annotated[str | None, Option("--delimiter", help="The character between cells.")],
    "sheet": Annotated[str | None, Option("--sheet", help="A workbook's sheet, by name or position.")],
}


def reads_tables(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options that say how to read a table. They arrive in its last parameter, `**reading`."""
    own = list(inspect.signature(command).parameters.values())[:-1]
    added = [inspect.Parameter(name, own[0].kind, default=None, annotation=kind) for name, kind in READING.items()]
    command.__signature__ = inspect.Signature(own + added)  # type: ignore[attr-defined]
    return command


def given(**options: Any) -> dict[str, Any]:
    """The options that the user passed."""
    return {key: value for key, value in options.items() if value is not None and value != []}


def overrides(assignments: list[str] | None, **options: Any) -> dict[str, Any]:
    """`--set` and the named options together, as recipe keys."""
    from tercet.recipe.load import parse_assignments

    return parse_assignments(assignments or []) | given(**options)


def print_json(result: dict[str, Any]) -> None:
    from tercet.console import first_rank

    if first_rank():
        print(json.dumps(result, allow_nan=False))
