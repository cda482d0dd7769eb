"""A study's results, worked out from its folder. It can be read while it runs."""

import functools
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from tercet.metrics.intervals import BETTER, LEVEL, UNSURE, WORSE, Sample, holm, interval
from tercet.metrics.scores import lower_is_better
from tercet.runs.manifest import History
from tercet.study.folder import StudyFolder, Trial, TrialTask, VariantEntry

OVERALL = "overall"
SAME_RUNS = "the same runs"


@dataclass
class Outcome:
    """How one variant did on one task, or overall. The fields from `difference` on are None if nothing is compared.

    Attributes:
        metric: The name of the main metric.
        mean: Its mean over the finished runs.
        spread: Its standard deviation over seeds, or None with one seed.
        scores: Its value in each finished run.
        train: The mean score on a sample of the training rows.
        best_epoch: The mean of the runs' best epochs.
        trivial: The score of always giving the majority class, or the mean.
        rows: The number of dev rows.
        published: The figure that the study cites for this variant.
        difference: This mean, less that of the variant that it is measured against.
        interval: The 95% interval of this difference alone.
        p: The p-value, allowing for the number of comparisons.
        verdict: "better", "worse" or "cannot tell".
        note: Why there is no interval, or what else qualifies the verdict.
    """

    metric: str
    mean: float
    spread: float | None
    scores: list[float]
    train: float | None = None
    best_epoch: float | None = None
    trivial: float | None = None
    rows: int | None = None
    published: float | None = None
    difference: float | None = None
    interval: tuple[float, float] | None = None
    p: float | None = None
    verdict: str | None = None
    note: str = ""


@dataclass
class SeedRun:
    """One variant, trained with one seed."""

    seed: int
    trials: dict[str, Trial]  # by key, one for each encoder

    def trial(self, task: str) -> Trial:
        """The trial that trained this task."""
        return next(trial for trial in self.trials.values() if task in trial.tasks)

    def task(self, task: str) -> TrialTask:
        """This task's record within its trial."""
        return self.trial(task).tasks[task]

    def history(self, task: str) -> History:
        """The last stage in which the task was trained and scored: its `epochs`, `losses` and `conflicts`."""
        stages = self.trial(task).members[0].history
        labelled = [stage for stage in stages if stage.name == "train" and task in stage.tasks]
        return (labelled or [stage for stage in stages if stage.name == "self-train"])[-1]

    def losses(self, task: str) -> list[tuple[int, float]]:
        """The loss curve, as (step, loss)."""
        return [(step, losses[task]) for step, losses in self.history(task).losses if task in losses]


@dataclass
class VariantResult:
    """One variant's runs, and what they add up to.

    Attributes:
        name: The variant's name.
        description: What the study says of it.
        against: The variant that it is measured against, if any.
        recipe: The recipe keys that were set.
        runs: The runs that finished, one for each seed.
        failures: The message of each run that failed, by seed.
        pending: The number of runs that have neither finished nor failed.
        tasks: Each task's outcome. It is empty if no run finished.
        overall: The plain mean over the tasks. It is None with one task, or if a task's metric is an error.
        seconds: The mean time of one run.
        rows_per_second: The speed of the training steps.
        warnings: The runs' distinct warnings.
    """

    name: str
    description: str
    against: str | None
    recipe: dict[str, Any]
    runs: list[SeedRun]
    failures: dict[int, str]
    pending: int
    tasks: dict[str, Outcome] = field(default_factory=dict)
    overall: Outcome | None = None
    seconds: float | None = None
    rows_per_second: float | None = None
    warnings: list[str] = field(default_factory=list)

    def outcomes(self) -> dict[str, Outcome]:
        """The tasks, and then `overall` if there is one."""
        if self.overall:
            return self.tasks | {OVERALL: self.overall}
        return dict(self.tasks)

    def to_json(self) -> dict[str, Any]:
        plain = ("description", "against", "pending", "seconds", "rows_per_second", "warnings")
        return {
            "runs": len(self.runs),
            "failed": len(self.failures),
            **{key: getattr(self, key) for key in plain},
            "tasks": {name: asdict(outcome) for name, outcome in self.tasks.items()},
            "overall": asdict(self.overall) if self.overall else None,
            "failures": {str(seed): message for seed, message in self.failures.items()},
            "trials": {str(run.seed): list(run.trials) for run in self.runs},
        }


