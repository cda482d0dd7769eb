"""A task's outputs as the server's answers. A whole pass is decoded at once, since NumPy is slow on a single row."""

from typing import Any, NamedTuple

from tercet.inference.members import Reading
from tercet.inference.options import PredictOptions
from tercet.inference.predictor import Predictions
from tercet.runs.manifest import Task

ABSTAINED = "(abstained)"  # the first label of a row that gets no answer

Answer = list[dict[str, Any]]  # a row's labels with their scores, best first


class Decoding(NamedTuple):
    """How a request wants a task's outputs turned into answers."""

    task: Task
    options: PredictOptions
    raw: bool  # logits in place of probabilities

    def predictions(self, reading: Reading) -> Predictions:
        name = self.task.name
        return Predictions.of(self.task, reading.outputs[name], reading.novelty.get(name), self.options)

    def answers(self, predictions: Predictions) -> list[Answer]:
        """Each row's answer.

        Many clients take the first label, or the highest score, and read nothing else. So where the model abstains, an
        entry that says so comes before its guesses.
        """
        task, options, raw = self
        rows = task.type.served(predictions.outputs, raw, task.name)
        orders = task.type.ranked(predictions.outputs).tolist()
        answers = [[row[index] for index in order] for row, order in zip(rows, orders, strict=True)]
        if options.may_abstain(task):
            for answer, abstains in zip(answers, predictions.abstains.tolist(), strict=True):
                if abstains:
                    _mark_abstained(answer)
                answer[0]["abstain"] = abstains
        if options.novelty and predictions.novelty is not None:
            for answer, novelty in zip(answers, predictions.novelty.tolist(), strict=True):
                answer[0]["novelty"] = novelty
        return [answer[: options.top_k] for answer in answers]


def _mark_abstained(answer: Answer) -> None:
    """Lead a row's labels with one that is no class, scores at least as high as any, and is the only one chosen."""
    marker = {"label": ABSTAINED, "score": max(1.0, *(entry["score"] for entry in answer))}
    if "chosen" in answer[0]:
        marker["chosen"] = True
        for entry in answer:
            entry["chosen"] = False
    answer.insert(0, marker)
