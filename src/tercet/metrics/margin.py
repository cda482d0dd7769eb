"""How far one model's score could move on other rows like these."""

import numpy as np

from tercet.data.sampling import sample
from tercet.data.task_types import TaskType
from tercet.metrics.intervals import row_shifts
from tercet.metrics.scores import lower_is_better, metric

Z = 1.96
MAX_CELLS = 400_000  # past this, the variance comes from a sample of the rows and is scaled to them all


def score_interval(kind: TaskType, name: str, outputs: np.ndarray, targets: np.ndarray) -> tuple[float, float]:
    """A 95% interval that stays inside the metric's range."""
    value, rows = metric(kind, name, outputs, targets), float(len(targets))
    if name in ("accuracy", "exact_match"):
        return _wilson(value, rows)
    chosen = sample(len(targets), max(5000, MAX_CELLS // max(20, kind.size)))
    variance = float(np.square(row_shifts(kind, name, outputs[chosen], targets[chosen])).sum()) * len(chosen) / rows
    reach = Z * variance**0.5
    if lower_is_better(name):
        return max(0.0, value - reach), value + reach
    if name in ("pearson", "spearman", "mcc"):  # Fisher's transformation
        inside = float(np.clip(value, -0.999999, 0.999999))
        low, high = np.tanh(np.arctanh(inside) + np.array([-reach, reach]) / (1 - inside**2))
        return min(float(low), value), max(float(high), value)
    # F1 and AUC are treated as a share of as many rows as would give their variance.
    return _wilson(value, value * (1 - value) / variance if variance > 0 and 0 < value < 1 else rows)


def _wilson(share: float, rows: float) -> tuple[float, float]:
    middle, reach = rows * share + Z**2 / 2, Z * (rows * share * (1 - share) + Z**2 / 4) ** 0.5
    return max(0.0, (middle - reach) / (rows + Z**2)), min(1.0, (middle + reach) / (rows + Z**2))
