"""Novelty as runs and exports of format 2 measure it: a relative Mahalanobis distance, after Ren et al. 2021.

These statistics span the training rows' own vectors, so they confirm which texts were learnt. They are only read.
"""

from dataclasses import dataclass, field

import numpy as np

# The variance that was added along every axis, in units of the mean variance within the classes.
SHRINKAGE = 16.0
# An axis along which the rows vary less than this, in the same units, may hold only rounding errors.
LEAST_VARIANCE = 1e-3


@dataclass
class Mahalanobis:
    """The saved arrays.

    Attributes:
        mean: The mean of the unit vectors, [hidden].
        basis: [hidden, hidden]. In it each class is round, and all the rows together lie along the axes.
        centres: The centres of groups of three rows or more, [groups, hidden], in that basis.
        own: The share of each axis's square that is left once the distance to all the rows is discounted.
        classes: The class of most of each centre's rows. An export goes without it.
    """

    mean: np.ndarray
    basis: np.ndarray
    centres: np.ndarray
    own: np.ndarray
    classes: np.ndarray = field(default_factory=lambda: np.empty(0))

    def of_points(self, points: np.ndarray) -> np.ndarray:
        """The novelty of each of some unit vectors."""
        z = (points - self.mean) @ self.basis
        sizes = np.einsum("ij,ij->i", self.centres, self.centres)
        return np.square(z) @ self.own + (sizes - 2 * (z @ self.centres.T)).min(axis=1)

    def group_centres(self) -> np.ndarray:
        """The mean of each group's unit vectors, [groups, hidden]."""
        return self.mean + np.linalg.solve(self.basis.T, self.centres.T).T

    def least_rows(self) -> int:
        """How many rows there must have been, to give so many centres and to vary along so many axes."""
        variances = np.linalg.svd(self.basis.astype(np.float64), compute_uv=False) ** -2
        own_variances = variances / variances.mean() * (1 + SHRINKAGE) - SHRINKAGE
        return len(self.centres) + int((own_variances > LEAST_VARIANCE).sum())
