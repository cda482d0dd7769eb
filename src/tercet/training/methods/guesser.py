"""A second, usually larger, sentence encoder, which helps to guess labels and is no part of the saved model."""

import hashlib

import numpy as np

from tercet.data.classes import phrase
from tercet.data.inputs import Inputs
from tercet.data.task import TaskData
from tercet.inference.model import as_model
from tercet.model.hardware import has_bf16
from tercet.neighbours.nearest import unit
from tercet.training.context import Context


class Guesser:
    """The vectors that a task's `guesser` gives its texts and its classes' names."""

    def __init__(self, context: Context, task: TaskData, labelled: Inputs) -> None:
        assert task.settings.guesser and task.unlabelled
        self.context = context
        self.name = task.settings.guesser
        self.model = as_model(self.name, str(context.device), "bf16" if has_bf16(context.device) else "fp32")
        phrases = [phrase(label, task.descriptions.get(label, "")) for label in task.type.labels]
        self.names = self._embedded(Inputs.of(phrases))
        self.vectors = np.concatenate([self._embedded(labelled), self._embedded(task.unlabelled)])

    def _embedded(self, inputs: Inputs) -> np.ndarray:
        """A refit, or another seed, finds the vectors computed already."""
        key = hashlib.sha256(self.name.encode() + inputs.fingerprints.tobytes()).digest()
        if key not in self.context.probed:
            self.context.probed[key] = unit(self.model.embed(inputs.text))
        return self.context.probed[key]


def side_by_side(own: np.ndarray, guessers: np.ndarray) -> np.ndarray:
    """Vectors whose cosine is the mean of the two encoders' cosines."""
    return np.hstack([unit(own), guessers])
