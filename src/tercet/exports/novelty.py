"""The statistics for novelty that an export gets in place of those of format 2, which confirm training texts."""

from dataclasses import replace

import numpy as np

from tercet.data.rows import Rows
from tercet.inference.novelty import head_axes
from tercet.inference.predictor import Predictor
from tercet.metrics.mahalanobis import Mahalanobis
from tercet.metrics.novelty import Statistics, novelty, saved_statistics
from tercet.runs.run import Arrays, Run


def with_shareable_novelty(predictor: Predictor, rows: dict[str, Rows]) -> tuple[Run, list[str]]:
    """Replace whichever of a run's statistics for novelty may not be shared.

    Args:
        predictor: That of the run.
        rows: For each task, the rows that the export is checked on. They set the scale of the new novelty.

    Returns:
        The run to export, and the names of the tasks whose novelty has changed.
    """
    run = predictor.run
    replaced = {}
    for name, arrays in run.novelty_statistics.items():
        old = saved_statistics(arrays)
        if isinstance(old, Mahalanobis):
            index, member = next(pair for pair in run.manifest.encoders.items() if name in pair[1].tasks)
            axes = head_axes(run.manifest.tasks[name], run.weights(index), member.tasks.index(name))
            vectors = predictor.row_vectors(name, rows[name].inputs)
            usual = {key: array for key, array in arrays.items() if key.startswith("usual_")}
            replaced[name] = _on_its_scale(Statistics.in_place_of(old, axes), novelty(old, vectors), vectors, usual)
    return replace(run, _novelty_statistics=run.novelty_statistics | replaced), list(replaced)


def _on_its_scale(new: Statistics, before: np.ndarray, vectors: np.ndarray, usual: Arrays) -> Arrays:
    """The arrays to save, with a novelty of the mean and spread that the `vectors` had `before`, as a rule expects."""
    after = novelty(new, vectors)
    slope = float(before.std() / after.std()) if before.std() and after.std() else 1.0
    new = new.rescaled(slope, float(before.mean() - slope * after.mean()))
    if "usual_novelty" in usual:  # each dev row keeps its rank
        moved = np.interp(usual["usual_novelty"], np.sort(before), np.sort(novelty(new, vectors)))
        usual = usual | {"usual_novelty": moved.astype(np.float32)}
    return vars(new) | usual
