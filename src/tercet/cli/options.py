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
Run = Annotated[Path, Argument(metavar="RUN", help="A run, its ONNX export, or a published model's name or folder.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object, and nothing else, on standard output.")]
TABLE_OUT = "A file, whose extension picks the format. Default: print CSV."

# By the name of the recipe key or Python keyword that each one sets.
SHARED: dict[str, Any] = {
    "text": Annotated[list[str], Option(metavar="COL", help="The text column; twice for pairs. a+b joins columns.")],
    "label": Annotated[list[str], Option(metavar="COL[:KIND]", help="The label column; repeat it for several tasks.")],
    "feature": Annotated[
        list[str], Option(metavar="COL[:KIND]", help="Also learn from this column of numbers, dates or categories.")
    ],
    "features": Annotated[bool, Option("--features", help="Also learn from every other column that is usable.")],
    "dev": Annotated[Path, Option(resolve_path=True, metavar="FILE", help="The dev table. Default: a random split.")],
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
    "group": Annotated[str, Option(metavar="COL", help="Keep rows that share COL on one side of the dev split.")],
    "time": Annotated[str, Option(metavar="COL", help="Hold out the latest rows by this column of dates.")],
    "row_weight": Annotated[str, Option("--weight", metavar="COL", help="Multiply each row's loss by this column.")],
    "model": Annotated[str, Option(metavar="NAME", help="The encoder: a hub name, a folder, or an earlier run.")],
    "large": Annotated[bool, Option("--large", help="Use the larger default encoder, as a GPU does: better, slower.")],
    "data": Annotated[Path, Option(metavar="DIR", help="Where a recipe's relative paths start.")],
    "set": Annotated[list[str], Option(metavar="KEY=VALUE", help="Set a recipe key, such as epochs=5. Repeat it.")],
    "seed": Annotated[int, Option(metavar="N", help="The random seed.")],
    "out": Annotated[Path, Option(metavar="DIR", help="The run folder. Default: a new one under runs/.")],
    "resume": Annotated[bool, Option("--resume", help="Go on from the last checkpoint.")],
    "overwrite": Annotated[bool, Option("--overwrite", help="Replace what is at --out, once the new output is whole.")],
    "verbose": Annotated[bool, Option("--verbose", "-v", help="Also print what is left out for brevity.")],
    "source": Annotated[list[Path], Option(metavar="FILE", help="Where a training table is now, if it has moved.")],
    "task": Annotated[str, Option(metavar="NAME", help="One of the run's tasks.")],
    "device": Annotated[str, Option(metavar="NAME", help="cpu, cuda, cuda:1 or mps. Default: the best at hand.")],
    "precision": Annotated[
        str, Option(metavar="NAME", help="fp32 (the default), or the faster bf16 or, on a GPU, fp16.")
    ],
    "header": Annotated[bool, Option(help="Whether the first row names the columns.")],
    "encoding": Annotated[str, Option(metavar="NAME", help="The file's text encoding, such as cp1252.")],
    "delimiter": Annotated[str, Option(metavar="CHAR", help="The character between cells; or tab, or none.")],
    "quote": Annotated[str, Option(metavar="CHAR", help="The character around quoted cells, or none.")],
    "sheet": Annotated[
        str, Option(metavar="NAME", help="A sheet's name or position, or the key of a JSON file's rows.")
    ],
    "decimal": Annotated[str, Option(metavar=". or ,", help="The decimal mark, if the numbers are ambiguous.")],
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
            from tercet.console import verbosely
            from tercet.opened import one_command

            keys = {}
            for name in options:
                value = given.pop(name)
                if value not in (None, []):
                    keys[name] = value
            if "feature" in keys:  # both options set the one key
                keys["features"] = [*keys.pop("feature"), "*"] if keys.get("features") else keys.pop("feature")
            if "set" in keys:
                from tercet.recipe.load import parse_assignments

                keys = parse_assignments(keys.pop("set")) | keys
            with one_command(), verbosely(keys.pop("verbose", False)):
                command(keys, **given)

        first, *named = inspect.signature(command).parameters.values()
        # Typer reads a command's options from its signature.
        added = [
            inspect.Parameter(name, first.kind, default=None, annotation=annotation)
            for name, annotation in options.items()
        ]
        run.__signature__ = inspect.Signature(named + added)  # type: ignore[attr-defined]
        return run

    return decorate


def print_json(result: dict[str, Any]) -> None:
    from tercet.console import first_rank

    if first_rank():
        print(json.dumps(result, allow_nan=False), flush=True)
