"""Options that several commands share."""

import functools
import inspect
import json
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

Command = Callable[..., None]
Keys = dict[str, Any]
Run = Annotated[
    Path, Argument(help="A run, its ONNX export, or a published model's hub name or folder.", show_default=False)
]
File = Annotated[str, Argument(help="A table: CSV, TSV, Excel, ODS, JSON Lines or Parquet.", show_default=False)]
Json = Annotated[bool, Option("--json", help="Print one JSON object, and nothing else, on standard output.")]

# By the name of the recipe key or Python keyword that each one sets.
SHARED: dict[str, Any] = {
    "text": Annotated[list[str], Option(metavar="COL", help="The text column; twice for pairs. a+b joins columns.")],
    "label": Annotated[list[str], Option(metavar="COL[:KIND]", help="The label column; repeat it for several tasks.")],
    "dev": Annotated[Path, Option(resolve_path=True, help="The dev table. Without it, a seeded split is held out.")],
    "classes": Annotated[
        Path,
        Option(
            resolve_path=True, metavar="FILE", help="One class a line, or names and descriptions. Rows may lack labels."
        ),
    ],
    "unlabelled": Annotated[
        list[Path],
        Option("--unlabelled", "--unlabeled", resolve_path=True, metavar="FILE", help="Also learn from these texts."),
    ],
    "group": Annotated[str, Option(metavar="COL", help="Keep rows that agree in COL on one side.")],
    "model": Annotated[str, Option(help="A hub name, a folder, or an earlier run.")],
    "large": Annotated[bool, Option("--large", help="Use the larger default encoder, as a GPU does: better, slower.")],
    "data": Annotated[Path, Option(metavar="DIR", help="Where a recipe's relative paths start.")],
    "set": Annotated[list[str], Option(metavar="KEY=VALUE", help="Override a recipe key.")],
    "seed": Annotated[int, Option(help="The random seed.")],
    "out": Annotated[Path, Option(metavar="DIR", help="The run folder. Default: a new one under runs/.")],
    "resume": Annotated[bool, Option("--resume", help="Go on from the last checkpoint.")],
    "overwrite": Annotated[bool, Option("--overwrite", help="Replace what is at --out, once the new output is whole.")],
    "task": Annotated[str, Option(help="One of the run's tasks.")],
    "device": Annotated[str, Option(help="cpu, cuda, cuda:1 or mps. Default: the best at hand.")],
    "precision": Annotated[str, Option(help="fp32 (the default); or bf16 or, on a GPU, fp16: faster, less exact.")],
    "header": Annotated[bool, Option(help="Whether the first row names the columns.")],
    "encoding": Annotated[str, Option(help="The file's text encoding.")],
    "delimiter": Annotated[str, Option(help="The character between cells; or tab, or none.")],
    "quote": Annotated[str, Option(help="The character around quoted cells, or none.")],
    "sheet": Annotated[str, Option(help="A workbook's sheet, by name or position; or the key of a JSON file's rows.")],
    "decimal": Annotated[str, Option(metavar=". or ,", help="The decimal mark, where scores leave it open.")],
    "no_label": Annotated[list[str], Option(metavar="VALUE", help="A value that stands for no label. Repeat it.")],
}
READING = ("header", "encoding", "delimiter", "quote", "sheet")
LABEL_READING = (*READING, "decimal", "no_label")
HARDWARE = ("device", "precision")


def takes(*shared: str, **own: Any) -> Callable[[Command], Command]:
    """Add options that a command only passes on: shared ones by name, and its own as `name=Annotated[...]`.

    Those that the user gives arrive in the command's first parameter, together with the keys of `--set`.
    """
    options = {name: SHARED[name] for name in shared} | own

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(**given: Any) -> None:
            keys = {name: value for name in options if (value := given.pop(name)) not in (None, [])}
            if "set" in keys:
                from tercet.recipe.load import parse_assignments

                keys = parse_assignments(keys.pop("set")) | keys
            command(keys, **given)

        first, *named = inspect.signature(command).parameters.values()
        added = [inspect.Parameter(name, first.kind, default=None, annotation=kind) for name, kind in options.items()]
        run.__signature__ = inspect.Signature(named + added)  # type: ignore[attr-defined]
        return run

    return decorate


def print_json(result: dict[str, Any]) -> None:
    from tercet.console import first_rank

    if first_rank():
        print(json.dumps(result, allow_nan=False))
