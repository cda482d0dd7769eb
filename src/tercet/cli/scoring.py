"""Commands that say how good a model is."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from tercet.cli import options as o
from tercet.cli.files import Files, table
from tercet.errors import TercetError
from tercet.wording import counted

Corpus = Annotated[str, Option(metavar="FILE", help="The texts that a retrieval task searches. Default: the answers.")]


@o.takes(
    *("task", "text", "label", "verbose", *o.HARDWARE, *o.LABEL_READING),
    corpus=Corpus,
    retrieval=Annotated[bool, Option("--retrieval", help="Score a sentence encoder on queries and their answers.")],
    against=Annotated[str, Option(metavar="OTHER", help="A run, export or published model to compare this one with.")],
)
def evaluate(
    keys: o.Keys,
    run: o.Run,
    files: Files,
    fail_if_worse: Annotated[
        bool, Option("--fail-if-worse", help="Exit with 1 if a task or a class is worse than with --against.")
    ] = False,
    json: o.Json = False,
) -> None:
    """Score a model on a labelled table, alone or against another."""
    from tercet.inference.model import as_model

    if fail_if_worse and "against" not in keys:
        raise TercetError("--fail-if-worse needs a model to compare with. Give --against OTHER.")
    model = as_model(run, keys.pop("device", None), keys.pop("precision", None))
    result = model.evaluate(table(files), **keys)
    if json:
        o.print_json(result.to_json())
    else:
        result.show()
        if "against" not in keys:
            result.show_classes()
    if fail_if_worse and not all(task.against["passes"] for task in result.tasks.values()):
        raise Exit(1)


@o.takes(
    *("task", "text", "label", "source", *o.HARDWARE, *o.LABEL_READING),
    out_of_scope=Annotated[
        list[str], Option(metavar="VALUE", help="A value, such as -, that marks an off-topic row. Repeat it.")
    ],
)
def calibrate(
    keys: o.Keys,
    run: Annotated[Path, Argument(metavar="RUN", help="A run folder, in which the rule is stored.")],
    files: Annotated[
        list[str] | None,
        Argument(metavar="FILE...", help="A labelled table that the model has not learnt. Default: the dev rows."),
    ] = None,
    accuracy: Annotated[
        float | None, Option(metavar="P", help="The share of its answers that must be right. Default: 0.95.")
    ] = None,
    min_recall: Annotated[
        float | None, Option(metavar="P", help="The share of a class's texts that must be given it.")
    ] = None,
    min_precision: Annotated[
        float | None, Option(metavar="P", help="The share of the texts given a class that must have it.")
    ] = None,
    classes: Annotated[
        list[str] | None,
        Option(
            "--class",
            metavar="NAME",
            help="The class for a promised recall or precision. Repeat it. Multi-label default: every label.",
        ),
    ] = None,
    json: o.Json = False,
) -> None:
    """Store a rule that keeps a promised accuracy, recall or precision."""
    from tercet.workflows.calibrate import calibrate

    goal: o.Keys = {"accuracy": accuracy, "min_recall": min_recall, "min_precision": min_precision, "classes": classes}
    done = calibrate(run, table(files), **goal, **keys)
    if json:
        o.print_json(done.to_json())
    else:
        done.show()


@o.takes(
    *("task", "text", "label", "source", "overwrite", "device", *o.LABEL_READING),
    data=Annotated[str, Option(metavar="FILE", help="Report on this table. If it has no labels, on its drift.")],
    corpus=Corpus,
    out=Annotated[Path, Option(metavar="FILE", help="The page to write. Default: report.html, or drift.html.")],
)
def report(
    keys: o.Keys,
    run: Annotated[Path, Argument(metavar="RUN", help="A run folder, or a study's.")],
    files: Annotated[list[str] | None, Argument(metavar="FILE...", help="The same as --data.")] = None,
    suspects: Annotated[
        bool, Option("--suspects", help="Look for wrong labels by cross-validation, and write suspects.csv.")
    ] = False,
    folds: Annotated[int, Option(metavar="N", help="The models that --suspects trains for each task.")] = 3,
    texts: Annotated[bool, Option(help="Whether the page may hold your texts.")] = True,
    json: o.Json = False,
) -> None:
    """Write an HTML page on where a model fails, or how new texts drift."""
    from tercet.console import show
    from tercet.workflows.report import report

    if files and "data" in keys:
        raise TercetError("Give the table once: after the run, or as --data.")
    data = table(files) or keys.pop("data", None)
    done = report(run, data, find_suspects=suspects, folds=folds, texts=texts, **keys)
    if json:
        result: o.Keys = {"report": str(done.page), "has_texts": done.has_texts}
        if done.suspects:
            result["suspects"] = str(done.suspects)
            result["suspect_rows"] = done.suspect_rows
        if done.drift:
            result["drift"] = {drift.task.name: drift.to_json() for drift in done.drift}
        o.print_json(result)
        return
    for drift in done.drift:
        show(drift.summary)
    if done.suspects:
        show(f"Wrote {done.suspects}: {counted(done.suspect_rows, 'row')}, strongest first.")
    holds = " It holds texts from your data; --no-texts leaves them out." if done.has_texts else ""
    show(f"Wrote {done.page}.{holds}")


COMMANDS = [evaluate, calibrate, report]
