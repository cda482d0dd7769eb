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
    """One variant on one task, or overall. The fields from `difference` on are None if nothing is compared."""

    metric: str
    mean: float
    spread: float | None  # the standard deviation over seeds; None with one seed
    scores: list[float]  # one for each finished run
    train: float | None = None  # on a sample of the training rows
    best_epoch: float | None = None
    trivial: float | None = None  # the score of the majority class or the mean
    rows: int | None = None
    published: float | None = None
    difference: float | None = None  # this mean less that of the variant that it is measured against
    interval: tuple[float, float] | None = None  # 95%, for this difference alone
    p: float | None = None  # allowing for the number of comparisons
    verdict: str | None = None  # "better", "worse" or "cannot tell"
    note: str = ""  # why there is no interval, or what else the verdict needs said


@dataclass
class SeedRun:
    """One variant, trained with one seed."""

    seed: int
    trials: dict[str, Trial]  # by key, one for each encoder

    def trial(self, task: str) -> Trial:
        return next(trial for trial in self.trials.values() if task in trial.tasks)

    def task(self, task: str) -> TrialTask:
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
    name: str
    description: str
    against: str | None
    recipe: dict[str, Any]
    runs: list[SeedRun]  # those that finished
    failures: dict[int, str]  # by seed
    pending: int  # runs that have neither finished nor failed
    tasks: dict[str, Outcome] = field(default_factory=dict)  # empty if no run finished
    overall: Outcome | None = None  # the plain mean; None with one task, or if a task's metric is an error
    seconds: float | None = None  # of one run, on average
    rows_per_second: float | None = None  # in training steps
    warnings: list[str] = field(default_factory=list)

    def outcomes(self) -> dict[str, Outcome]:
        """The tasks, and then `overall` if there is one."""
        return self.tasks | ({OVERALL: self.overall} if self.overall else {})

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
    folder: Path
    name: str
    description: str
    seeds: list[int]
    baseline: str
    overrides: dict[str, Any]
    setups: list[str]  # each encoder, device and precision that was used
    comparisons: int  # the number that the verdicts allow for
    variants: dict[str, VariantResult] = field(repr=False)

    def to_json(self) -> dict[str, Any]:
        plain = ("name", "description", "seeds", "baseline", "overrides", "setups", "comparisons")
        variants = {name: variant.to_json() for name, variant in self.variants.items()}
        return {"study": str(self.folder), **{key: getattr(self, key) for key in plain}, "variants": variants}


def open_study(folder: str | Path) -> StudyResult:
    saved = StudyFolder(folder)
    index, read = saved.index(), functools.cache(saved.trial)
    variants = {}
    for name, entry in index.variants.items():
        runs, failures = [], {}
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
    facts = index.name, index.description, index.seeds, index.baseline, index.overrides
    return StudyResult(saved.path, *facts, setups, comparisons, variants)


def _summarise(variant: VariantResult, entry: VariantEntry) -> None:
    runs, published = variant.runs, entry.published
    for name in entry.tasks:
        first = runs[0].task(name)
        outcome = variant.tasks[name] = _outcome(first.metric, _sample(variant, [name]))
        outcome.rows, outcome.trivial = first.rows, first.trivial.get(first.metric)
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
    return Outcome(
        metric, float(scores.mean()), float(scores.std(ddof=1)) if len(scores) > 1 else None, scores.tolist()
    )


def _sample(variant: VariantResult, tasks: list[str]) -> Sample:
    samples = []
    for name in tasks:
        own = [run.task(name) for run in variant.runs]
        scores = np.array([task.scores[task.metric] for task in own])
        samples.append(Sample(scores, np.array([task.shifts for task in own]), own[0].rows))
    return Sample.mean(samples)


def _judge(variants: dict[str, VariantResult]) -> int:
    """Fill in the differences and verdicts, and give the number of comparisons."""
    tested: list[tuple[Outcome, float]] = []
    for variant in variants.values():
        if other := variants.get(variant.against or ""):
            pairs = [(outcome, [name]) for name, outcome in variant.tasks.items()]
            pairs += [(variant.overall, list(variant.tasks))] if variant.overall else []
            found = [(outcome, _compare(outcome, variant, other, tasks)) for outcome, tasks in pairs]
            tested += [(outcome, p) for outcome, p in found if p is not None]
    for (outcome, alone), p in zip(tested, holm([p for _, p in tested]), strict=True):
        assert outcome.difference is not None
        outcome.p = p
        if p < 1 - LEVEL:
            outcome.verdict = BETTER if (outcome.difference < 0) == lower_is_better(outcome.metric) else WORSE
        elif alone < 1 - LEVEL:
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

    ours, theirs = _sample(variant, shared), _sample(other, shared)
    outcome.difference = float(ours.scores.mean() - theirs.scores.mean())
    changed = [name for name in shared if _keys(variant, name) != _keys(other, name)]
    if not changed:
        outcome.note = SAME_RUNS
        return None
    # A task that both variants take from the same trials adds nothing to the difference, and so nothing to its error.
    found, share = interval(_sample(variant, changed), _sample(other, changed)), len(changed) / len(shared)
    if found is None:
        outcome.note = "one dev row" if ours.rows < 2 else "one seed"
        return None
    outcome.interval = found.low * share, found.high * share
    if len(tasks) > 1 and not (len(shared) == len(tasks) == len(other.tasks)):
        outcome.note = f"over {', '.join(shared)}"
    return found.p


def _keys(variant: VariantResult, task: str) -> set[str]:
    return {key for run in variant.runs for key, trial in run.trials.items() if task in trial.tasks}
