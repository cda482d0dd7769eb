"""A task's findings as the numbers and charts of its part of the page."""

from dataclasses import replace
from typing import Any

import numpy as np

from tercet.data.task import sample
from tercet.data.task_types import Multiclass, Multilabel, Regression, Retrieval
from tercet.metrics import calibration
from tercet.metrics.intervals import score_interval
from tercet.metrics.mistakes import by_band, confused_pairs, confusions
from tercet.metrics.scores import right_rows
from tercet.reports.answering import Answers, answering
from tercet.reports.charts import Axis, Plot, Series, histogram, thinned
from tercet.reports.findings import Findings
from tercet.runs.manifest import History, Manifest, Task
from tercet.runs.result import Result, TaskResult

MATRIX_CLASSES, DOTS, LISTED_CLASSES = 10, 1500, 500
Section = dict[str, Any]


def task_section(manifest: Manifest, found: Findings) -> Section:
    task = found.task
    result = TaskResult.of(task, found.outputs, found.targets, found.baseline)
    trivial = task.type.trivial.capitalize()
    section = {
        "found": found,
        "task": task,
        "result": result,
        "warnings": Result({task.name: result}).warnings() + task.caveats() * found.fitted,
        "chose_epoch": found.fitted and manifest.dev_chose_epoch(task.name),
        "interval": score_interval(task.type, task.metric, found.outputs, found.targets),
        "rivals": {"This model": result.metrics, "TF-IDF, linear": found.tfidf, trivial: found.baseline},
    }
    if isinstance(task.type, Retrieval):
        of_type = _search(found, result)
    else:
        of_type = _scores(found) if isinstance(task.type, Regression) else _classes(found, task.type, result)
    return section | of_type | _training(manifest, task) | _bands(found)


def _search(found: Findings, result: TaskResult) -> Section:
    on_dev = found.task.rivals if found.fitted else {}
    rivals = {"This model": result.metrics, "Its vectors alone": on_dev.get("vectors"), "BM25": result.baseline}
    return {"queries": len(np.unique(found.targets)), "rivals": rivals | {"Untuned encoder": on_dev.get("untuned")}}


def _classes(found: Findings, task_type: Multiclass | Multilabel, result: TaskResult) -> Section:
    trained = [None] * task_type.size if found.train_targets is None else task_type.counts(found.train_targets).tolist()
    classes = [
        {"label": label, "trained": rows, **scores}
        for (label, scores), rows in zip(result.per_class.items(), trained, strict=True)
    ]
    answers = found.answers or Answers(
        task_type.confidence(found.outputs), right_rows(task_type, found.outputs, found.targets)
    )
    section = {"calibration": _calibration(found, task_type), "answering": answering(answers, found.task.rule)}
    if isinstance(task_type, Multiclass) and task_type.size <= MATRIX_CLASSES:
        counts = confusions(task_type, found.outputs, found.targets).tolist()
        return section | {"classes": classes, "matrix": list(zip(task_type.labels, counts, strict=True))}
    confused = confused_pairs(task_type, found.outputs, found.targets)
    pairs = [(task_type.labels[a], task_type.labels[b], there, back) for a, b, there, back in confused]
    classes.sort(key=lambda entry: (not entry["rows"], entry["f1"]))
    return section | {"classes": classes[:LISTED_CLASSES], "pairs": pairs}


def _calibration(found: Findings, task_type: Multiclass | Multilabel) -> Section:
    outputs, targets = found.outputs, found.targets
    raw = replace(task_type, temperature=1.0).probabilities(outputs)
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


def _scores(found: Findings) -> Section:
    shown = sample(len(found.targets), DOTS)
    shown = shown[np.argsort(found.outputs[shown, 0])]  # or a dot's place in the page would tell its row
    true, given = found.targets[shown], found.task.type.decode(found.outputs[shown])
    ends = [true.min(), true.max()]
    series = [Series("", true, given, "dots"), *[Series("perfect", ends, ends, "guide", "muted")] * found.comparable]
    scatter = Plot.of("true score", "predicted score", series)
    return {"scatter": scatter, "dots": len(shown), "spread": histogram("true score", found.targets)}


def _bands(found: Findings) -> Section:
    measures, task = found.measures, found.task
    if measures is None:
        return {}
    metric = task.type.band_metric if found.comparable else task.metric
    scored = task.type, metric, found.outputs[measures.rows], found.targets[measures.rows]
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
