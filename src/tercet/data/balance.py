"""Class balancing by word deletion (Luo and Lin)."""

import numpy as np
import pyarrow as pa

from tercet.data.task import Rows

DELETION = 0.1


def balanced(rows: Rows, seed: int) -> Rows:
    """The rows, and copies that fill every class up to the largest. Copies have line 0."""
    random = np.random.default_rng([seed, 2])
    counts = np.bincount(rows.targets)
    originals = [
        np.resize(random.permutation(np.flatnonzero(rows.targets == label)), counts.max() - counts[label])
        for label in np.flatnonzero(counts)
    ]
    copies = rows.take(np.concatenate(originals))
    copies.texts = [
        pa.chunked_array([[_thinned(text, random) for text in column.to_pylist()]], column.type)
        for column in copies.texts
    ]
    copies.lines = np.zeros_like(copies.lines)
    return rows + copies


def _thinned(text: str, random: np.random.Generator) -> str:
    words = text.split()
    kept = [word for word, draw in zip(words, random.random(len(words)), strict=True) if draw >= DELETION]
    return " ".join(kept) or text