@dataclass
class StudyResult:
    """The results of a study.

    Attributes:
        folder: Where the study is saved.
        name: The study's name.
        description: What the study says of itself.
        seeds: The seeds that each variant is trained with.
        baseline: The variant that the others are measured against, unless they name another.
        overrides: The recipe keys that were set for all variants.
        setups: Each encoder, device and precision that was used.
        comparisons: The number of comparisons that the verdicts allow for.
        variants: Each variant's results, by name.
    """

    folder: Path
    name: str
    description: str
    seeds: list[int]
    baseline: str
    overrides: dict[str, Any]
    setups: list[str]
    comparisons: int
    variants: dict[str, VariantResult] = field(repr=False)

    def to_json(self) -> dict[str, Any]:
        """Give the results as plain data.

        Returns:
            The object that `tercet compare --json` prints.
        """
        plain = ("name", "description", "seeds", "baseline", "overrides", "setups", "comparisons")
        variants = {name: variant.to_json() for name, variant in self.variants.items()}
        return {"study": str(self.folder), **{key: getattr(self, key) for key in plain}, "variants": variants}


def open_study(folder: str | Path) -> StudyResult:
    """Read a study's folder, and compare the runs that have finished."""
    saved = StudyFolder(folder)
    index = saved.index()
    read = functools.cache(saved.trial)
    variants = {}
    for name, entry in index.variants.items():
        runs = []
        failures = {}
        for seed, keys in entry.trials.items():
            trials = {key: trial for key in keys if (trial := read(key))}
            if len(trials) == len(keys):
                runs.append(SeedRun(seed, trials))
            elif messages := [message for key in keys if (message := saved.failure(key))]:
                failures[seed] = messages[0]
        pending = len(entry.trials) - len(runs) - len(failures)
        variants[name] = VariantResult(name, entry.description, entry.against, entry.recipe, runs, failures, pending)
        if runs:
            _summarise(variants[name], entry)
    comparisons = _judge(variants)
    trials_used = [trial for variant in variants.values() for run in variant.runs for trial in run.trials.values()]
    setups = list(dict.fromkeys(f"{trial.model} on {trial.device} in {trial.precision}" for trial in trials_used))
    return StudyResult(
        folder=saved.path,
        name=index.name,
        description=index.description,
        seeds=index.seeds,
        baseline=index.baseline,
        overrides=index.overrides,
        setups=setups,
        comparisons=comparisons,
        variants=variants,
    )


def _summarise(variant: VariantResult, entry: VariantEntry) -> None:
    runs = variant.runs
    published = entry.published
    for name in entry.tasks:
        first = runs[0].task(name)
        outcome = _outcome(first.metric, _sample(variant, [name]))
        variant.tasks[name] = outcome
        outcome.rows = first.rows
        outcome.trivial = first.trivial.get(first.metric)
        outcome.train = _mean([run.task(name).train_scores.get(first.metric) for run in runs])
        outcome.best_epoch = _mean([run.history(name).best_epoch for run in runs])
        outcome.published = published.get(name, published.get(OVERALL) if len(entry.tasks) == 1 else None)
    tasks = variant.tasks.values()
    if len(tasks) > 1 and not any(lower_is_better(task.metric) for task in tasks):
        variant.overall = _outcome("mean", _sample(variant, entry.tasks))
        variant.overall.train = _mean([task.train for task in tasks])
        variant.overall.published = published.get(OVERALL, _mean([task.published for task in tasks]))

    trials = [trial for run in runs for trial in run.trials.values()]
    stages = [stage for trial in trials for member in trial.members for stage in member.history]
    variant.seconds = sum(trial.seconds for trial in trials) / len(runs)
    variant.rows_per_second = sum(stage.rows for stage in stages) / sum(stage.seconds for stage in stages)
    warnings = [warning for trial in trials for task in trial.tasks.values() for warning in task.warnings]
    if any(stage.diverged for stage in stages):
        warnings.append("The loss stopped being finite, so an earlier epoch is scored. Lower learning_rate.")
    variant.warnings = list(dict.fromkeys(warnings))


