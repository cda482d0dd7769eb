"""Fitting a task's shallow models, and blending them with the encoder if the dev rows show a gain."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from tercet.data.features import still_read
from tercet.data.rows import Rows
from tercet.data.task import TaskData
from tercet.inference.shallow import shallow_models
from tercet.metrics.blending import Blender, prior_outputs
from tercet.metrics.contributions import contributions
from tercet.plan.start import Start
from tercet.runs.manifest import ENCODER
from tercet.schema.cells import label_key
from tercet.shallow.model import Linear, ShallowModel, summed_outputs
from tercet.shallow.trees import Trees

# The training rows on which an earlier run's mean output is measured.
CENTRED_ROWS = 2000
EARLIER = "earlier"  # the name of that run's part

Parts = dict[str, list[ShallowModel]]  # by name, what gets one weight in the blend


@dataclass
class Blend:
    weights: dict[str, float]  # of the encoder, and of each part
    models: list[ShallowModel]  # which hold their weights
    outputs: np.ndarray  # on the dev rows, each under weights that other rows chose
    contributions: dict[str, float]  # of the text and of each feature, if there are any


def blend_shallow(task: TaskData, encoder_outputs: np.ndarray, refit: bool, start: Start | None = None) -> Blend | None:
    """Fit shallow models to a task's training rows, and weigh them against the encoder.

    Args:
        task: The task, which has dev rows.
        encoder_outputs: What the encoder gives for those, before any refit.
        refit: Whether the models to save learn the dev rows too, as the encoder has.
        start: Where training started. The shallow members of an earlier run are one more part to weigh.

    Returns:
        The blend, or None if the encoder does as well alone on rows that did not choose the weights.
    """
    train = _with_class_weights(task, task.train)
    dev = _with_class_weights(task, task.dev)
    prior = prior_outputs(task.type, train)
    parts = _fitted(task, train, prior) | _earlier(task, start)
    evidence = np.stack([encoder_outputs - prior, *(summed_outputs(models, dev.inputs) for models in parts.values())])
    inherited = None
    if start and EARLIER in parts:  # its models hold their weights
        inherited = np.array([start.earlier[task.name].blend[ENCODER], *(name == EARLIER for name in parts)], float)
    blender = Blender(task.type, prior, evidence, dev, inherited)
    chosen, outputs = _chosen(blender)
    if not chosen[1:].any():
        return None

    weights = dict(zip([ENCODER, *parts], chosen.tolist(), strict=True))
    models = _weighted(parts, weights, prior)
    found = contributions(task, blender.outputs(chosen), lambda inputs: summed_outputs(models, inputs))
    if refit:
        models = _weighted(parts | _fitted(task, train + dev, prior), weights, prior)
    return Blend(weights, models, outputs, found)


def _chosen(blender: Blender) -> tuple[np.ndarray, np.ndarray]:
    """The weights, and the dev rows' outputs. New weights must beat an earlier run's, or else the encoder alone."""
    if blender.usual is None:
        fallback = np.eye(len(blender.evidence))[0]
        to_beat = replace(blender, evidence=blender.evidence[:1]).cross_fitted()
    else:
        fallback = blender.usual
        to_beat = blender.outputs(fallback)
    outputs = blender.cross_fitted()
    if blender.loss(outputs) < blender.loss(to_beat):
        return blender.weights(), outputs
    return fallback, to_beat


def _fitted(task: TaskData, rows: Rows, prior: np.ndarray) -> Parts:
    features = task.input_spec.features
    parts: Parts = {"linear": [Linear.fitted(task.type, rows, features, bool(task.settings.words))]}
    if features:
        parts["trees"] = [Trees.fitted(task.type, rows, features, prior)]
    return parts


def _earlier(task: TaskData, start: Start | None) -> Parts:
    """The shallow members of the run that the task goes on from, which know rows that its table may lack."""
    old = start.earlier.get(task.name) if start else None
    if not (start and start.run and old and old.blend) or not still_read(old.features, task.settings.features):
        return {}
    renamed = {label: to for label, to in task.settings.old_classes.items() if isinstance(to, str)}
    before = [label_key(renamed.get(label, label)) for label in old.type.labels] or [""]
    now = list(map(label_key, task.type.labels)) or [""]
    same = np.equal.outer(np.array(before, object), np.array(now, object))
    matrix = sparse.csr_array(same / same.sum(axis=0).clip(min=1))  # a class that is made of several takes their mean
    first, *others = (model.mapped(matrix, np.zeros(1)) for model in shallow_models(start.run, old.name))
    mean = summed_outputs([first, *others], task.train.inputs.sampled(CENTRED_ROWS)).mean(axis=0)
    return {EARLIER: [first.mapped(sparse.eye_array(len(mean)), -mean), *others]}


def _weighted(parts: Parts, weights: dict[str, float], prior: np.ndarray) -> list[ShallowModel]:
    """The models whose sum, with the encoder's outputs times its weight, is the blend."""
    unit = sparse.eye_array(len(prior))
    kept = [(model, weights[name]) for name, models in parts.items() for model in models if weights[name]]
    first, *others = (model.mapped(weight * unit, np.zeros(1)) for model, weight in kept)
    return [first.mapped(unit, (1 - weights[ENCODER]) * prior), *others]


def _with_class_weights(task: TaskData, rows: Rows) -> Rows:
    """The blend must not undo the user's weights. With several labels a row, the thresholds decide in any case."""
    asked = task.settings.class_weights
    if not asked or not task.type.exclusive:
        return rows
    if isinstance(asked, dict):
        by_class = np.array([asked.get(label, 1.0) for label in task.type.labels])
    else:
        by_class = 1 / task.type.counts(task.train.targets).clip(min=1)
    return replace(rows, weights=(rows.weights * by_class[rows.targets]).astype(np.float32))
