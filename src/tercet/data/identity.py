"""Telling which rows hold the same input."""

from hashlib import blake2b, sha256
from unicodedata import normalize

import numpy as np
import pyarrow as pa

# The rows that are held as Python strings at a time. Another number would change the stored digests.
BLOCK = 50_000


def fingerprints(texts: list[pa.ChunkedArray], features: np.ndarray | None = None, ordered: bool = False) -> np.ndarray:
    """A uint64 for each row, whatever its case and spacing and, unless `ordered`, the order of a pair.

    Rows with `features` are the same only if those are too. Runs save these, so the recipe for them must never change.
    """
    if features is not None:
        plain = np.nan_to_num(features, nan=np.inf).astype("<f8")  # NaN has many spellings in bits
        digests = b"".join([blake2b(row.tobytes(), digest_size=8).digest() for row in plain])
        return paired(fingerprints(texts, ordered=ordered), np.frombuffer(digests, "<u8"))
    hashes = [_hashes(column) for column in texts]
    if len(hashes) == 1:
        return hashes[0]
    if ordered:
        first, second = hashes
    else:
        first = np.minimum(*hashes)
        second = np.maximum(*hashes)
    return paired(first, second)


def group_keys(names: list[str]) -> np.ndarray:
    """A uint64 for each group's name. It is never a text's fingerprint, so the two can stand in one array."""
    digests = b"".join(blake2b(name.encode(), digest_size=8, person=b"group").digest() for name in names)
    return np.frombuffer(digests, "<u8").astype(np.uint64)


def first_copies(prints: np.ndarray) -> np.ndarray:
    """The place of the first row with each fingerprint, in the rows' order."""
    return np.sort(np.unique(prints, return_index=True)[1])


def paired(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The fingerprints of pairs, from those of their texts."""
    return first * np.uint64(0x9E3779B97F4A7C15) + second


def texts_digest(texts: list[pa.ChunkedArray]) -> str:
    """One hash of these very texts in this order."""
    digest = sha256()
    for column in texts:
        for start in range(0, len(column), BLOCK):
            digest.update(repr(column[start : start + BLOCK].to_pylist()).encode())
    return f"{len(texts)} {digest.hexdigest()}"


def _hashes(column: pa.ChunkedArray) -> np.ndarray:
    digests = bytearray()
    for start in range(0, len(column), BLOCK):
        plain = ("".join(normalize("NFC", text).lower().split()) for text in column[start : start + BLOCK].to_pylist())
        digests += b"".join([blake2b(text.encode(), digest_size=8).digest() for text in plain])
    return np.frombuffer(digests, "<u8").astype(np.uint64)
