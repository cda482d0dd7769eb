"""The exact best texts for a single query, from a quarter of the memory.

One query's search does little but wait for the corpus's vectors to be read. Rounded to int8 they are read four times
as fast, and the rounding's error has a bound. So most texts are ruled out for certain, and the rest are scored.
"""

import numkong
import numpy as np

from tercet.neighbours.nearest import top

LEAST_CELLS = 1_000_000  # the numbers in a corpus's vectors. Fewer than this are read in no time as they are
MOST_QUERIES = 4  # more share the reading of the vectors well enough in one matrix product
STEP = 512  # vectors that are rounded at a time. So few stay in a core's cache
SLACK = 1e-4  # for the rounding of float32 itself


class Shortlist:
    """A corpus's unit vectors, with a rounded copy.

    Args:
        vectors: The vectors.
    """

    def __init__(self, vectors: np.ndarray) -> None:
        self.vectors = vectors
        parts = [_rounded(vectors[start : start + STEP]) for start in range(0, len(vectors), STEP)]
        self.rounded, self.scales, errors = map(np.concatenate, zip(*parts, strict=True))
        self.error = float(errors.max())

    def nearest(self, query: np.ndarray, count: int, words: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """Find what `nearest` would.

        Args:
            query: A unit vector.
            count: The texts wanted, at most as many as there are.
            words: What to add to each text's cosine.

        Returns:
            The places of the best texts, best first, and their scores.
        """
        (rounded,), (scale,), (error,) = _rounded(query[None])
        rough = np.asarray(numkong.dot(self.rounded, rounded), np.float32)
        rough *= self.scales
        rough *= scale
        if words is not None:
            rough += words
        # By the Cauchy-Schwarz inequality, no rough score is further than this from the true one.
        bound = self.error + error + self.error * error + SLACK
        least = np.partition(rough, -count)[-count] - 2 * bound
        places = np.flatnonzero(rough >= least)
        scores = np.einsum("ij,j->i", self.vectors[places], query)
        if words is not None:
            scores += words[places]
        (best,) = top(scores[None], count)
        return places[best], scores[best]


def _rounded(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The vectors in int8, the scale of each, and the length of what each loses."""
    scales = np.abs(vectors).max(axis=1).clip(min=1e-12) / 127
    scaled = vectors / scales[:, None]
    rounded = np.rint(scaled)
    lost = scaled - rounded
    return rounded.astype(np.int8), scales, scales * np.sqrt(np.einsum("ij,ij->i", lost, lost))
