"""The settings of a task's head that a user left open."""

from dataclasses import replace

import numpy as np

from tercet.checkpoints.architecture import architecture
from tercet.checkpoints.checkpoint import Checkpoint
from tercet.data.kinds import Labels, Score
from tercet.data.sampling import sample
from tercet.data.task import TaskData
from tercet.inference.ranks import ALONE
from tercet.runs.watcher import Watcher
from tercet.workflows.model import Model
from tercet.workflows.untuned import untuned_run

# A cross-encoder must learn from scratch to compare two texts, which takes thousands of pairs.
# Up to so many, a cosine that agrees with the label so closely does better.
AGREEMENTS = {500: 0.25, 2000: 0.5}
SAMPLE = 256
PROBE_CLASSES = 1000  # a probe's memory grows with the square of their number


def complete_head(task: TaskData, checkpoint: Checkpoint, device: str, watcher: Watcher) -> TaskData:
    settings, pair = task.settings, task.settings.pair or "cross"
    if settings.pair is None and _could_use_cosine(task, checkpoint):
        agreement = _cosine_agreement(task, checkpoint, device)
        close = any(len(task.train) <= rows and agreement >= least for rows, least in AGREEMENTS.items())
        # Three standard errors, and what each further class adds by chance.
        if close and agreement**2 * len(task.train) > 9 + max(task.kind.size - 2, 0):
            pair = "cosine" if task.kind.size <= 2 else "difference"
            watcher.note(
                f"{task.name}: with few pairs, and an untrained cosine that already follows the label"
                f" (r = {agreement:.2f}), texts are encoded apart, with pair={pair}."
                " To cross-encode them, --set pair=cross."
            )
    suits_probe = (len(task.train.texts) == 1 or pair == "difference") and task.kind.size <= PROBE_CLASSES
    probe = suits_probe if settings.probe is None else settings.probe
    return replace(task, settings=settings.model_copy(update={"pair": pair, "probe": probe}))


def _could_use_cosine(task: TaskData, checkpoint: Checkpoint) -> bool:
    few_pairs = len(task.train.texts) == 2 and len(task.train) <= max(AGREEMENTS)
    published = checkpoint.sentence_model and not checkpoint.run and architecture(checkpoint.config) is not None
    meant_for_cross = not task.settings.token_types or task.settings.head_dropout_twice
    return not isinstance(task.kind, Labels) and few_pairs and published and not meant_for_cross


def _cosine_agreement(task: TaskData, checkpoint: Checkpoint, device: str) -> float:
    """How closely the published encoder's cosine follows the target, in either direction."""
    rows = task.train.take(sample(len(task.train), SAMPLE))
    model = Model(untuned_run(checkpoint), device, ranks=ALONE)
    a, b = (model.predictor.vectors(model.task().name, column) for column in rows.texts)
    cosines = (a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)
    values = rows.targets
    if not isinstance(task.kind, Score):  # classes have no order, so each stands at its mean cosine
        values = np.bincount(values, cosines)[values] / np.bincount(values)[values]
    return abs(float(np.corrcoef(cosines, values)[0, 1])) if cosines.std() and values.std() else 0.0
