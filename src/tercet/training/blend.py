"""Fitting a task's shallow member, and blending it with the encoder if the dev rows show a gain."""

from dataclasses import dataclass

import numpy as np

from tercet.data.task import TaskData
from tercet.metrics.blending import Blender, prior_outputs
from tercet.runs.run import Arrays
from tercet.shallow.model import ShallowModel


@dataclass
class Blend:
    weights: dict[str, float]  # of the encoder and of the words
    arrays: Arrays  # of the shallow member, which hold its weight
    outputs: np.ndarray  # on the dev rows, each under weights that other rows chose


def blend_shallow(task: TaskData, encoder_outputs: np.ndarray, refit: bool) -> Blend | None:
    """Fit a shallow model to a task's training rows, and weigh it against the encoder.

    Args:
        task: The task, which has dev rows.
        encoder_outputs: What the encoder gives for those, before any refit.
        refit: Whether the model to save learns the dev rows too, as the encoder has.

    Returns:
        The blend, or None if the encoder does as well alone on rows that did not choose the weights.
    """
    model = ShallowModel.fitted(task.type, task.train)
    prior = prior_outputs(task.type, task.train)
    blender = Blender(task.type, prior, np.stack([encoder_outputs - prior, model.outputs(task.dev.inputs)]), task.dev)
    alone = Blender(task.type, prior, blender.evidence[:1], task.dev)
    outputs = blender.cross_fitted()
    encoder, words = blender.weights()
    if not words or blender.loss(outputs) >= alone.loss(alone.cross_fitted()):
        return None
    if refit:
        model = ShallowModel.fitted(task.type, task.train + task.dev)
    arrays = model.weighted(words, (1 - encoder) * prior).arrays()
    return Blend({"encoder": float(encoder), "words": float(words)}, arrays, outputs)
