"""How unlike the training texts a vector is, from statistics that confirm none of them.

Novelty falls with the cosine to the nearest prototype. A class's exact centre, or a covariance, would tell which texts
it was made of. So a prototype is the mean of all the rows, moved along that class's weights in the head, which whoever
has the model has already. Every vector that comes from the rows is noisy, and the more so the fewer they are.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from tercet.data.identity import first_copies
from tercet.data.inputs import sample
from tercet.metrics.mahalanobis import Mahalanobis
from tercet.metrics.noise import noisy_mean, secret_random
from tercet.neighbours.nearest import nearest, unit

# The fewest distinct rows behind any statistic.
FEWEST = 3
# The rows to gather from each group, and the limits on their sum. More take longer, and give steadier statistics.
PER_GROUP = 100
IN_ALL = (200, 8192)
# The bands of a score, which stand in for classes.
BANDS = 4
# A group's usual cosine is rounded to this share of the usual distance, so that no set of rows can be matched to it.
ROUNDING = 0.02
# The least that the usual cosine distance is taken to be. Below it, rounding errors would look novel.
LEAST_DISTANCE = 1e-4
# Format 2 did not record how far its furthest row lay from the mean. It is taken as this many times the typical row's.
FURTHEST = 2.0
# The vectors that are measured at a time.
BLOCK = 512


@dataclass
class Statistics:
    """What gives novelty. All of it may be shared.

    Attributes:
        mean: The noisy mean of the unit vectors, [hidden].
        prototypes: [prototypes, hidden], each scaled so that its own rows have the same mean product with it.
        ceiling: The novelty of a vector at right angles to them all, [1]. Training rows have about 1.
    """

    mean: np.ndarray
    prototypes: np.ndarray
    ceiling: np.ndarray

    @classmethod
    def of(cls, vectors: np.ndarray, groups: np.ndarray, axes: np.ndarray, random: np.random.Generator) -> Self:
        """Gather the statistics of some rows.

        Args:
            vectors: At least `FEWEST` of them, [rows, hidden].
            groups: Each row's class, or its band of scores.
            axes: The head's weights, [outputs, hidden]. A head that reads no single vector has none.
            random: The secret source of the noise.

        Returns:
            The statistics.
        """
        points = unit(vectors.astype(np.float64))
        _, groups, sizes = np.unique(groups, return_inverse=True, return_counts=True)
        mean = points.mean(axis=0)
        centres = group_centres(points, groups)
        furthest = np.linalg.norm(points - mean, axis=1).max()
        furthest_in_group = np.linalg.norm(points - centres[groups], axis=1).max()
        hidden_mean = noisy_mean(mean, furthest / len(points), random)
        return cls._around(hidden_mean, centres, sizes, furthest_in_group, axes, random)

    @classmethod
    def in_place_of(cls, old: Mahalanobis, axes: np.ndarray) -> Self:
        """Make statistics that may be shared from those of format 2, with no need of the rows.

        Args:
            old: The statistics of a run.
            axes: As for `of`.

        Returns:
            Statistics that give another novelty, of the same rows.
        """
        mean = old.mean.astype(np.float64)
        typical = np.sqrt(max(1 - float(mean @ mean), 0))  # since the rows are unit vectors
        furthest = min(FURTHEST * typical, 1 + np.linalg.norm(mean))
        centres = old.group_centres()
        sizes = np.full(len(centres), FEWEST)  # they were not recorded, and no group had fewer
        random = secret_random(old.basis)
        hidden_mean = noisy_mean(mean, furthest / old.least_rows(), random)
        return cls._around(hidden_mean, centres, sizes, furthest, axes, random)

    @classmethod
    def _around(
        cls,
        mean: np.ndarray,
        centres: np.ndarray,
        sizes: np.ndarray,
        furthest: float,
        axes: np.ndarray,
        random: np.random.Generator,
    ) -> Self:
        """From a noisy `mean`, and the exact `centres` of groups whose rows lie at most `furthest` from them."""
        offsets = centres - mean
        steps = _steps(offsets, axes)
        fits = np.einsum("ij,ij->i", unit(offsets), unit(steps[: len(offsets)]))
        large = sizes >= FEWEST
        for group in np.flatnonzero(large) if len(axes) else []:
            # A well-trained head's direction is the better guide. The centre helps as far as the head misses it.
            rest = noisy_mean(offsets[group] - steps[group], furthest / sizes[group], random)
            steps[group] += (1 - fits[group] ** 2) * rest
        prototypes = unit(mean + steps)
        own_cosines = np.einsum("ij,ij->i", prototypes[: len(centres)], centres)
        usual = max(own_cosines.mean(), LEAST_DISTANCE)
        distance = max(1 - usual, LEAST_DISTANCE)
        grid = ROUNDING * distance
        cosines = np.full(len(prototypes), usual)
        cosines[np.flatnonzero(large)] += grid * np.round((own_cosines[large] - usual) / grid)
        cosines = cosines.clip(min=usual / 2)  # a group with nothing in common would make every text look like it
        scaled = prototypes / (cosines[:, None] * distance)
        return cls(mean.astype(np.float32), scaled.astype(np.float32), np.array([1 + 1 / distance], np.float32))

    def rescaled(self, slope: float, offset: float) -> "Statistics":
        """The statistics that give `slope * novelty + offset`. The slope is positive."""
        return Statistics(self.mean, slope * self.prototypes, slope * self.ceiling + offset)

    def of_points(self, points: np.ndarray) -> np.ndarray:
        """The novelty of each of some unit vectors."""
        return self.ceiling - (points @ self.prototypes.T).max(axis=1)


def _steps(offsets: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """The way from the mean to each prototype: first those of the groups, and then those of classes with no rows.

    A group goes along whichever axis, forwards or backwards, best fits its centre's offset from the mean. All go
    equally far.
    """
    if not len(axes):
        return np.zeros_like(offsets)
    directions = unit(np.concatenate([axes, -axes]).astype(np.float32))
    places, lengths = nearest(offsets.astype(np.float32), directions, 1)
    unused = np.setdiff1d(np.arange(len(axes)), places % len(axes))
    return lengths.mean() * directions[np.concatenate([places[:, 0], unused])]


def saved_statistics(arrays: Mapping[str, np.ndarray]) -> Statistics | Mahalanobis:
    """Read a task's statistics from its saved `arrays`, of whichever format they are."""
    form = Mahalanobis if "basis" in arrays else Statistics
    return form(**{field.name: arrays[field.name] for field in fields(form) if field.name in arrays})


