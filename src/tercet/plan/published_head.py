"""Whether a published classifier's head suits a task, and how it scores before any training."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tercet.checkpoints.classifier import head_class
from tercet.data.rows import Rows
from tercet.data.task import TaskData
from tercet.data.task_types import Multiclass, Regression
from tercet.distributed import ALONE
from tercet.inference.model import Model
from tercet.inference.pretrained import pretrained_run
from tercet.metrics.scores import metric, score
from tercet.plan.start import Start
from tercet.runs.callbacks import Callback
from tercet.runs.manifest import Task
from tercet.schema.class_names import by_name, by_number, readings, respelt
from tercet.wording import listed, quoted

# The training rows that show whether the head follows the labels. More make that surer and slower.
SAMPLE_ROWS = 256
NEVER = -1e4  # the logit of a class that the head lacks


def with_published_head(start: Start, tasks: Sequence[TaskData], device: str, callback: Callback) -> Start:
    """The start, with the head as the `earlier` task of each task that it fits. Its scores are on their dev rows."""
    checkpoint = start.checkpoint
    head = start.checkpoint.classifier
    if start.run:
        return start
    if not all(task.settings.pooling for task in tasks):
        checkpoint.refuse_unsupported("To fine-tune its encoder alone, --set pooling=mean.")
    if head is None:
        if name := head_class(checkpoint.config):
            callback.warn(f"Tercet cannot use the head of {checkpoint.name} ({name}), so training starts a new one.")
        return start
    # Training goes on from the logit, without any sigmoid after it.
    model = Model(pretrained_run(replace(checkpoint, classifier=replace(head, sigmoid=False))), device, ranks=ALONE)
    earlier = {}
    for task in tasks:
        settings = task.settings
        reads_alike = settings.pooling in (None, head.pooling) and settings.pair in (None, "cross")
        possible = reads_alike and not settings.retrieval and (task.is_pair or not head.pairs)
        adapt = _as_classifier if head.labels else _as_scorer
        adapted = adapt(model, task) if possible else None
        if adapted:
            earlier[task.name], said = adapted
            reading = f", reading {listed(said)}" if said else ""
            callback.note(f"{task.name}: starting from the head of {checkpoint.name}{reading}.")
        else:
            gives = quoted(head.labels, 6) if head.labels else "one score"
            why = "does not follow its labels" if possible else "reads texts another way"
            callback.warn(
                f"The head of {checkpoint.name}, which gives {gives}, does not fit {task.name!r}: it {why}."
                " Training starts a new one."
            )
    return replace(start, earlier=earlier)


def _outputs(model: Model, rows: Rows) -> np.ndarray:
    return model.predictor.outputs(model.task().name, rows.inputs)


def _beyond_chance(correlation: float, rows: Rows) -> bool:
    standard_errors = correlation * len(rows) ** 0.5
    return standard_errors > 2


def _as_classifier(model: Model, task: TaskData) -> tuple[Task, list[str]] | None:
    own = model.task()
    labels = task.type.labels
    if own.type.name != task.type.name:
        return None
    named = by_name(labels, own.type.labels)
    places = named or by_number(labels, own.type.labels)

    def outputs(rows: Rows) -> np.ndarray:
        padded = np.pad(_outputs(model, rows), ((0, 0), (0, 1)), constant_values=NEVER)
        return padded[:, [places.get(label, -1) for label in labels]]

    if not named:  # 0 and 1 may stand for anything
        rows = task.train.sampled(SAMPLE_ROWS)
        if not places or not isinstance(task.type, Multiclass):
            return None
        if not _beyond_chance(metric(task.type, "mcc", outputs(rows), rows.targets), rows):
            return None
    task_type = own.type.with_labels(respelt(own.type.labels, places))
    scores = score(task.type, outputs(task.dev), task.dev.targets)
    return own.model_copy(update={"type": task_type, "scores": scores}), readings(own.type.labels, places)


def _as_scorer(model: Model, task: TaskData) -> tuple[Task, list[str]] | None:
    """One number can tell two classes apart, or become a score in another unit."""
    if not task.type.fits_cosine:
        return None
    rows = task.train.sampled(SAMPLE_ROWS)
    raw = _outputs(model, rows)
    if not _beyond_chance(abs(metric(Regression(), "pearson", raw, rows.targets)), rows):
        return None
    slope, intercept = np.polyfit(raw[:, 0], rows.targets, 1)
    dev = _outputs(model, task.dev)
    if task.type.labels:
        order = 1 if slope > 0 else -1
        low, high = task.type.labels[::order]
        keys = {"type": Multiclass([low, high]), "single_logit": True}
        said = [f"a high score as {high!r}"]
        dev = np.pad(dev, ((0, 0), (1, 0)))[:, ::order]
    else:
        keys = {"type": Regression(float(intercept), float(slope))}
        said = []
        dev = dev * slope + intercept
    return model.task().model_copy(update=keys | {"scores": score(task.type, dev, task.dev.targets)}), said
