"""Choosing the few rows that stand best for many: greedy facility location over cosines."""

import numpy as np

from tercet.neighbours.nearest import nearest

CANDIDATES = 5000  # rows drawn to choose from; more cover better, but their cosines with each other already take 100 MB
ROUND = 250  # rows chosen from one draw of candidates; fewer means more draws, and so more time


def cover(vectors: np.ndarray, weights: np.ndarray, covered: np.ndarray, count: int, seed: int) -> np.ndarray:
    """`count` rows, best first. Each brings the rows, by their weights, as close as it can to one that is chosen.

    All vectors have length one. `covered` are those of rows that count as chosen already.
    """
    random = np.random.default_rng([seed, 1])
    chosen = np.empty(0, np.int64)
    while len(chosen) < min(count, len(vectors)):
        rest = np.setdiff1d(np.arange(len(vectors)), chosen)
        # Priority sampling: a light row is seldom drawn, and then weighs for those that were not.
        priority = weights[rest] / (1 - random.random(len(rest)))
        order = np.argsort(-priority, kind="stable")
        rows = rest[order[:CANDIDATES]]
        threshold = priority[order[CANDIDATES:]].max(initial=0)
        drawn_weights = np.maximum(weights[rows], threshold).astype(np.float32)
        _, cosines = nearest(vectors[rows], np.concatenate([covered, vectors[chosen]]), 1)
        closest = cosines.max(1, initial=0)
        found = _greedy(vectors[rows] @ vectors[rows].T, drawn_weights, closest, min(ROUND, count - len(chosen)))
        chosen = np.concatenate([chosen, rows[found]])
    return chosen


def _greedy(cosines: np.ndarray, weights: np.ndarray, closest: np.ndarray, count: int) -> list[int]:
    """Choose rows one at a time, by their gain. `closest` is each row's cosine with the nearest chosen one.

    A choice changes the gains only through the rows that it comes closest to, so only those are read again.
    """
    gains = weights @ np.maximum(cosines - closest[:, None], 0)
    chosen = []
    for _ in range(min(count, len(cosines))):
        best = int(gains.argmax())
        chosen.append(best)
        moved = np.flatnonzero(cosines[best] > closest)
        before = closest[moved, None]
        closest[moved] = cosines[best, moved]
        gains -= weights[moved] @ (cosines[moved].clip(before, closest[moved, None]) - before)
        gains[best] = -np.inf
    return chosen
