"""`tercet.compare`: train each variant of a study over several seeds, and say which differences are real."""

import json
import os
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tercet.console import note, warn
from tercet.errors import TercetError, suggest
from tercet.inference.ranks import launched
from tercet.recipe.recipe import as_json
from tercet.runs.atomic import write_text
from tercet.runs.progress import Progress, clock
from tercet.study.changes import names
from tercet.study.display import Comparison
from tercet.study.folder import MARKDOWN, SUMMARY, Index, StudyFolder, VariantEntry, is_study
from tercet.study.results import OVERALL, open_study
from tercet.study.spec import Plan, blaming, plan_study
from tercet.study.trials import StudyData
from tercet.wording import counted
from tercet.workflows.train import INCIDENTAL

if TYPE_CHECKING:
    from tercet.study.trials import Job, Trials


def compare(
    study: Any,
    *,
    seeds: int | Sequence[int] | None = None,
    variants: str | Sequence[str] = (),
    out: str | os.PathLike[str] | None = None,
    weights: bool = False,
    **keys: Any,
) -> Comparison:
    """Train what the study's folder lacks, and give the results.

    `study` is a file, a bundled study's name, a dict or a Study. `variants` names the only ones to run, and `weights`
    keeps each trained model. The other keywords are recipe keys, and override every task, stage and variant.
    """
    plan, ranks = plan_study(study, keys, seeds, names(variants)), launched()
    folder = StudyFolder(Path(out or plan.out or Path("runs") / plan.name))
    ranks.on_first(folder.refuse_if_taken)
    callback = _Once()
    trials, jobs = _plan_jobs(plan, weights, callback)
    # Seed by seed, so that a study that is cut short has something to say of every variant.
    distinct: dict[str, Job] = {}
    for job in sorted(jobs, key=lambda job: plan.seeds.index(job.seed)):
        distinct.setdefault(job.key, job)

    with ExitStack() as stack:

        def begin() -> list[str]:
            stack.enter_context(folder.locked())
            folder.begin(_index(plan, jobs, keys))
            for key, job in distinct.items():
                if not job.reusable or not folder.trial(key):
                    folder.forget(key)
            return [key for key in distinct if not folder.trial(key) or (weights and not folder.has_weights(key))]

        todo = [distinct[key] for key in ranks.on_first(begin)]
        if not all(ranks.gather(is_study(folder.path))):
            raise TercetError(f"Not every machine sees {folder.path}. Give --out a folder that they all share.")
        note(
            f"{plan.name}: {counted(len(plan.variants), 'variant')} and {counted(len(plan.seeds), 'seed')}."
            f" Encoders to train: {len(todo)}"
            + (f", over {ranks.count} ranks" if ranks.count > 1 else "")
            + (f". Already in {folder.path}: {done}." if (done := len(distinct) - len(todo)) else ".")
        )
        mine = ranks.share(np.arange(len(todo)), np.array([job.rows for job in todo]))
        for count, place in enumerate(mine, 1):
            job = todo[place]
            note(f"[{count}/{len(mine)}] {job.variant}, seed {job.seed}")
            _train(trials, job, folder, weights, callback)
        ranks.gather(None)  # every rank's results are in the folder
        result = Comparison(**vars(open_study(folder.path)))
        ranks.on_first(lambda: _write_summary(result))
    return result


class _Once(Progress):
    """Every run would repeat the same notes on the data and the encoder."""

    def __init__(self) -> None:
        super().__init__()
        self.said: set[str] = set()

    def note(self, message: str) -> None:
        if message.startswith((" ", "Train ", "Pretrain ", "Refit ")) or message not in self.said:
            super().note(message)
        self.said.add(message)

    def warn(self, message: str) -> None:
        if message not in self.said:
            super().warn(message)
        self.said.add(message)


def _plan_jobs(plan: Plan, weights: bool, callback: Progress) -> tuple["Trials", list["Job"]]:
    """Check every variant, its data first: bad input should not wait for torch to load."""
    data = StudyData()
    for name, variant in plan.variants.items():
        if not weights:
            variant.recipe = variant.recipe.model_copy(update={"refit": False})  # only a saved model needs it
        with blaming(name):
            tasks = data.tasks(variant.recipe)
            known = {OVERALL, *plan.task_names, *(task.name for task in tasks)}
            for task_name in variant.published.keys() - known:
                raise TercetError(f"`published` names {task_name!r}, which is no task. {suggest(task_name, known)}")
        for task in tasks:
            for warning in task.warnings:
                callback.warn(warning)

    from tercet.study.trials import Trials

    trials, jobs = Trials(data), []
    for name, variant in plan.variants.items():
        with blaming(name):
            jobs += trials.plan(name, variant.recipe, plan.seeds, callback)
    return trials, jobs


def _index(plan: Plan, jobs: list["Job"], overrides: dict[str, Any]) -> Index:
    entries = {}
    for name, variant in plan.variants.items():
        own = [job for job in jobs if job.variant == name]
        entries[name] = VariantEntry(
            description=variant.description,
            against=variant.against if variant.against in plan.variants else None,
            published=variant.published,
            recipe=as_json(variant.recipe),
            tasks=list(dict.fromkeys(task for job in own for task in job.tasks)),
            trials={seed: [job.key for job in own if job.seed == seed] for seed in plan.seeds},
        )
    shown = {key: value for key, value in overrides.items() if key not in INCIDENTAL | {"model"}}
    return Index(
        name=plan.name,
        description=plan.description,
        seeds=plan.seeds,
        baseline=plan.baseline,
        # Anything but a single value may be a table of the user's texts.
        overrides={k: v if isinstance(v, str | int | float | None) else "..." for k, v in shown.items()},
        variants=entries,
    )


def _train(trials: "Trials", job: "Job", folder: StudyFolder, weights: bool, callback: Progress) -> None:
    try:
        with closing(callback):
            trial, run = trials.train(job, callback)
    except Exception as error:  # whatever one run meets, hours of others must not wait for the user
        message = str(error) if isinstance(error, TercetError) else f"{type(error).__name__}: {error}"
        folder.save_failure(job.key, message)
        warn(f"{job.variant}, seed {job.seed}, failed: {message}")
        return
    folder.save(job.key, trial, run, weights)
    scores = ", ".join(f"{name} {task.scores[task.metric]:.3f}" for name, task in trial.tasks.items())
    note(f"  {scores}, in {clock(trial.seconds)}")


def _write_summary(result: Comparison) -> None:
    write_text(result.folder / MARKDOWN, result.markdown())
    write_text(result.folder / SUMMARY, json.dumps(result.to_json(), indent=1, allow_nan=False))