def _mean(values: list[Any]) -> float | None:
    return None if None in values else float(np.mean(values))


def _outcome(metric: str, sample: Sample) -> Outcome:
    scores = sample.scores
    spread = float(scores.std(ddof=1)) if len(scores) > 1 else None
    return Outcome(metric, float(scores.mean()), spread, scores.tolist())


def _sample(variant: VariantResult, tasks: list[str]) -> Sample:
    samples = []
    for name in tasks:
        own = [run.task(name) for run in variant.runs]
        scores = np.array([task.scores[task.metric] for task in own])
        shifts = np.array([task.shifts for task in own])
        samples.append(Sample(scores, shifts, own[0].effective_rows or own[0].rows, own[0].flip))
    return Sample.mean(samples)


def _judge(variants: dict[str, VariantResult]) -> int:
    """Fill in the differences and verdicts, and give the number of comparisons."""
    tested: list[tuple[Outcome, float]] = []
    for variant in variants.values():
        other = variants.get(variant.against or "")
        if other is None:
            continue
        pairs = [(outcome, [name]) for name, outcome in variant.tasks.items()]
        if variant.overall:
            pairs.append((variant.overall, list(variant.tasks)))
        for outcome, tasks in pairs:
            p = _compare(outcome, variant, other, tasks)
            if p is not None:
                tested.append((outcome, p))
    corrected = holm([p for _, p in tested])
    for (outcome, uncorrected), p in zip(tested, corrected, strict=True):
        assert outcome.difference is not None
        outcome.p = p
        if p < 1 - LEVEL:
            went_down = outcome.difference < 0
            outcome.verdict = BETTER if went_down == lower_is_better(outcome.metric) else WORSE
        elif uncorrected < 1 - LEVEL:
            outcome.note = "; ".join(filter(None, [outcome.note, f"one of {len(tested)} comparisons"]))
    return len(tested)


def _compare(outcome: Outcome, variant: VariantResult, other: VariantResult, tasks: list[str]) -> float | None:
    """Fill in one difference, over those of the tasks that both have. Give its p-value, if it can be tested."""
    shared = [name for name in tasks if name in other.tasks]
    outcome.verdict = UNSURE
    pairs = [(variant.runs[0].task(name), other.runs[0].task(name)) for name in shared]
    if not shared:
        outcome.note = f"{other.name} has no {'such task' if other.runs else 'finished run'}"
    elif any(mine.dev_hash != theirs.dev_hash for mine, theirs in pairs):
        outcome.note = "the dev rows differ"
    elif any(mine.metric != theirs.metric for mine, theirs in pairs):
        outcome.note = "the metrics differ: set `metric`"
    if outcome.note:
        return None

    ours = _sample(variant, shared)
    theirs = _sample(other, shared)
    outcome.difference = float(ours.scores.mean() - theirs.scores.mean())
    changed = [name for name in shared if _keys(variant, name) != _keys(other, name)]
    if not changed:
        outcome.note = SAME_RUNS
        return None
    # A task that both variants take from the same trials adds nothing to the difference, and so nothing to its error.
    found = interval(_sample(variant, changed), _sample(other, changed))
    share = len(changed) / len(shared)
    if found is None:
        outcome.note = "one dev row" if ours.rows < 2 else "one seed"
        return None
    outcome.interval = found.low * share, found.high * share
    if len(tasks) > 1 and not (len(shared) == len(tasks) == len(other.tasks)):
        outcome.note = f"over {', '.join(shared)}"
    return found.p


def _keys(variant: VariantResult, task: str) -> set[str]:
    return {key for run in variant.runs for key, trial in run.trials.items() if task in trial.tasks}
