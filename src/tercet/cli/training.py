"""Commands that train."""

import os
import shlex
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from tercet.cli import options as o
from tercet.cli.files import table
from tercet.errors import Interrupted, TercetError, suggest

if TYPE_CHECKING:
    from tercet.evaluation.students import Cascaded, Distilled
    from tercet.inference.model import Model
    from tercet.runs.manifest import Manifest

# docs/results.md has what --large gains and costs.
SMALL_ROWS = 5000  # --large is suggested for tasks with no more training rows than this
LARGE_COST = 6  # how many times slower it is, as the suggestion says


@o.takes(
    *("text", "label", "feature", "features", "dev", "classes", "unlabelled"),
    *("group", "time", "row_weight", "data", *o.LABEL_READING),
    *("model", "large", "set", "seed", "out", "resume", "overwrite", "device", "verbose"),
    retrieval=Annotated[
        bool, Option("--retrieval", help="Learn to search. Each row is a query, its answer, and any wrong answers.")
    ],
    seeds=Annotated[int, Option(metavar="N", help="Train an ensemble of this many seeds.")],
)
def train(
    keys: o.Keys,
    source: Annotated[
        list[str] | None,
        Argument(metavar="SOURCE...", help="A table's files, or a recipe's file or name. Default: the example."),
    ] = None,
    json: o.Json = False,
) -> None:
    """Fine-tune an encoder on a labelled table."""
    from tercet.workflows.train import train

    with _resumable():
        trained = train(table(source), **keys)
    _close(trained, json)


@o.takes(
    *("task", "source", "set", "seed", "out", "resume", "overwrite", "device", "verbose"),
    model=Annotated[str, Option(metavar="NAME", help="The student's encoder. Default: MiniLM, on any device.")],
    unlabelled=Annotated[
        list[Path], Option("--unlabelled", "--unlabeled", metavar="FILE", help="Texts for the teacher to label.")
    ],
)
def distill(
    keys: o.Keys,
    run: o.Run,
    bi_encoder: Annotated[
        bool, Option("--bi-encoder", help="Encode a pair's texts apart, and score by cosine.")
    ] = False,
    static: Annotated[
        bool, Option("--static", help="A student with no transformer: hundreds of times as fast.")
    ] = False,
    cascade: Annotated[
        bool, Option("--cascade", help="Such a student, which passes the rows that it is unsure of to the teacher.")
    ] = False,
    agreement: Annotated[
        float | None, Option(metavar="SHARE", help="How often a cascade gives the teacher's answer. Default: 0.99.")
    ] = None,
    json: o.Json = False,
) -> None:
    """Train a smaller model to imitate a run."""
    from dataclasses import asdict

    from tercet.console import show
    from tercet.workflows.distill import distill

    if bi_encoder:
        keys["pair"] = "cosine"
    with _resumable():
        student, comparisons = distill(run, static=static, cascade=cascade, agreement=agreement, **keys)
    if not json:
        for name, comparison in comparisons.items():
            show(f"{name}: {_against_teacher(comparison)}")
            if comparison.cascade:
                show(*_cascade_lines(comparison, comparison.cascade))
    _close(student, json, {"distilled": {name: asdict(comparison) for name, comparison in comparisons.items()}})


def _against_teacher(comparison: "Distilled") -> str:
    scores = f"{comparison.metric} {comparison.student:.3f} against the teacher's {comparison.teacher:.3f}"
    kept = " (too few dev rows to tell how much it keeps)"
    if comparison.kept is not None and comparison.kept_interval:
        low, high = comparison.kept_interval
        kept = f", which keeps {comparison.kept:.1%} (95% interval {low:.1%} to {high:.1%})"
    return f"{scores}{kept}, at {comparison.speedup:,.1f}x the speed."


def _cascade_lines(comparison: "Distilled", cascade: "Cascaded") -> list[str]:
    """The share that is passed on, and the score and speed of all three models."""
    lines = [
        f"  On {cascade.rows:,} held-out texts, the teacher reads {cascade.passed_on:.1%}, and {cascade.agreement:.1%}"
        " get its answer."
    ]
    for name, score, speedup in [
        ("teacher", comparison.teacher, 1),
        ("cascade", comparison.student, comparison.speedup),
        ("student", cascade.alone, cascade.alone_speedup),
    ]:
        speed = speedup * comparison.teacher_rows_per_second
        lines.append(f"  {name}  {comparison.metric} {score:.3f}  {speed:9,.0f} rows a second")
    return lines


