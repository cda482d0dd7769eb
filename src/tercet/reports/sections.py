"""A task's findings as the numbers and charts of its part of the page."""

from dataclasses import replace
from typing import Any

import numpy as np

from tercet.data.inputs import sample
from tercet.data.task_types import Multiclass, Multilabel, Regression, Retrieval
from tercet.evaluation.scored import in_scope
from tercet.metrics import calibration
from tercet.metrics.mistakes import by_band, confused_pairs
from tercet.reports.answering import answering
from tercet.reports.charts import Axis, Plot, Series, histogram, thinned
from tercet.reports.findings import Findings
from tercet.runs.manifest import History, Manifest, Task
from tercet.runs.result import Result, TaskResult

# The most classes for which a confusion matrix is drawn. More make it harder to read.
MATRIX_CLASSES = 10
# The most dots in a scatter plot, and the most classes in a list. More make the page larger.
DOTS = 1500
LISTED_CLASSES = 500
Section = dict[str, Any]


def task_section(manifest: Manifest, found: Findings) -> Section:
    task = found.task
    result = found.result
    rivals = {"This model": result.metrics}
    if "encoder" in result.rivals:
        rivals["Its encoder alone"] = result.rivals["encoder"]
    rivals["TF-IDF, linear"] = found.tfidf
    rivals[task.type.trivial.capitalize()] = result.baseline
    section = {
        "found": found,
        "task": task,
        "result": result,
        "warnings": Result({task.name: result}).warnings() + (task.caveats() if found.fitted else []),
        "chose_epoch": found.fitted and manifest.dev_chose_epoch(task.name),
        "rivals": rivals,
        "contributions": sorted(task.contributions.items(), key=lambda entry: -entry[1]),
    }
    return section | SECTIONS[task.type.name](found, result) | _training(manifest, task) | _bands(found)


def _search(found: Findings, result: TaskResult) -> Section:
    rivals = {"This model": result.metrics, "Its vectors alone": result.rivals.get("vectors"), "BM25": result.baseline}
    rivals["Untuned encoder"] = result.rivals.get("untuned")
    return {"queries": len(np.unique(found.targets)), "rivals": rivals}


def _classes(found: Findings, result: TaskResult) -> Section:
    """With a confusion matrix, if the classes are few enough."""
    task_type = found.type
    if task_type.size > MATRIX_CLASSES:
        return _labels(found, result)
    counts = task_type.confusions(found.outputs, found.targets).tolist()
    matrix = list(zip(task_type.labels, counts, strict=True))
    return _confidence(found) | {"classes": _each_class(found, result), "matrix": matrix}


def _labels(found: Findings, result: TaskResult) -> Section:
    """The weakest labels first, and the pairs that are most often confused."""
    task_type = found.type
    confused = confused_pairs(task_type, found.outputs, found.targets)
    pairs = [(task_type.labels[a], task_type.labels[b], there, back) for a, b, there, back in confused]
    classes = sorted(_each_class(found, result), key=lambda entry: (not entry["rows"], entry["f1"]))
    return _confidence(found) | {"classes": classes[:LISTED_CLASSES], "pairs": pairs}


def _each_class(found: Findings, result: TaskResult) -> list[dict[str, Any]]:
    task_type = found.type
    trained = {}
    if found.train_targets is not None:
        trained = dict(zip(task_type.labels, task_type.counts(found.train_targets).tolist(), strict=True))
    return [{"label": label, "trained": trained.get(label), **scores} for label, scores in result.per_class.items()]


def _confidence(found: Findings) -> Section:
    return {"calibration": _calibration(found), "answering": answering(found)}


def _calibration(found: Findings) -> Section:
    """On the rows whose labels the model has, since no probability could be right for the others."""
    task_type = found.task.type
    outputs = found.scored.predictions.outputs if found.undecided is None else found.undecided
    outputs = outputs[~found.scored.out_of_scope]
    targets = in_scope(found.task, found.scored.rows).targets
    if not len(targets):
        return {}
    raw = task_type.with_temperature(1.0).probabilities(outputs)
    # The saved temperature was fitted on the dev rows, so it may not be judged on them.
    fair = calibration.cross_fitted(task_type, outputs, targets) if found.fitted else task_type.probabilities(outputs)
    before, after = (calibration.Reliability.of(task_type, probs, targets) for probs in (raw, fair))
    series = [
        Series("before", before.confidence, before.accuracy, "marked", "muted"),
        Series("after", after.confidence, after.accuracy, "marked"),
    ]
    seen = np.concatenate([before.confidence, before.accuracy, after.confidence, after.accuracy])
    x = Axis.over("confidence", np.array([min(seen.min(), 0.9), 1]))
    ideal = Series("perfect", [x.low, x.high], [x.low, x.high], "guide", "muted")
    return {
        "before": before.error,
        "after": after.error,
        "plot": Plot(x, replace(x, title="share right"), [*series, ideal]),
    }


def _scores(found: Findings, result: TaskResult) -> Section:
    shown = sample(len(found.targets), DOTS)
    shown = shown[np.argsort(found.outputs[shown, 0])]  # or a dot's place in the page would tell its row
    true = found.targets[shown]
    given = found.task.type.decode(found.outputs[shown])
    ends = [true.min(), true.max()]
    series = [Series("", true, given, "dots")]
    if found.comparable:
        series.append(Series("perfect", ends, ends, "guide", "muted"))
    scatter = Plot.of("true score", "predicted score", series)
    return {"scatter": scatter, "dots": len(shown), "spread": histogram("true score", found.targets)}


# The part of the page that is particular to each task type.
SECTIONS = {Multiclass.name: _classes, Multilabel.name: _labels, Regression.name: _scores, Retrieval.name: _search}


def _bands(found: Findings) -> Section:
    measures = found.measures
    task = found.task
    if measures is None:
        return {}
    metric = task.type.band_metric if found.comparable else task.metric
    scored = found.type, metric, found.outputs[measures.rows], found.targets[measures.rows]
    return {
        "band_metric": metric,
        "lengths": histogram("words", measures.lengths, whole=True),
        "by_length": by_band(*scored, measures.lengths),
        "by_overlap": None if measures.overlaps is None else by_band(*scored, measures.overlaps),
    }


def _loss_curve(stage: History, task: str) -> Series:
    return Series("", *thinned([(step, losses[task]) for step, losses in stage.losses if task in losses], 60))


def _training(manifest: Manifest, task: Task) -> Section:
    stages = manifest.stages_of(task.name)
    curves = []
    for stage in stages:
        for colour, role in (("muted", "train"), (0, "dev")):
            scored = [(epoch.epoch, getattr(epoch, role).get(task.name, {}).get(task.metric)) for epoch in stage.epochs]
            if scored := [point for point in scored if point[1] is not None]:
                epochs, values = zip(*scored, strict=True)
                curves.append(Series(role, epochs, values, "marked", colour))
    if not curves:
        return {}
    losses = Plot.of("step", "loss", [_loss_curve(stage, task.name) for stage in stages], whole=True)
    scores = Plot.of("epoch", task.metric, curves, whole=True)
    for stage in stages:
        for epoch in stage.epochs:
            if epoch.epoch == stage.best_epoch:
                mark = "best" if stage.keep == "best" else "kept"
                losses.marks.append((min(epoch.step, losses.x.high), mark))
                scores.marks.append((epoch.epoch, mark))
    return {"losses": losses, "progress": scores, "best": sorted({stage.best_epoch for stage in stages})}
