"""`tercet.compare`: train each variant of a study over several seeds, and say which differences are real."""

import json
import os
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from tercet.console import note, warn
from tercet.distributed import launched
from tercet.errors import TercetError
from tercet.opened import one_command
from tercet.progress import clock
from tercet.recipe.recipe import TABLE_KEYS, Recipe, as_json
from tercet.recipe.settings import Role
from tercet.runs.output import output_text
from tercet.study.changes import names
from tercet.study.display import Comparison
from tercet.study.folder import MARKDOWN, SUMMARY, Index, StudyFolder, VariantEntry, is_study
from tercet.study.results import open_study
from tercet.study.spec import Design, design_study
from tercet.study.trials import Job, Trials, reusable
from tercet.wording import counted


@one_command()
def compare(
    study: Any,
    *,
    seeds: int | Sequence[int] | None = None,
    variants: str | Sequence[str] = (),
    out: str | os.PathLike[str] | None = None,
    weights: bool = False,
    **keys: Any,
) -> Comparison:
    """Train each variant of a study over several seeds. Runs that the study's folder already has are reused.

    Args:
        study: A study's file, a bundled study's name, a dict or a `Study`.
        seeds: The number of seeds, or the seeds themselves. By default, the study's own are used.
        variants: The names of the only variants to run. By default, all are run.
        out: The study's folder. By default it is the study's own `out`, or else `runs/NAME`.
        weights: Whether to keep each trained model.
        **keys: Recipe keys, which override those of every task, stage and variant.

    Returns:
        Each variant's scores, and its differences from the variant that it is compared with.
    """
    design = design_study(study, keys, seeds, names(variants))
    ranks = launched()
    folder = StudyFolder(Path(out or design.out or Path("runs") / design.name))
    ranks.on_first(folder.refuse_if_taken)
    trials = Trials()
    jobs = trials.plan(design)
    # Seed by seed, so that a study that is cut short has something to say of every variant.
    distinct: dict[str, Job] = {}
    for job in sorted(jobs, key=lambda job: design.seeds.index(job.seed)):
        distinct.setdefault(job.key, job)

    with ExitStack() as stack:

        def begin() -> list[str]:
            stack.enter_context(folder.locked())
            folder.begin(_index(design, jobs, keys))
            for key, job in distinct.items():
                if not reusable(job.plan) or not folder.trial(key):
                    folder.forget(key)
            return [key for key in distinct if not folder.trial(key) or (weights and not folder.has_weights(key))]

        todo = [distinct[key] for key in ranks.on_first(begin)]
        if not all(ranks.gather(is_study(folder.path))):
            raise TercetError(f"Not every machine sees {folder.path}. Give --out a folder that they all share.")
        message = (
            f"{design.name}: {counted(len(design.variants), 'variant')} and {counted(len(design.seeds), 'seed')}."
            f" Encoders to train: {len(todo)}"
        )
        if ranks.count > 1:
            message += f", over {ranks.count} ranks"
        done = len(distinct) - len(todo)
        if done:
            message += f". Already in {folder.path}: {done}"
        note(f"{message}.")
        mine = ranks.share(np.arange(len(todo)), np.array([job.rows for job in todo]))
        for count, place in enumerate(mine, 1):
            job = todo[place]
            note(f"[{count}/{len(mine)}] {job.variant}, seed {job.seed}")
            _train(trials, job, folder, weights)
        ranks.gather(None)  # every rank's results are in the folder
        result = Comparison(**vars(open_study(folder.path)))
        ranks.on_first(lambda: _write_summary(result))
    return result


def _index(design: Design, jobs: list[Job], overrides: dict[str, Any]) -> Index:
    entries = {}
    for name, variant in design.variants.items():
        own = [job for job in jobs if job.variant == name]
        entries[name] = VariantEntry(
            description=variant.description,
            against=variant.against if variant.against in design.variants else None,
            published=variant.published,
            recipe=as_json(variant.recipe),
            tasks=list(dict.fromkeys(task for job in own for task in job.tasks)),
            trials={seed: [job.key for job in own if job.seed == seed] for seed in design.seeds},
        )
    unshown = Recipe.keys_for(Role.OUTPUT) | {"model", "device", "data", *TABLE_KEYS}  # the setups name the model
    shown = {key: value for key, value in overrides.items() if key not in unshown}
    return Index(
        name=design.name,
        description=design.description,
        seeds=design.seeds,
        baseline=design.baseline,
        # Anything but a single value may be a table of the user's texts.
        overrides={k: v if isinstance(v, str | int | float | None) else "..." for k, v in shown.items()},
        variants=entries,
    )


def _train(trials: Trials, job: Job, folder: StudyFolder, weights: bool) -> None:
    try:
        trial, run = trials.train(job, weights)
    except Exception as error:  # whatever one run meets, hours of others must not wait for the user
        message = str(error) if isinstance(error, TercetError) else f"{type(error).__name__}: {error}"
        folder.save_failure(job.key, message)
        warn(f"{job.variant}, seed {job.seed}, failed: {message}")
        return
    folder.save(job.key, trial, run, weights)
    scores = ", ".join(f"{name} {task.scores[task.metric]:.3f}" for name, task in trial.tasks.items())
    note(f"  {scores}, in {clock(trial.seconds)}")


def _write_summary(result: Comparison) -> None:
    output_text(result.folder / MARKDOWN, result.markdown())
    output_text(result.folder / SUMMARY, json.dumps(result.to_json(), indent=1, allow_nan=False))
