"""Where a model goes wrong: on which rows, between which classes, and at which lengths and word overlaps."""

from dataclasses import dataclass

import numpy as np

from tercet.data.task_types import TaskType
from tercet.metrics.scores import metric
from tercet.words import words

# The most bands that the rows are divided into. More show finer detail, with more noise.
BANDS = 5
# The most pairs of confused classes that are listed.
PAIRS = 12
# The rows needed for each band, because a score on fewer says little.
BAND_ROWS = 20


def worst(task_type: TaskType, outputs: np.ndarray, targets: np.ndarray, most: int) -> np.ndarray:
    """At most `most` wrong rows, worst first. Some are reserved for each class and each confused pair."""
    badness = task_type.severity(outputs, targets)
    order = np.argsort(-badness, kind="stable")[: np.count_nonzero(badness)]
    reserved = np.zeros(len(order), bool)
    if task_type.labels:
        true = targets[order]
        given = task_type.decode(outputs)[order]
        rows_per_class = most // 2 // task_type.size
        if rows_per_class:
            for label in range(task_type.size):
                reserved[np.flatnonzero(task_type.has(true, label))[:rows_per_class]] = True
        for first, second, _, _ in confused_pairs(task_type, outputs, targets):
            for a, b in [(first, second), (second, first)]:
                swapped = (
                    task_type.has(true, a)
                    & ~task_type.has(given, a)
                    & task_type.has(given, b)
                    & ~task_type.has(true, b)
                )
                reserved[np.flatnonzero(swapped)[: most // 8 // PAIRS]] = True
    return order[np.sort(np.argsort(~reserved, kind="stable")[:most])]


def answered_first(
    task_type: TaskType, outputs: np.ndarray, targets: np.ndarray, abstains: np.ndarray, most: int
) -> np.ndarray:
    """At most `most` wrong rows: the `worst` that get an answer, and then the worst on which the model `abstains`."""
    chosen = np.empty(0, np.int64)
    for rows in (np.flatnonzero(~abstains), np.flatnonzero(abstains)):
        if len(rows):
            chosen = np.append(chosen, rows[worst(task_type, outputs[rows], targets[rows], most - len(chosen))])
    return chosen


def direction(task_type: TaskType, output: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Which way each of one row's outputs is wrong: 1 too high, -1 too low, or 0."""
    answer, truth = map(task_type.soft_targets, task_type.compared(output[None], np.asarray(target)[None]))
    return np.sign(answer - truth).ravel()


def confused_pairs(task_type: TaskType, outputs: np.ndarray, targets: np.ndarray) -> list[list[int]]:
    """The pairs most often taken for each other: [a, b, rows of a given b, rows of b given a], commoner way first."""
    counts = task_type.confusions(outputs, targets)
    a, b = np.nonzero(counts)
    there = counts[a, b]
    back = counts[b, a]
    pairs = np.stack([a, b, there, back], axis=1)[(there > back) | ((there == back) & (a < b))]
    return pairs[np.argsort(-pairs[:, 2:].sum(axis=1), kind="stable")[:PAIRS]].tolist()


@dataclass
class Band:
    low: float
    high: float
    rows: int
    score: float


def by_band(task_type: TaskType, name: str, outputs: np.ndarray, targets: np.ndarray, values: np.ndarray) -> list[Band]:
    """A metric in bands of `values` that hold about as many rows each. Equal values share a band."""
    count = min(BANDS, max(1, len(values) // BAND_ROWS))
    band = np.searchsorted(np.quantile(values, np.arange(1, count) / count), values)
    parts = [band == number for number in np.unique(band)]
    return [
        Band(
            values[rows].min(),
            values[rows].max(),
            int(rows.sum()),
            metric(task_type, name, outputs[rows], targets[rows]),
        )
        for rows in parts
    ]


def lengths(columns: list[list[str]]) -> np.ndarray:
    """The words in each row, over both texts of a pair."""
    return np.sum([[len(words(text)) for text in column] for column in columns], axis=0)


def overlaps(first: list[str], second: list[str]) -> np.ndarray:
    """For each pair, the share of its distinct words that both texts have, whatever their case and punctuation."""
    sets = ((set(words(text)) for text in texts) for texts in (first, second))
    return np.array([len(a & b) / max(1, len(a | b)) for a, b in zip(*sets, strict=True)])
