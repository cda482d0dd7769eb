"""Noise that hides single rows in the statistics that a model shares."""

import hashlib

import numpy as np

# The noise on each axis of a mean, in units of the furthest that one row can move it. More hides a row better, and
# blurs the mean of a small table.
MEAN_NOISE = 2.0
# How many places a value may move among its sorted neighbours. More hides it better, and blurs a small sample.
JITTER = 2
# A value that so many rows share, such as a confidence of 1, is no single row's.
COMMON = 10


def secret_random(private: np.ndarray) -> np.random.Generator:
    """Make a source of noise that only the owner of the rows can draw again.

    Args:
        private: Something that is never shared, such as the fingerprints of all the rows.

    Returns:
        A generator that is the same each time, so that two exports cannot be averaged.
    """
    return np.random.default_rng(int.from_bytes(hashlib.sha256(private.tobytes()).digest()))


def noisy_mean(mean: np.ndarray, influence: float, random: np.random.Generator) -> np.ndarray:
    """Hide each row of a mean, by the Gaussian mechanism.

    Args:
        mean: The exact mean of some vectors.
        influence: The furthest that any one of them moves it.
        random: From `secret_random`.

    Returns:
        The point nearest to `mean` on a line that noise has turned. So it is shorter the less the line is worth.
    """
    turned = mean + random.normal(scale=MEAN_NOISE * influence, size=len(mean))
    return turned * (turned @ mean) / max(turned @ turned, 1e-12)


def jittered(values: np.ndarray) -> np.ndarray:
    """Draw a sample like this one, in which no row's own value can be looked up.

    Args:
        values: One number for each row.

    Returns:
        As many numbers, sorted, each from between a value's neighbours. It is empty if there are no neighbours.
    """
    distinct, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    if len(distinct) < 2:
        return values[:0]
    # Mirrored at both ends, so that the extremes are as likely to move out as in.
    padded = np.pad(distinct.astype(np.float64), JITTER, "reflect", reflect_type="odd")
    moves = secret_random(values).uniform(-JITTER, JITTER, len(values))
    moves[counts[places] >= COMMON] = 0
    moved = np.interp(places + JITTER + moves, np.arange(len(padded)), padded)
    return np.sort(moved).astype(values.dtype)
