"""The seeded sample that stands in for rows too many to look at."""

import numpy as np


def sample(rows: int, most: int | None) -> np.ndarray:
    """The places of at most `most` rows, in a random order that is the same every time."""
    return np.random.default_rng(0).permutation(rows)[:most]
