"""What a table's other columns would add to its text, and which of them may give the label away."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tercet.data.features import CATEGORY, Feature
from tercet.data.rows import Rows
from tercet.data.task import TaskData
from tercet.data.task_types import TaskType
from tercet.metrics.baselines import tfidf
from tercet.metrics.scores import lower_is_better, main_metric
from tercet.wording import quoted

# A column may give the label away if either explains this share of the other's variance.
GIVES_AWAY = 0.6
# No model is fitted unless some column explains this share of the label's variance.
LEAST_SHARE = 0.01
# A gain in the main metric below this is not worth a further column. An error counts in standard deviations.
LEAST_GAIN = 0.02
# Numbers and scores are compared in so many bands.
BANDS = 16
# Nothing is judged from fewer rows than this, beyond one for each band or category.
LEAST_ROWS = 40
# One in so many groups of rows scores the estimate.
HELD_OUT = 3


@dataclass
class ColumnWorth:
    holds: str
    used: bool
    explains: float  # the share of the label's variance, by itself
    gives_away: bool


@dataclass
class Worth:
    """The scores are a linear model's, on a sample. They are None where it was not worth fitting one."""

    metric: str
    columns: dict[str, ColumnWorth] = field(default_factory=dict)
    score_without: float | None = None  # the unused columns
    score_with: float | None = None  # those of them that do not give the label away

    @property
    def harmless(self) -> list[str]:
        """The unused columns that do not give the label away, the most telling first."""
        names = [name for name, column in self.columns.items() if not column.used and not column.gives_away]
        return sorted(names, key=lambda name: -self.columns[name].explains)


def judge_columns(task: TaskData, estimate: bool = True) -> Worth:
    """Judge a task's features and its table's unused columns, and add what was found to its notes and warnings.

    Args:
        task: The task, as it was loaded.
        estimate: Whether to fit two quick models, with the unused columns and without.

    Returns:
        The findings.
    """
    worth = Worth(main_metric(task.type, task.train.targets, task.settings.metric))
    if task.other_columns is None or len(task.other_columns.rows) < LEAST_ROWS:
        return worth
    rows = task.other_columns.rows
    used = (
        {} if rows.inputs.features is None else dict(zip(task.input_spec.features, rows.inputs.features.T, strict=True))
    )
    unused = task.other_columns.unused()
    for feature, values in (used | unused).items():
        of_label, of_column = _shares(task.type, rows.targets, feature, values)
        gives_away = max(of_label, of_column) >= GIVES_AWAY
        worth.columns[feature.column] = ColumnWorth(feature.holds, feature in used, round(of_label, 3), gives_away)
    if estimate and worth.harmless and worth.columns[worth.harmless[0]].explains >= LEAST_SHARE:
        added = {feature: values for feature, values in unused.items() if feature.column in worth.harmless}
        worth.score_without = _score(task.type, worth.metric, rows, used)
        worth.score_with = _score(task.type, worth.metric, rows, used | added)
    _remark(task, worth)
    return worth


def _shares(task_type: TaskType, targets: np.ndarray, feature: Feature, values: np.ndarray) -> tuple[float, float]:
    """The share of the label's variance that the column explains, and of the column's that the label does."""
    from scipy import sparse

    filled = ~np.isnan(values)
    if feature.kind == CATEGORY:
        levels = np.unique(values, return_inverse=True)[1]
        column = sparse.csr_array((np.ones(len(levels)), (np.arange(len(levels)), levels)))
    else:
        ordered = np.sort(values[filled])
        ranks = (np.searchsorted(ordered, values) + np.searchsorted(ordered, values, "right")) / 2 / len(values)
        ranks = np.where(filled, ranks, 0.5)
        levels = np.where(filled, ranks * BANDS, -1).astype(np.int64)
        column = sparse.csr_array(ranks[:, None])
    label = task_type.completed(task_type.soft_targets(targets)).reshape(len(targets), -1).astype(np.float64)
    return _explained(sparse.csr_array(label), levels), _explained(column, task_type.strata(targets, BANDS))


def _explained(vectors: Any, levels: np.ndarray) -> float:
    """The share of sparse `vectors`' variance that lies between the `levels`, less what chance would put there."""
    from scipy import sparse

    rows = len(levels)
    _, numbers, counts = np.unique(levels, return_inverse=True, return_counts=True)
    sums = sparse.csr_array((np.ones(rows), (numbers, np.arange(rows)))) @ vectors
    squares = vectors.power(2).sum()
    total = squares - np.square(vectors.sum(axis=0)).sum() / rows
    within = squares - (sums.power(2).sum(axis=1) / counts).sum()
    if rows - len(counts) < LEAST_ROWS or total <= 1e-12 * squares:
        return 0.0
    return float(max(0, 1 - within / (rows - len(counts)) / (total / (rows - 1))))


def _score(task_type: TaskType, metric: str, rows: Rows, columns: dict[Feature, np.ndarray]) -> float | None:
    units = rows.units()
    held = units % HELD_OUT == 0  # they are numbered in the order of their hashes, which is a random one
    if held.all():
        return None
    rows = replace(rows, inputs=rows.inputs.with_features(np.column_stack(list(columns.values())) if columns else None))
    return tfidf(task_type, rows.filter(~held), rows.filter(held), metric, list(columns)).get(metric)


def _remark(task: TaskData, worth: Worth) -> None:
    label = task.settings.label[0]
    for used in (True, False):
        if telling := [name for name, column in worth.columns.items() if column.gives_away and column.used == used]:
            said = f"The label {label!r} is closely tied to {quoted(telling)}, which may give it away."
            if used:
                task.warnings.append(f"{said} Leave out a feature that is not known until the label is.")
            else:
                task.notes.append(f"{said} Use such a column only if it is known before the label is.")
    if worth.score_with is None or worth.score_without is None:
        return
    gain = worth.score_with - worth.score_without
    if lower_is_better(worth.metric):
        gain = -gain / task.type.unit
    if gain < LEAST_GAIN:
        task.notes.append(f"By a quick estimate, {quoted(worth.harmless, 5)} would add little for {label!r}.")
        return
    task.notes.append(
        f"With {quoted(worth.harmless, 5)}, a quick model's {worth.metric} for {label!r} goes from"
        f" {worth.score_without:.2f} to {worth.score_with:.2f}. If later rows will have them, give --feature COL for"
        " each, or --features for all."
    )
