"""Choosing the few rows that stand best for many: greedy facility location over cosines."""

import numpy as np

from tercet.neighbours.nearest import nearest

CANDIDATES = 5000  # their cosines with each other take 100 MB
ROUND = 250  # rows chosen from one draw of candidates


def cover(vectors: np.ndarray, weights: np.ndarray, covered: np.ndarray, count: int, seed: int) -> np.ndarray:
    """`count` rows, best first. Each brings the rows, by their weights, as close as it can to one that is chosen.

    All vectors have length one. `covered` are those of rows that count as chosen already.
    """
    random, chosen = np.random.default_rng([seed, 1]), np.empty(0, np.int64)
    while len(chosen) < min(count, len(vectors)):
        rest = np.setdiff1d(np.arange(len(vectors)), chosen)
        # Priority sampling: a light row is seldom drawn, and then weighs for those that were not.
        priority = weights[rest] / (1 - random.random(len(rest)))
        order = np.argsort(-priority, kind="stable")
        rows = rest[order[:CANDIDATES]]
        own = np.maximum(weights[rows], priority[order[CANDIDATES:]].max(initial=0)).astype(np.float32)
        closest = nearest(vectors[rows], np.concatenate([covered, vectors[chosen]]), 1)[1].max(1, initial=0)
        found = _greedy(vectors[rows] @ vectors[rows].T, own, closest, min(ROUND, count - len(chosen)))
        chosen = np.concatenate([chosen, rows[found]])
    return chosen


def _greedy(cosines: np.ndarray, weights: np.ndarray, closest: np.ndarray, count: int) -> list[int]:
    """A choice changes the gains only through the rows that it comes closest to, so only those are read again."""
    gains, chosen = weights @ np.maximum(cosines - closest[:, None], 0), []
    for _ in range(min(count, len(cosines))):
        chosen.append(best := int(gains.argmax()))
        moved = np.flatnonzero(cosines[best] > closest)
        before, closest[moved] = closest[moved, None], cosines[best, moved]
        gains -= weights[moved] @ (cosines[moved].clip(before, closest[moved, None]) - before)
        gains[best] = -np.inf
    return chosen