@o.takes(
    *("model", "data", "set", "device", "verbose"),
    variants=Annotated[
        list[str], Option("--variant", metavar="NAME", help="Run only this variant, and what it is measured against.")
    ],
    seeds=Annotated[int, Option(metavar="N", help="Train each variant with this many seeds.")],
    seed=Annotated[int, Option(metavar="N", help="The first seed.")],
    out=Annotated[Path, Option(metavar="DIR", help="The study's folder. Default: runs/STUDY.")],
    weights=Annotated[bool, Option("--weights", help="Keep every trained model too.")],
)
def compare(
    keys: o.Keys,
    study: Annotated[str, Argument(metavar="STUDY", help="A study file, or a bundled study's name.")],
    resume: Annotated[bool, Option("--resume", help="Has no effect: a study always keeps what is finished.")] = False,
    json: o.Json = False,
) -> None:
    """Train variants over several seeds, and say which differences are real."""
    from tercet.console import note
    from tercet.workflows.compare import compare

    try:
        result = compare(study, **keys)
    except KeyboardInterrupt:
        note("Stopped. The finished runs are kept: repeat the command to go on.")
        raise Exit(130) from None
    if json:
        o.print_json(result.to_json())
    else:
        result.show()
    note(f"Saved {result.folder}, with these tables in summary.md.")
    if not any(variant.runs for variant in result.variants.values()):
        raise Exit(1)


def recipes(
    name: Annotated[str | None, Argument(metavar="NAME", help="A recipe or study to print.")] = None,
    json: o.Json = False,
) -> None:
    """List the bundled recipes and studies, or print one to copy."""
    from tercet.recipe.load import bundled, read_toml

    shelves = {"recipes": bundled("recipes"), "studies": bundled("studies")}
    paths = shelves["recipes"] | shelves["studies"]
    if name is not None and name not in paths:
        raise TercetError(f"There is no bundled recipe or study {name!r}. {suggest(name, paths)}")
    about = {}
    for shelf, files in shelves.items():
        about[shelf] = {listed: read_toml(path).get("description", "") for listed, path in files.items()}
    if json:
        o.print_json(read_toml(paths[name]) if name else about)
    elif name:
        print(paths[name].read_text("utf-8"), end="")
    else:
        width = max(map(len, paths))
        for shelf, command in (("recipes", "train"), ("studies", "compare")):
            print(f"{shelf.capitalize()}, for `tercet {command} NAME --data DIR`:")
            for listed, description in about[shelf].items():
                print(f"  {listed:{width}}  {description}")
        print("To change one: tercet recipes NAME > mine.toml")


@contextmanager
def _resumable() -> Iterator[None]:
    """After Ctrl-C or SIGTERM, print the command that goes on."""
    from tercet.console import note

    try:
        yield
    except Interrupted as stop:
        note(f"Stopped, with a checkpoint saved. To go on:\n  {_command_again(stop.folder)}")
        sys.exit(128 + stop.signal_number)
    except KeyboardInterrupt:
        note("Stopped before there was a checkpoint to keep.")
        sys.exit(128 + signal.SIGINT)


def _command_again(folder: str) -> str:
    from tercet.distributed import launched

    words = [word for word in sys.argv[1:] if word != "--resume"]
    if not any(word.startswith("--out") for word in words):
        words += ["--out", folder]
    launcher = "torchrun [the same options] -m " if launched().count > 1 else ""
    return launcher + shlex.join(["tercet", *words, "--resume"])


def _close(model: "Model", as_json: bool, more: dict[str, Any] | None = None) -> None:
    """Print a new run's scores, and the commands to try next. `more` is what distillation adds to the JSON."""
    from tercet.console import show
    from tercet.progress import clock

    manifest = model.run.manifest
    folder = str(model.run.folder)
    if as_json:
        facts = {"run": folder, "resumed_from_step": manifest.resumed_from_step, "ranks": manifest.ranks}
        o.print_json(facts | model.result.to_json() | (more or {}))
        return
    model.result.show()
    show(f"Saved {folder} after {clock(manifest.seconds)}. Next:")
    run = shlex.quote(folder)
    tasks = manifest.tasks.values()
    searches = all(task.settings.get("retrieval") for task in tasks)
    use = f"match {run} QUERIES CORPUS" if searches else f"predict {run} FILE"
    show(f"  tercet {use}", f"  tercet report {run}")
    pools = [source.path for task in tasks for source in task.sources if source.role == "unlabelled" and source.path]
    if pools and not more and len(tasks) == 1:
        show(f"  tercet suggest {shlex.quote(os.path.relpath(pools[0]))} --model {run} --out todo.xlsx")
    if not more and not searches and _could_be_larger(manifest):
        show(f"On a table this small, --large usually scores a few points more, and is {LARGE_COST} times slower.")


def _could_be_larger(manifest: "Manifest") -> bool:
    from tercet.checkpoints.language import ENGLISH

    unasked = not manifest.identity.get("model") and manifest.recipe.get("large") is None
    small = all(task.dev_rows and task.train_rows <= SMALL_ROWS for task in manifest.tasks.values())
    return unasked and small and manifest.encoder.name == ENGLISH[False]


COMMANDS = [train, distill, compare, recipes]
