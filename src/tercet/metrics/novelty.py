"""How unlike the training texts a vector is, from statistics of the classes. No single row's vector is kept.

Novelty is the Mahalanobis distance to the nearest class centre, less a part of the distance to all the rows together
(after Ren et al. 2021), which discounts what is merely an unusual wording.
"""

from dataclasses import dataclass, field

import numpy as np

from tercet.data.identity import first_copies
from tercet.data.inputs import sample
from tercet.neighbours.nearest import nearest, unit

FEWEST = 3  # distinct rows behind any centre
# To gather from: a third of the rows, within these limits. With very many classes, each still has `FEWEST`.
PER_GROUP, IN_ALL = (20, 50), (200, 8192)
BANDS = 4  # of a score, which stand in for classes
# Chosen on intents held out of CLINC. With all the background taken off, two classes would leave only confidence.
SHRINKAGE, BACKGROUND = 16.0, 0.5
BLOCK = 512


@dataclass
class Statistics:
    mean: np.ndarray  # [hidden], of unit vectors
    basis: np.ndarray  # [hidden, hidden]: in it each class is round, and all the rows together lie along the axes
    centres: np.ndarray  # [groups, hidden], in that basis
    own: np.ndarray  # [hidden]: the share of each axis's square that the background leaves
    # [groups]: the class of most of each centre's rows. An export goes without it.
    classes: np.ndarray = field(default_factory=lambda: np.empty(0))

    @classmethod
    def of(cls, vectors: np.ndarray, groups: np.ndarray) -> "Statistics":
        """From at least `FEWEST` vectors."""
        points = unit(vectors.astype(np.float64))
        classes, groups = groups, _merged(points, groups)
        pairs, counts = np.unique(np.column_stack([groups, classes]), axis=0, return_counts=True)
        commonest = dict(pairs[np.argsort(counts, kind="stable")].tolist())
        mean, centres = points.mean(axis=0), group_centres(points, groups)
        offsets = points - centres[groups]
        spread, axes = np.linalg.eigh(offsets.T @ offsets / (len(points) - len(centres)))
        whiten = axes / np.sqrt(spread + SHRINKAGE * max(spread.mean(), 1e-12))
        centres = (centres - mean) @ whiten
        between, turn = np.linalg.eigh(centres.T @ centres / len(centres))
        scale = np.sqrt((1 + SHRINKAGE) / len(mean))  # so that the distance within a class is near 1
        arrays = mean, whiten @ turn * scale, centres @ turn * scale, 1 - BACKGROUND / (1 + between)
        labels = np.array([commonest[group] for group in range(len(centres))])
        return cls(*(array.astype(np.float32) for array in (*arrays, labels)))

    @classmethod
    def saved(cls, arrays: dict[str, np.ndarray]) -> "Statistics":
        return cls(**{name: arrays[name] for name in cls.__dataclass_fields__.keys() & arrays.keys()})

    def novelty(self, vectors: np.ndarray) -> np.ndarray:
        """[rows, hidden] to [rows]. A pair's two vectors, side by side, give the mean of their novelties."""
        hidden, sizes = len(self.mean), np.einsum("ij,ij->i", self.centres, self.centres)
        flat, found = vectors.reshape(-1, hidden), [np.empty(0, np.float32)]
        for start in range(0, len(flat), BLOCK):
            z = (unit(flat[start : start + BLOCK]) - self.mean) @ self.basis
            found.append(np.square(z) @ self.own + (sizes - 2 * (z @ self.centres.T)).min(axis=1))
        return np.concatenate(found).reshape(-1, vectors.shape[1] // hidden).mean(axis=1)

    def unit_centres(self) -> dict[int, np.ndarray]:
        """The mean of the unit vectors of each class that has a centre."""
        centres = self.mean + np.linalg.solve(self.basis.T, self.centres.T).T
        return {int(label): centres[place] for place, label in enumerate(self.classes)}


def enough_rows(groups: np.ndarray, fingerprints: np.ndarray) -> np.ndarray:
    """The places of a few distinct rows of each group: more would cost time, and move the centres little."""
    distinct = first_copies(fingerprints)
    rows = distinct[sample(len(distinct), None)]
    rows = rows[np.argsort(groups[rows], kind="stable")]
    _, starts, sizes = np.unique(groups[rows], return_index=True, return_counts=True)
    wanted = np.clip(len(rows) // 3 // len(sizes), *PER_GROUP) * len(sizes)
    each = max(np.clip(wanted, *IN_ALL) // len(sizes), FEWEST)
    return rows[np.arange(len(rows)) - np.repeat(starts, sizes) < each]


def group_centres(points: np.ndarray, groups: np.ndarray) -> np.ndarray:
    sums = np.zeros((groups.max() + 1, points.shape[1]))
    np.add.at(sums, groups, points)
    return sums / np.bincount(groups)[:, None]


def _merged(points: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The groups, numbered from 0. One of under `FEWEST` rows, whose centre would give them away, joins the nearest."""
    groups = np.unique(groups, return_inverse=True)[1]
    while len(small := np.flatnonzero(np.bincount(groups) < FEWEST)):
        from scipy.sparse import coo_array, csgraph

        centres = unit(group_centres(points, groups)).astype(np.float32)
        others = nearest(centres, None, 1)[0][small, 0]
        links = coo_array((np.ones(len(small)), (small, others)), shape=(len(centres),) * 2)
        groups = csgraph.connected_components(links, directed=False)[1][groups]
    return groups
