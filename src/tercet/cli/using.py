"""Commands that apply a model to a table."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tercet.cli import options as o
from tercet.cli.files import Files, table


class Format(StrEnum):
    table = "table"
    course = "course"


@o.takes(
    *("text", "task", "overwrite", *o.HARDWARE, *o.READING),
    out=Annotated[Path, Option(metavar="FILE", help=f"{o.TABLE_OUT} It may be the table itself.")],
    top_k=Annotated[int, Option(min=1, metavar="K", help="Also write the K likeliest labels.")],
    min_confidence=Annotated[
        float, Option(min=0, max=1, metavar="P", help="Leave a prediction empty if it is less sure than P.")
    ],
    answer_all=Annotated[bool, Option("--answer-all", help="Answer even where the rule of calibrate abstains.")],
    novelty=Annotated[bool, Option("--novelty", help="Also write how unlike the training texts each row is.")],
)
def predict(
    keys: o.Keys,
    run: o.Run,
    files: Annotated[list[str], Argument(metavar="FILE...", help="A table's files, or - for standard input.")],
    format: Annotated[
        Format, Option(metavar="NAME", help="table, or course: the CS224N leaderboard's format.")
    ] = Format.table,
    guard_formulas: Annotated[
        bool, Option(help="In CSV, put ' before a cell that a spreadsheet would run as a formula.")
    ] = True,
    json: o.Json = False,
) -> None:
    """Write a table back with predictions."""
    from tercet.workflows.predict import predict_table

    printed = str(keys.get("out", "-")) == "-"
    course = format is Format.course
    count = predict_table(
        run, table(files), course=course, guard_formulas=guard_formulas, json=json and printed, **keys
    )
    if json and not printed:
        o.print_json({"out": str(keys["out"]), "count": count})


@o.takes(
    *("task", "overwrite", *o.HARDWARE, *o.READING),
    out=Annotated[Path, Option(metavar="FILE", help="A .npy array or .parquet table. Default: FILE's name, as .npy.")],
    text=Annotated[list[str], Option(metavar="COL", help="The text column. a+b joins columns.")],
    normalize=Annotated[bool, Option("--normalize", help="Scale each vector to length one.")],
    prompt_name=Annotated[str, Option(metavar="NAME", help="One of the model's prompts, such as query or passage.")],
)
def embed(keys: o.Keys, run: o.Run, files: Files, json: o.Json = False) -> None:
    """Write one vector for each row of a table."""
    from tercet.workflows.embed import embed_table

    out, count = embed_table(run, table(files), **keys)
    if json:
        o.print_json({"out": str(out), "count": count})


@o.takes(
    *("task", "overwrite", *o.HARDWARE, *o.READING),
    text=Annotated[
        list[str],
        Option(metavar="COL", help="The text column. Repeat it to pool columns, or to name FILE's and then OTHER's."),
    ],
    top_k=Annotated[int, Option(min=1, metavar="K", help="The candidates for each text. Default: 10.")],
    min_cosine=Annotated[float, Option(min=-1, max=1, metavar="C", help="Drop candidates under C.")],
    min_score=Annotated[float, Option(metavar="X", help="Drop pairs whose score, or else cosine, is under X.")],
    clusters=Annotated[
        bool, Option("--clusters", help="Write FILE back with its duplicates grouped, and one row of each to keep.")
    ],
    max_pairs=Annotated[int, Option(min=1, metavar="N", help="Keep only the N nearest candidates.")],
    rescore=Annotated[bool, Option(help="Score the candidates with the run's pair task. Default: if it has one.")],
    same=Annotated[
        str, Option(metavar="CLASS", help="The pair task's class that means a match; for a score, high or low.")
    ],
    encoder=Annotated[
        str,
        Option(
            metavar="NAME",
            help="Whose vectors find the candidates: own, a hub name, a folder or a run; or words, quick and rough.",
        ),
    ],
    keep=Annotated[list[str], Option(metavar="COL", help="Write this column too. Default: id, if any.")],
)
def match(
    keys: o.Keys,
    run: o.Run,
    file: Annotated[str, Argument(metavar="FILE", help="A table, or a quoted pattern for several files.")],
    other: Annotated[
        str | None, Argument(metavar="OTHER", help="A second table, in which to look up FILE's texts.")
    ] = None,
    out: Annotated[Path, Option(metavar="FILE", help=o.TABLE_OUT, show_default=False)] = Path("-"),
    json: o.Json = False,
) -> None:
    """Search one table with another, or find duplicates within one."""
    from tercet.workflows.match import match

    if json and out == Path("-"):
        found = match(run, file, other, **keys)
        added = found.select(found.column_names[-2:])
        o.print_json({"rows": added.to_pylist()} if keys.get("clusters") else {"pairs": found.to_pylist()})
        return
    match(run, file, other, out=out, **keys)
    if json:
        o.print_json({"out": str(out)})


COMMANDS = [predict, embed, match]
