"""Finding texts that are near-copies of each other: replies, forwards, quotations and filled-in templates.

Texts are compared by their shingles, which are runs of three words. Everything is a sort or a pass over an array, so
the time is near-linear.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tercet.data.rows import components
from tercet.data.shingles import shingles

# Near-copies share so many shingles, which is eight words in a row. Short requests often share fewer by chance.
LEAST_SHARED = 6
# They also share this much of the shorter text. Less joins texts that only use the same turns of phrase.
LEAST_SHARE = 0.6
# A text with fewer is still copied by one that has all of it, if no more texts than this have any of its shingles.
RARE = 4
# How many of its likeliest originals each text is compared with. More find a few more copies, and take longer.
CANDIDATES = 3
# Wording is a table's boilerplate once more than this share of its texts have it, held between these two counts.
# New rows will have it too, so it is no leak.
COMMON_SHARE = 0.1
COMMON_COUNTS = (10, 200)


def near_copies(texts: pa.ChunkedArray) -> np.ndarray:
    """Number the texts so that near-copies share a number, also where only other texts link them.

    Args:
        texts: A column of texts.

    Returns:
        A number for each text, less than the number of texts.
    """
    if not len(texts):
        return np.empty(0, np.int64)
    found = shingles(texts)
    _, firsts, wording = np.unique(found.wordings, return_index=True, return_inverse=True)
    count = len(firsts)
    # Each wording is indexed once, and the shortest first, since a copy is longer than what it quotes.
    by_length = np.argsort(found.counts[firsts], kind="stable")
    place = np.full(len(texts), -1)
    place[firsts[by_length]] = np.arange(count)
    common = int(np.clip(COMMON_SHARE * count, *COMMON_COUNTS))
    index = _Index.of(found.hashes, place[found.owners], count, common)

    cluster = components(count, *index.matches())
    # Where texts are put together from a few phrases, each is like the next, and the chain is no one text's copies.
    chained = np.bincount(cluster)[cluster] > common
    return np.where(chained, np.arange(count), cluster)[place[firsts]][wording]


@dataclass
class _Index:
    """The shingles that a few texts share. Each entry is a shingle's hash, with a text's number in its low bits."""

    entries: np.ndarray  # uint64, sorted
    texts: np.ndarray  # each entry's text
    shortest: np.ndarray  # the first text that has each entry's shingle
    sizes: np.ndarray  # each text's number of shingles, less those that are boilerplate
    distinctive: np.ndarray  # whether all of a text's shingles are rare

    @classmethod
    def of(cls, hashes: np.ndarray, owners: np.ndarray, count: int, common: int) -> "_Index":
        """Shingles whose owner is -1 are left out."""
        low_bits = np.uint64((1 << count.bit_length()) - 1)
        indexed = owners >= 0
        entries = hashes[indexed] & ~low_bits | owners[indexed].view(np.uint64)
        entries.sort()
        entries = entries[_changes(entries)]
        texts = (entries & low_bits).view(np.int64)
        starts = np.flatnonzero(_changes(entries & ~low_bits))
        holders = np.diff(starts, append=len(entries))
        sizes = np.bincount(texts[np.repeat(holders <= common, holders)], minlength=count)
        distinctive = np.ones(count, bool)
        distinctive[texts[np.repeat(holders > RARE, holders)]] = False
        shared = (holders > 1) & (holders <= common)
        kept = np.repeat(shared, holders)
        shortest = np.repeat(texts[starts[shared]], holders[shared])
        return cls(entries[kept], texts[kept], shortest, sizes, distinctive)

    def matches(self) -> tuple[np.ndarray, np.ndarray]:
        """The texts that are near-copies, and what each is a copy of."""
        needed = np.maximum(LEAST_SHARED, LEAST_SHARE * self.sizes)
        needed = np.where(self.distinctive & (self.sizes > 1), np.minimum(needed, self.sizes), needed)
        texts, others = self._candidates(needed)
        rank = np.arange(len(texts)) - np.searchsorted(texts, texts)
        matched = np.zeros(len(texts), bool)
        for turn in range(CANDIDATES):
            now = rank == turn
            matched[now] = self._shared(texts[now], others[now]) >= needed[others[now]]
        return texts[matched], others[matched]

    def _candidates(self, needed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Pairs of a text and a shorter one, by text and then likeliest first. Each shingle votes for its shortest."""
        count = len(self.sizes)
        shared_at_all = np.bincount(self.texts, minlength=count)
        may_be_copied = shared_at_all >= needed
        voting = may_be_copied[self.shortest] & (self.texts != self.shortest)
        pairs, votes = np.unique(self.texts[voting] * count + self.shortest[voting], return_counts=True)
        texts, others = np.divmod(pairs[votes > 1], count)
        order = np.lexsort([-votes[votes > 1] / needed[others], texts])
        return texts[order], others[order]

    def _shared(self, texts: np.ndarray, others: np.ndarray) -> np.ndarray:
        """How many shingles each of these distinct texts has in common with its other."""
        other = np.full(len(self.sizes), -1)
        other[texts] = others
        asked = np.flatnonzero((other >= 0)[self.texts])
        owners = self.texts[asked]
        wanted = self.entries[asked] ^ (owners ^ other[owners]).view(np.uint64)  # the same shingle, in the other text
        has = self.entries[np.searchsorted(self.entries, wanted)] == wanted
        return np.bincount(owners[has], minlength=len(other))[texts]


def _changes(values: np.ndarray) -> np.ndarray:
    """Where a value differs from the one before it."""
    changes = np.ones(len(values), bool)
    changes[1:] = values[1:] != values[:-1]
    return changes
