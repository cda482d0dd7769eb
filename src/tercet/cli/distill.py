from pathlib import Path
from typing import Annotated

from typer import Option

from tercet.cli import options as o


def distill(
    run: o.Run,
    model: Annotated[str | None, Option(help="The student's encoder. Default: as in train.")] = None,
    unlabelled: Annotated[
        list[Path] | None, Option("--unlabelled", "--unlabeled", help="More texts for the teacher to label.")
    ] = None,
    bi_encoder: Annotated[
        bool, Option("--bi-encoder", help="Encode a pair's texts apart, and score by cosine.")
    ] = False,
    source: Annotated[list[Path] | None, Option(help="The run's tables, if they have moved.")] = None,
    task: o.Task = None,
    out: o.Out = None,
    set_: o.Set = None,
    seed: o.Seed = None,
    resume: o.Resume = None,
    overwrite: o.Overwrite = None,
    device: o.Device = None,
    json: o.Json = False,
) -> None:
    """Train a smaller encoder to imitate a run."""
    from tercet import console
    from tercet.cli.closing import close_training, resumable
    from tercet.workflows.distill import distill

    pair = "cosine" if bi_encoder else None
    keys = o.overrides(
        set_, model=model, pair=pair, out=out, seed=seed, resume=resume, overwrite=overwrite, device=device
    )
    with resumable():
        student, comparisons = distill(run, unlabelled or [], task, source or None, **keys)
    for name, c in {}.items() if json else comparisons.items():
        kept = "" if c.kept is None else f", which keeps {c.kept:.1%}"
        scores = f"{c.metric} {c.student:.3f} against the teacher's {c.teacher:.3f}"
        console.out.print(console.printable(f"{name}: {scores}{kept}, at {c.speedup:.1f}x the speed."))
    close_training(student, json, {"distilled": {name: vars(c) for name, c in comparisons.items()}})