def novelty(statistics: Statistics | Mahalanobis, vectors: np.ndarray) -> np.ndarray:
    """Measure how unlike the training rows some vectors are.

    Args:
        statistics: Those of the training rows.
        vectors: [rows, hidden], or a pair's two vectors side by side.

    Returns:
        A number for each row. For a pair, it is the mean of its two vectors'.
    """
    hidden = len(statistics.mean)
    flat = vectors.reshape(-1, hidden)
    found = [statistics.of_points(unit(flat[start : start + BLOCK])) for start in range(0, len(flat), BLOCK)]
    return np.concatenate([np.empty(0, np.float32), *found]).reshape(-1, vectors.shape[1] // hidden).mean(axis=1)


def class_centres(vectors: np.ndarray, groups: np.ndarray) -> dict[str, np.ndarray]:
    """The exact centres that a later run rehearses from. They confirm their rows, so they never leave the run.

    Args:
        vectors: [rows, hidden].
        groups: Each row's class.

    Returns:
        The `classes` that have `FEWEST` rows, and as `class_centres` the mean of each one's unit vectors.
    """
    classes, groups, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    centres = group_centres(unit(vectors), groups).astype(np.float32)
    return {"classes": classes[sizes >= FEWEST].astype(np.int64), "class_centres": centres[sizes >= FEWEST]}


def saved_centres(arrays: Mapping[str, np.ndarray]) -> dict[int, np.ndarray]:
    """The centre of each class that has one in a run's saved `arrays`, by the class's place."""
    statistics = saved_statistics(arrays)
    centres = statistics.group_centres() if isinstance(statistics, Mahalanobis) else arrays["class_centres"]
    return dict(zip(map(int, arrays["classes"]), centres, strict=True))


def enough_rows(groups: np.ndarray, fingerprints: np.ndarray) -> np.ndarray:
    """The places of some distinct rows of each group. With very many groups, each still has `FEWEST`."""
    distinct = first_copies(fingerprints)
    rows = distinct[sample(len(distinct), None)]
    rows = rows[np.argsort(groups[rows], kind="stable")]
    _, starts, sizes = np.unique(groups[rows], return_index=True, return_counts=True)
    each = max(np.clip(PER_GROUP * len(sizes), *IN_ALL) // len(sizes), FEWEST)
    return rows[np.arange(len(rows)) - np.repeat(starts, sizes) < each]


def group_centres(points: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The mean of the `points` of each of the `groups`, which are numbered from 0."""
    sums = np.zeros((groups.max() + 1, points.shape[1]))
    np.add.at(sums, groups, points)
    return sums / np.bincount(groups)[:, None]
