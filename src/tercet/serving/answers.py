"""A task's outputs as the server's answers.

A whole pass is decoded at once, since NumPy is slow on a single row. The JSON is joined from pieces, since a dict for
each of a row's labels takes longer than a static model does.
"""

from operator import add
from typing import NamedTuple

import numpy as np
from pydantic_core import to_json

from tercet.inference.members import Reading
from tercet.inference.options import PredictOptions
from tercet.inference.predictor import Predictions
from tercet.runs.manifest import Task

ABSTAINED = "(abstained)"  # the first label of a row that gets no answer
CHOSEN = np.array([b',"chosen":false', b',"chosen":true'], object)

Entry = bytes  # a label's JSON object, less the closing brace, so that fields can be added


class Answer(NamedTuple):
    json: bytes  # a row's labels with their scores, best first
    abstains: bool


class Decoding(NamedTuple):
    """How a request wants a task's outputs turned into answers."""

    task: Task
    options: PredictOptions
    raw: bool  # logits in place of probabilities
    most: int | None  # entries in an answer

    def predictions(self, reading: Reading) -> Predictions:
        return Predictions.of_reading(self.task, reading, self.options)

    def answers(self, predictions: Predictions) -> list[Answer]:
        """Each row's answer.

        Many clients take the first label, or the highest score, and read nothing else. So where the model abstains, an
        entry that says so comes before its guesses, scores at least as high as any, and is the only one chosen.
        """
        task_type = self.task.type
        outputs = predictions.outputs
        scores = outputs if self.raw else task_type.scores(outputs)
        chosen = task_type.chosen(outputs)
        if chosen is not None:
            chosen = chosen & ~predictions.abstains[:, None]
        order = task_type.ranked(outputs)[:, : self.most]
        rows = _entries(task_type.labels or [self.task.name], scores, chosen, order)

        may_abstain = self.options.may_abstain(self.task)
        answers = []
        for row, (entries, abstains) in enumerate(zip(rows, predictions.abstains.tolist(), strict=True)):
            if abstains:
                marker = _start(ABSTAINED) + to_json(max(1.0, float(scores[row].max())))
                entries.insert(0, marker if chosen is None else marker + CHOSEN[1])
            if may_abstain:
                entries[0] += b',"abstain":' + to_json(abstains)
            if self.options.novelty and predictions.novelty is not None:
                entries[0] += b',"novelty":' + to_json(float(predictions.novelty[row]))
            answers.append(Answer(b"[" + b"},".join(entries[: self.most]) + b"}]", abstains))
        return answers


def as_list(answers: list[Answer]) -> bytes:
    """Some rows' answers as one JSON list."""
    return b"[" + b",".join(answer.json for answer in answers) + b"]"


def _entries(labels: list[str], scores: np.ndarray, chosen: np.ndarray | None, order: np.ndarray) -> list[list[Entry]]:
    """For each row, the entries of the labels whose places `order` has. The others are [rows, labels]."""
    starts = np.empty(len(labels), object)
    for place in np.flatnonzero(np.bincount(order.ravel())).tolist():
        starts[place] = _start(labels[place])
    numbers = to_json(np.take_along_axis(scores, order, 1).ravel().tolist())[1:-1].split(b",")
    entries = list(map(add, starts[order].ravel().tolist(), numbers))
    if chosen is not None:
        flags = np.take_along_axis(chosen, order, 1).ravel()
        entries = list(map(add, entries, CHOSEN[flags.astype(int)].tolist()))
    width = order.shape[1]
    return [entries[first : first + width] for first in range(0, len(entries), width)]


def _start(label: str) -> bytes:
    return b'{"label":' + to_json(label) + b',"score":'
