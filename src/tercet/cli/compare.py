"""`tercet compare`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from tercet.cli import options as o


def compare(
    study: Annotated[str, Argument(help="A study file, or a bundled study's name.", show_default=False)],
    variant: Annotated[
        list[str] | None, Option(metavar="NAME", help="Run only this variant, and what it is measured against.")
    ] = None,
    seeds: Annotated[int | None, Option(metavar="COUNT", help="Train each variant with this many seeds.")] = None,
    seed: Annotated[int | None, Option(help="The first seed.")] = None,
    model: o.Encoder = None,
    data: o.Data = None,
    set_: o.Set = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="The study's folder. Default: runs/STUDY.")] = None,
    weights: Annotated[bool | None, Option("--weights", help="Keep every trained model too.")] = None,
    resume: Annotated[bool, Option("--resume", help="Has no effect: a study always keeps what is finished.")] = False,
    device: o.Device = None,
    json: o.Json = False,
) -> None:
    """Train each variant of a study over several seeds, and say which differences are real."""
    from tercet.console import note
    from tercet.workflows.compare import compare

    keys = o.overrides(
        set_, variants=variant, seeds=seeds, seed=seed, model=model, data=data, out=out, weights=weights, device=device
    )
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
